"""The item that a good and a bad sentence make, for every format that gives such pairs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import regex

from agreebase.ingest.languages.morphology import OPPOSITES
from agreebase.ingest.languages.rules import value_of_pair
from agreebase.ingest.languages.spelling import is_unspaced
from agreebase.ingest.readers.rows import Row
from agreebase.ingest.readers.source import ReadOptions
from agreebase.ingest.readers.words import plain_apostrophes, positions_of, same_text, tokenise
from agreebase.records import Entry, Item, Sentence, Skip

Span = tuple[int, int]
"""The offset of a first character, and the offset after the last."""

WHOLE_SENTENCES = ""
"""As the `target` of `compared_pair`, this says that the pair has none."""


def compared_pair(
    ordinal: int,
    source_id: str,
    good: str,
    bad: str,
    item: Item,
    options: ReadOptions,
    target: str | None = None,
) -> Entry:
    """Return the entry of a pair, whose target is the one word that differs, if only one does.

    In a script without spaces it is the one span that differs. Other pairs have no target, and are
    compared as whole sentences. So are those that differ in their first word, which has nothing
    before it to agree with.

    Args:
        ordinal: The entry's number in its file, from 1.
        source_id: Its id in its file.
        good: The grammatical sentence.
        bad: The ungrammatical one.
        item: What the file states of the item, such as its phenomenon.
        options: What the reader was told.
        target: The target's form, if the file names it, or `WHOLE_SENTENCES`. A word that differs
            elsewhere is then the controller, and the pair has no target.
    """
    sentence = tokenise(source_id, good, options.language)
    item = replace(item, wrong_text=bad)
    if target is None:
        span = _differing_letters(good, bad) or _differing_word(sentence, bad, options.language)
    else:
        span = named_span(good, bad, target)
    if span and (span[0] > 0 or item.needs_suffix):
        start, end = span
        wrong_form = bad[start : end + len(bad) - len(good)]
        sentence, item = with_target_at(item, source_id, good, span, wrong_form, options)
    return pair_entry(ordinal, sentence, item)


def pair_entry(ordinal: int, sentence: Sentence, item: Item, line: int | None = None) -> Entry:
    """Return the entry of a sentence and its item, which is skipped if its versions are alike."""
    if same_text(item.wrong_text or "", sentence.text):
        return Entry(ordinal, sentence, (Skip("the two sentences are the same"),), line)
    return Entry(ordinal, sentence, (item,), line)


def with_target_at(
    item: Item, source_id: str, text: str, span: Span, wrong_form: str, options: ReadOptions
) -> tuple[Sentence, Item]:
    """Return a text as a sentence, and the item with a span of that text as its target."""
    sentence = tokenise(source_id, text, options.language, cuts=span)
    positions = positions_of(sentence, *span)
    return sentence, with_target(item, sentence, positions, wrong_form, options)


def with_target(
    item: Item, sentence: Sentence, positions: Sequence[int], wrong_form: str, options: ReadOptions
) -> Item:
    """Return the item with the words at these positions as its target, and with its two forms."""
    first = positions[0]
    last = positions[-1]
    start, end = sentence.span(first, last)
    item = replace(
        item,
        target_position=first,
        target_end_position=last,
        correct_form=sentence.text[start:end],
        wrong_form=wrong_form,
        wrong_text=item.wrong_text or sentence.replaced(first, last, wrong_form),
    )
    return with_shown_value(item, options.language)


def with_shown_value(item: Item, language: str | None) -> Item:
    """Return the item with the value that its two forms show, unless it states another."""
    if item.wrong_value or not item.correct_form or not item.wrong_form:
        return item
    shown = value_of_pair(language, item.phenomenon, item.correct_form, item.wrong_form)
    if not shown:
        return item
    feature, value = shown
    if item.feature in (None, feature) and item.value in (None, value):
        return replace(item, feature=feature, value=value, wrong_value=OPPOSITES[value])
    return item


def with_items(entry: Entry, change: Callable[[Item], Item]) -> Entry:
    """Return the entry with each of its items changed. What was skipped stays as it is."""
    findings = [change(found) if isinstance(found, Item) else found for found in entry.findings]
    return replace(entry, findings=tuple(findings))


def stated_value(row: Row, feature: str | None, column: str) -> tuple[str | None, str | None]:
    """Return the feature and the value that a column of a row gives.

    A number or a gender shows its own feature, which must be `feature` if that is given. The values
    of other features are taken as they are written.
    """
    if feature not in (None, "number", "gender"):
        return feature, row.get(column)
    value = row.value(column)
    if value is None:
        return feature, None
    shown = "number" if value in ("Sing", "Plur", "Dual") else "gender"
    if feature not in (None, shown):
        raise row.error(f"{value} is not a value of {feature}", code="value-of-another-feature")
    return shown, value


def _differing_word(good: Sentence, bad: str, language: str | None) -> Span | None:
    """Return the span of the one word that differs, if the texts differ in nothing else."""
    bad_words = tokenise("", bad, language).tokens
    if len(bad_words) != len(good.tokens):
        return None
    changed = [
        bad_word
        for good_word, bad_word in zip(good.tokens, bad_words, strict=True)
        if not same_text(good_word.form, bad_word.form)
    ]
    if len(changed) != 1:
        return None
    position = changed[0].position
    if not same_text(good.replaced(position, position, changed[0].form), bad):
        return None
    return good.span(position, position)


def _differing_letters(good: str, bad: str) -> Span | None:
    """Return the span of the one change, in a script without spaces."""
    if good.isascii():
        return None
    # A letter keeps its combining marks.
    good_letters = regex.findall(r"\X", good)
    bad_letters = regex.findall(r"\X", bad)
    n_before = _common_prefix_length(good_letters, bad_letters)
    n_after = _common_prefix_length(good_letters[n_before:][::-1], bad_letters[n_before:][::-1])
    correct = good_letters[n_before : len(good_letters) - n_after]
    wrong = bad_letters[n_before : len(bad_letters) - n_after]
    if not (correct and wrong and all(map(is_unspaced, correct + wrong))):
        return None
    if set(correct) & set(wrong):  # There are two changes, or something has moved.
        return None
    start = len("".join(good_letters[:n_before]))
    return start, start + len("".join(correct))


def _common_prefix_length(letters: Sequence[str], others: Sequence[str]) -> int:
    for index, (letter, other) in enumerate(zip(letters, others, strict=False)):
        if letter != other:
            return index
    return min(len(letters), len(others))


def named_span(good: str, bad: str, target: str) -> Span | None:
    """Return the span of `target` at which the texts differ, if they differ nowhere else."""
    if target == WHOLE_SENTENCES:
        return None
    good = plain_apostrophes(good)
    bad = plain_apostrophes(bad)
    for match in re.finditer(re.escape(plain_apostrophes(target)), good, re.IGNORECASE):
        before = good[: match.start()]
        after = good[match.end() :]
        is_word = is_unspaced(target) or not (before[-1:].isalpha() or after[:1].isalpha())
        wrong = bad[len(before) : len(bad) - len(after)]
        if is_word and wrong and wrong == wrong.strip() and bad == before + wrong + after:
            return match.span()
    return None
