"""`contrast`: the cell means, main effects and interactions of a factorial design."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from agreebase.analyses.cell_means import CellMeans, Inference
from agreebase.analyses.confounds import find_confounds
from agreebase.analyses.selection import Selection
from agreebase.analyses.slices import MARGINS, Score
from agreebase.analyses.studies import Names, Study
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import internal_sql
from agreebase.designs import GRAMMATICALITY, Design, stored_designs
from agreebase.errors import AgreebaseError
from agreebase.history import command_line
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.shell import one_after_another
from agreebase.warehouse import Warehouse

Measure = Literal["margin", "accuracy", "surprisal"]

MOST_CELLS = 400
_MOST_NUMBERS = 50_000_000
"""In the regression's matrix, which has a row for each frame in each cell, and a column for each cell."""
_OF_RUNS = ("run", "model", "family", "step")
_SCHEMA = {
    **dict.fromkeys([*Study._fields, "measure", "term", "level", "reference"], pl.String),
    **dict.fromkeys(["estimate", "ci_low", "ci_high", "p_value"], pl.Float64),
    **dict.fromkeys(["n", "n_clusters"], pl.Int64),
    **dict.fromkeys(["note", "score"], pl.String),
}


@dataclass(frozen=True)
class _Request:
    factors: str | Sequence[str] | None
    within: str | None
    measure: Measure
    where: str | None
    runs: Sequence[str]
    score: Score
    references: Mapping[str, object]


