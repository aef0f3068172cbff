"""What readers and phenomena produce, on its way into the warehouse."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

# Reasons for `skipped` that several modules give.
SPELT_ALIKE = "the two forms are spelt alike"
DISAGREES = "the target does not agree with its controller in the text"
NO_WRONG_FORM = "no wrong form is known"
NO_TARGET = "the pair has no single target"

UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"
NOUNS = ("NOUN", "PROPN")
_AGREES_AS = {"Ptan": "Plur", "Count": "Plur", "Coll": "Sing"}


@lru_cache(maxsize=65536)
def parse_feats(feats: str | None) -> Mapping[str, str]:
    """CoNLL-U's `Gender=Fem|Number=Sing`, with the names in lower case."""
    pairs = (pair.partition("=") for pair in feats.split("|")) if feats else ()
    return {name.lower(): value for name, _, value in pairs}


@lru_cache(maxsize=1024)
def parse_values(text: str | None) -> frozenset[str]:
    """A feature's values as agreement sees them: `Fem,Neut` is two, and a plurale tantum is plural."""
    return (
        frozenset(_AGREES_AS.get(value, value) for value in text.split(","))
        if text
        else frozenset()
    )


class Token(NamedTuple):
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
        """The word's one value of a feature. A word marked `Fem,Masc` has none."""
        value = parse_feats(self.feats).get(feature)
        return None if value and "," in value else value

    def values(self, feature: str) -> frozenset[str]:
        """All the values that the word can have in an agreement. A noun is of the third person."""
        implied = "3" if feature == "person" and self.upos in NOUNS else None
        return parse_values(parse_feats(self.feats).get(feature, implied))

    def agreeing_value(self, feature: str) -> str | None:
        """The one of `values`, if there is just one."""
        return min(values) if len(values := self.values(feature)) == 1 else None

    @property
    def relation(self) -> str:
        """The dependency relation without its subtype: aux for aux:tense."""
        return (self.deprel or "").partition(":")[0]


@dataclass(frozen=True, slots=True)
class Sentence:
    source_id: str
    text: str
    tokens: tuple[Token, ...]
    extra: Mapping[str, str] | None = None
    """In a file of single sentences: its own columns."""
    region_of_interest: tuple[int, ...] | None = None

    def word(self, position: int) -> Token:
        return self.tokens[position - 1]

    def between(self, first: int, last: int) -> tuple[Token, ...]:
        """The words strictly between two positions."""
        return self.tokens[first : last - 1]

    def dependents(self, head: Token, *relations: str) -> list[Token]:
        return [
            word
            for word in self.tokens
            if word.head == head.position and word.relation in relations
        ]

    def span(self, first: int, last: int) -> tuple[int, int]:
        return self.word(first).char_start, self.word(last).char_end

    def replaced(self, first: int, last: int, form: str) -> str:
        """The text with `form` in place of the words from `first` to `last`."""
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
    """The columns of `items` that a source can state. What it does not say is None."""

    phenomenon: str | None = None
    feature: str | None = None
    value: str | None = None
    wrong_value: str | None = None
    controller_position: int | None = None
    controller_group: tuple[int, ...] | None = None
    """Where the source marks several words as the controller. Otherwise it follows from the tags."""
    relativizer_position: int | None = None
    auxiliary_position: int | None = None
    target_position: int | None = None
    target_end_position: int | None = None
    correct_form: str | None = None
    wrong_form: str | None = None
    wrong_text: str | None = None
    needs_suffix: bool = False
    """Whether words after the target may decide its form, so that only whole sentences can be compared."""
    n_attractors: int | None = None
    attractor_positions: tuple[int, ...] | None = None
    guesses: Guesses = field(default_factory=Guesses)
    extra: Mapping[str, str] = field(default_factory=dict)
    is_recovered: bool = False
    pattern: str | None = None
    """Where more is known of the words than their tags say. Otherwise it follows from the tags."""


@dataclass(frozen=True, slots=True)
class Skip:
    reason: str
    """The same words for all like cases, so that they can be counted."""
    detail: str | None = None
    phenomenon: str | None = None
    feature: str | None = None
    """What was sought. `add` fills these in."""


class PassedOver(Skip):
    """Words that only look like the construction. Raw text has so many that their sentences are not stored."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Entry:
    """A sentence of a file, with the items found in it and those left out."""

    ordinal: int
    sentence: Sentence
    findings: tuple[Item | Skip, ...] = ()
    line: int | None = field(default=None, compare=False)
    """Where a file of rows has it."""
