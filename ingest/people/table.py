"""A table's rows as responses to a dataset's stimuli, and what gave no response."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from agreebase.diagnostics import Message, Option, Remedy
from agreebase.ingest.people.columns import SCALES
from agreebase.ingest.people.measures import (
    BY_PRIORITY,
    Measure,
    is_blank,
    measure_of,
    number_in,
    size_in,
    value_in,
)
from agreebase.ingest.people.stimuli import Match, Stimuli, Stimulus, text_key
from agreebase.ingest.people.words import Reading, read_as
from agreebase.ingest.readers.cells import keys_of, phrase_of
from agreebase.ingest.readers.participants import personal_columns
from agreebase.ingest.readers.partners import means_good
from agreebase.ingest.readers.roles import Roles
from agreebase.ingest.readers.rows import Row
from agreebase.requests import ResponseMeasure, ResponsesRequest

_NO_RESPONSE = "the row has no response"
_NO_MEASURE = "its measure is of no known kind"
_NO_VERSION = "it does not say which version people were given"
_NO_ITEM = "its sentence has no two forms to choose between"
_OTHER_FORM = "the choice is neither of the item's forms"
_ONE_COUNT = "only one of its two forms has a count"


@dataclass(slots=True)
class Response:
    """A response on its way into `agreebase_responses`, which explains the fields.

    Attributes:
        about: How the file names what it is to.
        sentence: The text as the file has it, or "".
        place: The file's number for its word.
        form: That word as the file has it, or "".
        participant: The person's number within the file, from 0.
    """

    match: Match
    measure: Measure
    value: float
    n: int | None
    participant: int | None
    extra: dict[str, str]
    about: str
    sentence: str = ""
    place: int | None = None
    form: str = ""
    word_number: int | None = None


class ResponseTable:
    """Reads the tables of one file. Call `read` for each, and then `finish`.

    Attributes:
        responses: Those that have been matched.
        readings: For each text that has responses to its words, those words.
        unmatched: How many rows gave no response, by the reason and by what they are about.
        personal: The headers of the columns that were not kept, since they tell who a person is.
        n_rows: The rows that have been read.
    """

    def __init__(self, stimuli: Stimuli, request: ResponsesRequest) -> None:
        self._stimuli = stimuli
        self._request = request
        self._participants: dict[tuple[str, ...], int] = {}
        self.responses: list[Response] = []
        self.readings: dict[tuple[Stimulus, bool | None], Reading] = {}
        self.unmatched: Counter[tuple[str, str]] = Counter()
        self.personal: set[str] = set()
        self.n_rows = 0

    @property
    def n_participants(self) -> int:
        """How many people the file has, whether or not their rows gave a response."""
        return len(self._participants)

    def read(self, rows: Sequence[Row], roles: Roles) -> None:
        """Match a table's rows. A cell that cannot be read is an error."""
        columns = _Columns(rows, roles, self._stimuli, self._request)
        self.personal |= {rows[0].names.get(key, key) for key in columns.personal}
        self.n_rows += len(rows)
        found: dict[object, Match | str] = {}
        for row in rows:
            participant = self._participant(row, columns)
            naming = columns.naming(row)
            about = " ".join(filter(None, naming[: columns.n_shown]))
            measure = columns.measure(row)
            if measure is None:
                self.unmatched[_NO_MEASURE, about] += 1
                continue
            key = (naming, measure.kind)
            if key not in found:
                found[key] = self._match(row, columns, measure)
            match = found[key]
            response: Response | Match | str = match
            if isinstance(match, Match):
                response = self._response(row, columns, match, measure, participant, about)
            if isinstance(response, Response):
                self.responses.append(response)
            else:
                self.unmatched[str(response), about] += 1

    def finish(self) -> None:
        """Settle what takes several rows: the counts of an item's two forms, and a text's words."""
        self._join_counts()
        self._place_words()

    def _participant(self, row: Row, columns: "_Columns") -> int | None:
        keys = columns.keys["participant"]
        if not keys:
            return None
        person = tuple(row.get(key) or "" for key in keys)
        if not any(person):
            raise row.error(f"{'+'.join(keys)} is empty", code="empty-cell")
        return self._participants.setdefault(person, len(self._participants))

    def _match(self, row: Row, columns: "_Columns", measure: Measure) -> Match | str:
        ids = {key: row.get(key) or "" for key in columns.keys["id"]}
        levels = {key: row.cells[key] for key in columns.level_keys if row.get(key)}
        label = columns.label(row)
        needs_item = measure.kind == "correct"
        if columns.keys["sentence"]:
            text = columns.sentence(row)
            return self._stimuli.of_text(text, ids, levels, label, needs_item=needs_item)
        if ids:
            return self._stimuli.of_id(ids, levels, label, needs_item=needs_item)
        return self._stimuli.of_levels(levels, label)

    def _response(
        self,
        row: Row,
        columns: "_Columns",
        match: Match,
        measure: Measure,
        participant: int | None,
        about: str,
    ) -> Response | str:
        key = columns.value_key
        n = size_in(row, columns.keys["n"][0]) if columns.keys["n"] else None
        if is_blank(row.get(key)) or n == 0:
            return _NO_RESPONSE
        if participant is not None and not columns.keys["n"]:
            n = 1
        place = row.integer(*columns.keys["position"]) if columns.keys["position"] else None
        example = match.stimulus or self._stimuli.by_cell[match.cell or ""][0]
        lacks_version = example.item_id is not None and match.is_grammatical is None
        if lacks_version and measure.kind != "correct" and not example.is_pair:
            match = match._replace(is_grammatical=True)  # Nobody reads a treebank's wrong versions.
        elif lacks_version and (place is not None or measure.kind == "accepted"):
            return _NO_VERSION

        if measure.meaning != "choice":
            value, n = value_in(row, key, measure, n)
        elif example.item_id is None:
            return _NO_ITEM
        elif measure.scale == "count":
            if match.is_grammatical is None:
                return _NO_VERSION
            value = number_in(row, key)
            if value < 0 or not value.is_integer():
                raise row.error(f"{row.get(key)} in {key} is no count", code="not-a-whole-number")
        else:
            is_right = _is_right_choice(row.cells[key], example)
            if is_right is None or match.stimulus is None:
                return _OTHER_FORM
            value = float(is_right)
            match = match._replace(is_grammatical=None)

        extra = row.extra(*columns.not_extra)
        response = Response(match, measure, value, n, participant, extra, about)
        if place is not None:
            response.place = place
            response.sentence = columns.sentence(row)
            response.form = row.get(*columns.keys["word"]) or ""
        return response

    def _join_counts(self) -> None:
        """Make one response to an item of the counts of those who chose each of its forms."""
        kept = []
        by_item = defaultdict(list)
        for response in self.responses:
            if response.measure.meaning == "choice" and response.measure.scale == "count":
                item = response.match._replace(is_grammatical=None)
                by_item[item, response.participant].append(response)
            else:
                kept.append(response)
        for (item, participant), counts in by_item.items():
            first = counts[0]
            n = int(sum(count.value for count in counts))
            has_both = len({count.match.is_grammatical for count in counts}) == 2
            if not (has_both and n):
                self.unmatched[_NO_RESPONSE if has_both else _ONE_COUNT, first.about] += len(counts)
                continue
            n_right = sum(count.value for count in counts if count.match.is_grammatical)
            shared = set.intersection(*(set(count.extra.items()) for count in counts))
            extra = {name: cell for name, cell in first.extra.items() if (name, cell) in shared}
            kept.append(Response(item, first.measure, n_right / n, n, participant, extra, ""))
        self.responses = kept

    def _place_words(self) -> None:
        by_text = defaultdict(list)
        kept = []
        for response in self.responses:
            if response.place is None:
                kept.append(response)
            else:
                by_text[response.match].append(response)
        counts_from_0 = any(response.place == 0 for response in self.responses)
        first_place = 0 if counts_from_0 else 1

        for match, responses in by_text.items():
            stimuli = (
                [match.stimulus] if match.stimulus else self._stimuli.by_cell[match.cell or ""]
            )
            listed = {
                (one.place or 0, one.form) for one in responses if one.form and match.stimulus
            }
            for stimulus in stimuli:
                reading = self.readings[stimulus, match.is_grammatical] = read_as(
                    stimulus,
                    is_wrong=match.is_grammatical is False,
                    sentence=responses[0].sentence,
                    listed=listed,
                    first_place=first_place,
                )
            word_at = cache(reading.at)
            for response in responses:
                place = response.place or 0
                word = word_at(place, response.form) if match.stimulus else None
                if isinstance(word, str):
                    where = " ".join(filter(None, [f"word {place}", response.form]))
                    self.unmatched[word, f"{where} of {response.about}"] += 1
                else:
                    response.word_number = place - reading.first_place + 1
                    kept.append(response)
        self.responses = kept


