"""Which runs' margins the explorer may subtract, and the items on which they differ most."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from agreebase.analyses.likeness import unlike_figures
from agreebase.database.sqltext import internal_sql
from agreebase.reports.data import ItemsKey, QueryCache
from agreebase.runs import Run


class Extremes(NamedTuple):
    """The items of a set on which its runs differ most, with no mask.

    Attributes:
        item_ids: The items.
        depth: For each two runs, they include this many at either end of the difference.
    """

    item_ids: list[int]
    depth: int


def are_comparable(run: Run, other: Run, score: str) -> bool:
    """Return whether two runs' margins by this score measure one thing, as `contrast` judges it."""
    return unlike_figures([run, other], score, is_margin=True) is None


def unlike_runs(runs: Sequence[Run]) -> dict[str, list[list[int]]]:
    """Return, by score and for each run, the indices of the runs whose margins are unlike its."""
    return {
        score: [
            [index for index, other in enumerate(runs) if not are_comparable(run, other, score)]
            for run in runs
        ]
        for score in ("target", "sentence")
    }


def find_extremes(cache: QueryCache, n_listed: int, room: int) -> dict[ItemsKey, Extremes]:
    """Return up to `room` extremes of each set that has several runs and over `n_listed` items."""
    if len(cache.runs) < 2:
        return {}
    sql = internal_sql("compared_margins", studies=cache.scope_sql)
    margins = cache.warehouse.query(sql, {"n": n_listed})
    by_set = margins.partition_by("dataset", "phenomenon", "feature", as_dict=True)
    return {key: _extremes(cache, rows, room) for key, rows in by_set.items()}


def _extremes(cache: QueryCache, margins: pl.DataFrame, room: int) -> Extremes:
    """Take each pair's most extreme item at either end, then its second, until the room is full."""
    ends = list(_ends(cache, margins, room))
    chosen: dict[int, None] = {}
    depth = 0
    for layer in itertools.zip_longest(*ends):
        chosen |= dict.fromkeys(item_id for item_id in layer if item_id is not None)
        if len(chosen) > room:
            break
        depth += 1
    return Extremes(list(chosen)[:room], depth)


def _ends(cache: QueryCache, margins: pl.DataFrame, n: int) -> Iterator[list[int]]:
    """Yield, for each two comparable runs, the items from either end of their difference."""
    item_ids = np.unique(margins["item_id"].to_numpy())
    scores = {}
    own: dict[str, np.ndarray] = {}  # By run: its study's margins, [n_items].
    of_targets: dict[str, np.ndarray] = {}  # Likewise, the fair targets' margins.
    for (run,), rows in margins.sort("run").partition_by("run", as_dict=True).items():
        places = np.searchsorted(item_ids, rows["item_id"].to_numpy())
        scores[run] = rows["score"][0]
        for by_run, column in ((own, "margin"), (of_targets, "target_margin")):
            by_run[run] = np.full(len(item_ids), np.nan)
            by_run[run][places] = rows[column].to_numpy()

    for run, other in itertools.combinations(scores, 2):
        is_one_score = scores[run] == scores[other]
        score = scores[run] if is_one_score else "target"
        if not are_comparable(cache.runs[run], cache.runs[other], score):
            continue
        figures = own if is_one_score else of_targets
        differences = figures[run] - figures[other]
        is_shared = ~np.isnan(differences)
        ordered = item_ids[is_shared][np.argsort(differences[is_shared], kind="stable")]
        yield ordered[:n].tolist()
        yield ordered[::-1][:n].tolist()
