"""The generator's words: the lexicon, their inflection, and a tree of them as CoNLL-U."""

import itertools
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, Self

_VOWELS = tuple("aâeéèêiîoôuœh")
"""No word of the lexicon starts with an aspirated h."""
_ELIDED = {"le", "la", "de", "que", "je"}
_BEFORE_VOWEL = {"ce": "cet", "ma": "mon", "sa": "son"}
_CONTRACTIONS = {("de", "le"): "du", ("de", "les"): "des", ("à", "le"): "au", ("à", "les"): "aux"}


@cache
def lexicon() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "lexicon.toml").read_text("utf-8"))


class Noun(NamedTuple):
    singular: str
    gender: str
    plural: str
    number: str
    """The number that the entry names, for complements."""


@cache
def noun_of(entry: str) -> Noun:
    singular, gender, *rest = entry.split()
    plural = rest[0] if rest and rest[0] != "Plur" else f"{singular}s"
    return Noun(
        singular, {"m": "Masc", "f": "Fem"}[gender], plural, "Plur" if "Plur" in rest else "Sing"
    )


def inflected(masculine: str, feminine: str, gender: str, number: str) -> str:
    form = masculine if gender == "Masc" else feminine
    return f"{form}s" if number == "Plur" and not form.endswith(("s", "x")) else form


@dataclass(eq=False, slots=True)
class Word:
    form: str
    lemma: str
    upos: str
    feats: str = "_"
    head: "Word | None" = None
    deprel: str = "root"

    def under(self, head: "Word", deprel: str) -> Self:
        self.head, self.deprel = head, deprel
        return self


def as_conllu(words: list[Word]) -> tuple[str, str]:
    """The sentence's text and its word lines, with elision, contraction and a capital."""
    forms = [word.form for word in words]
    for at, following in enumerate(forms[1:]):
        if following.startswith(_VOWELS):
            forms[at] = (
                f"{forms[at][:-1]}'"
                if forms[at] in _ELIDED
                else _BEFORE_VOWEL.get(forms[at], forms[at])
            )
    contractions = {
        at: _CONTRACTIONS[pair]
        for at, pair in enumerate(itertools.pairwise(forms))
        if pair in _CONTRACTIONS
    }
    forms[0] = forms[0].capitalize()
    positions = {word: position for position, word in enumerate(words, 1)}
    text, lines = "", []
    for at, (word, form) in enumerate(zip(words, forms, strict=True)):
        is_joined = form.endswith("'") or forms[at + 1 : at + 2] in ([","], ["."])
        if at in contractions:
            lines.append(f"{at + 1}-{at + 2}\t{contractions[at]}" + "\t_" * 8)
        if at - 1 not in contractions:
            text += contractions.get(at, form) + ("" if is_joined else " ")
        head = positions[word.head] if word.head else 0
        misc = "SpaceAfter=No" if is_joined else "_"
        lines.append(
            f"{at + 1}\t{form}\t{word.lemma}\t{word.upos}\t_\t{word.feats}\t{head}\t{word.deprel}\t_\t{misc}"
        )
    return text.rstrip(), "\n".join(lines)
