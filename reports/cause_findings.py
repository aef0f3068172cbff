"""What hiding single words, erasing, patching and swapping a direction show, as findings."""

from collections import defaultdict
from collections.abc import Iterator

from agreebase.analyses.stats import Estimate
from agreebase.reports.charts.interventions import DIRECTIONS, DONORS, erasure_check
from agreebase.reports.findings import Finding, Weight, judged, moves
from agreebase.reports.formats import Row, balanced_difference, balanced_effect, with_interval
from agreebase.reports.study_results import StudyResults

_SOME_RECOVERY = 0.1


def words(results: StudyResults) -> Iterator[Finding]:
    tests = judged(
        results, lambda runs: runs.named("word_effects", grouped_by="role").rows, balanced_effect
    )
    if harmful := [test for test in tests if test.is_clear and test.estimate.value < 0]:
        worst = min(harmful, key=lambda test: test.estimate.value)
        others = [test for test in tests if test is not worst]
        is_largest = others and all(test.estimate.exceeds(worst.estimate) for test in others)
        change = with_interval(*worst.estimate[:3], "change")
        text = f"Hiding the {worst.row['level']} alone lowers the margin ({change})"
        text += ", more than hiding any other kind of word does." if is_largest else "."
        yield Finding(text, "word_effects-role", Weight.MINOR)
    elif tests and not any(test.is_clear for test in tests):
        yield Finding(
            "Hiding any single word has no clear effect on the margin.",
            "word_effects-role",
            Weight.MINOR,
        )


def has_failed(erasure: Row) -> bool:
    """Whether a fresh probe still reads the feature, for a row of `intervention_effects`."""
    return (
        erasure["probe_after"] is not None and erasure["probe_after_low"] > erasure["probe_chance"]
    )


def has_worked(erasure: Row) -> bool:
    if erasure["probe_after"] is None or has_failed(erasure):
        return False
    return bool(erasure["probe_after_high"] < erasure["probe_before"])


def erasure_verdict(row: Row) -> str:
    if row["probe_after"] is None:
        return "Whether the feature was erased has not been checked."
    erasure = f"erasure at layer {row['first_layer']}"
    if has_failed(row):
        return f"The {erasure} failed, so it cannot show that the feature is unused: {erasure_check(row)}."
    if has_worked(row):
        return f"The {erasure} worked: {erasure_check(row)}."
    return f"Whether the {erasure} worked cannot be told: {erasure_check(row)}."


def erasure(results: StudyResults) -> Iterator[Finding]:
    tests = judged(
        results,
        lambda runs: runs.named("intervention_effects", method="leace").rows,
        balanced_difference,
    )
    for row, change, is_clear in tests:
        # Only an erasure that worked can show that nothing follows from it.
        if is_clear or has_worked(row):
            text = f"Erasing the feature at layer {row['first_layer']} where {row['predicate']} {moves(change, is_clear)}"
            text += ", though it was not wholly erased." if has_failed(row) else "."
            yield Finding(text, "erasure_effects", Weight.MINOR)
        yield Finding(
            erasure_verdict(row),
            "erasure_effects",
            Weight.MAJOR if has_failed(row) else Weight.MINOR,
        )


def _recovery(row: Row) -> Estimate:
    return Estimate(row["recovery"] or 0, row["recovery_low"], row["recovery_high"], row["df"])


def patching(results: StudyResults) -> Iterator[Finding]:
    """At the first and the last layer, the outcome follows from how a patch is made, and shows nothing of the model."""

    def inner_patches(runs: StudyResults) -> list[Row]:
        rows = runs.named("swap_effects", experiment="patch", method="other_value").rows
        return [row for row in rows if 0 < row["layer"] < results.answers.runs[row["run"]].n_layers]

    by_kind = defaultdict(list)
    for test in judged(results, inner_patches, _recovery):
        by_kind[test.row["donor_kind"]].append(test)
    for kind, tests in by_kind.items():
        chart, most = f"patch_map-{kind}-other_value", max(test.row["n"] for test in tests)
        clear = [test for test in tests if test.is_clear and 2 * test.row["n"] >= most]
        if peaks := [test for test in clear if (test.estimate.low or 0) > _SOME_RECOVERY]:
            row, recovery, _ = max(peaks, key=lambda test: test.estimate.value)
            text = (
                f"Patching copies one word's state from a sentence of the other value (here {DONORS[kind]}). Between "
                f"the first layer and the last, it peaks at “{row['slot']}” in layer {row['layer']}, where it does "
                f"{with_interval(*recovery[:3], 'share')} of what that whole sentence does."
            )
            yield Finding(text, chart, Weight.MAJOR)
        else:
            outcome = (
                "clearly recovers over a tenth of the donor's effect"
                if clear
                else "has a clear effect"
            )
            yield Finding(
                f"With {DONORS[kind]}, no patch between the first layer and the last {outcome}.",
                chart,
                Weight.MINOR,
            )


def directions(results: StudyResults) -> Iterator[Finding]:
    settings: dict[tuple[str, int, str], dict[str, Row]] = defaultdict(dict)
    for row in results.named("swap_effects", experiment="direction").rows:
        settings[row["donor_kind"], row["layer"], row["slot"]][row["method"]] = row
    for (kind, layer, _), rows in settings.items():
        if not (
            fitted := [rows[name] for name in ("das", "mean_difference", "probe") if name in rows]
        ):
            continue
        chosen = max(fitted, key=lambda row: row["flips"])
        controls = [rows[name] for name in ("random_direction", "das_arbitrary") if name in rows]
        is_ahead = all(chosen["flips_low"] > row["flips_high"] for row in controls)
        flips = with_interval(chosen["flips"], chosen["flips_low"], chosen["flips_high"], "share")
        text = (
            f"With {DONORS[kind]}, swapping one direction of layer {layer}, found by {DIRECTIONS[chosen['method']]}, "
            f"flips {flips} of held-out decisions, which is {'not ' * (not is_ahead)}clearly more than the controls do."
        )
        yield Finding(text, "direction_effects", Weight.USUAL)
