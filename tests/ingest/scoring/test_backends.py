"""A new kind of model needs its back end alone."""

import numpy as np
import pytest

from agreebase import AgreebaseError
from agreebase.ingest import add, ingest
from agreebase.ingest.arrays import strings
from agreebase.ingest.models.facts import Abilities, ModelFacts
from agreebase.ingest.scoring import registry
from agreebase.ingest.scoring.backend import Backend
from agreebase.ingest.scoring.results import ItemOutcomes, Result, Scores, VectorRows
from agreebase.integrity import check

from support import trees


class Counting(Backend):
    """Its margin is the number of words hidden. A word's vector is its item and its position."""

    facts = ModelFacts(
        kind="counting",
        architecture="abacus",
        device="cpu",
        n_layers=1,
        n_heads=None,
        width=2,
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
        items, n, words = batch.items, len(batch.variants), batch.items.word_starts
        zeros, unknown = np.zeros(n), np.full(n, np.nan)
        margins = batch.variants.words.lengths.astype(float)
        scores = Scores(
            strings([""] * n), margins, zeros, zeros, zeros, unknown, zeros, np.zeros(n, bool)
        )
        outcomes = ItemOutcomes(
            strings([""] * len(items)), *np.zeros((3, len(items)), int), np.zeros(len(items), bool)
        )
        rows = VectorRows(
            items.sentence_id[words.rows], words.places + 1, items.item_id[words.rows]
        )
        vectors = np.stack([rows.item_id, rows.position], axis=1).astype(np.float32)
        rows = rows[np.full(len(rows), bool(batch.layers))]
        return lambda: Result(scores, outcomes, rows, dict.fromkeys(batch.layers, vectors))


def test_a_back_end_with_a_vector_for_each_item_plugs_in(
    warehouse, model_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(registry, "BACKENDS", [Counting])
    (tmp_path / "one.conllu").write_text(trees.conllu(trees.FRIENDS))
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
    assert warehouse.activations(words).tolist() == words.drop("sentence_id").to_numpy().tolist()
    with pytest.raises(AgreebaseError, match="Give the words an item_id"):
        warehouse.activations(words.drop("item_id"))
    assert check(warehouse).is_empty()
