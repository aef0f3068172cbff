"""From one agreement to its wrong form, or to the reason why it has none that is surely wrong."""

import zlib
from collections.abc import Iterator

from agreebase.ingest.languages.morphology import Inflection, Marks, analyse, fits
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.languages.rules import implied_values
from agreebase.ingest.languages.spelling import match_case, written_prefix
from agreebase.ingest.languages.treebank import Setting
from agreebase.ingest.phenomena.base import Link, WrongForm
from agreebase.ingest.phenomena.declarations import Declaration
from agreebase.records import DISAGREES, NO_WRONG_FORM, NOUNS, SPELT_ALIKE, Sentence, Skip, Token

# Reasons for `skipped`.
OPTIONAL = "this agreement is not obligatory"
EITHER_NUMBER = "the controller takes either number"
ALSO_RIGHT = "the other form is also a right one"
AMBIGUOUS_CONTROLLER = "the controller could also have the other value"
OTHER_CONTROLLER = "the other form would agree with another noun"
ALTERS_NEIGHBOUR = "the other form would alter a neighbour or a contraction"

_REASONS_BY_PRECEDENCE = (
    ALTERS_NEIGHBOUR,
    OTHER_CONTROLLER,
    AMBIGUOUS_CONTROLLER,
    ALSO_RIGHT,
    SPELT_ALIKE,
    NO_WRONG_FORM,
)
"""Where each wrong value fails for a reason of its own, the first of these is given."""


