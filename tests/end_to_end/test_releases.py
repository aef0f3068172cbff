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
from agreebase.database import schema
from agreebase.exporting import PUBLIC_RELATIONS
from agreebase.ingest import add, ingest
from agreebase.ingest.generator.writing import USUAL_N_ITEMS
from agreebase.integrity import check
from agreebase.job_records import stored_additions, stored_jobs
from agreebase.removal import delete_analyses
from agreebase.requests import IngestRequest, InterveneRequest, ProbeRequest

from support import released
from support.diagnostics import codes
from support.storage import contents, in_duckdb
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
    """A folder with the release's files in `code`, and all that `released.py` made with them."""
    commit = SOURCES["RELEASES"][version]
    if not SOURCES["has_commit"](commit):
        assert not os.environ.get("CI"), "CI must check the promises: fetch the whole history"
        pytest.skip(f"this checkout lacks the commit {commit}")

    def make(folder):
        code = SOURCES["check_out"](commit, folder / "code")
        environment = os.environ | {"PYTHONPATH": f"{code}{os.pathsep}{ROOT / 'tests'}"}
        command = [sys.executable, "-m", "support.released", str(version)]
        subprocess.run(command, cwd=folder, env=environment, check=True)

    return made_once(tmp_path_factory, commit, make)


@pytest.fixture
def unopened(release, tmp_path):
    """The release's study is the default warehouse, and still has its old format."""
    shutil.copytree(release / "study", tmp_path, dirs_exist_ok=True)


@pytest.fixture
def study(unopened):
    return Warehouse()


@pytest.fixture
def faults(release, tmp_path):
    shutil.copytree(release / "faults", tmp_path, dirs_exist_ok=True)


# A release's programs keep working.

DELETED = {
    "agreebase:Warehouse.yielded_views",
    "agreebase.ingest.languages.paradigms:Paradigms.other_number",
}
"""CHANGELOG.md says what to use in their place."""
HARDWARE = "device max_memory workers cluster shard_size"
GATHERED_KEYWORDS = {
    "agreebase.ingest:add": (
        "phenomenon feature language format parser lexicon encoding controllers order columns"
    ),
    "agreebase.ingest:ingest": HARDWARE,
    "agreebase.ingest:score": "device max_memory dtype context pll revision adapter",
    "agreebase.analyses:intervene": HARDWARE,
    "agreebase.reports.charts:word_effects": "by",
}
"""What the released functions took through `**hardware` and `**options`."""


def is_promised(name, code):
    """Return whether programs may use a name: of a class's members, those that a manual shows."""
    member = name.partition(":")[2].partition(".")[2]
    if not member:
        return True
    pages = [code / "README.md", *code.glob("docs/*.md"), *code.glob("examples/**/*.py")]
    shown = re.compile(rf"(\.|def |`){member}\b")
    return name not in DELETED and any(shown.search(page.read_text()) for page in pages)


def assert_takes_the_same_calls(name, old):
    new = released.parameters(name)
    if name == "agreebase.ingest:generate":
        # With no template, no number of items still means this one.
        new[1][2] = repr(USUAL_N_ITEMS)
    positional = [parameter for parameter in old if parameter[1].startswith("POSITIONAL")]
    assert new[: len(positional)] == positional
    new_kinds = {keyword: kind for keyword, kind, _ in new}
    for keyword, kind, default in old:
        if kind != "VAR_KEYWORD":
            assert [keyword, kind, default] in new
        elif kind not in new_kinds.values():
            assert set(GATHERED_KEYWORDS.get(name, "").split()) <= new_kinds.keys()
    for keyword, kind, default in new:
        if default == "required" and not kind.startswith("VAR_"):
            assert [keyword, kind, default] in old


def test_released_functions_take_their_arguments(release, subtests):
    functions, _ = json.loads((release / "surface.json").read_text())
    promised = [name for name in functions if is_promised(name, release / "code")]
    assert "agreebase:Warehouse.query" in promised
    for name in promised:
        # No manual shows this argument of find_caveats.
        old = [parameter for parameter in functions[name] if parameter[0] != "topics"]
        with subtests.test(name):
            assert_takes_the_same_calls(name, old)


def test_released_commands_take_their_flags(release):
    _, old = json.loads((release / "surface.json").read_text())
    new = released.options()
    for flag, choices in old.items():
        assert set(choices) <= set(new[flag] or choices), flag


def test_the_released_manuals_programs_run(release):
    pages = [released.examples(page, "python") for page in sorted(release.glob("code/docs/*.md"))]
    assert any(pages)
    for examples in pages:
        names = {}
        for example in examples:
            exec(example, names)


