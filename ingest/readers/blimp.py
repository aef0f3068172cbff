"""BLiMP (Warstadt et al., 2020): JSON Lines, one pair a line."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.pairs import named_target, pair_entry, same, with_target
from agreebase.ingest.readers.rows import has_rows, read_rows
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.words import tokenise
from agreebase.records import Entry, Item


def _is_header(keys: Collection[str]) -> bool:
    return {"sentence_good", "sentence_bad", "uid"} <= set(keys)


def _read(source: Source, request: Request) -> Iterator[Entry]:
    for ordinal, row in enumerate(
        read_rows(source, _is_header, "sentence_good, sentence_bad and UID"), 1
    ):
        good, bad, source_id = (
            row.text("sentence_good"),
            row.text("sentence_bad"),
            row.get("pairid") or str(ordinal),
        )
        term = row.get("linguistics_term") or ""
        feature = (
            "gender"
            if "gender" in row.text("uid")
            else "number"
            if term.endswith("agreement")
            else None
        )
        item = Item(
            phenomenon=term.removesuffix("_agreement").replace("_", "-") or request.phenomenon,
            feature=feature or request.feature,
            wrong_text=bad,
            extra=row.extra("sentence_good", "sentence_bad"),
        )
        # Without these fields, the word that differs is not the one that agrees: "The student(s) perform."
        prefix, correct, wrong = (
            row.get(f"one_prefix_{name}") for name in ("prefix", "word_good", "word_bad")
        )
        if (
            prefix
            and correct
            and wrong
            and _starts_with(good, f"{prefix} {correct}")
            and not same(correct, wrong)
        ):
            start = len(prefix) + 1
            sentence, first, last = named_target(
                source_id, good, start, start + len(correct), request
            )
            item = with_target(item, sentence, first, last, wrong, request)
        else:
            sentence = tokenise(source_id, good, request.language)
        yield replace(pair_entry(ordinal, sentence, item), line=row.line)


def _starts_with(text: str, start: str) -> bool:
    return same(text[: len(start)], start)


FORMAT = Format("blimp", "items", lambda source: has_rows(source, _is_header), _read)
