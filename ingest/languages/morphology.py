"""A word's features, parted into those that agreement sets and the others."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from agreebase.records import Token, parse_feats, parse_values

FEATURES = ("number", "gender", "person", "case")
"""Those that an item can test."""

Marks = Mapping[str, frozenset[str]]
"""Values by feature, such as number or number[erg]. A feature that is absent fits any value."""

_AGREEING = (*FEATURES, "animacy")
_NOT_OF_THE_FORM = ("extpos", "foreign", "prontype", "numform", "hebsource")


class Analysis(NamedTuple):
    marks: Marks
    others: frozenset[tuple[str, str]]
    """What a wrong form must share with the right one: tense, mood, degree, and which layers it marks."""


@lru_cache(maxsize=65536)
def analyse(feats: str | None) -> Analysis:
    marks, others = {}, set()
    for name, value in parse_feats(feats).items():
        feature, _, layer = name.partition("[")
        if feature in _AGREEING and layer != "psor]":
            marks[name] = parse_values(value)
            if layer or feature == "case":
                others.add((name, ""))
        elif name not in _NOT_OF_THE_FORM:
            others.add((name, value))
    return Analysis(marks, frozenset(others))


def fits(marks: Marks, place: Marks) -> bool:
    return all(values & place[name] for name, values in marks.items() if name in place)


def is_finite(word: Token) -> bool:
    """Many treebanks give a finite verb a person and no VerbForm; Hebrew's present is a participle with a person."""
    feats = parse_feats(word.feats)
    if (form := feats.get("verbform")) == "Fin":
        return True
    return (
        word.upos in ("VERB", "AUX")
        and form in (None, "Part")
        and "person" in feats
        and "case" not in feats
    )


class Inflection(NamedTuple):
    """A question for a source of forms: this word, with another value of one feature."""

    word: Token
    place: Marks
    """What is right where the word stands: its own marks, and its controller's."""
    key: str
    """The feature, with its layer if it has one."""
    wrong_value: str

    @property
    def wanted(self) -> Marks:
        return {**self.place, self.key: frozenset([self.wrong_value])}

    def right(self, feature: str) -> str | None:
        """The one value of a feature that is right here."""
        return min(values) if len(values := self.place.get(feature, ())) == 1 else None

    def after(self, feature: str) -> str | None:
        """The one value of a feature that the wrong form has."""
        return self.wrong_value if feature == self.key else self.right(feature)

    def is_answered_by(self, marks: Marks) -> bool:
        return (
            self.key in marks
            and fits(marks, self.wanted)
            and not marks[self.key] & self.place[self.key]
        )
