"""What every kind of derived set is given, and what it gives back."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

from agreebase.ingest.derived.knowledge import Knowledge
from agreebase.records import Item, Sentence, Token


class CannotDeriveError(Exception):
    """An item that cannot be rebuilt rightly, and so becomes a row of `skipped`.

    Args:
        reason: The same words for all like cases.
        word: The word that stands in the way, if one does.
    """

    def __init__(self, reason: str, word: Token | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.detail = word and f"{word.form} (word {word.position})"


class Stimulus(NamedTuple):
    """An item with its sentence."""

    sentence: Sentence
    item: Item
    is_mirrored: bool = False

    @property
    def target(self) -> Token:
        """The target's first word. An item with no single target is never derived."""
        return self.sentence.word(self.item.target_position or 0)

    @property
    def controller(self) -> Token | None:
        """The controller, if it is known."""
        position = self.item.controller_position
        return self.sentence.word(position) if position else None


class Deriver(ABC):
    """One kind of derived set, in one language.

    Args:
        knowledge: What is known of the language's words.
        seed: What all draws start from.

    Attributes:
        needs: The annotations without which no item can be derived.
        needs_cue_first: Whether what decides the target's form must come before it.
        needs_survey: Whether it asks `knowledge` about the source's words.
    """

    needs: ClassVar[Literal["trees", "tags"] | None] = None
    needs_cue_first: ClassVar[bool] = False
    needs_survey: ClassVar[bool] = True

    def __init__(self, knowledge: Knowledge, seed: int) -> None:
        self.knowledge = knowledge
        self.language = knowledge.language
        self.seed = seed

    @abstractmethod
    def variants(self, source: Stimulus) -> Iterator[Stimulus]:
        """Yield what an item becomes, each variant once, and always in the same order.

        Raises:
            CannotDeriveError: There is no variant, or no further one.
        """

    def draws(self, source: Stimulus) -> random.Random:
        """Return the random numbers of an item, which depend on no other item and on no id.

        Call only `random()`, whose numbers no version of Python changes.
        """
        return random.Random(f"{self.seed} {source.item.target_position} {source.sentence.text}")
