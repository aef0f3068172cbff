"""From paragraphs of plain text to a vocabulary and two corpora, on every core.

The text is read once, a block at a time. Its tokens wait in temporary files, so memory grows only
with the number of sentences and of distinct words.
"""

import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl
from tokenizers import Tokenizer

from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Flags, Integers, Ragged
from agreebase.ingest.languages.text import detect_language
from agreebase.ingest.machine import in_processes
from agreebase.ingest.training.corpus import Corpus
from agreebase.ingest.training.cutting import cut_sentences, cut_words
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
"""Patterns, each with how often a pass draws a sentence that matches it."""

_BLOCK_CHARACTERS = 4_000_000
_VALIDATION_WORDS = 60_000
"""About so many words are held out, but no more than one sentence in 20."""
_OVERLAP_WORDS = 8
_LETTERS = re.compile(r"[^\W\d_]+")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Exclusions:
    """Keeps test sentences out of the text that a model is trained on.

    A text overlaps a test sentence if they share eight words in a row, or all the words of a
    shorter sentence. Case and punctuation are ignored, since editions and tokenisers differ in
    both. The n-grams are compared by a hash.

    Args:
        sentences: The test sentences.
    """

    def __init__(self, sentences: Iterable[str]) -> None:
        sentences = list(sentences)
        self._hashes_by_length: list[pl.Series] = []
        word_hashes, text_of_word = _hash_words(sentences)
        needed_length = np.bincount(text_of_word).clip(max=_OVERLAP_WORDS)  # (sentences,)
        for ngrams in _hash_ngrams(word_hashes, text_of_word):
            is_needed = needed_length[ngrams.texts] == ngrams.length
            self._hashes_by_length.append(pl.Series(ngrams.hashes[is_needed]))

    def overlap(self, texts: Sequence[str]) -> Flags:
        """Return, for each text, whether it overlaps a test sentence."""
        overlaps = np.zeros(len(texts), np.bool_)
        if not any(map(len, self._hashes_by_length)):
            return overlaps
        all_ngrams = _hash_ngrams(*_hash_words(texts))
        for ngrams, excluded in zip(all_ngrams, self._hashes_by_length, strict=True):
            is_excluded = pl.Series(ngrams.hashes).is_in(excluded.implode()).to_numpy()
            overlaps[ngrams.texts[is_excluded]] = True
        return overlaps


class _Ngrams(NamedTuple):
    """All the n-grams of one length: the hash of each, and the index of its text."""

    length: int
    hashes: npt.NDArray[np.uint64]
    texts: Integers


def _hash_words(texts: Sequence[str]) -> tuple[npt.NDArray[np.uint64], Integers]:
    """Return the hashes of the words of all the texts, end to end, and the text of each word."""
    words, indexes = cut_words(texts, _plain_words)
    hashes = pl.Series(words, dtype=pl.String).hash().to_numpy()
    return hashes[indexes.values], indexes.rows


def _plain_words(text: str) -> list[str]:
    return _LETTERS.findall(unicodedata.normalize("NFC", text).lower().replace("œ", "oe"))


def _hash_ngrams(word_hashes: npt.NDArray[np.uint64], text_of_word: Integers) -> Iterator[_Ngrams]:
    """Yield the n-grams of each length up to the overlap's, but for those that span two texts."""
    hashes = word_hashes  # Of the n-gram that starts at each word.
    for length in range(1, _OVERLAP_WORDS + 1):
        text_of_first = text_of_word[: len(hashes)]
        is_in_one_text = text_of_first == text_of_word[length - 1 :]
        yield _Ngrams(length, hashes[is_in_one_text], text_of_first[is_in_one_text])
        hashes = hashes[:-1]
        hashes = (hashes ^ (hashes >> np.uint64(32))) * _HASH_MULTIPLIER + word_hashes[length:]


