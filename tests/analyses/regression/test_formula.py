"""Formulas expand as in R, and can run nothing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agreebase import AgreebaseError
from agreebase.analyses.regression.formula import label_of, parse_formula

from support.diagnostics import refused


@pytest.mark.parametrize(
    ("right", "terms", "random"),
    [
        ("a * b + c", "1 a b c a:b", ""),
        ("a * b - b:a", "1 a b", ""),
        ("(a + b):c - 1", "a:c b:c", ""),
        ("0 + a / b", "a a:b", ""),
        ("(a + b + c)^2", "1 a b c a:b a:c b:c", ""),
        ("log( x + 1 ) + `é b`:upos@target-1", "1 log(x+1) é b:upos@target-1", ""),
        ("(1|g) + a + (a * b|h:i)", "1 a", "(1|g) (1 + a + b + a:b|h:i)"),
        ("(a + (1|g/h))", "1 a", "(1|g) (1|g:h)"),
    ],
)
def test_terms_expand_as_in_r(right, terms, random):
    formula = parse_formula(f"y ~ {right}")
    assert " ".join(map(label_of, formula.terms)).replace("(Intercept)", "1") == terms
    assert " ".join(map(str, formula.random)) == random


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("y ~ __import__('os')", "unknown-function"),
        ("y ~ log(read_text('a.txt'))", "unknown-function"),
        ("y ~ np.log(x)", "unknown-function"),
        ("y ~ x; select 1", "bad-formula"),
        ("y ~ I(x[0])", "bad-formula"),
        ("y ~ x^2", "bad-formula"),
        ("y ~ x + y", "bad-formula"),
        ("y ~ a * (1|g)", "bad-formula"),
        ("y ~ (0 + a)", "bad-formula"),
        ("y ~ log(scale(x))", "bad-formula"),
        ("y x", "bad-formula"),
        ("y ~ " + "(" * 30 + "x" + ")" * 30, "bad-formula"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwx"), "bad-formula"),
        ("y ~ a + (a||g)", "uncorrelated-slopes"),
        ("y ~ a + (1|g) + (0 + a|g)", "uncorrelated-slopes"),
    ],
)
def test_what_is_no_formula_is_refused(text, code):
    with refused(code):
        parse_formula(text)


PIECES = [*"()+-*/:^|,~!&012ab", "||", "log(", "I(", "bins(", "'x'", "`", "==", " "]


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_gives_a_model_or_a_message(pieces):
    try:
        assert parse_formula("y ~ " + "".join(pieces)).terms
    except AgreebaseError as error:
        assert error.code in ("bad-formula", "unknown-function", "uncorrelated-slopes")
