"""Declaring a dataset's design, and finding its empty or uneven cells."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.results import fetch
from agreebase.database.sqltext import identifier
from agreebase.designs import GRAMMATICALITY, Design, design_of, store_design
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.ingest.corpus.clusters import guessed_design
from agreebase.ingest.readers.rows import column_key
from agreebase.source_columns import MISSING, source_columns

_OF_RESULTS = ("run", "model", "family", "step", GRAMMATICALITY)
"""Factors that a stimulus does not have, and its results do."""
_READ_INTO_ITEMS = ("value", "n_attractors", "phenomenon", "feature")
_MOST_NAMED = 6


class DesignSummary(NamedTuple):
    description: str
    warnings: list[str]


def declare_design(
    connection: DuckDBPyConnection,
    dataset: str,
    factors: str | Sequence[str] | None,
    within: str | None,
    label_columns: Collection[str],
) -> DesignSummary | None:
    """Within the caller's transaction. What is None stays as it was declared before, and what is empty says: none.

    The `label_columns` say which sentence of a pair is the good one. Returns None if there is nothing to tell.
    """
    stimuli, stored = _Stimuli(connection, dataset, label_columns), design_of(connection, dataset)
    names = (
        stored.factors
        if factors is None
        else factors.split(",")
        if isinstance(factors, str)
        else factors
    )
    frame = stored.declared_within if within is None else within.strip()
    design = Design(
        tuple(dict.fromkeys(stimuli.name_of(name) for name in names if name.strip())),
        stimuli.name_of(frame) if frame else frame,
    )
    if design.within in (*design.factors, *_OF_RESULTS):
        raise AgreebaseError(
            f"--within names the frame that several stimuli were made from. {frame} is a factor."
        )
    design = guessed_design(connection, dataset, design)
    store_design(connection, dataset, design)
    if not (design.factors or design.within):
        return None if factors is None and within is None else DesignSummary("no design", [])
    return _summary(
        design, stimuli.rows([*design.factors, *filter(None, [design.within])]), stimuli.relation
    )


class _Stimuli:
    """A dataset's items; or its sentences, if those stand alone."""

    def __init__(
        self, connection: DuckDBPyConnection, dataset: str, label_columns: Collection[str]
    ) -> None:
        self._connection, self._dataset, self._labels = (
            connection,
            dataset,
            set(map(column_key, label_columns)),
        )
        has_items = fetch(
            connection, "select count(*) from items where dataset = ?", [dataset]
        ).item()
        self.relation = "items" if has_items else "sentences"
        self._own = source_columns(connection, [dataset])
        self._ours = connection.sql(f"select * exclude (extra) from {self.relation}").columns
        self._taken = connection.sql("from predictions").columns

    def name_of(self, given: str) -> str:
        """The name by which `slice` and `contrast` know a column. Here the file's own goes before any of ours."""
        key = column_key(given)
        own = next(
            (
                own
                for own in self._own.values()
                if column_key(own.name) == key.removeprefix("extra.")
            ),
            None,
        )
        if own and not (key in _READ_INTO_ITEMS and key in self._ours):
            return f"extra.{own.name}" if own.name.lower() in self._taken else own.name
        if key.removeprefix("extra.") in self._labels:
            return GRAMMATICALITY
        if key in (*self._ours, *_OF_RESULTS):
            return key
        names = [own.name for own in self._own.values()]
        raise AgreebaseError(
            f"The dataset {self._dataset} has no column {given.strip()!r}.{did_you_mean(given, [*names, *self._ours])} "
            f"Its own columns are: {', '.join(names) or 'none'}. A design may also use value or n_attractors."
            + " The masks can be a factor of `contrast --factors`."
            * (key == "condition")
        )

    def rows(self, names: Iterable[str]) -> pl.DataFrame:
        selected = ["true"]
        for name in names:
            if name not in self._ours and (
                own := self._own.get(name.lower().removeprefix("extra."))
            ):
                selected.append(
                    f"{own.typed(self._connection, [self._dataset]).as_typed} as {identifier(name)}"
                )
            elif name in self._ours:
                selected.append(identifier(name))
        sql = f"select {', '.join(selected)} from {self.relation} where dataset = ?"
        return fetch(self._connection, sql, [self._dataset])