# What a release stored opens whole.


def test_released_migrations_are_unchanged(release):
    paths = list(release.glob("code/sql/migrations/*.sql"))
    assert paths
    for path in paths:
        assert (ROOT / "sql/migrations" / path.name).read_bytes() == path.read_bytes()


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
    # What the review finds unaffected by a correction takes today's version.
    "files": lambda rows: rows.drop("extraction_version", strict=False),
    "runs": lambda rows: rows.drop("scoring_version", strict=False),
}
CORRECTED_COLUMNS = pl.selectors.matches("^(difference|effect|balanced|ci)_(low|high)$")


def uncorrected(name, rows):
    """Return what must not have changed of a public relation or a named query."""
    if name in CORRECTED:
        rows = CORRECTED[name](rows)
    if name not in PUBLIC_RELATIONS:
        rows = rows.drop(CORRECTED_COLUMNS)
    return in_order(rows.drop("is_stale", strict=False))


def test_a_released_warehouse_gives_the_answers_that_it_gave(release, study, subtests):
    assert codes(study.notes) in ([], ["runs-without-family"])
    with study.unchanging():
        for path in sorted(release.glob("answers/*.parquet")):
            name = path.stem
            old = pl.read_parquet(path)
            new = study.query(f"from {name}" if name in PUBLIC_RELATIONS else name)
            with subtests.test(name):
                assert [column for column in new.columns if column in old.columns] == old.columns
                assert_frame_equal(uncorrected(name, new[old.columns]), uncorrected(name, old))
        for number, query in enumerate(released.example_queries(release / "code")):
            old = pl.read_parquet(release / f"examples/{number}.parquet")
            with subtests.test(query):
                assert_frame_equal(in_order(study.query(query)), in_order(old))
    assert number > 10
    vectors = study.activations(released.WORDS, run="french-small", layer=2)
    assert np.array_equal(vectors, np.load(release / "vectors.npy"))
    assert check(study).is_empty()


def test_recorded_jobs_become_requests(study):
    [addition] = stored_additions(study, ["generated"])
    assert Path(addition.request.files[0]).samefile("generated.conllu")
    requests = [job.request for job in stored_jobs(study, ["french-small"], ["generated"])]
    ingests = [request for request in requests if isinstance(request, IngestRequest)]
    assert any(request.masks == {"mine": "upos = 'NOUN'"} for request in ingests)
    assert any(request.layers == "2,5" for request in ingests)
    probes = [request for request in requests if isinstance(request, ProbeRequest)]
    analyses = {analysis for request in probes for analysis in request.analyses}
    assert analyses == {"regions", "patterns", "layers", "sparse"}
    experiments = [request for request in requests if isinstance(request, InterveneRequest)]
    assert {request.experiments: request.where for request in experiments} == {
        ("words",): None,
        ("layers",): None,
        ("heads",): None,
        ("erase",): "region = 'context'",  # The default of both releases, and no longer ours.
    }


def test_what_a_release_scored_is_not_computed_again(study):
    before = contents(study)
    add(study, "generated.conllu")
    assert ingest(study, layers="2,last", masks={"mine": "upos = 'NOUN'"}).n_items == 0
    assert ingest(study, run="trained-bfloat16", layers="none", limit=50).n_items == 0
    intervene(study, ["words", "layers", "heads"], runs="french-small", limit=8)
    intervene(study, "erase", where="region = 'context'", runs="french-small", limit=8)
    after = contents(study)
    for name in PUBLIC_RELATIONS:
        assert after[name][0][0] == before[name][0][0], name

    # A run in 16 bits goes on, and learns its band.
    assert ingest(study, run="trained-bfloat16", layers="none", limit=100).n_items == 50
    assert study.query("select band from runs where dtype = 'bfloat16'").item() > 0


def test_a_half_scored_run_of_a_released_model_resumes_with_its_waiting_shards(version, release):
    for name in ("half", "whole", "trained"):
        shutil.copytree(release / name, name)
    half = Warehouse("half/agreebase.duckdb")
    manifests = [json.loads(path.read_text()) for path in half.store.root.rglob("shard.json")]
    assert len(manifests) == 2
    if version == 10:  # Format 5's shards do not name their job.
        for manifest in manifests:
            assert IngestRequest.from_json(manifest["job"][2]).limit == 40
    done = ingest(half, "trained", layers="last")
    assert (done.run, done.n_items) == ("trained", 20)
    assert_same("whole", "half")


