"""`contrast`: the cell means, main effects and interactions of a factorial design."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from agreebase.analyses.cell_means import Inference, Part, infer
from agreebase.analyses.confounds import find_confounds
from agreebase.analyses.likeness import (
    OF_RUNS,
    SCORES,
    Heard,
    Score,
    Scoring,
    common_scoring,
    even_out_masks,
    leave_out_unfinished,
    scoring_of,
)
from agreebase.analyses.selection import Selection
from agreebase.analyses.stats import holm
from agreebase.analyses.studies import Names, Study
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import internal_sql
from agreebase.designs import GRAMMATICALITY, Design, stored_designs
from agreebase.diagnostics import Diagnostic, Message, Remedy
from agreebase.errors import AgreebaseError
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import ContrastRequest, IngestRequest
from agreebase.warehouse import Warehouse

Measure = Literal["margin", "accuracy", "surprisal"]

MOST_CELLS = 400
_MOST_NUMBERS = 50_000_000
"""Each cluster of each cell may take part in as many effects as there are cells."""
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
    takes as `by`, `run`, `family` and `condition` included. With no `within`, intervals go by `cluster_id`.
    An effect compares a level with the first in sorted order, or with the one that `references` gives for its factor.
    `p_adjusted` allows for all the effects and runs of a dataset, by Holm's method.
    Where a figure cannot be told it is null, and `note` says why. `progress` hears what was left out.
    """
    if measure not in ("margin", "accuracy", "surprisal") or score not in SCORES:
        raise AgreebaseError(
            f"The measure is margin, accuracy or surprisal, and the score one of {', '.join(SCORES)}."
        )
    told, tables, failures = _EachNoteOnce(progress), [], {}
    with warehouse.unchanging():
        names, designs = warehouse.names("dataset", datasets), stored_designs(warehouse)
        request = _Request(
            factors,
            within,
            measure,
            where,
            warehouse.names("run", runs) if runs else (),
            score,
            references or {},
        )
        is_across = re.search(
            r"(?i)(?<![\w.])dataset\b",
            factors if isinstance(factors, str) else " ".join(factors or ()),
        )
        for group in [names] if is_across else [[name] for name in names]:
            try:
                rows = _Contrast(
                    warehouse, group, designs.get(group[0], Design()), request, told
                ).rows()
                tables.append(with_adjusted_p(pl.DataFrame(rows, _SCHEMA, orient="row")))
            except AgreebaseError as error:
                failures[", ".join(group)] = error
    if not tables:
        raise next(iter(failures.values()), AgreebaseError("There is no dataset yet."))
    for name, failure in failures.items():
        told.note(Message(f"The dataset {name} is left out. ", failure.diagnostic))
    return pl.concat(tables)


@dataclass(frozen=True)
class Contrast:
    """The answer to a `ContrastRequest`.

    Attributes:
        rows: A row for each cell's mean, each main effect and each interaction.
        diagnostics: What was left out, and what is confounded, each once.
    """

    rows: pl.DataFrame
    diagnostics: tuple[Diagnostic, ...]


def answer_contrast(warehouse: Warehouse, request: ContrastRequest) -> Contrast:
    """Return the means and the effects that a request asks for. `contrast` explains its fields."""
    heard = Heard()
    rows = contrast(warehouse, **vars(request), progress=heard)
    return Contrast(rows, tuple(heard.notes))


def with_adjusted_p(rows: pl.DataFrame) -> pl.DataFrame:
    """Each `p_value` of these rows is one of a family of tests."""
    adjusted = iter(holm(rows["p_value"].drop_nulls().to_list()))
    return rows.with_columns(
        p_adjusted=pl.Series(
            [p if p is None else next(adjusted) for p in rows["p_value"]], dtype=pl.Float64
        )
    )


