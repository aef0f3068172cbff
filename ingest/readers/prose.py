"""Plain text, as novels come: one paragraph a line, or hard-wrapped with Project Gutenberg's header and footer."""

import itertools
import re
from collections.abc import Iterator

from agreebase.ingest.languages.sentences import split_sentences
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.source import Source, plain_name
from agreebase.records import Entry, Sentence

_START = re.compile(
    r"\*+ ?START OF (THE|THIS) PROJECT GUTENBERG|\*END\*THE SMALL PRINT", re.IGNORECASE
)
_END = re.compile(
    r"\*+ ?END OF (THE|THIS) PROJECT GUTENBERG|End of (the )?Project Gutenberg", re.IGNORECASE
)
_ENDS_SENTENCE = re.compile(r"[.!?…:][\s»\"”’')]*$")
_INVISIBLE = str.maketrans(dict.fromkeys("\u00ad\u200b\u2060_"))
_SPACED_ELISION = re.compile(
    r"(?<![\w'’‘])([cdjlmnst]|(?:lors|puis|quoi|quel|jus|pres)?qu|aujourd)"
    r"(?:\s+(’)\s*|(['’])\s+)(?=[aeiouyhàâéèêëîïôœæû])",
    re.IGNORECASE,
)
_WRAP_WIDTH = 130
_TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".xlsx", ".parquet")


def _recognises(source: Source) -> bool:
    """Prose is anything that does not look like a table, JSON or markup."""
    lines = [line.strip() for _, line in source.head]
    if (
        lines[0].startswith(("{", "[{", "<"))
        or lines[0] == "["
        or sum("\t" in line for line in lines) > len(lines) / 2
    ):
        return False
    if plain_name(source.path).lower().endswith(_TABLE_ENDINGS):
        return False
    return not (
        re.search(r"[^\W\d][,;][^\W\d]", lines[0])
        and all(re.search("[,;]", line) for line in lines)
    )


def _body(source: Source) -> Iterator[str]:
    """The lines of the work itself, or of each work if several were joined."""
    opening = itertools.islice(source.lines(), 1000)
    start = next((number for number, line in opening if _START.match(line.strip())), 0)
    is_inside = True
    for number, line in source.lines():
        if _START.match(line := line.strip()) or _END.match(line):
            is_inside = not _END.match(line)
            yield ""
        elif is_inside and number > start:
            yield line


def _is_wrapped(source: Source) -> bool:
    """Hard-wrapped text has no long lines, and many that stop in the middle of a sentence."""
    lines = list(itertools.islice(filter(None, _body(source)), 2000))
    n_broken = sum(
        not _ENDS_SENTENCE.search(a[-20:]) and b[0].islower() for a, b in itertools.pairwise(lines)
    )
    return (
        n_broken > len(lines) / 10
        and sum(len(line) > _WRAP_WIDTH for line in lines) <= len(lines) / 50
    )


def paragraphs(source: Source) -> Iterator[str]:
    """The work's paragraphs as they are written, each on one line."""
    if not _is_wrapped(source):
        yield from filter(None, _body(source))
        return
    for is_text, lines in itertools.groupby(_body(source), bool):
        if is_text:
            yield re.sub(r"\u00ad\n|(?<=\w[-'’])\n", "", "\n".join(lines)).replace("\n", " ")


def _plain(paragraph: str, language: str | None) -> str:
    """With `—` for `--`, no soft hyphens or underscores for italics, and in French `qu'il` for `qu' il`."""
    plain = paragraph.translate(_INVISIBLE).replace("--", "—")
    return _SPACED_ELISION.sub(r"\1\2\3", plain) if language == "fr" else plain


def _read(source: Source, request: Request) -> Iterator[Entry]:
    found = (
        split_sentences(_plain(own, request.language), request.language)
        for own in paragraphs(source)
    )
    texts = (text.lstrip("—– ") for text in itertools.chain.from_iterable(found))
    for ordinal, text in enumerate(filter(None, texts), 1):
        yield Entry(ordinal, Sentence(str(ordinal), text, ()))


FORMAT = Format("text", "prose", _recognises, _read)
