"""People beside a model: the named queries, against slow versions and planted effects."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from agreebase.analyses import contrast
from agreebase.ingest import add, frequencies, ingest, responses
from agreebase.reports import write_report

from support.diagnostics import codes
from support.planted import plant, stimuli


def planted_study(warehouse, n_frames, rng):
    """Add a 2 x 2 design whose margins are lower where `a` is y, and return it with them."""
    design = stimuli(n_frames)
    add(warehouse, design, factors="a,b", within="frame", language="en")
    noise = rng.normal(0, 0.5, (n_frames, 4))
    noise -= noise.mean(axis=0)  # So no cell differs from another by chance.
    margins = 2 - (design["a"] == "y").to_numpy() + noise.ravel()
    plant(warehouse, margins)
    return design.drop("sentence").with_columns(margin=margins)


def latin_square(design, n_people, rng, *, effect, slopes=1.0):
    """Return ratings in which people and frames both vary, in their level and in the effect."""
    n_frames = len(design) // 4
    person, frame = np.divmod(np.arange(n_people * n_frames), n_frames)
    trials = design[4 * frame + (person + frame) % 4]
    level = rng.normal(0, 1, n_people)[person] + rng.normal(0, 0.7, n_frames)[frame]
    slope = rng.normal(0, 0.6, n_people)[person] + rng.normal(0, 0.4, n_frames)[frame]
    is_y = (trials["a"] == "y").to_numpy() - 0.5
    value = level + (effect + slopes * slope) * is_y + rng.normal(0, 1, len(trials))
    return trials.drop("margin").with_columns(participant=person, value=value)


def test_effects_are_those_of_contrast_and_correlations_those_of_a_jackknife(warehouse):
    rng = np.random.default_rng(0)
    design = planted_study(warehouse, 12, rng)
    means = design.with_columns(
        rating=pl.col("margin") + 2 * (pl.col("b") == "q") + rng.normal(0, 0.3, 48),
        errors=(0.5 - 0.3 * (pl.col("a") == "y") + rng.normal(0, 0.02, 48)),
    )
    for measure in ("rating", "errors"):
        responses(warehouse, means, dataset="stimuli", columns=f"id=frame,value={measure}")

    effects = warehouse.query("people_effects")
    ours = effects.filter(measure="rating")
    theirs = contrast(warehouse).filter(pl.col("term") != "mean")
    assert ours["term", "level", "reference"].equals(theirs["term", "level", "reference"])
    assert ours["model", "model_low", "model_high"].to_numpy() == pytest.approx(
        theirs["estimate", "ci_low", "ci_high"].to_numpy(), abs=1e-6
    )
    by_level = means.pivot("b", index="frame", values="rating", aggregate_function="mean")
    paired = stats.ttest_rel(by_level["q"], by_level["p"]).confidence_interval()
    assert ours.filter(term="b")["people_low", "people_high"].row(0) == pytest.approx(paired)
    assert ours["shown_by"].to_list()[:2] == ["both", "people only"]
    assert effects.filter(measure="errors", term="a")["shown_by"].item() == "opposite"

    cells = warehouse.query("people_by_condition").filter(measure="errors")
    slow = means.group_by("a", "b").agg(
        pl.mean("errors"), (1 / (1 + pl.col("margin").exp())).mean().alias("p")
    )
    assert cells["people", "model"].to_numpy() == pytest.approx(
        slow.sort("a", "b")["errors", "p"].to_numpy(), abs=1e-6
    )

    def z_of(rows):
        return np.arctanh(np.corrcoef(rows["margin"], rows["rating"])[0, 1])

    left_out = [z_of(means.filter(pl.col("frame") != frame)) for frame in range(12)]
    reach = stats.t.ppf(0.975, 11) * np.sqrt(11 * np.var(left_out))
    found = warehouse.query("people_correlations").filter(measure="rating")
    assert found["correlation", "correlation_low", "correlation_high"].row(0) == pytest.approx(
        np.tanh(z_of(means) + np.array([0, -reach, reach])), abs=1e-5
    )
    assert found["reliability"].item() is None


def coverage(warehouse, n_studies, slopes):
    """Return how often the interval has the planted effect, and the mean estimate."""
    rng = np.random.default_rng(1)
    design = planted_study(warehouse, 24, rng)
    studies = [
        latin_square(design, 24, rng, effect=0.5, slopes=slopes).with_columns(
            measure=pl.lit(f"s{number}")
        )
        for number in range(n_studies)
    ]
    responses(
        warehouse, pl.concat(studies), dataset="stimuli", columns="id=frame", measure="rating"
    )
    effects = warehouse.query("people_effects").filter(term="a")
    assert len(effects) == n_studies
    is_covered = (effects["people_low"] < 0.5) & (effects["people_high"] > 0.5)
    return is_covered.mean(), effects["people"].mean()


def test_a_planted_effect_is_recovered_from_trials(warehouse):
    """Over frames alone, which leaves out the participants' slopes, the coverage would be lower."""
    covered, estimate = coverage(warehouse, 60, slopes=1.0)
    assert covered >= 0.88
    assert estimate == pytest.approx(0.5, abs=0.06)  # Three standard errors.


