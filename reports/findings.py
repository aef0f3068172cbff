"""A study's findings, as sentences computed from its numbers."""

from collections.abc import Callable, Iterator

from agreebase.analyses.caveats import find_caveats
from agreebase.analyses.stats import Estimate, independent_difference
from agreebase.reports import cause_findings, probe_findings
from agreebase.reports.charts.accuracy import FACETS
from agreebase.reports.formats import Row, accuracy_with_interval, difference, few, percent, points
from agreebase.reports.probe_findings import CLEAR_LEAD
from agreebase.reports.study_results import StudyResults

_CLEAR_BALANCED = 0.6


def findings(results: StudyResults) -> list[str]:
    parts: tuple[Callable[[StudyResults], Iterator[str]], ...] = (
        _accuracy,
        _caveats,
        _heuristics,
        _attraction,
        _masks,
        _staleness,
        _probes,
        _words,
    )
    parts += (cause_findings.erasure, cause_findings.patching, cause_findings.directions)
    return [sentence for part in parts for sentence in part(results)]


def _is_noise(change: Estimate) -> bool:
    return change.low <= 0 <= change.high


def _change(change: Estimate) -> str:
    return points(change) + (", within noise" if _is_noise(change) else "")


def _accuracy(results: StudyResults) -> Iterator[str]:
    for row in results.slice().rows.to_dicts():
        what = "items" if row["score"] == "target" else "pairs, scored as whole sentences"
        text = f"The model is right on {accuracy_with_interval(row)} of {row['n']:,} {what}"
        if row["balanced_accuracy"] is not None:
            text += f", and on {percent(row['balanced_accuracy'])} with the values weighed equally"
        known = f" The value is known for {row['n_with_value']:,} of them." * (0 < row["n_with_value"] < row["n"])
        yield f"{text}. {_verdict(row)}{known}{few(row['n'])}"


def _verdict(row: Row) -> str:
    baseline = row["majority_baseline"] or 0.5
    name = f"the majority baseline of {percent(baseline)}" if row["majority_baseline"] else "chance (50%)"
    is_ahead, is_skilled = row["accuracy"] >= baseline + CLEAR_LEAD, (row["balanced_low"] or 0) > _CLEAR_BALANCED
    if baseline == 1:
        return "All have the same value, so this cannot tell agreement from a preference for one form."
    if row["ci_low"] > baseline and (is_ahead or is_skilled):
        return f"That beats {name}."
    if is_ahead:
        return f"At this size, that is within noise of {name}."
    relation = "hardly above" if row["ci_low"] > baseline else "within noise of"
    relation = "below" if row["ci_high"] < baseline else relation
    warning = "" if is_skilled else ": the model shows little of this agreement, so the other results mean little"
    return f"That is {relation} {name}{warning}."


def _caveats(results: StudyResults) -> Iterator[str]:
    run, dataset = results.study.run, results.study.dataset
    for caveat in find_caveats(results.warehouse, run, dataset, ["masks", "table2", "interventions"]):
        yield f"Note: {caveat.removeprefix(f'{run} on {dataset}: ')}"


def _heuristics(results: StudyResults) -> Iterator[str]:
    for row in results.named("heuristics").rows.head(1).to_dicts():
        lead = difference(row)
        verdict = "is within noise of" if _is_noise(lead) else "beats" if lead.value > 0 else "falls short of"
        of_all = f" of {row['n_items']:,}" * (row["n"] < row["n_items"])
        yield (
            f"It {verdict} the best surface heuristic, the {row['heuristic']} ({percent(row['accuracy'])} on the "
            f"{row['n']:,}{of_all} items where it has a guess): {points(lead)}.{few(row['n'])}"
        )


def _attraction(results: StudyResults) -> Iterator[str]:
    rows = results.slice(derived={"attractors": FACETS["attractors"]}).rows.drop_nulls(
        ["balanced_accuracy", "attractors"]
    )
    by_count = {row["attractors"]: row for row in rows.to_dicts()}
    if (without := by_count.get("0")) and (one := by_count.get("1")):
        before, after = (
            Estimate(row["balanced_accuracy"], row["balanced_low"], row["balanced_high"]) for row in (without, one)
        )
        yield (
            f"With the values weighed equally, one attractor takes accuracy from {percent(before.value)} "
            f"to {percent(after.value)}: {_change(independent_difference(after, before))}."
            f"{few(one['n'], 'items with an attractor')}"
        )


def _masks(results: StudyResults) -> Iterator[str]:
    effects = {row["condition"]: row for row in results.named("mask_effects").rows.to_dicts()}
    names = {
        "mask_controller": "the controller",
        "mask_relativizer": "the relativizer",
        "mask_both": "both",
        "mask_others": "the rest of the context",
        "mask_random": "up to two of those other words, as a control",
    }
    shown = {name: effects[key] for key, name in names.items() if key in effects}
    sizes = {row["n"] for row in shown.values()}
    parts = [
        f"{name}, {_change(difference(row))}" + f" (n = {row['n']:,})" * (len(sizes) > 1) for name, row in shown.items()
    ]
    if parts:
        apart = " Each is measured on the items where it hides a word." * (len(sizes) > 1)
        scarce = few(min(sizes), "items, in part" if len(sizes) > 1 else "items")
        yield f"Hiding words from the prediction changes accuracy: {'; '.join(parts)}.{apart}{scarce}"


def _staleness(results: StudyResults) -> Iterator[str]:
    if stale := results.stale_analyses:
        yield f"These probes are out of date: {', '.join(stale)}. Probe again."


def _probes(results: StudyResults) -> Iterator[str]:
    yield from probe_findings.regions(results.probed("regions", "table1").rows)
    yield from probe_findings.dimensions(results.probed("sparse", "sparse_summary").rows)


def _words(results: StudyResults) -> Iterator[str]:
    rows = results.named("word_effects", "grouped_by = 'role'").rows.drop_nulls("effect_high").to_dicts()
    if harmful := [row for row in rows if row["effect_high"] < 0][:2]:
        listed = " and ".join(
            f"the {row['level']} ({row['mean_effect']:+.2f} [{row['effect_low']:+.2f}, {row['effect_high']:+.2f}])"
            for row in harmful
        )
        yield f"Hiding one word lowers the margin most for {listed}.{few(harmful[0]['n'])}"
    elif rows:
        yield "No single word, when hidden, lowers the margin by more than noise."
