"""What erasing, patching and swapping a direction show, as sentences."""

from collections.abc import Iterator

from agreebase.reports.charts.interventions import DONORS
from agreebase.reports.formats import Row, difference, few, percent, points
from agreebase.reports.study_results import StudyResults

_SOME_RECOVERY = 0.1


def erasure_verdict(row: Row) -> str:
    """Whether a fresh probe still reads the feature, for a row of `intervention_effects`."""
    if row["probe_after"] is None:
        return "Whether the feature was erased has not been checked."
    reading = (
        f"a fresh probe on held-out words goes from {percent(row['probe_before'])} to {percent(row['probe_after'])}"
    )
    reading += f", where chance is {percent(row['probe_chance'])}"
    if row["probe_after_low"] > row["probe_chance"]:
        return f"The erasure failed: {reading}. So a small effect does not show that the feature is unused."
    if row["probe_after_high"] >= row["probe_before"]:
        return f"Whether the erasure worked cannot be told: {reading}."
    return f"The erasure worked: {reading}."


def erasure(results: StudyResults) -> Iterator[str]:
    rows = results.named("intervention_effects", "experiment = 'erase'").rows
    for (layer, predicate), own in rows.group_by("first_layer", "predicate", maintain_order=True):
        methods = {row["method"]: row for row in own.to_dicts()}
        if (erased := methods.get("leace")) and (control := methods.get("random_direction")):
            yield (
                f"Erasing the feature at layer {layer} where {predicate} changes accuracy by "
                f"{points(difference(erased))}; erasing a random direction, by {points(difference(control))}. "
                f"{erasure_verdict(erased)}{few(erased['n'])}"
            )


def patching(results: StudyResults) -> Iterator[str]:
    rows = results.named("swap_effects", "experiment = 'patch'").rows.filter(method="other_value")
    for (kind,), own in rows.group_by("donor_kind", maintain_order=True):
        clear = own.filter(own["recovery_low"] > _SOME_RECOVERY, 2 * own["n"] >= max(own["n"]))
        best = clear.sort("layer", "recovery", descending=[False, True]).unique(
            "layer", keep="first", maintain_order=True
        )
        if best.is_empty():
            yield f"With {DONORS[kind]}, patching one word has no clear effect at any layer."
            continue
        first, last = (
            f"{row['slot']} at layer {row['layer']} ({percent(row['recovery'])})"
            for row in (best.row(at, named=True) for at in (0, -1))
        )
        path = f"the {first}" + f", and the {last}" * (len(best) > 1)
        yield f"With {DONORS[kind]}, the patches that recover most are {path}.{few(max(best['n']))}"


def directions(results: StudyResults) -> Iterator[str]:
    rows = results.named("swap_effects", "experiment = 'direction'").rows
    for (kind, layer, _), own in rows.group_by("donor_kind", "layer", "slot", maintain_order=True):
        flips = {row["method"]: percent(row["flips"]) for row in own.to_dicts()}
        if {"das", "mean_difference", "probe", "random_direction"} <= set(flips):
            arbitrary = f", and DAS on arbitrary labels {flips['das_arbitrary']}" if "das_arbitrary" in flips else ""
            yield (
                f"With {DONORS[kind]} at layer {layer}, swapping one direction flips {flips['das']} of held-out "
                f"decisions by DAS, {flips['mean_difference']} by the difference of means and {flips['probe']} by the "
                f"probe's weights. A random one flips {flips['random_direction']}{arbitrary}.{few(max(own['n']))}"
            )
