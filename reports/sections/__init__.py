"""The sections of the report, one in each module, and the parts that they are made of.

To add a section, write a module here that ends in a `Section`, and list that in `page.SECTIONS`:

    from agreebase.reports.findings import Finding, Weight
    from agreebase.reports.formats import BALANCED_DIFFERENCE as CHANGE
    from agreebase.reports.plots import INTERVAL, ChartFunction, dot_plot, make_point, series_by_run
    from agreebase.reports.sections import Section, make_table

    def _effects(results):
        return results.named("intervention_effects", experiment="tags")

    @ChartFunction
    def tag_effects(results):
        sql, rows = _effects(results)
        points = [make_point(row, CHANGE, label=row["intervention"]) for row in rows]
        series = series_by_run(results, points)
        texts = {"title": "By tag", "note": INTERVAL, "label_title": "part of speech"}
        return dot_plot(points, series, "points", "change", sql=sql, **texts)

    def _fill(panel, results):
        panel.draw(results, tag_effects)  # All the runs on one set of items.
        for single in results.each:
            effects = _effects(single)
            columns = {"hidden": "intervention", "n": "n", "change": CHANGE.text}
            panel.add_table(single.study, make_table("tags", "Each tag", effects, columns))
            for row in effects.rows:
                text = f"Hiding {row['intervention']} changes accuracy by {CHANGE.text(row)}."
                panel.add_findings(single.study, [Finding(text, "tag_effects", Weight.MINOR)])

    SECTION = Section("tags", "Which parts of speech matter?", fill_items=_fill)

Rows come from `results.named`, for a query of `sql/queries/`, or from `results.slice`. `formats.py`
words figures with their intervals, and `findings.py` judges whether an effect is clear.
`masks.py` is a short section that has every kind of part. A section of over 500 lines is a package.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jinja2

from agreebase.analyses.advice import Step, advise
from agreebase.analyses.needs import StudyItems
from agreebase.analyses.studies import Study
from agreebase.diagnostics import Diagnostic, Remedy
from agreebase.display import printable
from agreebase.reports.data import SEVERAL_RUNS, QueryCache, QueryResult, StudyResults
from agreebase.reports.findings import Finding
from agreebase.reports.formats import ACCURACY, Row, in_words, percent
from agreebase.reports.plots import ChartFunction, NothingToDrawError, Plot
from agreebase.requests import ReportRequest

PAPER = "the paper*"
"""The heading of figures that were published, from another model and another dataset."""

MOST_SETS_CHECKED = 20
"""A report of more sets of items does not ask of each which analyses it allows. That is slow."""

Columns = dict[str, str | Callable[[Row], object]]
"""A table's columns by their headings. Each names a column of the rows, or computes its cell."""

ACCURACY_COLUMNS: Columns = {
    "accuracy [95% interval]": ACCURACY.text,
    "balanced": lambda row: percent(row["balanced_accuracy"]),
    "majority baseline": lambda row: percent(row["majority_baseline"]),
}


@dataclass(frozen=True)
class Table:
    """A table, as figures for CSV and as text for HTML, LaTeX and Word.

    Attributes:
        name: It names the table's files, and findings link to it.
        title: What the page calls it.
        result: The figures.
        header: The columns' headings.
        cells: The text of each row. A row whose first cell opens with "·" belongs to the one above.
        cites_paper: Whether a heading is `PAPER`, whose asterisk then gets its footnote.
        is_folded: Whether the page hides it until it is asked for. Long tables always are.
        study: Whose it is, or None for a table of the whole report. A panel sets this.
    """

    name: str
    title: str
    result: QueryResult
    header: list[str]
    cells: list[list[str]]
    cites_paper: bool = False
    is_folded: bool = False
    study: Study | None = None


def make_table(
    name: str, title: str, result: QueryResult, columns: Columns, *, is_folded: bool = False
) -> Table:
    """Return a table of a query's rows, without the columns that would be empty."""
    texts = {}
    for heading, column in columns.items():
        values = [row[column] if isinstance(column, str) else column(row) for row in result.rows]
        cells = [_cell(value) for value in values]
        if any(cells):
            texts[heading] = cells
    rows = [list(row) for row in zip(*texts.values(), strict=True)]
    return Table(name, title, result, list(texts), rows, PAPER in texts, is_folded)


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:,}" if type(value) is int else str(value)


class Figure(NamedTuple):
    """A plot in its place on the page.

    Attributes:
        name: It names the figure's files, and findings link to it.
        study: Whose it is. Its run is `SEVERAL_RUNS` for a chart of several, and it is None for a
            chart of the whole report.
        plot: What is drawn.
        run: The run that must be chosen for it to show, if any must.
        is_minor: Whether it is folded away under "More charts".
    """

    name: str
    study: Study | None
    plot: Plot
    run: str | None = None
    is_minor: bool = False


