"""Averaging an analysis's probes over seeds, and storing them all in one transaction."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from agreebase.analyses.probes.accuracy import Figures, Measure, mean_over_seeds
from agreebase.analyses.probes.cells import CellName
from agreebase.analyses.probes.logistic import Probe
from agreebase.analyses.probes.sampling import SEEDS
from agreebase.analyses.probes.sparse import SparseStep
from agreebase.analyses.probes.transfer import Transfer
from agreebase.database.rows import Staging, load_staged, stage_frame, table_schemas
from agreebase.job_records import JobRecord, record_job
from agreebase.progress import Progress
from agreebase.removal import delete_analyses
from agreebase.warehouse import Warehouse

TABLE1_REGIONS = ("prefix", "context", "suffix")
TABLE1_MIN_WORDS = 100


class Analysis(NamedTuple):
    """A row of `probe_analyses`: one analysis of one study at one layer."""

    analysis_id: int
    run: str
    dataset: str
    phenomenon: str | None
    feature: str | None
    analysis: str
    split: str
    layer: int
    n_items: int
    max_words: int
    inputs: str
    """The checksum of what it reads. It is stale once `agreebase_probe_checksums` has another."""
    pattern: str | None = None
    predicate: str | None = None
    label: str | None = None
    test_dataset: str | None = None
    test_phenomenon: str | None = None
    test_feature: str | None = None
    test_predicate: str | None = None
    test_inputs: str | None = None

    @property
    def is_transfer(self) -> bool:
        """Whether it is a custom probe that is tested on other words."""
        return self.analysis == "transfer"

    @property
    def is_sparse(self) -> bool:
        """Whether its cells get the L1 path."""
        return self.analysis == "sparse"


class _Mean(NamedTuple):
    """A row of `probe_means`."""

    cell: CellName
    subset: str
    n_seeds: int
    figures: Figures
    sd: float | None
    is_converged: bool
    averaged_upos: str | None = None


def stable_id(*parts: object) -> int:
    """Return a positive 63-bit id that depends only on these parts, as JSON spells them."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1


def store_analysis(
    warehouse: Warehouse,
    analysis: Analysis,
    probes: Sequence[Probe],
    steps: Sequence[SparseStep],
    transfers: Sequence[Transfer],
    job: JobRecord,
    progress: Progress,
) -> None:
    """Store an analysis in the place of any earlier one with its id.

    Args:
        warehouse: Where to store it.
        analysis: Its row.
        probes: Its probes, of every cell and seed.
        steps: The steps of its L1 paths, if it is sparse.
        transfers: How its probes do on its other cells.
        job: The request that fitted it, which is recorded with it.
        progress: Hears of a wait for the database.
    """
    key = {"analysis_id": analysis.analysis_id}
    if analysis.is_transfer:
        probes = []  # They would pass for custom probes, whose labels and clusters may differ.
    means = list(_cell_means(probes))
    if analysis.analysis == "regions":
        means += _table1(probes)
    with warehouse.store.scratch() as scratch:
        with warehouse.read() as connection:
            staging = Staging(scratch, table_schemas(connection))
        staging.add("probe_analyses", analysis._asdict())
        for step in steps:
            row = key | step._asdict() | step.figures._asdict()
            staging.add("sparse_steps", row | {"n_dimensions": len(step.dimensions)})
        for mean in means:
            row = key | mean._asdict() | mean.cell._asdict() | mean.figures._asdict()
            staging.add("probe_means", row)
        for transfer in transfers:
            staging.add("agreebase_transfers", key | transfer.row())
        _stage_probes(staging, scratch, key, probes)
        staging.close()
        with warehouse.write(progress) as connection:
            delete_analyses(connection, "analysis_id", analysis.analysis_id)
            load_staged(connection, scratch)
            record_job(connection, job)


def _stage_probes(
    staging: Staging, scratch: Path, analysis_key: dict[str, int], probes: Sequence[Probe]
) -> None:
    outcomes = []
    for probe in probes:
        probe_id = stable_id(analysis_key, probe.cell, probe.seed)
        key = {"probe_id": probe_id}
        staging.add("probes", analysis_key | key | vars(probe) | probe.cell._asdict())
        for subset, measure in probe.measures.items():
            staging.add("probe_results", key | {"subset": subset} | measure.figures._asdict())
        if probe.outcomes is not None:
            outcomes.append(probe.outcomes.with_columns(probe_id=pl.lit(probe_id, pl.Int64)))
    if outcomes:
        stage_frame(scratch, "probe_outcomes", pl.concat(outcomes))


