import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from agreebase import AgreebaseError
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.jobs.ingest import choose_layers
from agreebase.ingest.scoring.causal.backend import CausalBackend

from support import slow, tiny, trees
from support.diagnostics import refused
from support.tasks import stored_task


@pytest.mark.slow
def test_each_condition_hides_the_designs_words(warehouse, model_folder, tmp_path):
    (tmp_path / "a.conllu").write_text(trees.conllu(trees.FRIENDS))
    add(warehouse, tmp_path / "a.conllu")
    ingest(warehouse, model_folder(), masks={"determiners": "upos = 'DET' -- articles too"})
    drawn = (
        warehouse.query("select position from item_tokens where random_rank <= 2")
        .to_series()
        .to_list()
    )
    hidden = {
        "none": [],
        "mask_others": [4, 5, 6, 8, 9],
        "mask_controller": [1, 2, 3],
        "mask_relativizer": [7],
        "mask_both": [1, 2, 3, 7],
        "mask_attractors": [6, 9],
        "mask_random": drawn,
        "determiners": [1, 5, 8],
    }
    assert len(drawn) == 2
    assert set(drawn) < set(hidden["mask_others"])
    reference = slow.Slow.load(model_folder())
    task = stored_task(warehouse, 1)
    found = {
        name: (n, margin)
        for name, n, margin in warehouse.query(
            "select condition, n_hidden, margin from predictions"
        ).rows()
    }
    assert found == {
        name: (len(words), pytest.approx(reference.margin(task, words), abs=3e-4))
        for name, words in hidden.items()
    }


