"""A word's features, parted into those that agreement sets (its *marks*) and the others."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from agreebase.records import Token, parse_feats, parse_values

FEATURES = ("number", "gender", "person", "case")
"""The features that an item can test."""
OPPOSITES = {"Sing": "Plur", "Plur": "Sing", "Masc": "Fem", "Fem": "Masc"}

Marks = Mapping[str, frozenset[str]]
"""Values by feature, such as `number` or `number[erg]`. A feature that is absent fits any value.

The part in brackets is a *layer*: it says which of a verb's arguments the value is of.
"""

_SET_BY_AGREEMENT = (*FEATURES, "animacy")
_WITHOUT_EFFECT_ON_FORM = ("extpos", "foreign", "prontype", "numform", "hebsource")


class Analysis(NamedTuple):
    """The features of one form.

    Attributes:
        marks: Those that agreement sets.
        others: What a wrong form must share with the right one, as pairs of a name and a value:
            tense, mood, degree, and which layers it marks.
    """

    marks: Marks
    others: frozenset[tuple[str, str]]


@lru_cache(maxsize=65536)
def analyse(feats: str | None) -> Analysis:
    """Part CoNLL-U features, such as `Number=Sing|Tense=Past`, into marks and others."""
    marks = {}
    others = set()
    for name, value in parse_feats(feats).items():
        feature, _, layer = name.partition("[")
        if feature in _SET_BY_AGREEMENT and layer != "psor]":
            marks[name] = parse_values(value)
            if layer or feature == "case":
                others.add((name, ""))
        elif name not in _WITHOUT_EFFECT_ON_FORM:
            others.add((name, value))
    return Analysis(marks, frozenset(others))


def fits(marks: Marks, required: Marks) -> bool:
    """Return whether the two have a value in common for each feature that both mark."""
    return all(values & required[name] for name, values in marks.items() if name in required)


def is_finite(word: Token) -> bool:
    """Return whether a word is a finite verb.

    Many treebanks give a finite verb a person and no VerbForm. Hebrew's present is a participle
    with a person.
    """
    feats = parse_feats(word.feats)
    verb_form = feats.get("verbform")
    if verb_form == "Fin":
        return True
    return (
        word.upos in ("VERB", "AUX")
        and verb_form in (None, "Part")
        and "person" in feats
        and "case" not in feats
    )


class Inflection(NamedTuple):
    """A question for a source of forms: how is this word spelt with another value of one feature?

    Attributes:
        word: The word, in its right form.
        right_marks: What is right where the word stands: its own marks, and its controller's.
        feature: The feature to change, with its layer if it has one.
        wrong_value: The value to give it.
    """

    word: Token
    right_marks: Marks
    feature: str
    wrong_value: str

    @property
    def wanted_marks(self) -> Marks:
        """The marks of the form that is asked for."""
        return {**self.right_marks, self.feature: frozenset([self.wrong_value])}

    def right_value(self, feature: str) -> str | None:
        """Return the value of a feature that is right here, if there is just one."""
        values = self.right_marks.get(feature, ())
        return min(values) if len(values) == 1 else None

    def wanted_value(self, feature: str) -> str | None:
        """Return the value of a feature in the form that is asked for, if there is just one."""
        return self.wrong_value if feature == self.feature else self.right_value(feature)

    def is_answered_by(self, marks: Marks) -> bool:
        """Return whether a form with these marks has the wanted value, and no right one."""
        return (
            self.feature in marks
            and fits(marks, self.wanted_marks)
            and not marks[self.feature] & self.right_marks[self.feature]
        )
