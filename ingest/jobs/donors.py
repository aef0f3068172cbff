"""A job's donors as a batch has them: each donor's sentence, with its item's forms grafted in."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from agreebase.ingest.arrays import Integers, Ragged, strings
from agreebase.ingest.scoring.batches import Donors, Items, Patch, Treatment


def donors_of(items: Items, rows: pl.DataFrame) -> Donors:
    """Those of the rows that are for these items.

    A row has `item_id`, `number` and `positions` as in `Donors`; and of the donor, `donor_id`, `text`,
    `target_position`, `target_end_position`, and its words' `char_start` and `char_end`.
    """
    rows = (
        pl.DataFrame({"item_id": items.item_id})
        .with_row_index("item")
        .join(rows, "item_id", maintain_order="left")
    )
    texts, all_starts, all_ends = [], list[list[int]](), list[list[int]]()
    for row in rows.to_dicts():
        own, text, starts, ends = row["item"], row["text"], row["char_start"], row["char_end"]
        first, last = row["target_position"], row["target_end_position"]
        before = items.text[own][: items.word_starts.at(own, items.target_position[own] - 1)]
        form = items.text[own][
            len(before) : items.word_ends.at(own, items.target_end_position[own] - 1)
        ]
        # The form keeps the space that it has, or lacks, in the item, and so keeps its pieces.
        prefix = text[: starts[first - 1]].rstrip()
        prefix += before[len(before.rstrip()) :] if prefix else ""
        end, n_words = len(prefix + form), last - first + 1
        texts.append(prefix + form + text[ends[last - 1] :])
        for edges, of_form, found in ((starts, len(prefix), all_starts), (ends, end, all_ends)):
            found.append(
                [
                    *edges[: first - 1],
                    *[of_form] * n_words,
                    *(at + end - ends[last - 1] for at in edges[last:]),
                ]
            )
    item = integers_of(rows["item"])
    context = Items(
        item_id=integers_of(rows["donor_id"]),
        sentence_id=np.arange(len(rows)),
        text=strings(texts),
        wrong_form=items.wrong_form[item],
        wrong_text=strings([""] * len(rows)),
        target_position=integers_of(rows["target_position"]),
        target_end_position=integers_of(rows["target_end_position"]),
        word_starts=Ragged.of(all_starts),
        word_ends=Ragged.of(all_ends),
    )
    return Donors(
        item, integers_of(rows["number"]), context, Ragged.of(rows["positions"].to_list())
    )


def with_a_match(words: Ragged, item: Integers, number: Integers, donors: Donors) -> Ragged:
    """Of each variant's words, those that are aligned with a word of its item's donor of that number."""
    positions = donors.positions
    matched = ((2 * donors.item + donors.number)[positions.rows] << 32) + positions.places + 1
    return words.filter(
        np.isin(
            ((2 * item + number)[words.rows] << 32) + words.values, matched[positions.values > 0]
        )
    )


def donor_numbers(treatments: Sequence[Treatment]) -> Integers:
    return np.array(
        [own.edit.donor if isinstance(own.edit, Patch) else 0 for own in treatments], np.int64
    )


def integers_of(column: pl.Series) -> Integers:
    return column.to_numpy().astype(np.int64)
