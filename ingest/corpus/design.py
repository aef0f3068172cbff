"""Declaring a dataset's design, and finding what looks amiss in it.

A design has factors, which its stimuli vary, and may have frames, from each of which several
stimuli were made. A cell is one level of every factor.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.rows import fetch
from agreebase.database.sqltext import identifier, unquoted
from agreebase.datasets import (
    FACTORS_COLUMN,
    GRAMMATICALITY,
    WITHIN_COLUMN,
    Design,
    design_of,
    means_no_value,
    source_columns,
    store_design,
)
from agreebase.diagnostics import Diagnostic, Message, Option, Part, Remedy
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.ingest.corpus.clusters import guessed_design
from agreebase.ingest.readers.rows import column_key

_FACTORS_OF_RESULTS = ("run", "model", "family", "step", GRAMMATICALITY)
"""Factors that a stimulus does not have, and its results do."""
_READ_INTO_ITEMS = ("value", "n_attractors", "phenomenon", "feature")
"""A file's columns of these names become ours."""
_MOST_NAMED = 6

_Levels = dict[str, list[object]]
"""Each factor's levels, in order."""
_CellSizes = Counter[tuple[object, ...]]
"""How many stimuli each cell has, unless it has none."""


class DesignSummary(NamedTuple):
    """A design in one line, and what may be a mistake in it."""

    description: Message
    warnings: list[Diagnostic]


def declare_design(
    connection: DuckDBPyConnection,
    dataset: str,
    factors: str | Sequence[str] | None,
    within: str | None,
    label_columns: Collection[str],
    pair_columns: Collection[str] = (),
) -> DesignSummary | None:
    """Store a dataset's design, in the caller's transaction.

    Args:
        connection: It holds the dataset's rows already.
        dataset: The dataset's name.
        factors: Columns, in a list or with commas between. None keeps what was declared before, and
            an empty one says that there are no factors. If nothing was, the files' column
            `design_factors` declares them, and `design_within` the frames.
        within: The column that names each stimulus's frame. None and "" are as for `factors`.
        label_columns: Those that say which sentence of a pair is the good one.
        pair_columns: Those that say which sentences go together. They may name frames too.

    Returns:
        What to tell the user, or None if there is no design and none was asked about.
    """
    stimuli = _Stimuli(connection, dataset, label_columns)
    stored = design_of(connection, dataset)
    if not stored.factors and stored.declared_within is None:
        factors = stimuli.stated(FACTORS_COLUMN) if factors is None else factors
        within = stimuli.stated(WITHIN_COLUMN) if within is None else within
    design = _declared(stimuli, stored, factors, within)
    design = guessed_design(connection, dataset, design, pair_columns)
    store_design(connection, dataset, design)
    if design.factors or design.within:
        return _summary(design, stimuli)
    if factors is None and within is None:
        return None
    return DesignSummary(Message("no design"), [])


