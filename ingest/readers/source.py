"""What a reader is given, a `Source` and its `ReadOptions`, and what it offers, a `Format`."""

import bz2
import copy
import gzip
import io
import itertools
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self

import chardet

from agreebase.diagnostics import Message, Option, Part, Remedy
from agreebase.errors import AgreebaseError, InputError
from agreebase.ingest.readers.typography import plain_spaces
from agreebase.ingest.readers.words import count_words
from agreebase.records import Entry

MAX_LINE_CHARACTERS = 4_000_000
MAX_SENTENCE_WORDS = 2_000
MAX_BYTES = 4 * 2**30
MAX_COMPRESSION = 200
"""Past its first 256 MiB, a packed file may not expand more than this. Text expands 3-20 times."""

_DECOMPRESSION_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error)
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
"""What opens a compressed file, by its first three bytes."""
_ENCODINGS = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "cp1250",
    "iso8859-2",
    "cp1251",
)
"""The encodings that are told from the content. Among more, short files are told wrongly."""
_SAMPLE_BYTES = 200_000
_LEAST_SHARE_OF_UTF_8 = 0.1
"""Fewer of the lines of an older encoding are also sound UTF-8, by chance."""


def plain_name(path: Path) -> str:
    """Return a file's name without the ending of its compression."""
    return re.sub(r"(?i)\.(gz|bz2|xz)$", "", path.name)


class Allowance:
    """The bytes of text that one file, or one archive, may hold.

    Args:
        path: Its name, for the error.
        file: Where its bytes are.
    """

    def __init__(self, path: Path, file: Path) -> None:
        self._path = path
        self._n_spent = 0
        self._limit = min(MAX_BYTES, max(256 * 2**20, MAX_COMPRESSION * file.stat().st_size))

    def check(self, n_bytes: int) -> None:
        """Refuse the file if this many more bytes would pass the limit."""
        if self._n_spent + n_bytes > self._limit:
            cause = f"it holds more than the limit of {self._limit // 2**20:,} MiB of text"
            raise InputError(self._path, None, cause, code="file-too-large")

    def spend(self, n_bytes: int) -> None:
        """Count bytes that have been read, and refuse the file if they pass the limit."""
        self.check(n_bytes)
        self._n_spent += n_bytes


