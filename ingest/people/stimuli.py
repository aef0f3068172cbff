"""A dataset's stimuli, and which of them a row of responses is about."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from agreebase.database.rows import fetch
from agreebase.database.sqltext import internal_sql
from agreebase.ingest.readers.rows import column_key, ud_value
from agreebase.ingest.readers.words import plain_apostrophes

NO_TEXT = "no stimulus has this text"
NO_ID = "no stimulus has this id"
NO_CELL = "the design has no such cell"
OTHER_LEVEL = "its stimulus is in another condition"
OTHER_LABEL = "its label contradicts the dataset's"
SEVERAL = "several stimuli fit"

Cells = Mapping[str, str]
"""Some cells of a row, by their columns' keys."""


def is_spacing(character: str) -> bool:
    """Return whether a character only parts words. Ibex joins those of a phrase by underscores."""
    return character.isspace() or character == "_"


def letters(text: str) -> str:
    """Return a text's characters without its spacing, each as the one that it is compared as."""
    plain = plain_apostrophes(text.replace("%2C", ","))  # Ibex writes a comma so.
    return "".join(character.lower()[0] for character in plain if not is_spacing(character))


def text_key(text: str) -> str:
    """Return what two texts share if they differ only in spacing, case or a last full stop."""
    return letters(text).rstrip(".。")


def _level_key(level: str) -> str:
    return (ud_value(level) or re.sub(r"^(\d+)[.,]0+$", r"\1", level)).casefold()


@dataclass(frozen=True, eq=False)
class Stimulus:
    """An item, or a sentence alone.

    Attributes:
        item_id: None for a sentence alone.
        sentence_id: Its sentence.
        source_id: Its file's id for it.
        text: The sentence as it is written.
        starts: Where each of its words starts.
        ends: Where each ends.
        anchor: The position of the first word of its region of interest, or else of its target.
        target_span: The characters of its target, if it has one.
        correct_form: The target as the text has it.
        wrong_form: The target with the wrong value.
        wrong_text: Its whole wrong version, if it is an item.
        is_pair: Whether its file gave the wrong version, which people may then have read.
        cells: Its file's own columns, and those of ours that are factors.
    """

    item_id: int | None
    sentence_id: int
    source_id: str
    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    anchor: int | None
    target_span: tuple[int, int] | None
    correct_form: str | None
    wrong_form: str | None
    wrong_text: str | None
    is_pair: bool
    cells: Cells

    def cell(self, key: str, is_grammatical: bool | None) -> str | None:
        """Return one of its columns, as the row of this version had it."""
        if is_grammatical is False:
            return self.cells.get(f"wrong_{key}", self.cells.get(key))
        return self.cells.get(key)


class Match(NamedTuple):
    """What a row is about: a stimulus or a design's cell, and perhaps one version of it."""

    stimulus: Stimulus | None
    is_grammatical: bool | None
    cell: str | None = None


