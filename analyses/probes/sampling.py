"""Seeded choices that depend on texts alone, so that every cell, run and analysis makes the same."""

from enum import IntEnum
from typing import Literal

import numpy as np
import numpy.typing as npt

Integers = npt.NDArray[np.int64]
Flags = npt.NDArray[np.bool_]
Split = Literal["sentence", "word"]

SEEDS = (0, 20, 42)
TEST_SHARE = 0.2


class Purpose(IntEnum):
    """Draws for different purposes are independent."""

    TEST = 1
    VALIDATION = 2
    SAMPLE = 3
    BOOTSTRAP = 5


def uniform(keys: Integers, purpose: Purpose, seed: int | Integers) -> npt.NDArray[np.float64]:
    """A number in [0, 1) for each key, by SplitMix64's mixing function."""
    x = _mix(
        keys.astype(np.uint64)
        ^ _mix(np.atleast_1d(seed * max(Purpose) + purpose).astype(np.uint64))
    )
    return (x >> np.uint64(11)) / 2.0**53


def _mix(x: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def is_held_out(clusters: Integers, seed: int, purpose: Purpose = Purpose.TEST) -> Flags:
    return uniform(clusters, purpose, seed) < TEST_SHARE


def sample_sentences(sentences: Integers, max_words: int) -> Flags:
    """Whole sentences, as many as have `max_words` words between them."""
    if len(sentences) <= max_words:
        return np.ones(len(sentences), np.bool_)
    draws = uniform(sentences, Purpose.SAMPLE, 0)
    kept: Flags = draws < np.partition(draws, max_words)[max_words]
    return kept


def equalised(labels: Integers, among: Flags, seed: int) -> Flags:
    """Equally many of each label."""
    generator = np.random.default_rng(seed)
    groups = [np.flatnonzero(among & (labels == label)) for label in np.unique(labels[among])]
    kept = np.zeros_like(among)
    for group in groups:
        kept[generator.choice(group, min(map(len, groups)), replace=False)] = True
    return kept


def shuffled(labels: Integers, clusters: Integers, seed: int) -> Integers:
    """The labels dealt out again among clusters. Words that shared a cluster and a label still do."""
    names, label_of = np.unique(labels, return_inverse=True)
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    groups, group_of = np.unique(cluster_of * len(names) + label_of, return_inverse=True)
    dealt: Integers = np.random.default_rng(seed).permutation(names[groups % len(names)])[group_of]
    return dealt


MIN_WORDS = 40
