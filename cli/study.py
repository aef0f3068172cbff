"""`report`, and the two commands that do a whole study up to its report: `run` and `demo`."""

from dataclasses import fields
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from agreebase.cli.add import add_and_tell, add_options
from agreebase.cli.analyses import count_problems, probe_options
from agreebase.cli.ingest import ingest_and_tell, ingest_options
from agreebase.cli.options import (
    FILE,
    FOLDER,
    datasets_option,
    db_option,
    options,
    raw_option,
    runs_option,
)
from agreebase.cli.terminal import console, open_warehouse, suggest, tell, terms
from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError
from agreebase.paths import require_ending
from agreebase.reports.commands import words_of
from agreebase.requests import (
    AddRequest,
    ContrastRequest,
    IngestRequest,
    ProbeRequest,
    QueryRequest,
    ReportRequest,
    Request,
    SliceRequest,
)

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_DEMO_ITEMS = 800
_DEMO_MAX_WORDS = 2000
_DEMO_SAMPLES = {"words": 150, "layers": 150, "heads": 60, "erase": None, "patch": 60}
_DEMO_QUERIES = [
    SliceRequest(by=("n_attractors", "value")),
    QueryRequest(sql="select text, margin from unmasked order by margin limit 5"),
]

_report_options = options(
    click.option(
        "-o",
        "--output",
        "path",
        type=FILE,
        default="report.html",
        show_default=True,
        help="The page to write.",
    ),
    click.option(
        "--figures",
        type=FOLDER,
        help="Also write here each chart as SVG and PDF, and each table as CSV, LaTeX and Word.",
    ),
    raw_option,
)


@click.command("report")
@_report_options
@runs_option
@datasets_option
@db_option
def report_command(db: Path, **choices: Any) -> None:
    """Write one HTML file that opens with no network and no server.

    \b
    Example:
      agreebase report -o study.html --figures figures/
    """
    _report_and_tell(open_warehouse(db), **choices)


@click.command("run")
@add_options
@ingest_options
@probe_options
@_report_options
@click.option("--data", type=FOLDER, help="For a study file: the folder that has its inputs.")
@db_option
def run_command(db: Path, data: Path | None, **choices: Any) -> None:
    """Add the files, run the model, probe it and write the report; or run a study file.

    A study file, STUDY.toml, declares its own steps and warehouse. It takes only --data, --db,
    --limit and the options for the hardware.

    \b
    Example:
      agreebase run novel.txt
      agreebase run stimuli.csv --model openai-community/gpt2 -o gpt2.html
      agreebase run study.toml --data downloads/
    """
    from agreebase.analyses.studies import find_texts
    from agreebase.datasets import GRAMMATICALITY, stored_designs

    if any(path.suffix.lower() == ".toml" for path in choices["files"]):
        _run_study_file(db, data, choices)
        return
    if data:
        raise click.UsageError("--data goes with a study file, STUDY.toml.")

    require_ending(choices["path"], "html")
    warehouse = open_warehouse(db, create=True)
    datasets = add_and_tell(warehouse, yes=choices["yes"], **_options_of(AddRequest, choices))
    factors = {
        dataset: design.factors
        for dataset, design in stored_designs(warehouse).items()
        if dataset in datasets and design.factors
    }
    choices["surprisal"] |= any(GRAMMATICALITY in names for names in factors.values())
    runs = ingest_and_tell(warehouse, datasets=datasets, **_options_of(IngestRequest, choices))
    del choices["where"]  # It chose items, and a probe's would choose words.

    with_items = warehouse.query("select distinct dataset from items")["dataset"]
    has_pairs = not set(datasets).isdisjoint(with_items)
    if has_pairs:
        if choices["cluster"] and choices["device"] != "cpu":
            choices["device"] = "auto"  # Probes are fitted here, and not on the cluster's GPUs.
        _probe_and_tell(warehouse, runs, datasets, **_options_of(ProbeRequest, choices))
    if has_pairs or find_texts(warehouse, runs, datasets):
        for_report = _options_of(ReportRequest, choices)
        _report_and_tell(warehouse, runs=runs, datasets=datasets, **for_report)
    if not has_pairs:
        suggest("For the surprisal of each word", QueryRequest(sql="word_scores"))

    for dataset, names in factors.items():
        has_margins = has_pairs and GRAMMATICALITY not in names
        request = ContrastRequest(
            datasets=(dataset,), measure="margin" if has_margins else "surprisal"
        )
        command = terms().command(*words_of(request), "-o", "effects.svg")
        tell([f"For the effects of the design: {command}"])


