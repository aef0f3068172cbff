"""What does the model use?

This section has the experiments that change the forward pass: hiding words, layers and heads,
erasing, patching, and swapping a direction. Its charts are in `charts.py`, and all that is of
patches inside the blocks in `components.py`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from agreebase.analyses.advice import Step, ingest_layers, repeat_interventions
from agreebase.analyses.interventions.registry import check_experiment, needs_stored_layer
from agreebase.analyses.stats import Estimate
from agreebase.diagnostics import Diagnostic
from agreebase.reports.data import StudyResults
from agreebase.reports.findings import (
    Finding,
    Verdict,
    Weight,
    is_lowest,
    judge_study,
    moves_accuracy,
)
from agreebase.reports.formats import BALANCED_DIFFERENCE, BALANCED_EFFECT, Row
from agreebase.reports.sections import Panel, Section, by_obstacle, gap, obstructed, unchecked_gap
from agreebase.reports.sections.interventions import charts, components
from agreebase.reports.sections.interventions.charts import DIRECTIONS, DONORS, FLIPS, RECOVERY
from agreebase.requests import ExperimentName, InterveneRequest

_INTRODUCTION = """
<p>Probes show what can be read. These experiments change the model's computation, and compare each
item with its own unchanged score. <em>Patching</em> gives an item the state of a <em>donor</em>, a
sentence of the other value. A <em>twin</em> is a donor that differs in nothing else.
<em>Erasing</em> removes all that a probe could read.</p>
"""

_SOME_RECOVERY = 0.1
"""A patch must clearly recover more than this to be called a peak."""
_FITTED_DIRECTIONS = ("das", "mean_difference", "probe")
_CONTROL_DIRECTIONS = ("random_direction", "das_arbitrary")


# Findings


def _word_findings(results: StudyResults) -> Iterator[Finding]:
    verdicts = judge_study(
        results,
        lambda runs: runs.named("word_effects", grouped_by="role").rows,
        BALANCED_EFFECT.estimate,
    )
    clear = [verdict for verdict in verdicts if verdict.is_clear]
    harmful = [verdict for verdict in clear if verdict.estimate.value < 0]
    if harmful:
        worst = min(harmful, key=lambda verdict: verdict.estimate.value)
        change = BALANCED_EFFECT.text(worst.row)
        text = f"Hiding the {worst.row['level']} alone lowers the margin ({change})"
        if is_lowest(worst, verdicts):
            text += ", more than hiding any other kind of word does"
        yield Finding(f"{text}.", "word_effects-role", Weight.MINOR)
    elif verdicts and not clear:
        text = "Hiding any single word has no clear effect on the margin."
        yield Finding(text, "word_effects-role", Weight.MINOR)


def _has_failed(erasure: Row) -> bool:
    """Return whether a fresh probe still reads the feature."""
    if erasure["probe_after"] is None:
        return False
    return bool(erasure["probe_after_low"] > erasure["probe_chance"])


def _has_worked(erasure: Row) -> bool:
    """Return whether a fresh probe clearly reads less than before, and no more than chance."""
    if erasure["probe_after"] is None or _has_failed(erasure):
        return False
    return bool(erasure["probe_after_high"] < erasure["probe_before"])


def erasure_verdict(row: Row) -> str:
    """Say whether an erasure worked, given its row of `intervention_effects`."""
    if row["probe_after"] is None:
        return "Whether the feature was erased has not been checked."
    erasure = f"erasure at layer {row['first_layer']}"
    check = charts.erasure_check(row)
    if _has_failed(row):
        return f"The {erasure} failed, so it cannot show that the feature is unused: {check}."
    if _has_worked(row):
        return f"The {erasure} worked: {check}."
    return f"Whether the {erasure} worked cannot be told: {check}."


def _erasure_findings(results: StudyResults) -> Iterator[Finding]:
    verdicts = judge_study(
        results,
        lambda runs: runs.named("intervention_effects", method="leace").rows,
        BALANCED_DIFFERENCE.estimate,
    )
    for verdict in verdicts:
        row = verdict.row
        # Only an erasure that worked can show that nothing follows from it.
        if verdict.is_clear or _has_worked(row):
            erasing = f"Erasing the feature at layer {row['first_layer']} where {row['predicate']}"
            text = f"{erasing} {moves_accuracy(verdict)}"
            if _has_failed(row):
                text += ", though it was not wholly erased"
            yield Finding(f"{text}.", "erasure_effects", Weight.MINOR)
        weight = Weight.MAJOR if _has_failed(row) else Weight.MINOR
        yield Finding(erasure_verdict(row), "erasure_effects", weight)


def _inner_patches(results: StudyResults) -> list[Row]:
    """Return the patches between the first layer and the last.

    At those two, the outcome follows from how a patch is made, and shows nothing of the model.
    """
    rows = results.named("swap_effects", experiment="patch", method="other_value").rows
    return [row for row in rows if 0 < row["layer"] < results.cache.runs[row["run"]].n_layers]


def _recovery(row: Row) -> Estimate:
    return RECOVERY.estimate(row)._replace(value=row["recovery"] or 0)


def _patch_findings(results: StudyResults) -> Iterator[Finding]:
    by_donors = defaultdict(list)
    for verdict in judge_study(results, _inner_patches, _recovery):
        by_donors[verdict.row["donor_kind"]].append(verdict)
    for kind, verdicts in by_donors.items():
        yield _patch_finding(kind, verdicts)


def _patch_finding(kind: str, verdicts: Sequence[Verdict]) -> Finding:
    chart = f"patch_map-{kind}-other_value"
    # A word that fewer than half of the items have does not speak for them all.
    most_items = max(verdict.row["n"] for verdict in verdicts)
    common = [verdict for verdict in verdicts if 2 * verdict.row["n"] >= most_items]
    clear = [verdict for verdict in common if verdict.is_clear]
    large = [verdict for verdict in clear if (verdict.estimate.low or 0) > _SOME_RECOVERY]
    if large:
        peak = max(large, key=lambda verdict: verdict.estimate.value).row
        text = (
            "Patching copies one word's state from a sentence of the other value (here "
            f"{DONORS[kind]}). Between the first layer and the last, it peaks at “{peak['slot']}” "
            f"in layer {peak['layer']}, where it does {RECOVERY.text(peak)} of what that whole "
            "sentence does."
        )
        return Finding(text, chart, Weight.MAJOR)
    outcome = "has a clear effect"
    if clear:
        outcome = "clearly recovers over a tenth of the donor's effect"
    text = f"With {DONORS[kind]}, no patch between the first layer and the last {outcome}."
    return Finding(text, chart, Weight.MINOR)


def _direction_findings(results: StudyResults) -> Iterator[Finding]:
    settings: dict[tuple[str, int, str], dict[str, Row]] = defaultdict(dict)
    for row in results.named("swap_effects", experiment="direction").rows:
        settings[row["donor_kind"], row["layer"], row["slot"]][row["method"]] = row
    for (kind, layer, _), by_method in settings.items():
        fitted = [by_method[name] for name in _FITTED_DIRECTIONS if name in by_method]
        controls = [by_method[name] for name in _CONTROL_DIRECTIONS if name in by_method]
        if not fitted:
            continue
        best = max(fitted, key=lambda row: row["flips"])
        is_ahead = all(best["flips_low"] > control["flips_high"] for control in controls)
        text = (
            f"With {DONORS[kind]}, swapping one direction of layer {layer}, found by "
            f"{DIRECTIONS[best['method']]}, flips {FLIPS.text(best)} of held-out decisions, which "
            f"is {'clearly' if is_ahead else 'not clearly'} more than the controls do."
        )
        yield Finding(text, "direction_effects", Weight.USUAL)


# Gaps


def _gaps(results: StudyResults) -> Iterator[Diagnostic]:
    done = {row["experiment"] for row in results.named("intervention_effects").rows}
    done |= {row["experiment"] for row in results.named("swap_effects").rows}
    if results.named("word_effects").rows:
        done.add("words")
    if missing := [name for name in get_args(ExperimentName) if name not in done]:
        yield from _missing(results, missing)

    stale = results.rows(
        "select distinct run, dataset, phenomenon, feature, experiment from interventions "
        f"where is_stale and {results.cache.scope_sql}"
    )
    if stale:
        listed = ", ".join(sorted(row["experiment"] for row in stale))
        steps = repeat_interventions(results.warehouse, results.run, results.study.dataset)
        text = f"Older than some of the items: {listed}."
        yield gap(results, text, *steps, code="stale-interventions")


def _missing(results: StudyResults, missing: Sequence[str]) -> Iterator[Diagnostic]:
    if unchecked := unchecked_gap(results, f"Not run: {', '.join(missing)}.", code="not-run"):
        yield unchecked
        return
    for obstacle, names in by_obstacle(results, check_experiment, missing).items():
        if obstacle:
            yield obstructed(results, f"Cannot be run: {', '.join(names)}.", obstacle)
        else:
            steps = _steps_to_run(results, names)
            yield gap(results, f"Not run: {', '.join(names)}.", *steps, code="not-run")


def _steps_to_run(results: StudyResults, names: Sequence[str]) -> list[Step]:
    request = InterveneRequest(experiments=tuple(names))
    if any(needs_stored_layer(name) for name in names):
        # A stored layer serves only if its states still bear on a score.
        last = results.run.last_editable_layer
        if not any(layer <= last for layer in results.fullest_layers):
            return [ingest_layers(), request]
    return [request]


# The section


def _fill(panel: Panel, results: StudyResults) -> None:
    for single in results.each:
        for donors in charts.donor_kinds(single):
            panel.draw_alone(single, charts.patch_map, donors=donors, method="other_value")
            panel.draw_alone(single, charts.patch_map, donors=donors, method="same_value")
        components.fill(panel, single)
    panel.draw(results, charts.direction_effects)
    panel.draw(results, charts.erasure_effects)
    panel.draw(results, charts.word_effects, by="role")
    panel.draw(results, charts.word_effects, is_minor=True, by="upos")
    panel.draw(results, charts.word_effects, is_minor=True, by="from_target")
    panel.draw(results, charts.joint_head_effects, is_minor=True)
    for single in results.each:
        panel.draw_alone(single, charts.layer_effects)
        for condition in charts.head_conditions(single):
            panel.draw_alone(single, charts.head_effects, is_minor=True, condition=condition)
        for tell in (_patch_findings, _direction_findings, _word_findings, _erasure_findings):
            panel.add_findings(single.study, tell(single))
        panel.gaps += _gaps(single)


SECTION = Section("interventions", "What does the model use?", _INTRODUCTION, _fill)
