"""A template's features, and its word lists with a form for each value."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agreebase.ingest.generator.templates.faults import (
    TemplateError,
    as_table,
    as_text,
    as_texts,
    require_known,
    required,
)
from agreebase.records import NOUNS, UPOS

Values = Mapping[str, str]
"""Values by their features, such as `{"number": "Plur"}`."""

NO_WORD = "_"
"""As a form, or as the name of a list, this leaves a slot empty."""
CONTENT_WORDS = (*NOUNS, "VERB", "ADJ")
"""The parts of speech of which no word stands twice in a sentence."""

_USUAL_FEATURES = {
    "number": ["Sing", "Plur", "Dual"],
    "gender": ["Masc", "Fem", "Neut", "Com"],
    "person": ["1", "2", "3"],
    "case": ["Nom", "Acc", "Dat", "Gen", "Ins", "Loc", "Voc", "Abl", "Erg", "Abs"],
}
_FEATURE_NAME = re.compile(r"(?!words$|wrong$)[a-z][a-z0-9_]*")
_VALUE_NAME = re.compile(r"[A-Z0-9][A-Za-z0-9]*")
_RESERVED_CHARACTERS = "[]{}<>:="


@dataclass(frozen=True)
class Word:
    """A word as a sentence has it.

    Attributes:
        form: How it is written.
        upos: Its part of speech.
        values: Those that this form shows.
        lemma: Only the head of a list's form has one.
        is_joined: Whether it follows the word before with no space.
        parts: The indexes of the construction's parts that it spells. A contraction has several.
    """

    form: str
    upos: str
    values: Values = field(default_factory=dict)
    lemma: str | None = None
    is_joined: bool = False
    parts: frozenset[int] = frozenset()

    def value(self, feature: str) -> str | None:
        """Return its value of a feature, if it shows one. A noun is of the third person."""
        implied = "3" if feature == "person" and self.upos in NOUNS else None
        return self.values.get(feature, implied)


class Features:
    """The usual features, and those that a template's table `features` adds or redefines.

    Attributes:
        values: Each feature's values, by its name.
        feature_of: Each value's feature.
    """

    def __init__(self, declared: object) -> None:
        self.values = dict(_USUAL_FEATURES)
        for feature, values in as_table(declared, "features").items():
            place = f"features.{feature}"
            self.values[feature] = as_texts(values, place)
            is_well_named = all(map(_VALUE_NAME.fullmatch, self.values[feature]))
            if not (is_well_named and _FEATURE_NAME.fullmatch(feature)):
                cause = 'name a feature and its values as in tense = ["Pres", "Past"]'
                raise TemplateError(place, cause, code="bad-name")

        self.feature_of: dict[str, str] = {}
        for feature, values in self.values.items():
            for value in values:
                if value in self.feature_of:
                    cause = f"{value} is a value of {self.feature_of[value]} already"
                    raise TemplateError(f"features.{feature}", cause, code="repeated-value")
                self.feature_of[value] = feature

    def read(self, names: Iterable[str], place: str) -> Values:
        """Return values such as Sing and Fem by their features."""
        values: dict[str, str] = {}
        for name in names:
            require_known(name, self.feature_of, "value", place)
            feature = self.feature_of[name]
            if feature in values:
                cause = f"{values[feature]} and {name} are both values of {feature}"
                raise TemplateError(place, cause, code="repeated-value")
            values[feature] = name
        return values

    def fixed_word(self, written: str, place: str) -> Word:
        """Return a word that is written with its tag, and perhaps with values: `king/NOUN/Sing`."""
        form, upos, *values = written.split("/")
        require_known(upos, UPOS.split(), "tag", place)
        if not form:
            raise TemplateError(place, f"{written} has no word before its tag", code="bad-word")
        return Word(form, upos, self.read(values, place))


@dataclass(frozen=True)
class Lexeme:
    """An entry of a word list.

    Attributes:
        name: Its lemma if the list gives one, and else its first form.
        values: Those that it has in every form, such as a noun's gender.
        forms: The words of each form, in the order of the list's `forms`.
    """

    name: str
    values: Values
    forms: Sequence[Sequence[Word]]

    @cached_property
    def content_words(self) -> frozenset[str]:
        """How its heads are spelt in any form, if they are nouns, verbs or adjectives."""
        heads = [word for form in self.forms for word in form if word.lemma]
        return frozenset(word.form.casefold() for word in heads if word.upos in CONTENT_WORDS)

    def fits(self, wanted: Values) -> bool:
        """Return whether it has none but these values of their features."""
        return all(self.values.get(feature, value) == value for feature, value in wanted.items())


@dataclass(frozen=True)
class WordList:
    """A table under `words`.

    Attributes:
        place: Its key in the template.
        upos: Its words' part of speech.
        forms: The values of each form. A slot takes the first form that fits its own.
        lexemes: Its entries, by their names.
    """

    place: str
    upos: str
    forms: Sequence[Values]
    lexemes: Mapping[str, Lexeme]

    @cached_property
    def inherent_features(self) -> list[str]:
        """The features by which its entries are grouped, such as the gender of nouns."""
        return sorted({feature for lexeme in self.lexemes.values() for feature in lexeme.values})

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """For each feature, the values that its forms or its entries have."""
        by_feature: dict[str, list[str]] = {}
        for values in [*self.forms, *(lexeme.values for lexeme in self.lexemes.values())]:
            for feature, value in values.items():
                if value not in by_feature.setdefault(feature, []):
                    by_feature[feature].append(value)
        return by_feature


def read_word_lists(tables: object, features: Features) -> dict[str, WordList]:
    """Return the lists of a template's table `words`, and the list that leaves a slot empty."""
    nothing = Lexeme(NO_WORD, {}, [[]])
    lists = {NO_WORD: WordList(NO_WORD, "X", [{}], {NO_WORD: nothing})}
    for name, table in as_table(tables, "words").items():
        lists[name] = _word_list(f"words.{name}", table, features)
    return lists


