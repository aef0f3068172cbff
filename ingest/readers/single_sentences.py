"""Texts that stand alone, for the surprisal of their words.

A table may give each in a row, or a word of one in each row, or a prefix with forms of which none
is said to be the correct one.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from agreebase.ingest.readers.cells import Phrase, cell_of, keys_of, occurrences, phrase_of
from agreebase.ingest.readers.prefixes import continued, source_id_of
from agreebase.ingest.readers.roles import SENTENCE_COLUMNS, Roles
from agreebase.ingest.readers.rows import MISSING, Row, first_among
from agreebase.ingest.readers.words import joined, positions_of, split_at_spaces
from agreebase.records import Entry, Sentence, Token

MAX_TEXT_WORDS = 20_000
"""A text that stands alone may be a whole story, so it may be far longer than an item's."""

_BRACES = re.compile(r"\{([^{}]*)\}")
_RANGE = re.compile(r"([0-9]{1,9})(?:[.,]0+)?(?: ?(?:[-–—:]|\.\.) ?([0-9]{1,9}))?")


def text_entries(rows: Iterable[Row], roles: Roles, language: str | None) -> Iterator[Entry]:
    """Yield an entry for each text of a table. With no roles, the usual columns are taken."""
    if "word" in roles:
        texts = _texts_of_words(rows, roles, language)
    elif "prefix" in roles:
        texts = _continued_prefixes(rows, roles, language)
    else:
        texts = _texts_of_rows(rows, roles, language)
    for ordinal, (row, sentence) in enumerate(texts, 1):
        _check_length(row, len(sentence.tokens))
        yield Entry(ordinal, sentence, line=row.line)


def _check_length(row: Row, n_words: int) -> None:
    if n_words > MAX_TEXT_WORDS:
        cause = f"the text is over the limit of {MAX_TEXT_WORDS:,} words"
        raise row.error(cause, code="sentence-too-long")


# A text in each row


def _texts_of_rows(
    rows: Iterable[Row], roles: Roles, language: str | None
) -> Iterator[tuple[Row, Sentence]]:
    for number, row in enumerate(rows, 1):
        usual_key = first_among(SENTENCE_COLUMNS, row.names) or "sentence"
        keys = keys_of(row, roles, "sentence") or [usual_key]
        phrase = phrase_of(row, keys, language)
        _check_length(row, phrase.text.count(" "))
        sentence = _without_braces(source_id_of(row, roles, number), row, phrase.text)
        if "region" in roles:
            sentence = _with_named_region(sentence, row, keys_of(row, roles, "region"), phrase)
        elif _RANGE.fullmatch(row.get("region") or ""):
            # A column that happens to be called region may hold labels, and is then the user's own.
            sentence = with_region(sentence, row, "region")
        yield row, replace(sentence, extra=row.extra(*keys) if len(keys) == 1 else row.extra())


def _without_braces(source_id: str, row: Row, marked: str) -> Sentence:
    """Return a sentence whose region of interest is the words that were in braces."""
    parts = _BRACES.split(marked)  # Those at odd indices were in braces.
    has_stray_brace = re.search("[{}]", "".join(parts))
    if has_stray_brace or any("|" in part or not part.strip() for part in parts[1::2]):
        raise row.error(
            "braces go round the words of the region, as in: The keys {are here}. "
            "A pair is not one sentence",
            code="misplaced-braces",
        )
    text = ""
    spans = []
    for index, part in enumerate(parts):
        start = len(text)
        text += part.lstrip() if text[-1:] in ("", " ") else part
        if index % 2:
            spans.append((start, len(text)))
    sentence = split_at_spaces(source_id, text.rstrip())
    region = {position for span in spans for position in positions_of(sentence, *span)}
    return replace(sentence, region_of_interest=tuple(sorted(region)) or None)


def _with_named_region(sentence: Sentence, row: Row, keys: list[str], phrase: Phrase) -> Sentence:
    """Give a sentence its region: some of its own columns, some words, or their numbers."""
    span = phrase.span_of(keys) if phrase.text == sentence.text else None
    words = row.get(*keys) or ""
    if span is None and (words.lower() in MISSING or _RANGE.fullmatch(words)):
        return with_region(sentence, row, keys[0])
    spans = [span] if span else occurrences(sentence.text, words)
    if len(spans) != 1:
        raise row.error(
            f"the region {words!r} is neither a word's number, a range such as 3-5, "
            "nor words that the sentence has once",
            code="bad-region",
        )
    return _with_positions(sentence, row, tuple(positions_of(sentence, *spans[0])), words)


