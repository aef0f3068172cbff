"""Masked models in a warehouse."""

from pathlib import Path

import numpy as np
import pytest

from agreebase.analyses import find_caveats, intervene
from agreebase.ingest import add, ingest
from agreebase.integrity import check

from support import trees
from support.slow_masked import SlowMasked
from support.tasks import stored_task


@pytest.mark.slow
def test_the_settings_are_part_of_a_run(filled, model_folder, cli):
    bert = model_folder("bert", "lowercase")
    options = ["--limit", 2, "--layers", "none"]
    for settings in ([], ["--context", "prefix"], ["--pll", "original"], ["--context", "sentence"]):
        cli("ingest", "--model", bert, *settings, *options)
    assert ingest(filled, run="bert-prefix", limit=3, layers="none").n_items == 1
    assert filled.query("select run, kind, context, pll from runs order by run").rows() == [
        ("bert", "masked", "sentence", "word-l2r"),
        ("bert-original", "masked", "sentence", "original"),
        ("bert-prefix", "masked", "prefix", "word-l2r"),
    ]
    margin = filled.query(
        "select margin from predictions "
        "where (run, item_id, condition) = ('bert-prefix', 3, 'none')"
    )
    expected = SlowMasked.load(bert).score(stored_task(filled, 3), context="prefix")
    assert margin.item() == pytest.approx(expected[0] - expected[1], abs=2e-4)
    assert cli.refusal("ingest", "--run", "bert", "--context", "prefix") == "run-of-other-settings"
    assert cli.refusal("ingest", "--model", model_folder(), "--pll", "original") == "not-masked"
    (caveat,) = [caveat for caveat in find_caveats(filled) if caveat.code == "reads-suffix"]
    assert caveat.about.runs == ("bert", "bert-original")


@pytest.mark.slow
def test_a_controller_after_its_target_has_a_margin_and_can_be_masked(warehouse, model_folder):
    Path("pairs.csv").write_text(
        "sentence\nLà {sont|est} pendant la [fête:attractor] [les amis].\n"
    )
    add(warehouse, "pairs.csv")
    bert = model_folder("bert", "lowercase")
    ingest(warehouse, [bert, model_folder()], layers="none", pll="word-l2r")
    margins = dict(
        warehouse.query(
            "select condition, target_margin from predictions where run = 'bert'"
        ).rows()
    )
    assert set(margins) == {"none", "mask_controller", "mask_attractors"}
    expected = SlowMasked.load(bert).score(stored_task(warehouse, 1), [6, 7])
    assert margins["mask_controller"] == pytest.approx(expected[0] - expected[1], abs=2e-4)
    assert warehouse.query(
        "select target_margin, margin = sentence_margin from predictions where run = 'llama'"
    ).row(0) == (None, True)


@pytest.mark.slow
def test_each_item_has_vectors_of_its_own_which_resume_and_are_mended(warehouse, model_folder):
    Path("one.conllu").write_text(trees.conllu(trees.FRIENDS))
    for phenomenon in ("object-participle", "subject-verb"):
        add(warehouse, "one.conllu", language="fr", phenomenon=phenomenon)
    bert = model_folder("bert", "lowercase")
    for limit in (1, None):
        assert ingest(warehouse, bert, layers=[2], limit=limit).n_items
    (
        warehouse.path.parent / warehouse.query("select min(path) from activation_refs").item()
    ).write_bytes(b"")
    assert ingest(warehouse, bert, layers=[2]).n_items == 0
    assert check(warehouse).is_empty()
    reference = SlowMasked.load(bert)
    for item_id in warehouse.query("select item_id from items")["item_id"]:
        words = warehouse.query(
            "from activation_refs where item_id = ? order by position", [item_id]
        )
        expected = reference.vectors(stored_task(warehouse, item_id), 2)
        np.testing.assert_allclose(warehouse.activations(words), expected, atol=5e-3)


def test_words_on_both_sides_of_the_target_are_hidden_in_turn(filled, model_folder):
    bert = model_folder("bert", "lowercase")
    ingest(filled, bert, layers="none", limit=1, conditions="none")
    intervene(filled, "words")
    task = stored_task(filled, 1)
    reference = SlowMasked.load(bert)
    margins = dict(filled.query("select position, margin from interventions").rows())
    others = [position for position in range(1, len(task.spans) + 1) if position != task.target[0]]
    assert margins == pytest.approx(
        {at: -np.diff(reference.score(task, [at]))[0] for at in others}, abs=3e-4
    )
