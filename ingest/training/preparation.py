"""From paragraphs of plain text to a vocabulary and token streams, on every core.

The text is read once, a block at a time. Its tokens wait in temporary files, so memory grows only with the number of
sentences and of distinct words.
"""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer

from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Flags, Integers, Ragged
from agreebase.ingest.languages.detection import detect_language
from agreebase.ingest.machine import in_processes
from agreebase.ingest.training.chunks import numbered_words
from agreebase.ingest.training.corpus import Corpus
from agreebase.ingest.training.cutting import cut_sentences
from agreebase.ingest.training.exclusions import Exclusions
from agreebase.ingest.training.presets import Preset
from agreebase.ingest.training.vocabulary import (
    END,
    SPECIAL,
    START,
    UNKNOWN,
    commonest,
    word_cutter,
    word_tokenizer,
)

Upsampling = Sequence[tuple[re.Pattern[str], int]]

_BLOCK_CHARACTERS = 4_000_000
_VALIDATION_WORDS = 60_000


@dataclass(frozen=True)
class Text:
    tokenizer: Tokenizer
    training: Corpus
    validation: Corpus
    n_excluded_paragraphs: int


@dataclass(frozen=True)
class _Block:
    """What stays in memory of a block. Each array has a number for each sentence."""

    lengths: Integers
    hashes: Integers
    repeats: Integers
    n_spaced_words: int
    n_excluded_paragraphs: int


def prepare(
    paragraphs: Iterable[str], preset: Preset, exclusions: Exclusions, upsampling: Upsampling = ()
) -> Text:
    """Some sentences are set aside by their hash, so that no copy is on both sides. They add no known word."""
    numbers: dict[str, int] = defaultdict(
        itertools.count().__next__
    )  # A new word gets the next number.
    blocks = []
    with TemporaryFile() as file:
        for block, words, tokens in _read(paragraphs, preset.is_frugal, exclusions, upsampling):
            file.write(np.array([numbers[word] for word in words], np.int32)[tokens].data)
            blocks.append(block)
        one_in = max(20, sum(block.n_spaced_words for block in blocks) // _VALIDATION_WORDS)
        is_held_out = [block.hashes % one_in == 0 for block in blocks]
        is_training, n_sentences = [~own for own in is_held_out], sum(map(len, is_held_out))
        if not 0 < sum(own.sum() for own in is_held_out) < n_sentences:
            raise AgreebaseError(
                f"{n_sentences} sentences are too few to train on and to hold some out."
            )

        counts = np.zeros(len(numbers), np.int64)
        for read in _tokens(file, blocks, is_training):
            counts += np.bincount(read, minlength=len(numbers))
        known = commonest(dict(zip(numbers, counts.tolist(), strict=True)), preset.n_words)
        n_words = len(SPECIAL) + len(known)
        ids = np.full(len(numbers), UNKNOWN, np.min_scalar_type(n_words))
        ids[[numbers[word] for word in (*SPECIAL, *known)]] = np.arange(n_words)

        def corpus(chosen: list[Flags], *, is_repeated: bool) -> Corpus:
            lengths = np.concatenate(
                [block.lengths[own] for block, own in zip(blocks, chosen, strict=True)]
            )
            repeats = np.concatenate(
                [block.repeats[own] for block, own in zip(blocks, chosen, strict=True)]
            )
            with TemporaryFile() as stream:  # The file lasts as long as its mapping.
                stream.writelines(ids[tokens].data for tokens in _tokens(file, blocks, chosen))
                stream.flush()
                sentences = Ragged.of_lengths(
                    np.asarray(np.memmap(stream, ids.dtype, "r")), lengths
                )
            return Corpus(sentences, repeats if is_repeated else np.ones_like(repeats), n_words)

        return Text(
            word_tokenizer(known, lower_case=preset.is_frugal),
            corpus(is_training, is_repeated=True),
            corpus(is_held_out, is_repeated=False),
            sum(block.n_excluded_paragraphs for block in blocks),
        )


def _tokens(
    file: IO[bytes], blocks: Sequence[_Block], chosen: Sequence[Flags]
) -> Iterator[npt.NDArray[np.int32]]:
    """Those of each block's chosen sentences."""
    file.seek(0)
    for block, own in zip(blocks, chosen, strict=True):
        yield np.frombuffer(file.read(4 * block.lengths.sum()), np.int32)[
            np.repeat(own, block.lengths)
        ]


def _read(
    paragraphs: Iterable[str], lower_case: bool, exclusions: Exclusions, upsampling: Upsampling
) -> Iterator[tuple[_Block, list[str], Integers]]:
    rest = iter(paragraphs)
    opening = list(itertools.islice(rest, 500))
    language = detect_language(" ".join(paragraph[:1000] for paragraph in opening))
    blocks = _in_blocks(itertools.chain(opening, rest))
    first = list(itertools.islice(blocks, 2))
    calls = (
        (block, language, lower_case, exclusions, upsampling)
        for block in itertools.chain(first, blocks)
    )
    return in_processes(_read_block, calls, 1 if len(first) < 2 else None)


def _in_blocks(paragraphs: Iterable[str]) -> Iterator[list[str]]:
    block, size = [], 0
    for paragraph in paragraphs:
        block.append(paragraph)
        if (size := size + len(paragraph)) >= _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    if block:
        yield block


def _read_block(
    paragraphs: list[str],
    language: str | None,
    lower_case: bool,
    exclusions: Exclusions,
    upsampling: Upsampling,
) -> tuple[_Block, list[str], Integers]:
    """Returns also the block's distinct words, and its tokens as places among them."""
    is_excluded = exclusions.overlap(paragraphs)
    sentences = [
        own
        for text in itertools.compress(paragraphs, ~is_excluded)
        for own in cut_sentences(text, language)
    ]
    words, places = numbered_words(sentences, word_cutter(lower_case))
    # The special tokens come first among the words, and stand around each sentence.
    ends, marks = places.offsets.repeat(2)[1:-1], np.tile([START, END], len(sentences))
    tokens = np.insert(places.values + len(SPECIAL), ends, marks)
    repeats = np.ones(len(sentences), np.int64)
    for regex, n in sorted(upsampling, key=lambda own: own[1]):  # The largest number wins.
        repeats[[bool(regex.search(sentence)) for sentence in sentences]] = n
    block = _Block(
        places.lengths + 2,
        np.array([zlib.crc32(sentence.encode()) for sentence in sentences], np.int64),
        repeats,
        sum(sentence.count(" ") + 1 for sentence in sentences),
        int(is_excluded.sum()),
    )
    return block, [*SPECIAL, *words], tokens
