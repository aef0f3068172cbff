"""`report`: one HTML file, from the warehouse alone."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import vl_convert
from altair.utils.schemapi import debug_mode

from agreebase.analyses.probes.sampling import SEEDS
from agreebase.analyses.probes.sparse import RULE
from agreebase.analyses.studies import Names, Study, find_studies
from agreebase.diagnostics import Diagnostic, Message
from agreebase.display import Block, displayed, listed
from agreebase.errors import readable
from agreebase.paths import require_ending
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.reports import exports
from agreebase.reports.answers import Answers
from agreebase.reports.charts.plots import layers_of
from agreebase.reports.charts.shapes import style
from agreebase.reports.commands import CommandLine
from agreebase.reports.contents import Contents
from agreebase.reports.findings import MASKS, Finding
from agreebase.reports.formats import in_words
from agreebase.reports.items import FOLDED, listed_items
from agreebase.reports.provenance import provenance
from agreebase.reports.sections import SEVERAL_RUNS, Builder, Figure
from agreebase.warehouse import Warehouse

MAX_LISTED_ITEMS = 3000

_FEWEST_LISTED_ITEMS = 100
_MOST_STUDIES_TOLD = 4


@displayed
@dataclass(frozen=True)
class Report:
    path: Path
    findings: dict[Study, list[str]]
    overview: list[str] = field(default_factory=list)
    """For several studies: the findings that compare them."""
    caveats: list[str] = field(default_factory=list)

    def summary(self) -> list[Block]:
        told: dict[Any, list[str]] = {"In all": self.overview} if self.overview else {}
        told |= self.findings if len(self.findings) <= _MOST_STUDIES_TOLD else {}
        notes = (
            [Message("Note: ", own) for own in self.caveats]
            if len(self.findings) <= _MOST_STUDIES_TOLD
            else []
        )
        rest = f"The report has each study's findings{', and notes on how to read them' * bool(self.caveats)}."
        return [
            *listed(told),
            *notes,
            *[Diagnostic(rest, code="more-in-report")] * (len(self.findings) > _MOST_STUDIES_TOLD),
            f"Report: {readable(self.path.resolve())}",
        ]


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
    """Write the page. With `figures`, also write each chart and table into that folder."""
    path = Path(path)
    require_ending(path, "html")
    # The tests validate every chart; doing so here again would take most of the time.
    with warehouse.unchanging(), debug_mode(False):
        contents = Contents(Answers(warehouse, find_studies(warehouse, runs, datasets)), progress)
        page = _page(contents, path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, "utf-8", newline="")
        if figures is not None:
            _write_figures(contents, Path(figures), progress, raw=raw)
    found = {study: group.findings(study) for group in contents.groups for study in group.studies}
    stale = [
        gap
        for group in contents.groups
        for gap in group.panels["probes"].gaps
        if "out of date" in gap.text
    ]
    return Report(
        path,
        {study: [own.text for own in found[study]] for study in contents.answers.studies},
        [own.text for own in contents.findings if len(found) > 1] + contents.overview_notes,
        [
            *contents.caveats,
            *(f"{gap.study}: {gap.text} {gap.command or ''}".strip() for gap in stale),
        ],
    )


def _write_figures(contents: Contents, folder: Path, progress: Progress, *, raw: bool) -> None:
    """Those of the page, and those of each study alone."""
    figures = contents.figures
    for study in (
        study for group in contents.groups if len(group.studies) > 1 for study in group.studies
    ):
        figures += [
            figure
            for panel in Builder(contents.answers, [study]).panels().values()
            for figure in panel.figures
        ]
    folder.mkdir(parents=True, exist_ok=True)
    plots = {exports.file_stem(figure.name, figure.study): figure.plot for figure in figures}
    with progress.task("writing figures", len(plots), "charts") as advance:
        for stem, plot in plots.items():
            exports.write_figure(folder, stem, plot.specification())
            advance(1)
    for owner, table in contents.tables:
        exports.write_table(folder, exports.file_stem(table.name, owner), table, raw=raw)


def _page(contents: Contents, path: Path) -> str:
    answers, figures = contents.answers, contents.figures
    ids = {exports.file_stem(figure.name, figure.study) for figure in figures}
    tables = {f"table-{exports.file_stem(table.name, study)}" for study, table in contents.tables}
    latest = set(answers.latest(answers.studies))

    def chart_of(finding: Finding) -> str | None:
        places = [(finding.chart, study := finding.study)]
        if study and study in latest:
            places.append((finding.chart, study._replace(run=SEVERAL_RUNS)))
        elif study and finding.chart == "accuracy_overall":
            # An earlier checkpoint is in none of the charts that have the runs together.
            family = [own for own in latest if answers.models[own.run] == answers.models[study.run]]
            places += [("learning_curve", own) for own in family if own[1:] == study[1:]]
        stems = [exports.file_stem(*place) for place in places]
        return next(
            (name for name in [*stems, f"table-{stems[0]}"] if name in ids or name in tables), None
        )

    def is_shown(finding: Finding) -> bool:
        """An earlier checkpoint's finding is on the page only if its numbers are."""
        return finding.study is None or finding.study in latest or chart_of(finding) is not None

    # An item takes about as much room for its text as for its margins in two runs.
    room = sum(2 + len(group.studies) for group in contents.groups)
    n_listed = max(_FEWEST_LISTED_ITEMS, min(MAX_LISTED_ITEMS, 6 * MAX_LISTED_ITEMS // room))
    groups = [
        {
            "name": group.name,
            "first_run": group.first_run,
            **listed_items(answers, group.studies, n_listed),
        }
        for group in contents.groups
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agreebase.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    datasets = contents.sources.tables[0][1].result.rows
    return environment.get_template("report.html").render(
        contents=contents,
        studies=answers.studies,
        models=list(dict.fromkeys(answers.models.values())),
        datasets=answers.datasets,
        generated={row["dataset"] for row in datasets if row["is_generated"]},
        masks=MASKS,
        data={"groups": groups, "folded": FOLDED, **_charts(figures)},
        stem=exports.file_stem,
        latex=exports.to_latex,
        chart_of=chart_of,
        is_shown=is_shown,
        in_words=in_words,
        several_runs=SEVERAL_RUNS,
        sql_command=CommandLine(answers.warehouse.path).command("sql", "-"),
        provenance=provenance(answers.warehouse, answers.studies, path),
        sparse_rule=RULE,
        seeds=SEEDS,
        version=metadata.version("agreebase"),
        vega=_vega_bundle(),
        import_map=_import_map(),
    )


def _charts(figures: Sequence[Figure]) -> dict[str, Any]:
    """Each shape once, and each chart's points as rows under one header."""
    shapes = {
        shape: number
        for number, shape in enumerate(dict.fromkeys(figure.plot.shape for figure in figures))
    }
    charts = {}
    for name, study, plot, *_ in figures:
        columns = list(
            dict.fromkeys(
                key for own in plot.points for key, value in own.items() if value is not None
            )
        )
        cells = ((own.get(key) for key in columns) for own in plot.points)
        charts[exports.file_stem(name, study)] = {
            "shape": shapes[plot.shape],
            "columns": columns,
            "rows": [
                [round(cell, 5) if isinstance(cell, float) else cell for cell in row]
                for row in cells
            ],
            "heading": plot.heading(),
            "height": plot.height,
            "width": plot.width,
            "facets": plot.facets,
        }
    return {"config": style().to_dict(), "shapes": list(map(layers_of, shapes)), "charts": charts}


@cache
def _import_map() -> str:
    """The page's own modules, each under its name, within the one file."""
    scripts = sorted(files("agreebase.reports").joinpath("templates", "scripts").iterdir(), key=str)
    addresses = {
        own.name: f"data:text/javascript;base64,{b64encode(own.read_bytes()).decode()}"
        for own in scripts
    }
    return json.dumps({"imports": addresses})


@cache
def _vega_bundle() -> str:
    """Vega, Vega-Lite and Vega-Embed, with nothing in them that would end the script element."""
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    return bundle.replace("</script", r"<\/script").replace("<!--", r"\x3C!--")
