"""The sentences of Linzen et al. (2016), as Gulordava et al. (2018) distribute them.

`NAME.text` has a tokenised sentence on each line. Line for line, `NAME.gold` has the verb's index
from 0, its correct form, its wrong form and the number of attractors. The two are pasted into one
file, which has one checksum and is read like any other.
"""

import itertools
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from agreebase.ingest.languages.spelling import match_case
from agreebase.ingest.readers.pairs import pair_entry, with_target
from agreebase.ingest.readers.source import Format, ReadOptions, Source, plain_name
from agreebase.ingest.readers.words import detokenise, same_text
from agreebase.records import Entry, Item

_GOLD_LINE = re.compile(r"\s*(\d{1,9})\s+(\S+)\s+(\S+)\s+(\d{1,9})\s*")
_PASTED_LINE = re.compile(r"(\d{1,9})\t(\S+)\t(\S+)\t(\d{1,9})\t([^\t]+) <eos>")
_OTHER_ENDING = {".text": ".gold", ".gold": ".text"}


def with_pairs_pasted(sources: Sequence[Source], scratch: Path) -> list[Source]:
    """Return the files, with one in place of each `.text` and its `.gold`.

    The partner of a file is among the others, or beside it on the disk.
    """
    by_path = {source.path: source for source in sources}
    kept = []
    for source in sources:
        partner = _partner(source, by_path)
        if partner is None:
            kept.append(source)
        elif _ending(source) == ".text":
            kept.append(_pasted(source, partner, scratch) if _is_gold(partner) else source)
        elif not _is_gold(source):
            kept.append(source)
        elif partner.path not in by_path:
            kept.append(_pasted(partner, source, scratch))
    return kept


def _ending(source: Source) -> str:
    return Path(plain_name(source.path)).suffix


def _partner(source: Source, by_path: dict[Path, Source]) -> Source | None:
    ending = _ending(source)
    if ending not in _OTHER_ENDING:
        return None
    stem, _, compression = source.path.name.rpartition(ending)
    path = source.path.with_name(stem + _OTHER_ENDING[ending] + compression)
    if path in by_path:
        return by_path[path]
    return Source(path) if path.is_file() else None


def _is_gold(source: Source) -> bool:
    return bool(source.head) and bool(_GOLD_LINE.fullmatch(source.head[0][1]))


def _pasted(text: Source, gold: Source, scratch: Path) -> Source:
    file = scratch / f"pasted-{uuid.uuid4().hex}"
    with file.open("w", encoding="utf-8", newline="\n") as pasted:
        for of_text, of_gold in itertools.zip_longest(text.filled_lines(), gold.filled_lines()):
            if of_text is None or of_gold is None:
                cause = f"it has not as many lines as {gold.path.name}"
                raise text.error(None, cause, code="unequal-files")
            match = _GOLD_LINE.fullmatch(of_gold[1])
            if not match:
                cause = "expected the verb's index, its two forms and the number of attractors"
                raise gold.error(of_gold[0], cause, code="bad-gold-line")
            words = " ".join(of_text[1].split()).removesuffix(" <eos>")
            pasted.write("\t".join([*match.groups(), f"{words} <eos>\n"]))
    return Source(text.path, "utf-8", file=file)


def _recognises(source: Source) -> bool:
    """Take half of a pair too, so that it is refused by name, and not parsed as prose."""
    lines = [line for _, line in source.head]
    is_text = _ending(source) == ".text" and all(line.rstrip().endswith("<eos>") for line in lines)
    is_gold = _ending(source) == ".gold" and _is_gold(source)
    return is_text or is_gold or all(map(_PASTED_LINE.fullmatch, lines))


def _read(source: Source, options: ReadOptions) -> Iterator[Entry]:
    for ordinal, (number, line) in enumerate(source.filled_lines(), 1):
        source.refuse_long(number, line)
        match = _PASTED_LINE.fullmatch(line)
        if not match:
            cause = "NAME.text and NAME.gold are read together, and must be in one folder"
            raise source.error(None, cause, code="half-of-a-pair")
        index, correct, wrong, n_attractors, text = match.groups()
        words = text.split()
        found = words[int(index)] if int(index) < len(words) else ""
        if not same_text(found.lower(), correct.lower()):
            cause = f"the word at index {index} is {found!r}, not the form {correct!r}"
            raise source.error(number, cause, code="misplaced-target")
        sentence = detokenise(str(ordinal), words, options.language)
        item = Item(phenomenon="subject-verb", feature="number", n_attractors=int(n_attractors))
        wrong = match_case(wrong.lower(), found)
        item = with_target(item, sentence, [int(index) + 1], wrong, options)
        yield pair_entry(ordinal, sentence, item, number)


LINZEN = Format(name="linzen", kind="items", recognises=_recognises, read=_read)
