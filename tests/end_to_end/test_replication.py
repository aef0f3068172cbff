"""scripts/replicate.py takes an hour, so these check its commands and its tables apart."""

import importlib
from pathlib import Path

import click
import polars as pl
import pytest

from agreebase.cli.main import main
from agreebase.ingest.models.spec import FRENCH_SMALL, ModelSpec


@pytest.fixture
def replicate(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    return importlib.import_module("replicate")


def test_each_step_is_a_command_that_agreebase_takes(replicate, warehouse):
    held_out = (
        (ModelSpec(FRENCH_SMALL).find().model.folder / "held-out-authors.txt")
        .read_text()
        .split()[0]
    )
    for name in ("books-0", "books-1", "europarl-0", f"1_{held_out}"):
        Path(f"{name}.txt").write_text(
            "Les amis que le juge a vus.\nLe livre qu'il a lu.\nLa lettre de change qu' il a lue.\n"
        )
    options = "--parts 1 --seeds 0 1 --training-data . . --paper books-0.txt --trained mine -o ."
    arguments = replicate.parse_arguments([".", *options.split(), "--paper-options=--tokens 9000"])
    steps = [[*map(str, step)] for step in replicate.steps(arguments, warehouse.path)]
    for name, *words in steps:
        command = main.get_command(context := click.Context(main, **main.context_settings), name)
        command.make_parser(click.Context(command, context)).parse_args(list(words))
    assert [step[1] for step in steps if step[0] == "add"][:2] == ["books-0.txt", "europarl-0.txt"]
    assert [step[-2:] for step in steps if step[0] == "train"] == [
        ["--seed", "0"],
        ["--seed", "1"],
        ["--tokens", "9000"],
    ]
    assert (
        Path("debates-patterns.txt").read_text()
        == "Les amis que le juge a vus.\n\nLa lettre de change qu' il a lue."
    )
    assert not any("--upsample" in step for step in steps)
    patched = dict.fromkeys(step[3] for step in steps if step[0] == "intervene")
    assert list(patched) == ["french-small", "small-plain-0", "small-plain-1", "paper", "mine"]


def test_the_tables_agree_with_the_named_queries(replicate, studied):
    folder = replicate.write_tables(studied, Path("tables"))
    ours = pl.read_csv(folder / "accuracy.csv").filter(subset="all", items="all")
    both = ours.join(
        studied.query("table2").filter(attractors="all", condition="none"), on=["run", "dataset"]
    )
    assert len(both) == len(ours) > 0
    assert both["balanced_accuracy"].to_list() == pytest.approx(
        both["balanced_accuracy_right"].to_list()
    )


def test_probes_by_kind_of_item_are_those_of_the_figures(studied):
    both = studied.query(
        "select kinds.balanced_accuracy, probes_by_slot.accuracy from attractors_by_slot as kinds "
        "inner join probes_by_slot using (run, dataset, split, layer, pattern, slot) "
        "where items = 'not recovered' "
        "and subset = if(has_attractor, 'attractor', 'no_attractor')"
    ).drop_nulls()
    assert len(both) > 10
    assert both["balanced_accuracy"].to_list() == pytest.approx(
        both["accuracy"].to_list(), abs=1e-6
    )