@pytest.mark.usefixtures("unopened")
def test_a_users_relations_under_the_names_of_our_views_are_renamed():
    in_duckdb(
        "drop view if exists word_scores; create table word_scores as select 7 as mine; "
        "create or replace view table2 as select 8 as mine"
    )
    warehouse = Warehouse()
    assert codes(warehouse.notes).count("name-taken") == 2
    assert "altered-view" not in codes(warehouse.notes)
    assert warehouse.query("from word_scores_yours, table2_yours").rows() == [(7, 8)]
    assert "surprisal" in warehouse.query("from word_scores").columns
    assert warehouse.query("from table2").height > 1


@only_format(10)
@pytest.mark.usefixtures("unopened")
def test_the_skips_of_a_releases_runs_are_kept_and_each_reason_is_stored_once():
    in_duckdb(
        "insert into skipped by name "
        "select run, condition, dataset, item_id, source_id, phenomenon, feature, 'odd' as reason "
        "from runs, items, (values ('a'), ('b')) as masks (condition) where item_id % 2 = 1"
    )
    rows = in_duckdb("from skipped order by all")
    warehouse = Warehouse()
    assert in_duckdb("from skipped order by all") == rows
    stored = warehouse.query("select count(*) from agreebase_item_skips where reason = 'odd'")
    assert stored.item() == len(warehouse.query("from items where item_id % 2 = 1"))
    assert warehouse.query("from agreebase_skips where reason = 'odd'").is_empty()


def staleness(warehouse, relation, key):
    """Return the values of `is_stale` among the rows that have each value of a key."""
    sql = f"select {key}, list(distinct is_stale) from {relation} group by {key}"
    return dict(warehouse.query(sql).rows())


@only_format(5)
@pytest.mark.usefixtures("unopened")
def test_an_experiment_is_stale_if_it_has_no_item_of_the_last_file():
    """Format 5 had no flag. Here the sentences that `words` left alone come in a later file."""
    in_duckdb(
        "insert into files select * replace (2 as file_id, added_at + interval 1 day as added_at) "
        "from files; "
        "update sentences set file_id = 2 where sentence_id not in (select sentence_id "
        "from items inner join intervention_scores using (item_id) where experiment = 'words')"
    )
    current = in_duckdb(
        "select distinct experiment from intervention_scores inner join items using (item_id) "
        "inner join sentences using (sentence_id) where file_id = 2"
    )
    expected = {name: [(name,) not in current] for name in ("words", "layers", "heads", "erase")}
    assert expected["words"] == [True]
    assert [False] in expected.values()
    warehouse = Warehouse()
    assert staleness(warehouse, "interventions", "experiment") == expected
    assert staleness(warehouse, "probe_summaries", "run") == {"french-small": [True]}


@only_format(10)
@pytest.mark.usefixtures("unopened")
def test_what_was_marked_stale_stays_so_and_what_was_current_does():
    in_duckdb("update intervention_scores set is_stale = experiment = 'layers'")
    # Format 12 makes every earlier probe stale, so some are marked as current after that.
    with duckdb.connect("agreebase.duckdb") as connection:
        for number in (11, 12):
            schema.apply_migration(connection, number)
        connection.execute("update items set cluster_id = item_id")
        connection.execute("update probe_analyses set is_stale = analysis = 'regions'")
    warehouse = Warehouse()
    experiments = {"words": [False], "layers": [True], "heads": [False], "erase": [False]}
    assert staleness(warehouse, "interventions", "experiment") == experiments
    analyses = staleness(warehouse, "agreebase_probe_analyses", "analysis")
    assert analyses.pop("regions") == [True]
    assert list(analyses.values()) == [[False]] * 3


@only_format(10)
def test_a_releases_probes_are_stale_until_their_remedy_has_run(study, cli):
    assert not study.query("select bool_or(is_stale) from interventions").item()
    assert study.query("select bool_and(is_stale) from probe_summaries").item()
    with study.write() as connection:  # One kind of probe shows the remedy as well as all four.
        for analysis in ("patterns", "layers", "sparse"):
            delete_analyses(connection, "analysis", analysis)
    cli.follow(cli("status"), "stale-probes")
    probes = study.query("select bool_or(is_stale), count(balanced_low) > 0 from probe_summaries")
    assert probes.row(0) == (False, True)


