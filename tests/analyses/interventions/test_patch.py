"""Twins are found, and stored patches equal what plain hooks give."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from tokenizers import Tokenizer

from agreebase.analyses import intervene
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.arrays import Ragged
from agreebase.ingest.scoring.batches import Donors, Patch
from agreebase.ingest.scoring.scorer import Scorer

from support import slow, slow_masked
from support.causal import backend_and_reference
from support.plain_hooks import PlainHooks
from support.tasks import Variant, batch_of, stored_task, task_of

ROOT = Path(__file__).parents[3]


def twins_of(warehouse):
    return warehouse.query(
        "with texts as (from items join sentences using (sentence_id)) "
        "select one.text, other.text from texts as one "
        "join texts as other on one.twin_id = other.item_id and other.twin_id = one.item_id "
        "where one.item_id < other.item_id order by one.item_id"
    ).rows()


def test_generated_twins_differ_only_in_what_agrees(warehouse):
    add(warehouse, generate("twins.conllu", 200, twins=True))
    add(warehouse, generate("alone.conllu", 40))
    assert len(twins_of(warehouse)) == 100
    changed = warehouse.query(
        "select one.upos, one.role, "
        "one.lemma = other.lemma and one.number != other.number as is_inflected "
        "from items join item_tokens as one using (item_id) "
        "join item_tokens as other on other.item_id = twin_id and one.position = other.position "
        "where one.feats != other.feats"
    )
    assert changed["is_inflected"].all()
    assert set(changed.filter(pl.col("role").is_null())["upos"]) == {"DET", "ADJ", "AUX"}


@pytest.mark.parametrize("is_marked", [True, False])
def test_in_a_frame_the_twin_keeps_the_other_noun(warehouse, is_marked):
    rows = pl.read_csv(ROOT / "examples/attraction/stimuli.csv").head(8)
    rows = rows.filter((pl.col("frame") == 1) | (pl.col("attractor") == "match"))
    if not is_marked:
        rows = rows.with_columns(pl.col("sentence").str.replace_all(r"\[|\]|:attractor", ""))
    add(warehouse, rows)
    assert twins_of(warehouse) == []
    add(warehouse, rows, within="frame")
    nouns = [re.findall(r"ladders?|sheds?", " ".join(pair)) for pair in twins_of(warehouse)]
    assert nouns == [["ladder", "shed", "ladders", "shed"], ["ladder", "sheds", "ladders", "sheds"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "tokenizer"),
    [
        ("gpt2", "bytes"),
        pytest.param("llama", "bytes", marks=pytest.mark.thorough),
        ("bert", "lowercase"),
    ],
)
def test_stored_patches_equal_plain_hooks(warehouse, model_folder, architecture, tokenizer):
    add(warehouse, generate("twins.conllu", 12, twins=True))
    with warehouse.write() as connection:
        connection.execute("update items set twin_id = null where item_id > 6")
    folder = model_folder(architecture, tokenizer)
    is_masked = architecture == "bert"
    ingest(warehouse, folder, conditions="none", layers="none", pll="none" if is_masked else None)
    assert intervene(warehouse, "patch", shard_size=40)["patch"][0].n_scores
    rows = warehouse.query(
        "select interventions.*, role, items.twin_id, donor.value as donor_value "
        "from interventions join item_tokens using (item_id, position) join items using (item_id) "
        "join items as donor on donor.item_id = donor_id order by hash(item_id, intervention)"
    )
    assert ((rows["value"] == rows["donor_value"]) == (rows["method"] == "same_value")).all()
    assert (rows["twin_id"].is_not_null() == (rows["donor_kind"] == "twin")).all()
    donor_margins = rows.group_by("item_id").agg(n=pl.col("donor_margin").round(2).n_unique())
    assert donor_margins["n"].max() == 1

    reference = (slow_masked.SlowMasked if is_masked else slow.Slow).load(folder)
    roles = warehouse.query("from item_tokens where role is not null")
    with warehouse.unchanging():
        tasks = {item_id: stored_task(warehouse, item_id) for item_id in range(1, 13)}
    is_twin = pl.col("donor_id") == pl.col("twin_id")
    for row in rows.filter(is_twin | pl.col("role").is_not_null()).head(40).to_dicts():
        position = donor_position = row["position"]
        if row["donor_id"] != row["twin_id"]:
            same_role = roles.filter(item_id=row["donor_id"], role=row["role"])
            donor_position = same_role["position"].item()
        margin, donor_margin = PlainHooks(reference, row["first_layer"]).margins(
            tasks[row["item_id"]], position, tasks[row["donor_id"]], donor_position
        )
        assert row["margin"] == pytest.approx(margin, abs=5e-4), row
        if row["method"] == "other_value":
            assert row["donor_margin"] == pytest.approx(donor_margin, abs=5e-4)

    by_twins = {"method": "other_value", "donor_kind": "twin"}
    by_item = rows.filter(role="controller", first_layer=1, **by_twins)
    whole_effect = (by_item["donor_margin"] - by_item["baseline_margin"]).mean()
    found = warehouse.query("swap_effects").filter(slot="controller", layer=1, **by_twins)
    recovery = (found["mean_effect"] / found["donor_effect"]).item()
    assert recovery == pytest.approx(by_item["effect"].mean() / whole_effect)
    assert intervene(warehouse, "patch")["patch"][0].n_scores == 0


@pytest.mark.slow
def test_patching_all_before_the_target_at_layer_0_gives_minus_the_twins_margin(warehouse):
    add(warehouse, generate("twins.conllu", 60, twins=True))
    ingest(warehouse, conditions="none", layers="none")
    intervene(warehouse, "patch", where="true", layer=0)
    rows = warehouse.query(
        "select patched.margin, -twin.margin, donor_margin, recovery from interventions as patched "
        "join unmasked as twin on twin.item_id = donor_id where method = 'other_value'"
    )
    margins, expected, donor_margins, recoveries = rows.to_numpy().T
    assert donor_margins == pytest.approx(expected, abs=1e-4)
    # The others have words of unequal numbers of pieces.
    is_whole = np.isclose(margins, expected, atol=1e-4)
    tokenizer = Tokenizer.from_file(str(ROOT / "ingest/models/french-small/tokenizer.json"))
    n_pairs_of_one_length = sum(
        len(tokenizer.encode(one)) == len(tokenizer.encode(other))
        for one, other in twins_of(warehouse)
    )
    assert is_whole.sum() >= 2 * n_pairs_of_one_length > 20
    assert recoveries[is_whole] == pytest.approx(1, abs=1e-3)


def test_patching_with_itself_or_after_the_target_changes_nothing():
    backend, reference = backend_and_reference("llama", "sdpa")
    direction = torch.nn.functional.normalize(torch.ones(backend.facts.width), dim=0)
    variants = [
        Variant("with itself", [1, 2, 3, 4, 5], edit=Patch(1, 1)),
        Variant("after the target", [7, 8], edit=Patch(1)),
        Variant("along a direction", [2], edit=Patch(1, 0, direction.numpy())),
    ]
    item = task_of("Les amis que j'ai {vus|vu} sont là.", variants=variants)
    donor = task_of("Un chien que j'ai {vus|vu} est parti.")
    positions = Ragged.of([range(1, 10), range(1, 10)])
    donors = Donors(np.array([0, 0]), np.array([0, 1]), batch_of([donor, item]).items, positions)
    margins = Scorer(backend).score(replace(batch_of([item]), donors=donors)).scores.margin
    assert margins[:2] == pytest.approx(reference.margin(item), abs=1e-4)
    expected, _ = PlainHooks(reference, 1, direction).margins(item, 2, donor, 2)
    assert margins[2] == pytest.approx(expected, abs=1e-4)
    assert abs(margins[2] - margins[0]) > 1e-3