class _Contrast:
    """Of one dataset; or of all, if the dataset is a factor."""

    def __init__(
        self,
        warehouse: Warehouse,
        datasets: list[str],
        design: Design,
        request: _Request,
        progress: Progress,
    ) -> None:
        self._warehouse, self._progress, self._name = warehouse, progress, ", ".join(datasets)
        is_surprisal = request.measure == "surprisal"
        relation = internal_sql("region_surprisal") if is_surprisal else "predictions"
        self._selection = selection = Selection(
            warehouse,
            relation,
            where=request.where,
            runs=request.runs,
            datasets=datasets,
            progress=progress,
        )
        declared = [name for name in design.factors if is_surprisal or name != GRAMMATICALITY]
        for name in declared if request.factors is None else selection.split(request.factors):
            selection.group_by(name)
        self._request = request
        if is_surprisal:
            self._hold_still(
                GRAMMATICALITY, "not agreebase_is_wrong", is_factor=not selection.columns
            )
        self._hold_still("condition", "predictions.condition = 'none'")
        self._compared = [
            name
            for name in Study._fields
            if any(map(selection.reads, OF_RUNS if name == "run" else [name]))
        ]
        """The parts of a study's name that are factors."""
        compares_runs = "run" in self._compared and not is_surprisal
        self._unfinished = leave_out_unfinished(selection, progress) if compares_runs else []
        self._scoring = (
            Scoring("predictions.agreebase_surprisal", "'region'")
            if is_surprisal
            else self._choose_margins()
        )
        if not self._count("*"):
            raise self._nothing_scored()
        if not selection.columns:
            advice = (
                "Give --measure surprisal"
                if design.factors
                else "Name some, as in --factors n_attractors,value"
            )
            raise AgreebaseError(
                f"The dataset {self._name} declares no factors of the {request.measure}. {advice}."
            )

    def _choose_margins(self) -> Scoring:
        selection, request = self._selection, self._request
        if self._compared:
            apart = [name for name in Study._fields if name not in self._compared]
            scoring = common_scoring(
                selection, request.score, apart, is_margin=request.measure == "margin"
            )
        else:
            scoring = scoring_of(selection, request.score)
        selection.filters.append(f"{scoring.margin} is not null")
        even_out_masks(selection, self._progress)
        return scoring

    def _count(self, what: str) -> int:
        return int(
            self._warehouse.query(f"select count({what}) from {self._selection.source}").item()
        )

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
            table, flags = (
                "agreebase_word_scores inner join sentences using (sentence_id)",
                ["--surprisal"],
            )
        if self._warehouse.query(
            f"select count(*) from {table} where dataset = ?", [dataset]
        ).item():
            region = " Surprisal needs a target, or a region such as {words}." * bool(
                flags and not request.where
            )
            return AgreebaseError(f"Nothing that is scored in {self._name} matches.{region}")
        if (
            not flags
            and not self._warehouse.query(
                "select count(*) from items where dataset = ?", [dataset]
            ).item()
        ):
            return AgreebaseError(
                f"The dataset {dataset} has no pairs. For single sentences, give --measure surprisal."
            )
        runs: Sequence[str | None] = request.runs or self._warehouse.names("run") or [None]
        steps = [IngestRequest(run=run, datasets=(dataset,), surprisal=bool(flags)) for run in runs]
        return AgreebaseError(
            f"The dataset {dataset} has no {request.measure} yet.",
            code="no-predictions",
            remedy=Remedy("Run", *steps),
        )

    def rows(self) -> list[tuple[object, ...]]:
        selection, request = self._selection, self._request
        if unknown := [
            name
            for name in request.references
            if name.lower() not in map(str.lower, selection.columns)
        ]:
            raise AgreebaseError(
                f"{min(unknown)} is not one of the factors: {', '.join(selection.columns)}."
            )
        cells = self._warehouse.query(self._sql())
        studies = cells.partition_by([*Study._fields, "score"], as_dict=True)
        families = dict(
            self._warehouse.query("select run, (family, step)::varchar from runs").iter_rows()
        )
        rows: list[tuple[object, ...]] = []
        notes = []
        for (*study, score), own in studies.items():
            title = " on ".join(filter(None, (study[0], self._name)))
            left_out = _left_out(own, title)
            try:
                kept = own.filter(pl.col("why_left_out").is_null())
                design = _Cells(kept, list(selection.columns), families, request, title)
                rows += [
                    (*study, request.measure, *term, *found, score)
                    for *term, found in design.terms()
                ]
            except AgreebaseError as error:
                left_out = [" ".join([str(error), *left_out])]
            notes += left_out
        if not rows:
            raise AgreebaseError(notes[0])
        lacking = sorted(set(request.runs) - set(cells["runs"].explode()) - set(self._unfinished))
        notes += [
            f"The run {run} is left out: it has no {request.measure} for these items of {self._name}."
            for run in lacking
        ]
        for note in notes:
            self._progress.note(note)
        if request.measure != "surprisal":
            for confound in find_confounds(selection, self._scoring.margin, is_balanced=False):
                self._progress.note(confound)
        return rows

    def _sql(self) -> str:
        selection, scoring = self._selection, self._scoring
        is_surprisal = self._request.measure == "surprisal"
        study = {
            name: "null::varchar" if name in self._compared else f"predictions.{name}"
            for name in Study._fields
        }
        study["score"] = scoring.name
        factors = {f"factor_{number}": sql for number, sql in enumerate(selection.columns.values())}
        # This may add a join to the source.
        cluster = selection.cluster(self._request.within, is_across="dataset" in self._compared)
        return internal_sql(
            "contrast_cells",
            study=", ".join(f"{sql} as own_{name}" for name, sql in study.items()),
            study_keys=", ".join(f"own_{name}" for name in study),
            study_names=", ".join(f"own_{name} as {name}" for name in study),
            factors=", ".join(f"{sql} as {key}" for key, sql in factors.items()),
            factor_keys=", ".join(factors),
            levels=", ".join(
                f"dense_rank() over (order by {key}) as {key}_rank, {key}::varchar as {key}_level"
                for key in factors
            ),
            lacks_level=" or ".join(f"{key} is null" for key in factors),
            cluster=cluster,
            repeat_of=selection.column("repeat_of"),
            figure=f"{scoring.margin} > 0"
            if self._request.measure == "accuracy"
            else scoring.margin,
            version="predictions.agreebase_is_wrong" if is_surprisal else "0",
            source=selection.source,
        )


