"""Files to sentences: one module for each format."""

from agreebase.errors import AgreebaseError
from agreebase.ingest.readers import (
    agreement_table,
    benchmarks,
    blimp,
    clams,
    columns,
    conllu,
    prose,
    sentences,
    stimuli,
    syntaxgym,
)
from agreebase.ingest.readers.base import Format
from agreebase.ingest.readers.rows import first_cells
from agreebase.ingest.readers.source import Source

_GENERAL = (blimp, syntaxgym, agreement_table, clams, stimuli, columns, sentences, prose)
FORMATS: dict[str, Format] = {
    own.name: own
    for own in (conllu.FORMAT, *benchmarks.FORMATS, *(module.FORMAT for module in _GENERAL))
}
"""In the order in which they are tried."""

_OTHER_NAMES = {
    "csv": "stimuli",
    "tsv": "stimuli",
    "jsonl": "stimuli",
    "gulordava": "table",
    "txt": "text",
}


def choose_format(source: Source, name: str | None = None) -> Format:
    """The named format, or else the one that the content shows."""
    if name:
        if (found := FORMATS.get(_OTHER_NAMES.get(name, name))) is None:
            raise AgreebaseError(f"Unknown format {name!r}. There is: {', '.join(FORMATS)}.")
        return found
    for candidate in FORMATS.values():
        if candidate.recognises(source):
            return candidate
    number, line = source.head[0]
    cells = first_cells(source)
    listed = ", ".join(f"{place} {cell[:30]!r}" for place, cell in enumerate(cells[:40], 1))
    start = f"a table whose columns are {listed}. {columns.HOW_TO_NAME}" if len(cells) > 1 else None
    start = start or f"a file that starts {line[:60]!r}"
    raise source.error(
        number, f"cannot tell the format of {start}. To read it as prose, use --format text"
    )