def with_region(sentence: Sentence, row: Row, key: str) -> Sentence:
    """Return the sentence with the region in a cell: a word's number from 1, or a range as 3-5."""
    given = row.get(key) or ""
    if given.lower() in MISSING:
        return sentence
    match = _RANGE.fullmatch(given)
    if not match:
        raise row.error(
            f"the region {given!r} is neither a word's number nor a range such as 3-5",
            code="bad-region",
        )
    first = int(match[1])
    last = int(match[2] or match[1])
    if not 1 <= first <= last <= len(sentence.tokens):
        raise row.error(
            f"the region {given} is not among the sentence's words, 1 to {len(sentence.tokens)}",
            code="region-outside-sentence",
        )
    return _with_positions(sentence, row, tuple(range(first, last + 1)), given)


def _with_positions(sentence: Sentence, row: Row, region: tuple[int, ...], given: str) -> Sentence:
    if sentence.region_of_interest not in (None, region):
        raise row.error(
            f"the region {given} is not the one that the braces mark", code="two-regions"
        )
    return replace(sentence, region_of_interest=region)


# A prefix, and forms of which none is said to be correct


def _continued_prefixes(
    rows: Iterable[Row], roles: Roles, language: str | None
) -> Iterator[tuple[Row, Sentence]]:
    """Yield a sentence for each form of each row. The form is its region of interest."""
    form_roles = [role for role in ("form", "other_form") if role in roles]
    for number, row in enumerate(rows, 1):
        prefix = phrase_of(row, keys_of(row, roles, "prefix"), language)
        for role in form_roles:
            text, span = continued(row, roles, prefix, role, language)
            sentence = split_at_spaces(source_id_of(row, roles, number), text)
            region = tuple(positions_of(sentence, *span))
            extra = row.extra() | {"form_column": roles[role]}
            yield row, replace(sentence, region_of_interest=region, extra=extra)


# A word in each row


def _texts_of_words(
    rows: Iterable[Row], roles: Roles, language: str | None
) -> Iterator[tuple[Row, Sentence]]:
    """Yield the text of each id, with its first row. A row is one word, whatever its cell holds."""
    rows_by_text = defaultdict(list)
    for row in rows:
        source_id = cell_of(row, roles, "id") if "id" in roles else "1"
        if not source_id:
            raise row.error(f"{roles['id']} is empty", code="empty-cell")
        rows_by_text[source_id].append(row)
    restarts = "order" in roles and _order_restarts(rows_by_text.values(), roles)
    for source_id, of_text in rows_by_text.items():
        in_order = _in_order(of_text, roles, restarts=restarts) if "order" in roles else of_text
        _check_length(of_text[0], len(in_order))
        words = [phrase_of(row, keys_of(row, roles, "word"), language).text for row in in_order]
        text, spans = joined(words, language)
        tokens = []
        for position, (word, span) in enumerate(zip(words, spans, strict=True), 1):
            tokens.append(Token(position, word, *span))
        extra = _shared_cells(of_text, roles)
        yield in_order[0], Sentence(source_id, text, tuple(tokens), extra)


def _order_restarts(texts: Iterable[Sequence[Row]], roles: Roles) -> bool:
    """Return whether each text's words are counted anew, and not on from the text before."""
    places = [{_place(row, roles) for row in rows} for rows in texts]
    return len(set().union(*places)) < sum(map(len, places))


def _in_order(rows: Sequence[Row], roles: Roles, *, restarts: bool) -> list[Row]:
    """Return a row for each place of a text. A word may have several, as it has for its readers.

    If the order `restarts` in each text, it starts at 0 or 1.
    """
    by_place: dict[tuple[int, ...], Row] = {}
    for row in rows:
        first = by_place.setdefault(_place(row, roles), row)
        if cell_of(first, roles, "word") != cell_of(row, roles, "word"):
            raise row.error(
                f"line {first.line} has another word at the same place of the same text. "
                "If the text has several versions, make its id of several columns, "
                "as in id=item+condition",
                code="two-words-in-one-place",
            )
    places = sorted(by_place)
    steps = {after: after[-1] - before[-1] for before, after in itertools.pairwise(places)}
    counts_by_one = list(steps.values()).count(1) >= len(steps) / 2
    if restarts:
        steps[places[0]] = places[0][-1]
    for place, step in steps.items():
        if counts_by_one and step > 1:
            raise by_place[place].error(
                f"the text has no word {place[-1] - 1}, so what follows would lack its context",
                code="gap-in-text",
            )
    return [by_place[place] for place in places]


def _place(row: Row, roles: Roles) -> tuple[int, ...]:
    place = []
    for key in keys_of(row, roles, "order"):
        number = row.integer(key)
        if number is None:
            raise row.error(f"{key} is empty", code="empty-cell")
        place.append(number)
    return tuple(place)


def _shared_cells(rows: Sequence[Row], roles: Roles) -> dict[str, str]:
    """Return the cells that describe a whole text: those that are the same in all its rows."""
    first = rows[0]
    of_words = {*keys_of(first, roles, "word"), *keys_of(first, roles, "order")}
    for key in first.names:
        if any(row.get(key) != first.get(key) for row in rows):
            of_words.add(key)
    return first.extra(*of_words)
