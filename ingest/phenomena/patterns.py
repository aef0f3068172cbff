"""What a declaration says of one word, compiled into a test.

A pattern is a TOML table whose every key must be true of the word, such as
`{ upos = "NOUN", has.deprel = "conj" }`. docs/phenomena.md lists the keys. The functions that check
a TOML value are here too. Each takes the value's `key`, such as `target.has.upos`, for its message.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from agreebase.ingest.languages.morphology import is_finite
from agreebase.ingest.readers.words import plain_apostrophes
from agreebase.records import UPOS, Sentence, Token, parse_feats

_FEATURE = re.compile(r"[A-Z][A-Za-z0-9]*(\[[a-z0-9]+\])?")


class DeclarationError(Exception):
    """A mistake in a declaration. Whoever reads the file adds its name."""


class Candidate(NamedTuple):
    """The possible agreement in which a word is tested, for keys such as `before = "target"`."""

    sentence: Sentence
    controller: Token
    target: Token
    language: str | None


Pattern = Callable[[Token, Candidate], bool]


def as_strings(value: object, key: str, choices: Sequence[str] = ()) -> tuple[str, ...]:
    """Check that a value is one string or a list of them, each among `choices` if there are any.

    An integer, as in `Person = 3`, counts as a string.
    """
    elements = _as_list(value)
    if not elements or any(type(element) not in (str, int) for element in elements):
        raise DeclarationError(f"{key} takes a string or a list of strings, not {value!r}")
    for element in elements:
        if choices and element not in choices:
            raise DeclarationError(f"{key} takes {', '.join(choices)}; not {element!r}")
    return tuple(map(str, elements))


def as_boolean(value: object, key: str) -> bool:
    """Check that a value is true or false, and return it."""
    if not isinstance(value, bool):
        raise DeclarationError(f"{key} is true or false, not {value!r}")
    return value


def as_regex(value: object, key: str) -> re.Pattern[str]:
    """Compile a regular expression, or a list of alternatives, to match in either case."""
    try:
        return re.compile("|".join(as_strings(value, key)), re.IGNORECASE)
    except re.error as error:
        raise DeclarationError(f"{key} is not a regular expression: {error}") from None


def as_pattern(table: object, key: str) -> Pattern:
    """Compile a table into a function that says whether all its keys are true of a word."""
    if not isinstance(table, Mapping):
        raise DeclarationError(f'{key} takes a table, such as {{ upos = "NOUN" }}, not {table!r}')
    tests = [_test(name, value, f"{key}.{name}") for name, value in table.items()]
    if len(tests) == 1:
        return tests[0]
    return lambda word, candidate: all(test(word, candidate) for test in tests)


def has_relation(word: Token, relations: tuple[str, ...]) -> bool:
    """Return whether a word hangs by one of these. `nsubj` takes in its subtypes, `nsubj:` none."""
    return word.relation in relations or word.deprel in relations or f"{word.deprel}:" in relations


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _test(name: str, value: object, key: str) -> Pattern:
    """Compile one entry of a table. `name` is the last part of `key`."""
    if _FEATURE.fullmatch(name):
        return _test_of_feature(name.lower(), value, key)
    match name:
        case "has" | "head" | "any" | "not":
            return _test_of_tables(name, [as_pattern(table, key) for table in _as_list(value)])
        case "upos":
            tags = as_strings(value, key, UPOS.split())
            return lambda word, _: word.upos in tags
        case "deprel":
            relations = as_strings(value, key)
            return lambda word, _: has_relation(word, relations)
        case "form":
            forms = set(map(_folded, as_strings(value, key)))
            return lambda word, _: _folded(word.form) in forms
        case "lemma":
            lemmas = set(map(_folded, as_strings(value, key)))
            return lambda word, _: _folded(word.lemma or word.form) in lemmas
        case "spelling":
            spelling = as_regex(value, key)
            return lambda word, _: bool(spelling.fullmatch(word.form))
        case "is_finite":
            wanted = as_boolean(value, key)
            return lambda word, _: is_finite(word) == wanted
        case "is_lemma":
            wanted = as_boolean(value, key)
            return lambda word, _: (word.form.lower() == (word.lemma or "").lower()) == wanted
        case "before":
            role = as_strings(value, key, ("controller", "target"))[0]
            return lambda word, candidate: word.position < getattr(candidate, role).position
        case "after":
            role = as_strings(value, key, ("controller", "target"))[0]
            return lambda word, candidate: word.position > getattr(candidate, role).position
        case "languages":
            languages = as_strings(value, key)
            return lambda _, candidate: candidate.language in languages
    raise DeclarationError(
        f"{key} is not known. A word has upos, deprel, form, lemma, spelling, is_finite, is_lemma, "
        "before, after, languages, has, head, any, not, and features such as Number"
    )


def _folded(form: str) -> str:
    return plain_apostrophes(form.lower())


def _test_of_feature(feature: str, value: object, key: str) -> Pattern:
    """`Number = true` asks for any number, and `Number = "Plur"` for that one."""
    if isinstance(value, bool):
        return lambda word, _: (feature in parse_feats(word.feats)) == value
    wanted = set(as_strings(value, key))
    return lambda word, _: bool(wanted & {word.value(feature), *word.values(feature)})


def _test_of_tables(name: str, patterns: list[Pattern]) -> Pattern:
    def has_a_dependent_for_each(word: Token, candidate: Candidate) -> bool:
        dependents = [other for other in candidate.sentence.tokens if other.head == word.position]
        for pattern in patterns:
            if not any(pattern(dependent, candidate) for dependent in dependents):
                return False
        return True

    def matches_any(word: Token, candidate: Candidate) -> bool:
        return any(pattern(word, candidate) for pattern in patterns)

    def matches_none(word: Token, candidate: Candidate) -> bool:
        return not matches_any(word, candidate)

    def head_matches_any(word: Token, candidate: Candidate) -> bool:
        return matches_any(candidate.sentence.word(word.head), candidate) if word.head else False

    tests = {
        "has": has_a_dependent_for_each,
        "head": head_matches_any,
        "any": matches_any,
        "not": matches_none,
    }
    return tests[name]
