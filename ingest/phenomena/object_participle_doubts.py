"""Signs that what a parser took for an object relative is something else.

Each test goes by the words and their tags, since it is the tree that is in doubt.
"""

import re
from collections.abc import Sequence

from agreebase.ingest.languages import QUE
from agreebase.ingest.languages.french_participles import shows_agreement
from agreebase.ingest.phenomena.base import Link
from agreebase.ingest.phenomena.object_participle_antecedents import (
    RIVAL,
    first_relativizer,
    has_determiner,
)
from agreebase.ingest.phenomena.object_participle_clauses import AVOIR, plain
from agreebase.records import Sentence, Token

CONJUNCTION = "que may be a conjunction"

_TIMES = {
    "jour",
    "soir",
    "matin",
    "nuit",
    "fois",
    "temps",
    "moment",
    "instant",
    "an",
    "année",
    "mois",
    "semaine",
}
_TIMES |= {
    "heure",
    "minute",
    "dimanche",
    "hiver",
    "été",
    "soirée",
    "journée",
    "veille",
    "lendemain",
    "siècle",
}
_DEGREES = {
    "tel",
    "telle",
    "tels",
    "telles",
    "si",
    "tant",
    "tellement",
    "autant",
    "aussi",
    "plutôt",
    "ainsi",
    "mieux",
}
_TAKES_INFINITIVE = re.compile(
    "(cess|tent|essay|cherch|commenc|décid|jur|oubli|refus|continu|manqu|risqu|song|hésit|achev|projet|rêv|ordonn|demand"
    "|contribu|évit|accept|propos|tâch|souhait)é"
    "|(réuss|fin|fail+|consent|chois)i|promis|permis|résolu|prévu|eu|appris|entrepris"
)
_CLEFT = re.compile(
    r"\b(c' (est|était)|ce (fut|sera|serait|n' est|n' était)|est -ce|était -ce) ((pas|point|donc|bien|même|"
    r"là|surtout|sans doute|peut-être|\w+ment|,) )*"
    r"(à|au|aux|par|pour|dans|en|avec|de|d'|du|sur|sous|chez|vers|après|avant|pendant|grâce|contre|sans|depuis|devant) "
)
_TAKES_CLAUSE = re.compile(
    "fait|sentiment|espoir|signe|avis|doute|regret|soupçon|pressentiment|prétexte|motif|principe|constat|argument"
    "|compte|dommage|témoin|souvenir|bruit|indice|risque|bonheur|malheur|impression|idée|certitude|preuve|conviction"
)
"""Nouns after which que is often a conjunction: le fait qu'il a menti."""
_INTRANSITIVE = re.compile(
    "(parl|profit|particip|contribu|échou|exist|march|voyag|succomb|renonc|song|insist|progress|évolu|fonctionn|régn"
    "|triomph|bénéfici|procéd|collabor|coopér|résist|ressembl|échapp|hésit|tard|dout|trembl)é"
    "|(dorm|ment|ag|réag|pér|obé|about)i|disparu|appartenu|survécu"
)
_ADDRESSEE = re.compile(
    r"\b(di(t|s|re|sait|sant|rai|tes)|(annon|déclar|expliqu|rappel|répét|avou|assur|signal|montr|prouv|indiqu|confirm)\w+"
    r"|(répond|appr[ie]|écri|sav|comprend)\w+) (\S+ ){0,2}(à|au) (\S+ ){0,3}\S+$|\bmonsieur le \S+$"
)
"""Il dit à son frère qu'il avait compris. Je crois, monsieur le juge, qu'il a compris."""
_SUBJECT_PRONOUNS = {"je", "j'", "tu", "il", "elle", "on", "ils", "elles"}
_OBJECT_PRONOUNS = {"le", "la", "les", "l'"}
_MAX_WORDS_TO_QUE = 8


def doubt(sentence: Sentence, link: Link) -> str | None:
    noun, que, target = link.controller, link.relativizer or link.target, link.target
    first_que = first_relativizer(sentence, que) or que
    to_que = sentence.between(noun.position, first_que.position)
    clause = sentence.between(que.position, target.position)

    if (
        first_que.position < noun.position
        or len(to_que) > _MAX_WORDS_TO_QUE
        or any(w.value("verbform") == "Fin" for w in to_que)
    ):
        return "the antecedent is far from que"
    if not link.is_recovered and _has_rival(sentence, noun, first_que):
        return RIVAL
    if target.form in ("coûté", "valu", "duré", "pesé"):
        return "que may be a measure"
    if _has_object_pronoun(clause):
        return "the participle has another object"
    if _opens_clause(target, _after(sentence, target)):
        return "que may be the object of a later verb"
    if first_que != que and first_que.form.lower() in QUE and _TAKES_CLAUSE.fullmatch(noun.form):
        return CONJUNCTION
    return None if shows_agreement(target.form) else _doubt_of_plain_form(sentence, link, first_que)


