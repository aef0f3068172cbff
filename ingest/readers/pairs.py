"""Items from a good and a bad sentence, for every format that gives such pairs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from agreebase.ingest.languages import contrast_value
from agreebase.ingest.readers.base import Request
from agreebase.ingest.readers.words import plain_apostrophes, positions_of, tokenise
from agreebase.records import Entry, Item, Sentence, Skip


def same(text: str, other: str) -> bool:
    return plain_apostrophes(text) == plain_apostrophes(other)


def differing_word(good: Sentence, bad: str, language: str | None) -> tuple[int, str] | None:
    """The position of the one word in which two sentences differ, and the bad one's form of it."""
    others = tokenise("", bad, language).tokens
    if len(others) != len(good.tokens):
        return None
    changes = [(a.position, b.form) for a, b in zip(good.tokens, others, strict=True) if not same(a.form, b.form)]
    if len(changes) == 1 and same(good.replaced(changes[0][0], *changes[0]), bad):
        return changes[0]
    return None


def named_target(source_id: str, text: str, start: int, end: int, request: Request) -> tuple[Sentence, int, int]:
    """A sentence whose target is a span of characters, with the target's first and last word."""
    sentence = tokenise(source_id, text, request.language, (start, end))
    positions = positions_of(sentence, start, end)
    return sentence, positions[0], positions[-1]


def with_target(item: Item, sentence: Sentence, first: int, last: int, wrong_form: str, request: Request) -> Item:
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
    if item.value or not item.correct_form or not item.wrong_form:
        return item
    shown = contrast_value(language, item.phenomenon, item.correct_form, item.wrong_form)
    if shown and item.feature in (None, shown[0]):
        return replace(item, feature=shown[0], value=shown[1])
    return item


def pair_entry(ordinal: int, sentence: Sentence, item: Item) -> Entry:
    if same(item.wrong_text or "", sentence.text):
        return Entry(ordinal, sentence, (Skip("the two sentences are the same"),))
    return Entry(ordinal, sentence, (item,))


def compared_pair(
    ordinal: int, source_id: str, good: str, bad: str, item: Item, request: Request, target: str | None = None
) -> Entry:
    """A pair whose target is the one word that differs, if only one does.

    The first word has nothing before it to agree with; and where the source names its `target`, a word that
    differs elsewhere is the controller. Such pairs are compared as whole sentences.
    """
    sentence = tokenise(source_id, good, request.language)
    item = replace(item, wrong_text=bad)
    change = differing_word(sentence, bad, request.language)
    if change and change[0] > 1 and (target is None or same(target, sentence.word(change[0]).form)):
        item = with_target(item, sentence, change[0], *change, request)
    return pair_entry(ordinal, sentence, item)


def with_items(entry: Entry, change: Callable[[Item], Item]) -> Entry:
    return replace(entry, findings=tuple(change(own) if isinstance(own, Item) else own for own in entry.findings))


def with_shared_feature(entries: Sequence[Entry]) -> list[Entry]:
    """Where all the items of a phenomenon that show a feature show the same, the others test it too.

    Otherwise an empty cell, or a form that no rule knows, would make a second study of a few items.
    """
    shown = defaultdict(set)
    for item in (own for entry in entries for own in entry.findings if isinstance(own, Item) and own.feature):
        shown[item.phenomenon].add(item.feature)
    shared = {phenomenon: features.pop() for phenomenon, features in shown.items() if len(features) == 1}

    def filled(item: Item) -> Item:
        return item if item.feature else replace(item, feature=shared.get(item.phenomenon))

    return [with_items(entry, filled) for entry in entries]