def _run_study_file(db: Path, data: Path | None, choices: dict[str, Any]) -> None:
    from agreebase.reports.studies.file import read_study
    from agreebase.reports.studies.places import database_name
    from agreebase.reports.studies.running import run

    context = click.get_current_context()
    typed = {
        option.name: option.opts[-1]
        for option in context.command.params
        if context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
    }
    taken = signature(run).parameters
    others = [flag for name, flag in typed.items() if name != "files" and name not in taken]
    if others or len(choices["files"]) > 1:
        unwanted = ", ".join(others) or "other file"
        raise click.UsageError(f"A study file declares its own steps, and takes no {unwanted}.")
    options = {name: value for name, value in choices.items() if name in taken}
    (study,) = choices["files"]
    if "db" not in typed:
        # The commands that messages suggest must reach the study's own warehouse.
        context.meta["database"] = study.parent / database_name(study, read_study(study))
    result = run(study, data=data, db=db if "db" in typed else None, progress=console(), **options)
    tell(result.summary())
    if result.n_disagreeing:
        raise AgreebaseError(
            f"{result.n_disagreeing:,} of {len(result.comparisons):,} values are not within their "
            "tolerance of the published ones.",
            code="unlike-published",
        )


@click.command("demo")
@_report_options
@db_option
def demo_command(db: Path, **choices: Any) -> None:
    """Run every analysis on generated French sentences and the bundled model. Needs no network.

    \b
    Example:
      agreebase demo -o demo.html
    """
    from agreebase.analyses import intervene
    from agreebase.ingest import generate

    require_ending(choices["path"], "html")
    warehouse = open_warehouse(db, create=True)
    click.echo(
        f"The demo's {_DEMO_ITEMS} sentences are generated from a small grammar. Natural text "
        "gives other figures."
    )
    sentences = generate(warehouse.store.folder("demo") / "demo.conllu", _DEMO_ITEMS)
    datasets = add_and_tell(warehouse, files=sentences)
    runs = ingest_and_tell(warehouse, datasets=datasets, layers="0,3,last")
    _probe_and_tell(warehouse, runs, datasets, max_words=_DEMO_MAX_WORDS)
    for name, limit in _DEMO_SAMPLES.items():
        intervene(warehouse, name, runs=runs, datasets=datasets, limit=limit, progress=console())
    _report_and_tell(warehouse, runs=runs, datasets=datasets, **choices)
    click.echo("\nThese findings are about generated sentences. Two queries to try:")
    for query in _DEMO_QUERIES:
        click.echo(f"  {terms().requests([query])}")


def _options_of(kind: type[Request], choices: dict[str, Any]) -> dict[str, Any]:
    """Return those of `run`'s options that one of its steps takes."""
    return {field.name: choices[field.name] for field in fields(kind) if field.name in choices}


def _probe_and_tell(
    warehouse: "Warehouse", runs: list[str], datasets: list[str], **choices: Any
) -> None:
    from agreebase.analyses import probe

    runs = [run for run in runs if warehouse.stored_layers(run)]
    if not runs:
        tell([Diagnostic("No probes, since the run has no activations.", code="no-activations")])
        return
    done = probe(warehouse, runs=runs, datasets=datasets, progress=console(), **choices)
    count_problems(warehouse, done)


def _report_and_tell(warehouse: "Warehouse", **choices: Any) -> None:
    from agreebase.reports import write_report

    report = write_report(warehouse, progress=console(), **choices)
    tell(["", *report.summary()])
