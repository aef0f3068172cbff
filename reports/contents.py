"""All that a report says, before it is a page: its findings, its sections, and what to read them with."""

from collections.abc import Iterator
from dataclasses import dataclass

from agreebase.analyses.caveats import find_caveats
from agreebase.analyses.studies import Study
from agreebase.diagnostics import Message, render
from agreebase.progress import Progress
from agreebase.reports import sections, tables
from agreebase.reports.answers import Answers
from agreebase.reports.charts.overview import items_name
from agreebase.reports.commands import CommandLine
from agreebase.reports.design_results import Designed, design_findings, designed_datasets
from agreebase.reports.findings import Finding, foremost
from agreebase.reports.overview_findings import overview_findings, overview_notes
from agreebase.reports.sections import Builder, Figure, Panel
from agreebase.reports.tables import Table

_CAVEATS = ("scores", "masks", "interventions", "suffix")


@dataclass(frozen=True)
class Group:
    """The studies of one dataset, phenomenon and feature."""

    name: str
    studies: list[Study]
    first_run: str
    designed: Designed | None
    panels: dict[str, Panel]

    def design_findings(self) -> list[Finding]:
        """Over all its runs."""
        study = self.studies[0]._replace(run=self.first_run)
        return [
            own._replace(study=study)
            for own in design_findings(self.designed.of(study).rows if self.designed else [])
        ]

    def findings(self, study: Study) -> list[Finding]:
        return foremost(
            own for panel in self.panels.values() for own in panel.findings if own.study == study
        )


class Contents:
    def __init__(self, answers: Answers, progress: Progress) -> None:
        self.answers, self.groups, designs = answers, list[Group](), designed_datasets(answers)
        kinds = sorted(
            dict.fromkeys(study[1:] for study in answers.studies),
            key=lambda kind: kind[0] not in designs,
        )
        with progress.task("drawing", len(answers.studies), "studies") as advance:
            for kind in kinds:
                studies = [study for study in answers.studies if study[1:] == kind]
                builder = Builder(answers, studies, designed := designs.get(studies[0].dataset))
                name = items_name(studies[0], answers.studies)
                self.groups.append(
                    Group(name, studies, builder.first_run, designed, builder.panels())
                )
                advance(len(studies))
        self.overview = sections.overview(answers)
        self.sources = Panel(
            tables=[(None, make(answers)) for make in (tables.datasets, tables.skipped)]
        )
        self.caveats = find_caveats(
            answers.warehouse, list(answers.runs), answers.datasets, _CAVEATS
        )
        self.overview_notes, first = overview_notes(answers), self.groups[0]
        self.findings = (
            first.findings(first.studies[0])
            if len(answers.studies) == 1
            else foremost(self._of_several())
        )

    def _of_several(self) -> Iterator[Finding]:
        first = self.groups[0]
        whose = (
            str(first.studies[0])
            if len(first.studies) == 1
            else first.name
            if len(self.groups) > 1
            else None
        )
        for own in first.design_findings():
            yield (
                own._replace(text=f"In {whose}, {own.text[0].lower()}{own.text[1:]}")
                if whose
                else own
            )
        yield from sorted(overview_findings(self.answers), key=lambda own: own.weight)

    def caveats_of(self, study: Study) -> list[str]:
        """Those that are not of another study."""
        terms, found = CommandLine(self.answers.warehouse.path), []
        for caveat in self.caveats:
            if caveat.about is None or caveat.about.dataset is None:
                found.append(render(caveat, terms))
            elif caveat.about.includes(study.run, study.dataset):
                found.append(
                    render(
                        Message(caveat.message, *([" ", caveat.remedy] if caveat.remedy else [])),
                        terms,
                    )
                )
        return found

    @property
    def _panels(self) -> list[Panel]:
        return [
            self.overview,
            self.sources,
            *(panel for group in self.groups for panel in group.panels.values()),
        ]

    @property
    def figures(self) -> list[Figure]:
        return [figure for panel in self._panels for figure in panel.figures]

    @property
    def tables(self) -> list[tuple[Study | None, Table]]:
        return [
            (study, table) for panel in self._panels for study, table in panel.tables if table.cells
        ]
