"""Finding the agreements that a declaration describes."""

from agreebase.ingest.languages import french
from agreebase.ingest.languages.morphology import OPPOSITES
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.languages.spelling import written_prefix
from agreebase.ingest.phenomena.base import Link, Phenomenon, WrongForm
from agreebase.ingest.phenomena.declarations import Declaration
from agreebase.ingest.phenomena.patterns import Candidate, Pattern, has_relation
from agreebase.ingest.phenomena.wrong_forms import Agreement
from agreebase.records import Sentence, Skip, Token

_RELATIVE_WORDS = {"that", "who", "which", "qui", *french.QUE}
"""For the treebanks and parsers that do not mark them PronType=Rel."""


class Declared(Phenomenon):
    """The phenomenon that a declaration describes.

    Either give the declaration as an argument, or set `declaration` in a subclass, and override
    there what a declaration cannot say.
    """

    declaration: Declaration

    def __init_subclass__(cls) -> None:
        if "declaration" in vars(cls):
            for name, value in _attributes(cls.declaration).items():
                if name not in vars(cls):
                    setattr(cls, name, value)

    def __init__(self, declaration: Declaration | None = None) -> None:
        if declaration:
            self.declaration = declaration
            vars(self).update(_attributes(declaration))

    def link(self, sentence: Sentence, target: Token) -> Link | None:
        declaration = self.declaration
        clause = self._clause(sentence, target)
        if declaration.dependent == "target":
            controller = self._controller_above(sentence, clause)
        else:
            controller = self._controller_below(sentence, clause)
        if controller is None:
            return None
        candidate = Candidate(sentence, controller, target, self.language)
        if not (self._admits_controller(candidate) and declaration.target(target, candidate)):
            return None

        if declaration.relativizer:
            relativizers = _dependents_before_target(clause, declaration.relativizer, candidate)
        else:
            between = sentence.between(controller.position, target.position)
            relativizers = _relativizers_among(between, sentence)
        auxiliaries = []
        if declaration.auxiliary:
            auxiliaries = _dependents_before_target(clause, declaration.auxiliary, candidate)
        return Link(
            controller,
            target,
            relativizer=relativizers[0] if relativizers else None,
            auxiliary=auxiliaries[-1] if auxiliaries else None,
        )

    def contrast(
        self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms
    ) -> tuple[str, str] | Skip:
        if reason := self._reason_to_exclude(sentence, link, feature):
            return reason
        if self.declaration.is_read_from_spelling:
            return _wrong_french_participle(link, feature)
        agreement = Agreement(self.name, self.declaration, sentence, link, feature, paradigms)
        return agreement.wrong_form()

    def survey(self, sentence: Sentence, paradigms: Paradigms) -> None:
        for word in sentence.tokens:
            link = self.link(sentence, word)
            if link is None:
                continue
            for feature in self.features:
                agreement = Agreement(
                    self.name, self.declaration, sentence, link, feature, paradigms
                )
                paradigms.usage.count_link(self.name, feature, is_marked=agreement.is_marked)
                if agreement.is_marked and not self._reason_to_exclude(sentence, link, feature):
                    agreement.count()

    def is_shown(self, feature: str, paradigms: Paradigms) -> bool:
        return self.declaration.is_read_from_spelling or paradigms.usage.shows(self.name, feature)

    def _clause(self, sentence: Sentence, target: Token) -> Token:
        """Return the word that has the relation: the target, or the word whose auxiliary it is."""
        if target.head and has_relation(target, self.declaration.through):
            return sentence.word(target.head)
        return target

    def _controller_above(self, sentence: Sentence, clause: Token) -> Token | None:
        """Return the word that the clause hangs on, as an adjective does on its noun."""
        if self.declaration.is_shared_by_conjuncts:
            while clause.relation == "conj" and clause.head and 0 < clause.head < clause.position:
                clause = sentence.word(clause.head)
        if clause.head and has_relation(clause, self.declaration.relation):
            return sentence.word(clause.head)
        return None

    def _controller_below(self, sentence: Sentence, clause: Token) -> Token | None:
        """Return the one word that hangs on the clause, as a subject does on its verb."""
        controllers = self._related_dependents(sentence, clause)
        is_later_conjunct = self.declaration.is_shared_by_conjuncts and clause.relation == "conj"
        if not controllers and is_later_conjunct and clause.head:
            controllers = self._related_dependents(sentence, sentence.word(clause.head))
        return controllers[0] if len(controllers) == 1 else None

    def _related_dependents(self, sentence: Sentence, head: Token) -> list[Token]:
        dependents = [word for word in sentence.tokens if word.head == head.position]
        return [
            word
            for word in dependents
            if word.deprel != "nsubj:outer" and has_relation(word, self.declaration.relation)
        ]

    def _admits_controller(self, candidate: Candidate) -> bool:
        """Where all controllers are asked for, a pronoun passes if a noun in its place would."""
        controller = candidate.controller
        if self.declaration.controller(controller, candidate):
            return True
        if controller.upos == "PRON" and self.controllers == "all":
            return self.declaration.controller(controller._replace(upos="NOUN"), candidate)
        return False

    def _reason_to_exclude(self, sentence: Sentence, link: Link, feature: str) -> Skip | None:
        candidate = Candidate(sentence, link.controller, link.target, self.language)
        words = {
            "controller": link.controller,
            "target": link.target,
            "clause": self._clause(sentence, link.target),
        }
        for exclusion in self.declaration.exclusions:
            if feature not in exclusion.features:
                continue
            if all(pattern(words[role], candidate) for role, pattern in exclusion.patterns.items()):
                return Skip(exclusion.reason)
        return None

    def _is_contracted(self, sentence: Sentence, link: Link) -> bool:
        """A prefix that the wrong form can keep is no obstacle."""
        shares_span = link.controller.char_start == link.target.char_start
        return shares_span or written_prefix(self.language, sentence, link.target) is None