@dataclass(frozen=True)
class PreparedText:
    """A text that is ready to be trained on."""

    tokenizer: Tokenizer
    training: Corpus
    validation: Corpus
    n_excluded_paragraphs: int


def prepare(
    paragraphs: Iterable[str], preset: Preset, exclusions: Exclusions, upsampling: Upsampling = ()
) -> PreparedText:
    """Cut a text into sentences and words, choose its vocabulary, and hold some sentences out.

    A sentence is held out by its hash, so that no copy of it is on both sides. Those that are held
    out add no word to the vocabulary.

    Args:
        paragraphs: The text. It is read once.
        preset: Sets the vocabulary's size, and whether capitals count.
        exclusions: Paragraphs that overlap these are dropped.
        upsampling: Applies to the training sentences only.
    """
    with TemporaryFile() as file:
        store = _TokenStore(file)
        for block, words, tokens in _cut_blocks(paragraphs, preset, exclusions, upsampling):
            store.append(block, words, tokens)
        is_held_out = _hold_out(store.blocks)
        is_training = [~flags for flags in is_held_out]
        known_words = commonest(store.count_words(is_training), preset.n_words)
        vocabulary = [*SPECIAL, *known_words]
        training = store.sentences(is_training, vocabulary)
        validation = store.sentences(is_held_out, vocabulary)

    repeats = _of_chosen([block.repeats for block in store.blocks], is_training)
    return PreparedText(
        tokenizer=word_tokenizer(known_words, lower_case=preset.is_frugal),
        training=Corpus(training, repeats, len(vocabulary)),
        validation=Corpus(validation, np.ones(len(validation), np.int64), len(vocabulary)),
        n_excluded_paragraphs=sum(block.n_excluded_paragraphs for block in store.blocks),
    )


@dataclass(frozen=True)
class _Block:
    """What stays in memory of a block of paragraphs. Each array has a number for each sentence."""

    lengths: Integers
    hashes: Integers
    repeats: Integers
    n_spaced_words: int
    n_excluded_paragraphs: int


class _TokenStore:
    """The tokens of all the blocks, in a file, until the vocabulary is known.

    Each word is stored as a serial number, in the order in which the words were first met. Methods
    take the sentences that are `chosen` as an array of flags for each block.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.blocks: list[_Block] = []
        self._file = file
        self._serials: dict[str, int] = {}

    def append(self, block: _Block, words: list[str], tokens: Integers) -> None:
        """Add a block, whose tokens are indexes into `words`."""
        serials = [self._serials.setdefault(word, len(self._serials)) for word in words]
        self._file.write(np.array(serials, np.int32)[tokens].data)
        self.blocks.append(block)

    def count_words(self, chosen: Sequence[Flags]) -> dict[str, int]:
        counts = np.zeros(len(self._serials), np.int64)
        for serials in self._read(chosen):
            counts += np.bincount(serials, minlength=len(counts))
        return dict(zip(self._serials, counts.tolist(), strict=True))

    def sentences(self, chosen: Sequence[Flags], vocabulary: Sequence[str]) -> Ragged:
        """Return the chosen sentences as ids of the vocabulary, mapped from a file of their own."""
        dtype = np.min_scalar_type(len(vocabulary))
        id_of_serial = np.full(len(self._serials), UNKNOWN, dtype)
        id_of_serial[[self._serials[word] for word in vocabulary]] = np.arange(len(vocabulary))
        with TemporaryFile() as file:  # It lasts as long as its mapping.
            file.writelines(id_of_serial[serials].data for serials in self._read(chosen))
            file.flush()
            ids: npt.NDArray[Any] = np.asarray(np.memmap(file, dtype, "r"))
        return Ragged.of_lengths(ids, _of_chosen([block.lengths for block in self.blocks], chosen))

    def _read(self, chosen: Sequence[Flags]) -> Iterator[npt.NDArray[np.int32]]:
        self._file.seek(0)
        for block, is_chosen in zip(self.blocks, chosen, strict=True):
            serials = np.frombuffer(self._file.read(4 * block.lengths.sum()), np.int32)
            yield serials[np.repeat(is_chosen, block.lengths)]


def _of_chosen(by_block: Sequence[Integers], chosen: Sequence[Flags]) -> Integers:
    """Join the blocks' numbers for their chosen sentences into one array."""
    return np.concatenate([values[flags] for values, flags in zip(by_block, chosen, strict=True)])


