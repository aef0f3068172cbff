"""`regress`: the command that fits a formula."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreebase.cli.options import datasets_option, db_option, one_of, runs_option
from agreebase.cli.output import print_readable, result_options, save, show
from agreebase.cli.terminal import console, open_warehouse, tell
from agreebase.requests import RegressRequest, Score

if TYPE_CHECKING:
    from agreebase.analyses.regression.regress import Regression


@click.command("regress")
@click.argument("formula")
@click.option(
    "--from",
    "relation",
    default="unmasked",
    metavar="RELATION",
    help="The table or view to read, such as item_words. By default unmasked.",
)
@click.option("--where", metavar="PREDICATE", help="Keep the rows for which this SQL is true.")
@click.option(
    "--within",
    metavar="COLUMN",
    help="With no random term: the clusters by which errors are robust. By default the dataset's "
    "own; '' for sentences.",
)
@click.option(
    "--score",
    type=one_of(Score),
    default="auto",
    help="What margin and is_correct judge. auto takes each study's fair score.",
)
@runs_option
@datasets_option
@result_options
@db_option
def regress_command(
    table_format: str | None, outputs: tuple[Path, ...], raw: bool, db: Path, **choices: Any
) -> None:
    """Fit a linear or logistic model, with any crossed random intercepts and slopes.

    The formula is as in lme4, and factors are sum-coded. A response that is true or false makes
    the model logistic. With no random term, errors are robust by cluster. Each study is fitted
    apart, unless the formula names run or dataset.

    \b
    Example:
      agreebase regress "is_correct ~ n_attractors * value + log(distance) + (1|target_lemma)"
      agreebase regress "margin ~ attractor * run + (1 + attractor|frame)" -o fit.tex -o fit.pdf
      agreebase regress "surprisal ~ is_grammatical" --from item_words --where "from_target = 1"
    """
    from agreebase.analyses.regression.regress import answer_regression
    from agreebase.reports.answers import answer_of_fits

    request = RegressRequest(**choices)
    warehouse = open_warehouse(db)
    fits = answer_regression(warehouse, request, console())
    found = answer_of_fits(warehouse, request, fits, is_public=bool(outputs))
    if not save(warehouse, request, found, outputs, table_format, raw=raw):
        if table_format:
            show(found.rows, table_format, raw=raw)
        else:
            _print_fits(fits)
    tell(found.diagnostics)


def _print_fits(answer: "Regression") -> None:
    from agreebase.analyses.regression.rows import subject_of
    from agreebase.reports.regression import keys_of, readable_regression

    keys = keys_of(answer.rows)
    for rows in answer.rows.partition_by(keys):
        first = rows.row(0, named=True)
        title = str(subject_of({name: first[name] for name in keys}) or "All rows")
        if first.get("score") == "sentence":
            title += ", as whole sentences"
        model = f"A {first['model_kind']} model of {first['response']}: {first['method']}."
        tell([title, model, ""])
        print_readable(readable_regression(rows, answer.spreads), ["term"])
        click.echo()
    if answer.rows["term"].str.contains("[", literal=True).any():
        tell(["Factors are sum-coded: a[x] is the level x minus the mean of all a's levels."])
