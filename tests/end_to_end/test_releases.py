"""The two promises: a release's programs keep working, and what it stored opens whole."""

import html
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from agreebase import Warehouse
from agreebase.analyses import intervene, slice_accuracy
from agreebase.exporting import PUBLIC_RELATIONS
from agreebase.ingest import add, ingest
from agreebase.integrity import check

from support import released
from support.commands import follow
from support.warehouses import assert_same, made_once

ROOT = Path(__file__).parents[2]
SOURCES = runpy.run_path(ROOT / "scripts/sources.py")

pytestmark = pytest.mark.slow


def only_format(version):
    return pytest.mark.parametrize("version", [version])


@pytest.fixture(params=SOURCES["RELEASES"])
def version(request):
    return request.param


@pytest.fixture
def release(version, tmp_path_factory):
    """A folder with the release's files in `code`, and with all that `released.py` made with them."""
    commit = SOURCES["RELEASES"][version]
    if not SOURCES["has_commit"](commit):
        assert not os.environ.get("CI"), "CI must check the promises: fetch the whole history"
        pytest.skip(f"this checkout lacks the commit {commit}")

    def make(folder):
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(
                [str(SOURCES["check_out"](commit, folder / "code")), str(ROOT / "tests")]
            )
        }
        subprocess.run(
            [sys.executable, "-m", "support.released", str(version)],
            cwd=folder,
            env=environment,
            check=True,
        )

    return made_once(tmp_path_factory, commit, make)


@pytest.fixture
def study(release, tmp_path):
    shutil.copytree(release / "study", tmp_path, dirs_exist_ok=True)
    return Warehouse("agreebase.duckdb")


def test_released_migrations_are_unchanged(release):
    for path in (release / "code/sql/migrations").glob("*.sql"):
        assert (ROOT / "sql/migrations" / path.name).read_bytes() == path.read_bytes()


def test_released_functions_take_their_arguments(release):
    for name, parameters in json.loads((release / "surface.json").read_text())[0].items():
        new = released.parameters(name)
        old = [
            own for own in parameters if own[0] != "topics"
        ]  # No manual shows this argument of find_caveats.
        positional = [own for own in old if own[1].startswith("POSITIONAL")]
        assert new[: len(positional)] == positional, name
        assert [own for own in old if own not in new] == [], name
        assert [own for own in new if own not in old and own[2] == "required"] == [], name


def test_released_commands_take_their_flags(release):
    new = released.options()
    for flag, choices in json.loads((release / "surface.json").read_text())[1].items():
        assert set(choices) <= set(new[flag] or choices), flag


def test_the_released_manuals_examples_run(release, study):
    for page in sorted((release / "code/docs").glob("*.md")):
        names = {}
        for language, example in re.findall(
            r"^```(python|sql)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
        ):
            if language == "sql":
                assert study.query(example).width
            else:
                exec(example, names)


def in_order(frame):
    exact = [
        name for name, kind in frame.schema.items() if not kind.is_float() and not kind.is_nested()
    ]
    return frame.sort(*exact, pl.selectors.float().round(6))


# What CHANGELOG.md lists as corrected, and these data show.
CORRECTED = {
    "mask_effects": lambda rows: rows.filter(pl.col("condition") != "mask_random"),
    "table2_across_runs": lambda rows: rows.select("dataset", "attractors", "condition").unique(),
    "coverage": lambda rows: rows.drop("stale_probes"),
}
CORRECTED_COLUMNS = pl.selectors.matches("^(difference|effect|balanced|ci)_(low|high)$")


def test_a_released_warehouse_gives_the_answers_that_it_gave(release, study):
    for path in sorted((release / "answers").iterdir()):
        old = pl.read_parquet(path)
        new = study.query(f"from {path.stem}" if path.stem in PUBLIC_RELATIONS else path.stem)
        assert [name for name in new.columns if name in old.columns] == old.columns, path.stem
        new, old = (
            CORRECTED.get(path.stem, lambda rows: rows)(rows)
            for rows in (new.select(old.columns), old)
        )
        assert len(new) == len(old), path.stem
        if path.stem not in PUBLIC_RELATIONS:
            new, old = new.drop(CORRECTED_COLUMNS), old.drop(CORRECTED_COLUMNS)
        assert_frame_equal(
            in_order(new.drop("is_stale", strict=False)),
            in_order(old.drop("is_stale", strict=False)),
        )
    assert np.array_equal(
        study.activations(released.WORDS, run="french-small", layer=2),
        np.load(release / "vectors.npy"),
    )
    assert check(study).is_empty()


