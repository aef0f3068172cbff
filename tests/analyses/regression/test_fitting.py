"""Fits agree with lme4 and with slow formulas, and a model with no estimate gets none."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import t

from agreebase.analyses.regression.fitting import fit_model
from agreebase.analyses.regression.formula import parse_formula
from agreebase.analyses.regression.robust import robust_errors

from support.diagnostics import codes, refused
from support.simulated import FIXED, crossed_rows

ROWS = crossed_rows(1500, 30, 60).with_columns(
    ln=pl.col("distance").log(), row=pl.int_range(pl.len())
)
TERMS = FIXED.replace("log(distance)", "ln")

# Estimate, standard error and df, by lme4 1.1-31 and lmerTest 3.1-3 on ROWS, under contr.sum.
# glmer had the optimizer bobyqa.
LME4 = {
    f"y ~ {TERMS} + (1|verb) + (1|noun)": [
        (2.14271, 0.18500, 63.0),
        (-0.64179, 0.04375, 1443.1),
        (0.26424, 0.03304, 1439.8),
        (-0.37199, 0.06163, 1439.6),
        (-0.22917, 0.04139, 1435.3),
    ],
    f"y ~ {TERMS} + (1 + a|verb) + (1|noun)": [
        (2.14302, 0.18253, 61.3),
        (-0.60904, 0.08383, 27.3),
        (0.26685, 0.03245, 1420.8),
        (-0.38252, 0.06059, 1423.1),
        (-0.22729, 0.04147, 1427.4),
    ],
    "y ~ kind * value + scale(distance) + (1 + value|verb) + (1|noun:kind)": [
        (1.32800, 0.16027, 34.2),
        (0.06058, 0.07937, 157.5),
        (-0.05686, 0.07835, 157.7),
        (0.15514, 0.03181, 7.2),
        (-0.31429, 0.02969, 1429.0),
        (-0.02986, 0.04219, 1429.1),
        (-0.00540, 0.04124, 1428.6),
    ],
    "y ~ 0 + value / a + (1|verb/kind)": [
        (1.98115, 0.16009, 32.9),
        (1.47880, 0.16137, 34.0),
        (-0.91410, 0.06401, 1469.2),
        (-0.50791, 0.06851, 1475.4),
    ],
    f"is_right ~ {TERMS} + (1|verb) + (1|noun)": [
        (2.04885, 0.27436, np.inf),
        (-0.54748, 0.09908, np.inf),
        (0.32171, 0.08455, np.inf),
        (-0.38542, 0.15705, np.inf),
        (-0.26517, 0.09391, np.inf),
    ],
    f"is_right ~ {TERMS} + (1 + a|verb) + (1|noun)": [
        (2.02963, 0.26931, np.inf),
        (-0.52723, 0.10367, np.inf),
        (0.32306, 0.08443, np.inf),
        (-0.38744, 0.15701, np.inf),
        (-0.27451, 0.09547, np.inf),
    ],
}


def fit(text, rows=ROWS, clusters=("row",)):
    formula = parse_formula(text)
    values = {variable: rows[variable.node.text] for variable in formula.variables}
    return fit_model(formula, values, [rows[name] for name in clusters])


@pytest.mark.parametrize("formula", LME4)
def test_a_mixed_model_agrees_with_lme4(formula):
    estimates, std_errors, degrees = np.array(LME4[formula]).T
    fitted = fit(formula)
    assert (abs(fitted.estimates - estimates) < 0.1 * std_errors).all()
    assert fitted.std_errors == pytest.approx(std_errors, rel=0.05)
    assert fitted.degrees == pytest.approx(degrees, rel=0.05)


def test_deviations_and_singular_terms_are_lme4s():
    linear = fit(f"y ~ {TERMS} + (1 + a|verb) + (1|noun)")
    deviations = [spread.std_dev for spread in linear.spreads]
    assert deviations == pytest.approx([0.77997, 0.34820, 0.50399, 0.99923], rel=0.01)
    assert linear.diagnostics == []
    [singular] = fit(f"is_right ~ {TERMS} + (1 + a|verb) + (1|noun)").diagnostics
    assert singular.code == "singular-fit"
    assert "(1 + a|verb)" in singular
    assert "noun" not in singular


def test_robust_errors_are_those_of_the_slow_formula():
    rows = ROWS.head(120)
    matrix = np.c_[np.ones(120), rows["a"], rows["ln"]]
    clusters = rows["noun"].rank("dense").to_numpy().astype(int) - 1
    weights = np.linalg.pinv(matrix)
    to_residuals = np.eye(120) - matrix @ weights
    residuals = to_residuals @ rows["y"].to_numpy()
    pulls = np.zeros((3, clusters.max() + 1, 120))
    for cluster in np.unique(clusters):
        members = clusters == cluster
        values, vectors = np.linalg.eigh(to_residuals[members][:, members])
        pulls[:, cluster, members] = weights[:, members] @ (vectors / np.sqrt(values) @ vectors.T)
    eigenvalues = np.array([np.linalg.eigvalsh(pull @ to_residuals @ pull.T) for pull in pulls])

    std_errors, degrees = robust_errors(matrix, residuals, clusters)
    assert std_errors == pytest.approx(np.linalg.norm(pulls @ residuals, axis=1))
    assert degrees == pytest.approx(eigenvalues.sum(axis=1) ** 2 / (eigenvalues**2).sum(axis=1))


def test_what_rests_on_one_cluster_has_no_error():
    rows = ROWS.with_columns(is_first=pl.col("verb") == 0)
    fitted = fit("y ~ is_first + a", rows, ["verb"])
    assert np.isnan(fitted.std_errors).tolist() == [True, True, False]
    assert codes(fitted.diagnostics) == ["single-cluster"]


@pytest.mark.parametrize(
    ("response", "random", "clusters"),
    [
        ("y", "", ["frame", "person"]),
        ("is_right", "", ["frame", "person"]),
        ("y", "+ (1 + x|person) + (1|frame)", ["frame"]),
    ],
)
@pytest.mark.thorough
def test_intervals_cover_a_null_effect(response, random, clusters):
    generator = np.random.default_rng(0)
    frame, person = np.divmod(np.arange(24 * 20), 20)
    x = np.where(frame % 2, 1.0, -1.0)
    n_covered = 0
    for _ in range(400):
        y = generator.normal(size=24)[frame] + generator.normal(size=20)[person] * x
        y += generator.normal(size=20)[person] + generator.normal(size=len(y))
        rows = pl.DataFrame({"y": y, "is_right": y > 0, "x": x, "frame": frame, "person": person})
        fitted = fit(f"{response} ~ x {random}", rows, clusters)
        reach = t.ppf(0.975, fitted.degrees[1]) * fitted.std_errors[1]
        n_covered += abs(fitted.estimates[1]) < reach
    assert 0.925 < n_covered / 400 < 0.98


ODD = ROWS.with_columns(
    is_easy=pl.col("is_right") | (pl.col("kind") == "q"),
    is_near=pl.col("distance") < 4,
    is_always=True,
    twice=2 * pl.col("a") + 1,
    length=pl.col("verb") % 4,
    pair=pl.col("row") // 2,
    nearly_row=pl.col("row").clip(20),
    sparse=pl.when(pl.col("value") == "Plur").then(pl.lit("p")).otherwise("kind"),
)


@pytest.mark.parametrize(
    ("formula", "code", "words"),
    [
        ("is_easy ~ a + kind + (1|verb)", "separation", "kind is q"),
        ("is_near ~ ln + a", "separation", "ln"),
        ("is_always ~ a", "separation", "true in all"),
        ("y ~ a + ln + twice", "collinear-columns", "twice follows from (Intercept), a."),
        ("y ~ value * sparse", "collinear-columns", "value[Plur]:sparse[p]"),
        ("y ~ is_always", "constant-predictor", "is_always"),
        ("twice ~ a", "perfect-fit", ""),
        ("kind ~ a", "not-a-number", "kind"),
        ("y ~ factor(row)", "too-many-coefficients", "1,500"),
        ("y ~ a + (1|verb) + (1|nearly_row)", "groups-of-single-rows", "(1|nearly_row)"),
        ("y ~ a + (1|is_always)", "one-group", "is_always"),
        ("y ~ length + (length|verb)", "slope-between-groups", "length"),
        ("y ~ ln + (a|verb)", "slope-without-fixed-term", "slope of a"),
        ("y ~ a + (a|pair)", "too-many-random-effects", "pair"),
        ("length ~ a + (1|verb)", "not-converged", ""),
    ],
)
def test_a_model_with_no_estimate_is_refused(formula, code, words):
    with refused(code) as raised:
        fit(formula, ODD)
    assert words in str(raised.value)


def test_groups_at_ceiling_do_not_give_laplaces_false_optimum():
    # Errors are rare and have nothing to do with the groups, most of which are single rows.
    rows = ROWS.head(700).with_columns(
        is_right=pl.col("row") % 45 != 7,
        word=pl.when(pl.col("row") < 250).then(-(pl.col("row") // 3)).otherwise("row"),
    )
    fitted = fit("is_right ~ 1 + (1|word)", rows)
    assert "fitted-by-quadrature" in codes(fitted.diagnostics)
    assert fitted.estimates[0] == pytest.approx(np.log(684 / 16), abs=0.05)
    with refused("groups-at-ceiling"):
        fit("is_right ~ 1 + (1|word) + (1|verb)", rows)
