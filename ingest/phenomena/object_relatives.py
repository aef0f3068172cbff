"""French object relatives, read from the words and their tags, whatever tree they were given.

`compound_clauses` finds each *que … avoir … participle*, and `link_from_words` its antecedent. A
parser tends to hang a relative clause on the nearest noun. In *les lettres de change qu'il a
signées*, the participle shows that this is wrong, and that *lettres* is the only noun that will do.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agreebase.ingest.languages import french
from agreebase.ingest.languages.french import QUE
from agreebase.ingest.languages.spelling import word_set
from agreebase.ingest.phenomena.base import Link
from agreebase.records import NOUNS, Sentence, Token

RIVAL_ANTECEDENT = "another noun could be the antecedent"

AVOIR = re.compile(
    r"a[is]?|ont|av(ons|ez|ai[st]|aient|ions|iez|oit|oient)"
    r"|aur(a[is]?|ai[st]|aient|i?ons|i?ez|ont|oit|oient)"
    r"|e[uû](s|t|mes|tes|rent|ss\w+)|ai(es?|t|ent)|ay(ons|ez)"
)
"""The finite forms of avoir, with their old spellings."""

_STOPS = word_set("; : ! ?")
_OPENS_CLAUSE = word_set("qui dont où quand lorsque lorsqu' puisque puisqu' quoi")
_INSERTED = re.compile(
    "tou(t|s|tes)|mêmes?|lui|elles?|eux|[mt]oi|[nv]ous|-|point|plus|jamais|ici|aussi|ainsi|si|ni"
    "|peu|fort|(de)?puis|jadis|(autre|par|quelque|toute)fois"
)
"""Words that stand between an auxiliary and its participle, whatever their tag."""
_BARE_OBJECTS = word_set("envie lieu droit trait tort pitié souci partie vie foi esprit")
"""These follow avoir and end as participles do: il a envie."""
_PARTICIPLE_TAGS = ("VERB", "AUX", "ADJ", "NOUN")
"""Those that taggers give to participles, rightly or not."""
_USUAL_PARTICIPLE = re.compile(r"(\w*é|\w*[^\Waeioudq]u|\w+[^\Waeo]du|\w+[^\Waeiou]i)e?s?")
_MAX_WORDS_TO_PARTICIPLE = 10

_DE = word_set("de d' du des")
_CONTRACTIONS = word_set("du des au aux")
_PREPOSITIONS = _DE | _CONTRACTIONS
"""These count as prepositions whatever their tag."""
_TAKE_BARE_NOUNS = word_set("de d' à en sans")
_CLOSES_PHRASE = word_set(', » " ” -là -ci')
_MAX_WORDS_TO_ANTECEDENT = 12


class Clause(NamedTuple):
    """A compound tense with avoir, and the que before it. It may be no relative clause."""

    que: Token
    auxiliary: Token
    participle: Token


class _Noun(NamedTuple):
    """A noun before que."""

    word: Token
    is_bare: bool
    """A relative clause seldom describes a complement with no determiner: l'acte de *baptême*."""
    is_complement: bool
    """Whether de, or a preposition with no determiner, ties it to the noun before."""


def plain_forms(words: Sequence[Token]) -> list[str]:
    """Return the words' forms in lower case, with straight apostrophes."""
    return [word.form.lower().replace("’", "'") for word in words]


def plain_form_at(sentence: Sentence, position: int) -> str:
    """Return the plain form of the word at a position, or "" before the first word."""
    return plain_forms([sentence.word(position)])[0] if position > 0 else ""


def compound_clauses(sentence: Sentence) -> Iterator[Clause]:
    """Yield each compound tense with avoir, with the last que before it that has none yet.

    A que that opens the sentence has no antecedent, and is left out.
    """
    open_ques: list[Token] = []
    for word in sentence.tokens[1:]:
        form = word.form.lower()
        if form in QUE:
            open_ques.append(word)
        elif form in _STOPS:
            open_ques.clear()
        elif open_ques and AVOIR.fullmatch(form):
            if participle := _participle(sentence, word):
                clause = Clause(open_ques[-1], word, participle)
                yield clause
                if _is_one_clause(sentence, clause):
                    open_ques.pop()
            elif participle := _mistagged_participle(sentence, word):
                yield Clause(open_ques[-1], word, participle)


