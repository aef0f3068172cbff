"""Adding to a dataset that holds something already."""

import shutil
from pathlib import Path

import pytest

from agreebase import Warehouse
from agreebase.ingest import add

from support.diagnostics import refused
from support.reading import STIMULI, save, table


@pytest.mark.slow
def test_adding_again_adds_nothing_and_a_changed_file_is_refused(warehouse):
    folder = Path("dossier [été] *")
    path = save(folder / "élèves.csv", STIMULI)
    add(warehouse, path)
    assert add(warehouse, path)[0].is_repeat
    with refused("other-phenomenon"):
        add(warehouse, path, phenomenon="mine")
    with refused("other-settings"):
        add(warehouse, path, language="it")
    with refused("dataset-of-another-file"):
        add(warehouse, save("élèves.csv", STIMULI.replace("hier", "ici")))
    save(path, STIMULI.replace("hier", "là-bas"))
    with refused("changed-file"):
        add(warehouse, path, dataset="élèves")
    add(warehouse, folder)
    counts = warehouse.query("select dataset, count(*) from items group by all order by all")
    assert counts.rows() == [(folder.name, 2), ("élèves", 2)]


def numbered_list(*numbers):
    return table(*(f"Les {number} [amis] {{sont|est}} là." for number in numbers))


def test_a_changed_file_is_known_from_any_folder_and_after_a_move(warehouse, monkeypatch):
    save("project/list.csv", numbered_list(2, 3))
    shutil.copy(warehouse.path, "project")
    with monkeypatch.context() as patch:
        patch.chdir("project")
        add(Warehouse(), "list.csv", dataset="mine")
    Path("project").rename("moved")
    moved = Warehouse("moved/agreebase.duckdb")
    with refused("changed-file"):
        add(moved, save("moved/list.csv", numbered_list(4, 5)), dataset="mine")
    (namesake,) = add(moved, save("list.csv", numbered_list(6, 7)), dataset="mine")
    assert namesake.n_items == 2


def test_a_file_is_not_taken_for_added_under_other_columns(warehouse, cli):
    path = save("a.csv", "a,b\nI am,I is\n")
    add(warehouse, path, columns="good=a,bad=b")
    with refused("other-columns"):
        add(warehouse, path, columns="good=b,bad=a", phenomenon="mine")
    refusal = cli("add", path, "--columns", "good=b,bad=a", fails=True)
    assert "other --columns" in refusal.stderr
    cli.follow(refusal, "other-columns")
    add(warehouse, path, columns="good=b,bad=a")
    assert warehouse.query("select text from sentences").item() == "I is"
