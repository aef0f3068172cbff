"""Which sentences make a pair, in a table that has a row for each sentence."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from agreebase.ingest.languages.rules import differ_beyond_agreement
from agreebase.ingest.readers.pairs import named_span
from agreebase.ingest.readers.rows import Row

GOOD_LABELS = (
    *("1", "true", "yes", "y", "correct", "good", "grammatical", "gram", "gramm", "g"),
    *("acceptable", "agree"),
)
BAD_LABELS = (
    *("0", "false", "no", "n", "wrong", "incorrect", "bad", "ungrammatical", "ungram", "ungramm"),
    *("u", "ug", "*", "unacceptable", "unagree"),
)

_MOST_COMPARISONS = 2_500
"""In a group that needs more, only neighbours and sentences one word apart are compared."""
_WORD = re.compile(r"[\w'’]+")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")


def means_good(label: str) -> bool | None:
    """Return whether a label says good or bad, or None if it says neither."""
    label = re.sub(r"[.,]0$", "", label.lower())
    if label in GOOD_LABELS:
        return True
    if label in BAD_LABELS:
        return False
    return None


class Version(NamedTuple):
    """A sentence of the table.

    Attributes:
        row: Its row.
        text: The sentence.
        is_good: Whether it is grammatical, or None if its row does not say.
        target: Its target's form, if its row names one.
    """

    row: Row
    text: str
    is_good: bool | None
    target: str | None = None


Pair = tuple[Version, Version]
"""A good sentence and a bad one."""


class _Distance(NamedTuple):
    """How far apart a good and a bad sentence are. Each field breaks the ties of those before."""

    misses_target: bool
    n_words: int
    changes_verb: bool
    """Whether a verb's lemma or tense differs too, as in *is* and *were*."""
    are_apart: bool
    """Whether they are not neighbours, in a table that goes two by two."""
    n_words_after: int
    """From the first word that differs to the end. The last word to differ is the one to agree."""
    n_labels: int
    """The columns of text in which their rows differ."""
    spelling: float
    n_numbers: int

    @property
    def in_design(self) -> tuple[int, ...]:
        """What two bad versions of one good sentence have alike."""
        return (
            self.misses_target,
            self.n_words,
            self.changes_verb,
            self.n_words_after,
            self.n_labels,
        )


def two_by_two(group: Sequence[Version]) -> list[Pair]:
    """Return those of the rows 1 and 2, 3 and 4 and so on that are a good and a bad sentence."""
    pairs = []
    for first, second in zip(group[::2], group[1::2], strict=False):
        if {first.is_good, second.is_good} == {True, False}:
            pairs.append((first, second) if first.is_good else (second, first))
    return pairs


def minimal_pairs(
    group: Sequence[Version], language: str | None, *, is_one_item: bool
) -> list[Pair]:
    """Give each sentence its minimal partner. One that has none is in no pair.

    Args:
        group: The rows of one item, or else of the whole table.
        language: That of the sentences, if it is known.
        is_one_item: Whether the table says that these rows belong together. Their order then plays
            no part, and a lone good sentence goes with every bad one.

    Returns:
        The pairs, in the order of their good rows.
    """
    good = [version for version in group if version.is_good]
    bad = [version for version in group if version.is_good is False]
    if is_one_item and len(good) == 1:
        return [(good[0], version) for version in bad]

    neighbours = two_by_two(group)
    goes_two_by_two = 2 * len(neighbours) == len(group)
    candidates: Iterable[Pair]
    if is_one_item and len(good) * len(bad) <= _MOST_COMPARISONS:
        candidates = itertools.product(good, bad)
    elif goes_two_by_two and not is_one_item and all(map(_are_one_word_apart, neighbours)):
        return neighbours
    else:
        candidates = [*_one_word_apart(good, bad), *(neighbours if goes_two_by_two else ())]
    adjacent = set(map(_lines, neighbours)) if goes_two_by_two and not is_one_item else set()
    measured = [
        (_distance(pair, language, are_apart=_lines(pair) not in adjacent), pair)
        for pair in candidates
    ]
    measured.sort(key=lambda candidate: (candidate[0], _lines(candidate[1])))
    return sorted(_closest_pairs(measured), key=_lines)


def _lines(pair: Pair) -> tuple[int, int]:
    return pair[0].row.line, pair[1].row.line


