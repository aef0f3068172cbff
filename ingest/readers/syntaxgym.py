"""SyntaxGym suites (Hu et al., 2020) whose predictions compare one region under two conditions."""

import re
from collections.abc import Iterator
from typing import Any

from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.pairs import named_target, pair_entry, same, with_target
from agreebase.ingest.readers.rows import parse_json, ud_value
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.words import detokenise
from agreebase.records import Entry, Item

_COMPARISON = re.compile(r"\((\d+);%([\w-]+)%\)\s*([<>])\s*\(\1;%([\w-]+)%\)")


def _recognises(source: Source) -> bool:
    start = "".join(line for _, line in source.head).lstrip()
    return start.startswith("{") and ('"region_meta"' in start or '"condition_name"' in start)


def _read(source: Source, request: Request) -> Iterator[Entry]:
    suite = parse_json(source, 1, "\n".join(line for _, line in source.lines()))
    try:
        comparisons = list(_comparisons(source, suite))
        pairs = ((item, *comparison) for item in suite["items"] for comparison in comparisons)
        for ordinal, (item, region, good, bad) in enumerate(pairs, 1):
            yield _entry(source, ordinal, suite["meta"]["name"], item, region, good, bad, request)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise source.error(None, f"not a whole SyntaxGym suite ({type(error).__name__}: {error})") from None


def _comparisons(source: Source, suite: dict[str, Any]) -> Iterator[tuple[int, str, str]]:
    """Each region, with its less and its more surprising condition."""
    for prediction in suite["predictions"]:
        if _COMPARISON.sub("", prediction["formula"]).strip("[]()& "):
            raise source.error(None, f"the formula {prediction['formula']!r} is not a set of minimal pairs")
        for region, left, sign, right in _COMPARISON.findall(prediction["formula"]):
            yield (int(region), left, right) if sign == "<" else (int(region), right, left)


def _entry(
    source: Source, ordinal: int, suite: str, item: dict[str, Any], region: int, good: str, bad: str, request: Request
) -> Entry:
    conditions = {condition["condition_name"]: condition["regions"] for condition in item["conditions"]}

    def text(name: str, first: int = 0, last: int = 10**9) -> str:
        parts = [part for part in conditions[name] if first <= part["region_number"] <= last]
        words = [word for part in parts for word in part["content"].split()]
        source.refuse_long(None, " ".join(words))
        return detokenise("", words, request.language).text

    if not same(text(good, last=region - 1), text(bad, last=region - 1)):
        raise source.error(None, f"item {item['item_number']}: {good} and {bad} differ before region {region}")
    end = len(text(good, last=region))
    start = end - len(text(good, region, region))
    sentence, first, last = named_target(str(item["item_number"]), text(good), start, end, request)
    is_number = suite.startswith("number")
    found = Item(
        phenomenon="subject-verb" if is_number else request.phenomenon,
        feature="number" if is_number else request.feature,
        value=ud_value(good.rpartition("_")[2]),
        wrong_text=text(bad),
        extra={"suite": suite, "condition_name": good, "wrong_condition_name": bad},
    )
    return pair_entry(ordinal, sentence, with_target(found, sentence, first, last, text(bad, region, region), request))


FORMAT = Format("syntaxgym", "items", _recognises, _read)
