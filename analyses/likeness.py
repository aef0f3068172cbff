"""Like with like: the rows that `slice` and `contrast` may compare, their score and their clusters.

Runs are compared by a score that all of them have, and masks by the fair targets. A run that is
unfinished is left out, and so are stimuli whose counterparts cannot take a mask. Intervals go by
clusters: the sets of rows that are independent of each other.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from agreebase.analyses.advice import how_to_score_sentences, n_without_sentences
from agreebase.analyses.selection import Column, Selection
from agreebase.database.sqltext import internal_sql, literal
from agreebase.datasets import Design, stored_designs
from agreebase.derivations import lineage
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.filtering import source_key
from agreebase.ingest.corpus.clusters import SENTENCE_KEY, merged_frames
from agreebase.requests import Score
from agreebase.runs import Run, stored_runs

COLUMNS_OF_RUNS = ("run", "model", "family", "step")
_NOT_OF_STIMULI = {*COLUMNS_OF_RUNS, "dataset", "phenomenon", "feature", "condition"}


class Scoring(NamedTuple):
    """SQL for a row's margin, and SQL for the name of the score that this margin is."""

    margin: str
    name: str


_OF_EACH_STUDY = Scoring("predictions.margin", "predictions.score")
_FAIR_TARGETS = Scoring(
    "case when predictions.is_target_fair then predictions.target_margin end", "'target'"
)
_WHOLE_SENTENCES = Scoring("predictions.sentence_margin", "'sentence'")
_WHY_LACKING = {
    "sentence": "whose whole sentence does not fit a model's window, or was not scored",
    "target": "which have no target on which the forms can be compared",
}


def keep_comparable(
    selection: Selection,
    score: Score,
    *,
    apart: Sequence[str] | None = None,
    is_margin: bool = False,
) -> Scoring:
    """Choose the score of the selected rows, and keep those that can be compared by it.

    Args:
        selection: The rows, with all their columns to group by. Filters are added to it.
        score: The score that was asked for. "auto" takes each study's own; but in a dataset whose
            masks are selected it takes the fair targets, with and without a mask.
        apart: If studies are compared with each other: the columns of a study that are not
            compared. Each group of those takes a score that all its studies have.
        is_margin: Whether those studies' margins are compared, and not only their accuracies.
    """
    with_masks = _datasets_with_masks(selection)
    if score == "auto":
        cases = {f"predictions.dataset = {literal(name)}": _FAIR_TARGETS for name in with_masks}
        scoring = _first_that_applies(cases, _OF_EACH_STUDY)
    else:
        scoring = Scoring(f"predictions.{score}_margin", literal(score))

    if apart is not None:
        fixed: Score = "target" if score == "auto" and with_masks else score
        cases = _common_scorings(selection, fixed, apart, is_margin=is_margin)
        scoring = _first_that_applies(cases, scoring)

    if score != "auto" or (apart is not None and cases):
        _tell_of_items_without(selection, scoring)
    selection.filters.append(f"{scoring.margin} is not null")
    if with_masks and any(map(_tells_stimuli_apart, selection.columns.values())):
        _even_out_masks(selection)
    return scoring


def _tell_of_items_without(selection: Selection, scoring: Scoring) -> None:
    """Count the items that have their study's own score and lack this one. No caveat has them."""
    lacking = selection.warehouse.query(
        f"select predictions.dataset, {scoring.name} as score, count(distinct predictions.item_id) "
        f"from {selection.source} and predictions.condition = 'none' "
        f"and predictions.margin is not null and {scoring.margin} is null "
        "group by all order by all"
    )
    for dataset, score, n_items in lacking.rows():
        text = f"In {dataset}, {n_items:,} scored items are left out, {_WHY_LACKING[score]}."
        selection.tell(Diagnostic(text, code="items-without-score", severity="warning"))


def _datasets_with_masks(selection: Selection) -> list[str]:
    if not selection.uses("condition"):
        return []
    datasets = selection.warehouse.query(
        f"select distinct predictions.dataset from {selection.source} "
        "and predictions.condition != 'none' order by 1"
    )
    return datasets.to_series().to_list()


def _first_that_applies(cases: Mapping[str, Scoring], otherwise: Scoring) -> Scoring:
    """Return a scoring that takes, for each row, that of the first predicate which it meets."""
    if not cases:
        return otherwise
    margins = " ".join(f"when {test} then {scoring.margin}" for test, scoring in cases.items())
    names = " ".join(f"when {test} then {scoring.name}" for test, scoring in cases.items())
    return Scoring(
        f"case {margins} else {otherwise.margin} end", f"case {names} else {otherwise.name} end"
    )


