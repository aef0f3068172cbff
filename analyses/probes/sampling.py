"""Seeded choices of words and clusters.

A choice depends on keys that come from texts alone, so every cell, run and analysis makes the same.
"""

from enum import IntEnum

import numpy as np
import numpy.typing as npt

from agreebase.ingest.arrays import Flags, Floats, Integers

SEEDS = (0, 20, 42)
"""Each seed gives one split into training and test words."""
TEST_SHARE = 0.2
MIN_WORDS = 40
"""No probe or eraser is fitted on fewer words."""


class Purpose(IntEnum):
    """What a draw is for. Draws for different purposes are independent."""

    TEST = 1
    VALIDATION = 2
    SAMPLE = 3
    BOOTSTRAP = 5


_STREAMS_OF_A_SEED = 5
"""No purpose is above this. Changing it would change every split."""


def uniform(keys: Integers, purpose: Purpose, seed: int | Integers) -> Floats:
    """Return a number in [0, 1) for each key. Several seeds are broadcast against the keys."""
    stream = np.atleast_1d(seed * _STREAMS_OF_A_SEED + purpose).astype(np.uint64)
    bits = _mix(keys.astype(np.uint64) ^ _mix(stream))
    return (bits >> np.uint64(11)) / 2.0**53


def _mix(bits: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """Apply SplitMix64's mixing function."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def is_held_out(clusters: Integers, seed: int, purpose: Purpose = Purpose.TEST) -> Flags:
    """Return whether each of these clusters' keys is in the fifth that this seed sets aside."""
    return uniform(clusters, purpose, seed) < TEST_SHARE


def sample_sentences(sentences: Integers, max_words: int) -> Flags:
    """Choose whole sentences that have at most `max_words` words between them.

    Args:
        sentences: For each word, the key of its sentence.
        max_words: The limit.

    Returns:
        Whether each word is kept.
    """
    if len(sentences) <= max_words:
        return np.ones(len(sentences), np.bool_)
    draws = uniform(sentences, Purpose.SAMPLE, 0)
    is_kept: Flags = draws < np.partition(draws, max_words)[max_words]
    return is_kept


def equalised(labels: Integers, among: Flags, seed: int) -> Flags:
    """Return flags for equally many words of each label, of those that `among` flags."""
    generator = np.random.default_rng(seed)
    groups = [np.flatnonzero(among & (labels == label)) for label in np.unique(labels[among])]
    size = min(map(len, groups), default=0)
    is_kept = np.zeros_like(among)
    for group in groups:
        is_kept[generator.choice(group, size, replace=False)] = True
    return is_kept


def shuffled(labels: Integers, clusters: Integers, seed: int) -> Integers:
    """Return the words' labels, dealt out again among their clusters.

    Words that shared a cluster and a label still do, so a control can learn all that a cluster's
    identity gives away.
    """
    classes, class_of = np.unique(labels, return_inverse=True)
    _, cluster_of = np.unique(clusters, return_inverse=True)
    groups, group_of = np.unique(cluster_of * len(classes) + class_of, return_inverse=True)
    dealt: Integers = np.random.default_rng(seed).permutation(classes[groups % len(classes)])
    return dealt[group_of]
