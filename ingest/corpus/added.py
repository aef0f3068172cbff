"""What `add` tells of each file: its counts, its doubts, and their wording."""

import codecs
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from agreebase.diagnostics import Diagnostic, Message, Option, Part, Remedy
from agreebase.display import Block, displayed
from agreebase.errors import readable
from agreebase.ingest.corpus.design import DesignSummary
from agreebase.ingest.corpus.extraction import Extraction, Kind
from agreebase.ingest.corpus.update import Updated
from agreebase.ingest.languages.rules import value_of_pair
from agreebase.ingest.readers.columns import SENTENCES
from agreebase.ingest.readers.roles import as_option
from agreebase.ingest.readers.tables import are_all_numbered
from agreebase.records import Entry, Item, Sentence, Skip
from agreebase.requests import QueryRequest

_MOST_FILES_IN_DETAIL = 10
"""The counts of a dataset of more files are summed."""
_MOST_LISTED = 10

_Key = TypeVar("_Key")


class Repeats(NamedTuple):
    """The items of a file that earlier files of a benchmark give too, and that count twice."""

    n_items: int
    path: str
    """The earlier file that has most of them."""


@dataclass
class Added:
    """What one file gave. The counts are of what is new to the warehouse; in an update, of all.

    Attributes:
        is_repeat: Whether it had been added before, so that nothing was done.
        n_read: The sentences that were read.
        n_sentences: Those that were stored.
        items: The items, by phenomenon and feature.
        n_without_target: Items that are compared only as whole sentences.
        skipped: The candidates that made no item, by reason.
        why_no_items: If there are no items, why, as a clause.
        other_kinds: If a treebank has no item of the default phenomenon, the items that it has.
        n_repeats: Items that repeat an earlier one, and count once with it.
        repeats: In a benchmark, the items that another file of the dataset has too.
        n_without_group: Items whose controller's determiners and modifiers cannot be told.
        word_as_read: If the encoding is not UTF-8, a word that shows whether it is the right one.
        notes: How the file's marks and columns were taken.
        warnings: What may be a mistake in the file.
        sentence_only: Items whose controller follows their target, or may.
        adjacent: Items whose controller is the word before the target, which no mask can hide.
        losses: `skipped`, for each phenomenon and feature.
        design: That of the whole dataset. Only the last of the dataset's files has it.
        n_twins: The items of the whole dataset that have a twin, likewise.
    """

    path: Path
    dataset: str
    format: str
    language: str | None
    encoding: str
    is_repeat: bool = False
    n_read: int = 0
    n_sentences: int = 0
    items: Counter[Kind] = field(default_factory=Counter)
    n_without_target: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    why_no_items: str | None = None
    other_kinds: Counter[Kind] = field(default_factory=Counter)
    n_repeats: int = 0
    repeats: Repeats | None = None
    n_without_group: int = 0
    word_as_read: str | None = None
    notes: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    sentence_only: Counter[Kind] = field(default_factory=Counter)
    adjacent: Counter[Kind] = field(default_factory=Counter)
    losses: dict[Kind, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    design: DesignSummary | None = None
    n_twins: int = 0

    @property
    def n_items(self) -> int:
        """How many items it gave, of all kinds."""
        return self.items.total()

    def count_item(self, item: Item, *, is_group_known: bool) -> None:
        """Count a new item, under each heading that fits it."""
        kind = (item.phenomenon, item.feature)
        self.items[kind] += 1
        if item.target_position is None:
            self.n_without_target += 1
        elif item.needs_suffix:
            self.sentence_only[kind] += 1
        if item.controller_position and item.controller_position + 1 == item.target_position:
            self.adjacent[kind] += 1
        if not is_group_known:
            self.n_without_group += 1

    def count_skip(self, skip: Skip) -> None:
        """Count a candidate that made no item."""
        self.skipped[skip.reason] += 1
        self.losses[skip.phenomenon, skip.feature][skip.reason] += 1


class Doubts:
    """Notices what the author of a readable file may not have meant.

    It must `see` each entry of the file, and then gives its `notes` and its `warnings`.
    """

    def __init__(self, extraction: Extraction) -> None:
        self._extraction = extraction
        self._first_entry: Entry | None = None
        self._has_joined_words = False
        self._contradictions: list[str] = []
        # The first example of each thing that is told of.
        self._spaced_punctuation: str | None = None
        self._region: str | None = None
        self._long_controller: str | None = None
        self._untagged: list[str] = []
        self._unplaced: list[str] = []
        self._counts_of_attractors: set[int | None] = set()

    def see(self, entry: Entry) -> None:
        """Look at the file's next entry."""
        sentence = entry.sentence
        kind = self._extraction.format.kind
        self._first_entry = self._first_entry or entry
        if kind == "trees" and not self._has_joined_words:
            self._see_spaces(sentence)
        if sentence.region_of_interest and not self._region:
            words = [sentence.word(position).form for position in sentence.region_of_interest]
            self._region = f"“{' '.join(words)}” in “{sentence.text[:80]}”"
        if kind == "items":
            self._see_tags(entry)
            for found in entry.findings:
                if isinstance(found, Item):
                    self._see_value(entry, found)
                    self._see_controller(sentence, found)
                    self._see_named_words(entry, found)

    def _see_spaces(self, sentence: Sentence) -> None:
        for word, following in itertools.pairwise(sentence.tokens):
            if word.char_end == following.char_start:
                self._has_joined_words = True
            if following.form in (",", ".") and not self._spaced_punctuation:
                self._spaced_punctuation = f"{word.form} {following.form}"

    def _see_tags(self, entry: Entry) -> None:
        untagged = [word.form for word in entry.sentence.tokens if not word.upos]
        if entry.line and 0 < len(untagged) < len(entry.sentence.tokens):
            self._untagged.append(f"“{untagged[0]}” on line {entry.line}")

    def _see_value(self, entry: Entry, item: Item) -> None:
        if not (item.value and item.correct_form and item.wrong_form):
            return
        language = self._extraction.language
        phenomena = [item.phenomenon] if item.phenomenon else ["object-participle", "subject-verb"]
        values = []
        for phenomenon in phenomena:
            shown = value_of_pair(language, phenomenon, item.correct_form, item.wrong_form)
            if shown and shown[0] == item.feature:
                values.append(shown[1])
        if values and item.value not in values:
            place = f"line {entry.line}" if entry.line else f"item {entry.sentence.source_id}"
            forms = f"{item.correct_form} / {item.wrong_form}"
            self._contradictions.append(f"{place} ({forms}: {values[0]}, not {item.value})")

    def _see_controller(self, sentence: Sentence, item: Item) -> None:
        group = item.controller_group or ()
        # Of two words, the first is nearly always the determiner.
        if item.controller_position and len(group) > 2 and not self._long_controller:
            head = sentence.word(item.controller_position)
            start, end = sentence.span(group[0], group[-1])
            self._long_controller = f"{head.form} in [{sentence.text[start:end]}]"

    def _see_named_words(self, entry: Entry, item: Item) -> None:
        roles = self._extraction.roles
        self._counts_of_attractors.add(item.n_attractors)
        if "controller" in roles and not item.controller_position:
            self._unplaced.append(f"the controller on line {entry.line}")
        elif "attractor" in roles and item.n_attractors and not item.attractor_positions:
            self._unplaced.append(f"the attractor on line {entry.line}")

    def notes(self) -> Iterator[Diagnostic]:
        """Yield how the file's columns and marks were taken, each with an example."""
        columns = self._extraction.options.columns
        first = self._first_entry
        if self._extraction.roles and not columns:
            roles = as_option(self._extraction.roles)
            yield Diagnostic("its header is read as ", roles, code="usual-roles")
        if first and columns and are_all_numbered(columns):
            what = "sentence" if self._extraction.format is SENTENCES else "good sentence"
            yield Diagnostic(
                f"the first {what} is on line {first.line}: “{first.sentence.text[:80]}”",
                code="first-row",
            )
        if self._region:
            yield Diagnostic(f"the first region of interest is {self._region}", code="first-region")
        if self._long_controller:
            yield Diagnostic(
                "a controller's head is its last word, unless another has brackets of its own: "
                f"{self._long_controller}",
                code="controller-head",
            )

    def warnings(self) -> Iterator[Diagnostic]:
        """Yield what may be a mistake in the file."""
        n_contradictions = len(self._contradictions)
        if n_contradictions:
            listed = "; ".join(self._contradictions[:_MOST_LISTED])
            if n_contradictions > _MOST_LISTED:
                listed += f"; and {n_contradictions - _MOST_LISTED:,} more"
            yield Diagnostic(
                f"in {n_contradictions:,} items the value contradicts the forms, read as a verb's "
                f"or a participle's: {listed}. The value is stored as the file gives it, and "
                "baselines and probes rest on it.",
                code="value-contradicts-forms",
                severity="warning",
            )
        if self._unplaced:
            yield Diagnostic(
                f"{len(self._unplaced):,} items name a word that their sentence lacks or has "
                f"twice, or have no target: {', '.join(self._unplaced[:_MOST_LISTED])}. "
                "That word has no position, so no mask hides it.",
                code="unplaced-words",
                severity="warning",
            )
        if "attractor" in self._extraction.roles and self._counts_of_attractors == {1}:
            yield Diagnostic(
                "every item has an attractor. If the column names that noun even where it has the "
                "controller's value, give the column of its value as attractor_value in ",
                Option("columns"),
                ".",
                code="all-attracted",
                severity="warning",
            )
        if self._untagged:
            yield Diagnostic(
                f"{len(self._untagged):,} sentences have a word that their tags lack, such as "
                f"{self._untagged[0]}. It has no part of speech, so its item has no heuristics, "
                "and may have no pattern.",
                code="untagged-words",
                severity="warning",
            )
        if self._spaced_punctuation and not self._has_joined_words:
            yield Diagnostic(
                "neither SpaceAfter, character offsets nor `# text` joins any two words, so a "
                f"model will read a space between them all, as in “{self._spaced_punctuation}”.",
                code="no-joined-words",
                severity="warning",
            )


@displayed
class AddedFiles(list[Added]):
    """What `add` returns: an `Added` for each file, in order.

    Args:
        files: What each file gave.
        of_all_phenomena: Each file's counts are then a whole table, so a dataset's are summed.
        updated: What an update kept and dropped. It is None if no stored file was replaced.
    """

    def __init__(
        self, files: Iterable[Added], *, of_all_phenomena: bool, updated: Updated | None = None
    ) -> None:
        super().__init__(files)
        self.updated = updated
        self._most_in_detail = 1 if of_all_phenomena else _MOST_FILES_IN_DETAIL

    def summary(self) -> Iterator[Block]:
        """Yield the lines and tables that a terminal prints and a notebook shows."""
        for dataset in dict.fromkeys(added.dataset for added in self):
            files = [added for added in self if added.dataset == dataset]
            is_summed = len(files) > self._most_in_detail
            for added in files:
                yield from _file_summary(added, with_counts=not is_summed)
            new_files = [added for added in files if not added.is_repeat]
            if is_summed and new_files:
                yield f"In all, from {len(new_files):,} files -> dataset {dataset}"
                yield from _counts(new_files)
            last = files[-1]
            if last.n_twins:
                yield f"  {last.n_twins:,} items have a twin"
            if last.design:
                yield Message("  ", last.design.description)
                yield from _warnings_about(dataset, last.design.warnings)
        if self.updated:
            yield from self.updated.summary()


def _warnings_about(name: str, warnings: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """Yield each warning with the name of its file or its dataset in front."""
    for warning in warnings:
        yield Diagnostic(
            f"{name}: warning: ", warning.message, code=warning.code, severity="warning"
        )


def _file_summary(added: Added, *, with_counts: bool) -> Iterator[Block]:
    path = readable(added.path)
    encoding = _encoding_name(added.encoding)
    is_utf8 = encoding.startswith("UTF-8")
    read_as = f"{added.format}, language {added.language or 'not known'}"
    if not is_utf8:
        read_as += f", read as {encoding}"
    yield f"{path} ({read_as}) -> dataset {added.dataset}"
    if added.is_repeat:
        yield _already_added(added)
        return

    if not is_utf8:
        sign = "that is wrong"
        if added.word_as_read:
            sign = f"“{added.word_as_read}” is not what the file says"
        yield Message(
            f"  if {sign}, add it again with ", Option("update"), " and ", Option("encoding")
        )
    if with_counts:
        yield from _counts([added])
    for note in added.notes:
        yield Message("  ", note)
    yield from _warnings_about(path, added.warnings)
    if added.repeats:
        yield Diagnostic(
            f"{path}: {added.repeats.n_items:,} items are in the dataset already, "
            f"as in {added.repeats.path}. Each copy is counted.",
            code="repeated-items",
            severity="warning",
        )
    if added.why_no_items:
        yield Diagnostic(
            f"{path}: no items, because {added.why_no_items}.",
            code="no-items",
            severity="warning",
            remedy=_how_to_add(added.other_kinds) if added.other_kinds else None,
        )


def _how_to_add(kinds: Counter[Kind]) -> Remedy:
    """Name the kinds of item that a treebank has, and the options for the commonest."""
    commonest = kinds.most_common()
    listed = ", ".join(f"{name} in {feature} ({n:,})" for (name, feature), n in commonest)
    (name, feature), _ = commonest[0]
    return Remedy(
        Message(
            f"It has items of {listed}. Add it again with ",
            Option("phenomenon", name),
            " and ",
            Option("feature", feature),
            ", say, or with ",
            Option("phenomenon", "all"),
            ".",
        )
    )


def _already_added(added: Added) -> Message:
    parts: list[Part] = ["  already added"]
    if added.design is None:
        parts.append(": nothing to do")
    for note in added.notes:
        parts += ["; ", note]
    return Message(*parts)


def _encoding_name(encoding: str) -> str:
    """Return an encoding's name as an editor's menu has it, which `add` takes too."""
    name = codecs.lookup(encoding).name.upper()
    return re.sub("^CP(?=125)", "Windows-", name).replace("ISO8859", "ISO-8859")


def _summed(counters: Iterable[Counter[_Key]]) -> Counter[_Key]:
    return sum(counters, Counter[_Key]())


def _counts(files: Sequence[Added]) -> Iterator[Block]:
    n_read = sum(added.n_read for added in files)
    n_stored = sum(added.n_sentences for added in files)
    yield f"  {n_read:,} sentences read, {n_stored:,} stored"
    kinds_with_losses = {kind for added in files for kind in added.losses}
    if len(kinds_with_losses) > 1:
        yield from _counts_by_kind(files)
        return

    for kind, n_items in _summed(added.items for added in files).items():
        yield ", ".join([f"  {n_items:,} items", *filter(None, kind)])
    yield from _of_them(
        (added.n_without_target for added in files),
        "have no single target, and get a sentence score only",
    )
    yield from _of_them(
        (added.sentence_only.total() for added in files),
        "may agree with a later word: a causal model gives them a sentence score only",
    )
    yield from _of_them(
        (added.adjacent.total() for added in files),
        "have the controller just before the target, where it cannot be masked in a causal model",
    )
    yield from _of_them(
        (added.n_repeats for added in files), "repeat an earlier item, and count once with it"
    )
    yield from _of_them(
        (added.n_without_group for added in files),
        "cannot have their controller masked until all its words are marked, "
        "as in [les vieux amis] or [[Marie]]",
    )
    for reason, n_skipped in _summed(added.skipped for added in files).most_common():
        yield f"  {n_skipped:,} skipped: {reason}"


def _of_them(counts: Iterable[int], predicate: str) -> Iterator[str]:
    """Yield the line about some of the items, unless there are none."""
    n_items = sum(counts)
    if n_items:
        yield f"  {n_items:,} of them {predicate}"


def _counts_by_kind(files: Sequence[Added]) -> Iterator[Block]:
    kinds = {kind for added in files for kind in (*added.items, *added.losses)}
    rows = []
    for kind in sorted(kinds, key=str):
        phenomenon, feature = kind
        losses = _summed(added.losses[kind] for added in files if kind in added.losses)
        main_loss = ""
        if losses:
            reason, n_skipped = losses.most_common(1)[0]
            main_loss = f"{n_skipped:,}: {reason}"
        row = {
            "phenomenon": phenomenon,
            "feature": feature,
            "items": sum(added.items[kind] for added in files),
            "controller last": sum(added.sentence_only[kind] for added in files),
            "adjacent": sum(added.adjacent[kind] for added in files),
            "skipped": losses.total(),
            "main loss": main_loss,
        }
        rows.append(row)
    yield pl.DataFrame(rows)
    yield Message(
        "In a causal model, an item whose controller comes last gets a sentence score only, and an "
        "adjacent controller cannot be masked. ",
        Remedy("For all the losses", QueryRequest(sql="skip_reasons")),
    )
