"""A file as lines of text, however it was saved, within stated limits."""

import codecs
import gzip
import io
import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agreebase.errors import AgreebaseError, InputError

MAX_LINE_CHARACTERS = 4_000_000
MAX_SENTENCE_WORDS = 2_000
MAX_BYTES = 4 * 2**30
MAX_COMPRESSION = 200
"""Past its first 256 MiB, a gzip file may not expand more than this; text expands 3 to 20 times."""

_BLOCK = 2**20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UTF8_LETTER = re.compile(rb"\xc3[\xa0-\xbf]|\xe2\x80[\x80-\xbf]|[\xd0\xd1][\x80-\xbf]")


class Source:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        if not path.is_file():
            raise InputError(path, None, "it is not a regular file" if path.exists() else "there is no such file")
        self.path = path
        if encoding:
            try:
                "".encode(encoding)
            except LookupError:
                raise AgreebaseError(f"Unknown encoding {encoding!r}.") from None
        self.encoding = encoding or self._encoding()

    def error(self, line: int | None, cause: str) -> InputError:
        return InputError(self.path, line, cause)

    def _open(self) -> io.BufferedReader | gzip.GzipFile:
        with self.path.open("rb") as file:
            is_compressed = file.read(2) == b"\x1f\x8b"
        return gzip.GzipFile(self.path) if is_compressed else self.path.open("rb")

    def _blocks(self) -> Iterator[bytes]:
        limit = min(MAX_BYTES, max(256 * 2**20, MAX_COMPRESSION * self.path.stat().st_size))
        try:
            with self._open() as file:
                while block := file.read(_BLOCK):
                    if max(file.tell(), self.path.stat().st_size) > limit:
                        raise self.error(None, f"it holds more than the limit of {limit // 2**20:,} MiB of text")
                    yield block
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.error(None, f"the gzip data is damaged ({error})") from None

    def _encoding(self) -> str:
        """By the byte-order mark; else UTF-8 if it decodes; else Windows-1252, which includes Latin-1."""
        start = next(self._blocks(), b"")[:4096]
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF", b"PAR1")):
            raise self.error(None, "it is a workbook, archive or document, not text. Save it as CSV or plain text")
        encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
        if encoding is None and start.count(0) > len(start) / 8:
            encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
        decoder, is_utf8, has_utf8 = codecs.getincrementaldecoder("utf-8")(), True, False
        for block in itertools.chain(self._blocks(), [b""]):
            has_utf8 = has_utf8 or bool(_UTF8_LETTER.search(block))
            try:
                decoder.decode(block if is_utf8 else b"", final=not block)
            except UnicodeDecodeError:
                is_utf8 = False
        # UTF-8 with a damaged byte would pass as Windows-1252, with every accent garbled.
        return encoding or ("utf-8" if is_utf8 or has_utf8 else "cp1252")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines in NFC, without their ends."""
        with io.TextIOWrapper(self._open(), self.encoding, errors="surrogateescape") as file:
            number = 0
            try:
                for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                    if len(line) > MAX_LINE_CHARACTERS:
                        raise self.error(number, f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters")
                    if "\0" in line:
                        raise self.error(number, "a NUL byte: this is not a text file")
                    if not line.isascii():
                        line.encode()
                        line = unicodedata.normalize("NFC", line.replace("\ufeff", ""))
                    yield number, line.rstrip("\n\x1a")
            except UnicodeError as error:
                line_number = number + isinstance(error, UnicodeDecodeError)
                raise self.error(line_number, f"this is not {self.encoding} text. Name its --encoding") from None
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise self.error(number + 1, f"the gzip data is damaged ({error})") from None

    @cached_property
    def head(self) -> list[tuple[int, str]]:
        """The first lines that are not blank, for telling the format."""
        return list(itertools.islice(((n, line) for n, line in self.lines() if line.strip()), 100))

    def check_length(self, line: int | None, n_words: int) -> None:
        if n_words > MAX_SENTENCE_WORDS:
            raise self.error(line, f"the sentence is over the limit of {MAX_SENTENCE_WORDS:,} words")
