"""From one agreement to its wrong form, or to the reason why it has none that is surely wrong."""

import zlib
from collections.abc import Iterator
from functools import cached_property

from agreebase.ingest.languages.case import match_case
from agreebase.ingest.languages.morphology import Inflection, Marks, analyse, fits
from agreebase.ingest.languages.neighbours import written_before
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.languages.rules import implied_values
from agreebase.ingest.languages.usage import Setting
from agreebase.ingest.phenomena.base import Contrast, Link
from agreebase.ingest.phenomena.declarations import Declaration
from agreebase.records import DISAGREES, NO_WRONG_FORM, NOUNS, SPELT_ALIKE, Sentence, Skip, Token

OPTIONAL = "this agreement is not obligatory"
EITHER_NUMBER = "the controller takes either number"
ALSO_RIGHT = "the other form is also a right one"
AMBIGUOUS_CONTROLLER = "the controller could also have the other value"
OTHER_CONTROLLER = "the other form would agree with another noun"
ALTERS_NEIGHBOUR = "the other form would alter a neighbour or a contraction"

_BY_PRECEDENCE = (
    ALTERS_NEIGHBOUR,
    OTHER_CONTROLLER,
    AMBIGUOUS_CONTROLLER,
    ALSO_RIGHT,
    SPELT_ALIKE,
    NO_WRONG_FORM,
)
_MODIFIERS = ("det", "amod", "nummod")


