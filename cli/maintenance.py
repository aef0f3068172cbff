"""`status`, `check`, `remove` and `export`: the commands that look after a warehouse."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from agreebase.cli.options import FOLDER, db_option, unpack_option
from agreebase.cli.output import show
from agreebase.cli.terminal import console, open_warehouse, tell, tell_caveats
from agreebase.diagnostics import Remedy
from agreebase.display import printable
from agreebase.errors import AgreebaseError
from agreebase.requests import IngestRequest

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse


@click.command("status")
@click.option("--full", is_flag=True, help="Give every row and every note, however many.")
@db_option
def status_command(full: bool, db: Path) -> None:
    """Show the datasets, the runs, and what was skipped.

    Many datasets, and the checkpoints of a family, are summarised.

    \b
    Example:
      agreebase status --db study.duckdb
    """
    from agreebase.analyses.caveats import find_caveats
    from agreebase.ingest.upgrade.review import unchecked

    warehouse = open_warehouse(db)
    tell(warehouse.summary(full=full))
    if full:
        tell(find_caveats(warehouse))
    else:
        tell_caveats(warehouse, [], [], "scores", "masks", "probes", "interventions")
    tell(unchecked(warehouse))


@click.command("check")
@db_option
def check_command(db: Path) -> None:
    """Verify every activation file against its checksum.

    \b
    Example:
      agreebase check
    """
    from agreebase.integrity import check

    warehouse = open_warehouse(db)
    damaged = check(warehouse, progress=console())
    if damaged.is_empty():
        n_files = warehouse.query("select count(*) from activation_files").item()
        click.echo(f"All {n_files:,} activation files are whole.")
        return
    show(damaged)
    repairs = [IngestRequest(run=run, limit=0) for run in sorted(set(damaged["run"]))]
    raise AgreebaseError(
        f"{len(damaged):,} activation files are damaged.",
        code="damaged-activations",
        remedy=Remedy("Any ingest of the run first makes them again, such as", *repairs),
    )


@click.command("remove")
@click.option("--run", metavar="NAME", help="Delete this run.")
@click.option("--dataset", metavar="NAME", help="Delete this dataset, from every run too.")
@click.option("--responses", metavar="DATASET", help="Delete only people's responses to this.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@db_option
def remove_command(
    run: str | None, dataset: str | None, responses: str | None, yes: bool, db: Path
) -> None:
    """Delete a run or a dataset, with its files; or a dataset's responses.

    \b
    Example:
      agreebase remove --run distilgpt2
    """
    from agreebase.derivations import require_no_derived_sets
    from agreebase.removal import remove_dataset, remove_run

    if [run, dataset, responses].count(None) != 2:
        raise click.UsageError("Give either --run or --dataset, or else --responses.")
    if responses is not None:
        _remove_responses(open_warehouse(db), responses, yes=yes)
        return
    kind: Literal["run", "dataset"] = "run" if dataset is None else "dataset"
    warehouse = open_warehouse(db)
    warehouse.prepare_to_write()  # An interrupted removal is finished, though its name is gone.
    (name,) = warehouse.names(kind, run if dataset is None else dataset)
    if kind == "dataset":
        with warehouse.read() as connection:
            require_no_derived_sets(connection, name)
    if not yes:
        n = warehouse.query(f"select count(*) from predictions where {kind} = ?", [name]).item()
        n_responses = _count_responses(warehouse, name) if kind == "dataset" else 0
        lost = f"{n_responses:,} responses, {n:,}" if n_responses else f"{n:,}"
        question = f"Delete the {kind} {name}, with {lost} predictions and all that rests on them?"
        click.confirm(printable(question), abort=True, err=True)
    if kind == "run":
        remove_run(warehouse, name, console())
    else:
        remove_dataset(warehouse, name, console())
    tell([f"Removed the {kind} {name}."])


def _count_responses(warehouse: "Warehouse", dataset: str) -> int:
    sql = "select count(*) from agreebase_responses where dataset = ?"
    return int(warehouse.query(sql, [dataset]).item())


def _remove_responses(warehouse: "Warehouse", dataset: str, *, yes: bool) -> None:
    from agreebase.removal import remove_responses

    warehouse.names("dataset", dataset)
    what = f"the {_count_responses(warehouse, dataset):,} responses to {dataset}"
    if not yes:
        click.confirm(printable(f"Delete {what}?"), abort=True, err=True)
    remove_responses(warehouse, dataset, console())
    tell([f"Removed {what}."])


@click.command("export")
@click.argument("folder", required=False, type=FOLDER)
@click.option("-o", "--output", type=FOLDER, help="The same as FOLDER.")
@unpack_option
@click.option(
    "--study",
    type=FOLDER,
    metavar="FOLDER",
    help="Write instead a study file that makes the results again, with its inputs, the tables "
    "and figures that were saved with -o, and a methods paragraph.",
)
@db_option
def export_command(
    folder: Path | None, output: Path | None, unpack_extra: bool, study: Path | None, db: Path
) -> None:
    """Write the public relations as Parquet files, by default in NAME.export; or a study file.

    \b
    Example:
      agreebase export tables/
      agreebase export --study supplement/
    """
    from agreebase.exporting import export

    if study:
        from agreebase.reports.studies.export import export_study

        if folder or output or unpack_extra:
            raise click.UsageError("--study takes no other folder, and no --unpack-extra.")
        tell(export_study(open_warehouse(db), study).summary())
        return

    folder = output or folder or db.with_suffix(".export")
    for path in export(open_warehouse(db), folder, unpack_extra=unpack_extra):
        click.echo(path)