def _word_list(place: str, stated: object, features: Features) -> WordList:
    table = as_table(stated, place)
    upos = as_text(required(table, "upos", place), f"{place}.upos")
    require_known(upos, UPOS.split(), "tag", f"{place}.upos")
    forms: list[Values] = []
    for names in as_texts(table.get("forms", ["other"]), f"{place}.forms"):
        values = {} if names == "other" else features.read(names.split(), f"{place}.forms")
        if any(earlier.items() <= values.items() for earlier in forms):
            cause = f"{names!r} would never be taken, since an earlier form fits wherever it does"
            raise TemplateError(f"{place}.forms", cause, code="unreachable-form")
        forms.append(values)

    lexemes: dict[str, Lexeme] = {}
    for key in table:
        if key in ("upos", "forms"):
            continue
        for name in key.split():
            require_known(name, ["upos", "forms", "list", *features.feature_of], "key", place)
        inherent = {} if key == "list" else features.read(key.split(), place)
        for entry in as_texts(table[key], f"{place}.{key}"):
            lexeme = _lexeme(entry, upos, forms, inherent, features, place)
            if lexeme.name in lexemes:
                cause = f"{lexeme.name} is listed twice. Give a homonym its own `lemma: `"
                raise TemplateError(place, cause, code="repeated-word")
            lexemes[lexeme.name] = lexeme
    if not lexemes:
        raise TemplateError(place, 'it has no words, as in list = ["near"]', code="missing-key")
    return WordList(place, upos, forms, lexemes)


def _lexeme(
    entry: str,
    upos: str,
    forms: Sequence[Values],
    inherent: Values,
    features: Features,
    list_place: str,
) -> Lexeme:
    """Read an entry such as `author|authors`, or `be: is|are`."""
    place = f"{list_place}, at {entry!r}"
    lemma, _, written = entry.rpartition(":")
    lemma = lemma.strip()
    texts = [text.strip() for text in written.split("|")]
    if re.search(r"[\s/|]", lemma) or set(lemma + written) & set(_RESERVED_CHARACTERS):
        cause = f"write it as `lemma: form|form`, with none of {_RESERVED_CHARACTERS} in a word"
        raise TemplateError(place, cause, code="bad-word")
    if len(texts) > len(forms):
        cause = f"it has {len(texts)} forms, and the list's key `forms` names {len(forms)}"
        raise TemplateError(place, cause, code="too-many-forms")

    spelt = []
    for index, values in enumerate(forms):
        if index >= len(texts) or not texts[index]:
            cause = (
                f"it has no form for {' '.join(values.values()) or 'the other values'}. "
                f"Put | between its {len(forms)} forms, and {NO_WORD} for one that is no word"
            )
            raise TemplateError(place, cause, code="missing-form")
        if values.keys() & inherent.keys():
            cause = "its key gives it a feature that its `forms` give it too"
            raise TemplateError(place, cause, code="repeated-value")
        words = _words(texts[index], Word("", upos, {**inherent, **values}), lemma, features, place)
        # The first form's head is the lemma of the others too.
        heads = [word for word in words if word.lemma]
        if len(heads) == 1:
            lemma = lemma or heads[0].form
        spelt.append(words)
    first_form = " ".join(word.form for word in spelt[0])
    name = entry.partition(":")[0].strip() if ":" in entry else first_form or NO_WORD
    return Lexeme(name, inherent, spelt)


def _words(text: str, head: Word, lemma: str, features: Features, place: str) -> list[Word]:
    """Return the words of one form. One that has no tag of its own is tagged as `head` is."""
    if text == NO_WORD:
        return []
    n_heads = sum("/" not in written for written in text.split())
    is_inflected = bool(head.values) or head.upos in NOUNS
    if n_heads == 0 or (n_heads > 1 and is_inflected):
        cause = "tag each word of a form but its head, as in `taxi/NOUN driver`"
        raise TemplateError(place, cause, code="no-single-head")
    words = []
    for written in text.split():
        if "/" in written:
            words.append(features.fixed_word(written, place))
        else:
            words.append(Word(written, head.upos, head.values, lemma or written))
    return words
