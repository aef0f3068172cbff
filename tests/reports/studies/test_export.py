"""`export --study`, and the report's recipe, which lists the same jobs."""

import html
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from agreebase import Warehouse, export_study, run
from agreebase.ingest import add, generate, responses
from agreebase.recipes import recipe
from agreebase.reports.studies.file import read_study
from agreebase.reports.studies.people import may_show_own_rows
from agreebase.requests import RegressRequest

from support.diagnostics import refused

MARGINS = "select run, dataset, text, condition, margin from predictions order by all"


def codes(exported):
    return [note.code for note in exported.notes]


@pytest.mark.slow
def test_an_export_gives_the_same_numbers_in_an_empty_folder(warehouse, stimuli, cli, monkeypatch):
    Path("s.csv").write_text(stimuli + "9,one,no,[Le roi] {zzyzx|zzyzxs} là.\n", "utf-8")
    cli("add", "s.csv", "--dataset", "first", "--factors", "subject,lure")
    Path("s.csv").write_text(stimuli.replace("village", "jardin"), "utf-8")
    cli("add", "s.csv", "--dataset", "second", "--factors", "subject,lure")
    cli("ingest", "--layers", "none", "--conditions", "none,mask_controller", "--word-end", "none")
    cli("contrast", "-o", "effects.csv", "-o", "effects.tex")
    cli("slice", "--by", "subject", "-o", "slice.csv")
    cli("slice", "--by", "lure", "--where", "frame < 3", "-o", "slice.csv")
    cli("regress", "margin ~ lure", "--dataset", "second", "-o", "fit.csv")
    cli("sql", MARGINS, "-o", "margins.out", "--format", "csv")
    cli("report")

    page = Path("report.html").read_text("utf-8")
    (commands,) = re.findall(r'<pre id="commands">(.*?)</pre>', page, re.DOTALL)
    commands = [shlex.split(line)[1:] for line in html.unescape(commands).splitlines()]
    assert [words[0] for words in commands[4:]] == ["contrast", "slice", "regress", "sql", "report"]
    assert commands[5][1:] == ["--by", "lure", "--where", "frame < 3", "-o", "slice.csv"]
    assert "village" in Path(commands[0][1]).read_text("utf-8")
    assert commands[1][1] == "s.csv"

    assert cli("export", "--study", "out").codes == []
    methods = Path("out/methods.txt").read_text("utf-8").strip()
    assert methods == html.unescape(re.findall(r'<p id="methods">(.*?)</p>', page)[0])
    (reason,) = warehouse.query("select reason from skipped where condition is null")["reason"]
    for fact in (
        "first (17 ",
        "french-small",
        "no word-end term",
        f"1 item ({reason})",
        "frame < 3",
    ):
        assert fact in methods
    assert "margin ~ lure" in methods and "probe" not in methods
    for file in filter(Path.is_file, Path("out").rglob("*")):
        assert str(Path.cwd()) not in file.read_text("utf-8")

    original = Path.cwd()
    shutil.copytree("out", "empty", ignore=shutil.ignore_patterns("results"))
    Path("s.csv").unlink()
    monkeypatch.chdir("empty")
    cli("run", "study.toml")
    for name, saved in [("effects.csv",) * 2, ("slice.csv",) * 2, ("fit.csv",) * 2]:
        for folder in (original / "out", Path()):
            assert_frame_equal(
                pl.read_csv(folder / "results" / name), pl.read_csv(original / saved), abs_tol=1e-4
            )
    assert_frame_equal(
        pl.read_csv("results/margins.out.csv"), warehouse.query(MARGINS), abs_tol=1e-4
    )
    assert Path("results/effects.tex").read_text() == (original / "effects.tex").read_text()
    assert Path("report.html").exists()


@pytest.mark.thorough
def test_an_export_tells_of_the_tables_that_it_cannot_give_as_they_were(warehouse, stimuli, cli):
    Path("a.csv").write_text(stimuli, "utf-8")
    add(warehouse, "a.csv")
    cli("sql", "select count(*) from items", "-o", "n.csv")
    cli("sql", "from 'a.csv'", "-o", "copy.csv")
    add(warehouse, pl.DataFrame({"sentence": ["[Le roi] {est|sont} là."]}), language="fr")
    assert codes(export_study(warehouse, "out")) == ["changed-table", "table-left-out"]
    assert run("out/study.toml").tables["n"].item() == 17

    Path("out/study.toml").write_text("title = 'Mine'")
    with refused("another-study"):
        export_study(warehouse, "out")


def test_no_copy_of_participants_rows_is_made(warehouse):
    Path("trials.csv").write_text("participant,sentence\nP-4711,[Le roi] {est|sont} là.\n", "utf-8")
    add(warehouse, "trials.csv", language="fr")
    assert codes(export_study(warehouse, "out")) == ["input-left-out"]
    copies = [*Path("out").rglob("*"), *warehouse.store.root.rglob("*")]
    assert not any(b"P-4711" in file.read_bytes() for file in copies if file.is_file())
    assert list(read_study(Path("out/study.toml")).inputs) == ["inputs/trials.csv"]


