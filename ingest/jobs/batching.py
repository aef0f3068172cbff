"""One shard's rows of a plan, as the arrays of a `Batch`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from agreebase.conditions import Condition
from agreebase.ingest.arrays import Flags, Integers, Ragged, Strings, strings
from agreebase.ingest.jobs.job import Job
from agreebase.ingest.models.tokenization import Texts
from agreebase.ingest.models.word_lists import words_of
from agreebase.ingest.readers.words import same_text
from agreebase.ingest.scoring.batches import (
    Batch,
    Donors,
    Items,
    Patch,
    Treatment,
    Variants,
    Versions,
)
from agreebase.runs import Run
from agreebase.store.shards import ItemKey

ORIGIN = ("item_id", "dataset", "source_id", "phenomenon", "feature")
"""The columns that name an item in `skipped`."""
NO_SUCH_WORD = "the item has no such word where the model would read it"


@dataclass(frozen=True)
class PlannedShard:
    """A batch for the model, with what it takes to store the result."""

    batch: Batch
    origins: pl.DataFrame
    """The `ORIGIN` of each of the batch's items, which are all of one dataset."""
    ruled_out: pl.DataFrame
    """The variants that no model need see: `item` and `treatment` as in a batch, and `reason`."""
    keys: list[ItemKey]
    """The batch's items, as the warehouse has them."""
    is_asked: Flags
    """False of the items that are here only for the surprisal of their words."""


def choosing_conditions(job: Job) -> list[Condition]:
    """Return the job's conditions that can choose a word. A plan has two columns for each."""
    return [condition for condition in job.conditions if condition.predicate != "false"]


def shard_of(rows: pl.DataFrame, job: Job, run: Run) -> PlannedShard:
    """Build the batch of one shard's rows of a `Plan`."""
    items = _with_wrong_texts(_items(rows), np.flatnonzero(rows["by_sentence"]))
    versions = versions_of(items, rows["wants_sentence"].to_numpy(), rows["wants_wrong"].to_numpy())
    # A target that rests on later words is no target for a model that does not read them.
    has_target = ~rows["needs_suffix"].to_numpy() | run.sees_suffix
    items = replace(items, target_position=items.target_position * has_target)

    variants, reasons = _variants(rows, job)
    donors = None
    if job.donors is not None:
        donors = donors_of(items, job.donors)
        variants = _with_aligned_words(variants, donors, job.treatments)
    if job.experiment:
        reasons[(reasons == "") & (variants.words.lengths == 0)] = NO_SUCH_WORD
    is_out = reasons != ""

    batch = Batch(
        items=items,
        variants=variants[~is_out],
        treatments=job.treatments,
        layers=rows["layers"][0].to_list(),
        judges_baselines=bool(job.experiment),
        versions=versions,
        context=run.context,
        pll=run.pll,
        conventions=run.conventions,
        inspection=job.inspection,
        donors=donors,
    )
    ruled_out = {
        "item": variants.item[is_out],
        "treatment": variants.treatment[is_out],
        "reason": reasons[is_out].tolist(),
    }
    return PlannedShard(
        batch=batch,
        origins=rows.select(ORIGIN).with_columns(pl.col("item_id").replace(0, None)),
        ruled_out=pl.DataFrame(ruled_out, schema_overrides={"reason": pl.String}),
        keys=_keys(rows),
        is_asked=rows["is_asked"].to_numpy(),
    )


def _items(rows: pl.DataFrame) -> Items:
    return Items(
        item_id=_integers(rows["item_id"]),
        sentence_id=_integers(rows["sentence_id"]),
        text=_strings(rows["text"]),
        wrong_form=_strings(rows["wrong_form"]),
        wrong_text=_strings(rows["wrong_text"]),
        target_position=_integers(rows["target_position"]),
        target_end_position=_integers(rows["target_end_position"]),
        word_starts=_ragged(rows["char_start"]),
        word_ends=_ragged(rows["char_end"]),
    )


def _keys(rows: pl.DataFrame) -> list[ItemKey]:
    wrong_sides = pl.col("wrong_form", "wrong_text").replace("", None)
    return rows.select("item_id", "sentence_id", "text", wrong_sides).rows()


def _target_spans(items: Items, rows: Any) -> tuple[Integers, Integers]:
    """Return the first character of each of these items' targets, and the one past its last.

    `rows` is an array of rows, or one row.
    """
    starts = items.word_starts.at(rows, items.target_position[rows] - 1)
    ends = items.word_ends.at(rows, items.target_end_position[rows] - 1)
    return starts, ends


def _with_wrong_texts(items: Items, rows: Integers) -> Items:
    """Give these items a whole wrong sentence: their text, with the wrong form for the target."""
    wrong_texts = items.wrong_text.copy()
    for row, start, end in zip(rows, *_target_spans(items, rows), strict=True):
        wrong_texts[row] = items.text[row][:start] + items.wrong_form[row] + items.text[row][end:]
    return replace(items, wrong_text=wrong_texts)


def _variants(rows: pl.DataFrame, job: Job) -> tuple[Variants, Strings]:
    """Return each item under each treatment that it lacks, and why it cannot take it, or "".

    Words and reasons are picked from one table. That has a row for each item under each condition,
    and then a row for each treatment, for those whose words are the same in every item.
    """
    conditions = choosing_conditions(job)
    words = [_ragged(rows[f"words_{n}"]) for n in range(len(conditions))]
    reasons = [_strings(rows[f"lacks_{n}"]) for n in range(len(conditions))]
    words.append(Ragged.of([[source] if isinstance(source, int) else [] for source in job.words]))
    reasons.append(strings([""] * len(job.words)))

    place_of: dict[Condition | int, int] = {condition: n for n, condition in enumerate(conditions)}
    condition_of_treatment = np.array([place_of.get(source, -1) for source in job.words], np.int64)
    wanted = _ragged(rows["treatments"])
    item = wanted.rows  # (variants,)
    treatment = wanted.values  # (variants,)
    condition = condition_of_treatment[treatment]
    picks = np.where(
        condition < 0, len(conditions) * len(rows) + treatment, condition * len(rows) + item
    )
    variants = Variants(item, treatment, Ragged.concatenate(words)[picks])
    return variants, np.concatenate(reasons)[picks]