class Source:
    """A file as lines of text, whatever its encoding and compression, within the limits above.

    Args:
        path: The file's name. For what was unpacked it is only a name, such as lists.zip/a.csv.
        encoding: By default it is told from the content.
        file: Where the bytes are, if not at `path`.

    Attributes:
        respaced: What `lines` does to a text's special spaces: by default, nothing.
    """

    def __init__(
        self, path: Path, encoding: str | None = None, *, file: Path | None = None
    ) -> None:
        self.path = path
        self.file = file or path
        if not self.file.is_file():
            if path.exists():
                raise self.error(None, "it is not a regular file", code="not-a-file")
            raise self.error(None, "there is no such file", code="no-such-file")
        if encoding:
            _require_encoding(encoding)
        with self.file.open("rb") as opened:
            self._opener = _OPENERS.get(opened.read(3))
        sample = self._measure_and_sample()
        self.encoding = encoding or _detect_encoding(sample)
        self.respaced: Callable[[str], str] = str

    def with_plain_spaces(self, language: str | None) -> Self:
        """Return a copy whose lines have only the special spaces that this language asks for."""
        source = copy.copy(self)
        source.respaced = partial(plain_spaces, language=language)
        source.head = [(number, source.respaced(line)) for number, line in self.head]
        return source

    def error(
        self,
        line: int | None,
        cause: Part,
        *more: Part,
        code: str | None = None,
        remedy: Remedy | None = None,
    ) -> InputError:
        """Return the error that names this file, for the caller to raise.

        Args:
            line: The line at fault, from 1, if there is one.
            cause: What is wrong, as a clause with no full stop.
            more: The other parts of that clause, as `Message` takes them.
            code: The kind of fault, such as `empty-cell`.
            remedy: A closing hint, which the error's text has and its `cause` lacks.
        """
        clause = Message(cause, *more)
        full_stop = "." if remedy else ""
        error = InputError(self.path, line, clause, full_stop, code=code, remedy=remedy)
        error.cause = clause
        return error

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number from 1, in Unicode's form NFC and without its end."""
        with io.TextIOWrapper(self._open(), self.encoding, errors="surrogateescape") as file:
            number = 0
            try:
                while line := file.readline(MAX_LINE_CHARACTERS + 1):
                    number += 1
                    if len(line) > MAX_LINE_CHARACTERS:
                        cause = f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
                        raise self.error(number, cause, code="line-too-long")
                    if "\0" in line:
                        cause = "a NUL byte: this is not a text file"
                        raise self.error(number, cause, code="not-text")
                    if not line.isascii():
                        line.encode()  # This fails if some byte could not be decoded.
                        line = unicodedata.normalize("NFC", line.replace("\ufeff", ""))
                        line = self.respaced(line)
                    yield number, line.rstrip("\n\x1a")
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    number += 1  # The line at fault has not been counted.
                raise self.error(
                    number,
                    f"this is not {self.encoding} text",
                    code="wrong-encoding",
                    remedy=Remedy(Message("Name its ", Option("encoding"))),
                ) from None

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the lines that are not blank, as `lines` does."""
        return ((number, line) for number, line in self.lines() if line.strip())

    @cached_property
    def head(self) -> list[tuple[int, str]]:
        """The first hundred lines that are not blank, from which the format is told."""
        return list(itertools.islice(self.filled_lines(), 100))

    def telling_word(self) -> str | None:
        """Return the early word in which a wrong encoding would show most, unless all is ASCII."""
        first_words = itertools.islice(self._words_beyond_ascii(), 50)
        return max(first_words, key=_count_beyond_ascii, default=None)

    def refuse_long(self, line: int | None, text: str) -> None:
        """Refuse a text that is far too long for a sentence, before it is cut into words.

        It may still hold marks, which count as words here, so twice the limit passes.
        """
        if len(text) > 2 * MAX_SENTENCE_WORDS:
            self.check_length(line, count_words(text, 4 * MAX_SENTENCE_WORDS) // 2)

    def check_length(self, line: int | None, n_words: int) -> None:
        """Refuse the sentence on this line if it has too many words."""
        if n_words > MAX_SENTENCE_WORDS:
            cause = f"the sentence is over the limit of {MAX_SENTENCE_WORDS:,} words"
            raise self.error(line, cause, code="sentence-too-long")

    def _open(self) -> Any:
        return self._opener(self.file) if self._opener else self.file.open("rb")

    def _measure_and_sample(self) -> bytes:
        """Refuse a file that is too large, and return its first lines that are not ASCII."""
        allowance = Allowance(self.path, self.file)
        allowance.check(self.file.stat().st_size)
        sample = bytearray()
        with self._open() as file:
            try:
                while block := file.read(2**20):
                    allowance.spend(len(block))
                    if len(sample) < _SAMPLE_BYTES and not _is_ascii(block):
                        lines = block.splitlines(keepends=True)
                        sample += b"".join(line for line in lines if not _is_ascii(line))
            except _DECOMPRESSION_ERRORS as error:
                kind = self._opener.__module__ if self._opener else "file's"
                cause = f"the {kind} data is damaged ({error})"
                raise self.error(None, cause, code="damaged-file") from None
        return bytes(sample)

    def _words_beyond_ascii(self) -> Iterator[str]:
        for _, line in self.lines():
            if not line.isascii():
                words = re.split(r'[\s,;|"]', line)
                yield from (word[:40] for word in words if not word.isascii())


def _require_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError:
        raise AgreebaseError(f"Unknown encoding {encoding!r}.", code="unknown-encoding") from None


def _detect_encoding(sample: bytes) -> str:
    """Return the encoding of these lines. UTF-8 with some damaged lines is still UTF-8."""
    detected = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)
    encoding = detected["encoding"] or "utf-8"
    if encoding.startswith("utf"):
        return encoding
    # One stray byte rules out UTF-8 for chardet, and any other encoding garbles the sound lines.
    lines = sample[:_SAMPLE_BYTES].splitlines()
    n_sound = sum(line.decode(errors="ignore").encode() == line for line in lines)
    return "utf-8" if n_sound >= _LEAST_SHARE_OF_UTF_8 * len(lines) else encoding


def _is_ascii(data: bytes) -> bool:
    # UTF-16 has a NUL beside each ASCII letter.
    return data.isascii() and b"\0" not in data


def _count_beyond_ascii(word: str) -> int:
    return sum(not letter.isascii() for letter in word)


@dataclass(frozen=True)
class ReadOptions:
    """What a reader is told of a file, beyond its content.

    Attributes:
        language: A code such as `fr`. It is None while a sample is read to tell the language.
        phenomenon: The phenomenon of items that do not state theirs.
        feature: The feature of items that do not state theirs.
        columns: The columns of a table, by their roles.
    """

    language: str | None = None
    phenomenon: str | None = None
    feature: str | None = None
    columns: Mapping[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Format:
    """A kind of file, and how to read it.

    Attributes:
        name: What a user gives as `format`. It is stored with each file, so it never changes.
        kind: Whether a file gives trees to find items in, the items themselves, or prose to parse.
        read: Yields a file's entries, whose ordinals count from 1. It is called several times.
        recognises: Tells from `Source.head` whether a file is of this format. Without it, the
            format reads only those files for which a user names it.
        label_column: In a table with a row for each sentence, the column that says which sentence
            of a pair is the good one.
    """

    name: str
    kind: Literal["trees", "items", "prose"]
    read: Callable[[Source, ReadOptions], Iterator[Entry]]
    recognises: Callable[[Source], bool] = lambda _source: False
    label_column: str = ""
