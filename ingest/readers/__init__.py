"""Readers turn a file into `Entry` records: its sentences, and the items that it states.

To add a reader, write one module in this folder, and list its `Format` in `FORMATS` below. Then
name it in the help of the option `format`, in `cli/add.py`. This one reads lines such as
`The keys are here. => The keys is here.`:

    def _recognises(source: Source) -> bool:
        return all(" => " in line for _, line in source.head)

    def _read(source: Source, options: ReadOptions) -> Iterator[Entry]:
        for ordinal, (line_number, line) in enumerate(source.filled_lines(), 1):
            source.refuse_long(line_number, line)
            good, arrow, bad = line.partition(" => ")
            if not arrow:
                raise source.error(line_number, "the line has no =>", code="no-arrow")
            item = Item(phenomenon=options.phenomenon, feature=options.feature)
            yield compared_pair(ordinal, str(ordinal), good, bad, item, options)

    ARROWS = Format(name="arrows", kind="items", recognises=_recognises, read=_read)

`Entry` and `Item` are in `agreebase.records`. A reader builds on these modules:

    source      `Source`, a file's lines however it was saved; `ReadOptions`; and `Format`
    rows        rows with named cells, from CSV, TSV or JSON Lines
    words       a text's words, and the text of some words
    typography  special spaces, and decimal commas
    tags        the tags that a column gives a sentence's words
    pairs       `compared_pair`, the item that a good and a bad sentence make

A benchmark that is a plain table of pairs needs no module, but only an entry in `benchmark_tables`.
A lab's usual header is an entry in `headers`, over the general reader `columns`.
Folders, archives and workbooks never reach a reader, since `containers` unpacks them first.
"""

from agreebase.diagnostics import Message, Option, Remedy
from agreebase.errors import AgreebaseError, InputError
from agreebase.ingest.readers import (
    agreement_table,
    benchmark_tables,
    benchmarks,
    columns,
    conllu,
    hints,
    linzen,
    prose,
    stimuli,
)
from agreebase.ingest.readers.rows import first_cells
from agreebase.ingest.readers.source import Format, Source, plain_name

FORMATS: dict[str, Format] = {
    listed.name: listed
    for listed in (
        conllu.CONLLU,
        *benchmark_tables.FORMATS,
        benchmarks.BLIMP,
        benchmarks.SYNTAXGYM,
        agreement_table.TABLE,
        benchmarks.CLAMS,
        linzen.LINZEN,
        columns.COLUMNS,
        columns.SENTENCES,
        stimuli.STIMULI,
        prose.TEXT,
    )
}
"""Every format, by its name. The first that recognises a file reads it, so list a new one before
any that is less particular. Prose takes nearly anything, and stays last."""


def choose_format(source: Source, name: str | None = None) -> Format:
    """Return the format of this name, or with no name the first that recognises the file."""
    if name:
        if name not in FORMATS:
            raise AgreebaseError(
                f"Unknown format {name!r}. There is: {', '.join(FORMATS)}.", code="unknown-format"
            )
        return FORMATS[name]
    for candidate in FORMATS.values():
        if candidate.recognises(source):
            return candidate
    raise _unrecognised(source)


def _unrecognised(source: Source) -> InputError:
    line_number, line = source.head[0]
    cells = first_cells(source)
    hint = Message("To read it as prose, use ", Option("format", "text"))
    if len(cells) > 1:
        listed = ", ".join(f"{number} {cell[:30]!r}" for number, cell in enumerate(cells[:40], 1))
        described = f"a table whose columns are {listed}"
        if prose.is_named_as_table(source):
            hint = hints.HOW_TO_NAME
        else:
            hint = Message(hints.HOW_TO_NAME, ". ", hint)
    else:
        described = f"a file that starts {line[:60]!r}"
        if plain_name(source.path).lower().endswith((".json", ".jsonl")):
            hint = Message("JSON is read as a table of records, by ", Option("columns"))
    return source.error(
        line_number,
        f"cannot tell the format of {described}",
        code="unrecognised-format",
        remedy=Remedy(hints.fitting_options(source) or hint),
    )
