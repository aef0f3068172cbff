"""Items from a good and a bad sentence, for every format that gives such pairs."""

import itertools
import operator
import re
from collections.abc import Callable
from dataclasses import replace

import regex

from agreebase.ingest.languages import OPPOSITES, contrast_value
from agreebase.ingest.languages.scripts import is_unspaced
from agreebase.ingest.readers.base import Request
from agreebase.ingest.readers.rows import Row
from agreebase.ingest.readers.words import plain_apostrophes, positions_of, tokenise
from agreebase.records import Entry, Item, Sentence, Skip

_Span = tuple[int, int]
"""Characters of the good sentence."""


def same(text: str, other: str) -> bool:
    return plain_apostrophes(text) == plain_apostrophes(other)


def named_target(
    source_id: str, text: str, start: int, end: int, request: Request
) -> tuple[Sentence, int, int]:
    """A sentence whose target is a span of characters, with the target's first and last word."""
    sentence = tokenise(source_id, text, request.language, (start, end))
    positions = positions_of(sentence, start, end)
    return sentence, positions[0], positions[-1]


def with_target(
    item: Item, sentence: Sentence, first: int, last: int, wrong_form: str, request: Request
) -> Item:
    """Point an item at its target."""
    start, end = sentence.span(first, last)
    item = replace(
        item,
        target_position=first,
        target_end_position=last,
        correct_form=sentence.text[start:end],
        wrong_form=wrong_form,
        wrong_text=item.wrong_text or sentence.replaced(first, last, wrong_form),
    )
    return with_shown_value(item, request.language)


def with_shown_value(item: Item, language: str | None) -> Item:
    """State the item's value where its two forms show it, by the language's rules."""
    if item.wrong_value or not item.correct_form or not item.wrong_form:
        return item
    shown = contrast_value(language, item.phenomenon, item.correct_form, item.wrong_form)
    if shown and item.feature in (None, shown[0]) and item.value in (None, shown[1]):
        return replace(item, feature=shown[0], value=shown[1], wrong_value=OPPOSITES[shown[1]])
    return item


def pair_entry(ordinal: int, sentence: Sentence, item: Item) -> Entry:
    if same(item.wrong_text or "", sentence.text):
        return Entry(ordinal, sentence, (Skip("the two sentences are the same"),))
    return Entry(ordinal, sentence, (item,))


def compared_pair(
    ordinal: int,
    source_id: str,
    good: str,
    bad: str,
    item: Item,
    request: Request,
    target: str | None = None,
) -> Entry:
    """A pair whose target is the one word that differs, if only one does; without spaces, the one span.

    The first word has nothing before it to agree with; and where the source names its `target`, a word that
    differs elsewhere is the controller. Such pairs are compared as whole sentences, as are all whose `target` is "".
    """
    sentence, item = tokenise(source_id, good, request.language), replace(item, wrong_text=bad)
    if target is None:
        span = _differing_letters(good, bad) or _differing_word(sentence, bad, request.language)
    else:
        span = _named_span(good, bad, target)
    if span and (span[0] > 0 or item.needs_suffix):
        sentence, first, last = named_target(source_id, good, *span, request)
        item = with_target(
            item, sentence, first, last, bad[span[0] : len(bad) - len(good) + span[1]], request
        )
    return pair_entry(ordinal, sentence, item)


def _differing_word(good: Sentence, bad: str, language: str | None) -> _Span | None:
    others = tokenise("", bad, language).tokens
    if len(others) != len(good.tokens):
        return None
    changes = [
        (a.position, b.form)
        for a, b in zip(good.tokens, others, strict=True)
        if not same(a.form, b.form)
    ]
    if len(changes) == 1 and same(good.replaced(changes[0][0], *changes[0]), bad):
        return good.span(changes[0][0], changes[0][0])
    return None


def _differing_letters(good: str, bad: str) -> _Span | None:
    """The one change, in a script without spaces. A letter keeps its combining marks."""
    if good.isascii():
        return None
    own, other = (regex.findall(r"\X", text) for text in (good, bad))
    n_before = len(list(itertools.takewhile(bool, map(operator.eq, own, other))))
    n_after = len(
        list(
            itertools.takewhile(
                bool, map(operator.eq, own[n_before:][::-1], other[n_before:][::-1])
            )
        )
    )
    right, wrong = (letters[n_before : len(letters) - n_after] for letters in (own, other))
    if not (right and wrong and all(map(is_unspaced, right + wrong))) or set(right) & set(wrong):
        return None
    start = len("".join(own[:n_before]))
    return start, start + len("".join(right))


def _named_span(good: str, bad: str, target: str) -> _Span | None:
    """The place of `target` at which the two sentences differ, if they differ nowhere else."""
    good, bad = plain_apostrophes(good), plain_apostrophes(bad)
    for match in (
        re.finditer(re.escape(plain_apostrophes(target)), good, re.IGNORECASE) if target else ()
    ):
        before, after = good[: match.start()], good[match.end() :]
        is_word = is_unspaced(target) or not (before[-1:].isalpha() or after[:1].isalpha())
        wrong = bad[len(before) : len(bad) - len(after)]
        if is_word and wrong and wrong == wrong.strip() and bad == before + wrong + after:
            return match.span()
    return None


def stated_value(row: Row, feature: str | None, column: str) -> tuple[str | None, str | None]:
    """The feature and the value that a column gives. A number or a gender shows its feature."""
    if feature not in (None, "number", "gender"):
        return feature, row.get(column)
    if (value := row.value(column)) is None:
        return feature, None
    shown = "number" if value in ("Sing", "Plur", "Dual") else "gender"
    if feature not in (None, shown):
        raise row.error(f"{value} is not a value of {feature}")
    return shown, value


def with_items(entry: Entry, change: Callable[[Item], Item]) -> Entry:
    return replace(
        entry,
        findings=tuple(change(own) if isinstance(own, Item) else own for own in entry.findings),
    )