def _summary(design: Design, rows: pl.DataFrame, unit: str) -> DesignSummary:
    factors = [name for name in design.factors if name in rows.columns]
    levels = {name: rows[name].drop_nulls().unique().sort().to_list() for name in factors}
    parts = [
        f"{name} ({_some(levels[name])})" if name in levels else name for name in design.factors
    ]
    description = f"design: {' × '.join(parts) or 'no factors'}"
    warnings = [
        f"{n:,} {unit} have no {name}, and "
        + (
            "each counts as a frame of its own."
            if name == design.within
            else "are in no cell of the design."
        )
        for name in rows.columns
        if (n := rows[name].null_count())
    ]
    counts = Counter(rows.select(factors).drop_nulls().rows() if factors else ())
    if design.within:
        description += (
            f", within {rows[design.within].drop_nulls().n_unique():,} frames of {design.within}"
        )
    if design.is_guessed:
        description += " (taken for its name; --within '' says that there are none)"
    if counts:
        least, most = min(counts.values()), max(counts.values())
        description += (
            f"; {len(counts):,} cells of {f'{least:,} to ' * (least < most)}{most:,} {unit}"
        )
    warnings += _odd_levels(levels)
    warnings += _odd_cells(levels, counts, unit)
    if design.within and (factors or not design.factors):
        warnings += _odd_frames(rows.drop_nulls(), factors, design.within)
    return DesignSummary(description, warnings)


def _odd_levels(levels: dict[str, list[object]]) -> Iterator[str]:
    for name, own in levels.items():
        if len(own) < 2:
            yield f"the factor {name} has {'one level only' if own else 'no level'}."
        for level in (level for level in own if level in MISSING):
            yield f"the factor {name} has {level} as a level. For a stimulus that has none, leave the cell empty."
        spellings = Counter(str(level).casefold() for level in own)
        if alike := [level for level in own if spellings[str(level).casefold()] > 1]:
            yield f"the factor {name} has levels that differ only in their capitals: {_some(alike)}."


def _odd_cells(
    levels: dict[str, list[object]], counts: Counter[tuple[object, ...]], unit: str
) -> Iterator[str]:
    def named(cell: tuple[object, ...]) -> str:
        return " and ".join(f"{name} = {level}" for name, level in zip(levels, cell, strict=True))

    if counts and (n_empty := math.prod(map(len, levels.values())) - len(counts)):
        empty = (named(cell) for cell in itertools.product(*levels.values()) if cell not in counts)
        yield f"{n_empty:,} of the design's cells {'is' if n_empty == 1 else 'are'} empty: {_some(empty, '; ')}."
    if len(set(counts.values())) > 1:
        (fullest, most), *_, (emptiest, least) = counts.most_common()
        yield f"the cells are uneven: {named(emptiest)} has {least:,} {unit}, and {named(fullest)} has {most:,}."


def _odd_frames(rows: pl.DataFrame, factors: list[str], within: str) -> Iterator[str]:
    if len(rows) and not rows[within].is_duplicated().any():
        yield f"no two stimuli share their {within}. A frame is what several stimuli were made from."
    elif factors and len(rows):
        cells = Counter(rows.select(within, *factors).unique(maintain_order=True)[within])
        if lacking := [frame for frame, n in cells.items() if n < max(cells.values())]:
            yield f"{len(lacking):,} frames lack a cell that others have: {within} {_some(lacking)}."


def _some(things: Iterable[object], separator: str = ", ") -> str:
    first = list(itertools.islice(things, _MOST_NAMED + 1))
    return separator.join([*map(str, first[:_MOST_NAMED]), *["..."] * (len(first) > _MOST_NAMED)])
