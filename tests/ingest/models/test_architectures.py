"""Every causal architecture that transformers lists does what the manual says of it, and never gives a wrong score."""

import pytest

from support import architectures, tiny
from support.causal import always_swap_kernels
from support.documented import _ROWS, DOCUMENTED, TESTED, outcome_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def tokenizer():
    return tiny.tokenizer("bytes")


@pytest.mark.thorough
@pytest.mark.parametrize("name", TESTED)
def test_an_architecture_does_what_the_manual_says(name, tokenizer, monkeypatch):
    always_swap_kernels(monkeypatch)
    assert outcome_of(name, tokenizer) == DOCUMENTED.get(name, "all")


def test_the_manual_counts_them_rightly():
    outcomes = [DOCUMENTED.get(name, "all") for name in architectures.NAMES]
    assert {outcome: int(n) for outcome, n, _ in _ROWS} == {
        own: outcomes.count(own) for own in outcomes
    }
