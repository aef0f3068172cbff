"""A model's self-test is remembered, for just the circumstances in which it ran."""

import os
from pathlib import Path

import pytest

from agreebase.ingest.models import remembered
from agreebase.ingest.scoring.causal.backend import CausalSelfTest

from support import slow, tiny
from support.causal import TASKS, always_swap_kernels, assert_equals_slow, load

pytestmark = pytest.mark.usefixtures("forgetful")


@pytest.fixture
def self_tests(monkeypatch):
    """A list that gets each self-test as it runs."""
    done = []
    settle = CausalSelfTest.settle

    def counted(test):
        done.append(test)
        settle(test)

    monkeypatch.setattr(CausalSelfTest, "settle", counted)
    return done


@pytest.mark.parametrize("architecture", ["llama", "opt"])
def test_a_second_load_has_the_same_facts_and_scores_with_no_self_test(
    architecture, self_tests, monkeypatch
):
    always_swap_kernels(monkeypatch)
    folder = tiny.save(Path("model"), architecture)
    first = load(folder)
    second = load(folder)
    assert len(self_tests) == 1
    assert second.facts == first.facts
    assert_equals_slow(second, slow.Slow.load(folder), TASKS)


@pytest.mark.parametrize("change", ["weights", "dtype", "versions", "damage"])
def test_a_self_test_runs_again_after_a_change(change, self_tests, monkeypatch):
    folder = tiny.save(Path("model"))
    load(folder)
    if change == "weights":
        tiny.save(folder, seed=5)
    elif change == "versions":
        monkeypatch.setattr(remembered, "package_versions", lambda: {"torch": "99"})
    elif change == "damage":
        (entry,) = Path(os.environ["AGREEBASE_CACHE"], "models").glob("*.json")
        entry.write_bytes(entry.read_bytes()[:20])
    load(folder, "bfloat16" if change == "dtype" else "float32")
    assert len(self_tests) == 2
