"""Plain text, as novels come.

It has a paragraph on each line or is hard-wrapped, and may have Project Gutenberg's header and
footer.
"""

import itertools
import re
from collections.abc import Iterator

from agreebase.ingest.languages.text import split_sentences
from agreebase.ingest.readers.source import Format, ReadOptions, Source, plain_name
from agreebase.records import Entry, Sentence

_START_OF_WORK = re.compile(
    r"\*+ ?START OF (THE|THIS) PROJECT GUTENBERG|\*END\*THE SMALL PRINT", re.IGNORECASE
)
_END_OF_WORK = re.compile(
    r"\*+ ?END OF (THE|THIS) PROJECT GUTENBERG|End of (the )?Project Gutenberg", re.IGNORECASE
)
_ENDS_SENTENCE = re.compile(r"[.!?…:][\s»\"”’')]*$")
_INVISIBLE = str.maketrans(dict.fromkeys("\u00ad\u200b\u2060_"))
_SPACED_ELISION = re.compile(
    r"(?<![\w'’‘])([cdjlmnst]|(?:lors|puis|quoi|quel|jus|pres)?qu|aujourd)"
    r"(?:\s+(’)\s*|(['’])\s+)(?=[aeiouyhàâéèêëîïôœæû])",
    re.IGNORECASE,
)
_BREAK_INSIDE_WORD = re.compile(r"\u00ad\n|(?<=\w[-'’])\n")
_WRAP_WIDTH = 130
_TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".xlsx", ".parquet")


def paragraphs(source: Source) -> Iterator[str]:
    """Yield the paragraphs of a work as they are written, each on one line."""
    if not _is_wrapped(source):
        yield from filter(None, _body(source))
        return
    for is_text, lines in itertools.groupby(_body(source), bool):
        if is_text:
            yield _BREAK_INSIDE_WORD.sub("", "\n".join(lines)).replace("\n", " ")


def is_named_as_table(source: Source) -> bool:
    """Return whether a file's ending says that it is no prose."""
    return plain_name(source.path).lower().endswith(_TABLE_ENDINGS)


def _recognises(source: Source) -> bool:
    """Take anything for prose that does not look like a table, JSON or markup."""
    if is_named_as_table(source):
        return False
    lines = [line.strip() for _, line in source.head]
    is_json_or_markup = lines[0].startswith(("{", "[{", "<")) or lines[0] == "["
    is_tsv = sum("\t" in line for line in lines) > len(lines) / 2
    has_csv_header = re.search(r"[^\W\d][,;][^\W\d]", lines[0])
    is_csv = has_csv_header and all(re.search("[,;]", line) for line in lines)
    return not (is_json_or_markup or is_tsv or is_csv)


def _read(source: Source, options: ReadOptions) -> Iterator[Entry]:
    """Yield sentences with no words, which the parser will find."""
    ordinal = 0
    for paragraph in paragraphs(source):
        for sentence in split_sentences(_tidied(paragraph, options.language), options.language):
            text = sentence.lstrip("—– ")
            if text:
                ordinal += 1
                yield Entry(ordinal, Sentence(str(ordinal), text, ()))


def _body(source: Source) -> Iterator[str]:
    """Yield the lines of the work itself, or of each work if several were joined."""
    opening = itertools.islice(source.lines(), 1000)
    starts = (number for number, line in opening if _START_OF_WORK.match(line.strip()))
    end_of_header = next(starts, 0)
    is_inside = True
    for number, line in source.lines():
        line = line.strip()
        if _START_OF_WORK.match(line):
            is_inside = True
            yield ""
        elif _END_OF_WORK.match(line):
            is_inside = False
            yield ""
        elif is_inside and number > end_of_header:
            yield line


def _is_wrapped(source: Source) -> bool:
    """Tell hard-wrapped text, which has few long lines, and many that stop in mid-sentence."""
    lines = list(itertools.islice(filter(None, _body(source)), 2000))
    n_broken = sum(
        not _ENDS_SENTENCE.search(line[-20:]) and following[0].islower()
        for line, following in itertools.pairwise(lines)
    )
    n_long = sum(len(line) > _WRAP_WIDTH for line in lines)
    return n_broken > len(lines) / 10 and n_long <= len(lines) / 50


def _tidied(paragraph: str, language: str | None) -> str:
    """Drop soft hyphens and the underscores of italics, mend dashes, and join French elisions."""
    text = paragraph.translate(_INVISIBLE).replace("--", "—")
    return _SPACED_ELISION.sub(r"\1\2\3", text) if language == "fr" else text


TEXT = Format(name="text", kind="prose", recognises=_recognises, read=_read)
