"""CLAMS (Mueller et al., 2020): a `True` line, then one `False` line or more."""

import re
from collections.abc import Iterator
from dataclasses import replace

from agreebase.errors import readable
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.pairs import compared_pair
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.words import detokenise
from agreebase.records import Entry, Item

_LINE = re.compile(r'\s*"?(true|false)"?\s*[\t;,]\s*"?(\S.*?)"?[\s;,]*', re.IGNORECASE)
_ENGLISH_REFLEXIVE = re.compile(r"sel(f|ves)\b")


def _recognises(source: Source) -> bool:
    return sum(bool(_LINE.fullmatch(line[:2000])) for _, line in source.head) > len(source.head) / 2


def _phenomenon(paradigm: str, good: str, bad: str) -> str:
    """Some English files test what licenses *ever*, a negative polarity item, and not an agreement."""
    words, others = (set(re.findall(r"\w+", text.lower())) for text in (good, bad))
    if "npi" in paradigm.lower().split("_") or (
        "ever" in words and {"no", "few"} & (words ^ others)
    ):
        return "npi"
    return (
        "anaphor" if "reflexive" in paradigm or _ENGLISH_REFLEXIVE.search(good) else "subject-verb"
    )


def _read(source: Source, request: Request) -> Iterator[Entry]:
    good, unpaired, ordinal = None, None, 0
    paradigm = readable(source.path.name).split(".")[0]
    for number, line in source.lines():
        if not line.strip(" \t;,"):
            continue
        source.refuse_long(number, line)
        if not (match := _LINE.fullmatch(line)) or "\t" in match[2]:
            raise source.error(number, "expected True or False, a tab and a sentence")
        text = detokenise("", match[2].split(), request.language).text
        if match[1].lower() == "true":
            if unpaired:
                break
            good, unpaired = text, number
        elif good is None:
            raise source.error(number, "a False line with no True line before it")
        else:
            ordinal, unpaired = ordinal + 1, None
            kind = _phenomenon(paradigm, good, text)
            feature, target = (None, "") if kind == "npi" else ("number", None)
            item = Item(
                phenomenon=request.phenomenon or kind, feature=feature, extra={"paradigm": paradigm}
            )
            yield replace(
                compared_pair(ordinal, str(ordinal), good, text, item, request, target), line=number
            )
    if unpaired:
        raise source.error(unpaired, "a True line with no False line after it")


FORMAT = Format("clams", "items", _recognises, _read)
