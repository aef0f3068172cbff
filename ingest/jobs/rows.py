"""A batch's result as rows of the warehouse's tables."""

from typing import Any

import numpy as np
import polars as pl

from agreebase.ingest.arrays import Flags, Strings
from agreebase.ingest.jobs.batching import PlannedShard, donor_numbers
from agreebase.ingest.jobs.job import Job
from agreebase.ingest.scoring.batches import Batch, Result, VectorRows

CUT = "its last words are past the context window, and have no vector"


def score_rows(job: Job, batch: Batch, result: Result, dtype: str) -> tuple[str, pl.DataFrame]:
    """Return the name of the table that takes a job's scores, and its new rows.

    `dtype` is the run's. Only a 16-bit run records which rows were scored in float32.
    """
    is_scored = (result.scores.reason == "") & (result.items.reason == "")[batch.variants.item]
    rescoring = {}
    if dtype != "float32":
        scores = result.scores[is_scored]
        rescoring = {"is_rescored": scores.is_rescored, "baseline_margin": scores.baseline_margin}
    if job.descriptions is None:
        columns = _prediction_columns(job, batch, result, is_scored)
        return "scores", pl.DataFrame(columns | rescoring, nan_to_null=True)

    treatment = batch.variants.treatment[is_scored]
    rows = pl.DataFrame(_intervention_columns(job, batch, result, is_scored) | rescoring)
    if job.donors is not None and result.donor_margins is not None:
        donors = job.donors.select("item_id", "number", "donor_id", "donor_kind")
        rows = rows.with_columns(
            number=donor_numbers(job.treatments)[treatment],
            donor_margin=result.donor_margins[is_scored],
        )
        rows = rows.join(donors, ["item_id", "number"], "left", maintain_order="left")
        rows = rows.drop("number")
    rows = rows.with_columns(*job.descriptions[treatment], experiment=pl.lit(job.experiment))
    return "intervention_scores", rows


def _prediction_columns(job: Job, batch: Batch, result: Result, is_scored: Flags) -> dict[str, Any]:
    scores = result.scores[is_scored]
    item = batch.variants.item[is_scored]
    return {
        "item_id": batch.items.item_id[item],
        "condition": _treatment_names(job)[batch.variants.treatment[is_scored]],
        "n_hidden": batch.variants.words.lengths[is_scored],
        "n_unknown": result.items.n_unknown[item],
        "n_pieces_correct": pl.Series(result.items.n_pieces_correct[item]).replace(0, None),
        "n_pieces_wrong": pl.Series(result.items.n_pieces_wrong[item]).replace(0, None),
        "logp_correct": scores.logp_correct,
        "logp_wrong": scores.logp_wrong,
        "logp_end_correct": scores.logp_end_correct,
        "logp_end_wrong": scores.logp_end_wrong,
        "sentence_margin": scores.sentence_margin,
        "has_tried_sentences": batch.items.wrong_text[item] != "",
    }


def _intervention_columns(
    job: Job, batch: Batch, result: Result, is_scored: Flags
) -> dict[str, Any]:
    scores = result.scores[is_scored]
    return {
        "item_id": batch.items.item_id[batch.variants.item[is_scored]],
        "intervention": _treatment_names(job)[batch.variants.treatment[is_scored]],
        "n_words": batch.variants.words.lengths[is_scored],
        "margin": scores.margin,
        "baseline_margin": scores.baseline_margin,
    }


def skipped_rows(job: Job, planned: PlannedShard, result: Result) -> pl.DataFrame:
    """Return what the plan and the model left out. An item that is left out whole gets one row."""
    whole_items = _with_reasons(np.where(planned.is_asked, result.items.reason, ""), "item")
    by_model = _with_reasons(result.scores.reason, "variant")
    variants = planned.batch.variants
    by_model = by_model.select(
        "reason",
        item=variants.item[by_model["variant"]],
        treatment=variants.treatment[by_model["variant"]],
    )
    in_part = pl.concat([by_model, planned.ruled_out], how="diagonal")
    in_part = in_part.join(whole_items, on="item", how="anti")
    in_part = in_part.select(
        "item", "reason", condition=_treatment_names(job)[in_part["treatment"]]
    )
    rows = pl.concat([whole_items, in_part], how="diagonal")
    origins = planned.origins[rows["item"]]
    return origins.with_columns(*rows.drop("item"), experiment=pl.lit(job.experiment, pl.String))


def cut_rows(planned: PlannedShard, result: Result) -> pl.DataFrame:
    """Return a row of `skipped` for each item whose last words got no vector."""
    rows = planned.origins.filter(result.items.is_cut)
    return rows.with_columns(reason=pl.lit(CUT), experiment=pl.lit("activations"))


def surprisal_rows(planned: PlannedShard, result: Result) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the words' scores, and a row of `skipped` for each reason why a version lacks some."""
    items = planned.batch.items
    versions = planned.batch.versions
    scores = result.word_scores
    if scores is None or not len(versions):
        return pl.DataFrame(), pl.DataFrame()

    version = versions.word_starts.rows  # (words,)
    item = versions.item[version]  # (words,)
    token_position = versions.token_positions.values  # (words,), 0 for a changed word
    changed_form = np.full(len(version), None)
    for word in np.flatnonzero(token_position == 0):
        span = slice(versions.word_starts.values[word], versions.word_ends.values[word])
        changed_form[word] = versions.text[version[word]][span]
    columns = {
        "sentence_id": items.sentence_id[item],
        "item_id": pl.Series(items.item_id[item] * versions.is_wrong[version]).replace(0, None),
        "position": versions.word_starts.places + 1,
        "token_position": pl.Series(token_position).replace(0, None),
        "changed_form": pl.Series(changed_form.tolist(), dtype=pl.String),
        "n_pieces": scores.n_pieces,
        "surprisal": -scores.logp / np.log(2),
        "logp_end": scores.logp_end,
    }
    words = pl.DataFrame(columns, nan_to_null=True)

    unscored = _with_reasons(scores.reason, "word")
    at = unscored["word"].to_numpy()
    unscored = unscored.select("reason", item=item[at], item_id=words["item_id"][at])
    unscored = unscored.unique(maintain_order=True)
    origins = planned.origins[unscored["item"]].select("dataset", "source_id")
    return words, origins.with_columns(*unscored.drop("item"), experiment=pl.lit("surprisal"))


def word_rows(words: VectorRows) -> pl.DataFrame:
    """Return the `sentence_id`, `position` and `item_id` of each row of a result's vectors."""
    return pl.DataFrame(vars(words)).with_columns(pl.col("item_id").replace(0, None))


def _treatment_names(job: Job) -> pl.Series:
    return pl.Series([treatment.name for treatment in job.treatments], dtype=pl.String)


def _with_reasons(reasons: Strings, name: str) -> pl.DataFrame:
    """Return each `reason` that is not empty, with its place in the column `name`."""
    places = np.flatnonzero(reasons != "")
    columns = {name: places, "reason": reasons[places].tolist()}
    return pl.DataFrame(columns, schema_overrides={"reason": pl.String})