class _Stimuli:
    """A dataset's items; or its sentences, if those stand alone.

    Attributes:
        relation: Which of the two it is, `items` or `sentences`.
    """

    def __init__(
        self, connection: DuckDBPyConnection, dataset: str, label_columns: Collection[str]
    ) -> None:
        self._connection = connection
        self._dataset = dataset
        self._label_keys = set(map(column_key, label_columns))
        counted = fetch(connection, "select count(*) from items where dataset = ?", [dataset])
        self.relation = "items" if counted.item() else "sentences"
        self._source_columns = source_columns(connection, [dataset])
        self._our_columns = connection.sql(f"select * exclude (extra) from {self.relation}").columns
        self._result_columns = connection.sql("from predictions").columns

    def stated(self, column: str) -> str | None:
        """Return what the files say of their design in this column. Rows may leave it empty."""
        if column not in self._source_columns:
            return None
        text = self._source_columns[column].as_text
        sql = f"select distinct {text} from {self.relation} where dataset = ? order by 1"
        stated: list[str] = (
            fetch(self._connection, sql, [self._dataset]).to_series().drop_nulls().to_list()
        )
        if len(stated) > 1:
            raise AgreebaseError(
                f"The rows of the dataset {self._dataset} declare different designs: {column} is "
                f"{stated[0]!r} in some, and {stated[1]!r} in others. Make them alike, or give ",
                Option("factors"),
                " and ",
                Option("within"),
                ".",
                code="several-designs",
            )
        return stated[0] if stated else None

    def name_of(self, given: str) -> str:
        """Return the name by which analyses know a column. Here a file's goes before ours."""
        key = column_key(unquoted(given))
        bare_key = key.removeprefix("extra.")
        source_names = [column.name for column in self._source_columns.values()]
        matches = [name for name in source_names if column_key(name) == bare_key]
        has_become_ours = key in _READ_INTO_ITEMS and key in self._our_columns
        if matches and not has_become_ours:
            name = matches[0]
            return f"extra.{name}" if name.lower() in self._result_columns else name
        if bare_key in self._label_keys:
            return GRAMMATICALITY
        if key in self._our_columns or key in _FACTORS_OF_RESULTS:
            return key

        remedy = None
        if key == "condition":
            hint = Message("The masks can be among the ", Option("factors"), " of `contrast`.")
            remedy = Remedy(hint)
        raise AgreebaseError(
            f"The dataset {self._dataset} has no column {given.strip()!r}.",
            did_you_mean(given, [*source_names, *self._our_columns]),
            f" Its own columns are: {', '.join(source_names) or 'none'}.",
            " A design may also use value or n_attractors.",
            code="unknown-column",
            remedy=remedy,
        )

    def rows(self, names: Iterable[str]) -> pl.DataFrame:
        """Return a row for each stimulus, with those of these columns that a stimulus has."""
        selected = ["true"]  # There may be no other.
        for name in names:
            column = self._source_columns.get(name.lower().removeprefix("extra."))
            if name in self._our_columns:
                selected.append(identifier(name))
            elif column:
                typed = column.typed(self._connection, [self._dataset])
                selected.append(f"{typed.as_typed} as {identifier(name)}")
        sql = f"select {', '.join(selected)} from {self.relation} where dataset = ?"
        return fetch(self._connection, sql, [self._dataset])


def _declared(
    stimuli: _Stimuli, stored: Design, factors: str | Sequence[str] | None, within: str | None
) -> Design:
    """Return the design that the user declares, with what they leave out as it was."""
    if factors is None:
        factors = stored.factors
    elif isinstance(factors, str):
        factors = factors.split(",")
    names = dict.fromkeys(stimuli.name_of(factor) for factor in factors if factor.strip())
    within = stored.declared_within if within is None else within.strip()
    design = Design(tuple(names), stimuli.name_of(within) if within else within)
    if design.within in (*design.factors, *_FACTORS_OF_RESULTS):
        raise AgreebaseError(
            Option("within"),
            f" names the frame that several stimuli were made from. {within} is a factor.",
            code="frame-is-a-factor",
        )
    return design


def _summary(design: Design, stimuli: _Stimuli) -> DesignSummary:
    rows = stimuli.rows([*design.factors, design.within] if design.within else design.factors)
    unit = stimuli.relation
    factors = [name for name in design.factors if name in rows.columns]
    levels = {name: rows[name].drop_nulls().unique().sort().to_list() for name in factors}
    sizes: _CellSizes = Counter()
    if factors:
        sizes.update(rows.select(factors).drop_nulls().rows())

    warnings = [
        *_missing_values(rows, design.within, unit),
        *_odd_levels(levels),
        *_odd_cells(levels, sizes, unit),
    ]
    if design.within and (factors or not design.factors):
        warnings += _odd_frames(rows.drop_nulls(), factors, design.within)
    return DesignSummary(_description(design, rows, levels, sizes, unit), warnings)


