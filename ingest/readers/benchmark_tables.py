"""The public benchmarks that are plain tables of pairs.

Each is a `Layout`, which names its columns and says what its rows state. To add one, write its
layout and list it in `FORMATS`, at the end.
"""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from agreebase.ingest.languages.rules import value_of_pair
from agreebase.ingest.readers.benchmarks import paradigm_of
from agreebase.ingest.readers.layout import Layout
from agreebase.ingest.readers.pairs import with_items
from agreebase.ingest.readers.rows import (
    Row,
    first_cells,
    has_rows,
    lines_as_rows,
    read_rows,
    rows_without_header,
    ud_value,
)
from agreebase.ingest.readers.single_sentences import with_region
from agreebase.ingest.readers.source import Format, ReadOptions, Source
from agreebase.ingest.readers.words import same_text, split_at_spaces, with_written_spaces
from agreebase.records import Entry, Item


def _table_format(name: str, layout: Layout, *other_columns: str) -> Format:
    """Return the format of a table that is told by the columns of its roles, and some others."""
    needed = {column for role, column in layout.roles.items() if role != "id"}
    needed.update(other_columns)

    def is_header(keys: Collection[str]) -> bool:
        # Where the columns are named by digits, a row of any other table might hold those too.
        if "".join(needed).isdigit() and not "".join(keys).isdigit():
            return False
        return needed <= set(keys)

    def read(source: Source, options: ReadOptions) -> Iterator[Entry]:
        return layout.entries(read_rows(source, is_header, ", ".join(sorted(needed))), options)

    return Format(
        name=name,
        kind="items",
        recognises=lambda source: has_rows(source, is_header),
        read=read,
        label_column=layout.roles.get("label", ""),
    )


def _lines_format(name: str, layout: Layout, labels: tuple[str, str]) -> Format:
    """Return the format of bare lines, two for each pair, that take these labels in turn.

    Nothing in them shows which is the good one, so they are never recognised.
    """

    def read(source: Source, options: ReadOptions) -> Iterator[Entry]:
        rows = (
            replace(row, cells=row.cells | {"label": label})
            for row, label in zip(lines_as_rows(source), itertools.cycle(labels))
        )
        return layout.entries(rows, options)

    return Format(name=name, kind="items", read=read)


def _phenomenon_named(name: str) -> str:
    """Return a benchmark's name for a phenomenon in our spelling, such as `noun-phrase`."""
    return re.sub(r"[\W_]+", "-", name.lower()).removesuffix("-agreement")


def _feature_named(paradigm: str) -> str | None:
    # Paradigms that are not about agreement may have such a word too.
    if "agreement" not in paradigm:
        return None
    match = re.search("number|gender|person|case", paradigm)
    return match[0] if match else None


# RuBLiMP


def _describe_rublimp(row: Row) -> Item:
    return Item(
        phenomenon=_phenomenon_named(row.text("phenomenon")),
        feature=_feature_named(row.text("pid")),
        needs_suffix=True,  # It does not say where the controller is, and that often comes last.
    )


_RUBLIMP = Layout(
    {"good": "source_sentence", "bad": "target_sentence", "target": "source_word", "id": "id"},
    describe=_describe_rublimp,
)


# MultiBLiMP


def _describe_multiblimp(row: Row) -> Item:
    """Read a phenomenon such as SV-#, for subject and verb in number, and an order such as VS."""
    words, _, feature = row.text("phenomenon").partition("-")
    # Its own count of attractors has words of any part of speech.
    attractors = row.get("incongruent_attractors")
    n_attractors = len(re.findall("'upos': '(?:NOUN|PROPN)'", attractors)) if attractors else None
    return Item(
        phenomenon={"SV": "subject-verb", "SP": "subject-participle"}.get(words, words),
        feature={"#": "number", "G": "gender", "P": "person"}.get(feature),
        value=_any_value(row, "grammatical_feature"),
        wrong_value=_any_value(row, "ungrammatical_feature"),
        needs_suffix=not row.text("wo").startswith("S"),
        n_attractors=n_attractors,
    )


def _any_value(row: Row, key: str) -> str | None:
    """Return a number or a gender in our spelling, and any other value as it is written."""
    text = row.get(key)
    return ud_value(text or "") or text


def _with_subject(entry: Entry, row: Row) -> Entry:
    """Find the subject nearest to its stated distance, which counts a treebank's words."""
    subject = row.get("child") or ""
    distance = row.get("distance") or ""

    def with_controller(item: Item) -> Item:
        target = item.target_position
        if not target or not re.fullmatch(r"-?\d+", distance):
            return item
        words = entry.sentence.tokens
        side = words[target:] if item.needs_suffix else words[: target - 1]
        candidates = [word.position for word in side if same_text(word.form, subject)]
        nearest = min(
            candidates, key=lambda position: abs(target - position - int(distance)), default=None
        )
        return replace(item, controller_position=nearest)

    return with_items(entry, with_controller)


_MULTIBLIMP = Layout(
    {"good": "sen", "bad": "wrong_sen", "target": "head"},
    describe=_describe_multiblimp,
    finish=_with_subject,
)