def _doubt_of_plain_form(sentence: Sentence, link: Link, first_que: Token) -> str | None:
    """The masculine singular is also the form of a participle that has no object before it, so it proves nothing."""
    noun, que, target = link.controller, link.relativizer or link.target, link.target
    clause, after = sentence.between(que.position, target.position), _after(sentence, target)
    before = plain(sentence.tokens[: first_que.position - 1])
    if (
        _has_object_noun(clause, after)
        or "rien" in plain(clause[-2:])
        or plain(clause[-1:]) == ["tout"]
    ):
        return "the participle has another object"
    if _INTRANSITIVE.fullmatch(target.form):
        return "the verb takes no object"
    if (noun.lemma or "").lower() in _TIMES and not target.form.startswith(
        ("passé", "vécu", "fixé", "choisi")
    ):
        return "que may tell the time"
    if _is_comparison(before[max(0, noun.position - 5) :]):
        return "que may close a comparison"
    if _CLEFT.search(re.split(r" (?:que|qu'|;|:) ", " ".join(before) + " ")[-1]):
        return "que may close a cleft"
    # Il dit que la ville dort, qu'il a vu ses rues, et qu'il a compris.
    is_in_series = bool(set(before).intersection(QUE)) and (
        first_que != que or (link.is_recovered and before[-1] == ",")
    )
    is_addressed = link.is_recovered and (
        not has_determiner(sentence, noun) or _ADDRESSEE.search(" ".join(before[: noun.position]))
    )
    return (
        CONJUNCTION if is_in_series or is_addressed or _TAKES_CLAUSE.fullmatch(noun.form) else None
    )


def _after(sentence: Sentence, target: Token) -> list[Token]:
    return [word for word in sentence.tokens[target.position :] if word.upos != "ADV"][:5]


def _has_rival(sentence: Sentence, noun: Token, que: Token) -> bool:
    """Whether a noun of the same gender and number is as well placed. A bare complement is not: l'acte de baptême."""

    def is_alike(word: Token) -> bool:
        return word.upos == "NOUN" and all(
            word.value(name) == noun.value(name) for name in ("gender", "number")
        )

    def is_bare(word: Token) -> bool:
        return plain(sentence.tokens[max(0, word.position - 2) : word.position - 1]) in (
            ["de"],
            ["d'"],
            ["à"],
            ["en"],
        )

    if any(
        is_alike(word) and not is_bare(word)
        for word in sentence.between(noun.position, que.position)
    ):
        return True
    return is_bare(noun) and any(
        map(is_alike, sentence.tokens[max(0, noun.position - 5) : noun.position - 1])
    )


def _has_object_pronoun(clause: Sequence[Token]) -> bool:
    forms = plain(clause)
    return any(
        form in _OBJECT_PRONOUNS
        and (word.upos == "PRON" or AVOIR.fullmatch(following))
        and following != "on"
        for word, form, following in zip(clause, forms, [*forms[1:], ""], strict=True)
    )


def _has_object_noun(clause: Sequence[Token], after: Sequence[Token]) -> bool:
    forms = plain(clause)
    # With no subject before the verb, the noun after it is the subject: le film qu'a dirigé Milius.
    # Nous and vous may be objects, so there the auxiliary's ending decides.
    has_subject = any(
        word.upos in ("NOUN", "PROPN") or form in _SUBJECT_PRONOUNS or form.endswith(("ons", "ez"))
        for word, form in zip(clause, forms, strict=True)
    )
    if plain(after[:1]) in (["cela"], ["ça"], ["ceci"], ["ce"], ["quelque"]):
        return has_subject
    if not has_subject or not after or after[0].upos not in ("DET", "NOUN", "PROPN", "NUM"):
        return False
    nouns = [(word.lemma or "").lower() for word in after[:3] if word.upos in ("NOUN", "PROPN")]
    return after[0].form not in ("au", "aux", "du", "des") and not (
        nouns and nouns[0] in _TIMES - {"fois"}
    )


def _opens_clause(target: Token, after: Sequence[Token]) -> bool:
    """Whether an infinitive or a que follows: le livre qu'il a voulu lire, qu'il a cessé de lire."""
    forms = plain(after)
    if forms[:1] in (["que"], ["qu'"]):
        return True
    skips = forms[:1] in (["de"], ["d'"], ["à"]) and _TAKES_INFINITIVE.match(target.form)
    rest = [
        word
        for word in after[bool(skips) :]
        if word.upos != "PRON" and word.form not in ("le", "la", "les", "l'", "l’", "en", "y")
    ]
    return (bool(rest) and rest[0].value("verbform") == "Inf") or target.form in (
        "dû",
        "semblé",
        "paru",
        "osé",
    )


def _is_comparison(forms: list[str]) -> bool:
    """A superlative is none: le plus beau livre qu'on ait écrit."""
    pairs = zip(["", *forms], forms, strict=False)
    return any(
        form in _DEGREES
        or (
            form in ("plus", "moins")
            and before not in ("le", "la", "les", "du", "des", "au", "aux")
        )
        for before, form in pairs
    )
