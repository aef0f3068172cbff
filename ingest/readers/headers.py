"""The roles of a table's columns, where its header and its cells leave no doubt of them."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from agreebase.ingest.readers.cells import is_missing, keys_of, occurrences
from agreebase.ingest.readers.partners import means_good
from agreebase.ingest.readers.roles import SENTENCE_COLUMNS, Roles
from agreebase.ingest.readers.rows import Row, first_among, ud_value
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.tables import sample_rows

PREFIX_COLUMNS = ("prefix", "preamble", "context", "prompt", "fragment")
WORD_COLUMNS = ("word", "token")
PAIR_COLUMNS = (
    "pair",
    "pair_id",
    "frame",
    "item",
    "item_id",
    "item_number",
    "itemnum",
    "set",
    "id",
)
TEXT_ID_COLUMNS = ("item", "item_id", "story", "story_id", "text_id", "sentence_id", "sent_id")
ORDER_COLUMNS = (
    *("zone", "order", "position", "word_position", "wordposition", "word_number", "word_num"),
    *("wordnum", "wnum", "word_index", "word_id"),
)

_GOOD = re.compile(r"(\w+_)?(good|correct|grammatical|right)(_\w+)?")
_BAD = re.compile(r"(\w+_)?(bad|wrong|incorrect|ungrammatical)(_\w+)?")
_SINGULAR = re.compile(r"((verb|form)_)?(singular|sing|sg)(_(verb|form))?")
_PLURAL = re.compile(r"((verb|form)_)?(plural|plur|pl)(_(verb|form))?")
_REGION = re.compile(r"(?:r|reg|region|seg|segment|chunk|w|word)[_.]?(\d{1,2})")
_GRAMMATICALITY = re.compile(r"(is_?)?gram(m|matical|maticality)?")
_SUFFIX_COLUMNS = ("suffix", "continuation", "spillover")
_TARGET_COLUMNS = (
    "crit",
    "critical",
    "critical_word",
    "target",
    "target_word",
    "target_verb",
    "verb",
)
_CONTROLLER_COLUMNS = ("controller", "subject", "head", "head_noun", "antecedent")
_ATTRACTOR_COLUMNS = ("attractor", "distractor", "local_noun")
_VALUE_COLUMNS = (
    *("value", "subject_number", "head_number", "controller_number", "subject", "number"),
    *("verb_number", "verb"),
)
_ATTRACTOR_VALUE_COLUMNS = (
    *("attractor_number", "distractor_number", "local_number"),
    *("attractor", "distractor"),
)
_MOST = 0.9
"""The share of a column's cells that must be of one kind. A list that people typed has slips."""


class Shape(NamedTuple):
    """How a table is read: its roles, and the phenomenon if its header shows one."""

    roles: Roles
    phenomenon: str | None = None


_PUBLISHED = (
    # Marks et al. (2025)
    Shape(
        {
            "prefix": "clean_prefix",
            "good": "clean_answer",
            "twin": "patch_prefix",
            "bad": "patch_answer",
        }
    ),
    # Ferrando and Costa-jussà (2024)
    Shape(
        {
            "prefix": "base",
            "good": "base_label",
            "twin": "src",
            "bad": "src_label",
            "value": "base_subject_number",
        },
        phenomenon="subject-verb",
    ),
)
_TELLING_COLUMNS = {
    *SENTENCE_COLUMNS,
    *PREFIX_COLUMNS,
    *WORD_COLUMNS,
    *(shape.roles["prefix"] for shape in _PUBLISHED),
}


