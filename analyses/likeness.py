"""Like with like: the score that `slice` and `contrast` take, and the rows that they leave out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from agreebase.analyses.advice import how_to_score_sentences, n_without_sentences
from agreebase.analyses.selection import Selection
from agreebase.database.sqltext import literal
from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError
from agreebase.progress import Progress
from agreebase.runs import Run, stored_runs

Score = Literal["auto", "target", "sentence"]

SCORES = ("auto", "target", "sentence")
OF_RUNS = ("run", "model", "family", "step")
_NOT_OF_STIMULI = {*OF_RUNS, "dataset", "phenomenon", "feature", "condition"}


class Scoring(NamedTuple):
    """SQL for a row's margin, and for the name of the score that it is."""

    margin: str
    name: str


def _named_scoring(selection: Selection, score: str) -> Scoring:
    return Scoring(selection.column(f"{score}_margin"), literal(score))


def _fair_targets(selection: Selection) -> Scoring:
    margin = f"case when {selection.column('is_target_fair')} then {selection.column('target_margin')} end"
    return Scoring(margin, "'target'")


def _either(cases: dict[str, Scoring], otherwise: Scoring) -> Scoring:
    """The scoring of the first predicate that is true of a row."""
    if not cases:
        return otherwise
    margins = " ".join(f"when {test} then {scoring.margin}" for test, scoring in cases.items())
    names = " ".join(f"when {test} then {scoring.name}" for test, scoring in cases.items())
    return Scoring(
        f"case {margins} else {otherwise.margin} end", f"case {names} else {otherwise.name} end"
    )


def _datasets_with_masks(selection: Selection) -> list[str]:
    if not (selection.reads("condition") or "condition" in selection.filtered_by):
        return []
    sql = f"select distinct predictions.dataset from {selection.source} and predictions.condition != 'none' order by 1"
    return selection.warehouse.query(sql).to_series().to_list()


def scoring_of(selection: Selection, score: Score) -> Scoring:
    """Each study's own score; but where masks are selected, that of the fair targets, with and without a mask."""
    if score not in SCORES:
        raise AgreebaseError(f"The score is one of {', '.join(SCORES)}, not {score!r}.")
    if score != "auto":
        return _named_scoring(selection, score)
    masked = {
        f"predictions.dataset = {literal(name)}": _fair_targets(selection)
        for name in _datasets_with_masks(selection)
    }
    return _either(masked, Scoring("predictions.margin", selection.column("score")))


def common_scoring(
    selection: Selection, score: Score, apart: Sequence[str], *, is_margin: bool
) -> Scoring:
    """For cells that are of several studies: a score that all have, in each group of the columns that stay `apart`."""
    warehouse, stored = selection.warehouse, stored_runs(selection.warehouse)
    keys = "".join(f"predictions.{name}, " for name in apart)
    groups = warehouse.query(f"""
        select
            * exclude (agreebase_run, own_score, is_fair, kind, context),
            list(distinct agreebase_run order by agreebase_run) as runs,
            agreebase_common_score(kind, context, own_score, is_fair) as common,
            count(distinct own_score) = 1 and min(own_score) = common as is_their_own
        from (
            select
                {keys}predictions.run as agreebase_run, {selection.column("score")} as own_score,
                {selection.column("is_target_fair")} as is_fair
            from {selection.source}
        )
        inner join (select run as agreebase_run, kind, context from runs) using (agreebase_run)
        group by all
    """)
    has_masks, cases = bool(_datasets_with_masks(selection)), {}
    for group in groups.to_dicts():
        taken = score if score != "auto" else "target" if has_masks else group["common"]
        runs = [stored[name] for name in group["runs"]]
        _refuse_unlike(runs, taken, is_margin=is_margin)
        if taken == "sentence":
            _require_sentences(selection, runs)
        if score == "auto" and not has_masks and not group["is_their_own"]:
            tests = [
                f"predictions.{name} is not distinct from {literal(group[name])}" for name in apart
            ]
            scoring = (
                _fair_targets(selection) if taken == "target" else _named_scoring(selection, taken)
            )
            cases[" and ".join(tests or ["true"])] = scoring
    return _either(cases, scoring_of(selection, score))


