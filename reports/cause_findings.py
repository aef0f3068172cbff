"""What hiding single words, erasing, patching and swapping a direction show, as findings."""

from collections import defaultdict
from collections.abc import Iterator

from agreebase.reports.charts.interventions import DIRECTIONS, DONORS
from agreebase.reports.findings import Finding, Weight, moves
from agreebase.reports.formats import Row, difference, few, percent, with_interval
from agreebase.reports.study_results import StudyResults

_SOME_RECOVERY = 0.1


def words(results: StudyResults) -> Iterator[Finding]:
    rows = [row for row in results.named("word_effects", grouped_by="role").rows if row["effect_high"] is not None]
    for row in [row for row in rows if row["effect_high"] < 0][:1]:
        change = with_interval(row["mean_effect"], row["effect_low"], row["effect_high"], "change")
        text = f"Of the single words with a clear effect, hiding the {row['level']} lowers the margin most ({change})."
        yield Finding(text + few(row["n"]), "word_effects-role", Weight.MINOR)
    if rows and all(row["effect_low"] <= 0 <= row["effect_high"] for row in rows):
        yield Finding("Hiding any single word has no clear effect on the margin.", "word_effects-role", Weight.MINOR)


def has_failed(erasure: Row) -> bool:
    """Whether a fresh probe still reads the feature, for a row of `intervention_effects`."""
    return erasure["probe_after"] is not None and erasure["probe_after_low"] > erasure["probe_chance"]


def erasure_verdict(row: Row) -> str:
    if row["probe_after"] is None:
        return "Whether the feature was erased has not been checked."
    reading = (
        f"a fresh probe goes from {percent(row['probe_before'])} to {percent(row['probe_after'])} on held-out words"
    )
    reading += f", where chance is {percent(row['probe_chance'])}"
    if has_failed(row):
        return f"The erasure at layer {row['first_layer']} failed, so a small effect of it proves nothing: {reading}."
    if row["probe_after_high"] >= row["probe_before"]:
        return f"Whether the erasure at layer {row['first_layer']} worked cannot be told: {reading}."
    return f"The erasure at layer {row['first_layer']} worked: {reading}."


def erasure(results: StudyResults) -> Iterator[Finding]:
    for row in results.named("intervention_effects", method="leace").rows:
        text = f"Erasing the feature at layer {row['first_layer']} where {row['predicate']} {moves(difference(row))}"
        text += ", though it was not wholly erased" * has_failed(row)
        yield Finding(f"{text}.{few(row['n'])}", "erasure_effects", Weight.MINOR)
        yield Finding(erasure_verdict(row), "erasure_effects", Weight.MAJOR if has_failed(row) else Weight.MINOR)


def patching(results: StudyResults) -> Iterator[Finding]:
    by_kind = defaultdict(list)
    for row in results.named("swap_effects", experiment="patch", method="other_value").rows:
        by_kind[row["donor_kind"]].append(row)
    for kind, rows in by_kind.items():
        chart, most = f"patch_map-{kind}-other_value", max(row["n"] for row in rows)
        clear = [row for row in rows if (row["recovery_low"] or 0) > _SOME_RECOVERY and 2 * row["n"] >= most]
        if not clear:
            text = f"With {DONORS[kind]}, no patch clearly recovers over a tenth of the donor's effect."
            if all((row["recovery_low"] or 0) <= 0 <= (row["recovery_high"] or 0) for row in rows):
                text = f"With {DONORS[kind]}, patching has no clear effect at any layer."
            yield Finding(text, chart, Weight.MINOR)
            continue
        first, last = (max(clear, key=lambda row: (side * row["layer"], row["recovery"])) for side in (-1, 1))
        if first["slot"] == last["slot"]:
            first = last = max(clear, key=lambda row: row["recovery"])
        recovery = with_interval(last["recovery"], last["recovery_low"], last["recovery_high"], "share")
        start = f"at “{first['slot']}” within layer {first['layer']}, and " * (first["slot"] != last["slot"])
        text = (
            f"Patching, which copies one word's state from a sentence of the other value (here {DONORS[kind]}), moves "
            f"the choice most {start}at “{last['slot']}” {'within' if start else 'in'} layer {last['layer']}, "
            f"where it does {recovery} of what that whole sentence does.{few(last['n'])}"
        )
        yield Finding(text, chart, Weight.MAJOR)


def directions(results: StudyResults) -> Iterator[Finding]:
    settings: dict[tuple[str, int, str], dict[str, Row]] = defaultdict(dict)
    for row in results.named("swap_effects", experiment="direction").rows:
        settings[row["donor_kind"], row["layer"], row["slot"]][row["method"]] = row
    for (kind, layer, _), rows in settings.items():
        if not (fitted := [rows[name] for name in ("das", "mean_difference", "probe") if name in rows]):
            continue
        best = max(fitted, key=lambda row: row["flips"])
        controls = [rows[name] for name in ("random_direction", "das_arbitrary") if name in rows]
        is_ahead = all(best["flips_low"] > row["flips_high"] for row in controls)
        flips = with_interval(best["flips"], best["flips_low"], best["flips_high"], "share")
        text = (
            f"With {DONORS[kind]}, swapping one direction of layer {layer}, found by {DIRECTIONS[best['method']]}, "
            f"flips {flips} of held-out decisions, which is {'not ' * (not is_ahead)}clearly more than the controls do."
        )
        yield Finding(text + few(best["n"]), "direction_effects", Weight.USUAL)