def _are_converged(probes: Sequence[Probe]) -> bool:
    return all(probe.status != "not converged" for probe in probes)


def _cell_means(probes: Sequence[Probe]) -> Iterator[_Mean]:
    """Yield the mean over seeds of each subset of each cell."""
    by_cell = defaultdict(list)
    for probe in probes:
        by_cell[probe.cell].append(probe)
    for cell, of_cell in by_cell.items():
        by_subset: dict[str, list[Measure]] = defaultdict(list)
        for probe in of_cell:
            for subset, measure in probe.measures.items():
                if measure.plain:
                    by_subset[subset].append(measure)
        for subset, measures in by_subset.items():
            figures, sd = mean_over_seeds([[measure] for measure in measures])
            yield _Mean(cell, subset, len(measures), figures, sd, _are_converged(of_cell))


def _table1(probes: Sequence[Probe]) -> Iterator[_Mean]:
    """Yield the paper's first table: for each subset and region, a mean over parts of speech."""
    by_upos = _common_parts_of_speech(probes)
    shared: dict[str, list[str]] = {}  # For each subset, the tags that it has in every region.
    for upos, of_upos in by_upos.items():
        regions_of_subset = defaultdict(set)
        for probe in of_upos:
            for subset in probe.measures:
                regions_of_subset[subset].add(probe.cell.region)
        for subset, regions in regions_of_subset.items():
            shared.setdefault(subset, [])
            if len(regions) == len(TABLE1_REGIONS):
                shared[subset].append(upos)

    # Few items may be wrong. A subset and its opposite keep the parts of speech that both have.
    if shared.get("model_right") and shared.get("model_wrong"):
        in_both = [upos for upos in shared["model_right"] if upos in shared["model_wrong"]]
        shared |= {"model_right": in_both, "model_wrong": in_both}

    for subset, tags in shared.items():
        if not tags:
            continue
        for region in TABLE1_REGIONS:
            cells = [_tested_on(by_upos[upos], region, subset) for upos in tags]
            yield _mean_of_cells(region, subset, cells, " ".join(tags))


def _common_parts_of_speech(probes: Sequence[Probe]) -> dict[str, list[Probe]]:
    """Return, by tag and in order, the probes of the parts of speech that the first table uses.

    Those have enough words, and a probe for each seed, in all three regions.
    """
    by_upos = defaultdict(list)
    for probe in probes:
        is_large = probe.n_words >= TABLE1_MIN_WORDS
        if probe.measures and is_large and probe.cell.region in TABLE1_REGIONS:
            by_upos[probe.cell.upos or "untagged"].append(probe)
    n_probes = len(TABLE1_REGIONS) * len(SEEDS)
    return {upos: by_upos[upos] for upos in sorted(by_upos) if len(by_upos[upos]) == n_probes}


def _tested_on(probes: Sequence[Probe], region: str, subset: str) -> list[Probe]:
    return [probe for probe in probes if probe.cell.region == region and subset in probe.measures]


def _mean_of_cells(
    region: str, subset: str, cells: Sequence[Sequence[Probe]], averaged_upos: str
) -> _Mean:
    """Average the probes of several cells, such that each cell weighs the same."""
    probes = [probe for cell in cells for probe in cell]
    by_cell = [[probe.measures[subset] for probe in cell] for cell in cells]
    if all(len(cell) == len(SEEDS) for cell in cells):
        figures, sd = mean_over_seeds(list(zip(*by_cell, strict=True)))
    else:
        # Where a seed lacks a cell, the seeds' means are unlike, and have no spread. So each
        # cell is averaged first.
        figures, _ = mean_over_seeds(by_cell)
        n_test = round(sum(probe.measures[subset].n_test for probe in probes) / len(SEEDS))
        figures = figures._replace(n_test=max(1, n_test))
        sd = None
    n_seeds = len({probe.seed for probe in probes})
    is_converged = _are_converged(probes)
    return _Mean(CellName(region), subset, n_seeds, figures, sd, is_converged, averaged_upos)
