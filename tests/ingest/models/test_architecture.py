"""Each causal architecture of transformers does what the manual says, and gives no wrong score."""

from collections import Counter

import pytest

from support import architectures, tiny
from support.causal import always_swap_kernels
from support.documented import DOCUMENTED, DOCUMENTED_COUNTS, TESTED, outcome_of


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TESTED)
def test_an_architecture_does_what_the_manual_says(name, monkeypatch):
    always_swap_kernels(monkeypatch)
    assert outcome_of(name, tiny.tokenizer("bytes")) == DOCUMENTED.get(name, "all")


def test_the_manual_counts_them_rightly():
    counts = Counter(DOCUMENTED.get(name, "all") for name in architectures.NAMES)
    assert counts == DOCUMENTED_COUNTS
