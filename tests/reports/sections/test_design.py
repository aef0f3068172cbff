import numpy as np
import pytest

from agreebase.analyses import contrast
from agreebase.analyses.contrasts import with_adjusted_p
from agreebase.ingest import add
from agreebase.reports import contrast_chart
from agreebase.reports.sections.design import design_findings, interactions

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


def test_the_interaction_plot_has_each_cell_on_its_line_in_its_runs_panel(warehouse):
    add(warehouse, stimuli(6), factors="a,b", within="frame", language="en")
    cells = [("x", "p"), ("x", "q"), ("y", "p"), ("y", "q")]
    expected = {}
    for number in range(5):
        margins = np.random.default_rng(number).normal(size=(6, 4)) + np.array([1, 2, 3, 9])
        plant(warehouse, margins.ravel(), f"run{number}")
        for cell, mean in zip(cells, margins.mean(axis=0), strict=True):
            expected[(f"run{number}", *cell)] = mean
    rows = contrast(warehouse)
    first, second = interactions(rows.to_dicts())
    points = [*first.points, *second.points]
    drawn = {(point["label"], point["x"], point["series"]): point["estimate"] for point in points}
    assert drawn == pytest.approx(expected, abs=1e-5)
    for point in first.points:
        panel, level = divmod(int(point["place"]), 2)
        assert (point["label"], point["x"]) == (f"run{panel}", first.shape.levels[level])
    assert first.shape.domain == second.shape.domain
    assert list(first.titles().values())[:4] == ["run", "a", "b", "margin (nats)"]
    contrast_chart(rows).to_dict(validate=True)

    (by_run,) = interactions(contrast(warehouse, "run,a").to_dicts())
    assert (by_run.shape.x_title, len(by_run.shape.series)) == ("a", 5)
    assert interactions(contrast(warehouse, "a").to_dicts()) == []