class Agreement:
    """One link, and one feature."""

    def __init__(
        self,
        name: str,
        declaration: Declaration,
        sentence: Sentence,
        link: Link,
        feature: str,
        paradigms: Paradigms,
    ) -> None:
        self._name, self._declaration, self._sentence, self._paradigms = (
            name,
            declaration,
            sentence,
            paradigms,
        )
        self._controller, self._target, self._feature = link.controller, link.target, feature
        marks = analyse(link.target.feats).marks
        # A verb that agrees with several arguments has a layer for each, named after its case or its role.
        layers = (
            [declaration.layer]
            if declaration.layer
            else [(link.controller.value("case") or "").lower(), "subj"]
        )
        self._key = next(
            (key for layer in layers if (key := f"{feature}[{layer}]") in marks), feature
        )
        self._values = link.controller.values(feature)
        self._shown = marks.get(self._key, frozenset())
        if not self._shown and "3" in link.controller.values("person"):
            self._shown = implied_values(paradigms.language, link.target, feature)

    @property
    def is_marked(self) -> bool:
        return bool(self._values and self._shown)

    @property
    def _setting(self) -> Setting:
        person, number = (self._controller.agreeing_value(name) for name in ("person", "number"))
        is_first = self._controller.position < self._target.position
        value, is_pronoun = ",".join(sorted(self._values)), self._controller.upos == "PRON"
        return Setting(self._name, self._feature, value, is_first, is_pronoun, person, number)

    @property
    def _lemma(self) -> str:
        return (self._controller.lemma or self._controller.form).lower()

    def count(self) -> None:
        self._paradigms.usage.count(
            self._setting, self._lemma, agrees=bool(self._values & self._shown)
        )

    @cached_property
    def _place(self) -> Marks:
        """The target's marks, narrowed and completed by the controller's. Any value of the controller's is right."""
        place = dict(analyse(self._target.feats).marks)
        for name in ("number", "gender", "person", "animacy"):
            if values := self._controller.values(name):
                place[name] = place.get(name, values) & values or place[name]
        return place | {self._key: self._values}

    def contrast(self) -> Contrast | Skip:
        usage, setting, shared = self._paradigms.usage, self._setting, self._values & self._shown
        if not self.is_marked:
            return Skip(f"the controller or the target is not marked for {self._feature}")
        if usage.has_seen(self._name, self._feature) and not usage.shows(self._name, self._feature):
            return Skip(f"the treebank hardly ever marks {self._feature} on both words")
        # Pronouns may be too few to show what nouns do.
        for optional in filter(usage.is_optional, (setting, setting._replace(is_pronoun=False))):
            side = "before" if setting.is_controller_first else "after"
            return Skip(
                f"{OPTIONAL} for a {setting.value} controller {side} its target",
                usage.described(optional),
            )
        if not shared or self._target.value("typo") or self._is_of_another_person():
            return Skip(DISAGREES)
        if len(shared) > 1:
            return Skip(
                f"the controller and the target both have several values of {self._feature}"
            )
        if self._feature == "number" and usage.is_optional(setting, self._lemma):
            return Skip(EITHER_NUMBER)
        reasons = {NO_WRONG_FORM}
        for value in self._wrong_values():
            found = self._wrong_form(Inflection(self._target, self._place, self._key, value))
            if not isinstance(found, Skip):
                return Contrast(min(shared), found, value)
            reasons.add(found.reason)
        return Skip(min(reasons, key=_BY_PRECEDENCE.index))

    def _is_of_another_person(self) -> bool:
        own, other = (word.values("person") for word in (self._controller, self._target))
        return bool(own and other and not own & other)

    def _wrong_values(self) -> list[str]:
        """In an order drawn from the sentence, so that each is tested; but singular and plural oppose each other."""
        values = self._paradigms.values(self._feature) - self._values

        def rank(value: str) -> tuple[bool, int]:
            is_rare = value == "Voc" or (
                self._feature == "number" and value not in ("Sing", "Plur")
            )
            return is_rare, zlib.crc32(
                f"{value} {self._target.position} {self._sentence.text} {value}".encode()
            )

        return sorted(values, key=rank)

    def _wrong_form(self, asked: Inflection) -> str | Skip:
        paradigms, sentence, target = self._paradigms, self._sentence, self._target
        precedes = target.position < self._controller.position
        form = paradigms.form(
            asked,
            lambda form: paradigms.neighbours.admit(
                sentence, target, form, precedes_controller=precedes
            ),
        )
        if form is None:
            return Skip(ALTERS_NEIGHBOUR if paradigms.form(asked) else NO_WRONG_FORM)
        if form == target.form.lower():
            return Skip(SPELT_ALIKE)
        if paradigms.is_right(asked, form):
            return Skip(ALSO_RIGHT)
        if self._may_have(asked.wrong_value):
            return Skip(AMBIGUOUS_CONTROLLER)
        if any(
            asked.wrong_value in noun.values(asked.key) and _fits(noun, asked.wanted)
            for noun in self._rivals()
        ):
            return Skip(OTHER_CONTROLLER)
        return (written_before(paradigms.language, sentence, target) or "") + match_case(
            form, target.form
        )

    def _may_have(self, value: str) -> bool:
        """As *sheep* may, unless another of its words shows its value. Its case is set from outside."""
        others = [
            word
            for word in self._sentence.dependents(self._controller, *_MODIFIERS)
            if word != self._target
        ]
        if self._feature not in ("number", "gender") or any(
            word.values(self._feature) for word in others
        ):
            return False
        if others and self._feature == "number" and self._paradigms.language != "en":
            return False
        return self._paradigms.may_have(self._controller, self._feature, value)

    def _rivals(self) -> Iterator[Token]:
        """The other nouns that a word after its noun could be read with: le directeur de la société française."""
        noun, sentence = self._controller, self._sentence
        if not self._declaration.may_attach_elsewhere or self._target.position < noun.position:
            return
        yield from (
            word
            for word in sentence.between(noun.position, self._target.position)
            if word.upos in NOUNS
        )
        while (
            noun.relation in ("nmod", "compound", "appos") and 0 < (noun.head or 0) < noun.position
        ):
            yield (noun := sentence.word(noun.head or 0))


def _fits(noun: Token, wanted: Marks) -> bool:
    return fits(analyse(noun.feats).marks, wanted)
