"""The words of a text as people saw them, among the words that a model scores.

A pair has *left* and *.* as two words, and a reading-time file has *left.* as one. So the two are
aligned by their characters.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import regex

from agreebase.ingest.arrays import Ragged, strings
from agreebase.ingest.models.tokenization import Texts
from agreebase.ingest.models.word_lists import words_of
from agreebase.ingest.people.stimuli import Stimulus, is_spacing, letters
from agreebase.ingest.readers.words import same_text

_PUNCTUATION = regex.compile(r"\p{P}")


class ReadWord(NamedTuple):
    """A word or a phrase as people saw it. The table `agreebase_read_words` explains the fields."""

    word_number: int
    position: int | None
    end_position: int | None
    from_target: int | None
    form: str


class Reading(NamedTuple):
    """A text as a file cuts it.

    Attributes:
        words: Its words, in order.
        first_place: The file's number for the first of them.
    """

    words: list[ReadWord]
    first_place: int

    def at(self, place: int, form: str) -> ReadWord | str:
        """Return the word at one of the file's places, or why no response can be to it."""
        index = place - self.first_place
        if not 0 <= index < len(self.words):
            return "the text has no word at this position"
        word = self.words[index]
        if form and not _is_same_word(form, word.form):
            return "the text has another word at this position"
        if word.position is None:
            return "it is only a part of one of the dataset's words"
        return word


class _Scored(NamedTuple):
    """A version of a stimulus, with its words as `word_scores` numbers them."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    anchor_start: int | None


def read_as(
    stimulus: Stimulus,
    *,
    is_wrong: bool,
    sentence: str,
    listed: Collection[tuple[int, str]],
    first_place: int,
) -> Reading:
    """Return a text's words, cut and counted in the way that fits a file best.

    Args:
        stimulus: The text's stimulus.
        is_wrong: Whether the text is its wrong version.
        sentence: The text as the file has it, or "" if it does not.
        listed: Each place in the text at which the file names a word, with that word.
        first_place: The number of a text's first word, unless the listed words show another.
    """
    scored = _scored(stimulus, is_wrong=is_wrong)
    readings = []
    for forms, first in _ways_to_cut(scored, stimulus, sentence, sorted(listed), first_place):
        readings.append(Reading(_aligned(forms, scored), first))

    def n_fitting(reading: Reading) -> int:
        return sum(isinstance(reading.at(place, form), ReadWord) for place, form in listed)

    return max(readings, key=n_fitting)


def _ways_to_cut(
    scored: _Scored,
    stimulus: Stimulus,
    sentence: str,
    listed: Sequence[tuple[int, str]],
    first_place: int,
) -> Iterator[tuple[Sequence[str], int]]:
    """Yield a text's words and the number of the first, in each way. The likeliest comes first."""
    spans = dict.fromkeys(zip(scored.starts, scored.ends, strict=True))
    stored = [scored.text[start:end] for start, end in spans]
    is_cut_by_its_file = stimulus.item_id is None and stimulus.is_pair
    usual = sentence.split() or (stored if is_cut_by_its_file else scored.text.split())
    yield usual, first_place
    if not listed:
        return
    for first in (first_place, 1 - first_place):
        yield usual, first
        yield scored.text.split(), first
        yield stored, first

    # The file may list phrases, from the start of the text.
    places = [place for place, _ in listed]
    forms = [form for _, form in listed]
    written = letters(" ".join(forms))
    is_whole = places == list(range(places[0], places[0] + len(places)))
    if is_whole and letters(scored.text).startswith(written.rstrip(".")):
        rest = [index for index, mark in enumerate(scored.text) if not is_spacing(mark)]
        rest = rest[len(written) :]
        yield forms + (scored.text[rest[0] :].split() if rest else []), places[0]


def _scored(stimulus: Stimulus, *, is_wrong: bool) -> _Scored:
    anchor = stimulus.anchor
    if not is_wrong or stimulus.wrong_text is None:
        anchor_start = stimulus.starts[anchor - 1] if anchor else None
        return _Scored(stimulus.text, stimulus.starts, stimulus.ends, anchor_start)

    changed_spans = {}
    if stimulus.target_span:
        start, end = stimulus.target_span
        replaced = f"{stimulus.text[:start]}{stimulus.wrong_form}{stimulus.text[end:]}"
        if same_text(stimulus.wrong_text, replaced):
            changed_spans[0] = (start, end)
    texts = Texts(
        strings([stimulus.wrong_text]),
        strings([stimulus.text]),
        Ragged.of([stimulus.starts]),
        Ragged.of([stimulus.ends]),
    )
    starts, ends, positions = (part.tolist()[0] for part in words_of(texts, changed_spans))
    anchor_start = None
    if anchor in positions:
        anchor_start = starts[positions.index(anchor)]
    elif anchor and 0 in positions:
        # The changed words follow those that are kept, in the order of the original's.
        first_changed = positions.index(0)
        last_changed = first_changed + positions.count(0) - 1
        anchor_start = starts[min(anchor - 1, last_changed)]
    return _Scored(stimulus.wrong_text, starts, ends, anchor_start)


def _aligned(forms: Sequence[str], scored: _Scored) -> list[ReadWord]:
    """Lay these words along a text's characters, and find the scored words that each covers."""
    characters = [index for index, mark in enumerate(scored.text) if not is_spacing(mark)]
    spans: list[tuple[int, int]] = []
    n_used = 0
    for form in forms:
        covered = characters[n_used : n_used + len(letters(form))]
        n_used += len(covered)
        end_before = spans[-1][1] if spans else 0
        spans.append((covered[0], covered[-1] + 1) if covered else (end_before, end_before))

    anchor_number = None
    if scored.anchor_start is not None:
        anchor_number = bisect_right([end for _, end in spans], scored.anchor_start) + 1
    words = []
    for number, (start, end) in enumerate(spans, 1):
        first = bisect_right(scored.ends, start)
        last = bisect_left(scored.starts, end) - 1
        is_whole = first <= last and scored.starts[first] >= start and scored.ends[last] <= end
        words.append(
            ReadWord(
                word_number=number,
                position=first + 1 if is_whole else None,
                end_position=last + 1 if is_whole else None,
                from_target=None if anchor_number is None else number - anchor_number,
                form=scored.text[start:end],
            )
        )
    return words


def _is_same_word(given: str, stored: str) -> bool:
    """Compare two words without their punctuation, unless that is all that they are."""
    bare = [_PUNCTUATION.sub("", letters(form)) or letters(form) for form in (given, stored)]
    return bare[0] == bare[1]
