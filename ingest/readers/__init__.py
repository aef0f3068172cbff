"""Files to sentences: one module for each format."""

from agreebase.errors import AgreebaseError
from agreebase.ingest.readers import agreement_table, blimp, clams, conllu, prose, stimuli, syntaxgym
from agreebase.ingest.readers.base import Format
from agreebase.ingest.readers.source import Source

FORMATS: dict[str, Format] = {
    module.FORMAT.name: module.FORMAT for module in (conllu, blimp, syntaxgym, agreement_table, clams, stimuli, prose)
}
"""In the order in which they are tried."""

_OTHER_NAMES = {"csv": "stimuli", "tsv": "stimuli", "jsonl": "stimuli", "gulordava": "table", "txt": "text"}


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
    raise source.error(
        number,
        f"cannot tell the format of a file that starts {line[:60]!r}. A table of stimuli needs the columns "
        "good and bad, or sentence. To read it as prose, use --format text",
    )
