"""SyntaxGym suites (Hu et al., 2020) whose predictions compare one region under two conditions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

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
        comparisons = _comparisons(source, suite)
        pairs = ((item, comparison) for item in suite["items"] for comparison in comparisons)
        for ordinal, (item, comparison) in enumerate(pairs, 1):
            extra = {
                "suite": suite["meta"]["name"],
                "predictions": " ".join(comparisons[comparison]),
            }
            yield _entry(source, ordinal, extra, item, comparison, request)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise source.error(
            None, f"not a whole SyntaxGym suite ({type(error).__name__}: {error})"
        ) from None


class _Comparison(NamedTuple):
    """A region, with its less and its more surprising condition."""

    region: int
    good: str
    bad: str


def _comparisons(source: Source, suite: dict[str, Any]) -> dict[_Comparison, list[str]]:
    """Each, with the numbers of the predictions that it is part of."""
    name, found = suite["meta"]["name"], defaultdict(list)
    if (metric := suite["meta"].get("metric", "sum")) != "sum":
        raise source.error(
            None, f"the suite {name} takes the {metric} of a region's surprisals, and not their sum"
        )
    for number, prediction in enumerate(suite["predictions"], 1):
        if not _COMPARISON.search(formula := prediction["formula"]) or _COMPARISON.sub(
            "", formula
        ).strip("[]()& \n"):
            raise source.error(
                None, f"in the suite {name}, the formula {formula!r} is not a set of minimal pairs"
            )
        for region, left, sign, right in dict.fromkeys(_COMPARISON.findall(formula)):
            found[
                _Comparison(int(region), *((left, right) if sign == "<" else (right, left)))
            ].append(str(number))
    return found


def _entry(
    source: Source,
    ordinal: int,
    extra: dict[str, str],
    item: dict[str, Any],
    comparison: _Comparison,
    request: Request,
) -> Entry:
    (region, good, bad), suite = comparison, extra["suite"]
    conditions = {
        condition["condition_name"]: condition["regions"] for condition in item["conditions"]
    }

    def text(name: str, first: int = 0, last: int = 10**9) -> str:
        parts = [part for part in conditions[name] if first <= part["region_number"] <= last]
        words = [word for part in parts for word in part["content"].split()]
        source.refuse_long(None, " ".join(words))
        return detokenise("", words, request.language).text

    if not same(text(good, last=region - 1), text(bad, last=region - 1)):
        place = f"in the suite {suite}, item {item['item_number']}"
        raise source.error(None, f"{place}: {good} and {bad} differ before region {region}")
    end = len(text(good, last=region))
    start = end - len(text(good, region, region))
    sentence, first, last = named_target(str(item["item_number"]), text(good), start, end, request)
    is_number = suite.startswith("number")
    found = Item(
        phenomenon="subject-verb" if is_number else request.phenomenon,
        feature="number" if is_number else request.feature,
        value=ud_value(good.rpartition("_")[2]),
        wrong_text=text(bad),
        extra=extra | {"condition_name": good, "wrong_condition_name": bad},
    )
    return pair_entry(
        ordinal,
        sentence,
        with_target(found, sentence, first, last, text(bad, region, region), request),
    )


FORMAT = Format("syntaxgym", "items", _recognises, _read)
