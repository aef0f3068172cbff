"""The texts that a job scores word by word: sentences as they are written, and items' wrong versions."""

import numpy as np
import polars as pl

from agreebase.ingest.arrays import Flags, strings
from agreebase.ingest.jobs.job import Job
from agreebase.ingest.models.changed_words import words_of
from agreebase.ingest.models.tokenization import Texts
from agreebase.ingest.readers.pairs import same
from agreebase.ingest.scoring.batches import Items, Versions


def carriers(job: Job, origins: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The items of a job, with the versions that go in the same pass; and the sentences that have to go alone.

    `origins` has each item's sentence.
    """
    wrong = job.versions.drop_nulls().select("item_id", wants_wrong=True)
    written = job.versions.filter(pl.col("item_id").is_null())["sentence_id"]
    is_first = pl.col("item_id") == pl.col("item_id").min().over("sentence_id")
    items = job.missing.with_columns(is_asked=True).join(
        wrong, on="item_id", how="full", coalesce=True
    )
    items = items.join(origins, on="item_id").with_columns(
        pl.col("treatments", "layers").fill_null([]),
        pl.col("is_asked", "wants_wrong").fill_null(False),
        wants_sentence=is_first & pl.col("sentence_id").is_in(written.implode()),
    )
    return items, written.filter(~written.is_in(items["sentence_id"].implode()))


def versions_of(items: Items, wants_sentence: Flags, wants_wrong: Flags) -> Versions:
    """The items have their targets here, even those that the model compares as whole sentences alone."""
    rows = np.concatenate([np.flatnonzero(wants_sentence), np.flatnonzero(wants_wrong)])
    if not len(rows):
        return Versions.empty()
    texts, spans = list(items.text[wants_sentence]), {}
    for row in np.flatnonzero(wants_wrong):
        text, wrong_text = items.text[row], items.wrong_text[row]
        if items.target_position[row]:
            before = items.word_starts.offsets[row] - 1
            start = int(items.word_starts.values[before + items.target_position[row]])
            end = int(items.word_ends.values[before + items.target_end_position[row]])
            replaced = text[:start] + items.wrong_form[row] + text[end:]
            if same(wrong_text := wrong_text or replaced, replaced):
                spans[len(texts)] = start, end
        texts.append(wrong_text)
    words = words_of(
        Texts(strings(texts), items.text[rows], items.word_starts[rows], items.word_ends[rows]),
        spans,
    )
    return Versions(rows, np.arange(len(rows)) >= wants_sentence.sum(), strings(texts), *words)