class Sample:
    """The first rows of a table, from which it is told what each column holds.

    Attributes:
        rows: There is one at least.
        keys: The keys of the columns that have names.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.keys = list(rows[0].names)

    def cells(self, key: str) -> list[str]:
        """Return a column's cells, without the missing ones."""
        cells = [row.get(key) or "" for row in self.rows]
        return [cell for cell in cells if not is_missing(cell)]

    def mostly(self, key: str, test: Callable[[str], object]) -> bool:
        """Return whether a column has cells, and nearly all of them pass a test."""
        return _is_most(bool(test(cell)) for cell in self.cells(key))

    def first(self, wanted: Iterable[str], test: Callable[[str], bool]) -> str | None:
        """Return the first of the wanted columns that the table has, and that passes a test."""
        return next((key for key in wanted if key in self.keys and test(key)), None)

    def only(self, pattern: re.Pattern[str], test: Callable[[str], bool]) -> str | None:
        """Return the column with such a name that passes a test, unless there are several."""
        keys = [key for key in self.keys if pattern.fullmatch(key) and test(key)]
        return keys[0] if len(keys) == 1 else None

    def has_values(self, key: str) -> bool:
        """Return whether every cell of a column is a number, such as `sg` or `plural`."""
        values = set(map(ud_value, self.cells(key)))
        return bool(values) and values <= {"Sing", "Plur", "Dual"}

    def has_forms(self, key: str) -> bool:
        """Return whether a column holds a word or two in each cell, and no sentences."""
        return self.mostly(key, is_form)

    def has_numbers(self, key: str) -> bool:
        """Return whether a column holds whole numbers."""
        return self.mostly(key, re.compile(r"\d+([.,]0+)?").fullmatch)

    def has_labels(self, key: str) -> bool:
        """Return whether a column could say which sentences are grammatical, and which are not."""
        meanings = {means_good(cell) for cell in self.cells(key) if cell.lower() != "filler"}
        return meanings == {True, False}

    def repeats(self, key: str) -> bool:
        """Return whether some value of a column is in several rows."""
        cells = self.cells(key)
        return len(set(cells)) < len(cells)

    def has_words_of(self, key: str, text_columns: str) -> bool:
        """Return whether a column's cells are words of the text in some others."""
        verdicts = []
        for row in self.rows[:200]:
            cell = row.get(key) or ""
            if not is_missing(cell):
                keys = keys_of(row, {"sentence": text_columns}, "sentence")
                text = " ".join(row.get(text_key) or "" for text_key in keys)
                verdicts.append(not cell.isdecimal() and bool(occurrences(text, cell)))
        return _is_most(verdicts)

    def regions(self) -> list[str]:
        """Return the keys of the columns of a sentence's regions, such as r1 to r5, in order."""
        numbers = {}
        for key in self.keys:
            match = _REGION.fullmatch(key)
            # Such a column may as well hold each region's reading time.
            if match and not self.mostly(key, re.compile(r"[-\d.,]+").fullmatch):
                numbers[key] = int(match[1])
        first = min(numbers.values(), default=0)
        count_up = sorted(numbers.values()) == list(range(first, first + len(numbers)))
        if len(numbers) < 3 or first > 1 or not count_up:
            return []
        return sorted(numbers, key=numbers.__getitem__)

    def named(self, keys: dict[str, str | None]) -> dict[str, str]:
        """Return the roles that have columns, with those spelt as the header spells them."""
        roles = {}
        for role, key in keys.items():
            if key:
                parts = [key] if key in self.keys else key.split("+")
                roles[role] = "+".join(map(self._name_of, parts))
        return roles

    def _name_of(self, key: str) -> str:
        name = self.rows[0].names[key]
        return str(self.rows[0].order.index(key) + 1) if "," in name else name


def is_form(cell: str) -> bool:
    """Return whether a cell is a word or two, and not a sentence."""
    return bool(re.fullmatch(r"[^\W\d][\w'’-]*( [\w'’-]+)?", cell))


def _is_most(verdicts: Iterable[bool]) -> bool:
    verdicts = list(verdicts)
    return bool(verdicts) and sum(verdicts) >= _MOST * len(verdicts)


def is_usual_header(keys: Collection[str]) -> bool:
    """Return whether a line names a column in which tables usually have their text."""
    has_regions = sum(bool(_REGION.fullmatch(key)) for key in keys) >= 3
    has_telling_column = has_regions or not _TELLING_COLUMNS.isdisjoint(keys)
    return has_telling_column and sum(map(bool, keys)) > 1


@functools.lru_cache(maxsize=2)
def usual_shape(source: Source) -> Shape | None:
    """Return how a table is read, or None if its header leaves a doubt."""
    rows = sample_rows(source, is_usual_header)
    if not rows:
        return None
    sample = Sample(rows)
    for shape in _PUBLISHED:
        if set(shape.roles.values()) <= set(sample.keys):
            return shape
    sentence = first_among(SENTENCE_COLUMNS, sample.keys)
    if sentence and any(re.search(r"\{|__", cell) for cell in sample.cells(sentence)):
        return None  # Its sentences are marked.
    keys = _long_table(sample) or _prefix_and_forms(sample) or _single_texts(sample)
    return Shape(sample.named(keys)) if keys else None


def _long_table(sample: Sample) -> dict[str, str | None] | None:
    text = first_among(SENTENCE_COLUMNS, sample.keys) or "+".join(sample.regions())
    labels = [key for key in sample.keys if _says_grammaticality(sample, key)]
    labels = [key for key in labels if _GRAMMATICALITY.fullmatch(key)] or labels
    has_pairs_in_rows = sample.only(_BAD, lambda key: sample.mostly(key, _is_sentence))
    if not text or len(labels) != 1 or has_pairs_in_rows:
        return None
    return long_table_keys(sample, text, labels[0])


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) > 2


