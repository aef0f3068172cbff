"""The French participle that agrees with its object: *les amis que mon père a rencontrés*.

`object-participle.toml` says what this looks like in a tree. A parser's trees are often wrong here,
so this class mends links that the parser missed, and doubts some that it made. The signs for doubt
go by the words and their tags, since it is the tree that is in doubt.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agreebase.ingest.languages.french import QUE, shows_agreement
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.languages.spelling import word_set
from agreebase.ingest.phenomena.base import Link
from agreebase.ingest.phenomena.declarations import built_in
from agreebase.ingest.phenomena.declared import Declared
from agreebase.ingest.phenomena.object_relatives import (
    AVOIR,
    RIVAL_ANTECEDENT,
    Clause,
    compound_clauses,
    first_relativizer,
    has_determiner,
    link_from_words,
    plain_form_at,
    plain_forms,
)
from agreebase.records import NOUNS, Item, PassedOver, Sentence, Skip, Token

_NOT_IN_TREE = "the tree does not make que the object of a relative clause"
_CONJUNCTION = "que may be a conjunction"
_ANOTHER_OBJECT = "the participle has another object"

_WORDS_QUOTED_BEFORE_QUE = 5
_MAX_WORDS_TO_QUE = 8
_TIMES = word_set(
    "jour soir matin nuit fois temps moment instant an année mois semaine heure minute dimanche "
    "hiver été soirée journée veille lendemain siècle"
)
_TAKES_TIME_AS_OBJECT = ("passé", "vécu", "fixé", "choisi")
_TAKES_MEASURE = word_set("coûté valu duré pesé")
_DEGREES = word_set("tel telle tels telles si tant tellement autant aussi plutôt ainsi mieux")
_ARTICLES = word_set("le la les du des au aux")
_SUBJECT_PRONOUNS = word_set("je j' tu il elle on ils elles")
_OBJECT_PRONOUNS = word_set("le la les l'")
_CLITICS = word_set("le la les l' l’ en y")
_ALWAYS_TAKES_VERB = word_set("dû semblé paru osé")
_TAKES_INFINITIVE = re.compile(
    "(cess|tent|essay|cherch|commenc|décid|jur|oubli|refus|continu|manqu|risqu|song|hésit|achev"
    "|projet|rêv|ordonn|demand|contribu|évit|accept|propos|tâch|souhait)é"
    "|(réuss|fin|fail+|consent|chois)i|promis|permis|résolu|prévu|eu|appris|entrepris"
)
"""Participles that take an infinitive after de or à."""
_INTRANSITIVE = re.compile(
    "(parl|profit|particip|contribu|échou|exist|march|voyag|succomb|renonc|song|insist|progress"
    "|évolu|fonctionn|régn|triomph|bénéfici|procéd|collabor|coopér|résist|ressembl|échapp|hésit"
    "|tard|dout|trembl)é|(dorm|ment|ag|réag|pér|obé|about)i|disparu|appartenu|survécu"
)
_CLEFT = re.compile(
    r"\b(c' (est|était)|ce (fut|sera|serait|n' est|n' était)|est -ce|était -ce) "
    r"((pas|point|donc|bien|même|là|surtout|sans doute|peut-être|\w+ment|,) )*"
    r"(à|au|aux|par|pour|dans|en|avec|de|d'|du|sur|sous|chez|vers|après|avant|pendant|grâce|contre"
    r"|sans|depuis|devant) "
)
"""C'est dans ce livre qu'il a lu."""
_TAKES_CLAUSE = re.compile(
    "fait|sentiment|espoir|signe|avis|doute|regret|soupçon|pressentiment|prétexte|motif|principe"
    "|constat|argument|compte|dommage|témoin|souvenir|bruit|indice|risque|bonheur|malheur"
    "|impression|idée|certitude|preuve|conviction"
)
"""Nouns after which que is often a conjunction: le fait qu'il a menti."""
_ADDRESSEE = re.compile(
    r"\b(di(t|s|re|sait|sant|rai|tes)"
    r"|(annon|déclar|expliqu|rappel|répét|avou|assur|signal|montr|prouv|indiqu|confirm)\w+"
    r"|(répond|appr[ie]|écri|sav|comprend)\w+) (\S+ ){0,2}(à|au) (\S+ ){0,3}\S+$"
    r"|\bmonsieur le \S+$"
)
"""Il dit à son frère qu'il avait compris. Je crois, monsieur le juge, qu'il a compris."""


