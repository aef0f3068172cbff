"""The choices in which published scores of one model differ. They are part of what a run is."""

from dataclasses import dataclass, fields
from typing import Any

from agreebase.diagnostics import Message, Option
from agreebase.requests import StartToken, WordEnd


@dataclass(frozen=True)
class Conventions:
    """How a model is given a text, and what counts as a form's probability.

    Attributes:
        start_token: With "none", nothing comes before a text, so its first piece is not scored.
        leading_space: Whether a text is tokenised with a space before it.
        word_end: With "none", a margin leaves out the probability that the word ends.
    """

    start_token: StartToken = "auto"
    leading_space: bool = False
    word_end: WordEnd = "auto"

    def arguments(self) -> dict[str, Any]:
        """Return the keywords of `ingest` that ask for these, without the defaults."""
        chosen = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if value != field.default:
                chosen[field.name] = value
        return chosen

    @property
    def suffix(self) -> str:
        """Those that are not the default ones, as the end of a run's name."""
        endings = {
            "start_token": "-no-start",
            "leading_space": "-space",
            "word_end": "-no-word-end",
        }
        return "".join(endings[name] for name in self.arguments())

    def described(self) -> Message:
        """Return words for these, to follow "The run has"."""
        parts: list[str | Option] = []
        for name, value in self.arguments().items():
            parts += [" and ", Option(name, value)]
        return Message(*parts[1:]) if parts else Message("the default conventions")


DEFAULT_CONVENTIONS = Conventions()
