"""Putting a frame's words into one cell, each in the form that its slot's values call for."""

from collections.abc import Mapping
from dataclasses import replace

from agreebase.ingest.generator.templates.constructions import Part
from agreebase.ingest.generator.templates.design import ANY, NOT, Cell
from agreebase.ingest.generator.templates.faults import TemplateError
from agreebase.ingest.generator.templates.frames import Frames, Question
from agreebase.ingest.generator.templates.lexicon import NO_WORD, Lexeme, Values, Word, WordList
from agreebase.ingest.generator.templates.template import Template
from agreebase.records import NOUNS


class NoWordLeftError(TemplateError):
    """A slot for which this frame has no word, though another frame may have."""


class Filling:
    """One cell of the frame at hand.

    Args:
        template: The cell's template.
        cell: The cell.
        frames: It is asked for each choice that the cell needs.
    """

    def __init__(self, template: Template, cell: Cell, frames: Frames) -> None:
        self.template = template
        self.cell = cell
        self._frames = frames
        self._asked: list[tuple[str, str]] = []
        """The slots and features whose values are being worked out, each for the one before."""
        self._words = [self._words_of(part, {}) for part in cell.construction.parts]

    def words(self) -> list[Word]:
        """Return the sentence."""
        return self._sentence(self._words)

    def wrong_words(self, target: int) -> list[Word]:
        """Return the sentence with the wrong form in the part that has this index."""
        part = self.cell.construction.parts[target]
        _, wrong_value = self.tested_values(target)
        words = list(self._words)
        words[target] = self._words_of(part, {self.template.feature: wrong_value})
        return self._sentence(words)

    def tested_values(self, target: int) -> tuple[str, str]:
        """Return the value of a target's controller, and that of its wrong form."""
        feature = self.template.feature
        part = self.cell.construction.parts[target]
        value = self._value(part.agrees_with, feature)
        if value is None:
            raise self._no_value(part.agrees_with, feature)
        if self._wanted(part, feature) != value:
            cause = f"{part.slot} is a target, and must take its {feature} from its controller"
            raise TemplateError(self.cell.place, cause, code="target-disagrees")

        setting = self.cell.settings[part.slot].get("wrong")
        words = self._list(part.slot)
        if not any(feature in form for form in words.forms):
            cause = f"the target {part.slot} takes these words, whose `forms` have no {feature}"
            raise TemplateError(words.place, cause, code="missing-form")
        if setting == ANY:
            return value, self._other_than(part.slot, feature, value)
        if setting:
            return value, self._resolved(setting, part.slot, feature)
        others = [other for other in words.values[feature] if other != value]
        if not others:
            cause = f"the target {part.slot} needs a form for another {feature} than {value}"
            raise TemplateError(f"{words.place}.forms", cause, code="missing-form")
        if len(others) > 1:
            cause = (
                f"is the wrong form of {part.slot} that for {' or for '.join(others)}? "
                f'Set {part.slot}.wrong to a value, to a slot or to "{ANY}"'
            )
            raise TemplateError(self.cell.place, cause, code="several-wrong-forms")
        return value, others[0]

    def _sentence(self, words_of_parts: list[list[Word]]) -> list[Word]:
        sentence = []
        is_joined = True
        for index, words in enumerate(words_of_parts):
            part = self.cell.construction.parts[index]
            # An empty slot leaves its space to the next word, but not to a punctuation mark.
            is_punctuation = bool(words) and words[0].upos == "PUNCT"
            is_joined = part.is_joined and (is_joined or is_punctuation)
            for word in words:
                sentence.append(replace(word, is_joined=is_joined, parts=frozenset([index])))
                is_joined = False
            is_joined = is_joined or bool(words)
        return self.template.spelling.spelt(sentence)

    def _words_of(self, part: Part, overridden: Values) -> list[Word]:
        if part.word:
            return [part.word]
        words = self._list(part.slot)
        for feature in self.cell.settings[part.slot].keys() - {"words", "wrong"}:
            if feature not in words.values and words.place != NO_WORD:
                cause = f"the slot {part.slot} is given a {feature}, but these words have none"
                raise TemplateError(words.place, cause, code="missing-form")

        lexeme = self._lexeme(part)
        wanted: dict[str, str | None] = {}
        for values, form in zip(words.forms, lexeme.forms, strict=True):
            for feature in values:
                if feature not in wanted:
                    wanted[feature] = overridden.get(feature) or self._wanted(part, feature)
            if all(wanted[feature] in (value, None) for feature, value in values.items()):
                for feature in values:
                    if wanted[feature] is None:
                        raise self._no_value(part.agrees_with or part.slot, feature)
                return list(form)
        lacking = " ".join(filter(None, wanted.values()))
        cause = f"there is no form for {lacking}, which {part.slot} needs in {self.cell.place}"
        raise TemplateError(f"{words.place}.forms", cause, code="missing-form")

    def _list(self, slot: str) -> WordList:
        if "words" not in self.cell.settings[slot]:
            raise TemplateError(f"slots.{slot}", "the key words is missing", code="missing-key")
        return self.template.lists[self.cell.settings[slot]["words"]]

    def _lexeme(self, part: Part) -> Lexeme:
        """Return the frame's word for a slot, among those that have the values that it needs."""
        words = self._list(part.slot)
        wanted = {}
        for feature in words.inherent_features:
            if value := self._wanted(part, feature):
                wanted[feature] = value
        list_name = self.cell.settings[part.slot]["words"]
        question = Question(part.slot, list_name, given=tuple(wanted.values()))
        if question not in self._frames.answers:
            self._frames.choose(question, self._free_words(part.slot, words, wanted))
        return words.lexemes[self._frames.answers[question]]

    def _free_words(self, slot: str, words: WordList, wanted: Mapping[str, str]) -> list[str]:
        """Return the names of the entries that fit, and that no sentence would then have twice."""
        fitting = [lexeme for lexeme in words.lexemes.values() if lexeme.fits(wanted)]
        if not fitting:
            cause = f"no word is {' '.join(wanted.values())}, as {slot} is in {self.cell.place}"
            raise TemplateError(words.place, cause, code="too-few-words")
        taken = set(self.template.fixed_words[slot])
        for question, answer in self._frames.answers.items():
            if question.slot in self.template.neighbours[slot] and not question.feature:
                taken |= self.template.lists[question.words].lexemes[answer].content_words
        free = [lexeme.name for lexeme in fitting if taken.isdisjoint(lexeme.content_words)]
        if not free:
            cause = (
                f"no word is left for {slot} in {self.cell.place}, since no noun, verb or "
                "adjective may stand twice in a sentence"
            )
            raise NoWordLeftError(words.place, cause, code="too-few-words")
        return free

    def _value(self, slot: str, feature: str) -> str | None:
        """Return a slot's value: the one that it is given, or else the one that its word has."""
        if (slot, feature) in self._asked:
            circle = ", ".join(dict.fromkeys(asked for asked, _ in self._asked))
            cause = f"these slots wait for each other's {feature}: {circle}"
            raise TemplateError(self.cell.place, cause, code="circular-slots")
        self._asked.append((slot, feature))
        construction = self.cell.construction
        part = Part(slot=slot)
        if slot in construction.slots:
            part = construction.parts[construction.slots[slot]]
        value = self._wanted(part, feature)
        if value is None and feature in self._list(slot).inherent_features:
            value = self._lexeme(part).values.get(feature)
        if value is None and feature == "person" and self._list(slot).upos in NOUNS:
            value = "3"
        self._asked.pop()
        return value

    def _wanted(self, part: Part, feature: str) -> str | None:
        """Return the value that a part is given, by its slot's settings or else by agreement."""
        setting = self.cell.settings[part.slot].get(feature)
        if setting:
            return self._resolved(setting, part.slot, feature)
        return self._value(part.agrees_with, feature) if part.agrees_with else None

    def _resolved(self, setting: str, slot: str, feature: str) -> str:
        """Return the value that one of a slot's settings stands for."""
        if setting == ANY:
            return self._other_than(slot, feature, None)
        other_slot = setting.removeprefix(NOT)
        if other_slot not in self.cell.settings:
            return setting
        value = self._value(other_slot, feature)
        if value is None:
            raise self._no_value(other_slot, feature)
        return self._other_than(slot, feature, value) if setting.startswith(NOT) else value

    def _other_than(self, slot: str, feature: str, unwanted: str | None) -> str:
        """Return the frame's choice among the other values that a slot's list has."""
        words = self._list(slot)
        others = [value for value in words.values.get(feature, []) if value != unwanted]
        if not others:
            cause = f"the slot {slot} needs a choice of {feature}, which these words lack"
            raise TemplateError(words.place, cause, code="missing-form")
        if len(others) == 1:
            return others[0]
        # A frame keeps its choice whichever list a factor gives the slot, if each has these values.
        return self._frames.choose(Question(slot, "", feature, tuple(sorted(others))), others)

    def _no_value(self, slot: str, feature: str) -> TemplateError:
        cause = (
            f"nothing gives {slot} its {feature}. Set {slot}.{feature} in a factor or in `slots`, "
            f"or let it agree, as in <{slot}:other_slot>"
        )
        return TemplateError(self.cell.place, cause, code="no-value")
