"""Finding *que … avoir … participle* by the words alone, whatever tree they were given."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agreebase.ingest.languages import QUE, french_participles
from agreebase.records import Sentence, Token

AVOIR = re.compile(
    r"a[is]?|ont|av(ons|ez|ai[st]|aient|ions|iez|oit|oient)|aur(a[is]?|ai[st]|aient|i?ons|i?ez|ont|oit|oient)"
    r"|e[uû](s|t|mes|tes|rent|ss\w+)|ai(es?|t|ent)|ay(ons|ez)"
)
STOPS = {";", ":", "!", "?"}
_OPENS_CLAUSE = {"qui", "dont", "où", "quand", "lorsque", "lorsqu'", "puisque", "puisqu'", "quoi"}
_INSERTED = re.compile(
    "tou(t|s|tes)|mêmes?|lui|elles?|eux|[mt]oi|[nv]ous|-|point|plus|jamais|ici|aussi|ainsi|si|ni|peu|fort|(de)?puis|jadis"
    "|(autre|par|quelque|toute)fois"
)
"""Words that stand between an auxiliary and its participle, whatever their tag."""
_BARE_OBJECTS = {
    "envie",
    "lieu",
    "droit",
    "trait",
    "tort",
    "pitié",
    "souci",
    "partie",
    "vie",
    "foi",
    "esprit",
}
"""They follow avoir and end as participles do: il a envie."""
PARTICIPLE_TAGS = ("VERB", "AUX", "ADJ", "NOUN")
"""Those that taggers give to participles, rightly or not."""
_USUAL_PARTICIPLE = re.compile(r"(\w*é|\w*[^\Waeioudq]u|\w+[^\Waeo]du|\w+[^\Waeiou]i)e?s?")
_MAX_WORDS_TO_PARTICIPLE = 10


class Clause(NamedTuple):
    que: Token
    auxiliary: Token
    participle: Token


def plain(words: Sequence[Token]) -> list[str]:
    return [word.form.lower().replace("’", "'") for word in words]


def compound_clauses(sentence: Sentence) -> Iterator[Clause]:
    """Each compound tense with avoir, with the last que before it that has no such tense of its own yet.

    A que that opens the sentence has no antecedent, and is left out.
    """
    waiting: list[Token] = []
    for word in sentence.tokens[1:]:
        form = word.form.lower()
        if form in QUE:
            waiting.append(word)
        elif form in STOPS:
            waiting.clear()
        elif waiting and AVOIR.fullmatch(form):
            if participle := _participle(sentence, word):
                yield (clause := Clause(waiting[-1], word, participle))
                if is_one_clause(sentence, clause):
                    waiting.pop()
            elif participle := _mistagged_participle(sentence, word):
                yield Clause(waiting[-1], word, participle)


def _participle(sentence: Sentence, auxiliary: Token) -> Token | None:
    """The next word that is no adverb, which taggers often mistake; or a later one that the tree gives it."""
    is_next = True
    for word in sentence.tokens[auxiliary.position : auxiliary.position + _MAX_WORDS_TO_PARTICIPLE]:
        form = word.form.lower()
        if _INSERTED.fullmatch(form) or word.upos == "ADV":
            continue
        if form not in _BARE_OBJECTS and french_participles.paradigm(form):
            if is_next and (
                word.upos in ("VERB", "AUX")
                or (word.upos in ("ADJ", "NOUN") and word.form.islower())
            ):
                return word
            if word.value("verbform") == "Part" and (
                auxiliary.head == word.position or sentence.word(word.position - 1).form == ","
            ):
                return word
        if form in STOPS or form in QUE or word.value("verbform") == "Fin":
            return None
        is_next = False
    return None


def _mistagged_participle(sentence: Sentence, auxiliary: Token) -> Token | None:
    """A word just after avoir that has a participle's commonest endings, though it is tagged as none can be."""
    words = (
        word
        for word in sentence.tokens[auxiliary.position :]
        if not _INSERTED.fullmatch(word.form.lower())
    )
    word = next((word for word in words if word.form.lower() != "pas"), None)
    return (
        word
        if word and word.upos not in PARTICIPLE_TAGS and _USUAL_PARTICIPLE.fullmatch(word.form)
        else None
    )


def is_one_clause(sentence: Sentence, clause: Clause) -> bool:
    """Whether the auxiliary is the first verb after que: not so in *que je vois et qui a dormi*. A question is none."""
    words = sentence.between(clause.que.position, clause.auxiliary.position)
    forms = plain(words)
    return not (
        any(word.value("verbform") in ("Fin", "Inf") for word in words)
        or _OPENS_CLAUSE.intersection(forms)
        or forms.count(",") % 2
        or sentence.word(clause.auxiliary.position + 1).form.startswith("-")
    )