class Agreement:
    """One link's agreement in one feature.

    Args:
        phenomenon: The name under which it is counted.
        declaration: The declaration that found the link.
        sentence: The sentence that has it.
        link: Its words.
        feature: The feature, such as `number`.
        paradigms: What is known of the language's forms and of the treebank's usage.

    Attributes:
        is_marked: Whether both the controller and the target have a value of the feature.
    """

    def __init__(
        self,
        phenomenon: str,
        declaration: Declaration,
        sentence: Sentence,
        link: Link,
        feature: str,
        paradigms: Paradigms,
    ) -> None:
        self._phenomenon = phenomenon
        self._declaration = declaration
        self._sentence = sentence
        self._controller = link.controller
        self._target = link.target
        self._feature = feature
        self._paradigms = paradigms

        self._target_marks = analyse(link.target.feats).marks
        self._layered_feature = self._feature_with_layer()
        self._controller_values = link.controller.values(feature)
        self._target_values = self._target_marks.get(self._layered_feature, frozenset())
        if not self._target_values and "3" in link.controller.values("person"):
            self._target_values = implied_values(paradigms.language, link.target, feature)
        self._shared_values = self._controller_values & self._target_values
        self.is_marked = bool(self._controller_values and self._target_values)

    def count(self) -> None:
        """Record in the treebank's usage whether the two words agree."""
        agrees = bool(self._shared_values)
        self._paradigms.usage.count(self._setting(), self._controller_lemma(), agrees=agrees)

    def wrong_form(self) -> WrongForm | Skip:
        """Return a form of the target that is surely wrong here, or why there is none."""
        if skip := self._reason_not_to_test():
            return skip
        right_marks = self._right_marks()
        reasons = {NO_WRONG_FORM}
        for wrong_value in self._wrong_values():
            asked = Inflection(self._target, right_marks, self._layered_feature, wrong_value)
            form = self._written_form(asked)
            if not isinstance(form, Skip):
                return WrongForm(min(self._shared_values), form, wrong_value)
            reasons.add(form.reason)
        return Skip(min(reasons, key=_REASONS_BY_PRECEDENCE.index))

    def _feature_with_layer(self) -> str:
        """Return the target's feature that goes with this controller, such as `number[erg]`.

        A verb that agrees with several arguments has a layer for each, named after the argument's
        case or its role.
        """
        if self._declaration.layer:
            layers = [self._declaration.layer]
        else:
            layers = [(self._controller.value("case") or "").lower(), "subj"]
        for layer in layers:
            if f"{self._feature}[{layer}]" in self._target_marks:
                return f"{self._feature}[{layer}]"
        return self._feature

    def _setting(self) -> Setting:
        return Setting(
            phenomenon=self._phenomenon,
            feature=self._feature,
            value=",".join(sorted(self._controller_values)),
            is_controller_first=self._controller.position < self._target.position,
            is_pronoun=self._controller.upos == "PRON",
            person=self._controller.agreeing_value("person"),
            number=self._controller.agreeing_value("number"),
        )

    def _controller_lemma(self) -> str:
        return (self._controller.lemma or self._controller.form).lower()

    def _reason_not_to_test(self) -> Skip | None:
        """Return why no form would be wrong here, or why the text's own is not surely right."""
        feature = self._feature
        usage = self._paradigms.usage
        if not self.is_marked:
            return Skip(f"the controller or the target is not marked for {feature}")
        if usage.has_seen(self._phenomenon, feature) and not usage.shows(self._phenomenon, feature):
            return Skip(f"the treebank hardly ever marks {feature} on both words")

        setting = self._setting()
        # Pronouns may be too few to show what nouns do.
        for evidence in (setting, setting._replace(is_pronoun=False)):
            if usage.is_optional(evidence):
                side = "before" if setting.is_controller_first else "after"
                reason = f"{OPTIONAL} for a {setting.value} controller {side} its target"
                return Skip(reason, usage.describe(evidence))

        if not self._shared_values or self._target.value("typo") or self._differ_in_person():
            return Skip(DISAGREES)
        if len(self._shared_values) > 1:
            return Skip(f"the controller and the target both have several values of {feature}")
        if feature == "number" and usage.is_optional(setting, self._controller_lemma()):
            return Skip(EITHER_NUMBER)
        return None

    def _differ_in_person(self) -> bool:
        of_controller = self._controller.values("person")
        of_target = self._target.values("person")
        return bool(of_controller and of_target and not of_controller & of_target)

    def _right_marks(self) -> Marks:
        """Return the target's marks, narrowed and completed by the controller's.

        For the feature that is tested, any value of the controller's is right.
        """
        marks = dict(self._target_marks)
        for feature in ("number", "gender", "person", "animacy"):
            of_controller = self._controller.values(feature)
            narrowed = marks.get(feature, of_controller) & of_controller
            if narrowed:
                marks[feature] = narrowed
        marks[self._layered_feature] = self._controller_values
        return marks

    def _wrong_values(self) -> list[str]:
        """Return the values to try, in an order drawn from the sentence, so that each is tested.

        Rare ones come last, so that singular and plural oppose each other.
        """

        def rank(value: str) -> tuple[bool, int]:
            is_rare_number = self._feature == "number" and value not in ("Sing", "Plur")
            seed = f"{value} {self._target.position} {self._sentence.text} {value}"
            return is_rare_number or value == "Voc", zlib.crc32(seed.encode())

        return sorted(self._paradigms.values(self._feature) - self._controller_values, key=rank)

    def _written_form(self, asked: Inflection) -> str | Skip:
        """Return the form that is asked for as the text would have it, if it is surely wrong."""
        paradigms = self._paradigms
        target = self._target
        form = paradigms.form(asked, self._leaves_neighbours_alone)
        if form is None:
            return Skip(ALTERS_NEIGHBOUR if paradigms.form(asked) else NO_WRONG_FORM)
        if form == target.form.lower():
            return Skip(SPELT_ALIKE)
        if paradigms.is_right(asked, form):
            return Skip(ALSO_RIGHT)
        if self._controller_may_have(asked.wrong_value):
            return Skip(AMBIGUOUS_CONTROLLER)
        if any(_would_control(noun, asked) for noun in self._rival_nouns()):
            return Skip(OTHER_CONTROLLER)
        prefix = written_prefix(paradigms.language, self._sentence, target) or ""
        return prefix + match_case(form, target.form)

    def _leaves_neighbours_alone(self, form: str) -> bool:
        precedes_controller = self._target.position < self._controller.position
        return self._paradigms.neighbours.admit(
            self._sentence, self._target, form, precedes_controller=precedes_controller
        )

    def _controller_may_have(self, value: str) -> bool:
        """Return whether the controller could be read with this value, as *sheep* could.

        It cannot if another of its words shows its value. Its case is set from outside.
        """
        if self._feature not in ("number", "gender"):
            return False
        modifiers = self._sentence.dependents(self._controller, "det", "amod", "nummod")
        others = [word for word in modifiers if word != self._target]
        if any(word.values(self._feature) for word in others):
            return False
        if others and self._feature == "number" and self._paradigms.language != "en":
            return False
        return self._paradigms.may_have(self._controller, self._feature, value)

    def _rival_nouns(self) -> Iterator[Token]:
        """Yield the other nouns that a word after its noun could be read with.

        In *le directeur de la société française*, the adjective could go with either.
        """
        noun = self._controller
        if not self._declaration.may_attach_elsewhere or self._target.position < noun.position:
            return
        for word in self._sentence.between(noun.position, self._target.position):
            if word.upos in NOUNS:
                yield word
        while noun.relation in ("nmod", "compound", "appos"):
            if not (noun.head and 0 < noun.head < noun.position):
                break
            noun = self._sentence.word(noun.head)
            yield noun


def _would_control(noun: Token, asked: Inflection) -> bool:
    """Return whether the form that is asked for would agree with this noun."""
    has_value = asked.wrong_value in noun.values(asked.feature)
    return has_value and fits(analyse(noun.feats).marks, asked.wanted_marks)