@pytest.mark.thorough
def test_the_report_of_a_released_warehouse_has_commands_that_make_it_again(study, cli):
    cli("report", "--run", "french-small")
    page = Path("report.html").read_text()
    (commands,) = re.findall(r'<pre id="commands">(.*?)</pre>', page, re.DOTALL)
    Path("study").symlink_to(".")
    for command in html.unescape(commands).splitlines()[:-1]:
        cli(*shlex.split(command)[1:], "--db", "again.duckdb")
    again = Warehouse("again.duckdb")
    for query in (
        # Format 5 scored the control even where it hides all that mask_others hides.
        "select item_id, condition from predictions where run = 'french-small' "
        "and (condition != 'mask_random' or len(random_order) > 2)",
        "select item_id, intervention from interventions where run = 'french-small'",
        "select analysis, layer, count(*) from probe_summaries group by all",
    ):
        ordered = f"{query} order by all"
        assert_frame_equal(again.query(ordered), study.query(ordered))


# What a later correction affects is outdated.


def outdated(warehouse):
    """Return the names of the outdated datasets and runs."""
    names = warehouse.query(
        "select dataset from files where outdated is not null "
        "union all select run from runs where outdated is not null"
    )
    return set(names.to_series())


def told(result, code):
    return [diagnostic for diagnostic in result.diagnostics if diagnostic.code == code]


@only_format(5)
@pytest.mark.usefixtures("faults")
def test_just_what_a_correction_affects_is_flagged_and_its_remedy_makes_it_again(cli):
    status = cli("status")
    warehouse = Warehouse()
    assert outdated(warehouse) == {"attractors", "braces", "latin2", "spaces", "dropout", "sound"}
    assert status.codes.count("outdated-file") == 4
    assert status.codes.count("outdated-run") == 2
    assert "seed1, seed2" in told(status, "seeds-joined")[0]
    assert "dropout, sound" in told(status, "runs-without-family")[0]
    as_stored = warehouse.query("select text from sentences where dataset = 'braces'").item()
    assert "doorbark" in as_stored
    assert "outdated-run" in cli("slice", "--run", "dropout").codes
    unaffected = cli("slice", "--run", "seed1", "--dataset", "sound")
    assert {"outdated-run", "outdated-file"}.isdisjoint(unaffected.codes)

    cli.follow(cli("ingest", "--run", "seed1", "--dataset", "braces"), "outdated-file")
    for _ in range(3):
        cli.follow(cli("status"), "outdated-file")
    for run in ("dropout", "sound"):
        cli.follow(cli("ingest", "--run", run, fails=True), "outdated-run")
    assert not outdated(warehouse)
    margins = warehouse.query(
        "select count(distinct run), count(distinct round(margin, 3)) from unmasked "
        "where text like 'Dogs next door b%' and run in ('dropout', 'sound')"
    )
    assert margins.row(0) == (2, 1)


@only_format(10)
@pytest.mark.usefixtures("faults")
def test_a_run_whose_16_bits_erred_too_much_is_outdated_and_is_scored_again_in_float32(cli):
    assert cli("status").codes.count("outdated-run") == 1
    warehouse = Warehouse()
    assert outdated(warehouse) == {"sensitive"}
    assert warehouse.query("select count(*) from predictions where run = 'sensitive'").item() == 20
    cli.follow(cli("ingest", "--run", "sensitive", fails=True), "outdated-run")
    runs = warehouse.query("select run, dtype, outdated from runs order by run")
    assert runs.rows() == [("calm", "bfloat16", None), ("sensitive", "float32", None)]


@only_format(10)
@pytest.mark.usefixtures("faults")
def test_stored_stimuli_give_the_corrected_figures_at_once_or_have_a_remedy(cli):
    warehouse = Warehouse("stimuli.duckdb")
    assert codes(warehouse.notes) == ["frames-found"]
    sliced = slice_accuracy(warehouse, runs=["calm"], datasets=["frames", "mixed"])
    expected = [(None, "target", 10, 5), ("number", "sentence", 1, 1), (None, "sentence", 1, 1)]
    assert sliced["feature", "score", "n", "n_frames"].rows() == expected
    assert set(warehouse.query("mask_effects")["dataset"]) == {"frames", "trees"}

    assert outdated(warehouse) == {"bare", "partial"}
    for code in ("outdated-file", "outdated-file", "no-sentence-scores"):
        cli.follow(cli("status", "--db", "stimuli.duckdb"), code)
    groups = warehouse.query(
        "select controller_group from items where dataset in ('bare', 'partial') order by dataset"
    )
    assert groups.to_series().to_list() == [[3, 4], [3, 4, 5]]
    scores = warehouse.query(
        "select score, count(margin) from unmasked where run = 'bert' group by 1"
    )
    assert scores.rows() == [("sentence", 6)]


@only_format(10)
@pytest.mark.usefixtures("faults")
def test_a_design_keeps_its_files_column_where_predictions_has_gained_that_name(cli):
    assert "extra.attractor_form: doors - door" in cli("contrast", "--db", "design.duckdb").stdout
