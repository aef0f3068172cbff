"""The controller and the attractor that a table names in columns."""

from dataclasses import replace

from agreebase.ingest.readers.cells import (
    Phrase,
    cell_of,
    is_missing,
    keys_of,
    last_word,
    occurrences,
)
from agreebase.ingest.readers.pairs import Span, with_items
from agreebase.ingest.readers.roles import Roles
from agreebase.ingest.readers.rows import Row
from agreebase.ingest.readers.words import positions_of
from agreebase.records import Entry, Item, Sentence


def with_named_words(entry: Entry, row: Row, roles: Roles, phrase: Phrase) -> Entry:
    """Give an entry's item the controller and the attractor that its row names.

    A word that the sentence lacks, or has twice, gets no position.

    Args:
        entry: The entry of a pair.
        row: The row of its good sentence.
        roles: The table's roles.
        phrase: That sentence, or its start, with the place of each cell that it was made of.
    """
    sentence = entry.sentence

    def with_words(item: Item) -> Item:
        controller = _positions(sentence, item, row, roles, phrase, "controller")
        if controller and item.target_position:
            item = replace(
                item,
                controller_position=last_word(sentence, controller),
                controller_group=tuple(controller) if len(controller) > 1 else None,
                needs_suffix=controller[0] > item.target_position,
            )
        n_attractors = _count_attractors(item, row, roles)
        if n_attractors is None:
            return item
        positions = _positions(sentence, item, row, roles, phrase, "attractor")
        attractors = tuple(positions) if n_attractors and positions else None
        return replace(item, n_attractors=n_attractors, attractor_positions=attractors)

    return with_items(entry, with_words)


def _count_attractors(item: Item, row: Row, roles: Roles) -> int | None:
    """Return 1 or 0, or None if the row does not tell. A noun of the item's value attracts none."""
    if "attractor" in roles and is_missing(cell_of(row, roles, "attractor")):
        return 0
    if "attractor_value" not in roles:
        return 1 if "attractor" in roles else None
    key = keys_of(row, roles, "attractor_value")[0]
    value = row.value(key) if item.feature in (None, "number", "gender") else row.get(key)
    if not (value and item.value):
        return None
    is_of_gender = value in ("Masc", "Fem", "Neut")
    if is_of_gender != (item.feature == "gender"):
        return None
    return int(value != item.value)


def _positions(
    sentence: Sentence, item: Item, row: Row, roles: Roles, phrase: Phrase, role: str
) -> list[int]:
    """Return the positions of the words that a role's cell names, if they are in one place."""
    words = cell_of(row, roles, role)
    if is_missing(words) or not (item.target_position and item.target_end_position):
        return []
    start, end = sentence.span(item.target_position, item.target_end_position)
    region = phrase.span_of(keys_of(row, roles, role))
    places = [region] if region else occurrences(sentence.text, words)
    before = [place for place in places if place[1] <= start]
    # Only a controller may follow the target, and then an attractor between the two.
    last = len(sentence.text) if role == "controller" else end
    if role == "attractor" and item.needs_suffix and item.controller_position:
        last = sentence.word(item.controller_position).char_start
    after = [place for place in places if end <= place[0] < last]
    found: list[Span] = before or after
    return positions_of(sentence, *found[0]) if len(found) == 1 else []