def _description(
    design: Design, rows: pl.DataFrame, levels: _Levels, sizes: _CellSizes, unit: str
) -> Message:
    factors = [
        f"{name} ({_first_few(levels[name])})" if name in levels else name
        for name in design.factors
    ]
    parts: list[Part] = [f"design: {' × '.join(factors) or 'no factors'}"]
    if design.within:
        n_frames = rows[design.within].drop_nulls().n_unique()
        parts.append(f", within {n_frames:,} frames of {design.within}")
    if design.is_guessed:
        parts += [" (taken for its name; ", Option("within", ""), " says that there are none)"]
    if sizes:
        least = min(sizes.values())
        most = max(sizes.values())
        size = f"{least:,} to {most:,}" if least < most else f"{most:,}"
        parts.append(f"; {len(sizes):,} cells of {size} {unit}")
    return Message(*parts)


def _warning(text: str, code: str) -> Diagnostic:
    return Diagnostic(text, code=code, severity="warning")


def _missing_values(rows: pl.DataFrame, within: str | None, unit: str) -> Iterator[Diagnostic]:
    for column in rows:
        if not column.has_nulls():
            continue
        lack = f"{column.null_count():,} {unit} have no {column.name}"
        if column.name == within:
            yield _warning(f"{lack}, and each counts as a frame of its own.", "missing-frame")
        else:
            yield _warning(f"{lack}, and are in no cell of the design.", "missing-level")


def _odd_levels(levels_of_factors: _Levels) -> Iterator[Diagnostic]:
    for name, levels in levels_of_factors.items():
        if len(levels) < 2:
            how_many = "one level only" if levels else "no level"
            yield _warning(f"the factor {name} has {how_many}.", "too-few-levels")
        for level in levels:
            if isinstance(level, str) and means_no_value(level):
                yield _warning(
                    f"the factor {name} has {level} as a level. "
                    "For a stimulus that has none, leave the cell empty.",
                    "placeholder-level",
                )
        spellings = Counter(str(level).casefold() for level in levels)
        alike = [level for level in levels if spellings[str(level).casefold()] > 1]
        if alike:
            yield _warning(
                f"the factor {name} has levels that differ only in their capitals: "
                f"{_first_few(alike)}.",
                "levels-spelt-alike",
            )


def _odd_cells(levels: _Levels, sizes: _CellSizes, unit: str) -> Iterator[Diagnostic]:
    def named(cell: tuple[object, ...]) -> str:
        return " and ".join(f"{name} = {level}" for name, level in zip(levels, cell, strict=True))

    n_empty = math.prod(map(len, levels.values())) - len(sizes)
    if sizes and n_empty:
        empty = (named(cell) for cell in itertools.product(*levels.values()) if cell not in sizes)
        verb = "is" if n_empty == 1 else "are"
        yield _warning(
            f"{n_empty:,} of the design's cells {verb} empty: {_first_few(empty, '; ')}.",
            "empty-cells",
        )
    if len(set(sizes.values())) > 1:
        by_size = sizes.most_common()
        fullest, most = by_size[0]
        emptiest, least = by_size[-1]
        yield _warning(
            f"the cells are uneven: {named(emptiest)} has {least:,} {unit}, "
            f"and {named(fullest)} has {most:,}.",
            "uneven-cells",
        )


def _odd_frames(rows: pl.DataFrame, factors: list[str], within: str) -> Iterator[Diagnostic]:
    if rows.is_empty():
        return
    if not rows[within].is_duplicated().any():
        yield _warning(
            f"no two stimuli share their {within}. A frame is what several stimuli were made from.",
            "unshared-frames",
        )
    elif factors:
        n_cells = Counter(rows.select(within, *factors).unique(maintain_order=True)[within])
        most = max(n_cells.values())
        lacking = [frame for frame in n_cells if n_cells[frame] < most]
        if lacking:
            yield _warning(
                f"{len(lacking):,} frames lack a cell that others have: "
                f"{within} {_first_few(lacking)}.",
                "incomplete-frames",
            )


def _first_few(things: Iterable[object], separator: str = ", ") -> str:
    names = [str(thing) for thing in itertools.islice(things, _MOST_NAMED + 1)]
    if len(names) > _MOST_NAMED:
        names[-1] = "..."
    return separator.join(names)
