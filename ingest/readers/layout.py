"""A table of whole sentences in pairs, with a row for each pair or for each sentence."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from agreebase.ingest.readers.cells import Phrase, cell_of, is_missing, keys_of, phrase_of
from agreebase.ingest.readers.named_words import with_named_words
from agreebase.ingest.readers.pairs import WHOLE_SENTENCES, compared_pair, stated_value
from agreebase.ingest.readers.partners import (
    BAD_LABELS,
    GOOD_LABELS,
    Pair,
    Version,
    means_good,
    minimal_pairs,
    two_by_two,
    varying_columns,
    wrong_columns,
)
from agreebase.ingest.readers.roles import TWO_ROLES, Roles
from agreebase.ingest.readers.rows import Row
from agreebase.ingest.readers.source import ReadOptions
from agreebase.ingest.readers.words import tokenise
from agreebase.records import Entry, Item, Skip

NO_PARTNER = "the sentence has no partner of the other grammaticality"


@dataclass(frozen=True)
class Layout:
    """How one kind of table holds its pairs.

    Attributes:
        roles: Each role's column.
        describe: Returns what the good sentence's row states of the item.
        tidy: Returns a sentence as it would be written.
        finish: Adds to an entry what needs the sentence's words and its target.
        has_target: Returns False for a row in which the word that differs may be the controller.
        is_lab_list: Whether its rows may be in any order, with fillers among them. In a benchmark,
            a sentence with no partner is a fault of the file.
    """

    roles: Roles
    describe: Callable[[Row], Item] = lambda _row: Item()
    tidy: Callable[[str], str] = str
    finish: Callable[[Entry, Row], Entry] = lambda entry, _row: entry
    has_target: Callable[[Row], bool] = lambda _row: True
    is_lab_list: bool = False

    def entries(self, rows: Iterable[Row], options: ReadOptions) -> Iterator[Entry]:
        """Yield an entry for each pair in these rows, and then for each sentence left over."""
        if "good" in self.roles or "other_sentence" in self.roles:
            for ordinal, row in enumerate(rows, 1):
                yield self._for_row(row, options)._entry(ordinal, row, row, (), options)
            return
        versions = [self._version(row, options) for row in rows]
        pairs = [(good.row, bad.row) for good, bad in self._pairs(versions, options.language)]
        paired_lines = {row.line for pair in pairs for row in pair}
        unpaired = [version for version in versions if version.row.line not in paired_lines]
        if unpaired and not (pairs and self.is_lab_list):
            lacking = "bad" if unpaired[0].is_good else "good"
            raise unpaired[0].row.error(
                f"this sentence has no {lacking} one to make a pair with", code="unpaired-sentence"
            )
        varying = varying_columns(pairs)
        for ordinal, (good, bad) in enumerate(pairs, 1):
            yield self._entry(ordinal, good, bad, varying, options)
        for ordinal, version in enumerate(unpaired, len(pairs) + 1):
            source_id = self._source_id(version.row, ordinal)
            sentence = tokenise(source_id, self.tidy(version.text), options.language)
            skip = Skip(NO_PARTNER, f"line {version.row.line}")
            yield Entry(ordinal, sentence, (skip,), version.row.line)

    def _for_row(self, row: Row, options: ReadOptions) -> Self:
        """Return a layout with `good` and `bad`, which a row's label may choose between."""
        if "good" in self.roles:
            return self
        is_good = self._version(row, options).is_good
        if is_good is None:
            raise row.error("its label does not say which sentence is good", code="unknown-label")
        columns = [self.roles["sentence"], self.roles["other_sentence"]]
        good, bad = columns if is_good else reversed(columns)
        return replace(self, roles={**self.roles, "good": good, "bad": bad})

    def _keys(self, row: Row, side: str) -> list[str]:
        """Return the keys of the columns of the `good` or the `bad` sentence."""
        return keys_of(row, self.roles, side if side in self.roles else "sentence")

    def _phrase(self, row: Row, side: str, options: ReadOptions) -> Phrase:
        phrase = phrase_of(row, self._keys(row, side), options.language)
        row.source.refuse_long(row.line, phrase.text)
        return phrase

    def _source_id(self, row: Row, ordinal: int) -> str:
        return cell_of(row, self.roles, "id" if "id" in self.roles else "pair") or str(ordinal)

    def _entry(
        self, ordinal: int, good: Row, bad: Row, varying: Collection[str], options: ReadOptions
    ) -> Entry:
        """Return a pair's entry. The bad row's cells are kept for the `varying` columns."""
        good_keys = self._keys(good, "good")
        bad_keys = self._keys(bad, "bad")
        if good is bad and good_keys == bad_keys:
            raise good.error(TWO_ROLES, code="two-roles-for-one-column")
        # The columns of a sentence's regions are kept, since its text does not show their edges.
        read = [keys[0] for keys in (good_keys, bad_keys) if len(keys) == 1]
        read += keys_of(good, self.roles, "label")
        of_bad_row = wrong_columns(bad, set(varying).difference(read))
        item = stated_item(self.describe(good), good, self.roles, options)
        item = replace(item, extra=of_bad_row | good.extra(*read) | dict(item.extra))

        phrase = self._phrase(good, "good", options)
        entry = compared_pair(
            ordinal,
            self._source_id(good, ordinal),
            self.tidy(phrase.text),
            self.tidy(self._phrase(bad, "bad", options).text),
            item,
            options,
            self._target(good, phrase) if self.has_target(good) else WHOLE_SENTENCES,
        )
        entry = with_named_words(entry, good, self.roles, phrase)
        return replace(self.finish(entry, good), line=good.line)

    def _target(self, row: Row, phrase: Phrase) -> str | None:
        span = phrase.span_of(keys_of(row, self.roles, "target"))
        if span:
            return phrase.text[slice(*span)]
        return cell_of(row, self.roles, "target") or None

    def _version(self, row: Row, options: ReadOptions) -> Version:
        label = cell_of(row, self.roles, "label")
        is_good = means_good(label)
        is_filler = self.is_lab_list and (is_missing(label) or label.lower() == "filler")
        if is_good is None and not is_filler:
            raise row.error(
                f"the label {label!r} is neither good ({', '.join(GOOD_LABELS)}) "
                f"nor bad ({', '.join(BAD_LABELS)})",
                code="unknown-label",
            )
        phrase = self._phrase(row, "sentence", options)
        return Version(row, phrase.text, is_good, self._target(row, phrase))

    def _pairs(self, versions: list[Version], language: str | None) -> Iterator[Pair]:
        if "pair" not in self.roles:
            if self.is_lab_list:
                yield from minimal_pairs(versions, language, is_one_item=False)
            else:
                yield from two_by_two(versions)
            return
        groups = defaultdict(list)
        for version in versions:
            pair_id = cell_of(version.row, self.roles, "pair")
            if pair_id:
                groups[pair_id].append(version)
            elif not self.is_lab_list:
                raise version.row.error(f"{self.roles['pair']} is empty", code="empty-cell")
        for group in groups.values():
            yield from minimal_pairs(group, language, is_one_item=True)


def stated_item(item: Item, row: Row, roles: Roles, options: ReadOptions) -> Item:
    """Return an item with its row's value, and the phenomenon and the feature that were asked."""
    feature = item.feature or options.feature
    value = item.value
    if "value" in roles:
        feature, value = stated_value(row, feature, keys_of(row, roles, "value")[0])
    phenomenon = item.phenomenon or options.phenomenon
    return replace(item, phenomenon=phenomenon, feature=feature, value=value)