@pytest.mark.thorough
@pytest.mark.parametrize(("slopes", "most"), [(1.0, 0.985), (0.0, 1.0)])
def test_the_interval_of_an_effect_has_its_stated_coverage(warehouse, slopes, most):
    covered, estimate = coverage(warehouse, 600, slopes)
    assert 0.93 <= covered <= most
    assert estimate == pytest.approx(0.5, abs=0.02)


def test_reliability_is_the_share_of_the_variance_that_is_not_noise(warehouse):
    rng = np.random.default_rng(2)
    design = planted_study(warehouse, 100, rng)
    trials = design.join(pl.DataFrame({"participant": range(8)}), how="cross")
    trials = trials.with_columns(rating=pl.col("margin") + rng.normal(0, 2, len(trials)))
    responses(warehouse, trials, dataset="stimuli", columns="id=frame")
    signal = design["margin"].var()
    found = warehouse.query("people_correlations").row(0, named=True)
    assert found["reliability"] == pytest.approx(signal / (signal + 4 / 8), abs=0.08)
    assert found["correlation_low"] < np.sqrt(signal / (signal + 4 / 8)) < found["correlation_high"]


def test_the_counts_of_cells_get_wilsons_interval_and_one_response_stays_private(warehouse):
    planted_study(warehouse, 3, np.random.default_rng(3))
    Path("cells.csv").write_text("a,b,errors\nx,p,2/50\nx,q,9/50\ny,p,20/50\ny,q,1/1\n")
    responses(warehouse, "cells.csv", dataset="stimuli")
    cell = warehouse.query("people_by_condition").filter(cell="x:q")
    wilson = stats.binomtest(9, 50).proportion_ci(method="wilson")
    assert cell["n_responses", "people_low", "people_high"].row(0) == pytest.approx((50, *wilson))

    write_report(warehouse, "report.html")
    page = Path("report.html").read_text()
    data = json.loads(re.findall(r'id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[0])
    (marks,) = [marks for name, marks in data["marks"].items() if "people_by_condition" in name]
    listed = dict(data["settings"][number] for number in marks[1])
    assert [value for name, value in listed.items() if "extra." in name] == ["x", "q"]
    assert "among" in listed
    section = page.partition('<section id="people"')[2]
    section = section.partition("</section>")[0]
    assert "<td>x:q</td>" in section
    assert "<td>y:q</td>" not in section
    assert "people_effects" not in section


def slow_gain(words, predictors):
    """Return the mean gain in held-out log-likelihood, with each text as a fold."""
    gains = []
    for text in words["sentence_id"].unique():
        fitted = words.filter(pl.col("sentence_id") != text)
        held_out = words.filter(pl.col("sentence_id") == text)
        likelihoods = []
        for names in (predictors, [*predictors, "surprisal", "surprisal_1", "surprisal_2"]):
            x, new_x = (rows.select(pl.lit(1), *names).to_numpy() for rows in (fitted, held_out))
            weights, *_ = np.linalg.lstsq(x, fitted["rt"].to_numpy())
            spread = np.sqrt(np.mean((fitted["rt"].to_numpy() - x @ weights) ** 2))
            likelihoods.append(stats.norm.logpdf(held_out["rt"], new_x @ weights, spread))
        gains += list(likelihoods[1] - likelihoods[0])
    return np.mean(gains)


def test_reading_times_of_texts_with_no_pairs(warehouse, model_folder):
    rng = np.random.default_rng(4)
    vocabulary = ["the", "a", "an", "owl", "barn", "keys,", "quietly", "under", "seventeen", "it."]
    texts = [" ".join(rng.choice(vocabulary, 20)) for _ in range(6)]
    add(
        warehouse,
        pl.DataFrame({"id": range(6), "sentence": texts}),
        format="sentences",
        language="en",
    )
    ingest(warehouse, model_folder(), run="tiny")
    words = warehouse.query("from word_scores order by sentence_id, position")
    times = words.select("position", id="source_id", word="form", n=pl.lit(20)).with_columns(
        rt=300 + 5 * words["surprisal"] + rng.normal(0, 1, len(words))
    )
    responses(warehouse, times, dataset="stimuli")

    rows = warehouse.query("from reading_times order by sentence_id, position")
    before = words.select(pl.col("surprisal").shift(2).over("sentence_id"))
    assert rows["surprisal_2"].to_list() == before["surprisal"].to_list()
    assert rows["length"].to_list() == words["form"].str.len_chars().to_list()
    assert rows["frequency"].is_null().all()
    lengths = ["length", "length_1", "length_2"]
    gain = warehouse.query("surprisal_gain").row(0, named=True)
    assert gain["gain"] == pytest.approx(slow_gain(rows.drop_nulls("surprisal_2"), lengths))
    assert gain["gain_low"] > 0

    report = write_report(warehouse, "report.html", figures="figures")
    assert codes(report.gaps) == ["no-frequencies"]
    assert any("predicts reading times beyond length" in finding for finding in report.overview)
    assert Path("figures/surprisal_gain.svg").exists()
    assert "agreebase responses DATA_FRAME --dataset stimuli" in Path("report.html").read_text()

    Path("novel.txt").write_text(f"{'. '.join(texts).capitalize()}.\n" * 3)
    frequencies(warehouse, "novel.txt")
    rows = warehouse.query("from reading_times").drop_nulls("surprisal_2")
    baseline = [*lengths, "frequency", "frequency_1", "frequency_2"]
    gain = warehouse.query("surprisal_gain").row(0, named=True)
    assert (gain["baseline"], gain["n"]) == ("length and frequency", 108)
    assert gain["gain"] == pytest.approx(slow_gain(rows, baseline))


def test_a_read_word_has_the_surprisal_of_all_its_words(warehouse, model_folder):
    pair = {"good": ["Well, the owls have left."], "bad": ["Well, the owls hasn't got left."]}
    add(warehouse, pl.DataFrame(pair), language="en")
    ingest(warehouse, model_folder(), run="tiny", layers="none", conditions="none")
    times = [
        {"sentence": text, "position": position, "rt": 300.0, "n": 9}
        for (text,) in pair.values()
        for position in range(1, len(text.split()) + 1)
    ]
    responses(warehouse, pl.DataFrame(times), dataset="stimuli")
    assert "nothing-beside-people" in codes(write_report(warehouse, "report.html").gaps)

    ingest(warehouse, run="tiny", layers="none", conditions="none", surprisal=True)
    sql = "select is_grammatical, sum(surprisal) from {} group by all order by all"
    assert warehouse.query(sql.format("reading_times")).to_numpy() == pytest.approx(
        warehouse.query(sql.format("item_words")).to_numpy()
    )
    last = warehouse.query("from reading_times where form = 'left.' and not is_grammatical")
    scored = warehouse.query("from item_words where form in ('left', '.') and not is_grammatical")
    assert last["surprisal"].item() == pytest.approx(scored["surprisal"].sum())
