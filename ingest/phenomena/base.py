"""The interface behind which each kind of agreement is found."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena.measures import with_measures
from agreebase.records import Item, Sentence, Skip, Token


@dataclass(frozen=True)
class Link:
    """The words of one agreement."""

    controller: Token
    target: Token
    relativizer: Token | None = None
    auxiliary: Token | None = None
    is_recovered: bool = False
    """Whether it was read from the words, where the parser's tree has another link or none."""

    def positions(self) -> dict[str, Any]:
        words = {
            "controller": self.controller,
            "relativizer": self.relativizer,
            "auxiliary": self.auxiliary,
        }
        return {f"{role}_position": word and word.position for role, word in words.items()}


class Contrast(tuple[str, str]):
    """The correct value and the wrong form, as a pair that also knows the wrong form's value."""

    wrong_value: str

    def __new__(cls, value: str, wrong_form: str, wrong_value: str) -> Self:
        contrast = super().__new__(cls, (value, wrong_form))
        contrast.wrong_value = wrong_value
        return contrast


class Phenomenon(ABC):
    """Subclass this, in your own script or in a module of this package, and `add` finds it by its name."""

    name: str
    features: tuple[str, ...] = ("number",)
    languages: tuple[str, ...] | None = None
    """None for any language."""
    cue: re.Pattern[str] | None = None
    """Raw text is parsed only where this matches."""
    needs_paradigms = False
    looks_for: str
    """The construction in a phrase, for the message about a file that has none."""
    order = "controller-first"
    """Or "any". `add` sets this, and the next two, on the instance that it uses."""
    controllers = "nouns"
    language: str | None = None

    @abstractmethod
    def link(self, sentence: Sentence, target: Token) -> Link | None:
        """The agreement whose target is this word, if there is one."""

    @abstractmethod
    def contrast(
        self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms
    ) -> tuple[str, str] | Skip:
        """The correct value and the wrong form; or why this agreement makes no item."""

    def doubt(self, sentence: Sentence, link: Link) -> str | None:
        """Why a link that a parser made should not be trusted. Trees from CoNLL-U are taken as they are."""
        return None

    def survey(self, sentence: Sentence, paradigms: Paradigms) -> None:  # noqa: B027
        """Count the sentence's agreements in `paradigms.usage`. All sentences come here before any is extracted."""

    def is_shown(self, feature: str, paradigms: Paradigms) -> bool:
        """Whether the survey met this agreement at all."""
        return True

    def extract(
        self, sentence: Sentence, feature: str, paradigms: Paradigms, *, is_parsed: bool = False
    ) -> Iterator[Item | Skip]:
        for target in sentence.tokens:
            if link := self.link(sentence, target):
                yield self._finding(sentence, link, feature, paradigms, is_parsed=is_parsed)

    def _finding(
        self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms, *, is_parsed: bool
    ) -> Item | Skip:
        target = link.target
        follows = link.controller.position > target.position
        if follows and self.order != "any":
            contrast: tuple[str, str] | Skip = Skip("the controller follows the target")
        elif self._is_contracted(sentence, link):
            contrast = Skip("the target is part of a contraction")
        else:
            contrast = self.contrast(sentence, link, feature, paradigms)
        if not isinstance(contrast, Skip) and is_parsed and (doubt := self.doubt(sentence, link)):
            contrast = Skip(f"doubtful parse: {doubt}")
        if isinstance(contrast, Skip):
            words = f"{link.controller.form} … {target.form} (word {target.position})"
            return Skip(
                contrast.reason,
                f"{words}: {contrast.detail}" if _says_more(contrast, target) else words,
            )
        item = Item(
            phenomenon=self.name,
            feature=feature,
            value=contrast[0],
            wrong_value=contrast.wrong_value if isinstance(contrast, Contrast) else None,
            target_position=target.position,
            target_end_position=target.position,
            correct_form=sentence.text[target.char_start : target.char_end],
            wrong_form=contrast[1],
            wrong_text=sentence.replaced(target.position, target.position, contrast[1])
            if follows
            else None,
            needs_suffix=follows,
            is_recovered=link.is_recovered,
            **link.positions(),
        )
        return with_measures(item, sentence)

    def _is_contracted(self, sentence: Sentence, link: Link) -> bool:
        return sentence.text[link.target.char_start : link.target.char_end] != link.target.form


def _says_more(skip: Skip, target: Token) -> bool:
    return skip.detail not in (None, target.form)
