"""Any language of Universal Dependencies: the keys to the cabinet are here."""

from agreebase.ingest.languages import QUE
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena.base import Link, Phenomenon
from agreebase.records import DISAGREES, NO_WRONG_FORM, SPELT_ALIKE, Sentence, Skip, Token

_RELATIVE_WORDS = {"that", "who", "which", "qui", *QUE}
"""For the treebanks and parsers that do not mark them PronType=Rel."""


class SubjectVerb(Phenomenon):
    name = "subject-verb"
    needs_paradigms = True
    looks_for = "a verb marked VerbForm=Fin whose nsubj is a noun"

    def link(self, sentence: Sentence, target: Token) -> Link | None:
        if target.value("verbform") != "Fin":
            return None
        clause = _clause(sentence, target)
        subjects = _subjects(sentence, clause)
        if not subjects and clause.relation == "conj" and clause.head:
            subjects = _subjects(sentence, sentence.word(clause.head))
        if len(subjects) != 1 or subjects[0].upos not in ("NOUN", "PROPN"):
            return None
        return Link(subjects[0], target, _relativizer(sentence, subjects[0], target))

    def contrast(self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms) -> tuple[str, str] | Skip:
        subject, verb = link.controller, link.target
        clause, number = _clause(sentence, verb), subject.value("number")
        helpers = [word for word in sentence.dependents(clause, "aux", "cop") if word.value("verbform") == "Fin"]
        if subject.head != clause.position:
            return Skip("the verb has no subject of its own")
        if helpers and helpers[0] != verb:
            return Skip("an auxiliary carries the agreement")
        if sentence.dependents(subject, "conj"):
            return Skip("the subject is coordinated")
        if any(
            word.deprel in ("expl", "expl:subj") and not word.value("reflex") and word.position > subject.position
            for word in sentence.dependents(clause, "expl")
        ):
            return Skip("a pronoun stands in for the subject")
        if number not in ("Sing", "Plur") or verb.value("number") is None:
            return Skip("the subject or the verb is not marked singular or plural")
        if verb.value("number") != number or verb.value("person") not in (None, "3") or verb.value("typo"):
            return Skip(DISAGREES)
        wrong = paradigms.other_number(verb, subject.value("gender"))
        if wrong is None:
            return Skip(NO_WRONG_FORM)
        return Skip(SPELT_ALIKE) if wrong == verb.form else (number, wrong)


def _clause(sentence: Sentence, verb: Token) -> Token:
    """The word that the subject hangs on: the verb, unless it is an auxiliary or a copula."""
    return sentence.word(verb.head) if verb.relation in ("aux", "cop") and verb.head else verb


def _subjects(sentence: Sentence, clause: Token) -> list[Token]:
    return [word for word in sentence.dependents(clause, "nsubj") if word.deprel != "nsubj:outer"]


def _relativizer(sentence: Sentence, subject: Token, verb: Token) -> Token | None:
    """The word that opens the first relative clause between the subject and its verb."""
    between = sentence.between(subject.position, verb.position)
    clauses = {word.position for word in between if word.relation == "acl"}
    for word in between:
        is_relative = "Rel" in (word.feats or "") or word.form.lower() in _RELATIVE_WORDS
        head = sentence.word(word.head) if word.head else word
        if is_relative and word.upos in ("PRON", "SCONJ", "DET", "ADV") and {head.position, head.head} & clauses:
            clause = head if head.position in clauses else sentence.word(head.head or 0)
            if clause.deprel == "acl:relcl" or "Rel" in (word.feats or "") or word.relation in ("obj", "nsubj"):
                return word
    return None