def _is_right_choice(chosen: str, item: Stimulus) -> bool | None:
    """Return whether a form or a sentence is an item's correct one, or None if it is neither."""
    key = text_key(chosen)
    if key in (text_key(item.text), text_key(item.correct_form or "")):
        return True
    if key in (text_key(item.wrong_text or ""), text_key(item.wrong_form or "")):
        return False
    return None


class _Columns:
    """One table's columns, by what they are read for.

    Attributes:
        keys: The columns of each role. A role that the table lacks has none.
        value_key: The column of the responses.
        level_keys: Those that name a condition.
        personal: Those that could tell who a person is.
        not_extra: Those that `extra` does not keep.
        n_shown: How many cells of `naming` are enough to tell the user which row is meant.
    """

    def __init__(
        self, rows: Sequence[Row], roles: Roles, stimuli: Stimuli, request: ResponsesRequest
    ) -> None:
        first = rows[0]
        self.keys: defaultdict[str, list[str]] = defaultdict(list)
        self.keys.update({role: keys_of(first, roles, role) for role in roles})
        self._scale = next(scale for scale in SCALES if scale in roles)
        self._meaning: ResponseMeasure | None = request.measure
        self._measures: dict[str, Measure | None] = {}
        self.value_key = self.keys[self._scale][0]
        wanted_levels = dict.fromkeys([*stimuli.factor_keys, "condition"])
        self.level_keys = [key for key in wanted_levels if key in first.names]
        shown = self.keys["sentence"] or [*self.keys["id"], *self.level_keys, *self.keys["label"]]
        self.n_shown = len(shown)
        self._naming_keys = [*shown, *self.keys["id"], *self.level_keys, *self.keys["label"]]
        with_roles = {key for keys in self.keys.values() for key in keys}
        personal = personal_columns(rows, self.keys["participant"])
        self.personal = personal - with_roles - set(self.level_keys)
        self.not_extra = personal | with_roles - set(self.keys["id"])
        self._check(first, roles, stimuli)
        self._refuse_stored_trials(rows, stimuli)

    def _check(self, row: Row, roles: Roles, stimuli: Stimuli) -> None:
        source = row.source
        if set(self.keys["participant"]) & set(self._naming_keys):
            cause = "the participant's column cannot also name a stimulus"
            raise source.error(None, cause, code="two-roles-for-one-column")
        names_cells = stimuli.factor_keys and set(stimuli.factor_keys) <= set(self.level_keys)
        if not (self.keys["sentence"] or self.keys["id"] or names_cells):
            factors = ", ".join(stimuli.factor_keys) or "the dataset declares none"
            raise source.error(
                None,
                "say what its rows are about: ",
                Option("columns", "sentence=NAME"),
                " or ",
                Option("columns", "id=NAME"),
                f". A design's cell needs a column for each factor ({factors})",
                code="no-stimulus-column",
            )
        if "measure" in roles:
            return
        measure = self.measure(row)
        if measure is None:
            raise source.error(
                None,
                f"its header does not say what {roles[self._scale]} measures",
                code="unknown-measure",
                remedy=Remedy(Message(Option("measure"), f" is one of {', '.join(BY_PRIORITY)}.")),
            )
        if measure.kind == "time" and "word" in roles and "position" not in roles:
            raise source.error(
                None,
                "the time of a word needs its place: ",
                Option("columns", "position=NAME"),
                ". For the times of whole sentences, give ",
                Option("columns", "word="),
                code="no-position",
            )

    def _refuse_stored_trials(self, rows: Sequence[Row], stimuli: Stimuli) -> None:
        """If `add` did not know the participants' column, it took each trial for a stimulus."""
        keys = self.keys["participant"]
        if not keys or not stimuli.values_of(self.value_key):
            return
        if all(stimuli.values_of(key) & {row.get(key) for row in rows} for key in keys):
            name = rows[0].names.get(keys[-1], keys[-1])
            raise rows[0].source.error(
                None,
                f"the dataset has each trial as a stimulus, with its {name}, and a report would "
                f"show those. Rename {name} to participant, remove the dataset, and add it again",
                code="trials-as-stimuli",
            )

    def naming(self, row: Row) -> tuple[str | None, ...]:
        """Return all the cells that say what a row is about."""
        return tuple(row.cells.get(key) for key in self._naming_keys)

    def sentence(self, row: Row) -> str:
        """Return a row's text, or "" if it has none."""
        keys = self.keys["sentence"]
        if len(keys) == 1 or not row.get(*keys):
            return row.get(*keys) or ""
        return phrase_of(row, keys, None).text

    def label(self, row: Row) -> bool | None:
        """Return whether a row says that its sentence is grammatical, if it says."""
        cell = row.get(*self.keys["label"])
        if cell is None or is_blank(cell):
            return None
        if means_good(cell) is None:
            cause = f"the label {cell[:40]!r} says neither grammatical nor ungrammatical"
            raise row.error(cause, code="unknown-label")
        return means_good(cell)

    def measure(self, row: Row) -> Measure | None:
        """Return what a row's response measures, if that can be told."""
        header = row.get(*self.keys["measure"]) or row.names.get(self.value_key, self.value_key)
        if header not in self._measures:
            self._measures[header] = measure_of(header, self._scale, self._meaning)
        return self._measures[header]
