import re

import pytest

from agreebase.analyses import intervene
from agreebase.reports.data import StudyResults
from agreebase.reports.sections import Panel, interventions


def test_every_number_of_a_whole_studys_findings_is_shown_and_patching_peaks_within(
    studied, read_report
):
    intervene(studied, "patch", limit=40)
    _, page = read_report(studied)
    assert re.search(r"peaks at “controller” in layer [1-4],", page)
    erased = studied.query("select distinct predicate from interventions where method = 'leace'")
    assert erased.item().endswith("in_controller_group")


@pytest.mark.parametrize(("after", "verdict"), [(0.9, "failed"), (0.5, "worked")])
def test_only_an_erasure_that_worked_can_have_no_effect(after, verdict, studied):
    with studied.write() as connection:
        connection.execute(
            "update intervention_scores set margin = baseline_margin, probe_before = 0.99, "
            "probe_after = $1, probe_after_low = $1 - 0.05, probe_after_high = $1 + 0.05 "
            "where experiment = 'erase'",
            [after],
        )
    panel = Panel()
    with studied.unchanging():
        interventions.SECTION.fill_items(panel, StudyResults.of(studied))
    told = " ".join(
        finding.text for finding in panel.findings if finding.chart == "erasure_effects"
    )
    assert f"The erasure at layer 2 {verdict}" in told
    assert ("has no clear effect" in told) == (verdict == "worked")
