"""The interface behind which each kind of agreement is found."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agreebase.ingest.corpus.measures import with_measures
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.records import Item, Sentence, Skip, Token


@dataclass(frozen=True)
class Link:
    """The words of one agreement."""

    controller: Token
    target: Token
    relativizer: Token | None = None
    auxiliary: Token | None = None

    def positions(self) -> dict[str, Any]:
        words = {"controller": self.controller, "relativizer": self.relativizer, "auxiliary": self.auxiliary}
        return {f"{role}_position": word and word.position for role, word in words.items()}


class Phenomenon(ABC):
    """Subclass this in a module of this package, and `add --phenomenon NAME` finds it."""

    name: str
    features: tuple[str, ...] = ("number",)
    languages: tuple[str, ...] | None = None
    """None for any language."""
    cue: re.Pattern[str] | None = None
    """Raw text is parsed only where this matches."""
    needs_paradigms = False
    looks_for: str
    """The construction in a phrase, for the message about a file that has none."""

    @abstractmethod
    def link(self, sentence: Sentence, target: Token) -> Link | None:
        """The agreement whose target is this word, if there is one."""

    @abstractmethod
    def contrast(self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms) -> tuple[str, str] | Skip:
        """The correct value and the wrong form; or why this agreement makes no item."""

    def doubt(self, sentence: Sentence, link: Link) -> str | None:
        """Why a link that a parser made should not be trusted. Trees from CoNLL-U are taken as they are."""
        return None

    def extract(
        self, sentence: Sentence, feature: str, paradigms: Paradigms, *, is_parsed: bool = False
    ) -> Iterator[Item | Skip]:
        for target in sentence.tokens:
            if (link := self.link(sentence, target)) is None:
                continue
            if link.controller.position > target.position:
                contrast: tuple[str, str] | Skip = Skip("the controller follows the target")
            elif sentence.text[target.char_start : target.char_end] != target.form:
                contrast = Skip("the target is part of a contraction")
            else:
                contrast = self.contrast(sentence, link, feature, paradigms)
            if not isinstance(contrast, Skip) and is_parsed and (doubt := self.doubt(sentence, link)):
                contrast = Skip(f"doubtful parse: {doubt}")
            if isinstance(contrast, Skip):
                yield Skip(contrast.reason, f"{link.controller.form} … {target.form} (word {target.position})")
                continue
            item = Item(
                phenomenon=self.name,
                feature=feature,
                value=contrast[0],
                target_position=target.position,
                target_end_position=target.position,
                correct_form=target.form,
                wrong_form=contrast[1],
                **link.positions(),
            )
            yield with_measures(item, sentence)