def _says_grammaticality(sample: Sample, key: str) -> bool:
    """Tell such a label by its name or its cells. A 1 under `correct` may be a reader's answer."""
    if not sample.has_labels(key):
        return False
    cells = {cell.lower() for cell in sample.cells(key)} - {"filler"}
    is_spelt_out = all("gram" in cell for cell in cells) or cells == {"g", "u"}
    return is_spelt_out or bool(_GRAMMATICALITY.fullmatch(key))


def long_table_keys(sample: Sample, text: str, label: str) -> dict[str, str | None]:
    """Return the usual columns of a table with a row for each sentence, by their roles."""
    keys = {"sentence": text, "label": label, "pair": sample.first(PAIR_COLUMNS, sample.repeats)}
    keys["target"] = sample.first(_TARGET_COLUMNS, lambda key: _has_targets(sample, key, text))
    keys |= _described(sample, text)
    # In Ryu and Lewis's files, target is what the critical word should attend to.
    if keys["target"] == "crit" and not keys["controller"]:
        keys["controller"] = sample.first(["target"], lambda key: sample.has_words_of(key, text))
    return keys


def _has_targets(sample: Sample, key: str, text: str) -> bool:
    """Return whether a column names the word that agrees. `target` may name its subject."""
    if not sample.has_words_of(key, text):
        return False
    return key != "target" or not any(name.startswith("crit") for name in sample.keys)


def _described(sample: Sample, text: str) -> dict[str, str | None]:
    """Return the columns that describe the controller and the attractor of the text in `text`."""

    def has_words(key: str) -> bool:
        return sample.has_words_of(key, text)

    attractor = sample.first(_ATTRACTOR_COLUMNS, has_words)
    attractor_value = sample.first(_ATTRACTOR_VALUE_COLUMNS, sample.has_values)
    if attractor and not attractor_value and len(sample.cells(attractor)) == len(sample.rows):
        attractor = None  # It names that noun in every row, even where it matches the controller.
    return {
        "controller": sample.first(_CONTROLLER_COLUMNS, has_words),
        "value": sample.first(_VALUE_COLUMNS, sample.has_values),
        "attractor": attractor,
        "attractor_value": attractor_value,
    }


def usual_attractor_value(rows: Sequence[Row]) -> str | None:
    """Return the key of the column that has the number of each row's attractor, if one does."""
    sample = Sample(rows)
    return sample.first(_ATTRACTOR_VALUE_COLUMNS, sample.has_values)


def _prefix_and_forms(sample: Sample) -> dict[str, str | None] | None:
    prefix = first_among(PREFIX_COLUMNS, sample.keys)
    if not prefix:
        return None

    def has_forms(key: str) -> bool:
        # "Dogs bark" is as short as a form, but has its prefix in it.
        is_whole = any(
            (row.get(key) or "").startswith(f"{row.get(prefix)} ") for row in sample.rows
        )
        return sample.has_forms(key) and not is_whole and not sample.has_labels(key)

    described = _described(sample, prefix)
    forms = {"good": sample.only(_GOOD, has_forms), "bad": sample.only(_BAD, has_forms)}
    if not all(forms.values()) and described["value"]:
        singular = sample.only(_SINGULAR, has_forms)
        forms = {"singular": singular, "plural": sample.only(_PLURAL, has_forms)}
    if not all(forms.values()):
        return None
    suffix = first_among(_SUFFIX_COLUMNS, sample.keys)
    return {"prefix": prefix, **forms, "suffix": suffix, **described}


def _single_texts(sample: Sample) -> dict[str, str | None] | None:
    has_pairs_in_rows = all(any(map(side.fullmatch, sample.keys)) for side in (_GOOD, _BAD))
    if has_pairs_in_rows or first_among(SENTENCE_COLUMNS, sample.keys):
        return None
    if sample.regions():
        # Any column of yes and no might be the labels of pairs.
        may_have_pairs = any(map(sample.has_labels, sample.keys))
        return None if may_have_pairs else {"sentence": "+".join(sample.regions())}
    word = first_among(WORD_COLUMNS, sample.keys)
    keys = word_rows_keys(sample, word) if word else {}
    return keys if keys and all(keys.values()) else None


def word_rows_keys(sample: Sample, word: str) -> dict[str, str | None]:
    """Return the usual columns of a table with a row for each word, by their roles."""
    text_id = sample.first(TEXT_ID_COLUMNS, sample.repeats)
    order = sample.first(ORDER_COLUMNS, sample.has_numbers)
    if text_id and order and "condition" in sample.keys:
        # An item's conditions are texts of their own.
        places = {(row.get(text_id), row.get(order)) for row in sample.rows}
        versions = {(row.get(text_id), row.get(order), row.get("condition")) for row in sample.rows}
        if len(versions) > len(places):
            text_id += "+condition"
    return {"word": word, "id": text_id, "order": order}
