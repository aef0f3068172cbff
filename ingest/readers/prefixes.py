"""A table with a prefix and two forms in each row, and perhaps the prefix's twin.

    prefix                  good   twin                     bad
    The key to the doors    is     The keys to the doors    are

A twin is a second prefix, for which the bad form is the right one. Such a row gives two items.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from agreebase.ingest.languages.morphology import OPPOSITES
from agreebase.ingest.languages.rules import differ_beyond_agreement
from agreebase.ingest.readers.cells import BLANK_CELLS, Phrase, cell_of, keys_of, phrase_of
from agreebase.ingest.readers.layout import stated_item
from agreebase.ingest.readers.named_words import with_named_words
from agreebase.ingest.readers.pairs import Span, pair_entry, with_items, with_target_at
from agreebase.ingest.readers.roles import ID_COLUMNS, Roles
from agreebase.ingest.readers.rows import Row
from agreebase.ingest.readers.source import ReadOptions
from agreebase.ingest.readers.twins import compare_prefixes
from agreebase.ingest.readers.words import joined, tokenise
from agreebase.records import TWIN_PAIR, Entry, Item, Skip

NO_CORRECT_FORM = "the row does not say which form is correct"
UNLIKE_FORMS = "the two forms differ in more than the feature"

_TEXT_ROLES = ("prefix", "twin", "good", "bad", "singular", "plural", "suffix")
_COLUMNS_OF_BOTH_TWINS = (*ID_COLUMNS, "frame", "list")


def prefix_entries(rows: Iterable[Row], roles: Roles, options: ReadOptions) -> Iterator[Entry]:
    """Yield the item of each row's prefix, and then that of each row's twin.

    Twins come last so that, where a prefix is in both columns, the row that describes it counts.
    """
    rows = list(rows)
    sides = ["prefix", "twin"] if "twin" in roles else ["prefix"]
    for ordinal, (side, (number, row)) in enumerate(
        itertools.product(sides, enumerate(rows, 1)), 1
    ):
        entry = _entry(ordinal, source_id_of(row, roles, number), row, roles, side, options)
        yield replace(entry, line=row.line)


def source_id_of(row: Row, roles: Roles, number: int) -> str:
    """Return the id of a row: that of its role `id`, or of a usual column, or else its number."""
    stated = cell_of(row, roles, "id") if "id" in roles else row.get(*ID_COLUMNS)
    return stated or str(number)


def continued(
    row: Row, roles: Roles, prefix: Phrase, form_role: str, language: str | None
) -> tuple[str, Span]:
    """Return the sentence of a prefix, a form and the row's suffix, and where the form is in it."""
    form = phrase_of(row, keys_of(row, roles, form_role), language).text
    if form in BLANK_CELLS:
        raise row.error(f"{roles[form_role]} has no form, but {form}", code="empty-cell")
    if " " in prefix.text and form.startswith(prefix.text):
        raise row.error(
            f"{roles[form_role]} has the whole sentence, and not a form to follow its prefix",
            code="sentence-for-form",
        )
    parts = [prefix.text, form]
    if cell_of(row, roles, "suffix"):
        parts.append(phrase_of(row, keys_of(row, roles, "suffix"), language).text)
    text, spans = joined(parts, language)
    row.source.refuse_long(row.line, text)
    return text, spans[1]


def _entry(
    ordinal: int, source_id: str, row: Row, roles: Roles, side: str, options: ReadOptions
) -> Entry:
    """Return the entry of a row's `prefix`, or of its `twin`."""
    language = options.language
    prefix = phrase_of(row, keys_of(row, roles, side), language)
    item = stated_item(Item(extra=_extra(row, roles, side)), row, roles, options)
    if side == "twin":
        item = replace(item, value=OPPOSITES.get(item.value or ""))
    forms = _correct_and_wrong(row, roles, side, item.value)
    if forms is None:
        return Entry(ordinal, tokenise(source_id, prefix.text, language), (Skip(NO_CORRECT_FORM),))

    text, span = continued(row, roles, prefix, forms[0], language)
    wrong_text, wrong_span = continued(row, roles, prefix, forms[1], language)
    correct = text[slice(*span)]
    wrong = wrong_text[slice(*wrong_span)]
    if differ_beyond_agreement(language, item.phenomenon, correct, wrong):
        skip = Skip(UNLIKE_FORMS, f"{correct} / {wrong}")
        return Entry(ordinal, tokenise(source_id, text, language), (skip,))
    item = replace(item, wrong_text=wrong_text)
    sentence, item = with_target_at(item, source_id, text, span, wrong, options)
    entry = with_named_words(pair_entry(ordinal, sentence, item), row, roles, prefix)
    if "twin" not in roles:
        return entry
    other_side = "prefix" if side == "twin" else "twin"
    other = phrase_of(row, keys_of(row, roles, other_side), language)
    return _with_twin(entry, prefix.text, other.text, language)


def _correct_and_wrong(
    row: Row, roles: Roles, side: str, value: str | None
) -> tuple[str, str] | None:
    """Return the roles of a prefix's correct and wrong forms, or None if its row does not say."""
    if "singular" in roles:
        return {"Sing": ("singular", "plural"), "Plur": ("plural", "singular")}.get(value or "")
    if all(cell_of(row, roles, role) in BLANK_CELLS for role in ("good", "bad")):
        return None
    return ("bad", "good") if side == "twin" else ("good", "bad")


def _extra(row: Row, roles: Roles, side: str) -> dict[str, str]:
    """Return a row's own columns. They describe its prefix, so a twin's `case` is `twin_case`."""
    read = [keys_of(row, roles, role) for role in _TEXT_ROLES]
    extra = row.extra(*(keys[0] for keys in read if len(keys) == 1))
    if side == "prefix":
        return extra
    return {
        name if name.lower() in _COLUMNS_OF_BOTH_TWINS else f"twin_{name}": cell
        for name, cell in extra.items()
    }


def _with_twin(entry: Entry, prefix: str, other: str, language: str | None) -> Entry:
    """Give an item what the other prefix shows: its controller, and whether the two are twins."""
    words = tokenise("", prefix, language).tokens
    comparison = compare_prefixes(words, tokenise("", other, language).tokens, language)

    def with_comparison(item: Item) -> Item:
        extra = dict(item.extra)
        if comparison.are_twins:
            extra[TWIN_PAIR] = " / ".join(sorted([prefix, other]))
        return replace(item, controller_position=comparison.controller, extra=extra)

    return with_items(entry, with_comparison)