@pytest.mark.thorough
def test_files_that_were_read_together_are_so_again(warehouse, cli):
    treebanks = [generate(f"{name}.conllu", 4, seed=seed) for seed, name in enumerate("ab")]
    add(warehouse, treebanks)
    (job,) = recipe(warehouse, [], ["a", "b"])
    assert [Path(path).name for path in job.request.files] == ["a.conllu", "b.conllu"]
    assert job.request.dataset is None

    Path("wiki.text").write_text("the keys are here . <eos>\n")
    Path("wiki.gold").write_text("2\tare\tis\t0\n")
    add(warehouse, "wiki.text")
    Path("wiki.gold").write_text("2\tare\twas\t0\n")
    export_study(warehouse, "out")
    items = "select dataset, correct_form, wrong_form from items order by item_id"
    assert Warehouse(run("out/study.toml").database).query(items).equals(warehouse.query(items))

    for dataset in ("a", "b", "wiki"):
        cli("remove", "--dataset", dataset, "--yes")
    assert list((warehouse.store.root / "inputs").iterdir()) == []


def test_a_table_is_saved_even_if_it_cannot_be_recorded(warehouse, cli):
    with mock.patch.object(Warehouse, "_read_only_place", return_value=warehouse.path):
        assert cli("sql", "select 1", "-o", "a.csv").codes == ["not-recorded"]
    with mock.patch("agreebase.saved._PATIENCE", 0), warehouse.read():
        assert cli("sql", "select 1", "-o", "b.csv").codes == ["not-recorded"]
    assert Path("a.csv").read_text() == Path("b.csv").read_text() != ""
    assert warehouse.query("from agreebase_saved").is_empty()


@pytest.mark.thorough
def test_an_export_has_peoples_means_and_runs_without_their_trials(warehouse, cli):
    texts = ["Le roi est là.", "Le roi sont là."]
    add(warehouse, pl.DataFrame({"good": texts[:1], "bad": texts[1:]}), language="fr")
    trials = [f"P-471{n},{text},{n}" for n in (1, 2) for text in texts]
    Path("trials.csv").write_text("\n".join(["who,sentence,rating", *trials]), "utf-8")
    Path("means.csv").write_text(f"sentence,rt,n\n{texts[0]},400,20\n", "utf-8")
    responses(warehouse, "trials.csv", dataset="stimuli", columns="participant=who")
    responses(warehouse, "means.csv", dataset="stimuli")
    cli("sql", "responses", "-o", "own.csv")
    cli("sql", "response_counts", "-o", "counts.csv")
    cli("sql", "datasets", "-o", "datasets.csv")

    exported = export_study(warehouse, "out")
    assert codes(exported) == ["input-left-out", "personal-table"]
    assert {"means.csv", "counts.csv"} <= {file.name for file in exported.files}
    assert not any(b"P-471" in file.read_bytes() for file in exported.files)
    assert "4 values from 2 participants" in Path("out/methods.txt").read_text("utf-8")
    assert list(run("out/study.toml").tables) == ["datasets"]
    shutil.copy("trials.csv", "out/inputs")
    assert run("out/study.toml").tables["counts"].equals(warehouse.query("response_counts"))


def test_an_export_has_no_trials_of_cells_and_no_mean_of_one_person(warehouse, cli):
    stimuli = {"lure": ["no"], "sentence": ["[Le roi] {est|sont} là."]}
    add(warehouse, pl.DataFrame(stimuli), language="fr", factors="lure")
    Path("cells.csv").write_text("name,lure,error\nAnn,no,0\nBo,no,1\n", "utf-8")
    Path("one.csv").write_text("participant,sentence,rating\nAnn,Le roi est là.,7\n", "utf-8")
    for file in ("cells.csv", "one.csv"):
        responses(warehouse, file, dataset="stimuli")
    cli("sql", "people_by_item", "-o", "items.csv")
    exported = export_study(warehouse, "out")
    assert codes(exported) == ["input-left-out", "input-left-out", "personal-table"]
    assert not {"cells.csv", "one.csv", "items.csv"} & {file.name for file in exported.files}


def test_an_export_replaces_only_what_an_export_wrote(warehouse, stimuli):
    source = Path("inputs/s.csv")
    source.parent.mkdir()
    source.write_text(stimuli, "utf-8")
    add(warehouse, source)
    Path("methods.txt").write_text("Mine.")
    with refused("file-in-the-way"):
        export_study(warehouse, ".")
    Path("methods.txt").unlink()
    for folder in (".", "out"):
        export_study(warehouse, folder)

    edited = stimuli.replace("village", "jardin")
    source.write_text(edited, "utf-8")
    with refused("file-in-the-way"):
        export_study(warehouse, ".")
    add(warehouse, source, update=True)
    export_study(warehouse, "out")
    assert Path("out", source).read_text("utf-8") == source.read_text("utf-8") == edited


@pytest.mark.parametrize("where", [None, "participant = 3"])
def test_a_fit_of_reading_times_is_shared_unless_it_picks_people(warehouse, where):
    formula = "rt ~ surprisal + (1|participant)"
    request = RegressRequest(formula=formula, relation="reading_times", where=where)
    assert may_show_own_rows(warehouse, request) == bool(where)
