"""Writing the report: one HTML file that opens with no network and no server."""

import functools
import json
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import vl_convert
from altair.utils.schemapi import debug_mode

from agreebase.analyses.caveats import Topic, find_caveats
from agreebase.analyses.studies import Study, find_studies, find_texts
from agreebase.diagnostics import Diagnostic, Message, Part, render
from agreebase.display import Block, Bullet, displayed, listed
from agreebase.errors import AgreebaseError, readable
from agreebase.outputs import Outputs
from agreebase.paths import require_ending
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.reports.data import SEVERAL_RUNS, QueryCache, StudyResults, items_key, items_name
from agreebase.reports.explorer import explorer_data
from agreebase.reports.exports import file_stem, write_figure
from agreebase.reports.findings import Finding, foremost
from agreebase.reports.formats import in_words
from agreebase.reports.plots import layers_of
from agreebase.reports.sections import (
    Figure,
    Panel,
    Section,
    accuracy,
    design,
    inspection,
    interventions,
    masks,
    overview,
    people,
    probes,
    shown,
    sources,
    task,
    texts,
    training,
)
from agreebase.reports.shapes import style
from agreebase.reports.table_files import table_files
from agreebase.requests import Names, ReportRequest, as_names
from agreebase.warehouse import Warehouse

SECTIONS = [
    design.SECTION,
    training.SECTION,
    overview.SECTION,
    people.SECTION,
    texts.SECTION,
    task.SECTION,
    accuracy.SECTION,
    masks.SECTION,
    probes.SECTION,
    interventions.SECTION,
    inspection.SECTION,
]
"""In the page's order. The findings come before these, and the explorer and the sources after."""
_WITHOUT_PAIRS = [people.SECTION, texts.SECTION]
"""The sections that need no pairs."""

_CAVEAT_TOPICS: tuple[Topic, ...] = ("scores", "masks", "interventions", "suffix")
"""Stale probes are not among these, since only those that the page shows matter."""
_MOST_STUDIES_TOLD = 4


@displayed
@dataclass(frozen=True)
class Report:
    """What `write_report` wrote.

    Attributes:
        path: The page.
        findings: The main findings of each study that the page has in full.
        overview: The findings that compare several studies, or people with them, or are about texts
            with no pairs; and which runs are left out.
        caveats: What to keep in mind in reading the figures.
        gaps: The results that the page lacks, each with its remedy or the reason why it has none.
    """

    path: Path
    findings: dict[Study, list[str]]
    overview: list[str] = field(default_factory=list)
    caveats: list[Diagnostic] = field(default_factory=list)
    gaps: list[Diagnostic] = field(default_factory=list)

    def summary(self) -> list[Block]:
        """Return what the command prints, and a notebook shows."""
        blocks: list[Block] = []
        if self.overview:
            blocks += ["In all", *map(_bullet, self.overview), ""]
        if len(self.findings) <= _MOST_STUDIES_TOLD:
            blocks += listed(self.findings)
            blocks += [Message("Note: ", caveat) for caveat in self.caveats]
        else:
            notes = ", and notes on how to read them" if self.caveats else ""
            text = f"The report has each study's findings{notes}."
            blocks.append(Diagnostic(text, code="more-in-report"))
        return [*blocks, f"Report: {readable(self.path.resolve())}"]


def _bullet(sentence: str) -> Block:
    if isinstance(sentence, Diagnostic) and sentence.remedy:
        return Message("- ", sentence)  # Its command is spelt for the reader, and is not wrapped.
    return Bullet(sentence)


def write_report(
    warehouse: Warehouse,
    path: str | Path = "report.html",
    *,
    runs: Names = None,
    datasets: Names = None,
    figures: str | Path | None = None,
    raw: bool = False,
    progress: Progress = IN_NOTEBOOKS,
) -> Report:
    """Write the report. It reads the database alone, and changes nothing in it.

    Args:
        warehouse: Where the results are.
        path: The page to write.
        runs: The runs to report on. By default, all. With over 100 studies, a family's earlier
            checkpoints are only in the learning curves, unless up to ten runs are named here.
        datasets: The datasets to report on. By default, all.
        figures: A folder in which to write also each chart as SVG and PDF, and each table as CSV,
            LaTeX and Word.
        raw: Whether CSV keeps text that a spreadsheet would run as a formula as it is.
        progress: Hears how far the work has got.

    Returns:
        The page's path, with its main findings, its caveats and its gaps.
    """
    request = ReportRequest(
        runs=as_names(runs),
        datasets=as_names(datasets),
        path=str(path),
        figures=None if figures is None else str(figures),
        raw=raw,
    )
    return answer_report(warehouse, request, progress)