class _EachNoteOnce(Progress):
    def __init__(self, listener: Progress) -> None:
        self._listener, self._told = listener, set[str]()

    def note(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._listener.note(message)


@quick_reads()
def contrast(
    warehouse: Warehouse,
    factors: str | Sequence[str] | None = None,
    *,
    within: str | None = None,
    measure: Measure = "margin",
    where: str | None = None,
    runs: Names = None,
    datasets: Names = None,
    score: Score = "auto",
    references: Mapping[str, object] | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> pl.DataFrame:
    """A row for each cell's mean, each main effect and each interaction, with its 95% interval and p-value.

    `factors` and `within` are by default those that each dataset declares. A factor is anything that `slice_accuracy`
    takes as `by`, `run`, `family` and `condition` included. With no `within`, each sentence is a frame.
    An effect compares a level with the first in sorted order, or with the one that `references` gives for its factor.
    Where a figure cannot be told it is null, and `note` says why. `progress` hears what was left out.
    """
    if measure not in ("margin", "accuracy", "surprisal") or score not in MARGINS:
        raise AgreebaseError(
            f"The measure is margin, accuracy or surprisal, and the score one of {', '.join(MARGINS)}."
        )
    told, rows, failures = _EachNoteOnce(progress), [], {}
    with warehouse.unchanging():
        names, designs = warehouse.names("dataset", datasets), stored_designs(warehouse)
        request = _Request(
            factors, within, measure, where, warehouse.names("run", runs) if runs else (), score, references or {}
        )
        is_across = re.search(
            r"(?i)(?<![\w.])dataset\b", factors if isinstance(factors, str) else " ".join(factors or ())
        )
        for group in [names] if is_across else [[name] for name in names]:
            declared = {designs.get(name, Design()) for name in group}
            if len({design.within for design in declared}) > 1 and within is None:
                raise AgreebaseError("These datasets declare different frames. Say which to use with --within.")
            try:
                rows += _Contrast(warehouse, group, declared.pop(), request, told).rows()
            except AgreebaseError as error:
                failures[", ".join(group)] = error
    if not rows:
        raise next(iter(failures.values()), AgreebaseError("There is no dataset yet."))
    for name, failure in failures.items():
        told.note(f"The dataset {name} is left out. {failure}")
    return pl.DataFrame(rows, _SCHEMA, orient="row")


class _Contrast:
    """Of one dataset; or of all, if the dataset is a factor."""

    def __init__(
        self, warehouse: Warehouse, datasets: list[str], design: Design, request: _Request, progress: Progress
    ) -> None:
        self._warehouse, self._progress, self._name = warehouse, progress, ", ".join(datasets)
        is_surprisal = request.measure == "surprisal"
        relation = internal_sql("region_surprisal") if is_surprisal else "predictions"
        self._selection = selection = Selection(
            warehouse, relation, where=request.where, runs=request.runs, datasets=datasets, progress=progress
        )
        declared = [name for name in design.factors if is_surprisal or name != GRAMMATICALITY]
        for name in declared if request.factors is None else selection.split(request.factors):
            selection.group_by(name)
        self._request = replace(request, within=design.within if request.within is None else request.within)
        if is_surprisal:
            self._hold_still(GRAMMATICALITY, "not agreebase_is_wrong", is_factor=not selection.columns)
        else:
            selection.filters.append(f"{MARGINS[request.score][0]} is not null")
        self._hold_still("condition", "predictions.condition = 'none'")
        if not self._count("*"):
            raise self._nothing_scored()
        if not selection.columns:
            advice = "Give --measure surprisal" if design.factors else "Name some, as in --factors n_attractors,value"
            raise AgreebaseError(f"The dataset {self._name} declares no factors of the {request.measure}. {advice}.")

    def _count(self, what: str) -> int:
        return int(self._warehouse.query(f"select count({what}) from {self._selection.source}").item())

    def _hold_still(self, column: str, default: str, *, is_factor: bool = False) -> None:
        """The masks, and a pair's two sentences, are never pooled: there is one of them, or they are a factor."""
        selection = self._selection
        if selection.reads(column):
            return
        if column not in selection.own or not (is_factor or column in selection.filtered_by):
            selection.filters.append(default)
        elif self._count(f"distinct predictions.{column}") > 1:
            selection.group_by(column)

    def _nothing_scored(self) -> AgreebaseError:
        (dataset, *_), request = self._selection.datasets, self._request
        table, flags = "scores inner join items using (item_id)", []
        if request.measure == "surprisal":
            table, flags = "agreebase_word_scores inner join sentences using (sentence_id)", ["--surprisal"]
        if self._warehouse.query(f"select count(*) from {table} where dataset = ?", [dataset]).item():
            region = " Surprisal needs a target, or a region such as {words}." * bool(flags and not request.where)
            return AgreebaseError(f"Nothing that is scored in {self._name} matches.{region}")
        if not flags and not self._warehouse.query("select count(*) from items where dataset = ?", [dataset]).item():
            return AgreebaseError(
                f"The dataset {dataset} has no pairs. For single sentences, give --measure surprisal."
            )
        runs = [["--run", run] for run in request.runs or self._warehouse.names("run")] or [[]]
        commands = (command_line(self._warehouse, "ingest", *run, "--dataset", dataset, *flags) for run in runs)
        return AgreebaseError(f"The dataset {dataset} has no {request.measure} yet. Run: {one_after_another(commands)}")

    def rows(self) -> list[tuple[object, ...]]:
        selection, request = self._selection, self._request
        if unknown := [name for name in request.references if name.lower() not in map(str.lower, selection.columns)]:
            raise AgreebaseError(f"{min(unknown)} is not one of the factors: {', '.join(selection.columns)}.")
        cells = self._warehouse.query(self._sql())
        studies = cells.partition_by([*Study._fields, "score"], as_dict=True)
        families = dict(self._warehouse.query("select run, (family, step)::varchar from runs").iter_rows())
        rows: list[tuple[object, ...]] = []
        notes = []
        for (*study, score), own in studies.items():
            title = " on ".join(filter(None, (study[0], self._name)))
            left_out = _left_out(own, title)
            try:
                kept = own.filter(pl.col("why_left_out").is_null())
                design = _Cells(kept, list(selection.columns), families, request, title)
                rows += [(*study, request.measure, *term, *found, score) for *term, found in design.terms()]
            except AgreebaseError as error:
                left_out = [" ".join([str(error), *left_out])]
            notes += left_out
        if not rows:
            raise AgreebaseError(notes[0])
        lacking = sorted(set(request.runs) - set(cells["runs"].explode()))
        notes += [
            f"The run {run} is left out: it has no {request.measure} for these items of {self._name}."
            for run in lacking
        ]
        for note in notes:
            self._progress.note(note)
        if len({score for *_, score in studies}) > 1:
            self._progress.note(
                f"In {self._name}, pairs with no single target stand apart. --score sentence joins them."
            )
        if request.measure != "surprisal":
            for confound in find_confounds(selection, "", MARGINS[request.score][0]):
                self._progress.note(confound)
        return rows

    def _sql(self) -> str:
        selection, (margin, score) = self._selection, MARGINS[self._request.score]
        figures = {"margin": margin, "accuracy": f"{margin} > 0", "surprisal": "predictions.agreebase_surprisal"}
        is_surprisal = self._request.measure == "surprisal"
        is_factor = {name: any(map(selection.reads, _OF_RUNS if name == "run" else [name])) for name in Study._fields}
        study = {name: "null::varchar" if is_factor[name] else f"predictions.{name}" for name in Study._fields}
        study["score"] = "'region'" if is_surprisal else score
        factors = {f"factor_{number}": sql for number, sql in enumerate(selection.columns.values())}
        frame = selection.frame(self._request.within)
        return internal_sql(
            "contrast_cells",
            study=", ".join(f"{sql} as own_{name}" for name, sql in study.items()),
            study_keys=", ".join(f"own_{name}" for name in study),
            study_names=", ".join(f"own_{name} as {name}" for name in study),
            factors=", ".join(f"{sql} as {key}" for key, sql in factors.items()),
            factor_keys=", ".join(factors),
            levels=", ".join(
                f"dense_rank() over (order by {key}) as {key}_rank, {key}::varchar as {key}_level" for key in factors
            ),
            lacks_level=" or ".join(f"{key} is null" for key in factors),
            frame=frame,
            figure=figures[self._request.measure],
            version="predictions.agreebase_is_wrong" if is_surprisal else "0",
            source=selection.source,
        )


def _left_out(rows: pl.DataFrame, title: str) -> list[str]:
    counts = rows.drop_nulls("why_left_out").group_by("why_left_out", maintain_order=True).agg(pl.sum("n"))
    return [f"{title}: {n:,} of {rows['n'].sum():,} figures are left out: {why}." for why, n in counts.rows()]


def _level_named(wanted: str, levels: Sequence[str]) -> str | None:
    """Failing the very spelling, 2 names the level 2.0, and True names true."""
    return next((own for own in (wanted, f"{wanted}.0", wanted.lower()) if own in levels), None)


class _Cells:
    """One study's rows of `contrast_cells.sql`, as a table of cells with a dimension for each factor."""

    def __init__(
        self, rows: pl.DataFrame, factors: list[str], families: Mapping[str, str], request: _Request, title: str
    ) -> None:
        """`families` has each run's family and step."""
        if rows.is_empty():
            raise AgreebaseError(f"{title}: nothing is left to compare.")
        self._factors, self._levels = factors, []
        places, references = [], {name.lower(): str(level) for name, level in request.references.items()}
        for number, factor in enumerate(factors):
            own = rows.sort(f"factor_{number}_rank")[f"factor_{number}_level"].unique(maintain_order=True).to_list()
            if len(own) < 2:
                raise AgreebaseError(f"{title}: the factor {factor} has one level only, {own[0]}.")
            wanted = references.get(factor.lower(), own[0])
            if (first := _level_named(wanted, own)) is None:
                raise AgreebaseError(f"{title}: {factor} has no level {wanted!r}. It has: {', '.join(own[:20])}.")
            self._levels.append(own := sorted(own, key=lambda level: level != first))
            places.append(rows[f"factor_{number}_level"].replace_strict(own, range(len(own))).to_numpy())
        self._shape = tuple(map(len, self._levels))
        n_cells = math.prod(self._shape)
        if n_cells > MOST_CELLS or n_cells * len(rows) > _MOST_NUMBERS:
            raise AgreebaseError(
                f"{title}: these factors make {n_cells:,} cells, and the most for these data is "
                f"{min(MOST_CELLS, _MOST_NUMBERS // len(rows))}. Use fewer levels, as in quantiles(freq, 3)."
            )
        self._filled, cells = np.unique(np.ravel_multi_index(places, self._shape), return_inverse=True)
        n_families = pl.col("runs").explode().replace(families).n_unique()
        if rows.group_by(pl.Series(cells)).agg(n_families)["runs"].max() != 1:
            raise AgreebaseError(
                f"{title}: runs are averaged only within one family and step. Make both of those factors, or choose "
                "some runs with --run."
            )
        figures = (rows[name].to_numpy() for name in ("frame", "n", "total"))
        self._means = CellMeans(cells, *figures, is_accuracy=request.measure == "accuracy")

    def terms(self) -> Iterator[tuple[str, str, str | None, Inference]]:
        """Each as its term, its level, its reference, and what was found."""
        for cell in range(math.prod(self._shape)):
            filled = np.flatnonzero(self._filled == cell)
            found = self._means.mean(int(filled[0])) if len(filled) else Inference(None, note="this cell is empty")
            yield "mean", self._cell_name(cell), None, found
        for order in range(1, len(self._factors) + 1):
            for term in itertools.combinations(range(len(self._factors)), order):
                for chosen in itertools.product(*(range(1, self._shape[factor]) for factor in term)):
                    levels = dict(zip(term, chosen, strict=True))
                    yield (
                        ":".join(self._factors[factor] for factor in term),
                        ":".join(self._levels[factor][level] for factor, level in levels.items()),
                        ":".join(self._levels[factor][0] for factor in term),
                        self._effect(levels),
                    )

    def _effect(self, levels: Mapping[int, int]) -> Inference:
        """A difference in each of these factors, and the mean over the levels of the others."""
        weights = np.ones(1)
        for factor, size in enumerate(self._shape):
            own = np.eye(size)[levels[factor]] - np.eye(size)[0] if factor in levels else np.full(size, 1 / size)
            weights = np.kron(weights, own)
        if len(empty := np.setdiff1d(np.flatnonzero(weights), self._filled)):
            return Inference(None, note=f"it needs the cell {self._cell_name(int(empty[0]))}, which is empty")
        return self._means.effect(weights[self._filled])

    def _cell_name(self, cell: int) -> str:
        return ":".join(own[at] for own, at in zip(self._levels, np.unravel_index(cell, self._shape), strict=True))