def _participle(sentence: Sentence, auxiliary: Token) -> Token | None:
    """Return the next word but for adverbs, if it can be a participle, however it is tagged.

    A later word will do if it is tagged as one, and has the auxiliary in the tree or a comma.
    """
    is_next = True
    for word in sentence.tokens[auxiliary.position : auxiliary.position + _MAX_WORDS_TO_PARTICIPLE]:
        form = word.form.lower()
        if _INSERTED.fullmatch(form) or word.upos == "ADV":
            continue
        if form not in _BARE_OBJECTS and french.participle_forms(form):
            may_be_mistagged = word.upos in ("ADJ", "NOUN") and word.form.islower()
            if is_next and (word.upos in ("VERB", "AUX") or may_be_mistagged):
                return word
            has_auxiliary = auxiliary.head == word.position
            follows_comma = sentence.word(word.position - 1).form == ","
            if word.value("verbform") == "Part" and (has_auxiliary or follows_comma):
                return word
        if form in _STOPS or form in QUE or word.value("verbform") == "Fin":
            return None
        is_next = False
    return None


def _mistagged_participle(sentence: Sentence, auxiliary: Token) -> Token | None:
    """Return the next word if it ends as most participles do, but is tagged as none can be."""
    for word in sentence.tokens[auxiliary.position :]:
        form = word.form.lower()
        if form == "pas" or _INSERTED.fullmatch(form):
            continue
        is_mistagged = word.upos not in _PARTICIPLE_TAGS and _USUAL_PARTICIPLE.fullmatch(word.form)
        return word if is_mistagged else None
    return None


def _is_one_clause(sentence: Sentence, clause: Clause) -> bool:
    """Return whether the auxiliary is the first verb after que, and is not that of a question.

    It is not in *que je vois et qui a dormi*.
    """
    words = sentence.between(clause.que.position, clause.auxiliary.position)
    forms = plain_forms(words)
    has_verb = any(word.value("verbform") in ("Fin", "Inf") for word in words)
    is_in_aside = forms.count(",") % 2 == 1
    is_question = sentence.word(clause.auxiliary.position + 1).form.startswith("-")
    return not (has_verb or _OPENS_CLAUSE.intersection(forms) or is_in_aside or is_question)


def link_from_words(sentence: Sentence, clause: Clause) -> Link | str:
    """Return the agreement that a clause's words show, or the reason why they show none."""
    que, auxiliary, participle = clause
    if not _is_one_clause(sentence, clause):
        return "que opens another clause than the participle's"
    if participle.upos not in _PARTICIPLE_TAGS:
        return "the participle is tagged as another kind of word"
    if french.is_invariable(participle.form):
        return french.INVARIABLE
    antecedent = _antecedent(sentence, first_relativizer(sentence, que), participle)
    if isinstance(antecedent, str):
        return antecedent
    return Link(antecedent, participle, que, auxiliary, is_recovered=True)


def first_relativizer(sentence: Sentence, que: Token) -> Token:
    """Return the relativizer that follows the antecedent, which is mostly `que` itself.

    For the second que of *les livres que j'ai lus et que j'ai aimés*, it is the first.
    """
    if plain_form_at(sentence, que.position - 1) in ("et", "mais", "ou"):
        for word in reversed(sentence.tokens[: que.position - 1]):
            if word.form in _STOPS:
                break
            if word.form.lower() in (*QUE, "qui", "dont"):
                return word
    return que


def _antecedent(sentence: Sentence, que: Token, participle: Token) -> Token | str:
    """Return the one noun that the participle can agree with, or why there is none."""
    nouns = list(_nouns_before(sentence, que))
    if all(noun.word.upos == "PROPN" for noun in nouns):
        return "que does not follow a noun"
    agreeing = _agreeing_nouns(sentence, nouns, que, participle)
    best = [noun for noun in agreeing if not noun.is_bare] or agreeing
    if not best:
        return "no noun before que agrees with the participle"
    if len(best) > 1:
        return RIVAL_ANTECEDENT
    antecedent = best[0].word
    if antecedent.upos != "NOUN":
        return "the antecedent is a name"
    opens_phrase = antecedent == nouns[-1].word
    is_plural = antecedent.value("number") == "Plur"
    if opens_phrase and is_plural and _follows_conjunct(sentence, antecedent):
        return "the antecedent is coordinated"
    return antecedent