def _refuse_unlike(runs: Sequence[Run], score: str, *, is_margin: bool) -> None:
    masked = [run for run in runs if run.kind == "masked"]
    causal = [run for run in runs if run.kind != "masked"]
    seeing = [run for run in masked if run.sees_suffix]
    if causal and seeing and (is_margin or score == "target"):
        raise AgreebaseError(
            f"{seeing[0].run} reads the words after the target and {causal[0].run} does not, so their margins are "
            "unlike. Score the first with --context prefix; or compare whole sentences, with --measure accuracy and "
            "no masks."
        )
    if score == "sentence" and is_margin and len({run.pll for run in runs}) > 1:
        raise AgreebaseError(
            f"The sentence margins of {masked[0].run} are of another kind than those of the other runs. Give --measure "
            "accuracy; or compare targets, with --context prefix for a masked model."
        )


def _require_sentences(selection: Selection, runs: Sequence[Run]) -> None:
    warehouse = selection.warehouse
    for run in runs:
        for dataset in selection.datasets:
            if n_without_sentences(warehouse, run, dataset):
                lack = f"These runs are compared on whole sentences, and {run.run} has scored only targets."
                raise AgreebaseError(
                    lack,
                    code="no-sentence-scores",
                    remedy=how_to_score_sentences(warehouse, run, dataset),
                )


def leave_out_unfinished(selection: Selection, progress: Progress) -> list[str]:
    """Leave out the runs that have not come to some selected items, if two others are left. Returns their names."""
    behind = selection.warehouse.query(f"""
        with selected as (
            select distinct predictions.run, predictions.dataset, predictions.item_id from {selection.source}
        ),
        settled as (
            select run, item_id from scores
            union select run, item_id from skipped where run is not null and condition is null and experiment is null
        )
        select run, count(*) filter (where (run, item_id) not in (select (run, item_id) from settled)) as n_waiting
        from (select distinct run, dataset from selected)
        inner join (select distinct dataset, item_id from selected) using (dataset)
        group by run
        order by run
    """)
    unfinished = {run: n_waiting for run, n_waiting in behind.rows() if n_waiting}
    if len(behind) - len(unfinished) < 2:
        return []
    for run, n_waiting in unfinished.items():
        selection.filters.append(f"predictions.run != {literal(run)}")
        progress.note(
            f"The run {run} is unfinished, and is left out: it has not scored {n_waiting:,} of these items."
        )
    return list(unfinished)


def even_out_masks(selection: Selection, progress: Progress) -> None:
    """Where some stimuli cannot take a mask of attractors, their counterparts at the other levels go too."""
    of_stimuli = [
        name for name, read in selection.mentions.items() if not (read and read <= _NOT_OF_STIMULI)
    ]
    if not (of_stimuli and _datasets_with_masks(selection)):
        return
    uneven = selection.warehouse.query(f"""
        select run, dataset, condition, bool_and(is_known)
        from agreebase_uneven_masks
        inner join items using (item_id)
        semi join (select predictions.run, predictions.dataset, predictions.condition from {selection.source})
            using (run, dataset, condition)
        group by all
        order by all
    """)
    for run, dataset, condition, is_known in uneven.rows():
        study = f"predictions.run = {literal(run)} and predictions.dataset = {literal(dataset)}"
        if is_known:
            mask = f"run = {literal(run)} and condition = {literal(condition)}"
            lost = f"select item_id from agreebase_uneven_masks where {mask}"
            selection.filters.append(f"not ({study} and predictions.item_id in ({lost}))")
            outcome = "Their counterparts with no attractor are left out too."
        else:
            selection.filters.append(
                f"not ({study} and predictions.condition = {literal(condition)})"
            )
            outcome = (
                "Neither frames nor tags show their counterparts, so that mask gets no estimate."
            )
        progress.note(
            f"In {dataset}, stimuli whose attractor is just before the target cannot take {condition}. {outcome}"
        )


class Heard(Progress):
    """Keeps each note once."""

    def __init__(self) -> None:
        self.notes: list[Diagnostic] = []

    def note(self, message: str) -> None:
        if message not in self.notes:
            is_coded = isinstance(message, Diagnostic)
            self.notes.append(message if is_coded else Diagnostic(message, code="note"))
