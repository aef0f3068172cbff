"""`run` and `demo`: a whole study in one command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.add import ADD_OPTIONS, add_and_tell, add_options
from agreebase.cli.common import console, db_option, open_warehouse, terms
from agreebase.cli.ingest import ingest_and_tell, ingest_options
from agreebase.cli.probe import probe_options, tell_problems
from agreebase.cli.report import report_and_tell, report_options
from agreebase.paths import require_ending

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

_DEMO_ITEMS = 800
_DEMO_MAX_WORDS = 2000
_DEMO_SAMPLES = {"words": 150, "layers": 150, "heads": 60, "erase": None, "patch": 60}
_WORST_ERRORS = "select text, margin from unmasked order by margin limit 5"


def _taken(choices: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: choices.pop(name) for name in names}


def _probe_and_tell(
    warehouse: "Warehouse", runs: list[str], datasets: list[str], choices: dict[str, Any]
) -> None:
    from agreebase.analyses.probes.probe import probe

    if probed := [run for run in runs if warehouse.stored_layers(run)]:
        tell_problems(
            warehouse,
            probe(warehouse, runs=probed, datasets=datasets, progress=console(), **choices),
        )
    else:
        click.echo("No probes, since the run has no activations.", err=True)


@click.command("run")
@add_options
@ingest_options
@probe_options
@report_options
@db_option
def run_command(files: tuple[Path, ...], output: Path, db: Path, **choices: Any) -> None:
    """Add the files, run the model, probe it and write the report.

    \b
    Example:
      agreebase run novel.txt
      agreebase run stimuli.csv --model openai-community/gpt2 -o gpt2.html
    """
    from agreebase.designs import GRAMMATICALITY, stored_designs

    require_ending(output, "html")
    warehouse = open_warehouse(db, create=True)
    for_probes, for_report = (
        _taken(choices, "split", "patterns", "max_words"),
        _taken(choices, "figures", "raw"),
    )
    # A cluster's GPUs are not this machine's, where the probes are fitted.
    for_probes["device"] = (
        "auto" if choices["cluster"] and choices["device"] != "cpu" else choices["device"]
    )
    datasets = add_and_tell(warehouse, files, _taken(choices, *ADD_OPTIONS))
    designs = {
        name: own
        for name, own in stored_designs(warehouse).items()
        if name in datasets and own.factors
    }
    choices["surprisal"] |= any(GRAMMATICALITY in design.factors for design in designs.values())
    runs = ingest_and_tell(warehouse, choices | {"datasets": datasets})
    if not set(datasets) & set(warehouse.query("select distinct dataset from items")["dataset"]):
        click.echo(
            f"No report, since there are no pairs. Try: {terms().command('sql', 'word_scores')}"
        )
        measure = ["--measure", "surprisal"]
    else:
        _probe_and_tell(warehouse, runs, datasets, for_probes)
        report_and_tell(warehouse, output, for_report | {"runs": runs, "datasets": datasets})
        measure = []
    for dataset, design in designs.items():
        own = ["--measure", "surprisal"] if GRAMMATICALITY in design.factors else measure
        command = terms().command("contrast", "--dataset", dataset, *own, "-o", "effects.svg")
        click.echo(f"For the effects of the design: {command}")


@click.command("demo")
@report_options
@db_option
def demo_command(output: Path, db: Path, **for_report: Any) -> None:
    """Run every analysis on generated French sentences and the bundled model. Needs no network.

    \b
    Example:
      agreebase demo -o demo.html
    """
    from agreebase.analyses.interventions.intervene import intervene
    from agreebase.ingest.generator.writing import generate

    require_ending(output, "html")
    warehouse = open_warehouse(db, create=True)
    click.echo(
        f"The demo's {_DEMO_ITEMS} sentences are generated from a small grammar. Natural text gives other figures."
    )
    sentences = generate(warehouse.store.folder("demo") / "demo.conllu", _DEMO_ITEMS)
    datasets = add_and_tell(warehouse, (sentences,), {})
    runs = ingest_and_tell(warehouse, {"datasets": datasets, "layers": "0,3,last"})
    _probe_and_tell(warehouse, runs, datasets, {"max_words": _DEMO_MAX_WORDS})
    for experiment, limit in _DEMO_SAMPLES.items():
        intervene(
            warehouse, experiment, runs=runs, datasets=datasets, limit=limit, progress=console()
        )
    report_and_tell(warehouse, output, for_report | {"runs": runs, "datasets": datasets})
    click.echo("\nThese findings are about generated sentences. Two queries to try:")
    for words in (["slice", "--by", "n_attractors,value"], ["sql", _WORST_ERRORS]):
        click.echo(f"  {terms().command(*words)}")