def _common_scorings(
    selection: Selection, score: Score, apart: Sequence[str], *, is_margin: bool
) -> dict[str, Scoring]:
    """Check that the studies of each group can be compared.

    Returns:
        For each group in which "auto" cannot take each study's own score: a SQL predicate for its
        rows, and the scoring that it takes.
    """
    stored = stored_runs(selection.warehouse)
    keys = "".join(f"predictions.{name}, " for name in apart)
    sql = internal_sql("common_score", keys=keys, source=selection.source)
    cases = {}
    for group in selection.warehouse.query(sql).to_dicts():
        runs = [stored[name] for name in group["runs"]]
        taken = group["common_score"] if score == "auto" else score
        if refusal := unlike_figures(runs, taken, is_margin=is_margin):
            raise refusal
        if taken == "sentence":
            datasets = [group["dataset"]] if "dataset" in apart else selection.datasets
            _require_sentences(selection, runs, datasets)
        if score == "auto" and not group["is_score_of_all"]:
            tests = [
                f"predictions.{name} is not distinct from {literal(group[name])}" for name in apart
            ]
            predicate = " and ".join(tests) or "true"
            cases[predicate] = _FAIR_TARGETS if taken == "target" else _WHOLE_SENTENCES
    return cases


def unlike_figures(runs: Sequence[Run], score: str, *, is_margin: bool) -> AgreebaseError | None:
    """Return why these runs' figures under this score do not measure one thing, if they do not."""
    left_to_right = [run.run for run in runs if run.predicts_from_previous_word]
    seeing_suffix = [run.run for run in runs if run.sees_suffix]
    if left_to_right and seeing_suffix and (is_margin or score == "target"):
        return AgreebaseError(
            f"{seeing_suffix[0]} reads the words after the target and {left_to_right[0]} does "
            "not, so their margins are unlike. Score the first with ",
            Option("context", "prefix"),
            "; or compare whole sentences, with ",
            Option("measure", "accuracy"),
            " and no masks.",
            code="unlike-contexts",
        )
    if score == "sentence" and is_margin and len({run.pll for run in runs}) > 1:
        with_pll = next(run.run for run in runs if run.pll)
        return AgreebaseError(
            f"The sentence margins of {with_pll} are of another kind than those of the other "
            "runs. Give ",
            Option("measure", "accuracy"),
            "; or compare targets, with ",
            Option("context", "prefix"),
            " for a masked model.",
            code="unlike-sentence-margins",
        )
    return None


def _require_sentences(selection: Selection, runs: Sequence[Run], datasets: Sequence[str]) -> None:
    for run in runs:
        for dataset in datasets:
            if n_without_sentences(selection.warehouse, run, dataset):
                raise AgreebaseError(
                    f"These runs are compared on whole sentences, and {run.run} has scored only "
                    "targets.",
                    code="no-sentence-scores",
                    remedy=how_to_score_sentences(selection.warehouse, run, dataset),
                )


def _tells_stimuli_apart(column: Column) -> bool:
    # One that reads none of our columns is the source's, or a word's.
    return not column.reads or not column.reads <= _NOT_OF_STIMULI


def _even_out_masks(selection: Selection) -> None:
    """Where some stimuli cannot take a mask, leave out their counterparts at the other levels."""
    uneven = selection.warehouse.query(internal_sql("uneven_masks", source=selection.source))
    for run, dataset, condition, are_counterparts_known in uneven.rows():
        study = f"predictions.run = {literal(run)} and predictions.dataset = {literal(dataset)}"
        if are_counterparts_known:
            mask = f"run = {literal(run)} and condition = {literal(condition)}"
            left_out = (
                f"predictions.item_id in (select item_id from agreebase_uneven_masks where {mask})"
            )
            code = "counterparts-left-out"
            outcome = "Their counterparts with no attractor are left out too."
        else:
            left_out = f"predictions.condition = {literal(condition)}"
            code = "mask-left-out"
            outcome = (
                "Neither frames nor tags show their counterparts, so that mask gets no estimate."
            )
        selection.filters.append(f"not ({study} and {left_out})")
        text = (
            f"In {dataset}, stimuli whose attractor is just before the target cannot take "
            f"{condition}. {outcome}"
        )
        selection.tell(Diagnostic(text, code=code, severity="warning"))


def leave_out_unfinished(selection: Selection) -> list[str]:
    """Leave out the runs that have not come to some selected items, and return their names.

    All stay if fewer than two would be left to compare.
    """
    runs = selection.warehouse.query(internal_sql("waiting_items", source=selection.source))
    unfinished = runs.filter(pl.col("n_waiting") > 0)
    if len(runs) - len(unfinished) < 2:
        return []
    for run, n_waiting in unfinished.rows():
        selection.filters.append(f"predictions.run != {literal(run)}")
        text = (
            f"The run {run} is unfinished, and is left out: it has not scored {n_waiting:,} of "
            "these items."
        )
        selection.tell(Diagnostic(text, code="unfinished-run", severity="warning"))
    return unfinished["run"].to_list()


