"""Finding the agreements that a declaration describes."""

from agreebase.ingest.languages import OPPOSITES, QUE, french_participles
from agreebase.ingest.languages.neighbours import written_before
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena.base import Contrast, Link, Phenomenon
from agreebase.ingest.phenomena.contrasts import Agreement
from agreebase.ingest.phenomena.declarations import Declaration
from agreebase.ingest.phenomena.patterns import Pattern, Scene, has_relation
from agreebase.records import Sentence, Skip, Token

_RELATIVE_WORDS = {"that", "who", "which", "qui", *QUE}
"""For the treebanks and parsers that do not mark them PronType=Rel."""


class Declared(Phenomenon):
    """A subclass sets `declaration`, and overrides what that cannot say."""

    declaration: Declaration

    def __init_subclass__(cls) -> None:
        if own := vars(cls).get("declaration"):
            for name, value in _attributes(own).items():
                if name not in vars(cls):
                    setattr(cls, name, value)

    def __init__(self, declaration: Declaration | None = None) -> None:
        if declaration:
            vars(self).update(_attributes(declaration), declaration=declaration)

    def link(self, sentence: Sentence, target: Token) -> Link | None:
        declared, clause = self.declaration, self._clause(sentence, target)
        if (controller := self._controller(sentence, clause)) is None:
            return None
        scene = Scene(sentence, controller, target, self.language)
        admitted = (
            controller._replace(upos="NOUN")
            if (controller.upos, self.controllers) == ("PRON", "all")
            else None
        )
        if not (
            declared.controller(controller, scene)
            or (admitted and declared.controller(admitted, scene))
        ):
            return None
        if not declared.target(target, scene):
            return None

        def found(pattern: Pattern | None) -> list[Token]:
            before = sentence.tokens[: target.position - 1]
            return [
                word
                for word in before
                if pattern and word.head == clause.position and pattern(word, scene)
            ]

        relativizers = found(declared.relativizer) if declared.relativizer else _relativizers(scene)
        return Link(
            controller,
            target,
            next(iter(relativizers), None),
            next(reversed(found(declared.auxiliary)), None),
        )

    def _clause(self, sentence: Sentence, target: Token) -> Token:
        """The word that has the relation: the target, or the word that it is an auxiliary of."""
        return (
            sentence.word(target.head)
            if target.head and has_relation(target, self.declaration.through)
            else target
        )

    def _controller(self, sentence: Sentence, clause: Token) -> Token | None:
        declared = self.declaration
        if declared.dependent == "target":
            while (
                declared.is_shared_by_conjuncts
                and clause.relation == "conj"
                and 0 < (clause.head or 0) < clause.position
            ):
                clause = sentence.word(clause.head or 0)
            return (
                sentence.word(clause.head)
                if clause.head and has_relation(clause, declared.relation)
                else None
            )
        found = [
            word
            for word in sentence.tokens
            if word.head == clause.position and word.deprel != "nsubj:outer"
        ]
        found = [word for word in found if has_relation(word, declared.relation)]
        if (
            not found
            and declared.is_shared_by_conjuncts
            and clause.relation == "conj"
            and clause.head
        ):
            return self._controller(sentence, sentence.word(clause.head)._replace(deprel=None))
        return found[0] if len(found) == 1 else None

    def _exclusion(self, sentence: Sentence, link: Link, feature: str) -> Skip | None:
        scene = Scene(sentence, link.controller, link.target, self.language)
        words = {
            "controller": link.controller,
            "target": link.target,
            "clause": self._clause(sentence, link.target),
        }
        for exclusion in self.declaration.exclusions:
            if feature in exclusion.features and all(
                test(words[role], scene) for role, test in exclusion.words.items()
            ):
                return Skip(exclusion.reason)
        return None

    def _is_contracted(self, sentence: Sentence, link: Link) -> bool:
        """A prefix that the wrong form can keep is no obstacle."""
        shares_span = link.controller.char_start == link.target.char_start
        return shares_span or written_before(self.language, sentence, link.target) is None

    def survey(self, sentence: Sentence, paradigms: Paradigms) -> None:
        for link in filter(None, (self.link(sentence, word) for word in sentence.tokens)):
            for feature in self.features:
                agreement = Agreement(
                    self.name, self.declaration, sentence, link, feature, paradigms
                )
                paradigms.usage.count_link(self.name, feature, is_marked=agreement.is_marked)
                if agreement.is_marked and not self._exclusion(sentence, link, feature):
                    agreement.count()

    def is_shown(self, feature: str, paradigms: Paradigms) -> bool:
        return self.declaration.is_read_from_spelling or paradigms.usage.shows(self.name, feature)

    def contrast(
        self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms
    ) -> tuple[str, str] | Skip:
        if skip := self._exclusion(sentence, link, feature):
            return skip
        if self.declaration.is_read_from_spelling:
            return _french_participle(link, feature)
        return Agreement(self.name, self.declaration, sentence, link, feature, paradigms).contrast()


def _attributes(declaration: Declaration) -> dict[str, object]:
    named = {
        name: getattr(declaration, name)
        for name in ("name", "features", "languages", "cue", "looks_for", "order")
    }
    return named | {"needs_paradigms": not declaration.is_read_from_spelling}


def _french_participle(link: Link, feature: str) -> Contrast | Skip:
    number, gender = (link.controller.agreeing_value(name) for name in ("number", "gender"))
    if link.controller.agreeing_value(feature) is None:
        return Skip(f"the controller is not marked for {feature}")
    found = french_participles.contrast(link.target.form, feature, number=number, gender=gender)
    return found if isinstance(found, Skip) else Contrast(*found, OPPOSITES[found[0]])


def _relativizers(scene: Scene) -> list[Token]:
    """The words that open a relative clause between the controller and the target."""
    sentence, found = scene.sentence, []
    between = sentence.between(scene.controller.position, scene.target.position)
    clauses = {word.position for word in between if word.relation == "acl"}
    for word in between:
        is_relative = "Rel" in (word.feats or "") or word.form.lower() in _RELATIVE_WORDS
        head = sentence.word(word.head) if word.head else word
        if (
            is_relative
            and word.upos in ("PRON", "SCONJ", "DET", "ADV")
            and {head.position, head.head} & clauses
        ):
            clause = head if head.position in clauses else sentence.word(head.head or 0)
            if (
                clause.deprel == "acl:relcl"
                or "Rel" in (word.feats or "")
                or word.relation in ("obj", "nsubj")
            ):
                found.append(word)
    return found
