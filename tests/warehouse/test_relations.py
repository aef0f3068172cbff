"""The first query that a researcher would write of each relation gives the right figure."""

import polars as pl
import pytest

from agreebase.analyses import slice_accuracy
from agreebase.ingest import add, ingest

from support.planted import plant


def test_items_describe_their_nouns_as_a_walk_over_the_words_does(filled):
    words = filled.query("from item_tokens order by position")
    items = filled.query("from items").to_dicts()
    assert {item["n_attractors"] for item in items} == {0, 1, 2}
    assert any(item["n_interveners"] > item["n_attractors"] for item in items)
    for item in items:
        sentence = words.filter(item_id=item["item_id"]).to_dicts()
        between = sentence[item["controller_position"] : item["target_position"] - 1]
        assert item["n_interveners"] == sum(word["upos"] in ("NOUN", "PROPN") for word in between)
        assert (item["controller_upos"], item["target_upos"]) == ("NOUN", "VERB")
        attractors = [word for word in between if word["is_attractor"]]
        for column in ("position", "form", "upos", "deprel"):
            assert item[f"attractor_{column}"] == (attractors[-1][column] if attractors else None)
        if attractors:
            assert (
                item["attractor_distance"] == item["target_position"] - attractors[-1]["position"]
            )

    plant(filled, [1] * 24)
    sliced = slice_accuracy(filled, "upos@attractor")
    n_with_attractor = sum(item["n_attractors"] > 0 for item in items)
    assert sliced.drop_nulls("upos@attractor")["n"].sum() == n_with_attractor


def test_untagged_words_leave_the_nouns_unknown(warehouse):
    marked = ["The [key] to the [doors:attractor] {is|are} here.", "The [keys] {are|is} here."]
    add(warehouse, pl.DataFrame({"sentence": marked}))
    rows = warehouse.query(
        "select n_interveners, attractor_form from items order by item_id"
    ).rows()
    assert rows == [(None, "doors"), (0, None)]


def test_both_versions_are_aligned_on_the_target(warehouse, model_folder):
    marked = ["The [keys] {have been|is} lost here.", "The [key] {is|are} lost."]
    add(warehouse, pl.DataFrame({"sentence": marked}))
    ingest(warehouse, model_folder(), surprisal=True, layers="none", conditions="none")
    versions = warehouse.query(
        "select list(form || ' ' || from_target order by position) from item_words "
        "where item_id = 1 and abs(from_target) <= 1 "
        "group by is_grammatical order by is_grammatical"
    )
    assert versions.to_series().to_list() == [
        ["keys -1", "is 0", "lost 1"],
        ["keys -1", "have 0", "been 0", "lost 1"],
    ]
    of_items = warehouse.query("select surprisal from item_words order by 1")
    assert of_items.equals(warehouse.query("select surprisal from word_scores order by 1"))


def test_the_mean_recovery_of_patches_is_the_ratio_of_means(studied):
    natural = studied.query(
        "select layer, avg(recovery), avg(control_effect), count(*) from patches "
        "where role = 'controller' group by all order by all"
    )
    by_hand = studied.query(
        "select first_layer, "
        "sum(effect) filter (not is_control) "
        "/ sum(donor_margin - baseline_margin) filter (not is_control), "
        "avg(effect) filter (is_control), count_if(method = 'other_value') "
        "from interventions join item_tokens using (item_id, position) "
        "where experiment = 'patch' and role = 'controller' group by all order by all"
    )
    assert len(natural) > 2
    assert natural.to_numpy() == pytest.approx(by_hand.to_numpy())


def test_controls_and_groups_of_heads_stand_apart(studied):
    methods = dict(studied.query("select distinct method, is_control from interventions").rows())
    controls = {method for method, is_control in methods.items() if is_control}
    assert controls >= {"same_value", "random_heads", "random_direction"}
    assert not controls & {"other_value", "head", "top_heads", "leace", "word"}
    heads = studied.query("select distinct layer, head from head_masks")
    assert (
        len(heads.drop_nulls())
        == len(heads)
        == studied.query("select n_layers * n_heads from runs").item()
    )


def test_effects_are_sliced_with_each_kind_apart(studied):
    sliced = slice_accuracy(studied, "n_attractors", measure="effect", where="experiment = 'heads'")
    assert set(sliced["method"]) == {"head", "top_heads", "random_heads"}
    by_hand = studied.query(
        "select avg(effect) from head_masks join items using (item_id) "
        "group by layer, head, n_attractors order by layer, head, n_attractors"
    )
    means = sliced.filter(method="head")["mean_effect"]
    assert means.to_list() == pytest.approx(by_hand.to_series().to_list())

    whole = slice_accuracy(studied, measure="effect", where="method = 'leace'")
    named = studied.query("from intervention_effects where method = 'leace'")
    for column in ("n", "mean_effect", "effect_low", "effect_high"):
        assert whole[column].item() == pytest.approx(named[column].item())
