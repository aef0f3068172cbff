"""What `add` notices in a file that it can read, and that its author may not have meant."""

import itertools
from collections.abc import Iterator

from agreebase.ingest.corpus.extraction import Extraction
from agreebase.ingest.languages import contrast_value
from agreebase.records import Entry, Item

_MOST_LISTED = 10


class Doubts:
    """Sees each entry of one file, and then tells of them."""

    def __init__(self, extraction: Extraction) -> None:
        self._language, self._format = extraction.language, extraction.format
        self._contradictions: list[tuple[str, str]] = []
        self._group: str | None = None
        self._region: str | None = None
        self._spaced: str | None = None
        self._has_joined_words = False
        self._has_numbered_columns = all(
            map(str.isdecimal, (extraction.columns or {"": ""}).values())
        )
        self._first: Entry | None = None

    def see(self, entry: Entry) -> None:
        words, self._first = entry.sentence.tokens, self._first or entry
        if self._format.kind == "trees" and not self._has_joined_words:
            for word, following in itertools.pairwise(words):
                self._has_joined_words |= word.char_end == following.char_start
                if following.form in (",", ".") and not self._spaced:
                    self._spaced = f"{word.form} {following.form}"
        if (region := entry.sentence.region_of_interest) and not self._region:
            marked = " ".join(entry.sentence.word(position).form for position in region)
            self._region = f"“{marked}” in “{entry.sentence.text[:80]}”"
        if self._format.kind != "items":
            return
        for item in (found for found in entry.findings if isinstance(found, Item)):
            self._compare_value(entry, item)
            if not item.controller_position:
                continue
            head = entry.sentence.word(item.controller_position)
            # Of two words, the first is nearly always the determiner.
            if item.controller_group and len(item.controller_group) > 2 and not self._group:
                group = slice(
                    *entry.sentence.span(item.controller_group[0], item.controller_group[-1])
                )
                self._group = f"{head.form} in [{entry.sentence.text[group]}]"

    def _compare_value(self, entry: Entry, item: Item) -> None:
        if not (item.value and item.correct_form and item.wrong_form):
            return
        kinds = [item.phenomenon] if item.phenomenon else ["object-participle", "subject-verb"]
        readings = (
            contrast_value(self._language, kind, item.correct_form, item.wrong_form)
            for kind in kinds
        )
        shown = [value for feature, value in filter(None, readings) if feature == item.feature]
        if shown and item.value not in shown:
            place = f"line {entry.line}" if entry.line else f"item {entry.sentence.source_id}"
            self._contradictions.append(
                (place, f"{item.correct_form} / {item.wrong_form}: {shown[0]}, not {item.value}")
            )

    def warnings(self) -> Iterator[str]:
        if wrong := self._contradictions:
            listed = "; ".join(f"{place} ({what})" for place, what in wrong[:_MOST_LISTED])
            more = f"; and {len(wrong) - _MOST_LISTED:,} more" * (len(wrong) > _MOST_LISTED)
            yield (
                f"in {len(wrong):,} items the value contradicts the forms, read as a verb's or a participle's: "
                f"{listed}{more}. The value is stored as the file gives it, and baselines and probes rest on it."
            )
        if self._spaced and not self._has_joined_words:
            yield (
                "neither SpaceAfter, character offsets nor `# text` joins any two words, so a model will read a "
                f"space between them all, as in “{self._spaced}”."
            )

    def notes(self) -> Iterator[str]:
        if self._has_numbered_columns and self._first:
            what = "sentence" if self._format.name == "sentences" else "good sentence"
            yield f"the first {what} is on line {self._first.line}: “{self._first.sentence.text[:80]}”"
        if self._region:
            yield f"the first region of interest is {self._region}"
        if self._group:
            yield f"a controller's head is its last word, unless another has brackets of its own: {self._group}"
