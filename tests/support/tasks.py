"""Items one at a time, as a test writes them, and their way to a batch and back."""

import math
import re
from typing import NamedTuple

import numpy as np

from agreebase.ingest.arrays import Ragged, strings
from agreebase.ingest.scoring.batches import Batch, Items, Treatment, Variants
from agreebase.ingest.scoring.scorer import Scorer


class Variant(NamedTuple):
    name: str
    words: list = ()
    scope: frozenset | None = None
    edit: object = None


PLAIN = Variant("none")


class Task(NamedTuple):
    item_id: int
    text: str
    spans: list
    target: tuple | None
    wrong_form: str | None
    wrong_text: str | None = None
    variants: list = (PLAIN,)


def task_of(marked, item_id=1, variants=(PLAIN,), **fields):
    """A task from `Les amis que j'ai {vus|vu}`."""
    before, correct, wrong, after = re.fullmatch(r"(.*)\{(.*)\|(.*)\}(.*)", marked).groups()
    text = before + correct + after
    spans = [match.span() for match in re.finditer(r"\w+['’]?|\S", text)]
    inside = [
        at for at, (start, _) in enumerate(spans, 1) if len(before) <= start < len(before + correct)
    ]
    return Task(item_id, text, spans, (inside[0], inside[-1]), wrong, variants=variants, **fields)


def stored_task(warehouse, item_id):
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
    ids = np.array([own.item_id for own in tasks])
    items = Items(
        ids,
        ids,
        *(
            strings(getattr(own, name) or "" for own in tasks)
            for name in ("text", "wrong_form", "wrong_text")
        ),
        *np.array([own.target or (0, 0) for own in tasks]).T,
        *(Ragged.of([[span[side] for span in own.spans] for own in tasks]) for side in (0, 1)),
    )
    rows = [
        (row, Treatment(v.name, v.scope, v.edit), v.words)
        for row, own in enumerate(tasks)
        for v in own.variants
    ]
    item, own_treatments, words = zip(*rows, strict=True)
    treatments = list(dict.fromkeys(own_treatments))
    variants = Variants(
        np.array(item), np.array(list(map(treatments.index, own_treatments))), Ragged.of(words)
    )
    return Batch(items, variants, treatments, list(layers), **settings)


class Outcome:
    """A back end's result, by item and treatment."""

    def __init__(self, backend, tasks, layers=(), **settings):
        batch = batch_of(tasks, layers, **settings)
        result = Scorer(backend).score(batch)
        scores, ids = result.scores, batch.items.item_id.tolist()
        self.omissions = [
            (ids[row], None, reason) for row, reason in enumerate(result.items.reason) if reason
        ]
        self.logps, self.margins, self.sentence_margins = {}, {}, {}
        for at, (row, treatment) in enumerate(
            zip(batch.variants.item, batch.variants.treatment, strict=True)
        ):
            key = ids[row], batch.treatments[treatment].name
            if scores.reason[at]:
                self.omissions.append((*key, scores.reason[at]))
            elif not result.items.reason[row]:
                columns = (
                    scores.logp_correct,
                    scores.logp_wrong,
                    scores.logp_end_correct,
                    scores.logp_end_wrong,
                )
                self.logps[key] = [column[at] for column in columns]
                self.margins[key] = None if math.isnan(scores.margin[at]) else scores.margin[at]
                self.sentence_margins[key] = scores.sentence_margin[at]
        order = np.lexsort((result.words.position, result.words.sentence_id))
        self.vectors = {layer: matrix[order] for layer, matrix in result.vectors.items()}
        self.n_words, self.n_unknown = len(order), result.items.n_unknown.tolist()
        self.cut_items = batch.items.item_id[result.items.is_cut].tolist()
