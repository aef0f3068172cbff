"""Items one at a time, as a test writes them, and their way to a batch and back."""

import math
import re
from typing import NamedTuple

import numpy as np

from agreebase.ingest.arrays import Ragged, strings
from agreebase.ingest.scoring.batches import Batch, Items, Treatment, Variants
from agreebase.ingest.scoring.scorer import Scorer


class Variant(NamedTuple):
    """A treatment, with the positions of the words that get it."""

    name: str
    words: list = ()
    scope: frozenset | None = None
    edit: object = None


PLAIN = Variant("none")


class Task(NamedTuple):
    """An item with its variants. `target` has the positions of its first and its last word."""

    item_id: int
    text: str
    spans: list
    target: tuple | None
    wrong_form: str | None
    wrong_text: str | None = None
    variants: list = (PLAIN,)


def word_spans(text):
    """Return the first character of each word, and the one after it."""
    return [word.span() for word in re.finditer(r"\w+['’]?|\S", text)]


def starts_and_ends(spans_by_text):
    """Return the words of some texts as a batch has them."""
    starts = Ragged.of([[start for start, _ in spans] for spans in spans_by_text])
    ends = Ragged.of([[end for _, end in spans] for spans in spans_by_text])
    return starts, ends


def task_of(marked, item_id=1, variants=(PLAIN,), **fields):
    """Return the task of a sentence such as `Les amis que j'ai {vus|vu}`."""
    before, correct, wrong, after = re.fullmatch(r"(.*)\{(.*)\|(.*)\}(.*)", marked).groups()
    text = before + correct + after
    spans = word_spans(text)
    target = range(len(before), len(before + correct))
    inside = [position for position, (start, _) in enumerate(spans, 1) if start in target]
    return Task(item_id, text, spans, (inside[0], inside[-1]), wrong, variants=variants, **fields)


def with_variants(tasks, variants):
    """Return the same items, each with these variants."""
    return [task._replace(variants=variants) for task in tasks]


def stored_task(warehouse, item_id):
    """Return the task of an item that a warehouse holds."""
    text, first, last, wrong = warehouse.query(
        "select text, target_position, target_end_position, wrong_form from items join "
        "sentences using (sentence_id) where item_id = ?",
        [item_id],
    ).row(0)
    spans = warehouse.query(
        "select char_start, char_end from item_tokens where item_id = ? order by position",
        [item_id],
    ).rows()
    return Task(item_id, text, spans, (first, last), wrong)


def batch_of(tasks, layers=(), **settings):
    """Return a batch of these tasks, in which each item has a sentence of its own."""
    ids = np.array([task.item_id for task in tasks])
    first_words, last_words = np.array([task.target or (0, 0) for task in tasks]).T
    word_starts, word_ends = starts_and_ends([task.spans for task in tasks])
    items = Items(
        item_id=ids,
        sentence_id=ids,
        text=strings(task.text for task in tasks),
        wrong_form=strings(task.wrong_form or "" for task in tasks),
        wrong_text=strings(task.wrong_text or "" for task in tasks),
        target_position=first_words,
        target_end_position=last_words,
        word_starts=word_starts,
        word_ends=word_ends,
    )
    index_of_treatment = {}
    rows = []
    for row, task in enumerate(tasks):
        for variant in task.variants:
            treatment = Treatment(variant.name, variant.scope, variant.edit)
            index = index_of_treatment.setdefault(treatment, len(index_of_treatment))
            rows.append((row, index, variant.words))
    item, indexes, words = zip(*rows, strict=True)
    variants = Variants(np.array(item), np.array(indexes), Ragged.of(words))
    return Batch(items, variants, list(index_of_treatment), list(layers), **settings)


class Outcome:
    """A back end's result for some tasks.

    Attributes:
        logps: By item id and treatment's name, the terms of the two forms and then of their ends.
        margins: By the same keys. An item with no target has None.
        sentence_margins: By the same keys.
        omissions: Item ids, each with a treatment's name or None, and a reason.
        vectors: By layer, in the order of the items' ids and of their words.
    """

    def __init__(self, backend, tasks, layers=(), **settings):
        batch = batch_of(tasks, layers, **settings)
        result = Scorer(backend).score(batch)
        self._keep_scores(batch, result)
        order = np.lexsort((result.words.position, result.words.sentence_id))
        self.vectors = {layer: matrix[order] for layer, matrix in result.vectors.items()}
        self.n_words = len(order)
        self.n_unknown = result.items.n_unknown.tolist()
        self.cut_items = batch.items.item_id[result.items.is_cut].tolist()

    def _keep_scores(self, batch, result):
        ids = batch.items.item_id.tolist()
        reasons = zip(ids, result.items.reason, strict=True)
        self.omissions = [(item_id, None, reason) for item_id, reason in reasons if reason]
        self.logps = {}
        self.margins = {}
        self.sentence_margins = {}
        scores = result.scores
        terms = [
            scores.logp_correct,
            scores.logp_wrong,
            scores.logp_end_correct,
            scores.logp_end_wrong,
        ]
        for index, row in enumerate(batch.variants.item):
            key = ids[row], batch.treatments[batch.variants.treatment[index]].name
            if scores.reason[index]:
                self.omissions.append((*key, scores.reason[index]))
            elif not result.items.reason[row]:
                margin = scores.margin[index]
                self.logps[key] = [column[index] for column in terms]
                self.margins[key] = None if math.isnan(margin) else margin
                self.sentence_margins[key] = scores.sentence_margin[index]
