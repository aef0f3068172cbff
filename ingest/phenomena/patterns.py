"""What a declaration says of one word: a table whose every key must be true of it."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from agreebase.ingest.languages.morphology import is_finite
from agreebase.ingest.readers.words import plain_apostrophes
from agreebase.records import UPOS, Sentence, Token, parse_feats

_FEATURE = re.compile(r"[A-Z][A-Za-z0-9]*(\[[a-z0-9]+\])?")


class DeclarationError(Exception):
    """A mistake in a declaration. Whoever reads the file adds its name."""


class Scene(NamedTuple):
    """The agreement that a word is looked at from."""

    sentence: Sentence
    controller: Token
    target: Token
    language: str | None


Pattern = Callable[[Token, Scene], bool]


def strings(value: object, key: str, among: str | None = None) -> tuple[str, ...]:
    """One string, or a list of them. `among` has those that are allowed, between spaces."""
    listed = value if isinstance(value, list) else [value]
    if not listed or not all(
        isinstance(own, str | int) and not isinstance(own, bool) for own in listed
    ):
        raise DeclarationError(f"{key} takes a string or a list of strings, not {value!r}")
    for own in listed:
        if among and own not in among.split():
            raise DeclarationError(f"{key} takes {', '.join(among.split())}; not {own!r}")
    return tuple(map(str, listed))


def flag(value: object, key: str) -> bool:
    if not isinstance(value, bool):
        raise DeclarationError(f"{key} is true or false, not {value!r}")
    return value


def expression(value: object, key: str) -> re.Pattern[str]:
    try:
        return re.compile("|".join(strings(value, key)), re.IGNORECASE)
    except re.error as error:
        raise DeclarationError(f"{key} is not a regular expression: {error}") from None


def has_relation(word: Token, relations: tuple[str, ...]) -> bool:
    """`nsubj` takes in its subtypes, and `nsubj:` does not."""
    return word.relation in relations or word.deprel in relations or f"{word.deprel}:" in relations


def compile_pattern(table: object, place: str) -> Pattern:
    if not isinstance(table, Mapping):
        raise DeclarationError(f'{place} takes a table, such as {{ upos = "NOUN" }}, not {table!r}')
    tests = [_test(key, value, f"{place}.{key}") for key, value in table.items()]
    return (
        tests[0]
        if len(tests) == 1
        else lambda word, scene: all(test(word, scene) for test in tests)
    )


def _test(key: str, value: object, place: str) -> Pattern:
    if _FEATURE.fullmatch(key):
        name = key.lower()
        if isinstance(value, bool):
            return lambda word, _: (name in parse_feats(word.feats)) == value
        values = set(strings(value, place))
        return lambda word, _: bool(values & {word.value(name), *word.values(name)})
    if key in ("has", "any", "not", "head"):
        return _nested(
            key,
            [
                compile_pattern(own, place)
                for own in (value if isinstance(value, list) else [value])
            ],
        )
    match key:
        case "upos":
            tags = strings(value, place, UPOS)
            return lambda word, _: word.upos in tags
        case "deprel":
            relations = strings(value, place)
            return lambda word, _: has_relation(word, relations)
        case "form" | "lemma":
            words = {plain_apostrophes(own.lower()) for own in strings(value, place)}
            return lambda word, _: (
                plain_apostrophes((getattr(word, key) or word.form).lower()) in words
            )
        case "spelling":
            spelling = expression(value, place)
            return lambda word, _: bool(spelling.fullmatch(word.form))
        case "is_finite":
            wanted = flag(value, place)
            return lambda word, _: is_finite(word) == wanted
        case "is_lemma":
            wanted = flag(value, place)
            return lambda word, _: (word.form.lower() == (word.lemma or "").lower()) == wanted
        case "before" | "after":
            role, sign = strings(value, place, "controller target")[0], 1 if key == "after" else -1
            return lambda word, scene: sign * (word.position - getattr(scene, role).position) > 0
        case "languages":
            languages = strings(value, place)
            return lambda _, scene: scene.language in languages
    raise DeclarationError(
        f"{place} is not known. A word has upos, deprel, form, lemma, spelling, is_finite, is_lemma, before, after, "
        "languages, has, head, any, not, and features such as Number"
    )


def _nested(key: str, patterns: list[Pattern]) -> Pattern:
    def has(word: Token, scene: Scene) -> bool:
        dependents = [own for own in scene.sentence.tokens if own.head == word.position]
        return all(any(pattern(own, scene) for own in dependents) for pattern in patterns)

    def is_any(word: Token, scene: Scene) -> bool:
        return any(pattern(word, scene) for pattern in patterns)

    def is_none(word: Token, scene: Scene) -> bool:
        return not is_any(word, scene)

    def hangs_on(word: Token, scene: Scene) -> bool:
        return bool(word.head) and is_any(scene.sentence.word(word.head or 0), scene)

    return {"has": has, "any": is_any, "not": is_none, "head": hangs_on}[key]
