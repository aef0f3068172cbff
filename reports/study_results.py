"""The results of one study, or of several runs on the same items, as charts, tables and findings ask for them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from agreebase.analyses.studies import Names, Study, find_studies
from agreebase.errors import AgreebaseError
from agreebase.reports.answers import Answers, Filter, QueryResult, fits, predicate
from agreebase.reports.formats import Row
from agreebase.runs import Run
from agreebase.warehouse import Warehouse


class StudyResults:
    def __init__(self, answers: Answers, studies: Sequence[Study]) -> None:
        """The studies differ only in their run."""
        self.answers, self.warehouse = answers, answers.warehouse
        self.studies, self.study = list(studies), studies[0]
        self.is_together = len(studies) > 1
        self.scope: Filter = self.study._asdict() | {"run": [study.run for study in studies]}

    @classmethod
    def of(
        cls,
        warehouse: Warehouse,
        run: Names = None,
        dataset: str | None = None,
        phenomenon: str | None = None,
        feature: str | None = None,
    ) -> "StudyResults":
        """The one study that fits; or one for each of a list of runs. What is left out must not be needed to choose."""
        found = [
            study
            for study in find_studies(warehouse, run, dataset)
            if phenomenon in (None, study.phenomenon) and feature in (None, study.feature)
        ]
        if len({study[not isinstance(run, str | None) :] for study in found}) != 1:
            listed = "; ".join(map(str, found)) or "none"
            raise AgreebaseError(
                f"Choose one study with run, dataset, phenomenon or feature. These fit: {listed}."
            )
        return cls(Answers(warehouse, found), found)

    @property
    def run(self) -> Run:
        return self.answers.runs[self.study.run]

    @cached_property
    def each(self) -> list["StudyResults"]:
        return (
            [StudyResults(self.answers, [study]) for study in self.studies]
            if self.is_together
            else [self]
        )

    def _own(self, rows: dict[Study, list[Row]], wanted: Filter) -> list[Row]:
        return [row for study in self.studies for row in rows[study] if fits(row, wanted)]

    def named(self, name: str, **wanted: Any) -> QueryResult:
        sql = self.answers.select(name, predicate({**self.scope, **wanted}))
        return QueryResult(sql, self._own(self.answers.named(name), wanted))

    def slice(self, *facets: str) -> QueryResult:
        rows = self.answers.by_study(self.answers.slice_sql(facets, self.answers.scope))
        return QueryResult(self.answers.slice_sql(facets, self.scope), self._own(rows, {}))

    @property
    def has_recovered(self) -> bool:
        """Whether some items were recovered from a parser's mistakes, which goes with having an attractor."""
        sql = (
            "select distinct run, dataset, phenomenon, feature from predictions where is_recovered"
        )
        return bool(self._own(self.answers.by_study(sql), {}))

    def attraction(self, *, with_recovered: bool = True) -> QueryResult:
        """The rows of `attractor_effects` that have an effect, with no mask."""
        result = self.named(
            "attractor_effects",
            condition="none",
            items="all" if with_recovered else "not recovered",
        )
        return result._replace(rows=[row for row in result.rows if row["effect"] is not None])

    @cached_property
    def with_rivals(self) -> "StudyResults":
        """This study, and those of the report's other runs on the same items. A verdict allows for them all."""
        others = [
            study
            for study in self.answers.latest(self.answers.studies)
            if study[1:] == self.study[1:]
        ]
        return StudyResults(self.answers, list(dict.fromkeys([*self.studies, *others])))

    @property
    def fullest_layers(self) -> list[int]:
        coverage = self.answers.layer_coverage(self.study)
        return [layer for layer, n in coverage.items() if n == max(coverage.values())]

    @cached_property
    def analyses(self) -> list[Row]:
        """The probe analyses that a report shows of one study: of each kind the freshest, by sentence if it can.

        That is at the highest layer; but custom probes are at any, and maps at those that have the most sentences.
        """
        done = self.answers.by_study(
            "from agreebase_probe_analyses order by n_items desc, split, layer desc"
        )[self.study]
        done = [
            row
            for row in done
            if row["analysis"] != "layers" or row["layer"] in self.fullest_layers
        ]
        best = {row["analysis"]: row for row in reversed(done)}
        return [
            row
            for row in done
            if row["split"] == best[row["analysis"]]["split"]
            and (
                row["layer"] == best[row["analysis"]]["layer"]
                or row["analysis"] in ("layers", "custom")
            )
        ]

    def probed(self, analysis: str, name: str, **wanted: Any) -> QueryResult:
        """A named query about the analyses of one kind that are shown."""
        rows, tests = list[Row](), []
        for own in self.each:
            if done := [row for row in own.analyses if row["analysis"] == analysis]:
                shown = {"split": done[0]["split"], "layer": sorted({row["layer"] for row in done})}
                rows += own._own(self.answers.named(name), shown | wanted)
                tests.append(predicate({"run": own.study.run, **shown}))
        items = predicate({name: own for name, own in self.scope.items() if name != "run"} | wanted)
        either = "\n        or ".join(tests or ["false"])
        return QueryResult(self.answers.select(name, f"{items}\n    and ({either})"), rows)
