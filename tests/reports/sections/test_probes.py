import html
from pathlib import Path

import pytest

from agreebase.reports.sections.probes.findings import probe_findings, verdict_on_regions


def region_row(region, balanced_accuracy):
    """Its plain accuracy is hardly above its majority baseline."""
    return {
        "feature": "number",
        "layer": 5,
        "region": region,
        "accuracy": 0.9,
        "majority_baseline": 0.879,
        "chance": 0.5,
        "balanced_control": 0.5,
        "balanced_accuracy": balanced_accuracy,
        "balanced_low": balanced_accuracy - 0.05,
        "balanced_high": balanced_accuracy + 0.05,
    }


def test_probes_are_judged_by_balanced_accuracy_and_a_masked_models_regions_are_not_ranked():
    rows = [region_row("prefix", 0.5), region_row("suffix", 0.777)]
    ranked = verdict_on_regions(rows, can_rank=True)
    assert "best in the words after the target (balanced accuracy 77.7%" in ranked
    assert "the words" not in verdict_on_regions(rows, can_rank=False)
    assert "No probe" in verdict_on_regions(rows[:1], can_rank=True)


@pytest.mark.thorough
def test_the_terminal_prints_the_findings_that_the_page_has(studied, whole_report):
    done = studied.query("from probe_analyses where analysis in ('regions', 'sparse')")
    ((regions, dimensions),) = probe_findings(studied, done).values()
    page = html.unescape(whole_report.read_text())
    assert f"<li>{regions.partition(' By region')[0]} <a" in page
    assert f"<li>{dimensions} <a" in page


@pytest.mark.thorough
def test_run_names_the_analyses_that_had_too_few_items(filled, cli):
    assert "too few words" in cli("run", "small.conllu", "--layers", "last").stderr
    assert "Too few items for: regions, patterns" in Path("report.html").read_text()