@only_format(5)
def test_a_query_keeps_its_meaning_where_a_newer_column_has_the_same_name(study):
    assert len(study.query("select extra from items join sentences using (sentence_id)")) == 300
    joined = "activation_refs join item_tokens using (sentence_id, position)"
    for query in (
        f"select item_id from {joined}",
        f"select item_id from {joined} join items using (item_id)",
    ):
        assert study.query(query)["item_id"].n_unique() > 150


@only_format(5)
def test_a_users_relation_keeps_the_name_of_a_newer_view(release, tmp_path):
    shutil.copytree(release / "study", tmp_path, dirs_exist_ok=True)
    with duckdb.connect("agreebase.duckdb") as connection:
        connection.execute("create table word_scores as select 7 as mine")
    warehouse = Warehouse("agreebase.duckdb")
    assert "word_scores is not agreebase's, and keeps its name" in " ".join(warehouse.notes)
    assert ingest(warehouse, surprisal=True, limit=1, layers="none").n_word_scores
    assert warehouse.query("from word_scores").item() == 7


def test_what_a_release_scored_is_not_computed_again(study):
    def counts():
        return [study.query(f"select count(*) from {name}").item() for name in PUBLIC_RELATIONS]

    before = counts()
    add(study, "generated.conllu")
    assert ingest(study, layers="2,last", masks={"mine": "upos = 'NOUN'"}).n_items == 0
    assert ingest(study, run="trained-bfloat16", layers="none", limit=50).n_items == 0
    intervene(study, ["words", "layers", "heads"], runs="french-small", limit=8)
    intervene(study, "erase", where="region = 'context'", runs="french-small", limit=8)
    assert counts() == before


@only_format(10)
def test_a_releases_probes_are_stale_until_the_command_that_is_named_has_run(study, cli):
    assert study.query("select bool_and(is_stale) from probe_summaries").item()
    assert "out of date" in cli("report", "--run", "french-small").stdout
    follow(cli, cli("status").stderr, "Probe again")
    assert study.query(
        "select bool_or(is_stale), count(balanced_low) > 0 from probe_summaries"
    ).row(0) == (False, True)


def test_a_released_bfloat16_run_goes_on_and_learns_its_band(study):
    assert ingest(study, run="trained-bfloat16", layers="none", limit=100).n_items == 50
    assert study.query("select band from runs where dtype = 'bfloat16'").item() > 0


def test_a_half_scored_run_of_a_released_model_resumes_with_its_waiting_shards(release):
    for name in ("half", "whole", "trained"):
        shutil.copytree(release / name, name)
    done = ingest(Warehouse("half/agreebase.duckdb"), "trained", layers="last")
    assert (done.run, done.n_items) == ("trained", 20)
    assert_same("whole", "half")


@pytest.mark.thorough
def test_the_report_of_a_released_warehouse_has_commands_that_make_it_again(study, cli):
    cli("report", "--run", "french-small")
    (commands,) = re.findall(
        r'<pre id="commands">(.*?)</pre>', Path("report.html").read_text(), re.DOTALL
    )
    Path("study").symlink_to(".")
    for command in html.unescape(commands).splitlines()[:-1]:
        cli(*shlex.split(command)[1:], "--db", "again.duckdb")
    scored = "item_id, condition from (from predictions where condition != 'mask_random' or len(random_order) > 2)"
    for columns in (scored, "item_id, intervention from interventions"):
        query = f"select {columns} where run = 'french-small' order by all"
        assert_frame_equal(Warehouse("again.duckdb").query(query), study.query(query))
    query = "select analysis, layer, count(*) from probe_summaries group by all order by all"
    assert_frame_equal(Warehouse("again.duckdb").query(query), study.query(query))