def versions_of(items: Items, wants_sentence: Flags, wants_wrong: Flags) -> Versions:
    """Return the texts to score word by word: sentences as written, then wrong versions.

    Args:
        items: With their targets, even where the model compares only whole sentences.
        wants_sentence: For each item, whether to score its sentence as it is written.
        wants_wrong: For each item, whether to score its wrong version.
    """
    rows = np.concatenate([np.flatnonzero(wants_sentence), np.flatnonzero(wants_wrong)])
    if not len(rows):
        return Versions.empty()
    texts = list(items.text[wants_sentence])
    changed_spans = {}
    for row in np.flatnonzero(wants_wrong):
        wrong_text = items.wrong_text[row]
        if items.target_position[row]:
            start, end = map(int, _target_spans(items, row))
            replaced = items.text[row][:start] + items.wrong_form[row] + items.text[row][end:]
            wrong_text = wrong_text or replaced
            if same_text(wrong_text, replaced):
                changed_spans[len(texts)] = (start, end)
        texts.append(wrong_text)
    beside_written = Texts(
        strings(texts), items.text[rows], items.word_starts[rows], items.word_ends[rows]
    )
    is_wrong = np.arange(len(rows)) >= wants_sentence.sum()
    return Versions(rows, is_wrong, strings(texts), *words_of(beside_written, changed_spans))


def donors_of(items: Items, rows: pl.DataFrame) -> Donors:
    """Return these items' donors, each as its sentence with the item's forms for its target.

    Args:
        items: The items of a batch.
        rows: Donors of these items, and perhaps of others. A row has `item_id`, `number` and
            `positions`, as in `Donors`. Of the donor, it has `donor_id`, `text`, `target_position`,
            `target_end_position`, and its words' `char_start` and `char_end`.
    """
    places = pl.DataFrame({"item_id": items.item_id}).with_row_index("item")
    rows = places.join(rows, "item_id", maintain_order="left")
    grafts = [_graft_target(items, donor) for donor in rows.to_dicts()]
    item = _integers(rows["item"])
    context = Items(
        item_id=_integers(rows["donor_id"]),
        sentence_id=np.arange(len(rows)),
        text=strings([text for text, _, _ in grafts]),
        wrong_form=items.wrong_form[item],
        wrong_text=strings([""] * len(rows)),
        target_position=_integers(rows["target_position"]),
        target_end_position=_integers(rows["target_end_position"]),
        word_starts=Ragged.of([starts for _, starts, _ in grafts]),
        word_ends=Ragged.of([ends for _, _, ends in grafts]),
    )
    return Donors(item, _integers(rows["number"]), context, Ragged.of(rows["positions"].to_list()))


def _graft_target(items: Items, donor: dict[str, Any]) -> tuple[str, list[int], list[int]]:
    """Return a donor's text with its item's correct form, and where its words start and end."""
    item_text = items.text[donor["item"]]
    form_start, form_end = _target_spans(items, donor["item"])
    before_form = item_text[:form_start]
    form = item_text[form_start:form_end]

    first = donor["target_position"] - 1
    after = donor["target_end_position"]
    starts = donor["char_start"]
    ends = donor["char_end"]
    prefix = donor["text"][: starts[first]].rstrip()
    if prefix:
        # The form keeps the space that it has, or lacks, in the item, and so keeps its pieces.
        prefix += before_form[len(before_form.rstrip()) :]
    shift = len(prefix + form) - ends[after - 1]

    def moved(edges: list[int], edge_of_form: int) -> list[int]:
        later = [edge + shift for edge in edges[after:]]
        return edges[:first] + [edge_of_form] * (after - first) + later

    text = prefix + form + donor["text"][ends[after - 1] :]
    return text, moved(starts, len(prefix)), moved(ends, len(prefix + form))


def donor_numbers(treatments: Sequence[Treatment]) -> Integers:
    """Return which of an item's donors each treatment takes; 0 for one that is no patch."""
    edits = [treatment.edit for treatment in treatments]
    return np.array([edit.donor if isinstance(edit, Patch) else 0 for edit in edits], np.int64)


def _with_aligned_words(
    variants: Variants, donors: Donors, treatments: Sequence[Treatment]
) -> Variants:
    """Keep of each variant's words those that are aligned with a word of its donor."""

    def keys(item: Integers, donor_number: Integers, position: Integers) -> Integers:
        return ((2 * item + donor_number) << 32) + position

    aligned = donors.positions
    of_donors = keys(donors.item[aligned.rows], donors.number[aligned.rows], aligned.places + 1)
    words = variants.words
    numbers = donor_numbers(treatments)[variants.treatment]
    of_variants = keys(variants.item[words.rows], numbers[words.rows], words.values)
    return replace(
        variants, words=words.filter(np.isin(of_variants, of_donors[aligned.values > 0]))
    )


def _integers(column: pl.Series) -> Integers:
    return column.to_numpy().astype(np.int64)


def _strings(column: pl.Series) -> Strings:
    return strings(column.to_list())


def _ragged(column: pl.Series) -> Ragged:
    values = column.explode(empty_as_null=False)
    return Ragged.of_lengths(_integers(values), _integers(column.list.len()))
