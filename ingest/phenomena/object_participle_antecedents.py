"""The antecedent of *que*, read from the nouns before it and from the participle's own form.

A parser tends to hang a relative clause on the nearest noun. In *les lettres de change qu'il a signées*, the participle
shows that this is wrong, and that *lettres* is the only noun that will do.
"""

from collections.abc import Iterator
from typing import NamedTuple

from agreebase.ingest.languages import QUE, french_participles
from agreebase.ingest.phenomena.object_participle_clauses import STOPS, plain
from agreebase.records import NOUNS, Sentence, Token

NO_NOUN = "que does not follow a noun"
NONE_AGREES = "no noun before que agrees with the participle"
RIVAL = "another noun could be the antecedent"
COORDINATED = "the antecedent is coordinated"

_OF = {"de", "d'", "du", "des"}
_CONTRACTIONS = {"du", "des", "au", "aux"}
_TAKE_BARE_NOUNS = {"de", "d'", "à", "en", "sans"}
_ENCLOSING = {",", "»", '"', "”", "-là", "-ci"}
_MAX_WORDS = 12


class Noun(NamedTuple):
    """A noun before que."""

    word: Token
    is_bare: bool
    """A complement with no determiner, which a relative clause seldom describes: l'acte de *baptême*."""
    is_complement: bool
    """Whether de, or a preposition with no determiner, ties it to the noun before."""


def antecedent(sentence: Sentence, que: Token, participle: Token) -> Token | str:
    """The one noun that the participle can agree with, or why there is none."""
    nouns = list(_nouns_before(sentence, que))
    if not nouns or all(noun.word.upos == "PROPN" for noun in nouns):
        return NO_NOUN
    cells = french_participles.cells(participle.form)
    has_comma = sentence.word(que.position - 1).form == ","
    agreeing: list[Noun] = []
    for noun in nouns:
        # Without a comma or a determiner, a name takes no relative clause: le livre de Paul que j'ai lu.
        is_plain_name = (
            noun.word.upos == "PROPN" and not has_comma and not has_determiner(sentence, noun.word)
        )
        if not is_plain_name and any(_may_be(noun.word, *cell) for cell in cells):
            agreeing.append(noun)
        # Only a form that visibly agrees is evidence enough to look beyond the nearest noun's own phrase.
        if not noun.is_complement and (
            agreeing or not french_participles.shows_agreement(participle.form)
        ):
            break
    best = [noun.word for noun in agreeing if not noun.is_bare] or [noun.word for noun in agreeing]
    if len(best) != 1:
        return RIVAL if best else NONE_AGREES
    if best[0].upos != "NOUN":
        return "the antecedent is a name"
    if (
        best[0] == nouns[-1].word
        and best[0].value("number") == "Plur"
        and _follows_conjunct(sentence, best[0])
    ):
        return COORDINATED
    return best[0]


def first_relativizer(sentence: Sentence, que: Token) -> Token | None:
    """For the second que of *les livres que j'ai lus et que j'ai aimés*, the first; None if que follows no et."""
    before = sentence.tokens[: que.position - 1]
    if plain(before[-1:]) not in (["et"], ["mais"], ["ou"]):
        return None
    for word in reversed(before):
        if word.form in STOPS:
            break
        if word.form.lower() in (*QUE, "qui", "dont"):
            return word
    return None


def _may_be(noun: Token, gender: str, number: str) -> bool:
    return noun.value("gender") in (None, gender) and noun.value("number") in (None, number)


def _nouns_before(sentence: Sentence, que: Token) -> Iterator[Noun]:
    """From the nearest: the nouns of the phrase that ends at que, as long as prepositions join them."""
    position = que.position - 1
    while position and sentence.word(position).form in _ENCLOSING:
        position -= 1
    while position and que.position - position <= _MAX_WORDS:
        while position and _follows_noun(sentence, position):
            position -= 1
        if not position or (word := sentence.word(position)).upos not in NOUNS:
            return
        position = _start_of_phrase(sentence, word) - 1
        opening = plain(sentence.tokens[max(0, position - 1) : position])
        is_determined = has_determiner(sentence, word)
        if position and sentence.word(position).upos in NOUNS and not is_determined:
            # A name yields to its title. Of two nouns in a row, either may be an adjective that the tagger mistook.
            yield Noun(word, is_bare=word.upos == "PROPN", is_complement=True)
            continue
        is_joined = bool(position) and (
            sentence.word(position).upos == "ADP" or opening[0] in _OF | _CONTRACTIONS
        )
        is_bare = is_joined and not is_determined and opening[0] in _TAKE_BARE_NOUNS
        yield Noun(word, is_bare, is_complement=is_bare or (is_joined and opening[0] in _OF))
        if not is_joined:
            return
        position -= 1


def _follows_noun(sentence: Sentence, position: int) -> bool:
    """Whether the word is of those that come after a noun in its phrase: des lettres *très longues et belles*."""
    word, following = sentence.word(position), sentence.word(position + 1)
    if word.upos in ("ADV", "CCONJ"):
        return _is_adjective(following)
    return _is_adjective(word) or word.upos == "NUM" or word.form == "-"


def _is_adjective(word: Token) -> bool:
    return word.upos == "ADJ" or (
        word.upos == "VERB" and word.value("tense") == "Past" and word.value("verbform") == "Part"
    )


def _start_of_phrase(sentence: Sentence, noun: Token) -> int:
    """Where the determiners and adjectives before a noun start. A contraction counts as a preposition."""
    start = noun.position
    while start > 1:
        word = sentence.word(start - 1)
        if plain([word])[0] in _OF | _CONTRACTIONS or word.upos not in ("DET", "ADJ", "NUM", "ADV"):
            break
        if (
            word.upos != "DET"
            and sentence.word(start).upos == "DET"
            and not word.form.lower().startswith("tou")
        ):
            break
        start -= 1
    return start


def has_determiner(sentence: Sentence, noun: Token) -> bool:
    start = _start_of_phrase(sentence, noun)
    words = sentence.tokens[start - 1 : noun.position - 1]
    opening = plain(sentence.tokens[max(0, start - 2) : start - 1])
    return any(word.upos in ("DET", "NUM") for word in words) or bool(
        _CONTRACTIONS.intersection(opening)
    )


def _follows_conjunct(sentence: Sentence, noun: Token) -> bool:
    """Whether *les livres et* or the like stands before the noun's phrase."""
    before = list(sentence.tokens[: _start_of_phrase(sentence, noun) - 1])
    if before and (before[-1].upos == "ADP" or plain(before[-1:])[0] in _OF):
        before.pop()
    return len(before) > 1 and before[-1].upos == "CCONJ" and before[-2].upos in (*NOUNS, "ADJ")