class ObjectParticiple(Declared):
    """Gives an item or a reason for each link of the tree, and each que … avoir … participle."""

    declaration = built_in()["object-participle"]

    def extract(
        self, sentence: Sentence, feature: str, paradigms: Paradigms, *, is_parsed: bool = False
    ) -> Iterator[Item | Skip]:
        def item_or_skip(link: Link) -> Item | Skip:
            finding = self._item_or_skip(sentence, link, feature, paradigms, is_parsed=is_parsed)
            if is_parsed and isinstance(finding, Item):
                return replace(finding, pattern=_pattern_of_tags(sentence, link))
            return finding

        def from_words(clause: Clause) -> Item | Skip:
            link = link_from_words(sentence, clause)
            if isinstance(link, str):
                return PassedOver(link, _quoted(sentence, clause))
            if not is_parsed:  # Only a parser's tree is overruled.
                return PassedOver(_NOT_IN_TREE, _quoted(sentence, clause))
            return item_or_skip(link)

        clauses = {clause.participle.position: clause for clause in compound_clauses(sentence)}
        for target in sentence.tokens:
            link = self.link(sentence, target)
            finding = item_or_skip(link) if link else None
            if target.position in clauses and not isinstance(finding, Item):
                second_try = from_words(clauses[target.position])
                if finding is None or isinstance(second_try, Item):
                    finding = second_try
            if finding:
                yield finding

    def doubt(self, sentence: Sentence, link: Link) -> str | None:
        noun = link.controller
        participle = link.target
        que = link.relativizer or participle
        first_que = first_relativizer(sentence, que)
        if _is_far(sentence, noun, first_que):
            return "the antecedent is far from que"
        if not link.is_recovered and _has_rival(sentence, noun, first_que):
            return RIVAL_ANTECEDENT
        if participle.form in _TAKES_MEASURE:
            return "que may be a measure"
        if _has_object_pronoun(sentence.between(que.position, participle.position)):
            return _ANOTHER_OBJECT
        if _governs_verb(participle, _words_after(sentence, participle)):
            return "que may be the object of a later verb"
        follows_another_que = first_que != que and first_que.form.lower() in QUE
        if follows_another_que and _TAKES_CLAUSE.fullmatch(noun.form):
            return _CONJUNCTION
        if shows_agreement(participle.form):
            return None
        return _doubt_of_masculine_singular(sentence, link, que, first_que)


def _pattern_of_tags(sentence: Sentence, link: Link) -> str | None:
    """Return the tags from antecedent to participle. The link's words have those of their roles."""
    by_role = {link.relativizer: "PRON", link.auxiliary: "AUX", link.target: "VERB"}
    words = sentence.tokens[link.controller.position - 1 : link.target.position]
    tags = [by_role.get(word) or word.upos or "" for word in words]
    return " ".join(tags) if all(tags) else None


def _quoted(sentence: Sentence, clause: Clause) -> str:
    first = max(1, clause.que.position - _WORDS_QUOTED_BEFORE_QUE)
    start, end = sentence.span(first, clause.participle.position)
    return f"{sentence.text[start:end]} (word {clause.participle.position})"


def _doubt_of_masculine_singular(
    sentence: Sentence, link: Link, que: Token, first_que: Token
) -> str | None:
    """This is also the form of a participle that has no object before it, so it proves nothing."""
    noun = link.controller
    participle = link.target
    clause = sentence.between(que.position, participle.position)
    before_que = plain_forms(sentence.tokens[: first_que.position - 1])
    if _has_object_noun(clause, _words_after(sentence, participle)) or _has_tout_or_rien(clause):
        return _ANOTHER_OBJECT
    if _INTRANSITIVE.fullmatch(participle.form):
        return "the verb takes no object"
    is_time = (noun.lemma or "").lower() in _TIMES
    if is_time and not participle.form.startswith(_TAKES_TIME_AS_OBJECT):
        return "que may tell the time"
    if _is_comparison(before_que[max(0, noun.position - 5) :]):
        return "que may close a comparison"
    last_clause = re.split(r" (?:que|qu'|;|:) ", " ".join(before_que) + " ")[-1]
    if _CLEFT.search(last_clause):
        return "que may close a cleft"

    # Il dit que la ville dort, qu'il a vu ses rues, et qu'il a compris.
    is_in_series = any(form in QUE for form in before_que) and (
        first_que != que or (link.is_recovered and before_que[-1] == ",")
    )
    is_addressed = link.is_recovered and (
        not has_determiner(sentence, noun)
        or _ADDRESSEE.search(" ".join(before_que[: noun.position]))
    )
    if is_in_series or is_addressed or _TAKES_CLAUSE.fullmatch(noun.form):
        return _CONJUNCTION
    return None


