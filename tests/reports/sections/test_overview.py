import re

import pytest

from support.planted import plant


@pytest.mark.slow
def test_unfinished_runs_and_checkpoints_are_said_to_be_so(many, read_report):
    plant(many, [1] * 80 + [-1] * 20, "part")
    plant(many, [1] * 240 + [-1] * 160, "late", family="trained")
    plant(many, [1, -1] * 200, "early", family="trained")
    with many.write() as connection:
        connection.execute(
            "update runs set step = case run when 'early' then 0 when 'late' then 9 end"
        )
    told, page = read_report(many, "overview", "accuracy")
    assert "most accurate" not in told
    assert "Unfinished on many, and not ranked there: part" in page
    assert "only those of its last step are compared: late (step 9)" in page
    assert re.search(r'right on 50.0% [^<]*<a href="#learning_curve', page)


@pytest.mark.slow
def test_runs_are_ranked_by_their_paired_differences_and_seeds_stay_together(many, read_report):
    for run, n_right in {"good": 380, "close": 379, "seed-1": 300, "seed-2": 320}.items():
        plant(many, [1] * n_right + [-1] * (400 - n_right), run, family=run.partition("-")[0])
    told, page = read_report(many, "overview", "accuracy")
    assert "good is right on 95.0%, and close is not clearly behind it (-0.2 points" in told
    assert "77.5% (the mean of 2 seeds, sd 3.5)" in page
