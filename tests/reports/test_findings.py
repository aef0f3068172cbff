"""What a report says of margins that were planted."""

import html
import json
import re

import numpy as np
import pytest

from agreebase.analyses import contrast, intervene
from agreebase.analyses.contrasts import with_adjusted_p
from agreebase.ingest import add, generate
from agreebase.reports import write_report
from agreebase.reports.design_results import design_findings
from agreebase.reports.findings import MOST_FINDINGS
from agreebase.reports.probe_findings import verdict_on_regions

from support.planted import plant, stimuli

pytestmark = pytest.mark.slow

NUMBER = r"(?<![\w.-])[-+]?\d+(?:[,.]\d+)*"


@pytest.fixture
def items(warehouse):
    add(warehouse, generate("many.conllu", 400))
    return warehouse.query("from items order by item_id").to_dicts()


def margins(items, is_right):
    return [1 if is_right(item) else -1 for item in items]


def assert_numbers_are_shown(page):
    """Each number of each finding is in the chart or the table that it links to."""
    charts = json.loads(re.search(r' id="data">(.*?)</script>', page, re.DOTALL)[1])["charts"]
    findings = re.findall(r'<ul class="findings">(.*?)</ul>', page, re.DOTALL)
    for finding in re.findall(r"<li>(.*?)</li>", "".join(findings), re.DOTALL):
        linked = re.match(r'(.*) <a href="#(.*?)"', html.unescape(finding))
        assert linked, finding
        text, name = linked.groups()
        if name in charts:
            chart = charts[name]
            places = [
                at
                for at, column in enumerate(chart["columns"])
                if column in ("text", "tick", "x", "series", "run")
            ]
            shown = str([[row[at] for at in places] for row in chart["rows"]]) + str(
                chart["heading"]
            )
        else:
            shown = re.search(f'id="{name}".*?</table>', page, re.DOTALL)[0]
        assert set(re.findall(NUMBER, text)) <= set(
            re.findall(NUMBER, shown.replace("\\n", " "))
        ), (text, name)


def findings_of(warehouse):
    """The sentences at the top of the page, each of which must lead to a chart; and the page."""
    page = write_report(warehouse).path.read_text()
    top = re.search(r'<ul class="findings">(.*?)</ul>', page, re.DOTALL)[1]
    linked = re.findall(r'<li>(.*?) <a href="#(.*?)"', top)
    assert 0 < len(linked) == top.count("<li>") <= MOST_FINDINGS
    ids = re.findall(r'<\w+ id="(.*?)"', page)
    assert len(ids) == len(set(ids))
    assert all(chart in ids for _, chart in linked)
    assert_numbers_are_shown(page)
    return html.unescape(" ".join(text for text, _ in linked)), page


def test_a_preference_for_one_value_is_a_finding_and_is_not_taken_for_attraction(warehouse, items):
    plant(
        warehouse, margins(items, lambda item: item["value"] == "Sing" or item["item_id"] % 3 == 0)
    )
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
    assert re.search(
        r"One attractor has no clear effect on accuracy \(.*?\) among plurals",
        findings_of(warehouse)[0],
    )


def test_a_coin_does_not_beat_the_baseline_of_three_values(warehouse, items):
    with warehouse.write() as connection:
        connection.execute("update items set value = ['Masc', 'Fem', 'Neut'][1 + item_id % 3]")
    plant(warehouse, margins(items, lambda item: item["item_id"] % 2))
    assert "within noise of chance" in findings_of(warehouse)[0]


def test_unfinished_runs_and_checkpoints_are_said_to_be_so(warehouse, items):
    plant(warehouse, [1] * 80 + [-1] * 20, "part")
    plant(warehouse, [1] * 240 + [-1] * 160, "late", family="trained")
    plant(warehouse, [1, -1] * 200, "early", family="trained")
    with warehouse.write() as connection:
        connection.execute(
            "update runs set step = case run when 'early' then 0 when 'late' then 9 end"
        )
    told, page = findings_of(warehouse)
    assert "most accurate" not in told
    assert "Unfinished on many, and not ranked there: part" in page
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
    plant(
        warehouse,
        [1 if item["n_attractors"] else None for item in items],
        condition="mask_attractors",
    )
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
    assert (
        "recovered from the parser's mistakes, it has no clear effect on accuracy (0.0 points"
        in told
    )
    assert "Accuracy under each mask, without the recovered items" in page
    assert (
        "n_attractors is confounded with is_recovered"
        in cli("slice", "--by", "n_attractors").stderr
    )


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
    assert "good is right on 95.0%, and close is not clearly behind it (-0.2 points" in told
    assert "77.5% (the mean of 2 seeds, sd 3.5)" in page