def _left_out(rows: pl.DataFrame, title: str) -> list[str]:
    counts = (
        rows.drop_nulls("why_left_out")
        .group_by("why_left_out", maintain_order=True)
        .agg(pl.sum("n"))
    )
    return [
        f"{title}: {n:,} of {rows['n'].sum():,} figures are left out: {why}."
        for why, n in counts.rows()
    ]


def _level_named(wanted: str, levels: Sequence[str]) -> str | None:
    """Failing the very spelling, 2 names the level 2.0, and True names true."""
    return next((own for own in (wanted, f"{wanted}.0", wanted.lower()) if own in levels), None)


class _Term(NamedTuple):
    name: str
    level: str
    reference: str | None
    """None for a cell's mean."""
    parts: list[Part]


class _Cells:
    """One study's rows of `contrast_cells.sql`, as a table of cells with a dimension for each factor."""

    def __init__(
        self,
        rows: pl.DataFrame,
        factors: list[str],
        families: Mapping[str, str],
        request: _Request,
        title: str,
    ) -> None:
        """`families` has each run's family and step."""
        if rows.is_empty():
            raise AgreebaseError(f"{title}: nothing is left to compare.")
        self._factors, self._levels = factors, []
        places, references = (
            [],
            {name.lower(): str(level) for name, level in request.references.items()},
        )
        for number, factor in enumerate(factors):
            own = (
                rows.sort(f"factor_{number}_rank")[f"factor_{number}_level"]
                .unique(maintain_order=True)
                .to_list()
            )
            if len(own) < 2:
                raise AgreebaseError(f"{title}: the factor {factor} has one level only, {own[0]}.")
            wanted = references.get(factor.lower(), own[0])
            if (first := _level_named(wanted, own)) is None:
                raise AgreebaseError(
                    f"{title}: {factor} has no level {wanted!r}. It has: {', '.join(own[:20])}."
                )
            self._levels.append(own := sorted(own, key=lambda level: level != first))
            places.append(
                rows[f"factor_{number}_level"].replace_strict(own, range(len(own))).to_numpy()
            )
        self._shape = tuple(map(len, self._levels))
        n_cells = math.prod(self._shape)
        if n_cells > MOST_CELLS or n_cells * len(rows) > _MOST_NUMBERS:
            raise AgreebaseError(
                f"{title}: these factors make {n_cells:,} cells, and the most for these data is "
                f"{min(MOST_CELLS, _MOST_NUMBERS // len(rows))}. Use fewer levels, as in quantiles(freq, 3)."
            )
        cells = np.ravel_multi_index(places, self._shape)
        n_families = pl.col("runs").explode().replace(families).n_unique()
        if rows.group_by(pl.Series(cells)).agg(n_families)["runs"].max() != 1:
            raise AgreebaseError(
                f"{title}: runs are averaged only within one family and step. Make both of those factors, or choose "
                "some runs with --run."
            )
        self._counts = rows.select("cluster_id", "n", "total", design_cell=pl.Series(cells))
        self._is_accuracy = request.measure == "accuracy"

    def terms(self) -> Iterator[tuple[str, str, str | None, Inference]]:
        """Each as its term, its level, its reference, and what was found."""
        terms, filled = list(self._terms()), set(self._counts["design_cell"])
        empty = [
            [part.design_cell for part in term.parts if part.design_cell not in filled]
            for term in terms
        ]
        whole = [term.parts for term, lacking in zip(terms, empty, strict=True) if not lacking]
        found = iter(infer(self._counts, whole, is_accuracy=self._is_accuracy))
        for term, lacking in zip(terms, empty, strict=True):
            if not lacking:
                inference = next(found)
            elif term.reference is None:
                inference = Inference(None, note="this cell is empty")
            else:
                inference = Inference(
                    None, note=f"it needs the cell {self._cell_name(min(lacking))}, which is empty"
                )
            yield term.name, term.level, term.reference, inference

    def _terms(self) -> Iterator[_Term]:
        for cell in range(math.prod(self._shape)):
            yield _Term("mean", self._cell_name(cell), None, [Part(cell)])
        for order in range(1, len(self._factors) + 1):
            for factors in itertools.combinations(range(len(self._factors)), order):
                for chosen in itertools.product(
                    *(range(1, self._shape[factor]) for factor in factors)
                ):
                    levels = dict(zip(factors, chosen, strict=True))
                    yield _Term(
                        ":".join(self._factors[factor] for factor in factors),
                        ":".join(self._levels[factor][level] for factor, level in levels.items()),
                        ":".join(self._levels[factor][0] for factor in factors),
                        list(self._parts(levels)),
                    )

    def _parts(self, levels: Mapping[int, int]) -> Iterator[Part]:
        """An effect is a difference in each of these factors, and the mean over the levels of the others."""
        others = [factor for factor in range(len(self._shape)) if factor not in levels]
        strata = itertools.product(*(range(self._shape[factor]) for factor in others))
        arms = list(itertools.product(*((level, 0) for level in levels.values())))
        for stratum, other_levels in enumerate(strata):
            for arm, arm_levels in enumerate(arms):
                places = dict(zip([*others, *levels], [*other_levels, *arm_levels], strict=True))
                cell = np.ravel_multi_index(
                    [places[factor] for factor in sorted(places)], self._shape
                )
                yield Part(int(cell), stratum, arm, sign=(-1) ** arm_levels.count(0))

    def _cell_name(self, cell: int) -> str:
        return ":".join(
            own[at]
            for own, at in zip(self._levels, np.unravel_index(cell, self._shape), strict=True)
        )
