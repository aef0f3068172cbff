"""Where a report's numbers came from, and the commands that make them again."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from agreebase.analyses.studies import Study
from agreebase.masks import built_in
from agreebase.warehouse import Warehouse

_REACHES = """
with placed as (
    select item_id, sentence_id, row_number() over (order by item_id) as place from items where dataset = $dataset
),

scored as (
    select * from placed where item_id in (select item_id from scores where run = $run)
),

done as (
    select place, condition, null::integer as layer from scores inner join scored using (item_id) where run = $run
    union all
    select place, condition, null
    from skipped
    inner join scored using (item_id)
    where run = $run and experiment is null and condition is not null
    union all
    -- A sentence gets its vectors with its first item.
    select min(place) over (partition by sentence_id), null, layer
    from (select distinct shard_id, sentence_id from activation_rows)
    inner join activation_files using (shard_id)
    inner join scored using (sentence_id)
    where run = $run
)

select condition, layer, if(count(*) < (select count(*) from scored), max(place), null) as reach
from done
group by condition, layer
"""

_PROBES = """
select
    analysis, split, if(analysis = 'layers', null, layer) as layer,
    list(distinct pattern order by pattern) as patterns, predicate, label, max_words
from probe_analyses
where run = ? and dataset = ?
group by all
order by all
"""

_EXPERIMENTS = """
select
    experiment, condition, predicate, if(experiment = 'erase', first_layer, null) as layer,
    max(last_layer - first_layer + 1) filter (where method = 'window') as size,
    max(len(string_split(heads, ' '))) as top,
    count(distinct item_id) as n
from interventions
where run = ? and dataset = ?
group by experiment, condition, predicate, layer, feature, phenomenon
order by all
"""


def provenance(warehouse: Warehouse, studies: Sequence[Study]) -> dict[str, Any]:
    runs = list(dict.fromkeys(study.run for study in studies))
    datasets = list(dict.fromkeys(study.dataset for study in studies))
    files = warehouse.query("select * from files where list_contains(?, dataset) order by file_id", [datasets])
    commands = warehouse.query(
        "select command from extractions inner join files using (file_id) "
        "where list_contains(?, dataset) order by file_id, command",
        [datasets],
    )["command"].to_list()
    for run, dataset in dict.fromkeys(study[:2] for study in studies):
        commands += (
            shlex.join(["agreebase", *map(str, words), "--run", run, "--dataset", dataset])
            for words in _commands(warehouse, run, dataset)
        )
    chosen = [
        word for flag, names in (("--run", runs), ("--dataset", datasets)) for name in names for word in (flag, name)
    ]
    described = warehouse.query(
        "select * replace (settings::varchar as settings, versions::varchar as versions) from runs "
        "where list_contains(?, run) order by created_at",
        [runs],
    )
    return {
        "runs": described.to_dicts(),
        "files": files.to_dicts(),
        "conditions": warehouse.query("select * from conditions order by condition != 'none', condition").rows(),
        "commands": [*dict.fromkeys(commands), shlex.join(["agreebase", "report", *chosen])],
    }


def _ingests(warehouse: Warehouse, run: str, dataset: str) -> Iterator[list[object]]:
    """One command for each number of items that some conditions or layers have reached."""
    done = warehouse.query("coverage").filter(run=run, dataset=dataset).row(0, named=True)
    model, dtype = warehouse.query("select model, dtype from runs where run = ?", [run]).row(0)
    predicates = dict(warehouse.query("select condition, predicate from conditions").rows())
    reaches = warehouse.query(_REACHES, {"run": run, "dataset": dataset}).with_columns(
        pl.col("reach").fill_null(done["n_scored"] + done["n_skipped"])
    )
    for limit in sorted(set(reaches["reach"]), reverse=True):
        own = reaches.filter(pl.col("reach") >= limit)
        conditions, layers = (own[name].drop_nulls().sort().to_list() for name in ("condition", "layer"))
        words: list[object] = ["ingest", "--model", model, "--dtype", dtype]
        words += ["--layers", ",".join(map(str, layers)) or "none"]
        words += ["--conditions", ",".join(conditions)] * (set(conditions) != set(built_in()))
        words += [
            word for name in conditions if name not in built_in() for word in ("--mask", f"{name}={predicates[name]}")
        ]
        yield words + ["--limit", limit] * (limit < done["n_items"])


def _commands(warehouse: Warehouse, run: str, dataset: str) -> Iterator[list[object]]:
    key = [run, dataset]
    yield from _ingests(warehouse, run, dataset)

    for row in warehouse.query(_PROBES, key).to_dicts():
        flags = {
            "--split": row["split"],
            "--layer": row["layer"],
            "--where": row["predicate"],
            "--label": row["label"],
            "--max-words": row["max_words"],
        }
        yield [
            "probe",
            row["analysis"],
            *_flags(flags),
            *(word for pattern in filter(None, row["patterns"]) for word in ("--pattern", pattern)),
        ]

    for row in warehouse.query(_EXPERIMENTS, key).to_dicts():
        flags = {
            "--condition": row["condition"],
            "--window": row["size"],
            "--top": row["top"],
            "--layer": row["layer"],
            "--where": row["predicate"],
        }
        yield ["intervene", row["experiment"], *_flags(flags), "--limit", row["n"]]


def _flags(flags: dict[str, object]) -> list[object]:
    return [word for flag, value in flags.items() if value is not None for word in (flag, value)]