def _agreeing_nouns(
    sentence: Sentence, nouns: list[_Noun], que: Token, participle: Token
) -> list[_Noun]:
    readings = french.participle_readings(participle.form)
    has_comma = sentence.word(que.position - 1).form == ","
    agreeing = []
    for noun in nouns:
        word = noun.word
        # Without a comma or a determiner, a name takes no relative: le livre de Paul que j'ai lu.
        is_plain_name = word.upos == "PROPN" and not (has_comma or has_determiner(sentence, word))
        if not is_plain_name and any(_may_be(word, *reading) for reading in readings):
            agreeing.append(noun)
        # Only a form that visibly agrees is evidence enough to look beyond the nearest phrase.
        if not noun.is_complement and (agreeing or not french.shows_agreement(participle.form)):
            break
    return agreeing


def _may_be(noun: Token, gender: str, number: str) -> bool:
    return noun.value("gender") in (None, gender) and noun.value("number") in (None, number)


def _nouns_before(sentence: Sentence, que: Token) -> Iterator[_Noun]:
    """Yield the nouns that end at que, from the nearest, as long as prepositions join them."""
    position = que.position - 1
    while position and sentence.word(position).form in _CLOSES_PHRASE:
        position -= 1
    while position and que.position - position <= _MAX_WORDS_TO_ANTECEDENT:
        while position and _is_postmodifier(sentence, position):
            position -= 1
        if not position or sentence.word(position).upos not in NOUNS:
            return
        noun = sentence.word(position)
        is_determined = has_determiner(sentence, noun)

        position = _start_of_phrase(sentence, noun) - 1
        tag_before = sentence.word(position).upos if position else None
        form_before = plain_form_at(sentence, position)
        if tag_before in NOUNS and not is_determined:
            # A name yields to its title. Of two nouns in a row, either may be an adjective that
            # the tagger mistook.
            yield _Noun(noun, is_bare=noun.upos == "PROPN", is_complement=True)
        elif tag_before == "ADP" or form_before in _PREPOSITIONS:
            is_bare = not is_determined and form_before in _TAKE_BARE_NOUNS
            yield _Noun(noun, is_bare, is_complement=is_bare or form_before in _DE)
            position -= 1
        else:
            yield _Noun(noun, is_bare=False, is_complement=False)
            return


def _is_postmodifier(sentence: Sentence, position: int) -> bool:
    """Return whether a word may follow its noun, as in des lettres *très longues et belles*."""
    word = sentence.word(position)
    if word.upos in ("ADV", "CCONJ"):
        return _is_adjective(sentence.word(position + 1))
    return _is_adjective(word) or word.upos == "NUM" or word.form == "-"


def _is_adjective(word: Token) -> bool:
    if word.upos == "VERB":
        return word.value("tense") == "Past" and word.value("verbform") == "Part"
    return word.upos == "ADJ"


def _start_of_phrase(sentence: Sentence, noun: Token) -> int:
    """Return the position at which the determiners and adjectives before a noun start."""
    start = noun.position
    while start > 1:
        word = sentence.word(start - 1)
        form = plain_form_at(sentence, start - 1)
        if form in _PREPOSITIONS or word.upos not in ("DET", "ADJ", "NUM", "ADV"):
            break
        may_precede_determiner = word.upos == "DET" or form.startswith("tou")
        if sentence.word(start).upos == "DET" and not may_precede_determiner:
            break
        start -= 1
    return start


def has_determiner(sentence: Sentence, noun: Token) -> bool:
    """Return whether a determiner, a numeral or a contraction, as *du*, opens a noun's phrase."""
    start = _start_of_phrase(sentence, noun)
    if plain_form_at(sentence, start - 1) in _CONTRACTIONS:
        return True
    return any(word.upos in ("DET", "NUM") for word in sentence.between(start - 1, noun.position))


def _follows_conjunct(sentence: Sentence, noun: Token) -> bool:
    """Return whether *les livres et* or the like stands before a noun's phrase."""
    position = _start_of_phrase(sentence, noun) - 1
    if position and (
        sentence.word(position).upos == "ADP" or plain_form_at(sentence, position) in _DE
    ):
        position -= 1
    return (
        position > 1
        and sentence.word(position).upos == "CCONJ"
        and sentence.word(position - 1).upos in (*NOUNS, "ADJ")
    )
