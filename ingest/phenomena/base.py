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
    """The words of one agreement.

    Attributes:
        controller: The word that decides the value, such as the subject.
        target: The word that agrees with it, such as the verb.
        relativizer: The word that opens a relative clause between the two, if there is one.
        auxiliary: The target's auxiliary, if it has one.
        is_recovered: Whether the link was read from the words, where the parser's tree has another
            link or none.
    """

    controller: Token
    target: Token
    relativizer: Token | None = None
    auxiliary: Token | None = None
    is_recovered: bool = False

    def positions(self) -> dict[str, Any]:
        """Return the positions of the words other than the target, as fields of an `Item`."""
        return {
            "controller_position": self.controller.position,
            "relativizer_position": self.relativizer and self.relativizer.position,
            "auxiliary_position": self.auxiliary and self.auxiliary.position,
        }


class WrongForm(tuple[str, str]):
    """The pair that `Phenomenon.contrast` returns, where the wrong form's value is known too.

    It unpacks as the correct value and the wrong form, like the plain pair of a user's class.
    """

    wrong_value: str

    def __new__(cls, value: str, wrong_form: str, wrong_value: str) -> Self:
        pair = super().__new__(cls, (value, wrong_form))
        pair.wrong_value = wrong_value
        return pair


class Phenomenon(ABC):
    """A kind of agreement.

    Subclass this, in your own script or in a module of this package, and `add` finds it by its
    name. A subclass sets `name` and `looks_for`, and defines `link` and `contrast`.

    Attributes:
        name: What `add` calls it, and what its items are labelled with.
        looks_for: The construction in a phrase, for the message about a file that has none.
        features: Those that it can test. The first is the default.
        languages: The codes of the languages that have it, or None for any.
        cue: Raw text is parsed only where this matches. With None, all of it is.
        needs_paradigms: Whether `contrast` asks `Paradigms` for forms. If so, the whole treebank is
            read first, and each sentence goes through `survey`.
        order: `controller-first`, or `any` to make items where the controller follows too.
        controllers: `nouns`, or `all` to take pronouns too.
        language: The text's language. `add` sets this, and the two above, on its instance.
    """

    name: str
    looks_for: str
    features: tuple[str, ...] = ("number",)
    languages: tuple[str, ...] | None = None
    cue: re.Pattern[str] | None = None
    needs_paradigms = False
    order = "controller-first"
    controllers = "nouns"
    language: str | None = None

    @abstractmethod
    def link(self, sentence: Sentence, target: Token) -> Link | None:
        """Return the agreement whose target is this word, if there is one."""

    @abstractmethod
    def contrast(
        self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms
    ) -> tuple[str, str] | Skip:
        """Give an agreement its wrong form.

        Args:
            sentence: The sentence that has the agreement.
            link: Its words.
            feature: The one of `features` to test.
            paradigms: What is known of the language's forms.

        Returns:
            The correct value, such as `Plur`, and the target's wrong form; or why this agreement
            makes no item.
        """

    def doubt(self, sentence: Sentence, link: Link) -> str | None:
        """Return why a link that a parser made should not be trusted, or None if it can be.

        Trees from CoNLL-U are taken as they are.
        """
        return None

    def survey(self, sentence: Sentence, paradigms: Paradigms) -> None:  # noqa: B027
        """Count a sentence's agreements in `paradigms.usage`.

        All sentences come here before any is extracted.
        """

    def is_shown(self, feature: str, paradigms: Paradigms) -> bool:
        """Return whether the survey met agreement in this feature at all."""
        return True

    def extract(
        self, sentence: Sentence, feature: str, paradigms: Paradigms, *, is_parsed: bool = False
    ) -> Iterator[Item | Skip]:
        """Yield an item for each agreement of a sentence, or the reason why it makes none.

        Args:
            sentence: A sentence with its tree.
            feature: The one of `features` to test.
            paradigms: What is known of the language's forms.
            is_parsed: Whether a parser made the tree, so that `doubt` is asked about each link.
        """
        for target in sentence.tokens:
            if link := self.link(sentence, target):
                yield self._item_or_skip(sentence, link, feature, paradigms, is_parsed=is_parsed)

    def _item_or_skip(
        self, sentence: Sentence, link: Link, feature: str, paradigms: Paradigms, *, is_parsed: bool
    ) -> Item | Skip:
        if link.controller.position > link.target.position and self.order != "any":
            return _with_words(Skip("the controller follows the target"), link)
        if self._is_contracted(sentence, link):
            return _with_words(Skip("the target is part of a contraction"), link)
        pair = self.contrast(sentence, link, feature, paradigms)
        if isinstance(pair, Skip):
            return _with_words(pair, link)
        if not is_parsed and (link.controller.value("typo") or link.target.value("typo")):
            # Its features are those of the word that was meant, which the model does not see.
            return _with_words(Skip("the treebank marks the controller or target as a typo"), link)
        if is_parsed and (doubt := self.doubt(sentence, link)):
            return _with_words(Skip(f"doubtful parse: {doubt}"), link)
        return with_measures(self._item(sentence, link, feature, pair), sentence)

    def _item(self, sentence: Sentence, link: Link, feature: str, pair: tuple[str, str]) -> Item:
        target = link.target
        value, wrong_form = pair
        # Where the controller comes last, only whole sentences can be compared.
        needs_suffix = link.controller.position > target.position
        wrong_text = None
        if needs_suffix:
            wrong_text = sentence.replaced(target.position, target.position, wrong_form)
        return Item(
            phenomenon=self.name,
            feature=feature,
            value=value,
            wrong_value=pair.wrong_value if isinstance(pair, WrongForm) else None,
            target_position=target.position,
            target_end_position=target.position,
            correct_form=sentence.text[target.char_start : target.char_end],
            wrong_form=wrong_form,
            wrong_text=wrong_text,
            needs_suffix=needs_suffix,
            is_recovered=link.is_recovered,
            **link.positions(),
        )

    def _is_contracted(self, sentence: Sentence, link: Link) -> bool:
        return sentence.text[link.target.char_start : link.target.char_end] != link.target.form


def _with_words(skip: Skip, link: Link) -> Skip:
    """Name the link's words in a skip's detail, before whatever else that says."""
    target = link.target
    words = f"{link.controller.form} … {target.form} (word {target.position})"
    if skip.detail in (None, target.form):
        return Skip(skip.reason, words)
    return Skip(skip.reason, f"{words}: {skip.detail}")
