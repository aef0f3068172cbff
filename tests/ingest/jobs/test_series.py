"""Checkpoints and seeds: their runs, their families and their learning curve."""

import gc
import json
import shutil
from pathlib import Path

import pytest
from transformers import PreTrainedModel

from agreebase.ingest import add, ingest
from agreebase.ingest.jobs.series import members_of
from agreebase.ingest.models import hub
from agreebase.ingest.models.files import Repository
from agreebase.ingest.models.spec import ModelSpec
from agreebase.ingest.scoring import registry
from agreebase.progress import SILENT
from agreebase.reports import charts

from support import tiny
from support.diagnostics import refused

FAST = {"layers": "none", "conditions": "none", "limit": 1}


def labels(warehouse):
    return warehouse.query("select run, family, step from runs order by created_at").rows()


@pytest.mark.thorough
def test_a_folder_of_checkpoints_is_one_family_with_one_model_in_memory(filled, monkeypatch):
    for step in (100, 20):
        tiny.save(Path(f"a/out/checkpoint-{step}"), seed=step)
    shutil.copytree("a/out/checkpoint-20", "a/out/checkpoint-21")
    for path in Path("a/out/checkpoint-100").glob("tokenizer*"):
        path.rename(f"a/out/{path.name}")
    n_alive = []
    load = registry.load_backend

    def counting(*args):
        n_alive.append(sum(issubclass(type(alive), PreTrainedModel) for alive in gc.get_objects()))
        return load(*args)

    gc.collect()
    monkeypatch.setattr(registry, "load_backend", counting)
    done = ingest(filled, "a/out", **FAST)
    assert [counts.n_items for counts in done.by_run] == [1, 1, 1]
    assert done.n_items == 3
    assert len(set(n_alive)) == 1
    monkeypatch.setattr(registry, "load_backend", load)
    assert labels(filled) == [(f"out@step{step}", "out", step) for step in (20, 21, 100)]
    assert ingest(filled, "a/out/checkpoint-*", **FAST).n_items == 0
    ingest(filled, "a/out", run="mine", **FAST)
    assert labels(filled)[3:] == [(f"mine@step{step}", "mine", step) for step in (20, 21, 100)]
    tiny.save(Path("b/out/checkpoint-20"), seed=5)
    ingest(filled, "b/out", **FAST)
    assert labels(filled)[-1][1] != "out", (
        "another training in a folder of the same name is no seed of this one"
    )


@pytest.mark.slow
def test_revisions_are_one_family_and_no_two_of_them_pass_for_seeds(filled, monkeypatch, cli):
    names = ["step2k", "stage1-step10-tokens4B", "stage2-step10", "main"]
    folders = {name: tiny.save(Path(f"{n:040}"), seed=n) for n, name in enumerate(names)}
    monkeypatch.setattr(
        hub,
        "download",
        lambda name, at, **_: Repository(name, folders[at].resolve(), folders[at].name),
    )
    options = ["--model", "lab/net", "--limit", 1, "--layers", "none"]
    cli("ingest", *options, "--revision", names[0])
    told = cli("ingest", *options, *(word for name in names for word in ("--revision", name)))
    assert [label[1:] for label in labels(filled)] == [
        ("net", 2000),
        ("net", 10),
        ("net@stage2-step10", 10),
        ("net", None),
    ]
    assert "same-seed-and-step" in told.codes
    assert (
        cli.refusal("ingest", *options, "--revision", "main", "--revision", "step2k", "--step", 1)
        == "one-step-for-several-runs"
    )


def test_a_glob_gives_checkpoints_in_order_or_else_models():
    folders = ["a/checkpoint-500", "a/checkpoint-50", "a/checkpoint-7", "a/checkpoint-best"]
    for folder in [*folders, "b/step_2k", "b/step_300", "net[1]", "net2"]:
        Path(folder).mkdir(parents=True)

    def matches(pattern, name=None):
        members = members_of(ModelSpec(pattern), (), name, SILENT)
        return [(member.series or Path(member.spec.name).name, member.step) for member in members]

    assert matches("a/checkpoint-5*") == [("a", 50), ("a", 500)]
    assert matches(str(Path("a/*").resolve())) == [("a", 7), ("a", 50), ("a", 500)]
    assert matches("[ab]/*0") == [("a", 50), ("a", 500), ("b", 300)]
    assert matches("b/step*", "mine") == [("mine", 300), ("mine", 2000)]
    assert matches("net*") == [("net2", None), ("net[1]", None)]
    assert matches("net[1]") == [("net[1]", None)]
    with refused("no-checkpoints"):
        matches("a/checkpoint-9*")
    with refused("one-name-for-several-runs"):
        matches("?/*", "mine")


