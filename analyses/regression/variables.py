"""A formula's variables: a column, or a call of a listed function, such as `log(distance + 1)`.

A variable becomes SQL that is made only of our own templates, of columns that exist, and of
constants. Nothing of the user's is run, as Python or as SQL.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agreebase.analyses.regression.tokens import Tokens, formula_error
from agreebase.database.sqltext import literal
from agreebase.errors import AgreebaseError, did_you_mean

Coding = Literal["plain", "factor", "center", "scale"]

_UNDEFINED = "case when {0} is not null then 'nan'::double end"
"""What a function gives outside its domain. It is refused later, where a null would be dropped."""


def _within_domain(test: str, sql: str) -> str:
    return f"case when {test} then {sql} else {_UNDEFINED} end"


_OF_ONE_NUMBER = {
    "log": _within_domain("{0} > 0", "ln({0})"),
    "log2": _within_domain("{0} > 0", "log2({0})"),
    "log10": _within_domain("{0} > 0", "log10({0})"),
    "log1p": _within_domain("{0} > -1", "ln(1 + {0})"),
    "sqrt": _within_domain("{0} >= 0", "sqrt({0})"),
    "exp": "exp({0})",
    "abs": "abs({0})",
}
# DuckDB's own least and greatest pass over a null.
_OF_TWO_NUMBERS = {
    "least": "case when {0} <= {1} then {0} when {0} > {1} then {1} end",
    "greatest": "case when {0} >= {1} then {0} when {0} < {1} then {1} end",
}
_BINNINGS = ("bins", "quantiles")
_CODINGS: dict[str, Coding] = {"factor": "factor", "center": "center", "scale": "scale"}
_OTHER_NAMES = {"C": "factor", "as.factor": "factor", "pmin": "least", "pmax": "greatest"}
_FUNCTIONS = (*_OF_ONE_NUMBER, *_OF_TWO_NUMBERS, "I", *_BINNINGS, *_CODINGS)

_ARITHMETIC = {
    "+": "{0} + {1}",
    "-": "{0} - {1}",
    "*": "{0} * {1}",
    "/": "{0} / {1}",
    "^": "pow({0}, {1})",
    "negative": "- {0}",
}
_COMPARISONS = {sign: f"{{0}} {sign} {{1}}" for sign in ("<", "<=", ">", ">=", "=", "==", "!=")}
_LOGIC = {"&": "{0} and {1}", "|": "{0} or {1}", "!": "not {0}"}
_BY_PRECEDENCE = (("|",), ("&",), tuple(_COMPARISONS), ("+", "-"), ("*", "/"))
_MOST_SQL = 50_000
"""A template may repeat its argument, so nested calls could grow without bound."""


class Node(NamedTuple):
    """A part of a variable.

    Attributes:
        kind: `column` or `constant`; or else the name of a function or an operator.
        text: A column's name as it was written, or a constant as SQL.
        arguments: A function's or an operator's.
    """

    kind: str
    text: str = ""
    arguments: tuple["Node", ...] = ()


@dataclass(frozen=True)
class Variable:
    """Something that has one value in each row.

    Attributes:
        label: Its name in a result.
        node: How its value is computed.
        coding: What is then done to its values within each study.
    """

    label: str = field(compare=False)
    node: Node
    coding: Coding = "plain"


class Columns(NamedTuple):
    """What turns names into SQL.

    Attributes:
        resolve: Gives the SQL of a column, from its name.
        require_number: Refuses the SQL of a column, of this name, if it is text.
        binned: Gives the SQL of `bins` or `quantiles`, from that name, SQL and its numbers.
    """

    resolve: Callable[[str], str]
    require_number: Callable[[str, str], None]
    binned: Callable[[str, str, list[str]], str]


def parse_variable(tokens: Tokens) -> Variable:
    """Take a column or a call."""
    if tokens.peek().kind not in ("name", "quoted"):
        raise tokens.unexpected("a column")
    start = tokens.position
    node = _atom(tokens)
    coding = _CODINGS.get(node.kind, "plain")
    if coding != "plain":
        node = node.arguments[0]
    _refuse_inner_codings(node)
    is_column = tokens.position == start + 1
    return Variable(node.text.strip('`"') if is_column else tokens.text_since(start), node, coding)


def _refuse_inner_codings(node: Node) -> None:
    if node.kind in _CODINGS:
        raise formula_error(f"{node.kind}() cannot stand within another function")
    for argument in node.arguments:
        _refuse_inner_codings(argument)


def _expression(tokens: Tokens, level: int = 0) -> Node:
    """Take what stands between a function's brackets, where signs are those of arithmetic."""
    if level == len(_BY_PRECEDENCE):
        return _power(tokens)
    if "==" in _BY_PRECEDENCE[level] and tokens.take_if("!"):
        return Node("!", arguments=(_expression(tokens, level),))
    node = _expression(tokens, level + 1)
    while sign := tokens.take_if(*_BY_PRECEDENCE[level]):
        node = Node(sign, arguments=(node, _expression(tokens, level + 1)))
    return node


