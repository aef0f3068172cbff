"""The public benchmarks that need a reader of their own: BLiMP, CLAMS and SyntaxGym.

Those that are plain tables of pairs are in `benchmark_tables`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from agreebase.errors import readable
from agreebase.ingest.readers.pairs import (
    WHOLE_SENTENCES,
    compared_pair,
    pair_entry,
    with_target_at,
)
from agreebase.ingest.readers.rows import Row, has_rows, parse_json, read_rows, ud_value
from agreebase.ingest.readers.source import Format, ReadOptions, Source
from agreebase.ingest.readers.words import same_text, tokenise, with_written_spaces
from agreebase.records import Entry, Item


def paradigm_of(source: Source) -> str:
    """Return the name of a benchmark's paradigm, which is its file's name without any ending."""
    return readable(source.path.name).split(".")[0]


# BLiMP (Warstadt et al., 2020) is JSON Lines, with one pair on each line.


def _is_blimp_header(keys: Collection[str]) -> bool:
    return {"sentence_good", "sentence_bad", "uid"} <= set(keys)


def _is_blimp(source: Source) -> bool:
    return has_rows(source, _is_blimp_header)


def _read_blimp(source: Source, options: ReadOptions) -> Iterator[Entry]:
    rows = read_rows(source, _is_blimp_header, "sentence_good, sentence_bad and UID")
    for ordinal, row in enumerate(rows, 1):
        source_id = row.get("pairid") or str(ordinal)
        good = row.text("sentence_good")
        item = _blimp_item(row, options)
        # Without these fields, the word that differs is not the one that agrees, as in
        # "The student(s) perform."
        prefix = row.get("one_prefix_prefix")
        correct = row.get("one_prefix_word_good")
        wrong = row.get("one_prefix_word_bad")
        if (
            prefix
            and correct
            and wrong
            and _starts_with(good, f"{prefix} {correct}")
            and not same_text(correct, wrong)
        ):
            start = len(prefix) + 1
            span = (start, start + len(correct))
            sentence, item = with_target_at(item, source_id, good, span, wrong, options)
        else:
            sentence = tokenise(source_id, good, options.language)
        yield pair_entry(ordinal, sentence, item, row.line)


def _blimp_item(row: Row, options: ReadOptions) -> Item:
    bad = row.text("sentence_bad")
    term = row.get("linguistics_term") or ""
    feature = options.feature
    if "gender" in row.text("uid"):
        feature = "gender"
    elif term.endswith("agreement"):
        feature = "number"
    return Item(
        phenomenon=term.removesuffix("_agreement").replace("_", "-") or options.phenomenon,
        feature=feature,
        wrong_text=bad,
        extra=row.extra("sentence_good", "sentence_bad"),
    )


def _starts_with(text: str, start: str) -> bool:
    return same_text(text[: len(start)], start)


BLIMP = Format(name="blimp", kind="items", recognises=_is_blimp, read=_read_blimp)


# CLAMS (Mueller et al., 2020) has a `True` line, and then one `False` line or more.

_CLAMS_LINE = re.compile(
    r'\s*"?(?P<label>true|false)"?\s*[\t;,]\s*"?(?P<words>\S.*?)"?[\s;,]*', re.IGNORECASE
)
_ENGLISH_REFLEXIVE = re.compile(r"sel(f|ves)\b")


def _is_clams(source: Source) -> bool:
    n_matching = sum(bool(_CLAMS_LINE.fullmatch(line[:2000])) for _, line in source.head)
    return n_matching > len(source.head) / 2


def _read_clams(source: Source, options: ReadOptions) -> Iterator[Entry]:
    paradigm = paradigm_of(source)
    ordinal = 0
    good = None
    unpaired_line = None  # That of a True line which no False line has followed yet.
    for number, line in source.lines():
        if not line.strip(" \t;,"):
            continue
        source.refuse_long(number, line)
        match = _CLAMS_LINE.fullmatch(line)
        if not match or "\t" in match["words"]:
            cause = "expected True or False, a tab and a sentence"
            raise source.error(number, cause, code="bad-clams-line")
        text = with_written_spaces(match["words"], options.language)
        if match["label"].lower() == "true":
            if unpaired_line:
                break
            good = text
            unpaired_line = number
        elif good is None:
            cause = "a False line with no True line before it"
            raise source.error(number, cause, code="unpaired-sentence")
        else:
            ordinal += 1
            unpaired_line = None
            yield replace(_clams_entry(ordinal, paradigm, good, text, options), line=number)
    if unpaired_line:
        cause = "a True line with no False line after it"
        raise source.error(unpaired_line, cause, code="unpaired-sentence")


def _clams_entry(ordinal: int, paradigm: str, good: str, bad: str, options: ReadOptions) -> Entry:
    if _tests_polarity(paradigm, good, bad):
        item = Item(phenomenon=options.phenomenon or "npi", extra={"paradigm": paradigm})
        return compared_pair(ordinal, str(ordinal), good, bad, item, options, WHOLE_SENTENCES)
    is_anaphor = "reflexive" in paradigm or _ENGLISH_REFLEXIVE.search(good)
    phenomenon = options.phenomenon or ("anaphor" if is_anaphor else "subject-verb")
    item = Item(phenomenon=phenomenon, feature="number", extra={"paradigm": paradigm})
    return compared_pair(ordinal, str(ordinal), good, bad, item, options)


def _tests_polarity(paradigm: str, good: str, bad: str) -> bool:
    """Tell the English pairs that test what licenses *ever*, and so no agreement."""
    if "npi" in paradigm.lower().split("_"):
        return True
    good_words = set(re.findall(r"\w+", good.lower()))
    bad_words = set(re.findall(r"\w+", bad.lower()))
    return "ever" in good_words and bool({"no", "few"} & (good_words ^ bad_words))


CLAMS = Format(name="clams", kind="items", recognises=_is_clams, read=_read_clams)


# A suite of SyntaxGym (Hu et al., 2020) is one JSON object. We read those whose predictions compare
# one region under two conditions.

_COMPARISON = re.compile(r"\((\d+);%([\w-]+)%\)\s*([<>])\s*\(\1;%([\w-]+)%\)")


class _Comparison(NamedTuple):
    """A region, with its less and its more surprising condition."""

    region: int
    good: str
    bad: str


def _is_syntaxgym(source: Source) -> bool:
    start = "".join(line for _, line in source.head).lstrip()
    return start.startswith("{") and ('"region_meta"' in start or '"condition_name"' in start)


def _read_syntaxgym(source: Source, options: ReadOptions) -> Iterator[Entry]:
    suite = parse_json(source, 1, "\n".join(line for _, line in source.lines()))
    try:
        comparisons = _comparisons(source, suite)
        ordinal = 0
        for suite_item in suite["items"]:
            for comparison, predictions in comparisons.items():
                ordinal += 1
                extra = {"suite": suite["meta"]["name"], "predictions": " ".join(predictions)}
                yield _syntaxgym_entry(source, ordinal, suite_item, comparison, extra, options)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        cause = f"not a whole SyntaxGym suite ({type(error).__name__}: {error})"
        raise source.error(None, cause, code="incomplete-suite") from None


def _comparisons(source: Source, suite: dict[str, Any]) -> dict[_Comparison, list[str]]:
    """Return each comparison, with the numbers of the predictions that it is part of."""
    name = suite["meta"]["name"]
    metric = suite["meta"].get("metric", "sum")
    if metric != "sum":
        cause = f"the suite {name} takes the {metric} of a region's surprisals, and not their sum"
        raise source.error(None, cause, code="unsupported-metric")
    comparisons = defaultdict(list)
    for number, prediction in enumerate(suite["predictions"], 1):
        formula = prediction["formula"]
        terms = _COMPARISON.findall(formula)
        rest = _COMPARISON.sub("", formula).strip("[]()& \n")
        if rest or not terms:
            cause = f"in the suite {name}, the formula {formula!r} is not a set of minimal pairs"
            raise source.error(None, cause, code="unsupported-formula")
        for region, left, sign, right in dict.fromkeys(terms):
            if sign == "<":
                comparison = _Comparison(int(region), good=left, bad=right)
            else:
                comparison = _Comparison(int(region), good=right, bad=left)
            comparisons[comparison].append(str(number))
    return comparisons


def _syntaxgym_entry(
    source: Source,
    ordinal: int,
    suite_item: dict[str, Any],
    comparison: _Comparison,
    extra: dict[str, str],
    options: ReadOptions,
) -> Entry:
    region, good, bad = comparison
    source_id = str(suite_item["item_number"])
    regions_of = {given["condition_name"]: given["regions"] for given in suite_item["conditions"]}

    def text_of(condition: str, first: int = 0, last: float = math.inf) -> str:
        """Return the text of a condition, from one of its regions to another."""
        words = []
        for given in regions_of[condition]:
            if first <= given["region_number"] <= last:
                words += given["content"].split()
        tokenised = " ".join(words)
        source.refuse_long(None, tokenised)
        return with_written_spaces(tokenised, options.language)

    if not same_text(text_of(good, last=region - 1), text_of(bad, last=region - 1)):
        raise source.error(
            None,
            f"in the suite {extra['suite']}, item {source_id}: "
            f"{good} and {bad} differ before region {region}",
            code="different-prefixes",
        )
    tests_number = extra["suite"].startswith("number")
    item = Item(
        phenomenon="subject-verb" if tests_number else options.phenomenon,
        feature="number" if tests_number else options.feature,
        value=ud_value(good.rpartition("_")[2]),
        wrong_text=text_of(bad),
        extra=extra | {"condition_name": good, "wrong_condition_name": bad},
    )
    end = len(text_of(good, last=region))
    start = end - len(text_of(good, region, region))
    wrong_form = text_of(bad, region, region)
    sentence, item = with_target_at(
        item, source_id, text_of(good), (start, end), wrong_form, options
    )
    return pair_entry(ordinal, sentence, item)


SYNTAXGYM = Format(name="syntaxgym", kind="items", recognises=_is_syntaxgym, read=_read_syntaxgym)
