"""`sql` and `slice`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agreebase.cli.common import datasets_option, db_option, open_warehouse, runs_option, tell_caveats
from agreebase.cli.output import output_options, show
from agreebase.errors import AgreebaseError

if TYPE_CHECKING:
    from agreebase.analyses.slices import Score


@click.command("sql")
@click.argument("query", required=False)
@output_options
@db_option
def sql_command(query: str | None, table_format: str | None, output: Path | None, raw: bool, db: Path) -> None:
    """Run a read-only query: SQL, a .sql file, a named query, or - for standard input.

    With no query, list the named ones.

    \b
    Example:
      agreebase sql table2
      agreebase sql "select text, margin from predictions order by margin limit 5" --format csv
    """
    import polars as pl

    from agreebase.analyses.caveats import caveats_of_query
    from agreebase.database.sqltext import packaged

    named = packaged("queries")
    if query is None:
        answers = [sql.splitlines()[0].removeprefix("-- ") for sql in named.values()]
        show(pl.DataFrame({"query": list(named), "answers": answers}), table_format, output, raw=raw)
        return
    if query == "-" or (query.lower().endswith(".sql") and "\n" not in query):
        with click.open_file(query, encoding="utf-8-sig") as file:
            try:
                query = file.read()
            except UnicodeDecodeError:
                raise AgreebaseError(f"{query} is not UTF-8 text.") from None
    elif query.isidentifier() and query not in named:
        raise AgreebaseError(f"There is no named query {query!r}. There is: {', '.join(named)}.")
    warehouse = open_warehouse(db)
    frame = warehouse.query(query)
    show(frame, table_format, output, raw=raw)
    for caveat in caveats_of_query(warehouse, query, frame):
        click.echo(caveat, err=True)


@click.command("slice")
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN,...",
    help="Columns of predictions, the source's own columns, or a word's: upos@target-1, number@controller.",
)
@click.option("--where", metavar="PREDICATE", help="Keep the predictions for which this SQL is true.")
@click.option(
    "--score",
    type=click.Choice(["auto", "target", "sentence"]),
    default="auto",
    help="Judge the target or the whole sentence. auto takes the sentence only for pairs with no target.",
)
@runs_option
@datasets_option
@output_options
@db_option
def slice_command(
    by: tuple[str, ...],
    where: str | None,
    score: "Score",
    runs: tuple[str, ...],
    datasets: tuple[str, ...],
    table_format: str | None,
    output: Path | None,
    raw: bool,
    db: Path,
) -> None:
    """Accuracy by any columns, with 95% intervals and baselines.

    Runs, datasets, phenomena and features stay apart. The condition is none, unless --by or --where
    names the column condition; conditions are then compared on the items that all of them cover.

    \b
    Example:
      agreebase slice --by n_attractors,value
      agreebase slice --by upos@target-1 --where "distance > 5"
    """
    from agreebase.analyses.slices import slice_accuracy

    warehouse = open_warehouse(db)
    with warehouse.unchanging():
        frame = slice_accuracy(warehouse, ",".join(by), where=where, runs=runs, datasets=datasets, score=score)
    if "condition" in frame.columns and frame["condition"].n_unique() > 1:
        control = " mask_random covers only the longer contexts." * ("mask_random" in frame["condition"])
        click.echo(f"On the items that all these conditions cover.{control} --where can choose fewer.", err=True)
    if frame.is_empty():
        click.echo("No prediction matches. `agreebase status` shows what has been scored.", err=True)
    show(frame, table_format, output, raw=raw)
    tell_caveats(
        warehouse,
        sorted({*runs, *frame["run"]}),
        sorted({*datasets, *frame["dataset"]}),
        "masks" if "condition" in frame else "scores",
    )