def answer_report(warehouse: Warehouse, request: ReportRequest, progress: Progress) -> Report:
    """Write the report that a request asks for. `write_report` explains its fields."""
    path = Path(request.path)
    require_ending(path, "html")
    # The tests validate every chart. Doing so again here would take most of the time.
    with Outputs() as outputs, warehouse.unchanging(), debug_mode(False):
        page = _Page(_choose_studies(warehouse, request), request, progress)
        text = page.html()
        outputs.make_folder(path.parent)
        outputs.write(path, text)
        if request.figures is not None:
            _export(page, outputs, Path(request.figures), progress)
    return page.report(path)


def _choose_studies(warehouse: Warehouse, request: ReportRequest) -> QueryCache:
    """Return the queries of the studies that are asked for. Some may have only surprisal."""
    scored_texts = find_texts(warehouse, request.runs, request.datasets)
    try:
        studies = find_studies(warehouse, request.runs, request.datasets)
    except AgreebaseError:
        if not scored_texts:
            raise
        studies = []
    return training.choose_studies(warehouse, studies, scored_texts, request)


class _ItemSet:
    """The studies of one dataset, phenomenon and feature, with their panel in each section."""

    def __init__(self, results: StudyResults, sections: Sequence[Section]) -> None:
        self.results = results
        self.studies = results.studies
        self.name = items_name(results.study, results.cache.studies)
        self.first_run = results.latest.study.run
        self.panels: dict[str, Panel] = {}
        for section in sections:
            if section.fill_items:
                self.panels[section.name] = Panel()
                section.fill_items(self.panels[section.name], results)

    def main_findings(self, study: Study) -> list[Finding]:
        findings = [finding for panel in self.panels.values() for finding in panel.findings]
        return foremost(finding for finding in findings if finding.study == study)


