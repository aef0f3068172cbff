"""The rows of each fit: the formula's variables, for one study, with nothing unlike pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from agreebase.analyses.likeness import (
    COLUMNS_OF_RUNS,
    cluster_sql,
    keep_comparable,
    keep_counterparts,
    leave_out_unfinished,
)
from agreebase.analyses.regression.formula import Formula
from agreebase.analyses.regression.relation import FormulaRows, Relation
from agreebase.analyses.regression.variables import Variable, sql_of
from agreebase.analyses.selection import Column
from agreebase.analyses.studies import Study
from agreebase.diagnostics import Diagnostic, Option, Remedy, Subject
from agreebase.errors import AgreebaseError
from agreebase.requests import FrequenciesRequest, RegressRequest, as_names
from agreebase.warehouse import Warehouse

_ALSO_APART = ("measure", "experiment")
"""Where a relation has these, their levels are unlike things: ratings and times, say."""
_KINDS_OF_ROW = {
    "interventions": ("component", "method", "condition"),
    "patches": ("component",),
    "head_masks": ("mask",),
    "attention": ("query",),
    "head_attention": ("query",),
    "lens": ("layer",),
}
"""The columns that also tell unlike rows apart in some of our relations."""
_RENAMED = {"method": "intervention_method"}
"""A result's own `method` says how it was fitted."""
_SCORED = {"margin", "is_correct"}


@dataclass(frozen=True)
class Sample:
    """The rows of one fit.

    Attributes:
        keys: What sets it apart from the other fits. A column that the formula names is None.
        values: Each variable's value in each row. None is null.
        clusters: The rows that share a value are not independent: by stimulus, and then by
            participant if there are any. Each has the name of the column that stands for it.
        diagnostics: What was left out.
    """

    keys: dict[str, str | None]
    values: dict[Variable, pl.Series]
    clusters: list[pl.Series]
    diagnostics: list[Diagnostic]


def subject_of(keys: dict[str, str | None]) -> Subject | None:
    """Return what the diagnostics of the fit with these keys are about."""
    kinds = [value for name, value in keys.items() if name not in ("run", "dataset", "score")]
    kind = ", ".join(filter(None, kinds[1:])) or None
    subject = Subject(as_names(keys["run"]), keys["dataset"], keys["phenomenon"], kind)
    return subject if str(subject) else None


