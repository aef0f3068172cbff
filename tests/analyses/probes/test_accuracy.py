"""Intervals and controls go by the sentence."""

import numpy as np
import pytest

from agreebase.analyses.probes.accuracy import TestSet
from agreebase.analyses.probes.sampling import shuffled


def figures_of(sentences, is_wrong):
    labels = np.zeros(len(sentences), np.int64)
    predicted = is_wrong.astype(np.int64)
    test_set = TestSet(sentences, labels, labels, is_balanced=False)
    return test_set.measure(predicted, predicted).figures


@pytest.mark.slow
def test_the_bootstrap_resamples_sentences_and_covers_the_truth():
    generator = np.random.default_rng(0)
    n_covered = 0
    for _ in range(200):
        # A sentence's words err together.
        sentences = np.repeat(generator.integers(2**60, size=150), 8)
        found = figures_of(sentences, np.repeat(generator.random(150) > 0.8, 8))
        n_covered += found.ci_low <= 0.8 <= found.ci_high
    assert 180 <= n_covered <= 198


def test_a_handful_of_sentences_gets_at_least_wilsons_interval():
    found = figures_of(np.repeat([1, 2], 4), np.tile([0, 0, 0, 1], 2))  # Each resample gives 75%.
    assert [found.ci_low, found.ci_high] == pytest.approx([0.198, 0.973], abs=1e-3)


def test_the_control_deals_the_labels_out_by_sentence():
    generator = np.random.default_rng(0)
    labels = generator.choice([2, 5, 9], 500)
    sentences = generator.choice(generator.integers(-(2**62), 2**62, 90), 500)
    group_of_word = list(zip(sentences, labels, strict=True))
    groups = sorted(set(group_of_word))
    dealt = np.random.default_rng(20).permutation([label for _, label in groups])
    label_of_group = dict(zip(groups, dealt, strict=True))
    expected = [label_of_group[group] for group in group_of_word]
    assert shuffled(labels, sentences, 20).tolist() == expected