def _closest_pairs(measured: Sequence[tuple[_Distance, Pair]]) -> Iterator[Pair]:
    """Choose among candidates that are sorted with the closest first."""
    fewest_words: dict[int, int] = {}
    for distance, pair in measured:
        for line in _lines(pair):
            fewest_words[line] = min(distance.n_words, fewest_words.get(line, distance.n_words))

    chosen: dict[int, _Distance] = {}  # Each paired row's distance from its partner.
    paired_texts = set()
    for distance, (good, bad) in measured:
        lines = _lines((good, bad))
        # Two sentences whose partners are both missing must not be left to each other.
        is_minimal = any(distance.n_words == fewest_words[line] for line in lines)
        if is_minimal and not any(line in chosen for line in lines):
            chosen.update(dict.fromkeys(lines, distance))
            paired_texts.add((good.text, bad.text))
            yield good, bad

    # What is left may be a second bad version of a sentence, or a copy of one that is paired.
    for distance, (good, bad) in measured:
        of_good = chosen.get(good.row.line)
        is_second = of_good is not None and distance.in_design <= of_good.in_design
        is_copy = (good.text, bad.text) in paired_texts
        has_free_row = of_good is None or bad.row.line not in chosen
        if has_free_row and (is_second or is_copy):
            chosen.setdefault(good.row.line, distance)
            chosen.setdefault(bad.row.line, distance)
            yield good, bad


def _words(text: str) -> list[str]:
    """Return a text's words, or its letters in a script without spaces."""
    return text.split() if " " in text else list(text)


def _are_one_word_apart(pair: Pair) -> bool:
    return text_distance(pair[0].text, pair[1].text)[0] <= 1


def _one_word_apart(good: Sequence[Version], bad: Sequence[Version]) -> Iterator[Pair]:
    """Yield the pairs that differ in one word, without comparing every two sentences."""
    bad_by_gap = defaultdict(list)
    for version in bad:
        for gap in _gaps(version.text):
            bad_by_gap[gap].append(version)
    for version in good:
        for gap in _gaps(version.text):
            yield from ((version, partner) for partner in bad_by_gap.get(gap, ()))


def _gaps(text: str) -> Iterator[int]:
    """Yield a hash of the text without each of its words in turn."""
    words = _words(text)
    for index in range(len(words)):
        yield hash((index, *words[:index], *words[index + 1 :]))


def _distance(pair: Pair, language: str | None, *, are_apart: bool) -> _Distance:
    good, bad = pair
    n_words, n_words_after, spelling = text_distance(good.text, bad.text)
    differing = [cell for key, cell in good.row.cells.items() if cell != bad.row.cells.get(key)]
    n_numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in differing)
    return _Distance(
        misses_target=bool(good.target and not named_span(good.text, bad.text, good.target)),
        n_words=n_words,
        changes_verb=_changes_verb(good.text, bad.text, language),
        are_apart=are_apart,
        n_words_after=n_words_after,
        n_labels=len(differing) - n_numbers,
        spelling=spelling,
        n_numbers=n_numbers,
    )


def _changes_verb(text: str, other: str, language: str | None) -> bool:
    aligned = zip(_WORD.findall(text), _WORD.findall(other), strict=False)
    return any(differ_beyond_agreement(language, None, *forms) for forms in aligned)


@functools.lru_cache(maxsize=4096)
def text_distance(text: str, other: str) -> tuple[int, int, float]:
    """Compare two sentences.

    Returns:
        How many words differ; how many words `text` has from the first of those on; and how unlike
        their spellings are, from 0 to 1.
    """
    words = _words(text)
    other_words = _words(other)
    blocks = SequenceMatcher(None, words, other_words, autojunk=False).get_opcodes()
    n_words = 0
    first = len(words)
    changed = ""
    other_changed = ""
    for operation, start, end, other_start, other_end in blocks:
        if operation != "equal":
            n_words += max(end - start, other_end - other_start)
            first = min(first, start)
            changed += "".join(words[start:end])
            other_changed += "".join(other_words[other_start:other_end])
    if len(words) == len(other_words):  # A word that comes twice can mislead the alignment.
        n_words = min(n_words, sum(map(str.__ne__, words, other_words)))
    return n_words, len(words) - first, 1 - SequenceMatcher(None, changed, other_changed).ratio()


def varying_columns(pairs: Iterable[tuple[Row, Row]]) -> set[str]:
    """Return the keys of the columns in which the two rows of some pair differ."""
    keys: set[str] = set()
    for good, bad in pairs:
        if good is not bad:
            keys.update(key for key in bad.names if good.get(key) != bad.get(key))
    return keys


def wrong_columns(bad: Row, keys: Iterable[str]) -> dict[str, str]:
    """Return these cells of a pair's bad row, as `wrong_freq` for the column `freq`."""
    others = set(bad.names).difference(keys)
    return {f"wrong_{name}": cell for name, cell in bad.extra(*others).items()}