class Samples:
    """The fits that a request makes of one dataset; or of several, if the formula names `dataset`.

    Attributes:
        selection: Their rows, with the diagnostics that concern them all.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        request: RegressRequest,
        formula: Formula,
        relation: Relation,
        datasets: Sequence[str],
    ) -> None:
        self._request = request
        self._formula = formula
        self._relation = relation
        self._columns = {variable: f"v{n}" for n, variable in enumerate(formula.variables)}
        self.selection = FormulaRows(warehouse, relation, request.runs, datasets)

    def fetch(self) -> list[Sample]:
        """Return the rows of each fit."""
        selection = self.selection
        selection.keep_where(self._request.where)
        self._find_columns_read()
        self._keep_usual_rows()
        keys = self._keys()
        selected = {f"key_{name}": f"({sql})::varchar" for name, sql in keys.items()}
        for variable, name in self._columns.items():
            selected[name] = sql_of(variable.node, selection.lookups)
        selected |= self._bookkeeping()
        listed = ", ".join(f"{sql} as agreebase_{name}" for name, sql in selected.items())
        # The order settles the last digits of a fit.
        rows = selection.warehouse.query(f"select {listed} from {selection.source} order by all")
        rows.columns = list(selected)
        if rows.is_empty():
            of_datasets = f" of {', '.join(selection.datasets)}" if selection.datasets else ""
            raise AgreebaseError(
                f"{self._relation.name} has no rows{of_datasets}",
                " that match." if self._request.where or self._request.runs else " yet.",
                code="nothing-matches",
            )
        parts = rows.partition_by([f"key_{name}" for name in keys], as_dict=True)
        return [
            self._sample(dict(zip(keys, key, strict=True)), part) for key, part in parts.items()
        ]

    def _find_columns_read(self) -> None:
        """Have the selection know which of our columns the formula's right side is made of."""
        selection = self.selection
        self._reads: dict[Variable, frozenset[str]] = {}
        for variable in self._formula.variables:
            selection.read = set()
            sql = sql_of(variable.node, selection.lookups)
            self._reads[variable] = frozenset(selection.read)
            if variable != self._formula.response:
                selection.columns[variable.label] = Column(
                    variable.label, sql, self._reads[variable]
                )
        for variable in self._formula.predictors:
            if "participant" in self._reads[variable]:
                raise AgreebaseError(
                    "No result shows one person. Write (1|participant).",
                    code="participant-as-predictor",
                )
            why_text = selection.why_text(variable.node.text)
            if why_text and variable.coding == "plain":
                selection.tell(
                    Diagnostic(
                        f"{why_text}So it is a factor.", code="text-as-factor", severity="warning"
                    )
                )

    def _keep_usual_rows(self) -> None:
        """Leave out masks and controls, unless they are asked for."""
        selection = self.selection
        name = self._relation.name
        if name == "unmasked" and selection.uses("condition"):
            raise AgreebaseError(
                "condition is the mask, and unmasked has none. To compare masks, give ",
                Option("relation", "predictions"),
                ".",
                " Your file's column is extra.condition."
                if selection.source_has("condition")
                else "",
                code="condition-of-unmasked",
            )
        if self._relation.is_of_predictions and not selection.uses("condition"):
            selection.filters.append("predictions.condition = 'none'")
        if "is_control" in self._relation.columns and not selection.uses("is_control"):
            selection.filters.append("predictions.is_control is not true")

    def _keys(self) -> dict[str, str]:
        """Return the SQL of each column that sets fits apart, and choose the score."""
        selection = self.selection
        compares_runs = any(map(selection.groups_by, COLUMNS_OF_RUNS))
        keys = {}
        for name in Study._fields:
            is_compared = compares_runs if name == "run" else selection.groups_by(name)
            keys[name] = "null" if is_compared or not selection.has(name) else f"predictions.{name}"

        others = [] if self._relation.is_of_dataset else list(_ALSO_APART)
        others += _KINDS_OF_ROW.get(self._relation.name, ())
        if selection.groups_by("is_control"):  # A control differs from its like in these.
            others = [name for name in others if name not in ("method", "condition")]
        if compares_runs and not selection.groups_by("run"):
            others += ["step"] if selection.groups_by("model") else ["family", "step"]
        if self._relation.name == "predictions" and selection.uses("condition"):
            others.append("condition")
        for name in others:
            if selection.has(name) and not selection.groups_by(name):
                keys[_RENAMED.get(name, name)] = f"predictions.{name}"

        if self._relation.is_of_predictions and _SCORED & set().union(*self._reads.values()):
            keys["score"] = self._choose_score(
                [name for name in Study._fields if keys[name] != "null"]
            )
        elif self._request.score != "auto":
            raise AgreebaseError(
                Option("score"),
                " chooses what margin and is_correct are in unmasked and predictions, and this "
                "formula reads neither there.",
                code="score-not-read",
            )
        return keys

    def _choose_score(self, apart: list[str]) -> str:
        """Have `margin` and `is_correct` mean one thing within a fit, and return its name's SQL."""
        selection = self.selection
        if "run" not in apart:
            leave_out_unfinished(selection)
        scoring = keep_comparable(
            selection,
            self._request.score,
            apart=apart if len(apart) < len(Study._fields) else None,
            is_margin=any("margin" in reads for reads in self._reads.values()),
        )
        # The rows that have no margin are counted later, with all other nulls.
        selection.filters.remove(f"{scoring.margin} is not null")
        if "dataset" not in apart:
            keep_counterparts(selection, scoring.margin)
        selection.replaced = {"margin": scoring.margin, "is_correct": f"({scoring.margin} > 0)"}
        return scoring.name

    def _bookkeeping(self) -> dict[str, str]:
        """Return the SQL of what tells repeats, unshared stimuli and clusters."""
        selection = self.selection

        def ours(name: str) -> str:
            return f"predictions.{name}" if selection.has(name) else "null::bigint"

        condition = ours("condition") if self._relation.is_of_predictions else "null"
        within = self._request.within
        if selection.has("dataset") and selection.has("text"):
            cluster = cluster_sql(selection, within, across_datasets=selection.groups_by("dataset"))
        else:
            cluster = selection.resolve(within).sql if within else ours("cluster_id")
        return {
            "item_id": ours("item_id"),
            "first_id": f"coalesce({ours('repeat_of')}, {ours('item_id')})",
            "stimulus": f"coalesce({ours('item_id')}, -{ours('sentence_id')})",
            "setting": f"hash({ours('run')}, {condition})",
            "cluster_id": ours("cluster_id"),
            "cluster": cluster,
            "participant": ours("participant"),
        }

    def _sample(self, keys: dict[str, str | None], rows: pl.DataFrame) -> Sample:
        about = subject_of(keys)
        if not self.selection.has("participant"):
            rows = self._without_repeats(rows)
        complete = rows.drop_nulls(list(self._columns.values()))
        diagnostics = list(self._lost_to_nulls(rows, complete, about))

        n_settings = pl.col("setting").n_unique()
        shared = complete.filter(n_settings.over("stimulus") == n_settings)
        if len(shared) < len(complete):
            diagnostics.append(
                Diagnostic(
                    f"{len(complete) - len(shared):,} of {len(complete):,} rows are left out: not "
                    "all the runs or conditions that are compared have their stimuli.",
                    code="unshared-stimuli",
                    severity="warning",
                    about=about,
                )
            )
        name = "cluster_id" if shared["cluster_id"].count() else "sentence_id"
        clusters = [_numbered(shared["cluster"]).alias(self._request.within or name)]
        if shared["participant"].count():
            clusters.append(_numbered(shared["participant"]))
        values = {variable: shared[name] for variable, name in self._columns.items()}
        return Sample(keys, values, clusters, diagnostics)

    def _without_repeats(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Of an item and its repeats, keep one in each cell, as `contrast` does."""
        predictors = [self._columns[variable] for variable in self._formula.predictors]
        first = pl.col("item_id").min().over("first_id", "setting", *predictors)
        return rows.filter(pl.col("item_id").eq_missing(first))

    def _lost_to_nulls(
        self, rows: pl.DataFrame, complete: pl.DataFrame, about: Subject | None
    ) -> Iterator[Diagnostic]:
        if len(complete) == len(rows):
            return
        counts = {variable: rows[name].null_count() for variable, name in self._columns.items()}
        listed = [f"{variable.label} in {n:,}" for variable, n in counts.items() if n]
        remedy = None
        for variable, n in counts.items():
            if n == len(rows) and any(name.endswith("zipf") for name in self._reads[variable]):
                request = FrequenciesRequest(datasets=tuple(self.selection.datasets))
                remedy = Remedy("To store word frequencies", request)
        yield Diagnostic(
            f"{len(rows) - len(complete):,} of {len(rows):,} rows are left out for a null: "
            f"{', '.join(listed)}.",
            code="rows-with-nulls",
            severity="warning",
            about=about,
            remedy=remedy,
        )


def _numbered(clusters: pl.Series) -> pl.Series:
    """Number some clusters. A row that has none is one of its own."""
    of_rows = -pl.int_range(len(clusters), eager=True)
    return clusters.rank("dense").cast(pl.Int64).fill_null(of_rows)
