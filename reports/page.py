"""`report`: one HTML file, from the warehouse alone."""

from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import jinja2
import vl_convert
from altair.utils.schemapi import debug_mode

from agreebase.analyses.probes.sampling import SEEDS
from agreebase.analyses.probes.sparse import RULE
from agreebase.analyses.studies import Names, Study, find_studies
from agreebase.display import Block, displayed, listed
from agreebase.endings import require_ending
from agreebase.errors import readable
from agreebase.ingest.review import review
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.reports import exports, sections, tables
from agreebase.reports.findings import findings
from agreebase.reports.items import listed_items
from agreebase.reports.provenance import provenance
from agreebase.reports.study_results import StudyResults
from agreebase.warehouse import Warehouse

MAX_LISTED_ITEMS = 3000

_SECTIONS = (sections.task, sections.accuracy, sections.masking, sections.probes, sections.interventions)


@displayed
@dataclass(frozen=True)
class Report:
    path: Path
    findings: dict[Study, list[str]]

    def summary(self) -> list[Block]:
        return [*listed(self.findings), f"Report: {readable(self.path.resolve())}"]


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
    review(warehouse, progress)
    with warehouse.unchanging():
        return _write(warehouse, find_studies(warehouse, runs, datasets), path, figures, raw, progress)


def _write(
    warehouse: Warehouse, studies: list[Study], path: Path, figures: str | Path | None, raw: bool, progress: Progress
) -> Report:
    results_by_study = [StudyResults(warehouse, study) for study in studies]
    built = {}
    # The tests validate every chart; doing so here again would take most of the time.
    with progress.task("drawing", len(_SECTIONS), "sections") as advance, debug_mode(False):
        for make in _SECTIONS:
            built[make.__name__] = make(results_by_study)
            advance(1)
        drawn = [figure for section in built.values() for figure in section.figures]
        specifications = {
            exports.file_stem(figure.name, figure.study): figure.chart.to_dict(validate=False) for figure in drawn
        }
    shared = {
        make.__name__: make(warehouse, studies)
        for make in (tables.overview, tables.comparisons, tables.datasets, tables.skipped)
    }
    report = Report(path, {results.study: findings(results) for results in results_by_study})

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agreebase.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.get_template("report.html").render(
        studies=studies,
        findings=report.findings,
        generated=set(shared["datasets"].result.rows.filter("is_generated")["dataset"]),
        sections=built,
        tables=shared,
        charts=specifications,
        stem=exports.file_stem,
        lists=[listed_items(results, max(100, MAX_LISTED_ITEMS // len(studies))) for results in results_by_study],
        provenance=provenance(warehouse, studies, path),
        sparse_rule=RULE,
        seeds=SEEDS,
        version=metadata.version("agreebase"),
        vega=_vega_bundle(),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")

    if figures is not None:
        folder = Path(figures)
        folder.mkdir(parents=True, exist_ok=True)
        with progress.task("writing figures", len(specifications), "charts") as advance:
            for stem, specification in specifications.items():
                exports.write_figure(folder, stem, specification)
                advance(1)
        own = [(None, table) for table in shared.values() if table.cells]
        for study, table in [*own, *(pair for section in built.values() for pair in section.tables)]:
            exports.write_table(folder, exports.file_stem(table.name, study), table, raw=raw)
    return report


@cache
def _vega_bundle() -> str:
    """Vega, Vega-Lite and Vega-Embed, with nothing in them that would end the script element."""
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    return bundle.replace("</script", r"<\/script").replace("<!--", r"\x3C!--")
