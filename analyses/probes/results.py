"""An analysis's probes as rows of the warehouse, stored in one transaction."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from agreebase.analyses.probes.fitting import Probe
from agreebase.analyses.probes.measuring import Measure, mean_columns
from agreebase.analyses.probes.sampling import SEEDS
from agreebase.progress import Progress
from agreebase.removal import delete_analyses
from agreebase.staging import Staging, load_staged, table_schemas
from agreebase.warehouse import Warehouse

TABLE1_REGIONS = ("prefix", "context", "suffix")
TABLE1_MIN_WORDS = 100
_CELL = ("region", "upos", "slot", "slot_index", "dimension_set")


def stable_id(*parts: Any) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1


def store_analysis(
    warehouse: Warehouse,
    analysis: dict[str, Any],
    probes: Sequence[Probe],
    steps: Sequence[dict[str, Any]],
    progress: Progress,
) -> None:
    own = {"analysis_id": analysis["analysis_id"]}
    with warehouse.store.scratch() as scratch:
        with warehouse.read() as connection:
            staging = Staging(scratch, table_schemas(connection))
        staging.add("probe_analyses", analysis)
        staging.add("sparse_steps", *(own | step for step in steps))
        staging.add("probe_means", *(own | mean for mean in _cell_means(probes)))
        if analysis["analysis"] == "regions":
            staging.add("probe_means", *(own | mean for mean in _table1(probes)))
        outcomes = []
        for probe in probes:
            probe_id = {"probe_id": stable_id(own, _cell(probe), probe.columns["seed"])}
            staging.add("probes", own | probe_id | probe.columns)
            staging.add("probe_results", *(probe_id | {"subset": k} | v.columns() for k, v in probe.measures.items()))
            if probe.outcomes is not None:
                outcomes.append(probe.outcomes.with_columns(probe_id=pl.lit(probe_id["probe_id"], pl.Int64)))
        if outcomes:
            staging.add_columns("probe_outcomes", {column.name: column.to_numpy() for column in pl.concat(outcomes)})
        staging.close()
        with warehouse.write(progress) as connection:
            delete_analyses(connection, "analysis_id", analysis["analysis_id"])
            load_staged(connection, scratch)


def _cell(probe: Probe) -> tuple[Any, ...]:
    return tuple(probe.columns.get(name) for name in _CELL)


def _means(probes: Sequence[Probe]) -> Iterator[dict[str, Any]]:
    subsets: dict[str, dict[int, list[Measure]]] = defaultdict(lambda: defaultdict(list))
    for probe in probes:
        for subset, measure in probe.measures.items():
            if measure.accuracy is not None:
                subsets[subset][probe.columns["seed"]].append(measure)
    is_converged = all(probe.columns["status"] != "not converged" for probe in probes)
    for subset, by_seed in subsets.items():
        yield {"subset": subset, "is_converged": is_converged} | mean_columns(list(by_seed.values()))


def _cell_means(probes: Sequence[Probe]) -> Iterator[dict[str, Any]]:
    cells = defaultdict(list)
    for probe in probes:
        cells[_cell(probe)].append(probe)
    for cell, own in cells.items():
        yield from (dict(zip(_CELL, cell, strict=True)) | mean for mean in _means(own))


def _table1(probes: Sequence[Probe]) -> Iterator[dict[str, Any]]:
    """The mean over the parts of speech that have enough words, and a probe for each seed, in all three regions."""
    by_upos = defaultdict(list)
    for probe in probes:
        if (
            probe.measures
            and probe.columns["region"] in TABLE1_REGIONS
            and probe.columns["n_words"] >= TABLE1_MIN_WORDS
        ):
            by_upos[probe.columns["upos"] or "untagged"].append(probe)
    kept = sorted(upos for upos, own in by_upos.items() if len(own) == len(TABLE1_REGIONS) * len(SEEDS))
    for region in TABLE1_REGIONS:
        own = [probe for upos in kept for probe in by_upos[upos] if probe.columns["region"] == region]
        yield from ({"region": region, "averaged_upos": " ".join(kept)} | mean for mean in _means(own))
