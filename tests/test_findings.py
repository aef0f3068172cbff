"""What a report says of margins that were planted."""

import html
import re

import numpy as np
import pytest
from planted import plant, stimuli

from agreebase.ingest import add, generate
from agreebase.reports import write_report
from agreebase.reports.findings import MOST_FINDINGS

pytestmark = pytest.mark.slow


@pytest.fixture
def items(warehouse):
    add(warehouse, generate("many.conllu", 400))
    return warehouse.query("from items order by item_id").to_dicts()


def margins(items, is_right):
    return [1 if is_right(item) else -1 for item in items]


def findings_of(warehouse):
    """The sentences at the top of the page, each of which must lead to a chart; and the page."""
    page = write_report(warehouse).path.read_text()
    top = re.search(r'<ul class="findings">(.*?)</ul>', page, re.DOTALL)[1]
    linked = re.findall(r'<li>(.*?) <a href="#(.*?)"', top)
    assert 0 < len(linked) == top.count("<li>") <= MOST_FINDINGS
    ids = re.findall(r'<\w+ id="(.*?)"', page)
    assert len(ids) == len(set(ids))
    assert all(f'<figure id="{chart}"' in page and text.count("[") <= 1 for text, chart in linked)
    return html.unescape(" ".join(text for text, _ in linked)), page


def test_a_preference_for_one_value_is_a_finding_and_is_not_taken_for_attraction(warehouse, items):
    plant(warehouse, margins(items, lambda item: item["value"] == "Sing" or item["item_id"] % 3 == 0))
    plurals = [item["item_id"] % 3 == 0 for item in items if item["value"] == "Plur"]
    told, _ = findings_of(warehouse)
    assert f"right on 100.0% of singulars, but on only {sum(plurals) / len(plurals):.1%} [" in told
    assert "One attractor has no clear effect on accuracy" in told


def test_attraction_is_measured_within_the_values_that_both_groups_have(warehouse, items):
    def margin(item):
        if item["value"] == "Sing":
            return None if item["n_attractors"] else 1
        return 1 if item["item_id"] % 3 else -1

    plant(warehouse, list(map(margin, items)))
    assert re.search(r"One attractor has no clear effect on accuracy \(.*?\) among plurals", findings_of(warehouse)[0])


def test_a_coin_does_not_beat_the_baseline_of_three_values(warehouse, items):
    with warehouse.write() as connection:
        connection.execute("update items set value = ['Masc', 'Fem', 'Neut'][1 + item_id % 3]")
    plant(warehouse, margins(items, lambda item: item["item_id"] % 2))
    assert "within noise of chance (50%)" in findings_of(warehouse)[0]


def test_runs_on_unlike_items_and_checkpoints_are_said_to_be_so(warehouse, items):
    plant(warehouse, [1] * 80 + [-1] * 20, "part")
    plant(warehouse, [1] * 240 + [-1] * 160, "late", family="trained")
    plant(warehouse, [1, -1] * 200, "early", family="trained")
    with warehouse.write() as connection:
        connection.execute("update runs set step = case run when 'early' then 0 when 'late' then 9 end")
    told, page = findings_of(warehouse)
    assert "late, is clearly ahead of it on the 100 items that both scored (+20.0 points" in told
    assert "The runs scored different items of many" in page
    assert "only those of its last step are compared: late (step 9)" in page
    assert re.search(r'right on 50.0% [^<]*<a href="#learning_curve', page)


def test_each_level_of_a_factor_has_its_own_finding(warehouse):
    levels = ["a", "b", "c", "c"] * 12
    add(warehouse, stimuli(12, k=levels), factors="k", within="frame", language="en")
    noise = np.random.default_rng(0).normal(0, 0.1, (12, 4))
    noise[:, 1] += (noise[:, 0] - noise[:, 1]).mean()
    plant(warehouse, (noise + np.array([3, 3, 1, 1])).ravel())
    told, _ = findings_of(warehouse)
    assert told.startswith("Changing k from a to c lowers the margin")
    assert "Changing k from a to b has no clear effect on the margin" in told


def test_attraction_and_the_masks_that_matter_are_findings(warehouse, items):
    unmasked = margins(items, lambda item: item["n_attractors"] == 0)
    plant(warehouse, unmasked)
    plant(warehouse, unmasked, condition="mask_controller")
    plant(warehouse, [1 if item["n_attractors"] else None for item in items], condition="mask_attractors")
    with warehouse.write() as connection:
        connection.execute("update scores set n_hidden = 1 where condition != 'none'")
    told, _ = findings_of(warehouse)
    assert "One attractor lowers accuracy (-100.0 points" in told
    assert "hiding those raises accuracy (+100.0 points" in told
    assert "Hiding the controller with its determiners and modifiers has no clear effect" in told
    assert "singulars" not in told


def test_attraction_that_is_only_in_the_recovered_items_is_shown_to_be_so(warehouse, items, cli):
    with warehouse.write() as connection:
        connection.execute("update items set is_recovered = n_attractors > 0 and item_id % 3 = 0")
    plant(warehouse, margins(items, lambda item: item["n_attractors"] == 0 or item["item_id"] % 3))
    told, page = findings_of(warehouse)
    assert "One attractor lowers accuracy" in told
    assert "recovered from the parser's mistakes, it has no clear effect on accuracy (0.0 points" in told
    assert "Accuracy under each mask, without the recovered items" in page
    assert "n_attractors is confounded with is_recovered" in cli("slice", "--by", "n_attractors").stderr


def test_a_share_that_lies_between_two_roundings_reads_the_same_everywhere(warehouse, items, cli):
    plant(warehouse, margins(items, lambda item: item["item_id"] <= 309))
    _, page = findings_of(warehouse)
    shown = re.findall(r"77\.[23]%", page + cli("slice").stdout)
    assert len(shown) > 3
    assert len(set(shown)) == 1


def test_runs_are_ranked_by_their_paired_differences_and_seeds_stay_together(warehouse, items):
    for run, n_right in {"good": 380, "close": 379, "seed-1": 300, "seed-2": 320}.items():
        plant(warehouse, [1] * n_right + [-1] * (400 - n_right), run, family=run.partition("-")[0])
    told, page = findings_of(warehouse)
    assert "good is the most accurate, with 95.0% [" in told
    assert "The nearest run to good, close, is not clearly behind it (-0.2 points" in told
    assert "77.5% (the mean of 2 seeds, sd 3.5)" in page
