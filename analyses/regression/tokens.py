"""A formula as a stream of tokens. No text but a name, a number or a quoted string passes as is."""

import re
from itertools import accumulate
from typing import Literal, NamedTuple, cast

from agreebase.errors import AgreebaseError

Kind = Literal["number", "name", "quoted", "string", "sign", "end"]

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>\w+@\w*(?:[+-][0-9]+)?|[^\W\d][\w.]*)
    |(?P<quoted>`[^`]+`|"[^"]+")
    |(?P<string>'[^']*')
    |(?P<sign>\|\||[<>=!]=|[-+*/:^~|(),<>=&!])
    |(?P<other>\S)""",
    re.VERBOSE,
)
_MOST_TOKENS = 400
_MOST_DEPTH = 20


class Token(NamedTuple):
    """A piece of a formula, with the offset at which it starts."""

    kind: Kind
    text: str
    start: int


class Tokens:
    """The tokens of a formula, which a parser takes from left to right.

    Args:
        text: The formula.

    Attributes:
        position: How many have been taken.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[Token] = []
        self.position = 0
        for match in _TOKEN.finditer(text):
            if match.lastgroup == "other":
                raise formula_error(f"it cannot have {match[0]!r}, as in {text[match.start() :]!r}")
            self._tokens.append(Token(cast(Kind, match.lastgroup), match[0], match.start()))
        depths = accumulate({"(": 1, ")": -1}.get(token.text, 0) for token in self._tokens)
        if len(self._tokens) > _MOST_TOKENS or max(depths, default=0) > _MOST_DEPTH:
            raise formula_error("it is too long, or has too many brackets within brackets")
        self._tokens.append(Token("end", "", len(text)))

    def peek(self) -> Token:
        """Return the next token, and leave it."""
        return self._tokens[self.position]

    def take(self) -> Token:
        """Return the next token."""
        token = self.peek()
        self.position += 1
        return token

    def take_if(self, *signs: str) -> str | None:
        """Take the next token and return it, if it is one of these signs."""
        return self.take().text if self.peek().text in signs else None

    def expect(self, sign: str) -> None:
        """Take this sign, and refuse anything else."""
        if not self.take_if(sign):
            raise self.unexpected(sign)

    def unexpected(self, wanted: str) -> AgreebaseError:
        """Return the error that says what should have come next."""
        rest = self._text[self.peek().start :].strip()
        return formula_error(f"it needs {wanted} " + (f"before {rest!r}" if rest else "at its end"))

    def text_since(self, position: int) -> str:
        """Return the tokens that were taken from this position on, evenly spaced."""
        spaced = {
            ",": ", ",
            **{sign: f" {sign} " for sign in ("<", ">", "<=", ">=", "==", "=", "!=")},
        }
        taken = self._tokens[position : self.position]
        return "".join(spaced.get(token.text, token.text) for token in taken)


def formula_error(cause: str) -> AgreebaseError:
    """Return the error for a formula that cannot be read. `cause` is a clause."""
    return AgreebaseError(
        f"The formula cannot be read: {cause}. One that can is "
        "margin ~ n_attractors * value + log(distance) + (1|target_lemma).",
        code="bad-formula",
    )
