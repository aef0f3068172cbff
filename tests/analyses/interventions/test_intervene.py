"""What all experiments share: their checks, their resuming, and the way to add one."""

import shutil
import subprocess
import sys
from typing import get_args

import pytest

from agreebase import Warehouse
from agreebase.analyses import find_studies, intervene
from agreebase.analyses.interventions.registry import (
    EXPERIMENTS,
    check_experiment,
    needs_stored_layer,
)
from agreebase.analyses.needs import StudyItems, check_masks
from agreebase.ingest import add, generate, ingest
from agreebase.requests import ExperimentName
from agreebase.runs import stored_runs

from support.diagnostics import Listener, refused
from support.warehouses import made_once


@pytest.fixture
def scored(tmp_path_factory, tmp_path, model_folder):
    """A copy of a study of 60 items, which is enough for each experiment. Layer 1 is stored."""

    def make(folder):
        warehouse = Warehouse(folder / "agreebase.duckdb", create=True)
        add(warehouse, generate(folder / "sixty.conllu", 60))
        ingest(
            warehouse,
            shutil.copytree(model_folder(), folder / "llama"),
            conditions="none",
            layers="1,3",
        )

    shutil.copytree(made_once(tmp_path_factory, "scored", make), tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")


def changed(warehouse, sql):
    """Change a warehouse, and return the items of its study."""
    with warehouse.write() as connection:
        connection.execute(sql)
    (study,) = find_studies(warehouse)
    return StudyItems(warehouse, stored_runs(warehouse)[study.run], study)


def test_each_name_has_one_experiment():
    assert tuple(EXPERIMENTS) == get_args(ExperimentName)
    assert [name for name in EXPERIMENTS if needs_stored_layer(name)] == ["erase"]


@pytest.mark.slow
def test_importing_the_experiments_imports_no_heavy_library():
    script = (
        "import sys, agreebase.analyses.interventions.intervene; "
        "assert not {'torch', 'sklearn', 'concept_erasure'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("items set value = value", {}),
        (
            "items set value = 'Sing', wrong_value = 'Plur'",
            dict.fromkeys(["erase", "patch", "direction"], "one-value"),
        ),
        ("items set value = null", dict.fromkeys(["erase", "patch", "direction"], "no-value")),
        ("items set cluster_id = 1", dict.fromkeys(["erase", "direction"], "too-few-items")),
        (
            "items set needs_suffix = true, is_cue_first = false",
            dict.fromkeys(["masks", *EXPERIMENTS], "needs-suffix"),
        ),
        (
            "items set controller_position = null, controller_group = null, "
            "relativizer_position = null",
            dict.fromkeys(["layers", "heads", "erase", "direction"], "no-controller"),
        ),
        (
            "agreebase_run_details set takes_scopes = false",
            dict.fromkeys(["layers", "heads"], "cannot-mask"),
        ),
    ],
)
def test_the_checks_say_what_a_study_lacks(scored, change, expected):
    items = changed(scored, f"update {change}")
    obstacles = {name: check_experiment(items, name) for name in EXPERIMENTS}
    obstacles["masks"] = check_masks(items)
    assert {name: found.code for name, found in obstacles.items() if found} == expected


@pytest.mark.parametrize(
    ("experiment", "options", "code"),
    [
        ("erase", {"layer": 3, "where": "role = 'controller'"}, "no-effect"),
        ("erase", {"where": "region = 'suffix'"}, "no-effect"),
        ("erase", {"layer": 2}, "no-activations"),
        ("layers", {"conditions": "none"}, "no-effect"),
        ("words", {"layer": 2}, "option-of-another-experiment"),
        ("patch", {"layer": 4}, "unknown-layer"),
        ("direction", {"layer": 3}, "unknown-layer"),
        ("direction", {"where": "region = 'suffix'"}, "no-words"),
    ],
)
def test_a_choice_that_can_have_no_effect_is_refused(scored, experiment, options, code):
    with refused(code):
        intervene(scored, experiment, **options)


def test_a_model_that_takes_no_masks_stops_the_call_with_what_its_test_found(scored):
    changed(scored, "update agreebase_run_details set takes_masks = false, why_no_masks = 'a leak'")
    with refused("cannot-mask") as raised:
        intervene(scored, ["words", "patch"])
    assert "a leak" in str(raised.value)
    assert scored.query("from interventions").is_empty()


@pytest.mark.slow
def test_a_refused_study_is_an_error_only_if_no_other_can_be_run(scored):
    changed(scored, "update items set value = 'Sing', wrong_value = 'Plur'")
    with refused("one-value"):
        intervene(scored, "patch")
    add(scored, generate("twins.conllu", 4, twins=True))
    ingest(scored, run="llama", conditions="none", layers="none", datasets="twins")
    listener = Listener()
    outcomes = intervene(scored, "patch", layer=1, progress=listener)
    assert [outcome.study.dataset for outcome in outcomes["patch"]] == ["twins"]
    assert listener.codes == ["one-value"]
    assert listener.notes[0].about.dataset == "sixty"


def test_a_study_without_targets_is_left_out(scored):
    changed(scored, "update items set needs_suffix = true, is_cue_first = false")
    listener = Listener()
    assert intervene(scored, "words", progress=listener) == {"words": []}
    assert listener.codes == ["needs-suffix"]


def test_a_study_with_nothing_to_hide_is_told_of_and_its_items_are_skipped(scored):
    items = changed(scored, "update items set relativizer_position = null")
    listener = Listener()
    outcomes = intervene(scored, "layers", conditions="mask_relativizer", progress=listener)
    assert listener.codes == ["nothing-to-hide"]
    assert outcomes["layers"][0].skipped
    assert check_experiment(items, "layers").code == "all-skipped"


def test_experiments_resume_and_each_shows_its_table(studied):
    outcomes = intervene(studied, ["words", "layers", "heads", "erase"], limit=30)
    outcomes |= intervene(studied, "patch", limit=12)
    for name, (outcome,) in outcomes.items():
        assert outcome.n_scores == 0
        assert len(EXPERIMENTS[name].table(studied, outcome.study))
