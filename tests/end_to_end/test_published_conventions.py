"""Published values that examples/studies does not have, and a story past the window."""

import math

import polars as pl
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from agreebase.analyses import intervene
from agreebase.ingest import add, ingest

GPT2 = "openai-community/gpt2"
PLAIN = {"layers": "none", "conditions": "none"}

pytestmark = pytest.mark.thorough


def test_finlayson_et_al_patch_one_dimension_of_an_mlp(data, warehouse):
    folder = data / "studies/finlayson"
    tokenizer = AutoTokenizer.from_pretrained(GPT2)

    def of_one_piece(name):
        pairs = map(str.split, (folder / f"wordlists/{name}.txt").read_text().splitlines())
        return [pair for pair in pairs if len(tokenizer.encode(" " + " ".join(pair))) == 2]

    rows = [
        {"prefix": f"The {noun}", "good": verb, "twin": f"The {nouns}", "bad": verbs}
        for noun, nouns in of_one_piece("noun")
        for verb, verbs in of_one_piece("verb")
    ]
    items = pl.DataFrame(rows).with_columns(value=pl.lit("Sing"))
    add(warehouse, items, dataset="finlayson", columns={role: role for role in items.columns})
    ingest(warehouse, GPT2, start_token="none", word_end="none", **PLAIN)
    options = {"component": "mlp-dimension", "where": "role = 'controller'"}
    intervene(warehouse, "patch", layer=12, units=[55, 718], limit=374, **options)
    intervene(warehouse, "patch", layer=11, units=718, limit=374, **options)
    effects = warehouse.query(
        "select avg(exp(-effect)) - 1, count(*) from patches join items using (item_id) "
        "where value = 'Sing' group by layer, unit order by layer, unit"
    )
    assert effects.to_series(1).to_list() == [187] * 3
    assert effects.to_series(0).to_list() == pytest.approx([0.21320, 0.74846, 0.72187], abs=1e-4)

    intervene(warehouse, "patch", layer=12, limit=2, **options)
    ranked = warehouse.query("select unit from attributions where layer = 12 order by rank")
    exact = pl.read_csv(folder / "simple_indirect_gpt2.csv.gz").filter(layer=12)
    exact = exact.sort(pl.col("Effect").abs(), descending=True)
    assert len(set(exact["neuron"][:10]) & set(ranked["unit"][:20])) > 5


def test_kauf_and_ivanova_use_no_start_token(data, warehouse):
    """They publish only counts, so this takes a whole file."""
    add(warehouse, data / "pairs/blimp/distractor_agreement_relational_noun.jsonl")
    ingest(warehouse, GPT2, start_token="none", **PLAIN)
    assert warehouse.query("select count(*) from unmasked where is_correct").item() == 882


@torch.no_grad()
def test_a_story_has_every_words_surprisal_past_the_window(data, warehouse):
    name = "distilbert/distilgpt2"
    add(warehouse, data / "studies/natural-stories/all_stories.tok")
    ingest(warehouse, name, limit=1, **PLAIN)
    words = warehouse.query("select n_pieces, surprisal from word_scores order by position")
    text = warehouse.query("select text from sentences semi join word_scores using (sentence_id)")

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name)
    ids = tokenizer(text.item()).input_ids
    assert 1023 < len(ids) <= 512 + 1023, "it takes two windows"

    def bits(window):
        row = torch.tensor([tokenizer.bos_token_id, *window])
        logp = model(row[None]).logits[0, :-1].log_softmax(-1)
        return -logp.gather(1, row[1:, None])[:, 0] / math.log(2)

    by_piece = torch.cat([bits(ids[:1023]), bits(ids[512:])[511:]])
    expected = [float(word.sum()) for word in by_piece.split(words["n_pieces"].to_list())]
    assert len(expected) == len(text.item().split())
    assert words["surprisal"].to_list() == pytest.approx(expected, abs=1e-3)