@pytest.mark.slow
def test_a_broken_checkpoint_stops_no_other_and_a_copied_one_is_named(filled, cli):
    tiny.save(Path("out/checkpoint-1"))
    for step in (2, 3):
        shutil.copytree("out/checkpoint-1", f"out/checkpoint-{step}")
    Path("out/checkpoint-2/model.safetensors").unlink()
    with refused("models-left-out") as raised:
        ingest(filled, "out", **FAST)
    assert "1 of 3" in str(raised.value)
    assert "checkpoint-2" in str(raised.value)
    assert labels(filled) == [("out@step1", "out", 1), ("out@step3", "out", 3)]

    options = ["--limit", 1, "--layers", "none", "--conditions", "none"]
    assert "same-weights" in cli("ingest", "--model", "out/checkpoint-[13]", *options).codes
    assert "same-weights" in cli("sql", "learning_curve").codes
    assert "same-weights" not in cli("slice", "--run", "out@step1").codes


def test_a_step_is_read_from_a_name():
    steps = {
        "step1M": 10**6,
        "step1.5k": 1500,
        "step_1,000": 1000,
        "step20-tokens4B": 20,
        "ckpt_7": 7,
        "chck_1M": 10**6,
        "chck_10M": 10**7,
        "iter_0002000": 2000,
        "step2B": 2 * 10**9,
        "v2": None,
    }
    found = members_of(ModelSpec("lab/net"), list(steps), None, SILENT)
    assert [member.step for member in found] == list(steps.values())


@pytest.mark.slow
def test_seeds_of_one_recipe_share_a_family(filled):
    for name, seed, text in (("one", 1, "x"), ("two", 2, "x"), ("other", 3, "y")):
        folder = tiny.save(Path(name, "checkpoints/checkpoint-5"), seed=seed)
        (folder / "training.json").write_text(
            json.dumps({"preset": {}, "text": text, "seed": seed})
        )
    ingest(filled, [f"{name}/checkpoints" for name in ("one", "two", "other")], **FAST)
    assert labels(filled) == [
        ("one@step5", "one", 5),
        ("two@step5", "one", 5),
        ("other@step5", "other", 5),
    ]


@pytest.mark.slow
def test_the_learning_curve_finds_a_planted_course(warehouse, model_folder):
    """Step 1 prefers the singular, which only looks like attraction. At step 2, a seed has it."""
    cells = [("Sing", 0)] * 12 + [("Sing", 1), ("Plur", 0)] * 2 + [("Plur", 1)] * 4
    rows = (
        f"Les amis {n} {{a|b}},{value},{n_attractors}"
        for n, (value, n_attractors) in enumerate(cells)
    )
    Path("own.csv").write_text("\n".join(["sentence,value,n_attractors", *rows]))
    add(warehouse, "own.csv")
    rules = {("a", 1): "value = 'Sing'", ("a", 2): "n_attractors = 0", ("b", 2): "true"}
    for (seed, step), is_right in rules.items():
        ingest(
            warehouse,
            model_folder(),
            run=f"{seed}{step}",
            family="net",
            step=step,
            **FAST | {"limit": None},
        )
        with warehouse.write() as connection:
            connection.execute(
                f"update scores set logp_correct = if({is_right}, 1, -1), logp_wrong = 0, "
                "logp_end_correct = 0, logp_end_wrong = 0 from items "
                "where scores.item_id = items.item_id and run = ?",
                [f"{seed}{step}"],
            )
    columns = (
        "step",
        "n_runs",
        "mean_accuracy",
        "sd_accuracy",
        "mean_margin",
        "mean_attraction",
        "sd_attraction",
    )
    first, second = warehouse.query("learning_curve").select(columns).rows()
    assert first == pytest.approx((1, 1, 0.7, None, 0.4, 0, None))
    assert second == pytest.approx((2, 2, 0.85, 0.3 / 2**0.5, 0.7, -0.5, 1 / 2**0.5))
    chart = charts.learning_curve(warehouse)
    assert len(warehouse.query(chart.usermeta["sql"])) == 2
    assert "up to 2 seeds" in " ".join(chart.to_dict()["title"]["subtitle"])
