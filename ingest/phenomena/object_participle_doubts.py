"""Signs that what a parser took for an object relative is something else.

Each test goes by the words and their tags, since it is the tree that is in doubt.
"""

import re
from collections.abc import Sequence

from agreebase.ingest.phenomena.base import Link
from agreebase.records import Sentence, Token

_TIMES = {"jour", "soir", "matin", "nuit", "fois", "temps", "moment", "instant", "an", "année", "mois", "semaine"}
_TIMES |= {"heure", "minute", "dimanche", "hiver", "été", "soirée", "journée", "veille", "lendemain", "siècle"}
_DEGREES = {"tel", "telle", "tels", "telles", "si", "tant", "tellement", "autant", "aussi", "plutôt", "ainsi", "mieux"}
_TAKES_INFINITIVE = re.compile(
    "(cess|tent|essay|cherch|commenc|décid|jur|oubli|refus|continu|manqu|risqu|song|hésit|achev|projet|rêv|ordonn|demand)é"
    "|(réuss|fin|fail+|consent)i|promis|permis|résolu|eu|appris|entrepris"
)
_CLEFT = re.compile(
    r"\b(c' (est|était)|ce (fut|sera|serait|n' est|n' était)|est -ce|était -ce) ((pas|point|donc|bien|même|"
    r"là|surtout|sans doute|peut-être|\w+ment|,) )*"
    r"(à|au|aux|par|pour|dans|en|avec|de|d'|du|sur|sous|chez|vers|après|avant|pendant|grâce|contre|sans|depuis|devant) "
)
_SUBJECT_PRONOUNS = {"je", "j'", "tu", "il", "elle", "on", "ils", "elles"}
_OBJECT_PRONOUNS = {"le", "la", "les", "l'"}
_MAX_WORDS_TO_QUE = 8


def _plain(words: Sequence[Token]) -> list[str]:
    return [word.form.lower().replace("’", "'") for word in words]


def doubt(sentence: Sentence, link: Link) -> str | None:
    noun, que, target = link.controller, link.relativizer or link.target, link.target
    to_que = sentence.between(noun.position, que.position)
    clause = sentence.between(que.position, target.position)
    after = [word for word in sentence.tokens[target.position :] if word.upos != "ADV"][:5]

    if (
        que.position < noun.position
        or len(to_que) > _MAX_WORDS_TO_QUE
        or any(w.value("verbform") == "Fin" for w in to_que)
    ):
        return "the antecedent is far from que"
    if _has_rival(sentence, noun, que):
        return "another noun could be the antecedent"
    if target.form in ("coûté", "valu", "duré", "pesé"):
        return "que may be a measure"
    if _has_object(clause, after):
        return "the participle has another object"
    if _opens_clause(target, after):
        return "que may be the object of a later verb"
    if (noun.lemma or "").lower() in _TIMES and not target.form.startswith(("passé", "vécu", "fixé", "choisi")):
        return "que may tell the time"
    if _is_comparison(_plain(sentence.tokens[max(0, noun.position - 5) : que.position - 1])):
        return "que may close a comparison"
    before = " ".join(_plain(sentence.tokens[: que.position - 1])) + " "
    if _CLEFT.search(re.split(r" (?:que|qu'|;|:) ", before)[-1]):
        return "que may close a cleft"
    return None


def _has_rival(sentence: Sentence, noun: Token, que: Token) -> bool:
    """Whether a noun of the same gender and number is as well placed. A bare complement is not: l'acte de baptême."""

    def is_alike(word: Token) -> bool:
        return word.upos == "NOUN" and all(word.value(name) == noun.value(name) for name in ("gender", "number"))

    def is_bare(word: Token) -> bool:
        return _plain(sentence.tokens[max(0, word.position - 2) : word.position - 1]) in (["de"], ["d'"], ["à"], ["en"])

    if any(is_alike(word) and not is_bare(word) for word in sentence.between(noun.position, que.position)):
        return True
    return is_bare(noun) and any(map(is_alike, sentence.tokens[max(0, noun.position - 5) : noun.position - 1]))


def _has_object(clause: Sequence[Token], after: Sequence[Token]) -> bool:
    forms = _plain(clause)
    for word, form, following in zip(clause, forms, [*forms[1:], ""], strict=True):
        if form in _OBJECT_PRONOUNS and word.upos == "PRON" and following != "on":
            return True
    # With no subject before the verb, the noun after it is the subject: le film qu'a dirigé Milius.
    # Nous and vous may be objects, so there the auxiliary's ending decides.
    has_subject = any(
        word.upos in ("NOUN", "PROPN") or form in _SUBJECT_PRONOUNS or form.endswith(("ons", "ez"))
        for word, form in zip(clause, forms, strict=True)
    )
    if not has_subject or not after or after[0].upos not in ("DET", "NOUN", "PROPN", "NUM"):
        return False
    nouns = [(word.lemma or "").lower() for word in after[:3] if word.upos in ("NOUN", "PROPN")]
    return after[0].form not in ("au", "aux", "du", "des") and not (nouns and nouns[0] in _TIMES - {"fois"})


def _opens_clause(target: Token, after: Sequence[Token]) -> bool:
    """Whether an infinitive or a que follows: le livre qu'il a voulu lire, qu'il a cessé de lire."""
    forms = _plain(after)
    if forms[:1] in (["que"], ["qu'"]):
        return True
    skips = forms[:1] in (["de"], ["d'"], ["à"]) and _TAKES_INFINITIVE.match(target.form)
    rest = [
        word
        for word in after[bool(skips) :]
        if word.upos != "PRON" and word.form not in ("le", "la", "les", "l'", "l’")
    ]
    return (bool(rest) and rest[0].value("verbform") == "Inf") or target.form in ("dû", "semblé", "paru", "osé")


def _is_comparison(forms: list[str]) -> bool:
    """A superlative is none: le plus beau livre qu'on ait écrit."""
    pairs = zip(["", *forms], forms, strict=False)
    return any(
        form in _DEGREES or (form in ("plus", "moins") and before not in ("le", "la", "les", "du", "des", "au", "aux"))
        for before, form in pairs
    )