def _hold_out(blocks: Sequence[_Block]) -> list[Flags]:
    """Return, for each block, which of its sentences are held out."""
    one_in = max(20, sum(block.n_spaced_words for block in blocks) // _VALIDATION_WORDS)
    is_held_out = [block.hashes % one_in == 0 for block in blocks]
    n_sentences = sum(len(flags) for flags in is_held_out)
    if not 0 < sum(flags.sum() for flags in is_held_out) < n_sentences:
        raise AgreebaseError(
            f"{n_sentences} sentences are too few to train on and to hold some out.",
            code="too-little-text",
        )
    return is_held_out


def _cut_blocks(
    paragraphs: Iterable[str], preset: Preset, exclusions: Exclusions, upsampling: Upsampling
) -> Iterator[tuple[_Block, list[str], Integers]]:
    """Run `_cut_block` over the text: in other processes, unless it is all one block."""
    opening, paragraphs = _peek(paragraphs, 500)
    language = detect_language(" ".join(paragraph[:1000] for paragraph in opening))
    first_blocks, blocks = _peek(_in_blocks(paragraphs), 2)
    calls = ((block, language, preset.is_frugal, exclusions, upsampling) for block in blocks)
    return in_processes(_cut_block, calls, 1 if len(first_blocks) < 2 else None)


def _peek(elements: Iterable[Any], n: int) -> tuple[list[Any], Iterator[Any]]:
    """Return the first `n` elements, and an iterator that still has them all."""
    rest = iter(elements)
    first = list(itertools.islice(rest, n))
    return first, itertools.chain(first, rest)


def _in_blocks(paragraphs: Iterable[str]) -> Iterator[list[str]]:
    block = []
    n_characters = 0
    for paragraph in paragraphs:
        block.append(paragraph)
        n_characters += len(paragraph)
        if n_characters >= _BLOCK_CHARACTERS:
            yield block
            block = []
            n_characters = 0
    if block:
        yield block


def _cut_block(
    paragraphs: list[str],
    language: str | None,
    lower_case: bool,
    exclusions: Exclusions,
    upsampling: Upsampling,
) -> tuple[_Block, list[str], Integers]:
    """Return a block's sentences, its distinct words, and its tokens as indexes into those."""
    is_excluded = exclusions.overlap(paragraphs)
    sentences = []
    for paragraph in itertools.compress(paragraphs, ~is_excluded):
        sentences += cut_sentences(paragraph, language)
    words, indexes = cut_words(sentences, word_cutter(lower_case))

    # The special tokens come first among the words, and stand around each sentence.
    starts_and_ends = indexes.offsets.repeat(2)[1:-1]  # (2 * sentences,)
    special_tokens = np.tile([START, END], len(sentences))
    tokens = np.insert(indexes.values + len(SPECIAL), starts_and_ends, special_tokens)

    repeats = np.ones(len(sentences), np.int64)
    for pattern, n_times in sorted(upsampling, key=lambda pair: pair[1]):  # The largest wins.
        repeats[[bool(pattern.search(sentence)) for sentence in sentences]] = n_times
    block = _Block(
        lengths=indexes.lengths + 2,
        hashes=np.array([zlib.crc32(sentence.encode()) for sentence in sentences], np.int64),
        repeats=repeats,
        n_spaced_words=sum(sentence.count(" ") + 1 for sentence in sentences),
        n_excluded_paragraphs=int(is_excluded.sum()),
    )
    return block, [*SPECIAL, *words], tokens
