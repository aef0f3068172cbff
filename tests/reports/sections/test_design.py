import numpy as np
import pytest

from agreebase.analyses import contrast
from agreebase.analyses.contrasts import with_adjusted_p
from agreebase.ingest import add
from agreebase.reports.sections.design import design_findings

from support.planted import plant, stimuli


def test_each_level_of_a_factor_has_its_own_finding(warehouse, read_report):
    levels = ["a", "b", "c", "c"] * 12
    add(warehouse, stimuli(12, k=levels), factors="k", within="frame", language="en")
    noise = np.random.default_rng(0).normal(0, 0.1, (12, 4))
    noise[:, 1] += (noise[:, 0] - noise[:, 1]).mean()
    plant(warehouse, (noise + np.array([3, 3, 1, 1])).ravel())
    told, page = read_report(warehouse, "design", "accuracy")
    assert told.startswith("Changing k from a to c lowers the margin")
    assert "Changing k from a to b has no clear effect on the margin" in told
    assert '<summary>Command</summary><pre tabindex="0">agreebase contrast' in page


def test_an_interaction_has_its_direction_and_no_run_is_called_the_largest(warehouse, read_report):
    add(warehouse, stimuli(12), factors="a,b", language="en")
    generator = np.random.default_rng(0)
    for run, size in {"first": -2, "second": -2, "third": 1}.items():
        noise = generator.normal(0, 0.1, (12, 4))
        plant(warehouse, (noise + np.array([1, 1, 1, 1 + size])).ravel(), run)
    told, _ = read_report(warehouse, "design")
    assert "changing a from x to y is more negative where b is q than where it is p" in told
    assert "in first and second, but the opposite holds in third" in told
    assert "largest" not in told


@pytest.mark.slow
@pytest.mark.parametrize("n_designs", [30, pytest.param(200, marks=pytest.mark.thorough)])
def test_a_design_with_no_effect_seldom_has_a_finding_however_many_runs(n_designs, warehouse):
    n_frames = 8
    add(warehouse, stimuli(n_designs * n_frames), within="frame", language="en")
    for seed in range(3):
        margins = np.random.default_rng(seed).normal(size=4 * n_designs * n_frames)
        plant(warehouse, margins, f"run{seed}")
    with warehouse.write() as connection:
        connection.execute("update items set phenomenon = (item_id - 1) // ?", [4 * n_frames])
    has_finding = []
    has_small_p = []
    for rows in contrast(warehouse, "a,b").partition_by("phenomenon"):
        findings = design_findings(with_adjusted_p(rows).to_dicts())
        has_finding.append(not all("no clear" in finding.text for finding in findings))
        has_small_p.append(rows["p_value"].min() < 0.05)
    allowed = 0.05 + 2 * np.sqrt(0.05 * 0.95 / n_designs)
    assert np.mean(has_finding) < allowed < 0.25 < np.mean(has_small_p)