class _Page:
    """The filled panels of all the sections, and what the templates ask about them."""

    def __init__(self, cache: QueryCache, request: ReportRequest, progress: Progress) -> None:
        self.cache = cache
        self.request = request
        self.scope_note = training.scope_note(cache, request)
        self.item_sets = []
        with progress.task("drawing", len(cache.studies), "studies") as advance:
            for results in _runs_by_items(cache):
                self.item_sets.append(_ItemSet(results, SECTIONS))
                advance(len(results.studies))
        self._sections = SECTIONS if cache.studies else _WITHOUT_PAIRS
        self.report_panels = {section.name: Panel() for section in self._sections}
        for section in self._sections:
            if section.fill_report:
                section.fill_report(self.report_panels[section.name], cache)

        panels = list(self.report_panels.values())
        for item_set in self.item_sets:
            panels += item_set.panels.values()
        self.figures = [figure for panel in panels for figure in panel.figures]
        self.tables = [table for panel in panels for table in panel.tables]
        self.gaps = [gap for panel in panels for gap in panel.gaps]
        self._anchors = {file_stem(figure.name, figure.study) for figure in self.figures}
        self._sentences = {
            file_stem(figure.name, figure.study)
            for figure in self.figures
            if figure.plot.as_sentence()
        }
        self._anchors |= {f"table-{file_stem(table.name, table.study)}" for table in self.tables}

        runs = list(dict.fromkeys(study.run for study in [*cache.studies, *cache.texts]))
        self.caveats = find_caveats(cache.warehouse, runs, cache.all_datasets, _CAVEAT_TOPICS)
        self.comparison_notes = overview.comparison_notes(cache)
        self.table_files = {
            file_stem(table.name, table.study): table_files(
                table, [*panel.notes, *self.caveats], cache, raw=request.raw
            )
            for panel in panels
            for table in panel.tables
        }
        """By the name of each table's files, their content by their endings."""

    def sections(self) -> Iterator[Section]:
        """Yield the sections that have an introduction, or anything to show."""
        for section in self._sections:
            panels = [self.report_panels[section.name]]
            if section.fill_items:
                panels += [item_set.panels[section.name] for item_set in self.item_sets]
            if section.introduction or not all(panel.is_empty for panel in panels):
                yield section

    def introduction(self, section: Section) -> str:
        if isinstance(section.introduction, str):
            return section.introduction
        return section.introduction(self.cache)

    def main_findings(self) -> list[Finding]:
        """Return the findings that open the page."""
        if not self.item_sets:
            return self._findings_of_no_study()
        first = self.item_sets[0]
        if len(self.cache.studies) == 1:
            return first.main_findings(first.studies[0]) + self._findings_of_no_study()
        findings = [finding for panel in first.panels.values() for finding in panel.summary]
        if len(self.item_sets) > 1:
            whose = str(first.studies[0]) if len(first.studies) == 1 else first.name
            findings = [_said_of(whose, finding) for finding in findings]
        for panel in self.report_panels.values():
            findings += panel.summary
        return foremost(findings)

    def _findings_of_no_study(self) -> list[Finding]:
        """Return the main findings about people, and about the datasets that have no pairs."""
        sections = [section for section in self._sections if section in _WITHOUT_PAIRS]
        panels = [self.report_panels[section.name] for section in sections]
        return foremost(finding for panel in panels for finding in panel.summary)

    def caveats_of(self, study: Study) -> list[Message]:
        """Return the caveats that bear on a study. Those about it need not name it."""
        caveats: list[Message] = []
        for caveat in self.caveats:
            if caveat.about is None or caveat.about.dataset is None:
                caveats.append(caveat)
            elif caveat.about.includes(study.run, study.dataset):
                remedy: list[Part] = [" ", caveat.remedy] if caveat.remedy else []
                caveats.append(Message(caveat.message, *remedy))
        return caveats

    def anchor_of(self, finding: Finding) -> str | None:
        """Return the id of the chart or the table that shows a finding's numbers, if any does."""
        cache = self.cache
        study = finding.study
        stem = file_stem(finding.chart, study)
        anchors = [stem]
        if study and study in cache.latest:
            anchors.append(file_stem(finding.chart, study._replace(run=SEVERAL_RUNS)))
        elif study and finding.chart == "accuracy_overall":
            # An earlier checkpoint is in none of the charts that have the runs together.
            for last in cache.latest:
                is_of_family = cache.models[last.run] == cache.models[study.run]
                if is_of_family and items_key(last) == items_key(study):
                    anchors.append(file_stem("learning_curve", last))
        anchors.append(f"table-{stem}")
        return next((anchor for anchor in anchors if anchor in self._anchors), None)

    def kind_of(self, anchor: str) -> str:
        """Return what a link calls the part of the page that has this id."""
        if anchor.startswith("table-"):
            return "Table"
        return "Figures" if anchor in self._sentences else "Chart"

    def is_shown(self, finding: Finding) -> bool:
        """Return whether a finding shows. An earlier checkpoint's does only if its numbers do."""
        if finding.study is None or finding.study in self.cache.latest:
            return True
        return self.anchor_of(finding) is not None

    def html(self) -> str:
        cache = self.cache
        terms = cache.terms
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("agreebase.reports"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: shown(value, terms.paths.in_text),
        )
        compact = {"ensure_ascii": False, "separators": (",", ":")}
        environment.policies["json.dumps_kwargs"] = compact
        environment.filters["rendered"] = lambda part: terms.paths.in_message(render(part, terms))
        listings = {
            file_stem(figure.name, figure.study): figure.plot.listings for figure in self.figures
        }
        item_lists = explorer_data([item_set.results for item_set in self.item_sets], listings)
        return environment.get_template("report.html").render(
            page=self,
            studies=cache.studies,
            models=list(dict.fromkeys(cache.models.values())),
            datasets=cache.all_datasets,
            generated=sources.generated_datasets(cache),
            provenance=sources.provenance(cache, self.request),
            version=metadata.version("agreebase"),
            terms=terms,
            several_runs=SEVERAL_RUNS,
            stem=file_stem,
            in_words=in_words,
            data=item_lists | _chart_data(self.figures) | _table_data(self.table_files),
            vega=_vega_bundle(),
            import_map=_import_map(),
        )

    def report(self, path: Path) -> Report:
        findings = {}
        for item_set in self.item_sets:
            for study in item_set.studies:
                findings[study] = [finding.text for finding in item_set.main_findings(study)]
        overall = self.main_findings() if len(findings) > 1 else self._findings_of_no_study()
        comparisons = [finding.text for finding in overall]
        if self.scope_note:
            comparisons.append(self.scope_note)
        stale_probes = [gap for gap in self.gaps if gap.code == "stale-probes"]
        return Report(
            path,
            findings={study: findings[study] for study in self.cache.studies},
            overview=[*comparisons, *self.comparison_notes],
            caveats=[*self.caveats, *stale_probes, *training.earlier_caveats(self.cache)],
            gaps=self.gaps,
        )


