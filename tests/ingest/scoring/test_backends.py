"""A new kind of model needs its back end alone: ingest, probes and interventions then work."""

from pathlib import Path

import numpy as np
import pytest

from agreebase import AgreebaseError
from agreebase.analyses import intervene, probe
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.arrays import strings
from agreebase.ingest.models.facts import Abilities, ModelFacts
from agreebase.ingest.scoring import registry
from agreebase.ingest.scoring.backend import Backend
from agreebase.ingest.scoring.batches import ItemOutcomes, Result, Scores, VectorRows
from agreebase.integrity import check

from support import trees
from support.diagnostics import refused


class Counting(Backend):
    """It shares no code with the other back ends, and its margin is the number of words hidden.

    A word's vector is its item, its position, and whether the item's wrong form is a plural.
    """

    facts = ModelFacts(
        kind="counting",
        architecture="abacus",
        device="cpu",
        n_layers=1,
        n_heads=None,
        width=3,
        n_parameters=1,
        pieces_in_a_pass=1,
        abilities=Abilities(takes_masks=True),
        has_item_vectors=True,
        last_editable_layer=1,
        settings={},
        versions={},
    )

    @classmethod
    def reads(cls, files):
        return True

    @classmethod
    def load(cls, files, dtype, resources):
        return cls()

    def prepare(self, batch):
        return batch

    def start(self, batch, dtype):
        words, vectors = self._vectors(batch)
        result = Result(self._scores(batch.variants), self._outcomes(batch.items), words, vectors)
        return lambda: result

    def _scores(self, variants):
        zeros = np.zeros(len(variants))
        return Scores(
            reason=strings([""] * len(variants)),
            logp_correct=variants.words.lengths.astype(float),
            logp_wrong=zeros,
            logp_end_correct=zeros,
            logp_end_wrong=zeros,
            sentence_margin=np.full(len(variants), np.nan),
            baseline_margin=zeros,
            is_rescored=np.zeros(len(variants), bool),
        )

    def _outcomes(self, items):
        zeros = np.zeros(len(items), int)
        return ItemOutcomes(strings([""] * len(items)), zeros, zeros, zeros, zeros.astype(bool))

    def _vectors(self, batch):
        items = batch.items
        item = items.word_starts.rows
        words = VectorRows(
            items.sentence_id[item], items.word_starts.places + 1, items.item_id[item]
        )
        is_plural = np.array([form.endswith("s") for form in items.wrong_form])
        matrix = np.stack([words.item_id, words.position, is_plural[item]], axis=1)
        if not batch.layers:
            words = words[np.zeros(len(words), bool)]
        return words, dict.fromkeys(batch.layers, matrix.astype(np.float32))


@pytest.fixture(autouse=True)
def _only_counting(monkeypatch):
    monkeypatch.setattr(registry, "BACKENDS", [Counting])


@pytest.mark.slow
def test_a_back_end_with_a_vector_for_each_item_plugs_in(warehouse, model_folder):
    Path("one.conllu").write_text(trees.conllu(trees.FRIENDS))
    for feature in ("number", "gender"):
        add(warehouse, "one.conllu", language="fr", feature=feature)
    for limit in (1, 2):
        assert ingest(warehouse, model_folder(), layers="last", limit=limit).n_items == 1
    assert warehouse.query("select kind from runs").item() == "counting"
    assert warehouse.query(
        "select bool_and(margin = n_hidden) and max(margin) > 1 from predictions"
    ).item()
    words = warehouse.query(
        "select item_id, position, sentence_id from item_tokens order by random()"
    )
    expected = words.select("item_id", "position").to_numpy()
    np.testing.assert_array_equal(warehouse.activations(words)[:, :2], expected)
    with pytest.raises(AgreebaseError, match="item_id"):
        warehouse.activations(words.drop("item_id"))
    assert check(warehouse).is_empty()


@pytest.mark.slow
def test_a_new_back_end_is_probed_and_intervened_on(warehouse, model_folder):
    add(warehouse, generate("twins.conllu", 80, twins=True))
    ingest(warehouse, model_folder(), layers="last", conditions="none")

    probe(warehouse, "regions")
    accuracies = warehouse.query("select accuracy from probe_summaries where subset = 'all'")
    assert accuracies["accuracy"].min() == 1, "every word's vector gives its item's number away"

    intervene(warehouse, "words", limit=5)
    effects = warehouse.query("select item_id, effect from interventions")
    assert effects["item_id"].n_unique() == 5
    assert set(effects["effect"]) == {1}, "each intervention hides one word"


def test_a_back_end_need_not_train_directions():
    with refused("no-gradient"):
        Counting().search_direction([], "float32", 1, print)
