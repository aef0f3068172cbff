"""Public benchmarks that are plain tables of pairs: the names of their columns, and what their rows say."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from agreebase.errors import readable
from agreebase.ingest.languages import contrast_value
from agreebase.ingest.readers.base import Format, Request
from agreebase.ingest.readers.columns import Layout
from agreebase.ingest.readers.pairs import same, with_items
from agreebase.ingest.readers.rows import (
    Row,
    first_cells,
    has_rows,
    read_rows,
    rows_without_header,
    ud_value,
)
from agreebase.ingest.readers.sentences import with_region
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.words import between_spaces, detokenise
from agreebase.records import Entry, Item

_FEATURE = re.compile("number|gender|person|case")


def _with_header(name: str, layout: Layout, *others: str) -> Format:
    """A benchmark that is told by the columns of its roles, and by `others`."""
    needed = {*(column for role, column in layout.roles.items() if role != "id"), *others}

    def is_header(keys: Collection[str]) -> bool:
        # Where the columns are named by digits, a row of any other table might hold those too.
        return needed <= set(keys) and (not "".join(needed).isdigit() or "".join(keys).isdigit())

    def read(source: Source, request: Request) -> Iterator[Entry]:
        return layout.entries(read_rows(source, is_header, ", ".join(sorted(needed))), request)

    return Format(
        name,
        "items",
        lambda source: has_rows(source, is_header),
        read,
        layout.roles.get("label", ""),
    )


def _kind(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).removesuffix("-agreement")


def _feature(paradigm: str) -> str | None:
    """Paradigms that are not about agreement may have such a word too."""
    return match[0] if "agreement" in paradigm and (match := _FEATURE.search(paradigm)) else None


def _rublimp(row: Row) -> Item:
    """It does not say where the controller is, and that often comes last."""
    return Item(
        phenomenon=_kind(row.text("phenomenon")),
        feature=_feature(row.text("pid")),
        needs_suffix=True,
    )


def _multiblimp(row: Row) -> Item:
    """Its phenomena are such as SV-#, subject and verb in number; its orders, SV and VS."""
    kind, _, feature = row.text("phenomenon").partition("-")
    value, wrong = (
        ud_value(text := row.get(f"{un}grammatical_feature") or "") or text or None
        for un in ("", "un")
    )
    follows = not row.text("wo").startswith("S")
    listed = row.get("incongruent_attractors")
    return Item(
        phenomenon={"SV": "subject-verb", "SP": "subject-participle"}.get(kind, kind),
        feature={"#": "number", "G": "gender", "P": "person"}.get(feature),
        value=value,
        wrong_value=wrong,
        needs_suffix=follows,
        # Its own count has words of any part of speech.
        n_attractors=len(re.findall("'upos': '(?:NOUN|PROPN)'", listed)) if listed else None,
    )


def _with_subject(entry: Entry, row: Row) -> Entry:
    """Its positions count a treebank's words, so the subject is looked for where they put it."""
    subject, distance = row.get("child") or "", row.get("distance") or ""

    def located(item: Item) -> Item:
        if not (target := item.target_position) or not re.fullmatch(r"-?\d+", distance):
            return item
        side = (
            entry.sentence.tokens[target:]
            if item.needs_suffix
            else entry.sentence.tokens[: target - 1]
        )
        found = [word.position for word in side if same(word.form, subject)]
        return replace(
            item,
            controller_position=min(
                found, key=lambda at: abs(target - at - int(distance)), default=None
            ),
        )

    return with_items(entry, located)


def _chinese(phenomenon: str, paradigm: str) -> Callable[[Row], Item]:
    """Only an anaphor is sure to follow what it agrees with: a classifier comes before its noun."""

    def describe(row: Row) -> Item:
        kind = _kind(row.text(phenomenon))
        extra = {"paradigm": row.text(paradigm)}
        return Item(
            phenomenon=kind,
            feature=_feature(extra["paradigm"]),
            needs_suffix=kind != "anaphor",
            extra=extra,
        )

    return describe


def _changes_pronoun(row: Row) -> bool:
    """ZhoBLiMP's anaphors mostly keep the pronoun, and change the subject."""
    before = [row.text(key).rpartition("自己")[0] for key in ("sentence_good", "sentence_bad")]
    return row.text("phenomenon") != "anaphor" or before[0][-1:] != before[1][-1:]


def _lakretz(row: Row) -> Item:
    """A condition is the numbers of the sentence's nouns, such as singular_plural."""
    subject, *others = map(ud_value, row.text("condition").split("_"))
    n_attractors = sum(other != subject for other in others) if subject and all(others) else None
    return Item(
        phenomenon="subject-verb", feature="number", value=subject, n_attractors=n_attractors
    )


