"""An analysis's probes as rows of the warehouse, stored in one transaction."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from agreebase.analyses.probes.accuracy import Figures, Measure, mean_over_seeds
from agreebase.analyses.probes.records import Analysis, CellName, Probe, SparseStep
from agreebase.analyses.probes.sampling import SEEDS
from agreebase.database.staging import Staging, load_staged, stage_frame, table_schemas
from agreebase.job_records import JobRecord, record_job
from agreebase.progress import Progress
from agreebase.removal import delete_analyses
from agreebase.warehouse import Warehouse

TABLE1_REGIONS = ("prefix", "context", "suffix")
TABLE1_MIN_WORDS = 100
_COMPARED = ("model_right", "model_wrong")


class _Mean(NamedTuple):
    cell: CellName
    subset: str
    n_seeds: int
    figures: Figures
    sd: float | None
    is_converged: bool
    averaged_upos: str | None


def stable_id(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1


def store_analysis(
    warehouse: Warehouse,
    analysis: Analysis,
    probes: Sequence[Probe],
    steps: Sequence[SparseStep],
    command: JobRecord,
    progress: Progress,
) -> None:
    own = {"analysis_id": analysis.analysis_id}
    means = [*_cell_means(probes), *(_table1(probes) if analysis.analysis == "regions" else ())]
    with warehouse.store.scratch() as scratch:
        with warehouse.read() as connection:
            staging = Staging(scratch, table_schemas(connection))
        staging.add("probe_analyses", analysis._asdict())
        for step in steps:
            size = {"n_dimensions": len(step.dimensions)}
            staging.add("sparse_steps", own | step._asdict() | step.figures._asdict() | size)
        for mean in means:
            staging.add(
                "probe_means", own | mean._asdict() | mean.cell._asdict() | mean.figures._asdict()
            )
        outcomes = []
        for probe in probes:
            probe_id = {"probe_id": stable_id(own, probe.cell, probe.seed)}
            staging.add("probes", own | probe_id | vars(probe) | probe.cell._asdict())
            for subset, measure in probe.measures.items():
                staging.add(
                    "probe_results", probe_id | {"subset": subset} | measure.figures._asdict()
                )
            if probe.outcomes is not None:
                outcomes.append(
                    probe.outcomes.with_columns(probe_id=pl.lit(probe_id["probe_id"], pl.Int64))
                )
        if outcomes:
            stage_frame(scratch, "probe_outcomes", pl.concat(outcomes))
        staging.close()
        with warehouse.write(progress) as connection:
            delete_analyses(connection, "analysis_id", analysis.analysis_id)
            load_staged(connection, scratch)
            record_job(connection, command)


def _means(cell: CellName, probes: Sequence[Probe]) -> Iterator[_Mean]:
    subsets: dict[str, dict[int, list[Measure]]] = defaultdict(lambda: defaultdict(list))
    for probe in probes:
        for subset, measure in probe.measures.items():
            if measure.plain:
                subsets[subset][probe.seed].append(measure)
    is_converged = all(probe.status != "not converged" for probe in probes)
    for subset, by_seed in subsets.items():
        figures, sd = mean_over_seeds(list(by_seed.values()))
        yield _Mean(cell, subset, len(by_seed), figures, sd, is_converged, None)


def _cell_means(probes: Sequence[Probe]) -> Iterator[_Mean]:
    cells = defaultdict(list)
    for probe in probes:
        cells[probe.cell].append(probe)
    for cell, own in cells.items():
        yield from _means(cell, own)


def _table1(probes: Sequence[Probe]) -> Iterator[_Mean]:
    """The mean over the parts of speech that have enough words, and a probe for each seed, in all three regions."""
    by_upos = defaultdict(list)
    for probe in probes:
        if (
            probe.measures
            and probe.cell.region in TABLE1_REGIONS
            and probe.n_words >= TABLE1_MIN_WORDS
        ):
            by_upos[probe.cell.upos or "untagged"].append(probe)
    kept = sorted(
        upos for upos, own in by_upos.items() if len(own) == len(TABLE1_REGIONS) * len(SEEDS)
    )
    compared = [
        subset for subset in _COMPARED if any(_is_tested(by_upos[upos], subset) for upos in kept)
    ]
    for subset in dict.fromkeys(
        subset for upos in kept for probe in by_upos[upos] for subset in probe.measures
    ):
        # Few items may be wrong. A subset and its opposite keep the parts of speech that both have in every region.
        together = [subset, *(compared if subset in _COMPARED else ())]
        shared = [upos for upos in kept if all(_is_tested(by_upos[upos], own) for own in together)]
        for region in TABLE1_REGIONS if shared else ():
            cells = [
                [probe for probe in by_upos[upos] if probe.cell.region == region] for upos in shared
            ]
            yield _mean_of_cells(region, subset, cells, " ".join(shared))


def _is_tested(probes: Sequence[Probe], subset: str) -> bool:
    """Whether each region has test words of the subset, under some seed."""
    return {probe.cell.region for probe in probes if subset in probe.measures} == set(
        TABLE1_REGIONS
    )


def _mean_of_cells(
    region: str, subset: str, cells: Sequence[Sequence[Probe]], averaged_upos: str
) -> _Mean:
    """Each cell weighs the same. Where a seed lacks a cell, the seeds' means are unlike, and have no spread."""
    by_cell = [
        [probe.measures[subset] for probe in cell if subset in probe.measures] for cell in cells
    ]
    if all(len(own) == len(SEEDS) for own in by_cell):
        figures, sd = mean_over_seeds(list(zip(*by_cell, strict=True)))
    else:
        n_test = round(sum(measure.n_test for own in by_cell for measure in own) / len(SEEDS))
        figures, sd = mean_over_seeds(by_cell)[0]._replace(n_test=max(1, n_test)), None
    probes = [probe for cell in cells for probe in cell if subset in probe.measures]
    is_converged = all(probe.status != "not converged" for probe in probes)
    return _Mean(
        CellName(region),
        subset,
        len({own.seed for own in probes}),
        figures,
        sd,
        is_converged,
        averaged_upos,
    )