def _words_after(sentence: Sentence, participle: Token) -> list[Token]:
    """Return the next five words, adverbs aside."""
    return [word for word in sentence.tokens[participle.position :] if word.upos != "ADV"][:5]


def _is_far(sentence: Sentence, noun: Token, que: Token) -> bool:
    between = sentence.between(noun.position, que.position)
    return (
        que.position < noun.position
        or len(between) > _MAX_WORDS_TO_QUE
        or any(word.value("verbform") == "Fin" for word in between)
    )


def _has_rival(sentence: Sentence, noun: Token, que: Token) -> bool:
    """Return whether a noun of the same gender and number is as well placed.

    A bare complement is not: l'acte de *baptême*.
    """

    def is_alike(word: Token) -> bool:
        return (
            word.upos == "NOUN"
            and word.value("gender") == noun.value("gender")
            and word.value("number") == noun.value("number")
        )

    def is_bare(word: Token) -> bool:
        return plain_form_at(sentence, word.position - 1) in ("de", "d'", "à", "en")

    nearer = sentence.between(noun.position, que.position)
    if any(is_alike(word) and not is_bare(word) for word in nearer):
        return True
    earlier = sentence.tokens[max(0, noun.position - 5) : noun.position - 1]
    return is_bare(noun) and any(map(is_alike, earlier))


def _has_object_pronoun(clause: Sequence[Token]) -> bool:
    """Return whether *le*, *la* or *les* is a pronoun in the clause. That of *l'on* is none."""
    forms = [*plain_forms(clause), ""]
    for word, (form, following) in zip(clause, itertools.pairwise(forms), strict=True):
        if form not in _OBJECT_PRONOUNS or following == "on":
            continue
        if word.upos == "PRON" or AVOIR.fullmatch(following):
            return True
    return False


def _has_tout_or_rien(clause: Sequence[Token]) -> bool:
    """These objects stand before the participle: qu'il a tout vu."""
    forms = plain_forms(clause)
    return "rien" in forms[-2:] or forms[-1:] == ["tout"]


def _has_object_noun(clause: Sequence[Token], after: Sequence[Token]) -> bool:
    # With no subject before the verb, the noun after it is the subject: le film qu'a dirigé Milius.
    # Nous and vous may be objects, so there the auxiliary's ending decides.
    has_subject = any(word.upos in NOUNS for word in clause) or any(
        form in _SUBJECT_PRONOUNS or form.endswith(("ons", "ez")) for form in plain_forms(clause)
    )
    if not has_subject or not after:
        return False
    first = after[0]
    if first.form.lower() in ("cela", "ça", "ceci", "ce", "quelque"):
        return True
    if first.upos not in ("DET", "NUM", *NOUNS) or first.form in ("au", "aux", "du", "des"):
        return False
    lemmas = [(word.lemma or "").lower() for word in after[:3] if word.upos in NOUNS]
    tells_the_time = bool(lemmas) and lemmas[0] in _TIMES and lemmas[0] != "fois"
    return not tells_the_time


def _governs_verb(participle: Token, after: Sequence[Token]) -> bool:
    """Return whether an infinitive or a que follows: qu'il a voulu lire, qu'il a cessé de lire."""
    next_form = plain_forms(after)[0] if after else ""
    if next_form in ("que", "qu'") or participle.form in _ALWAYS_TAKES_VERB:
        return True
    if next_form in ("de", "d'", "à") and _TAKES_INFINITIVE.match(participle.form):
        after = after[1:]
    rest = [word for word in after if word.upos != "PRON" and word.form not in _CLITICS]
    return bool(rest) and rest[0].value("verbform") == "Inf"


def _is_comparison(forms: list[str]) -> bool:
    """A superlative is no comparison: le plus beau livre qu'on ait écrit."""
    for previous, form in itertools.pairwise(["", *forms]):
        if form in _DEGREES or (form in ("plus", "moins") and previous not in _ARTICLES):
            return True
    return False
