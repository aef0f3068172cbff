"""The generator's words: the lexicon, their inflection, and a tree of them as CoNLL-U."""

import itertools
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, Self

_VOWELS = tuple("aâeéèêiîoôuœh")
"""No word of the lexicon starts with an aspirated h."""
_BEFORE_VOWEL = {
    "le": "l'",
    "la": "l'",
    "de": "d'",
    "que": "qu'",
    "je": "j'",
    "ce": "cet",
    "ma": "mon",
    "sa": "son",
}
_CONTRACTIONS = {("de", "le"): "du", ("de", "les"): "des", ("à", "le"): "au", ("à", "les"): "aux"}


@cache
def lexicon() -> dict[str, Any]:
    """Return the content of `lexicon.toml`, whose comments say what each list holds."""
    return tomllib.loads((files(__package__) / "lexicon.toml").read_text("utf-8"))


class Noun(NamedTuple):
    """A noun of the lexicon. `number` is the one that a complement is always used in."""

    singular: str
    plural: str
    gender: str
    number: str


@cache
def parse_noun(entry: str) -> Noun:
    """Read an entry of the lexicon, such as `ami m`, `neveu m neveux` or `fruit m Plur`."""
    singular, gender, *rest = entry.split()
    has_irregular_plural = bool(rest) and rest[0] != "Plur"
    return Noun(
        singular=singular,
        plural=rest[0] if has_irregular_plural else f"{singular}s",
        gender={"m": "Masc", "f": "Fem"}[gender],
        number="Plur" if "Plur" in rest else "Sing",
    )


def inflect(masculine: str, feminine: str, gender: str, number: str) -> str:
    """Return an adjective or a participle in a gender and a number, from its two singulars."""
    form = masculine if gender == "Masc" else feminine
    return f"{form}s" if number == "Plur" and not form.endswith(("s", "x")) else form


@dataclass(eq=False, slots=True)
class Word:
    """A word in a tree, with the columns of CoNLL-U. Its form is not yet elided or contracted."""

    form: str
    lemma: str
    upos: str
    feats: str = "_"
    head: "Word | None" = None
    deprel: str = "root"

    def under(self, head: "Word", deprel: str) -> Self:
        """Hang this word on another by a relation, and return it."""
        self.head = head
        self.deprel = deprel
        return self


class Written(NamedTuple):
    """A sentence's text, and its words as lines of CoNLL-U."""

    text: str
    word_lines: str


def write_out(words: list[Word]) -> Written:
    """Spell a sentence, with its elisions, its contractions and a capital."""
    forms = [word.form for word in words]
    for index, following in enumerate(forms[1:]):
        if following.startswith(_VOWELS):
            forms[index] = _BEFORE_VOWEL.get(forms[index], forms[index])
    contractions = {}  # By the position of the first of their two words.
    for position, pair in enumerate(itertools.pairwise(forms), 1):
        if pair in _CONTRACTIONS:
            contractions[position] = _CONTRACTIONS[pair]
    forms[0] = forms[0].capitalize()

    positions = {word: position for position, word in enumerate(words, 1)}
    text = ""
    lines = []
    for word, (form, following) in zip(words, itertools.pairwise([*forms, ""]), strict=True):
        position = positions[word]
        space = "" if form.endswith("'") or following in (",", ".") else " "
        if position in contractions:
            lines.append(f"{position}-{position + 1}\t{contractions[position]}" + "\t_" * 8)
        if position - 1 not in contractions:
            text += contractions.get(position, form) + space
        head = positions[word.head] if word.head else 0
        misc = "_" if space else "SpaceAfter=No"
        lines.append(
            f"{position}\t{form}\t{word.lemma}\t{word.upos}\t_\t{word.feats}"
            f"\t{head}\t{word.deprel}\t_\t{misc}"
        )
    return Written(text.rstrip(), "\n".join(lines))
