"""What readers and phenomena produce, on its way into the warehouse.

A reader yields an `Entry` for each sentence of a file. It holds the `Sentence` with its `Token`s,
an `Item` for each agreement that can be tested, and a `Skip` for each that cannot. Positions count
a sentence's words from 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

EXTRACTION_VERSION = 3
"""It grows when a correction changes the sentences or the items that an unchanged file gives."""

# Reasons for `skipped` that several modules give.
SPELT_ALIKE = "the two forms are spelt alike"
DISAGREES = "the target does not agree with its controller in the text"
NO_WRONG_FORM = "no wrong form is known"
NO_TARGET = "the pair has no single target"

TWIN_PAIR = "twin_pair"
"""The key of `Item.extra` that two items share if their file gives them as twins, and they are."""

UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"
NOUNS = ("NOUN", "PROPN")
_AGREES_AS = {"Ptan": "Plur", "Count": "Plur", "Coll": "Sing"}


@lru_cache(maxsize=65536)
def parse_feats(feats: str | None) -> Mapping[str, str]:
    """Return CoNLL-U's `Gender=Fem|Number=Sing` as values by name, with names in lower case."""
    if not feats:
        return {}
    pairs = [pair.partition("=") for pair in feats.split("|")]
    return {name.lower(): value for name, _, value in pairs}


@lru_cache(maxsize=1024)
def parse_values(text: str | None) -> frozenset[str]:
    """Return a feature's values as agreement sees them.

    `Fem,Neut` is two values, and a plurale tantum is plural.
    """
    if not text:
        return frozenset()
    return frozenset(_AGREES_AS.get(value, value) for value in text.split(","))


class Token(NamedTuple):
    """A word of a sentence. The annotations are CoNLL-U's, and None where the source has none.

    Attributes:
        position: Its place in the sentence, from 1.
        form: The word as it is written.
        char_start: The index of its first character in the sentence's text.
        char_end: The index after its last character.
        lemma: Its dictionary form.
        upos: Its universal part of speech.
        feats: Its features, such as `Gender=Fem|Number=Sing`.
        head: The position of the word that it depends on, or 0 for the root.
        deprel: Its relation to that word.
    """

    position: int
    form: str
    char_start: int
    char_end: int
    lemma: str | None = None
    upos: str | None = None
    feats: str | None = None
    head: int | None = None
    deprel: str | None = None

    def value(self, feature: str) -> str | None:
        """Return its one value of a feature, such as "number". One marked `Fem,Masc` has none."""
        value = parse_feats(self.feats).get(feature)
        return None if value and "," in value else value

    def values(self, feature: str) -> frozenset[str]:
        """Return all its values of a feature in an agreement. A noun is of the third person."""
        implied = "3" if feature == "person" and self.upos in NOUNS else None
        return parse_values(parse_feats(self.feats).get(feature, implied))

    def agreeing_value(self, feature: str) -> str | None:
        """Return its value of a feature in an agreement, if it can have only one."""
        values = self.values(feature)
        return min(values) if len(values) == 1 else None

    @property
    def relation(self) -> str:
        """The dependency relation without its subtype: aux for aux:tense."""
        return (self.deprel or "").partition(":")[0]


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence's text and its words."""

    source_id: str
    """What its file calls it."""
    text: str
    tokens: tuple[Token, ...]
    extra: Mapping[str, str] | None = None
    """In a file of single sentences: its own columns."""
    region_of_interest: tuple[int, ...] | None = None
    """The positions of the words whose surprisal its file asks about."""

    def word(self, position: int) -> Token:
        """Return the word at a position, which counts from 1."""
        return self.tokens[position - 1]

    def between(self, first: int, last: int) -> tuple[Token, ...]:
        """Return the words strictly between two positions."""
        return self.tokens[first : last - 1]

    def dependents(self, head: Token, *relations: str) -> list[Token]:
        """Return the words that depend on `head` by one of these relations, of any subtype."""
        return [
            word
            for word in self.tokens
            if word.head == head.position and word.relation in relations
        ]

    def span(self, first: int, last: int) -> tuple[int, int]:
        """Return where the words from `first` to `last` start and end in the text."""
        return self.word(first).char_start, self.word(last).char_end

    def replaced(self, first: int, last: int, form: str) -> str:
        """Return the text with `form` in place of the words from `first` to `last`."""
        start, end = self.span(first, last)
        return self.text[:start] + form + self.text[end:]


class Guesses(NamedTuple):
    """The five surface heuristics' guesses at an item's value."""

    first_noun: str | None = None
    closest_noun: str | None = None
    closest_word: str | None = None
    majority: str | None = None
    noun_before_que: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """An agreement to test: the columns of `items` that a source can state.

    The schema describes them. What the source does not say is None.
    """

    phenomenon: str | None = None
    feature: str | None = None
    value: str | None = None
    wrong_value: str | None = None
    controller_position: int | None = None
    controller_group: tuple[int, ...] | None = None
    """Given where the source marks several words as the controller. Else the tags tell."""
    relativizer_position: int | None = None
    auxiliary_position: int | None = None
    target_position: int | None = None
    target_end_position: int | None = None
    correct_form: str | None = None
    wrong_form: str | None = None
    wrong_text: str | None = None
    needs_suffix: bool = False
    """Whether words after the target may decide its form. Only whole sentences then compare."""
    n_attractors: int | None = None
    attractor_positions: tuple[int, ...] | None = None
    guesses: Guesses = field(default_factory=Guesses)
    extra: Mapping[str, str] = field(default_factory=dict)
    is_recovered: bool = False
    pattern: str | None = None
    """Given where more is known of the words than their tags say. Else the tags tell."""


@dataclass(frozen=True, slots=True)
class Skip:
    """An agreement that is left out, which becomes a row of `skipped`."""

    reason: str
    """The same words for all like cases, so that they can be counted."""
    detail: str | None = None
    """What is particular to this case."""
    phenomenon: str | None = None
    feature: str | None = None
    """With `phenomenon`, what was sought. `add` fills both in."""


class PassedOver(Skip):
    """Words that only look like the construction.

    Raw text has so many that their sentences are not stored.
    """

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Entry:
    """A sentence of a file, with the items found in it and those left out."""

    ordinal: int
    """Its place among the file's sentences, from 1."""
    sentence: Sentence
    findings: tuple[Item | Skip, ...] = ()
    line: int | None = field(default=None, compare=False)
    """Its line, in a file of rows."""