class Stimuli:
    """The stimuli of one dataset. A method that finds one returns a `Match`, or why there is none.

    Attributes:
        factors: The factors of its design that its stimuli have.
        factor_keys: The keys of their columns in a table.
        by_cell: The stimuli of each cell.
    """

    def __init__(self, connection: DuckDBPyConnection, dataset: str) -> None:
        sql = "select factor from agreebase_stimulus_factors where dataset = ? order by ordinal"
        self.factors: list[str] = fetch(connection, sql, [dataset]).to_series().to_list()
        self.factor_keys = [column_key(name.removeprefix("extra.")) for name in self.factors]
        rows = fetch(connection, internal_sql("response_stimuli"), {"dataset": dataset})
        self._all = [self._stimulus(row) for row in rows.iter_rows(named=True)]
        self._alone: dict[int, Stimulus] = {}
        self._by_ids: dict[tuple[str, ...], dict[str, list[Match]]] = {}
        self._by_text: dict[str, list[Match]] = defaultdict(list)
        self._by_prefix: dict[str, list[Match]] = defaultdict(list)
        self._by_levels: dict[tuple[str, ...], set[Match]] = defaultdict(set)
        self._known_levels: set[tuple[str, str]] = set()
        self.by_cell: dict[str, list[Stimulus]] = defaultdict(list)
        for stimulus in self._all:
            self._index(stimulus)

    def _stimulus(self, row: dict[str, Any]) -> Stimulus:
        names = map(column_key, row["extra_names"] or ())
        cells = dict(zip(names, row["extra_cells"] or (), strict=True))
        for factor, key in zip(self.factors, self.factor_keys, strict=True):
            ours = row["ours"].get(factor)
            if ours is not None:
                cells[key] = str(ours).lower() if isinstance(ours, bool) else str(ours)
        text = row["text"]
        item = row["ours"]
        wrong_text = item["wrong_text"]
        target_span = None
        if item["target_position"]:
            start = row["starts"][item["target_position"] - 1]
            end = row["ends"][item["target_end_position"] - 1]
            target_span = (start, end)
            wrong_text = wrong_text or text[:start] + item["wrong_form"] + text[end:]
        return Stimulus(
            item_id=item["item_id"],
            sentence_id=row["sentence_id"],
            source_id=row["source_id"],
            text=text,
            starts=row["starts"],
            ends=row["ends"],
            anchor=row["region_start"] or item["target_position"],
            target_span=target_span,
            correct_form=item["correct_form"],
            wrong_form=item["wrong_form"],
            wrong_text=wrong_text,
            is_pair=row["is_pair"],
            cells=cells,
        )

    def _index(self, stimulus: Stimulus) -> None:
        for match in _versions(stimulus):
            text = stimulus.wrong_text if match.is_grammatical is False else stimulus.text
            self._by_text[text_key(text or "")].append(match)
        if stimulus.target_span:
            prefix = stimulus.text[: stimulus.target_span[0]]
            self._by_prefix[text_key(prefix)].append(Match(stimulus, None))

        levels = [stimulus.cells.get(key, "") for key in self.factor_keys]
        if not levels or not all(levels):
            return
        cell = ":".join(levels)
        self.by_cell[cell].append(stimulus)
        for match in _versions(stimulus):
            of_version = [stimulus.cell(key, match.is_grammatical) for key in self.factor_keys]
            keys = tuple(_level_key(level or "") for level in of_version)
            self._by_levels[keys].add(Match(None, match.is_grammatical, cell))
            self._known_levels.update(zip(self.factor_keys, keys, strict=True))

    def of_text(
        self, text: str, ids: Cells, levels: Cells, label: bool | None, *, needs_item: bool
    ) -> Match | str:
        """Find a sentence, a wrong version, or else the item that has this text before its target.

        Args:
            text: As the file has it.
            ids: The row's id, which chooses among stimuli with the same text.
            levels: Its cells in `condition` and in the factors' columns. They choose likewise.
            label: Whether it says that the text is grammatical, if it does.
            needs_item: Whether the response makes sense only for one item of a sentence.
        """
        key = text_key(text)
        matches = self._by_text.get(key) or (self._by_prefix.get(key) if needs_item else None)
        if not key or not matches:
            return NO_TEXT
        if label is not None:
            matches = [match for match in matches if match.is_grammatical in (None, label)]
            if not matches:
                return OTHER_LABEL
        # The file may spell its levels in its own way. Then the text alone decides.
        known = {
            name: level
            for name, level in levels.items()
            if (name, _level_key(level)) in self._known_levels
        }
        matches = [match for match in matches if _has_cells(match, known)]
        if not matches:
            return OTHER_LEVEL
        if ids and len(matches) > 1:
            with_id = {match.stimulus for match in self._with_id(ids)}
            matches = [match for match in matches if match.stimulus in with_id] or matches
        if len({match.is_grammatical for match in matches}) > 1:
            return SEVERAL
        return self._one_of(matches, needs_item=needs_item, is_text_known=key in self._by_text)

    def of_id(
        self, ids: Cells, levels: Cells, label: bool | None, *, needs_item: bool
    ) -> Match | str:
        """Find the stimulus with an id. The arguments are those of `of_text`."""
        matches = self._with_id(ids)
        if not matches:
            return NO_ID
        matches = [match for match in matches if _has_cells(match, levels)]
        if not matches:
            return OTHER_LEVEL
        if label is not None:
            matches = [match for match in matches if match.is_grammatical in (None, label)]
            if not matches:
                return OTHER_LABEL
        if len({match.is_grammatical for match in matches}) > 1:
            matches = list(dict.fromkeys(Match(match.stimulus, None) for match in matches))
        return self._one_of(matches, needs_item=needs_item, is_text_known=False)

    def of_levels(self, levels: Cells, label: bool | None) -> Match | str:
        """Find a cell of the design."""
        keys = tuple(_level_key(levels.get(key, "")) for key in self.factor_keys)
        matches = list(self._by_levels.get(keys, ()))
        if label is not None:
            matches = [match for match in matches if match.is_grammatical in (None, label)]
        if not matches:
            return NO_CELL
        if len({match.cell for match in matches}) > 1:
            return SEVERAL
        return matches[0] if len(matches) == 1 else Match(None, None, matches[0].cell)

    def values_of(self, key: str) -> set[str]:
        """Return all that the stimuli have in one of their file's columns."""
        return {stimulus.cells[key] for stimulus in self._all if key in stimulus.cells}

    def _with_id(self, ids: Cells) -> list[Match]:
        """Go by the dataset's own columns of the same names, or else by its `source_id`."""
        keys = tuple(ids)
        if keys not in self._by_ids:
            has_columns = all(any(key in one.cells for one in self._all) for key in keys)
            index = self._by_ids[keys] = defaultdict(list)
            for stimulus in self._all:
                for match in _versions(stimulus):
                    cells = [stimulus.cell(key, match.is_grammatical) or "" for key in keys]
                    index[_id_key(cells if has_columns else [stimulus.source_id])].append(match)
        return self._by_ids[keys].get(_id_key(list(ids.values())), [])

    def _one_of(
        self, matches: Sequence[Match], *, needs_item: bool, is_text_known: bool
    ) -> Match | str:
        """Choose the first of several copies; or their sentence, for several items of one."""
        first = matches[0]
        stimuli = [match.stimulus for match in matches if match.stimulus]
        of_first = [one for one in stimuli if one.sentence_id == stimuli[0].sentence_id]
        pairs = {(one.text, one.wrong_text) for one in stimuli}
        if not is_text_known and len(pairs) > len({one.wrong_text for one in of_first}):
            return SEVERAL
        if len(of_first) == 1:
            return first
        if needs_item or first.is_grammatical is False:
            return SEVERAL if len({one.wrong_text for one in of_first}) > 1 else first
        alone = replace(stimuli[0], item_id=None, anchor=None, target_span=None, wrong_text=None)
        return Match(self._alone.setdefault(alone.sentence_id, alone), None)


def _versions(stimulus: Stimulus) -> list[Match]:
    if stimulus.item_id is None:
        return [Match(stimulus, None)]
    return [Match(stimulus, True), Match(stimulus, False)]


def _id_key(cells: Sequence[str]) -> str:
    return " ".join(re.sub(r"^(\d+)[.,]0+$", r"\1", cell) for cell in cells)


def _has_cells(match: Match, cells: Cells) -> bool:
    """Return whether a stimulus agrees with these cells, in the columns that it has."""
    for key, cell in cells.items():
        stated = match.stimulus and match.stimulus.cell(key, match.is_grammatical)
        if stated and _level_key(stated) != _level_key(cell):
            return False
    return True