def test_every_number_of_a_whole_studys_findings_is_shown_and_patching_peaks_within(studied):
    intervene(studied, "patch", limit=40)
    _, page = findings_of(studied)
    assert re.search(r"peaks at “controller” in layer [1-4],", page)
    assert (
        studied.query("select distinct predicate from interventions where method = 'leace'")
        .item()
        .endswith("in_controller_group")
    )


@pytest.mark.parametrize(("after", "verdict"), [(0.9, "failed"), (0.5, "worked")])
def test_only_an_erasure_that_worked_can_have_no_effect(after, verdict, studied):
    with studied.write() as connection:
        connection.execute(
            "update intervention_scores set margin = baseline_margin, probe_before = 0.99, probe_after = $1, "
            "probe_after_low = $1 - 0.05, probe_after_high = $1 + 0.05 where experiment = 'erase'",
            [after],
        )
    page = write_report(studied).path.read_text()
    assert f"The erasure at layer 2 {verdict}" in page
    assert bool(re.search("Erasing the feature [^<]* has no clear effect", page)) == (
        verdict == "worked"
    )


@pytest.mark.parametrize("n_designs", [30, pytest.param(200, marks=pytest.mark.thorough)])
def test_a_design_with_no_effect_seldom_has_a_finding_however_many_runs_there_are(
    n_designs, warehouse
):
    n_frames, n_runs = 8, 3
    add(warehouse, stimuli(n_designs * n_frames), within="frame", language="en")
    for run in range(n_runs):
        plant(
            warehouse, np.random.default_rng(run).normal(size=4 * n_designs * n_frames), f"run{run}"
        )
    with warehouse.write() as connection:
        connection.execute("update items set phenomenon = (item_id - 1) // ?", [4 * n_frames])
    has_finding, has_small_p = [], []
    for rows in contrast(warehouse, "a,b").partition_by("phenomenon"):
        told = [finding.text for finding in design_findings(with_adjusted_p(rows).to_dicts())]
        has_finding.append(not all("no clear" in text for text in told))
        has_small_p.append(rows["p_value"].min() < 0.05)
    assert (
        np.mean(has_finding)
        < 0.05 + 2 * np.sqrt(0.05 * 0.95 / n_designs)
        < 0.25
        < np.mean(has_small_p)
    )


def test_an_interaction_has_its_direction_and_no_run_is_called_the_largest(warehouse):
    add(warehouse, stimuli(12), factors="a,b", language="en")
    noise = np.random.default_rng(0).normal(0, 0.1, (3, 12, 4))
    for run, size, own in zip(("first", "second", "third"), (-2, -2, 1), noise, strict=True):
        plant(warehouse, (own + np.array([1, 1, 1, 1 + size])).ravel(), run)
    told, _ = findings_of(warehouse)
    assert (
        "the effect of changing a from x to y is more negative where b is q than where it is p"
        in told
    )
    assert "in first and second, but the opposite holds in third" in told
    assert "largest" not in told


def test_probes_are_judged_by_balanced_accuracy_and_a_masked_models_regions_are_not_ranked():
    """The suffix's plain accuracy is hardly above its majority baseline."""
    shared = {
        "feature": "number",
        "layer": 5,
        "chance": 0.5,
        "balanced_control": 0.5,
        "majority_baseline": 0.879,
    }
    rows = [
        shared
        | {"region": region, "accuracy": 0.9, "balanced_accuracy": share}
        | {"balanced_low": share - 0.05, "balanced_high": share + 0.05}
        for region, share in (("prefix", 0.5), ("suffix", 0.777))
    ]
    assert "best in the words after the target (balanced accuracy 77.7%" in verdict_on_regions(
        rows, is_masked=False
    )
    assert "the words" not in verdict_on_regions(rows, is_masked=True)
    assert "No probe" in verdict_on_regions(rows[:1], is_masked=False)