@pytest.fixture
def faults(release, tmp_path):
    shutil.copytree(release / "faults", tmp_path, dirs_exist_ok=True)


@only_format(5)
@pytest.mark.usefixtures("faults")
def test_just_what_a_correction_affects_is_flagged(cli):
    told = cli("status").output
    flagged = re.findall(r"in the dataset (\w+) is outdated|The run (\w+) is outdated", told)
    assert {"".join(names) for names in flagged} == {
        "attractors",
        "braces",
        "latin2",
        "spaces",
        "dropout",
        "sound",
    }
    assert "doorbark" in cli("sql", "select text from sentences where dataset = 'braces'").stdout, (
        "it is still whole"
    )
    assert "dropout is outdated" in cli("slice", "--run", "dropout").stderr
    assert "outdated" not in cli("slice", "--run", "seed1", "--dataset", "sound").stderr
    assert "seed1, seed2 differ only in their seed" in told
    assert "stand alone: dropout, sound. If some are seeds" in told


@only_format(5)
@pytest.mark.usefixtures("faults")
def test_what_is_outdated_is_not_extended_and_its_message_makes_it_again(cli):
    follow(cli, cli("ingest", "--run", "seed1", "--dataset", "braces").stderr, "To add it again")
    for name in ("attractors", "latin2", "spaces"):
        follow(cli, cli("sql", f"from items where dataset = '{name}'").stderr, "To add it again")
    for run in ("dropout", "sound"):
        follow(cli, cli.error("ingest", "--run", run), "To score it again")
    assert "is outdated" not in cli("status").output
    margins = "select distinct margin from predictions where condition = 'none' and text like 'Dogs next door b%'"
    assert (
        len(
            cli.rows(
                "sql",
                f"select distinct round(margin, 3) from ({margins} and run in ('dropout', 'sound'))",
            )
        )
        == 1
    )


@only_format(10)
@pytest.mark.usefixtures("faults")
def test_a_run_whose_16_bits_erred_too_much_is_outdated_and_is_scored_again_in_float32(cli):
    assert re.findall(r"The run (\w+) is outdated", cli("status").output) == ["sensitive"]
    assert cli.rows("sql", "select count(*) as n from predictions where run = 'sensitive'") == [
        {"n": 20}
    ]
    follow(cli, cli.error("ingest", "--run", "sensitive"), "To score it again")
    runs = (
        Warehouse("agreebase.duckdb")
        .query("select run, dtype, outdated from runs order by run")
        .rows()
    )
    assert runs == [("calm", "bfloat16", None), ("sensitive", "float32", None)]


@only_format(10)
@pytest.mark.usefixtures("faults")
def test_stored_stimuli_give_the_corrected_figures_at_once_or_name_their_command(cli):
    warehouse = Warehouse("stimuli.duckdb")
    assert (
        "In the dataset frames, stimuli with the same frame now count as one frame."
        in warehouse.notes
    )
    sliced = slice_accuracy(warehouse, runs=["calm"], datasets=["frames", "mixed"])
    expected = [(None, "target", 10, 5), ("number", "sentence", 1, 1), (None, "sentence", 1, 1)]
    assert sliced["feature", "score", "n", "n_frames"].rows() == expected
    assert set(warehouse.query("mask_effects")["dataset"]) == {"frames", "trees"}

    def told():
        return cli("status", "--db", "stimuli.duckdb").stderr

    for name in ("bare", "partial"):
        asked = cli("sql", f"from items where dataset = '{name}'", "--db", "stimuli.duckdb")
        follow(cli, asked.stderr, "To add it again")
    follow(cli, told(), "To score those")
    groups = warehouse.query(
        "select controller_group from items where dataset in ('bare', 'partial') order by dataset"
    )
    assert groups.to_series().to_list() == [[3, 4], [3, 4, 5]]
    assert warehouse.query(
        "select score, count(margin) from unmasked where run = 'bert' group by 1"
    ).rows() == [("sentence", 6)]