@dataclass
class Panel:
    """What one section shows of one set of items, or of the whole report.

    Attributes:
        introduction: HTML that opens the panel.
        summary: Findings about several runs or studies at once, which may open the report.
        findings: Findings about single studies.
        notes: What to keep in mind in reading the panel's figures.
        figures: The charts.
        tables: The tables.
        gaps: What is missing, each about one study, with its remedy if it has one.
        source_label: What the `sql` of its charts and tables is called.
    """

    introduction: str = ""
    summary: list[Finding] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    gaps: list[Diagnostic] = field(default_factory=list)
    source_label: str = "SQL"

    @property
    def is_empty(self) -> bool:
        """Whether it has nothing to show."""
        return self == Panel(source_label=self.source_label)

    def add_findings(self, study: Study, findings: Iterable[Finding]) -> None:
        """Add findings about one study."""
        self.findings += [finding._replace(study=study) for finding in findings]

    def add_table(self, study: Study | None, table: Table) -> None:
        """Add a table of one study or of the whole report, unless it has no rows."""
        if table.cells:
            self.tables.append(replace(table, study=study))

    def add_plot(self, name: str, study: Study | None, make: Callable[[], Plot]) -> None:
        """Add the plot that `make` returns, unless it finds nothing to draw."""
        if plot := _plot_or_none(make):
            self.figures.append(Figure(name, study, plot))

    def draw(
        self, results: StudyResults, chart: ChartFunction, *, is_minor: bool = False, **options: str
    ) -> None:
        """Add a chart that has all these runs together, unless it finds nothing to draw.

        Of a family's checkpoints, it has the last. The chart's `options` are part of its name.
        """
        if plot := _plot_or_none(lambda: chart.plot(results.latest, **options)):
            if results.has_several_runs:
                checkpoints = results.cache.checkpoint_note(results.studies)
                plot = replace(plot, note=f"{plot.note} {checkpoints}".strip())
            name = "-".join([chart.name, *options.values()])
            self.figures.append(Figure(name, joint_study(results), plot, None, is_minor))

    def draw_alone(
        self, results: StudyResults, chart: ChartFunction, *, is_minor: bool = False, **options: str
    ) -> None:
        """Add a chart of one study, which shows only while its run is chosen. See `draw`."""
        if plot := _plot_or_none(lambda: chart.plot(results, **options)):
            name = "-".join([chart.name, *options.values()])
            self.figures.append(Figure(name, results.study, plot, results.study.run, is_minor))


def _plot_or_none(make: Callable[[], Plot]) -> Plot | None:
    try:
        return make()
    except NothingToDrawError:
        return None


def joint_study(results: StudyResults) -> Study:
    """Return the study that owns the charts and tables of all these runs together."""
    if results.has_several_runs:
        return results.study._replace(run=SEVERAL_RUNS)
    return results.study


@dataclass(frozen=True)
class Section:
    """A section of the page. It is left out if it has neither an introduction nor anything to show.

    Attributes:
        name: One word: the section's anchor, and its link at the top of the page.
        question: Its heading.
        introduction: HTML that explains its terms, or a function that returns that.
        fill_items: Fills the panel of one set of items, given all the runs on them.
        fill_report: Fills the panel of the whole report, which follows those.
        is_above_chooser: Whether it stands above the choice of a study, and shows all its panels.
    """

    name: str
    question: str
    introduction: str | Callable[[QueryCache], str] = ""
    fill_items: Callable[[Panel, StudyResults], None] | None = None
    fill_report: Callable[[Panel, QueryCache], None] | None = None
    is_above_chooser: bool = False


def shown(value: object, rewrite: Callable[[str], str] = str) -> object:
    """Return a template's value as the page has it, with its control characters as escapes.

    Args:
        value: What the template prints. HTML stays as it is.
        rewrite: What else to do to its text.
    """
    if hasattr(value, "__html__"):
        return value
    return printable(rewrite(str(value)))


def html(template: str, **values: object) -> str:
    """Fill in a Jinja template, with the values escaped. It may call `in_words`."""
    compiled = jinja2.Template(
        template, autoescape=True, undefined=jinja2.StrictUndefined, finalize=shown
    )
    text: str = compiled.render(in_words=in_words, **values)
    return text


def gap(results: StudyResults, text: str, *steps: Step, code: str) -> Diagnostic:
    """Return a gap in one study's results.

    Args:
        results: The study.
        text: What is missing, in a sentence.
        steps: The requests that would fill the gap, which name no run or dataset yet.
        code: The diagnostic's code.
    """
    remedy = advise("To fill this in", results.run, results.study.dataset, *steps)
    return Diagnostic(text, code=code, about=results.study.subject, remedy=remedy)


def obstructed(results: StudyResults, text: str, obstacle: Diagnostic) -> Diagnostic:
    """Return a gap that no request can fill. It has the code and the reason of its obstacle."""
    return Diagnostic(f"{text} ", obstacle.message, code=obstacle.code, about=results.study.subject)


def unchecked_gap(results: StudyResults, text: str, *, code: str) -> Diagnostic | None:
    """Return a gap that points to the study's own report, or None if this one can say more."""
    if results.cache.n_item_sets <= MOST_SETS_CHECKED:
        return None
    study = results.study
    report = ReportRequest(runs=(study.run,), datasets=(study.dataset,), path="dataset.html")
    remedy = Remedy(
        "This dataset's own report says what its items allow, and how to run it", report
    )
    return Diagnostic(text, code=code, about=study.subject, remedy=remedy)


def by_obstacle(
    results: StudyResults,
    check: Callable[[StudyItems, str], Diagnostic | None],
    names: Iterable[str],
) -> Mapping[Diagnostic | None, list[str]]:
    """Group the names of analyses by what stands in their way, with None for nothing.

    Args:
        results: One study.
        check: The check of what these analyses need. It runs once for studies that are alike.
        names: The analyses.
    """
    items = results.items
    groups: dict[Diagnostic | None, list[str]] = {}
    for name in names:
        obstacle = results.cache.once((check, items, name), partial(check, items, name))
        groups.setdefault(obstacle, []).append(name)
    return groups