def _power(tokens: Tokens) -> Node:
    if tokens.take_if("-"):
        return Node("negative", arguments=(_power(tokens),))
    node = _atom(tokens)
    if tokens.take_if("^"):
        return Node("^", arguments=(node, _power(tokens)))
    return node


def _atom(tokens: Tokens) -> Node:
    if tokens.take_if("("):
        node = _expression(tokens)
        tokens.expect(")")
        return node
    if tokens.peek().kind in ("sign", "end"):
        raise tokens.unexpected("a column or a number")
    token = tokens.take()
    if token.kind == "number":
        if not math.isfinite(float(token.text)):
            raise formula_error(f"{token.text} is too large a number")
        return Node("constant", token.text)
    if token.kind == "string":
        return Node("constant", literal(token.text[1:-1]))
    if tokens.take_if("("):
        return _call(tokens, token.text)
    if token.text.lower() in ("true", "false"):
        return Node("constant", token.text.lower())
    return Node("column", token.text)


def _call(tokens: Tokens, written: str) -> Node:
    name = _OTHER_NAMES.get(written, written)
    if name not in _FUNCTIONS:
        raise AgreebaseError(
            f"A formula cannot call {written}.{did_you_mean(written, _FUNCTIONS)} It may call "
            f"{', '.join(_FUNCTIONS)}.",
            code="unknown-function",
        )
    arguments = [_expression(tokens)]
    while tokens.take_if(","):
        arguments.append(_expression(tokens))
    tokens.expect(")")
    n_wanted = 2 if name in _OF_TWO_NUMBERS else 1
    if name not in _BINNINGS and len(arguments) != n_wanted:
        raise formula_error(
            f"{written} takes {'two arguments' if n_wanted == 2 else 'one argument'}"
        )
    return Node(name, arguments=tuple(arguments))


def sql_of(node: Node, columns: Columns) -> str:
    """Return the SQL of a variable's node."""
    if node.kind == "column":
        return columns.resolve(node.text)
    if node.kind == "constant":
        return node.text
    if node.kind in _BINNINGS:
        number, *ends = node.arguments
        return columns.binned(node.kind, _as_number(number, columns), list(map(_constant, ends)))

    of_numbers = _OF_ONE_NUMBER | _OF_TWO_NUMBERS | _ARITHMETIC
    if node.kind in of_numbers:
        sql = of_numbers[node.kind].format(*(_as_number(one, columns) for one in node.arguments))
    else:
        template = {"I": "{0}", **_COMPARISONS, **_LOGIC}[node.kind]
        sql = template.format(*(sql_of(one, columns) for one in node.arguments))
    if len(sql) > _MOST_SQL:
        raise formula_error("it has too many functions within functions")
    return f"({sql})"


def _as_number(node: Node, columns: Columns) -> str:
    sql = sql_of(node, columns)
    if node.kind == "column":
        columns.require_number(sql, node.text)
    return f"({sql})::double"


def _constant(node: Node) -> str:
    """Return a number's text, or something that is no number."""
    if node.kind == "negative":
        return f"-{_constant(node.arguments[0])}"
    return node.text if node.kind == "constant" else "..."
