"""`permuted`: the words before the target in a random order, as a floor."""

import re
from collections.abc import Iterator
from dataclasses import replace

from agreebase.ingest.derived.base import CannotDeriveError, Deriver, Stimulus
from agreebase.ingest.derived.rewriting import with_target
from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.ingest.phenomena.measures import with_measures
from agreebase.records import Item, Sentence, Token

_MOST_FAILED_DRAWS = 30


class Permuted(Deriver):
    """Shuffles what stands between spaces, so that *l'ami* and *du* stay whole.

    The words keep their tags, from which the heuristics guess again. They lose their tree, and the
    item its controller, so that it has no attractors and no regions before the target.
    """

    needs_cue_first = True
    needs_survey = False

    def variants(self, source: Stimulus) -> Iterator[Stimulus]:
        chunks = _chunks_before_target(source)
        draws = self.draws(source)
        seen = {source.sentence.text}
        n_failed = 0
        while n_failed < _MOST_FAILED_DRAWS:
            order = sorted(chunks, key=lambda _: draws.random())
            sentence = _in_order(source.sentence, chunks, order)
            if sentence.text in seen:
                n_failed += 1
            else:
                seen.add(sentence.text)
                yield _without_structure(source, sentence)
        raise CannotDeriveError("the words before the target have no other order")


def _chunks_before_target(source: Stimulus) -> list[list[Token]]:
    """Return the words that move together. Those that are joined to the target stay with it."""
    text = source.sentence.text
    chunks: list[list[Token]] = []
    for word in source.sentence.tokens[: source.target.position]:
        last = chunks[-1][-1] if chunks else None
        if last and _are_joined(text, last, word):
            chunks[-1].append(word)
        else:
            chunks.append([word])
    return chunks[:-1]


def _are_joined(text: str, first: Token, second: Token) -> bool:
    if re.search(r"\s", text[first.char_end : second.char_start]):
        return False
    return first.char_end > second.char_start or not is_unspaced(first.form)


def _in_order(sentence: Sentence, chunks: list[list[Token]], order: list[list[Token]]) -> Sentence:
    """Put the chunks in this order. The spaces between them stay where they are."""
    text = ""
    words = []
    end_of_last = 0
    for place, chunk in zip(chunks, order, strict=True):
        text += sentence.text[end_of_last : place[0].char_start]
        shift = len(text) - chunk[0].char_start
        for word in chunk:
            words.append(
                word._replace(char_start=word.char_start + shift, char_end=word.char_end + shift)
            )
        text += sentence.text[chunk[0].char_start : chunk[-1].char_end]
        end_of_last = place[-1].char_end

    n_moved = len(words)
    words += sentence.tokens[n_moved:]
    tokens = tuple(
        word._replace(position=position, head=None, deprel=None)
        for position, word in enumerate(words, 1)
    )
    region = sentence.region_of_interest
    return replace(
        sentence,
        text=text + sentence.text[end_of_last:],
        tokens=tokens,
        region_of_interest=region if region and min(region) > n_moved else None,
    )


def _without_structure(source: Stimulus, sentence: Sentence) -> Stimulus:
    old = source.item
    item = Item(
        phenomenon=old.phenomenon,
        feature=old.feature,
        value=old.value,
        wrong_value=old.wrong_value,
        target_position=old.target_position,
        target_end_position=old.target_end_position,
        wrong_text=old.wrong_text,
        extra=old.extra,
        is_recovered=old.is_recovered,
    )
    measured = source._replace(item=with_measures(item, sentence))
    return with_target(measured, sentence, old.wrong_form or "")