def test_a_mask_that_cannot_apply_gives_no_row_and_a_reason(warehouse, model_folder, tmp_path):
    lines = [
        "id,sentence",
        "far,The [keys] to it {are|is} here",
        "near,The [keys] {are|is} here",
        "bare,The keys to it {are|is} here",
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    add(warehouse, tmp_path / "a.csv")
    ingest(warehouse, model_folder(), masks={"nouns": "upos = 'NOUN'"})
    skipped = {
        (a, b): reason
        for a, b, reason in warehouse.query(
            "select source_id, condition, reason from skipped"
        ).rows()
    }
    assert (
        skipped["far", "mask_relativizer"]
        == skipped["far", "mask_both"]
        == "the item has no relativizer"
    )
    assert skipped["far", "nouns"] == "the words' upos is not known"
    assert skipped["far", "mask_attractors"] == "the attractors are not known"
    assert skipped["bare", "mask_others"] == "the item has no controller"
    assert "word before the target" in skipped["near", "mask_controller"]
    scored = {
        (a, b): rest
        for a, b, *rest in warehouse.query(
            "select source_id, condition, n_hidden, target_margin from predictions"
        ).rows()
    }
    assert len(scored) + len(skipped) == len(scored.keys() | skipped.keys()) == 3 * 8
    assert scored["near", "mask_others"] == scored["near", "none"]
    assert scored["far", "mask_others"][0] == 1
    assert warehouse.query("table2").filter(attractors="all")["n"].to_list() == [2, 2, 1], (
        "each on its own fair targets"
    )


@pytest.mark.slow
def test_stored_vectors_follow_the_rows_of_any_query(filled, model_folder):
    ingest(filled, model_folder(), layers="all", shard_size=5)
    words = filled.query(
        "select * from item_tokens where upos in ('NOUN', 'DET') order by form, item_id desc"
    )
    reference = slow.Slow.load(model_folder())
    tasks = {item_id: stored_task(filled, item_id) for item_id in set(words["item_id"])}
    plain = {item_id: reference.vectors(task.text, task.spans) for item_id, task in tasks.items()}
    for layer in range(4):
        expected = [
            plain[item_id][layer][position - 1]
            for item_id, position in words.select("item_id", "position").rows()
        ]
        np.testing.assert_allclose(
            filled.activations(words, layer=layer), expected, rtol=2e-3, atol=1e-3
        )
    with pytest.raises(AgreebaseError, match="1 of 1 words have no stored vector"):
        filled.activations("select 1 as sentence_id, 999 as position")


@pytest.mark.slow
def test_a_later_ingest_computes_only_what_is_missing(filled, model_folder, monkeypatch):
    asked = []
    prepare = CausalBackend.prepare

    def spy(backend, batch):
        for row, item_id in enumerate(batch.items.item_id):
            names = (
                batch.treatments[at].name
                for at in batch.variants.treatment[batch.variants.item == row]
            )
            asked.append((item_id, tuple(names), tuple(batch.layers)))
        return prepare(backend, batch)

    monkeypatch.setattr(CausalBackend, "prepare", spy)
    ingest(filled, model_folder(), limit=10, conditions="none", layers="0")
    asked.clear()
    ingest(filled, run="llama", conditions="none,mask_both", layers="0,2")
    assert sorted(asked) == [
        (n, ("mask_both",), (2,)) if n <= 10 else (n, ("none", "mask_both"), (0, 2))
        for n in range(1, 25)
    ]
    monkeypatch.setattr(CausalBackend, "load", None)
    assert ingest(filled, model_folder(), conditions="mask_both", layers="2").n_items == 0
    assert (
        filled.query("select count(*) from activation_refs").item()
        == 2 * filled.query("select count(*) from tokens").item()
    )


@pytest.mark.slow
def test_a_sentence_with_two_items_is_stored_once(filled, model_folder, tmp_path):
    add(filled, tmp_path / "small.conllu", feature="gender")
    ingest(filled, model_folder(), layers="last", shard_size=1, conditions="none")
    assert filled.query("select count(*) from predictions").item() == 48
    assert (
        filled.query("select count(*) from activation_refs").item()
        == filled.query("select count(*) from tokens").item()
    )


def test_changed_weights_are_another_run(filled, tmp_path):
    for seed in (0, 1):
        tiny.save(tmp_path / "mine", seed=seed)
        ingest(filled, tmp_path / "mine", conditions="none", layers="none")
    runs = filled.query(
        "select run, sum(margin) as total from predictions group by run order by run"
    )
    assert runs["run"].str.len_chars().to_list() == [4, 13]
    assert runs["total"].n_unique() == 2
    with refused("run-of-other-weights"):
        ingest(filled, tmp_path / "mine", run="mine")


def test_bloom_scores_none_and_names_the_masks_that_it_refuses(filled, model_folder, cli):
    assert (
        cli.refusal("ingest", "--model", model_folder("bloom"), "--conditions", "mask_both")
        == "cannot-mask"
    )
    assert "cannot-mask" in cli("ingest", "--model", model_folder("bloom")).codes
    assert filled.query("select distinct condition from predictions").item() == "none"
    assert "(bloom) cannot take" in cli.error("intervene", "words")


def test_a_repositorys_code_is_not_run_unasked(filled, model_folder, tmp_path, cli):
    folder = shutil.copytree(model_folder(), tmp_path / "custom")
    config = json.loads((folder / "config.json").read_text())
    config |= {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("open('planted', 'w')")
    assert "--trust-remote-code" in cli.error("ingest", "--model", folder)
    assert not (tmp_path / "planted").exists()


def test_missing_weights_are_refused_not_drawn_at_random(filled, model_folder, tmp_path, cli):
    folder = shutil.copytree(model_folder(), tmp_path / "deeper")
    (folder / "config.json").write_text(
        (folder / "config.json")
        .read_text()
        .replace('"num_hidden_layers": 3', '"num_hidden_layers": 4')
    )
    assert "lacks weights" in cli.error("ingest", "--model", folder)


def test_activations_that_will_not_fit_are_refused(filled, model_folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=47_000_000))
    with refused("no-disk-space") as raised:
        ingest(filled, model_folder())
    assert re.findall(r"([\d.]+) MB", str(raised.value))[1:] == ["64", "47.0", "18"]
    assert ingest(filled, model_folder(), layers="none").n_items == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mask", "mask_both=true"], "already means"),
        (["--mask", "x=colour = 'red'"], "not a predicate over item_tokens"),
        (["--mask", "x=position"], "true or false"),
        (["--mask", "x=true); drop table items; select (1"], "not a SQL expression"),
        (["--mask", "x=true) or (true"], "not a SQL expression"),
        (["--mask", "true"], "NAME=PREDICATE"),
        (["--conditions", "mask_all"], "no condition 'mask_all'"),
        (["--layers", "9"], "no layer 9"),
        (["--layers", "some"], "--layers takes"),
        (["--device", "abacus"], "Unknown device"),
        (["--dataset", "other"], "There is: small"),
        (["--model", "./nowhere"], "no model folder"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(filled, model_folder, cli, options, message):
    assert message in cli.error("ingest", "--model", model_folder(), *options)
    assert filled.query("select * from runs").is_empty()


@pytest.mark.slow
def test_a_stored_mask_keeps_its_meaning(filled, model_folder, cli, tmp_path):
    cli(
        "ingest",
        "--model",
        model_folder(),
        "--conditions",
        "none",
        "--mask",
        "nouns=upos = 'NOUN'",
        "--layers",
        "none",
    )
    assert "already means" in cli.error("ingest", "--run", "llama", "--mask", "nouns=upos = 'DET'")
    add(filled, generate(tmp_path / "more.conllu", 3, seed=1))
    assert (
        "3 new predictions"
        in cli("ingest", "--run", "llama", "--conditions", "nouns", "--layers", "none").stdout
    )


def test_default_layers_are_five_with_the_first_and_the_last():
    assert choose_layers(None, 16) == (0, 4, 8, 12, 16)
    assert choose_layers(None, 2) == (0, 1, 2)


def test_the_french_model_is_no_default_for_english(warehouse, tmp_path, cli):
    (tmp_path / "a.csv").write_text("good,bad\nThe keys are here,The keys is here\n")
    cli("add", "a.csv")
    assert cli.refusal("ingest") == "not-french"
