"""A batch's result as rows of the warehouse's tables."""

import numpy as np
import polars as pl

from agreebase.ingest.arrays import Strings
from agreebase.ingest.jobs.donors import donor_numbers
from agreebase.ingest.jobs.job import Job
from agreebase.ingest.jobs.plan import PlannedShard
from agreebase.ingest.scoring.results import Result, VectorRows

CUT = "its last words are past the context window, and have no vector"


def score_rows(
    job: Job, planned: PlannedShard, result: Result, dtype: str
) -> tuple[str, pl.DataFrame]:
    """The table that takes the job's scores, and its new rows."""
    variants = planned.batch.variants
    is_scored = (result.scores.reason == "") & (result.items.reason == "")[variants.item]
    scores, item, treatment = (
        result.scores[is_scored],
        variants.item[is_scored],
        variants.treatment[is_scored],
    )
    item_id, names, n_words = (
        planned.batch.items.item_id[item],
        _names(job)[treatment],
        variants.words.lengths[is_scored],
    )
    rescoring = (
        {}
        if dtype == "float32"
        else {"is_rescored": scores.is_rescored, "baseline_margin": scores.baseline_margin}
    )
    if job.descriptions is not None:
        columns = {
            "item_id": item_id,
            "intervention": names,
            "n_words": n_words,
            "margin": scores.margin,
        }
        rows = pl.DataFrame(columns | {"baseline_margin": scores.baseline_margin} | rescoring)
        if job.donors is not None and result.donor_margins is not None:
            donors = job.donors.select("item_id", "number", "donor_id", "donor_kind")
            rows = rows.with_columns(
                number=donor_numbers(job.treatments)[treatment],
                donor_margin=result.donor_margins[is_scored],
            )
            rows = rows.join(donors, ["item_id", "number"], "left", maintain_order="left").drop(
                "number"
            )
        return "intervention_scores", rows.with_columns(
            *job.descriptions[treatment], experiment=pl.lit(job.experiment)
        )
    columns = {
        "item_id": item_id,
        "condition": names,
        "n_hidden": n_words,
        "n_unknown": result.items.n_unknown[item],
        "n_pieces_correct": pl.Series(result.items.n_pieces_correct[item]).replace(0, None),
        "n_pieces_wrong": pl.Series(result.items.n_pieces_wrong[item]).replace(0, None),
        "logp_correct": scores.logp_correct,
        "logp_wrong": scores.logp_wrong,
        "logp_end_correct": scores.logp_end_correct,
        "logp_end_wrong": scores.logp_end_wrong,
        "sentence_margin": scores.sentence_margin,
        "has_tried_sentences": planned.batch.items.wrong_text[item] != "",
    }
    return "scores", pl.DataFrame(columns | rescoring, nan_to_null=True)


def skipped_rows(job: Job, planned: PlannedShard, result: Result) -> pl.DataFrame:
    """What the plan and the model left out. An item that is left out whole gets one row."""
    variants, whole = (
        planned.batch.variants,
        _with_reasons(np.where(planned.is_asked, result.items.reason, "")),
    )
    by_model = _with_reasons(result.scores.reason)
    by_model = by_model.with_columns(
        item=variants.item[by_model["item"]], treatment=variants.treatment[by_model["item"]]
    )
    in_part = pl.concat([by_model, planned.ruled_out], how="diagonal").join(
        whole, on="item", how="anti"
    )
    in_part = in_part.select("item", "reason", condition=_names(job)[in_part["treatment"]])
    rows = pl.concat([whole, in_part], how="diagonal")
    return planned.origins[rows["item"]].with_columns(
        *rows.drop("item"), experiment=pl.lit(job.experiment, pl.String)
    )


def cut_rows(planned: PlannedShard, result: Result) -> pl.DataFrame:
    rows = planned.origins.filter(result.items.is_cut)
    return rows.with_columns(reason=pl.lit(CUT), experiment=pl.lit("activations"))


def surprisal_rows(planned: PlannedShard, result: Result) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of the words' scores; and a row of `skipped` for each version and each reason why a word has none."""
    items, versions, scores = planned.batch.items, planned.batch.versions, result.word_scores
    if scores is None or not len(versions):
        return pl.DataFrame(), pl.DataFrame()
    starts, ends, in_tokens = (
        versions.word_starts,
        versions.word_ends,
        versions.token_positions.values,
    )
    item, changed = versions.item[starts.rows], np.full(len(in_tokens), None)
    for word in np.flatnonzero(in_tokens == 0):
        changed[word] = versions.text[starts.rows[word]][starts.values[word] : ends.values[word]]
    columns = {
        "sentence_id": items.sentence_id[item],
        "item_id": pl.Series(items.item_id[item] * versions.is_wrong[starts.rows]).replace(0, None),
        "position": starts.places + 1,
        "token_position": pl.Series(in_tokens).replace(0, None),
        "changed_form": pl.Series(changed.tolist(), dtype=pl.String),
        "n_pieces": scores.n_pieces,
        "surprisal": -scores.logp / np.log(2),
        "logp_end": scores.logp_end,
    }
    words, lacking = pl.DataFrame(columns, nan_to_null=True), _with_reasons(scores.reason)
    at = lacking["item"].to_numpy()
    lacking = lacking.with_columns(item=item[at], item_id=words["item_id"][at]).unique(
        maintain_order=True
    )
    origins = planned.origins[lacking["item"]].select("dataset", "source_id")
    return words, origins.with_columns(*lacking.drop("item"), experiment=pl.lit("surprisal"))


def word_rows(words: VectorRows) -> pl.DataFrame:
    return pl.DataFrame(vars(words)).with_columns(pl.col("item_id").replace(0, None))


def _names(job: Job) -> pl.Series:
    return pl.Series([treatment.name for treatment in job.treatments], dtype=pl.String)


def _with_reasons(reasons: Strings) -> pl.DataFrame:
    rows = np.flatnonzero(reasons != "")
    return pl.DataFrame(
        {"item": rows, "reason": reasons[rows].tolist()}, schema_overrides={"reason": pl.String}
    )
