"""What each section of the report shows of one set of items: its runs together, and what belongs to each alone."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from agreebase.analyses.interventions.intervene import EXPERIMENTS
from agreebase.analyses.studies import Study
from agreebase.reports import cause_findings, charts, findings, tables
from agreebase.reports.answers import Answers
from agreebase.reports.charts import overview as models
from agreebase.reports.charts.designs import cell_plot, effect_plot
from agreebase.reports.charts.interventions import donor_kinds, head_conditions
from agreebase.reports.charts.plots import ChartFunction, NothingToDrawError, Plot
from agreebase.reports.charts.probes import probed_patterns
from agreebase.reports.design_results import Designed, design_findings
from agreebase.reports.findings import Finding
from agreebase.reports.gaps import Gap, intervention_gaps, no_accuracy, no_masks, probe_gaps
from agreebase.reports.study_results import StudyResults
from agreebase.reports.tables import Table

SEVERAL_RUNS = "several runs"
_RECOVERED = (
    "Some items were recovered: the parser missed their antecedent, and the participle's form showed it. That works "
    "best where a nearer noun does not fit, so the results on attractors are also given without them."
)


class Figure(NamedTuple):
    name: str
    study: Study | None
    """Its run is `SEVERAL_RUNS` for a chart of several. None for a chart of the whole report."""
    plot: Plot
    run: str | None = None
    """The run that must be chosen for it to show, if any must."""
    is_minor: bool = False


@dataclass
class Panel:
    """One section, for one set of items."""

    findings: list[Finding] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[tuple[Study | None, Table]] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(
        self,
        name: str,
        study: Study | None,
        make: Callable[[], Plot],
        run: str | None = None,
        *,
        is_minor: bool = False,
    ) -> None:
        with suppress(NothingToDrawError):
            self.figures.append(Figure(name, study, make(), run, is_minor))


class Builder:
    """A method for each section."""

    def __init__(
        self, answers: Answers, studies: list[Study], designed: Designed | None = None
    ) -> None:
        """The studies differ only in their run. The charts that have them together show each family's last step."""
        self._answers, self._designed = answers, designed
        self._together, self._each = (
            StudyResults(answers, answers.latest(studies)),
            StudyResults(answers, studies).each,
        )
        self.study = studies[0] if len(studies) == 1 else studies[0]._replace(run=SEVERAL_RUNS)
        self._checkpoint_note = answers.checkpoint_note(studies)
        self.first_run = self._together.study.run

    def _draw(
        self, panel: Panel, *functions: ChartFunction, is_minor: bool = False, **options: Any
    ) -> None:
        for function in functions:
            name = "-".join([function.name, *options.values()])
            panel.add(
                name, self.study, partial(self._plot_together, function, options), is_minor=is_minor
            )

    def _plot_together(self, function: ChartFunction, options: dict[str, Any]) -> Plot:
        plot = function.plot(self._together, **options)
        return replace(plot, note=f"{plot.note} {self._checkpoint_note}".strip())

    def _draw_one(
        self,
        panel: Panel,
        results: StudyResults,
        function: ChartFunction,
        *,
        is_minor: bool = False,
        **options: Any,
    ) -> None:
        name, study = "-".join([function.name, *options.values()]), results.study
        panel.add(
            name, study, partial(function.plot, results, **options), study.run, is_minor=is_minor
        )

    def _panel(
        self,
        *tellers: Callable[[StudyResults], Iterator[Finding]],
        makers: Iterable[Callable[[StudyResults], Table]] = (),
    ) -> Panel:
        panel = Panel()
        for results in self._each:
            panel.findings += [
                own._replace(study=results.study) for tell in tellers for own in tell(results)
            ]
            panel.tables += [
                (results.study, table) for make in makers if (table := make(results)).cells
            ]
        return panel

    def design(self) -> Panel:
        panel = Panel(notes=self._designed.notes if self._designed else [])
        if self._designed and (result := self._designed.of(self.study)).rows:
            for name, draw in (("design_cells", cell_plot), ("design_effects", effect_plot)):
                panel.figures.append(
                    Figure(
                        name, self.study, replace(draw(result.rows, self._answers), sql=result.sql)
                    )
                )
            panel.tables.append((self.study, tables.effects(result)))
            for study in (results.study for results in self._each):
                own = design_findings(
                    [row for row in result.rows if row["run"] in (None, study.run)]
                )
                panel.findings += [finding._replace(study=study) for finding in own]
        return panel

    def task(self) -> Panel:
        panel = Panel()
        panel.add(
            "example_item", self._each[0].study, partial(charts.example_item.plot, self._each[0])
        )
        return panel

    def accuracy(self) -> Panel:
        panel = self._panel(
            findings.accuracy, findings.values, findings.attraction, findings.heuristics
        )
        for own in {
            own.run.family: own for own in self._together.each if own.run.step is not None
        }.values():
            panel.add("learning_curve", own.study, partial(charts.learning_curve.plot, own))
        self._draw(
            panel,
            charts.accuracy_overall,
            charts.accuracy_by_value,
            charts.accuracy_by_attractors,
            charts.attraction,
        )
        if self._together.has_recovered:
            panel.notes.append(_RECOVERED)
            self._draw(panel, charts.accuracy_by_attractors_and_recovery)
            self._draw(panel, charts.attraction, items="not_recovered")
        self._draw(panel, charts.accuracy_by_distance, charts.model_against_heuristics)
        minor = (charts.accuracy_by_attractors_and_value, charts.accuracy_by_heuristics)
        self._draw(
            panel,
            *minor,
            charts.accuracy_by_pos_before,
            charts.accuracy_by_pos_after,
            is_minor=True,
        )
        panel.gaps += [no_accuracy(results) for results in self._each if not results.slice().rows]
        return panel

    def masking(self) -> Panel:
        panel = self._panel(findings.masks, makers=[tables.table2, tables.table2_not_recovered])
        self._draw(panel, charts.mask_effects, charts.table2)
        panel.gaps += [
            no_masks(results) for results in self._each if not results.named("mask_effects").rows
        ]
        return panel

    def probes(self) -> Panel:
        panel = self._panel(
            findings.probes, makers=[tables.table1, tables.dimensions, tables.probe_problems]
        )
        self._draw(panel, charts.table1, charts.probes_by_layer)
        for pattern in probed_patterns(self._together, "patterns"):
            self._draw(panel, charts.probes_by_slot, pattern=pattern)
            for results in (own for own in self._each if own.has_recovered):
                self._draw_one(
                    panel,
                    results,
                    charts.probes_by_slot_not_recovered,
                    is_minor=True,
                    pattern=pattern,
                )
        self._draw(panel, charts.sparse_path, charts.custom_probes)
        self._draw(panel, charts.probes_by_pos, is_minor=True)
        queries = {
            "regions": "table1",
            "patterns": "probes_by_slot",
            "layers": "probes_by_layer",
            "sparse": "sparse_summary",
        }
        for results in self._each:
            for pattern in probed_patterns(results, "layers"):
                self._draw_one(
                    panel, results, charts.probes_by_layer_and_slot, is_minor=True, pattern=pattern
                )
            panel.gaps += probe_gaps(
                results,
                [name for name, query in queries.items() if not results.probed(name, query).rows],
            )
        return panel

    def interventions(self) -> Panel:
        panel = self._panel(
            cause_findings.patching,
            cause_findings.directions,
            cause_findings.words,
            cause_findings.erasure,
        )
        for results in self._each:
            for donors, method in itertools.product(
                donor_kinds(results), ("other_value", "same_value")
            ):
                self._draw_one(panel, results, charts.patch_map, donors=donors, method=method)
        self._draw(panel, charts.direction_effects, charts.erasure_effects)
        for by in ("role", "upos", "from_target"):
            self._draw(panel, charts.word_effects, is_minor=by != "role", by=by)
        self._draw(panel, charts.joint_head_effects, is_minor=True)
        for results in self._each:
            self._draw_one(panel, results, charts.layer_effects)
            for condition in head_conditions(results):
                self._draw_one(
                    panel, results, charts.head_effects, is_minor=True, condition=condition
                )
            done = {
                row["experiment"]
                for name in ("intervention_effects", "swap_effects")
                for row in results.named(name).rows
            }
            done |= {"words" for _ in results.named("word_effects").rows}
            panel.gaps += intervention_gaps(
                results, [name for name in EXPERIMENTS if name not in done]
            )
        return panel

    def panels(self) -> dict[str, Panel]:
        makers = (
            self.design,
            self.task,
            self.accuracy,
            self.masking,
            self.probes,
            self.interventions,
        )
        return {make.__name__: make() for make in makers}


def overview(answers: Answers) -> Panel:
    panel, found = Panel(), models.by_items_and_model(answers)
    if len(answers.studies) > 1:
        if len(found) > 2 and len(set(answers.models.values())) > 2:
            panel.add("overview_map", None, partial(models.overview_map, answers))
        panel.add("overview_accuracy", None, partial(models.overview, answers))
        panel.add("differences", None, partial(models.differences, answers))
    made = (make(answers) for make in (tables.families, tables.overview, tables.comparisons))
    panel.tables += [(None, table) for table in made if table.cells]
    return panel