def _of_inner_verb(entry: Entry, _row: Row) -> Entry:
    """In a nested task, the verb's subject need not be the first noun."""

    def checked(item: Item) -> Item:
        shown = contrast_value(
            "en", item.phenomenon, item.correct_form or "-", item.wrong_form or "-"
        )
        return (
            replace(item, value=shown[1], n_attractors=None)
            if shown and shown[1] != item.value
            else item
        )

    return with_items(entry, checked)


def _is_lakretz(source: Source) -> bool:
    cells = first_cells(source)
    return (
        len(cells) == 4
        and cells[2] in ("correct", "wrong")
        and bool(re.fullmatch(r"id\d+", cells[3]))
    )


def _read_lakretz(source: Source, request: Request) -> Iterator[Entry]:
    layout = Layout(
        {"sentence": "sentence", "label": "label", "pair": "id"}, _lakretz, finish=_of_inner_verb
    )
    return layout.entries(
        rows_without_header(source, ["sentence", "condition", "label", "id"]), request
    )


def _lines(name: str, labels: tuple[str, str], layout: Layout) -> Format:
    """Bare lines, two a pair. Nothing in them shows which is the good one, so they are never recognised."""

    def rows(source: Source) -> Iterator[Row]:
        filled = (
            (number, " ".join(line.split())) for number, line in source.lines() if line.strip()
        )
        for (number, line), label in zip(filled, itertools.cycle(labels)):
            yield Row(
                source,
                number,
                {"sentence": line, "label": label},
                {"sentence": "sentence", "label": "label"},
            )

    return Format(
        name,
        "items",
        lambda _: False,
        lambda source, request: layout.entries(rows(source), request),
    )


def _zorro(row: Row) -> Item:
    """A file's name is such as agreement_subject_verb-across_relative_clause."""
    paradigm = readable(row.source.path.name).split(".")[0]
    kind, has_both_parts, _ = paradigm.partition("-")
    is_number = kind.startswith("agreement_")
    phenomenon = _kind(kind.removeprefix("agreement_")) if has_both_parts else None
    return Item(
        phenomenon=phenomenon, feature="number" if is_number else None, extra={"paradigm": paradigm}
    )


def _sap(row: Row) -> Item:
    value = ud_value(row.text("main_clause_subject_number"))
    return Item(phenomenon="subject-verb", feature="number", value=value)


def _as_sap_counts(entry: Entry, row: Row) -> Entry:
    """Its words are what lies between spaces, and its region is the verb."""
    sentence = between_spaces(entry.sentence.source_id, entry.sentence.text)
    return replace(entry, sentence=with_region(sentence, row, "disambposition"))


def _never(_row: Row) -> bool:
    return False


_BARE = {"sentence": "sentence", "label": "label"}
_RUBLIMP = Layout(
    {"good": "source_sentence", "bad": "target_sentence", "target": "source_word", "id": "id"},
    _rublimp,
)
_MULTIBLIMP = Layout(
    {"good": "sen", "bad": "wrong_sen", "target": "head"}, _multiblimp, finish=_with_subject
)
_CLIMP = Layout({"sentence": "2", "label": "3"}, _chinese("0", "1"))
_ZHOBLIMP = Layout(
    {"good": "sentence_good", "bad": "sentence_bad", "id": "pairid"},
    _chinese("phenomenon", "uid"),
    has_target=_changes_pronoun,
)
_SAP = Layout(
    {"sentence": "sentence", "label": "condition", "pair": "item"},
    _sap,
    lambda text: text.replace("\\'", "'"),
    _as_sap_counts,
    _never,
)
_ZORRO = Layout(
    _BARE, _zorro, lambda text: detokenise("", text.split(), "en").text, has_target=_never
)

FORMATS = [
    _with_header("rublimp", _RUBLIMP, "pid", "phenomenon"),
    _with_header("multiblimp", _MULTIBLIMP, "phenomenon", "wo"),
    _with_header("climp", _CLIMP, "0", "1"),
    _with_header("zhoblimp", _ZHOBLIMP, "uid", "phenomenon"),
    _with_header("sap", _SAP, "disambposition", "main_clause_subject_number"),
    Format("lakretz", "items", _is_lakretz, _read_lakretz),
    _lines("zorro", ("bad", "good"), _ZORRO),
    _lines("lines", ("good", "bad"), Layout(_BARE)),
]