def _runs_by_items(cache: QueryCache) -> list[StudyResults]:
    """Return the runs on each set of items. The sets whose datasets have a design come first."""
    by_items: dict[object, list[Study]] = {}
    for study in cache.studies:
        by_items.setdefault(items_key(study), []).append(study)
    designs = design.declared_designs(cache)
    ordered = sorted(by_items.values(), key=lambda studies: studies[0].dataset not in designs)
    return [StudyResults(cache, studies) for studies in ordered]


def _said_of(whose: str, finding: Finding) -> Finding:
    text = finding.text
    return finding._replace(text=f"In {whose}, {text[0].lower()}{text[1:]}")


def _export(page: _Page, outputs: Outputs, folder: Path, progress: Progress) -> None:
    """Write the page's charts and tables as files, and also the charts of each study alone."""
    figures = list(page.figures)
    sections = [section for section in SECTIONS if not section.is_above_chooser]
    for item_set in page.item_sets:
        if item_set.results.has_several_runs:
            for single in item_set.results.each:
                for panel in _ItemSet(single, sections).panels.values():
                    figures += panel.figures
    plots = {file_stem(figure.name, figure.study): figure.plot for figure in figures}
    outputs.make_folder(folder)
    with progress.task("writing figures", len(plots), "charts") as advance:
        for stem, plot in plots.items():
            write_figure(outputs, folder, stem, plot.specification())
            advance(1)
    for stem, contents in page.table_files.items():
        for ending, content in contents.items():
            outputs.write(folder / f"{stem}.{ending}", content)


def _table_data(files_of_tables: Mapping[str, Mapping[str, str | bytes]]) -> dict[str, Any]:
    """Return the files that the page's script saves, with those that are not text in base 64."""
    tables: dict[str, dict[str, str]] = {}
    for stem, contents in files_of_tables.items():
        tables[stem] = {
            ending: content if isinstance(content, str) else b64encode(content).decode()
            for ending, content in contents.items()
        }
    return {"tables": tables}


def _chart_data(figures: Sequence[Figure]) -> dict[str, Any]:
    """Return what the page's script draws from: each shape once, and each chart's points."""
    shapes = dict.fromkeys(figure.plot.shape for figure in figures)
    numbers = {shape: number for number, shape in enumerate(shapes)}
    charts = {}
    for figure in figures:
        plot = figure.plot
        columns: dict[str, None] = {}
        for point in plot.points:
            columns |= {name: None for name, value in point.items() if value is not None}
        charts[file_stem(figure.name, figure.study)] = {
            "shape": numbers[plot.shape],
            "columns": list(columns),
            "rows": [[_rounded(point.get(name)) for name in columns] for point in plot.points],
            "heading": plot.heading(),
            "height": plot.height,
            "width": plot.width,
            "keys": plot.key_fields(),
            "titles": plot.titles(),
        }
    return {"config": style().to_dict(), "shapes": list(map(layers_of, shapes)), "charts": charts}


def _rounded(cell: object) -> object:
    return round(cell, 5) if isinstance(cell, float) else cell


@functools.cache
def _import_map() -> str:
    """Return the import map that holds the page's own modules within the one file."""
    folder = files("agreebase.reports").joinpath("templates", "scripts")
    addresses = {}
    for script in sorted(folder.iterdir(), key=str):
        encoded = b64encode(script.read_bytes()).decode()
        addresses[script.name] = f"data:text/javascript;base64,{encoded}"
    return json.dumps({"imports": addresses})


@functools.cache
def _vega_bundle() -> str:
    """Return Vega, Vega-Lite and Vega-Embed, with nothing that would end their script element."""
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    return bundle.replace("</script", r"<\/script").replace("<!--", r"\x3C!--")
