"""The explorer's filters: the facets of each set of items, and what the charts' marks list."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from agreebase.analyses.likeness import COLUMNS_OF_RUNS
from agreebase.analyses.selection import Selection
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql, literal
from agreebase.datasets import GRAMMATICALITY, stored_designs
from agreebase.errors import AgreebaseError
from agreebase.reports.data import FACETS, Facet, ItemsKey, QueryCache, items_key, predicate
from agreebase.reports.formats import Row
from agreebase.reports.listings import Listing, Subset, items_of

_MOST_LEVELS = 40
_MOST_SOURCE_FACETS = 8
_OUR_TITLES = {facet.title for facet in FACETS.values()}


def factor_facets(cache: QueryCache, dataset: str) -> dict[str, Facet]:
    """Return a facet for each factor of a dataset's design, with the levels of its contrast."""
    return cache.once((factor_facets, dataset), lambda: _factor_facets(cache, dataset))


def _factor_facets(cache: QueryCache, dataset: str) -> dict[str, Facet]:
    design = cache.once(stored_designs, lambda: stored_designs(cache.warehouse)).get(dataset)
    if design is None or not design.factors:
        return {}
    selection = Selection(cache.warehouse, datasets=[dataset])
    facets = {}
    for factor in design.factors:
        name = factor.removeprefix("extra.")
        # An item is the same in every run, and has both a grammatical and an ungrammatical version.
        if factor in COLUMNS_OF_RUNS or name.lower() == GRAMMATICALITY:
            continue
        # The design's section tells of a factor whose column is gone.
        with suppress(AgreebaseError):
            sql = selection.declared_column(factor, dataset)
            if sql.startswith("predictions."):
                facets[name] = Facet(name, sql)
            else:
                facets[f"extra.{name}"] = _source_facet(name, sql)
    return facets


def contrasted_items(cache: QueryCache, row: Row, factors: Sequence[str]) -> Listing | None:
    """Return the items of a contrast's cell, or of the levels that an effect compares.

    Args:
        cache: The report's queries.
        row: A row of the contrast of a dataset's design.
        factors: Those whose levels the row names.

    Returns:
        None if they are of several sets of items, or if colons in the levels hide which they are.
    """
    names = [name for name in (row["level"], row["reference"]) if name is not None]
    cells = [name.split(":") if len(factors) > 1 else [name] for name in names]
    if any(len(cell) != len(factors) for cell in cells):
        return None
    by_factor = dict(zip(factors, zip(*cells, strict=True), strict=True))

    def fits(study: Study) -> bool:
        run = cache.runs[study.run]
        columns = study._asdict() | {name: getattr(run, name) for name in COLUMNS_OF_RUNS}
        return all(
            str(value) in by_factor[name] if name in by_factor else row.get(name) in (None, value)
            for name, value in columns.items()
        )

    studies = [study for study in cache.latest if study.dataset == row["dataset"] and fits(study)]
    if len({items_key(study) for study in studies}) != 1:
        return None
    facets = factor_facets(cache, row["dataset"])
    keys = {factor: factor if factor in facets else f"extra.{factor}" for factor in factors}
    levels = {key: by_factor[factor] for factor, key in keys.items() if key in facets}
    other = studies[1].run if len(studies) == 2 else None
    return items_of(studies[0]._asdict(), levels=levels, other=other)


def source_facets(cache: QueryCache) -> Mapping[ItemsKey, dict[str, Facet]]:
    """Return the facets that are columns of the source. Any set of items is a valid key."""
    sql = internal_sql("listed_columns", items=predicate({"dataset": cache.datasets}))
    columns = cache.warehouse.query(sql, {"n_levels": _MOST_LEVELS, "n": _MOST_SOURCE_FACETS})
    facets: dict[ItemsKey, dict[str, Facet]] = defaultdict(dict)
    for dataset, phenomenon, feature, name, _ in columns.rows():
        facet = _source_facet(name, f"extra[{literal(name)}]")
        facets[dataset, phenomenon, feature][f"extra.{name}"] = facet
    return facets


def _source_facet(name: str, sql: str) -> Facet:
    return Facet(f"{name} (yours)" if name in _OUR_TITLES else name, sql)


def members_of(
    cache: QueryCache, subsets: Sequence[Subset], item_ids: Sequence[int]
) -> Mapping[tuple[Subset, str], set[int]]:
    """Return, for each subset and run, those of these items that it has. Any key is valid.

    One query reads a relation for all its subsets.
    """
    by_relation = defaultdict(list)
    for subset in dict.fromkeys(subsets):
        by_relation[subset.relation].append(subset)
    members: dict[tuple[Subset, str], set[int]] = defaultdict(set)
    for relation, alike in by_relation.items():
        lists = ", ".join(
            f"list_distinct(list(item_id) filter ({subset.where}))" for subset in alike
        )
        rows = cache.warehouse.query(
            f"select run, [{lists}] from {relation} where list_contains($runs::varchar[], run) "
            "and item_id in (select unnest($ids::bigint[])) group by run",
            {"runs": list(cache.runs), "ids": list(item_ids)},
        )
        for run, id_lists in rows.iter_rows():
            for subset, ids in zip(alike, id_lists, strict=True):
                members[subset, run] = set(ids or ())
    return members
