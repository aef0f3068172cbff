"""On a GPU, with its shapes of passes, each causal architecture does what the manual says."""

import pytest

from support import tiny
from support.documented import DOCUMENTED, TESTED, outcome_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

SAMPLE = ["bloom", "dory", "gpt_neo", "gptj", "inkling_text", "mamba", "mpt", "qwen3_moe", "xglm"]
"""Those that CI tries: some of each outcome, and of each kind of last block."""


@pytest.mark.parametrize(
    "name",
    [name if name in SAMPLE else pytest.param(name, marks=pytest.mark.thorough) for name in TESTED],
)
def test_an_architecture_does_what_the_manual_says(name):
    assert outcome_of(name, tiny.tokenizer("bytes"), "cuda:0") == DOCUMENTED.get(name, "all")
