"""Formulas in the notation of Wilkinson and Rogers, with lme4's random terms.

    >>> formula = parse_formula("margin ~ a * b + (1 + a | frame)")
    >>> [label_of(term) for term in formula.terms]
    ['(Intercept)', 'a', 'b', 'a:b']

As in R, `a:b` is an interaction, `a * b` is `a + b + a:b`, `a / b` is `a + a:b`, `(a + b + c)^2`
has the interactions of up to two, `-` removes a term, and `0` or `- 1` removes the intercept.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from agreebase.analyses.regression.tokens import Tokens, formula_error
from agreebase.analyses.regression.variables import Variable, parse_variable
from agreebase.errors import AgreebaseError

Term: TypeAlias = tuple[Variable, ...]
"""The variables whose product a term is. The intercept has none."""

INTERCEPT: Term = ()
_MOST_TERMS = 256


class RandomTerm(NamedTuple):
    """Terms whose coefficients vary from group to group, and may be correlated.

    Attributes:
        terms: The intercept, and then the slopes.
        group: The variables whose levels together name a group.
    """

    terms: tuple[Term, ...]
    group: Term

    def __str__(self) -> str:
        slopes = [label_of(term) for term in self.terms[1:]]
        return f"({' + '.join(['1', *slopes])}|{label_of(self.group)})"


@dataclass(frozen=True)
class Formula:
    """A model.

    Attributes:
        response: What is explained.
        terms: The fixed terms, with main effects before interactions.
        random: The random terms.
    """

    response: Variable
    terms: tuple[Term, ...]
    random: tuple[RandomTerm, ...]

    @property
    def predictors(self) -> list[Variable]:
        """The variables that have coefficients, fixed or random."""
        slopes = [term for random in self.random for term in random.terms]
        return _distinct(variable for term in (*self.terms, *slopes) for variable in term)

    @property
    def variables(self) -> list[Variable]:
        """All the variables, each once, the response first."""
        groups = [variable for random in self.random for variable in random.group]
        return _distinct([self.response, *self.predictors, *groups])


def label_of(term: Term) -> str:
    """Return a term's name in a result."""
    return ":".join(variable.label for variable in term) or "(Intercept)"


def parse_formula(text: str) -> Formula:
    """Return the model that a user's text describes, or refuse the text."""
    tokens = Tokens(text)
    response = parse_variable(tokens)
    tokens.expect("~")
    parser = _Parser(tokens)
    terms = _in_order(parser.sum([INTERCEPT]))
    if tokens.peek().kind != "end":
        raise tokens.unexpected("a sign such as +")
    formula = Formula(response, terms, tuple(parser.random))
    if not terms:
        raise formula_error("it has no fixed term")
    if response in formula.predictors:
        raise formula_error(f"{response.label} is on both sides")
    if len({frozenset(random.group) for random in formula.random}) < len(formula.random):
        raise _uncorrelated()
    return formula


class _Parser:
    """Takes the right side of a formula. Each method returns the fixed terms of what it took.

    Attributes:
        random: The random terms that it has met.
    """

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._n_intercepts = 0  # How often 0 or 1 has been met outside a random term.
        self.random: list[RandomTerm] = []

    def sum(self, terms: list[Term]) -> list[Term]:
        """Add to these terms, and remove from them, all that + and - join."""
        sign = self._tokens.take_if("-") or "+"
        while True:
            n_random = len(self.random)
            if self._tokens.take_if("0"):
                sign = "-" if sign == "+" else "+"
                operand = [INTERCEPT]
                self._n_intercepts += 1
            else:
                operand = self._product()
            if sign == "+":
                terms = _union(terms, operand)
            elif len(self.random) > n_random:
                raise formula_error("a random term cannot follow -")
            else:
                terms = [term for term in terms if set(term) not in map(set, operand)]
            sign = self._tokens.take_if("+", "-") or ""
            if not sign:
                return terms

    def _product(self) -> list[Term]:
        n_random = len(self.random)
        terms = self._interaction()
        while sign := self._tokens.take_if("*", "/"):
            right = self._interaction()
            self._require_fixed(n_random, sign)
            if sign == "*":
                terms = _union(terms, right, _crossed(terms, right))
            else:
                whole = tuple(_distinct(variable for term in terms for variable in term))
                terms = _union(terms, _crossed([whole], right))
        return terms

    def _interaction(self) -> list[Term]:
        n_random = len(self.random)
        terms = self._power()
        while self._tokens.take_if(":"):
            terms = _crossed(terms, self._power())
            self._require_fixed(n_random, ":")
        return terms

    def _power(self) -> list[Term]:
        n_random = len(self.random)
        base = self._atom()
        if not self._tokens.take_if("^"):
            return base
        self._require_fixed(n_random, "^")
        if len(base) == 1:
            # R would read x^2 as x, without a word.
            raise formula_error("^ crosses terms, as in (a + b + c)^2, and a square is I(x^2)")
        order = self._tokens.take_if(*"123456789")
        if not order:
            raise self._tokens.unexpected("a number from 1 to 9")
        terms = base
        for _ in range(int(order) - 1):
            terms = _union(terms, _crossed(terms, base))
        return terms

    def _atom(self) -> list[Term]:
        tokens = self._tokens
        if tokens.take_if("1"):
            self._n_intercepts += 1
            return [INTERCEPT]
        if not tokens.take_if("("):
            return [(parse_variable(tokens),)]
        n_intercepts = self._n_intercepts
        n_random = len(self.random)
        terms = self.sum([INTERCEPT])
        if tokens.take_if("||"):
            raise _uncorrelated()
        if tokens.take_if("|"):
            groups = self._product()
            self._require_fixed(n_random, "|")
            self._add_random(terms, groups)
            self._n_intercepts = n_intercepts
            terms = []
        elif self._n_intercepts > n_intercepts:
            raise formula_error("0 and 1 stand outside brackets, or before a |")
        else:
            terms.remove(INTERCEPT)
        tokens.expect(")")
        return terms

    def _add_random(self, terms: list[Term], groups: list[Term]) -> None:
        if INTERCEPT not in terms:
            raise _uncorrelated()
        if INTERCEPT in groups:
            raise formula_error("a column must follow |")
        self.random += [RandomTerm(_in_order(terms), group) for group in groups]

    def _require_fixed(self, n_random: int, sign: str) -> None:
        if len(self.random) > n_random:
            raise formula_error(f"a random term is joined to the others by +, and not by {sign}")


def _uncorrelated() -> AgreebaseError:
    return AgreebaseError(
        "A group's slopes come with its intercept, and may be correlated with it. Write one term "
        "for each group, such as (1 + a + b|frame), with no || and no 0.",
        code="uncorrelated-slopes",
    )


def _distinct(variables: Iterable[Variable]) -> list[Variable]:
    return list(dict.fromkeys(variables))


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return _union([tuple(_distinct(one + other)) for one in left for other in right])


def _union(*lists: list[Term]) -> list[Term]:
    """Return the terms of these lists, in which a:b and b:a are one."""
    terms: dict[frozenset[Variable], Term] = {}
    for listed in lists:
        for term in listed:
            terms.setdefault(frozenset(term), term)
    if len(terms) > _MOST_TERMS:
        raise formula_error(f"it has more than {_MOST_TERMS} terms")
    return list(terms.values())


def _in_order(terms: list[Term]) -> tuple[Term, ...]:
    return tuple(sorted(terms, key=len))
