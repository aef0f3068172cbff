"""A file as lines of text, however it was saved, within stated limits."""

import bz2
import gzip
import io
import itertools
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import chardet

from agreebase.errors import AgreebaseError, InputError
from agreebase.ingest.readers.words import count_words

MAX_LINE_CHARACTERS = 4_000_000
MAX_SENTENCE_WORDS = 2_000
MAX_BYTES = 4 * 2**30
MAX_COMPRESSION = 200
"""Past its first 256 MiB, a packed file may not expand more than this; text expands 3 to 20 times."""

DAMAGE = (EOFError, OSError, lzma.LZMAError, zlib.error)
"""What reading damaged compressed data raises."""

_COMPRESSIONS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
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
"""Those that are told from the content. Among more, short files are told wrongly."""
_SAMPLE_BYTES = 200_000


def plain_name(path: Path) -> str:
    """A file's name without the ending of its compression."""
    return re.sub(r"(?i)\.(gz|bz2|xz)$", "", path.name)


class Allowance:
    """The bytes of text that one file, or one archive, may hold."""

    def __init__(self, path: Path, file: Path) -> None:
        self._path, self._n_spent = path, 0
        self._limit = min(MAX_BYTES, max(256 * 2**20, MAX_COMPRESSION * file.stat().st_size))

    def check(self, n_bytes: int) -> None:
        if self._n_spent + n_bytes > self._limit:
            raise InputError(
                self._path,
                None,
                f"it holds more than the limit of {self._limit // 2**20:,} MiB of text",
            )

    def spend(self, n_bytes: int) -> None:
        self.check(n_bytes)
        self._n_spent += n_bytes


class Source:
    def __init__(
        self, path: Path, encoding: str | None = None, *, file: Path | None = None
    ) -> None:
        """`file` holds the bytes of what was unpacked, whose `path` is only a name: lists.zip/a.csv."""
        self.path, self.file = path, file or path
        if not self.file.is_file():
            raise InputError(
                path, None, "it is not a regular file" if path.exists() else "there is no such file"
            )
        if encoding:
            try:
                "".encode(encoding)
            except LookupError:
                raise AgreebaseError(f"Unknown encoding {encoding!r}.") from None
        with self.file.open("rb") as start:
            self._decompressed = _COMPRESSIONS.get(start.read(3))
        sample = self._measure_and_sample()
        told = (
            encoding
            or chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        )
        self.encoding = told or "utf-8"

    def error(self, line: int | None, cause: str) -> InputError:
        return InputError(self.path, line, cause)

    def _open(self) -> Any:
        return self._decompressed(self.file) if self._decompressed else self.file.open("rb")

    def _measure_and_sample(self) -> bytes:
        """Refuse a file that is too large. The sample is its first lines that are not ASCII, wherever they are."""
        allowance, sample = Allowance(self.path, self.file), bytearray()
        allowance.check(self.file.stat().st_size)
        with self._open() as file:
            try:
                while block := file.read(2**20):
                    allowance.spend(len(block))
                    if len(sample) < _SAMPLE_BYTES and not _is_ascii(block):
                        sample += b"".join(
                            line for line in block.splitlines(keepends=True) if not _is_ascii(line)
                        )
            except DAMAGE as error:
                kind = self._decompressed.__module__ if self._decompressed else "file's"
                raise self.error(None, f"the {kind} data is damaged ({error})") from None
        return bytes(sample)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines in NFC, without their ends."""
        with io.TextIOWrapper(self._open(), self.encoding, errors="surrogateescape") as file:
            number = 0
            try:
                for number, line in enumerate(
                    iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1
                ):
                    if len(line) > MAX_LINE_CHARACTERS:
                        raise self.error(
                            number,
                            f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters",
                        )
                    if "\0" in line:
                        raise self.error(number, "a NUL byte: this is not a text file")
                    if not line.isascii():
                        line.encode()
                        line = unicodedata.normalize("NFC", line.replace("\ufeff", ""))
                    yield number, line.rstrip("\n\x1a")
            except UnicodeError as error:
                line_number = number + isinstance(error, UnicodeDecodeError)
                raise self.error(
                    line_number, f"this is not {self.encoding} text. Name its --encoding"
                ) from None

    @cached_property
    def head(self) -> list[tuple[int, str]]:
        """The first lines that are not blank, for telling the format."""
        return list(itertools.islice(((n, line) for n, line in self.lines() if line.strip()), 100))

    def telling_word(self) -> str | None:
        """Of the first words that are not ASCII, the one in which a wrong encoding would show most."""
        words = (
            word
            for _, line in self.lines()
            if not line.isascii()
            for word in re.split(r'[\s,;|"]', line)
        )
        first = itertools.islice((word[:40] for word in words if not word.isascii()), 50)
        return max(
            first, key=lambda word: sum(not letter.isascii() for letter in word), default=None
        )

    def refuse_long(self, line: int | None, text: str) -> None:
        """Before a text is cut into words. It may still hold marks, so this lets twice the limit pass."""
        if len(text) > 2 * MAX_SENTENCE_WORDS:
            self.check_length(line, count_words(text, 4 * MAX_SENTENCE_WORDS) // 2)

    def check_length(self, line: int | None, n_words: int) -> None:
        if n_words > MAX_SENTENCE_WORDS:
            raise self.error(
                line, f"the sentence is over the limit of {MAX_SENTENCE_WORDS:,} words"
            )


def _is_ascii(data: bytes) -> bool:
    """UTF-16 has a NUL beside each ASCII letter."""
    return data.isascii() and b"\0" not in data