def keep_counterparts(selection: Selection, figure: str) -> None:
    """Compare derived datasets on the sources that each of them has a figure for.

    Args:
        selection: The rows of the datasets that are compared.
        figure: SQL for a row's figure, which is null where it has none.
    """
    warehouse = selection.warehouse
    if warehouse.query("from agreebase_derivations").is_empty():
        return
    source = selection.source_where([*selection.filters, f"{figure} is not null"])
    unshared = internal_sql("unshared_variants", source=source)
    n_unshared = warehouse.query(f"select count(distinct unshared_id) from ({unshared})").item()
    if n_unshared:
        selection.filters.append(
            f"not exists (from ({unshared}) "
            "where unshared_run = predictions.run and unshared_id = predictions.item_id)"
        )
        text = f"{n_unshared:,} items are left out: some of these datasets lack their counterpart."
        selection.tell(Diagnostic(text, code="no-counterpart", severity="warning"))


def cluster_sql(selection: Selection, within: str | None, *, across_datasets: bool = False) -> str:
    """Return SQL for a row's cluster. This may add a join, so read `selection.source` afterwards.

    Args:
        selection: The rows, with all their filters and their columns to group by.
        within: The column that names each row's frame. With "", each sentence is a cluster. With
            None, a row keeps the `cluster_id` that `add` gave it, wherever that holds.
        across_datasets: Whether datasets are compared. Frames of one name in two datasets are
            then the same frame.
    """
    designs = stored_designs(selection.warehouse) if within is None else {}
    if within is None and across_datasets and not _are_of_one_family(selection):
        within = _shared_frame_column(selection.datasets, designs)
    if within == "":
        return SENTENCE_KEY
    if within:
        frame = _frame_or_sentence(selection.resolve(within.strip()).sql)
        return _merge_frames(selection, frame, across_datasets=across_datasets)

    cases = _exceptions_to_stored_clusters(selection, designs)
    if not cases and not across_datasets and selection.relation == "predictions":
        return "predictions.cluster_id"
    cases.append(f"when true then coalesce(predictions.cluster_id, {SENTENCE_KEY})::varchar")
    return _merge_frames(selection, f"case {' '.join(cases)} end", across_datasets=across_datasets)


def _are_of_one_family(selection: Selection) -> bool:
    """Return whether the datasets all come from one, so that they have its clusters."""
    with selection.warehouse.read() as connection:
        origins = {lineage(connection, dataset)[-1] for dataset in selection.datasets}
    return len(origins) == 1


def _shared_frame_column(datasets: Sequence[str], designs: Mapping[str, Design]) -> str | None:
    """Return the column of frames that all these datasets declare, if there is one."""
    declared = {designs.get(dataset, Design()).declared_within for dataset in datasets}
    if len(declared - {""}) > 1:
        raise AgreebaseError(
            "These datasets declare different frames. Say which to use with ",
            Option("within"),
            ".",
            code="different-frames",
        )
    if len(declared) == 1:
        return declared.pop() or None
    return None


def _exceptions_to_stored_clusters(
    selection: Selection, designs: Mapping[str, Design]
) -> list[str]:
    """Return a `when ... then` with the frame of each kind of row whose `cluster_id` won't do."""
    grouped_by = set(map(source_key, selection.columns))
    cases = []
    for dataset, design in designs.items():
        if not design.within or (selection.datasets and dataset not in selection.datasets):
            continue
        of_dataset = f"predictions.dataset = {literal(dataset)}"
        if design.is_guessed and source_key(design.within) in grouped_by:
            # The column was taken for the frames by its name alone, and the user makes it a factor.
            cases.append(f"when {of_dataset} then {SENTENCE_KEY}::varchar")
        elif selection.relation != "predictions":
            # A single sentence is no item, and so has no stored cluster.
            frame = _frame_or_sentence(selection.declared_column(design.within, dataset))
            cases.append(
                f"when {of_dataset} and predictions.item_id is null "
                f"then predictions.dataset || {frame}"
            )
    return cases


def _frame_or_sentence(frame: str) -> str:
    """Return SQL that gives a row with no frame its sentence as one."""
    return f"coalesce({frame}::varchar, md5(predictions.text))"


def _merge_frames(selection: Selection, frame: str, *, across_datasets: bool) -> str:
    """Return SQL for a row's frame, in which frames that share a sentence have one name."""
    scope = "" if across_datasets else "predictions.dataset || ' ' || "
    frame = f"({scope}{frame})"
    members = selection.warehouse.query(
        f"select distinct {frame} as frame, hash({scope}predictions.text) as sentence "
        f"from {selection.source}"
    )
    if not members["sentence"].is_duplicated().any():
        return frame

    renamed = (
        merged_frames(members)
        .with_columns(name=pl.col("frame").min().over("cluster_id"))
        .filter(pl.col("frame") != pl.col("name"))
        .sort("frame")
    )
    old_names = ", ".join(map(literal, renamed["frame"]))
    new_names = ", ".join(map(literal, renamed["name"]))
    selection.joins["merged"] = (
        f"left join (select unnest([{old_names}]) as agreebase_frame, "
        f"unnest([{new_names}]) as agreebase_cluster)\n"
        f"        on agreebase_frame = {frame}"
    )
    return f"coalesce(agreebase_cluster, {frame})"