# CLiMP and ZhoBLiMP


def _describe_chinese(named_phenomenon: str, paradigm: str) -> Item:
    phenomenon = _phenomenon_named(named_phenomenon)
    return Item(
        phenomenon=phenomenon,
        feature=_feature_named(paradigm),
        # Only an anaphor is sure to follow what it agrees with: a classifier precedes its noun.
        needs_suffix=phenomenon != "anaphor",
        extra={"paradigm": paradigm},
    )


def _zhoblimp_has_target(row: Row) -> bool:
    """Tell the anaphors that change their pronoun, since most keep it and change the subject."""
    before_good = row.text("sentence_good").rpartition("自己")[0]
    before_bad = row.text("sentence_bad").rpartition("自己")[0]
    return row.text("phenomenon") != "anaphor" or before_good[-1:] != before_bad[-1:]


_CLIMP = Layout(
    {"sentence": "2", "label": "3"},
    describe=lambda row: _describe_chinese(row.text("0"), row.text("1")),
)
_ZHOBLIMP = Layout(
    {"good": "sentence_good", "bad": "sentence_bad", "id": "pairid"},
    describe=lambda row: _describe_chinese(row.text("phenomenon"), row.text("uid")),
    has_target=_zhoblimp_has_target,
)


# The Syntactic Ambiguity Processing (SAP) benchmark


def _describe_sap(row: Row) -> Item:
    value = ud_value(row.text("main_clause_subject_number"))
    return Item(phenomenon="subject-verb", feature="number", value=value)


def _with_sap_words(entry: Entry, row: Row) -> Entry:
    """Take as words what lies between spaces, as SAP does, with the verb as the region."""
    sentence = split_at_spaces(entry.sentence.source_id, entry.sentence.text)
    return replace(entry, sentence=with_region(sentence, row, "disambposition"))


_SAP = Layout(
    {"sentence": "sentence", "label": "condition", "pair": "item"},
    describe=_describe_sap,
    tidy=lambda text: text.replace("\\'", "'"),
    finish=_with_sap_words,
    has_target=lambda _row: False,
)


# The tasks of Lakretz et al., which have no header


def _describe_lakretz(row: Row) -> Item:
    """Read a condition, which is the numbers of the sentence's nouns, such as singular_plural."""
    subject, *others = map(ud_value, row.text("condition").split("_"))
    n_attractors = sum(other != subject for other in others) if subject and all(others) else None
    return Item(
        phenomenon="subject-verb", feature="number", value=subject, n_attractors=n_attractors
    )


def _with_value_of_verb(item: Item) -> Item:
    """Trust the verb's forms, since in a nested task its subject need not be the first noun."""
    shown = value_of_pair("en", item.phenomenon, item.correct_form or "-", item.wrong_form or "-")
    if shown and shown[1] != item.value:
        return replace(item, value=shown[1], n_attractors=None)
    return item


_LAKRETZ = Layout(
    {"sentence": "sentence", "label": "label", "pair": "id"},
    describe=_describe_lakretz,
    finish=lambda entry, _row: with_items(entry, _with_value_of_verb),
)


def _is_lakretz(source: Source) -> bool:
    cells = first_cells(source)
    if len(cells) != 4:
        return False
    _, _, label, pair_id = cells
    return label in ("correct", "wrong") and bool(re.fullmatch(r"id\d+", pair_id))


def _read_lakretz(source: Source, options: ReadOptions) -> Iterator[Entry]:
    rows = rows_without_header(source, ["sentence", "condition", "label", "id"])
    return _LAKRETZ.entries(rows, options)


# Zorro, and any other bare lines


def _describe_zorro(row: Row) -> Item:
    """Read a file's name, such as agreement_subject_verb-across_relative_clause."""
    paradigm = paradigm_of(row.source)
    kind, hyphen, _ = paradigm.partition("-")
    return Item(
        phenomenon=_phenomenon_named(kind.removeprefix("agreement_")) if hyphen else None,
        feature="number" if kind.startswith("agreement_") else None,
        extra={"paradigm": paradigm},
    )


_LINES = Layout({"sentence": "sentence", "label": "label"})
_ZORRO = Layout(
    _LINES.roles,
    describe=_describe_zorro,
    tidy=lambda text: with_written_spaces(text, "en"),
    has_target=lambda _row: False,
)


FORMATS = [
    _table_format("rublimp", _RUBLIMP, "pid", "phenomenon"),
    _table_format("multiblimp", _MULTIBLIMP, "phenomenon", "wo"),
    _table_format("climp", _CLIMP, "0", "1"),
    _table_format("zhoblimp", _ZHOBLIMP, "uid", "phenomenon"),
    _table_format("sap", _SAP, "disambposition", "main_clause_subject_number"),
    Format(name="lakretz", kind="items", recognises=_is_lakretz, read=_read_lakretz),
    _lines_format("zorro", _ZORRO, labels=("bad", "good")),
    _lines_format("lines", _LINES, labels=("good", "bad")),
]