def _attributes(declaration: Declaration) -> dict[str, object]:
    """Return the attributes of a `Phenomenon` that a declaration sets."""
    return {
        "name": declaration.name,
        "looks_for": declaration.looks_for,
        "features": declaration.features,
        "languages": declaration.languages,
        "cue": declaration.cue,
        "order": declaration.order,
        "needs_paradigms": not declaration.is_read_from_spelling,
    }


def _dependents_before_target(clause: Token, pattern: Pattern, candidate: Candidate) -> list[Token]:
    before = candidate.sentence.tokens[: candidate.target.position - 1]
    return [word for word in before if word.head == clause.position and pattern(word, candidate)]


def _relativizers_among(words: tuple[Token, ...], sentence: Sentence) -> list[Token]:
    """Return those of the words that open a relative clause whose head is among them too."""
    clauses = {word.position: word for word in words if word.relation == "acl"}
    relativizers = []
    for word in words:
        is_tagged = "Rel" in (word.feats or "")
        is_relative = is_tagged or word.form.lower() in _RELATIVE_WORDS
        if not is_relative or word.upos not in ("PRON", "SCONJ", "DET", "ADV"):
            continue
        # It hangs on the clause, or on one of the clause's dependents: whose *dog* barks.
        head = sentence.word(word.head) if word.head else word
        clause = clauses.get(head.position) or clauses.get(head.head or 0)
        if clause is None:
            continue
        if is_tagged or clause.deprel == "acl:relcl" or word.relation in ("obj", "nsubj"):
            relativizers.append(word)
    return relativizers


def _wrong_french_participle(link: Link, feature: str) -> WrongForm | Skip:
    controller = link.controller
    if controller.agreeing_value(feature) is None:
        return Skip(f"the controller is not marked for {feature}")
    changed = french.wrong_participle(
        link.target.form,
        feature,
        number=controller.agreeing_value("number"),
        gender=controller.agreeing_value("gender"),
    )
    if isinstance(changed, Skip):
        return changed
    value, wrong_form = changed
    return WrongForm(value, wrong_form, OPPOSITES[value])
