"""What agreebase tells its user, as values that code can read.

A message is built from parts, as `print` takes them. A part that names an option or a request is
kept as such, and is spelt for whoever reads it:

    >>> message = Message("Name a model, such as ", Option("model", "gpt2"), ".")
    >>> print(message)
    Name a model, such as model='gpt2'.

The command line renders the same message with `--model gpt2`. A message is a `str`, in Python's
terms. An f-string would keep only that text, so pass one message to another as a part.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

if TYPE_CHECKING:
    from agreebase.requests import Request

Severity = Literal["note", "warning", "error"]
"""A note informs, a warning bears on how figures may be read, and an error stopped the work."""


@dataclass(frozen=True)
class Option:
    """An option that a message mentions.

    Attributes:
        name: Its keyword in Python, such as `max_memory`.
        value: The value to suggest. With None, the option is only named.
        command: The command that takes it, where commands spell it in different ways.
    """

    name: str
    value: object = None
    command: str | None = None


class Terms:
    """Spells options and requests for a reader. This class does so for a Python user."""

    def option(self, option: Option) -> str:
        """Spell an option, with its value if it has one."""
        if option.value is None:
            return f"`{option.name}`"
        return f"{option.name}={option.value!r}"

    def requests(self, requests: Sequence["Request"]) -> str:
        """Spell requests on one line, to be carried out in turn."""
        return "; ".join(request.as_python() for request in requests)


PYTHON = Terms()


class Remedy:
    """What mends a problem: requests to carry out in turn, or the reason why there are none.

    Args:
        lead: The words before the requests, such as "To score them". With no requests, it is the
            whole sentence.
        requests: What to run.
    """

    def __init__(self, lead: str, *requests: "Request") -> None:
        self.lead = lead
        self.requests = requests

    def render(self, terms: Terms) -> str:
        """Return the lead and the requests, as a reader of these terms would type them."""
        words = [render(self.lead, terms), terms.requests(self.requests)]
        return ": ".join(filter(None, words))


Part: TypeAlias = str | Option | Remedy


class Message(str):
    """Text for the user, which keeps the options and the remedies that it mentions."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(render(part, PYTHON) for part in parts))
        message.parts = parts
        return message

    def render(self, terms: Terms) -> str:
        """Return this as plain text in these terms."""
        return "".join(render(part, terms) for part in self.parts)

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep the parts on the way back from a worker process."""
        return str.__new__, (type(self), str(self)), vars(self)


def render(part: Part, terms: Terms) -> str:
    """Return a message, or a part of one, as plain text in these terms."""
    if isinstance(part, Option):
        return terms.option(part)
    if isinstance(part, Message | Remedy):
        return part.render(terms)
    return part


@dataclass(frozen=True)
class Subject:
    """The studies that a diagnostic concerns. A field that is left empty stands for all."""

    runs: tuple[str, ...] = ()
    dataset: str | None = None
    phenomenon: str | None = None
    feature: str | None = None

    def __str__(self) -> str:
        name = " on ".join(filter(None, (", ".join(self.runs), self.dataset)))
        kind = ", ".join(filter(None, (self.phenomenon, self.feature)))
        return f"{name} ({kind})" if kind else name

    def includes(self, run: str, dataset: str) -> bool:
        """Return whether this concerns the studies of that run on that dataset."""
        return (not self.runs or run in self.runs) and self.dataset in (None, dataset)


class Diagnostic(Message):
    """A note, a warning or an error. As text, it is its subject, its message and its remedy.

    Args:
        parts: The message, in whole sentences.
        code: What happened, in a few words joined by hyphens, such as `unscored-items`. Programs
            and tests go by this, and never by the wording.
        severity: How much it matters.
        about: The studies that it concerns, whose name then opens the text.
        remedy: What mends it, which then closes the text.
    """

    code: str
    severity: Severity
    about: Subject | None
    message: Message
    remedy: Remedy | None

    def __new__(
        cls,
        *parts: Part,
        code: str,
        severity: Severity = "note",
        about: Subject | None = None,
        remedy: Remedy | None = None,
    ) -> Self:
        whole = list(parts)
        if about:
            whole.insert(0, f"{about}: ")
        if remedy:
            whole += [" ", remedy]
        diagnostic = super().__new__(cls, *whole)
        diagnostic.code = code
        diagnostic.severity = severity
        diagnostic.about = about
        diagnostic.message = Message(*parts)
        diagnostic.remedy = remedy
        return diagnostic
