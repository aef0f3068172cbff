"""What a report says of margins that were planted. Here the wording is the result."""

import re

import pytest

from agreebase.reports import page as report_page
from agreebase.reports import write_report
from agreebase.reports.sections import accuracy

from support.diagnostics import codes
from support.planted import plant


def margins(items, is_right):
    return [1 if is_right(item) else -1 for item in items]


def test_a_preference_for_one_value_is_not_taken_for_attraction(many, items, read_report):
    plant(many, margins(items, lambda item: item["value"] == "Sing" or item["item_id"] % 3 == 0))
    plurals = [item["item_id"] % 3 == 0 for item in items if item["value"] == "Plur"]
    told, _ = read_report(many, "accuracy")
    assert f"right on 100.0% of singulars, but on only {sum(plurals) / len(plurals):.1%} [" in told
    assert "One attractor has no clear effect on accuracy" in told


def test_attraction_is_measured_within_the_values_that_both_groups_have(many, items, read_report):
    def margin(item):
        if item["value"] == "Sing":
            return None if item["n_attractors"] else 1
        return 1 if item["item_id"] % 3 else -1

    plant(many, [margin(item) for item in items])
    told, _ = read_report(many, "accuracy")
    assert re.search(r"One attractor has no clear effect on accuracy \(.*?\) among plurals", told)


def test_a_coin_does_not_beat_the_baseline_of_three_values(many, items, read_report):
    with many.write() as connection:
        connection.execute("update items set value = ['Masc', 'Fem', 'Neut'][1 + item_id % 3]")
    plant(many, margins(items, lambda item: item["item_id"] % 2))
    told, _ = read_report(many, "accuracy")
    assert "within noise of chance" in told
    assert "the other results mean little" in told


@pytest.mark.slow
def test_attraction_that_is_only_in_the_recovered_items_is_shown_to_be_so(
    many, items, read_report, cli
):
    with many.write() as connection:
        connection.execute("update items set is_recovered = n_attractors > 0 and item_id % 3 = 0")
    plant(many, margins(items, lambda item: item["n_attractors"] == 0 or item["item_id"] % 3))
    told, page = read_report(many, "accuracy", "masking")
    assert "One attractor lowers accuracy" in told
    assert "parser's mistakes, it has no clear effect on accuracy (0.0 points" in told
    assert 'id="table-accuracy_by_mask_not_recovered' in page
    assert any("is_recovered" in note for note in cli("slice", "--by", "n_attractors").diagnostics)


def test_a_share_between_two_roundings_reads_the_same_everywhere(many, items, read_report, cli):
    plant(many, margins(items, lambda item: item["item_id"] <= 309))
    _, page = read_report(many, "accuracy")
    shown = re.findall(r"77\.[23]%", page + cli("slice").stdout)
    assert len(shown) > 3
    assert len(set(shown)) == 1


def test_a_run_with_only_masked_scores_has_a_gap(many, monkeypatch):
    monkeypatch.setattr(report_page, "SECTIONS", [accuracy.SECTION])
    plant(many, [1] * 10, condition="mask_both")
    assert codes(write_report(many).gaps) == ["no-unmasked-scores"]


def test_on_natural_text_attraction_is_also_given_at_a_like_distance(many, read_report):
    with many.write() as connection:
        connection.execute("update files set is_generated = false")
        connection.execute(
            "update items set distance = case when (item_id % 5 = 0) = (n_attractors > 0) "
            "then 3 else 8 end"
        )
    distances = many.query("select distance from items order by item_id")["distance"]
    plant(many, [5 - distance for distance in distances])
    told, page = read_report(many, "accuracy")
    assert "One attractor lowers accuracy" in told
    assert "hold both kinds of item, it has no clear effect on accuracy (0.0 points [" in told
    assert "one attractor, at a like distance" in page
