"""Which item gives its states to which, and which of their words go together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import polars as pl

from agreebase.analyses.probes.sampling import Purpose, uniform
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql
from agreebase.ingest.corpus.clusters import SENTENCE_KEY
from agreebase.warehouse import Warehouse

OTHER_VALUE = 0
"""The number of the donor that has another value than its item."""
CONTROL = 1
"""The number of the donor that has the same value as its item."""


class Candidate(NamedTuple):
    """An item that may give or take states: a row of `donor_pool.sql`."""

    item_id: int
    sentence_id: int
    twin_id: int | None
    value: str | None
    wrong_value: str | None
    pattern: str | None
    text: str
    sentence: int
    cluster_id: int
    controller_position: int | None
    relativizer_position: int | None
    auxiliary_position: int | None
    target_position: int
    target_end_position: int
    controller_group: list[int]
    controller_gender: str | None
    lexeme: str

    @property
    def role_positions(self) -> tuple[int | None, ...]:
        """The positions of its controller, its relativizer and its auxiliary."""
        return self.controller_position, self.relativizer_position, self.auxiliary_position

    @property
    def shape(self) -> Hashable:
        """What two items share if they have the same slots from the controller to the target."""
        offsets = [role - self.target_position if role else None for role in self.role_positions]
        return self.pattern, *offsets


Donations: TypeAlias = dict[tuple[int, int], tuple[Candidate, Candidate]]
"""An item and its donor, by the item's id and the donor's number."""

_Likeness: TypeAlias = Callable[[Candidate], Hashable]
_LIKENESSES: list[_Likeness] = [
    lambda item: (item.shape, item.controller_gender),
    lambda item: item.shape,
    lambda item: tuple(role is None for role in item.role_positions),
    lambda item: None,
]
"""What a donor shares with its item, from the best match to the worst."""


def donor_pool(warehouse: Warehouse, study: Study) -> pl.DataFrame:
    """Return a study's scored items that have a fair target, with the columns of `Candidate`."""
    return warehouse.query(internal_sql("donor_pool", study=study.sql(), sentence=SENTENCE_KEY))


class Matchmaker:
    """Chooses donors. A choice depends on the texts alone, so it is the same in any warehouse.

    Args:
        pool: The rows of `donor_pool` to choose among.

    Attributes:
        items: The same, by their ids.
    """

    def __init__(self, pool: pl.DataFrame) -> None:
        self.items = {row[0]: Candidate(*row) for row in pool.select(Candidate._fields).rows()}
        draws = uniform(pool["sentence"].to_numpy(), Purpose.SAMPLE, 2)
        self._draws = dict(zip(self.items, draws, strict=True))
        self._values = sorted({item.value for item in self.items.values() if item.value})
        self._groups: dict[_Likeness, dict[Hashable, list[Candidate]]] = {}

    def donations(self, items: Iterable[Candidate]) -> Donations:
        """Return each item's donor of another value and its control, as far as it has them."""
        donations: Donations = {}
        for item in items:
            donor = self.of_other_value(item)
            if donor is None:
                continue
            donations[item.item_id, OTHER_VALUE] = item, donor
            if control := self.of_same_value(item):
                donations[item.item_id, CONTROL] = item, control
        return donations

    def of_other_value(self, item: Candidate) -> Candidate | None:
        """Return an item's twin, or else an item that has the value of its wrong form."""
        if item.twin_id in self.items:
            return self.items[item.twin_id]
        if not item.value:
            return None
        if item.wrong_value:
            values = [item.wrong_value]
        else:
            values = [value for value in self._values if value != item.value]
        return next(self._alike(item, values), None)

    def of_same_value(
        self, item: Candidate, accepts: Callable[[Candidate], bool] = lambda _: True
    ) -> Candidate | None:
        """Return another item that has this one's value, and of which `accepts` is true."""
        if not item.value:
            return None
        return next(filter(accepts, self._alike(item, [item.value])), None)

    def _alike(self, item: Candidate, values: list[str]) -> Iterator[Candidate]:
        """Yield the items of these values, the best matches first, from a seeded place in each."""
        for likeness in _LIKENESSES:
            for value in values:
                group = self._grouped_by(likeness).get((value, likeness(item)), [])
                start = int(self._draws[item.item_id] * len(group))
                for step in range(len(group)):
                    donor = group[(start + step) % len(group)]
                    if donor.sentence != item.sentence:
                        yield donor

    def _grouped_by(self, likeness: _Likeness) -> dict[Hashable, list[Candidate]]:
        """Return the items by their value and this likeness. Few pools need the worse ones."""
        if likeness not in self._groups:
            self._groups[likeness] = defaultdict(list)
            for item in self.items.values():
                self._groups[likeness][item.value, likeness(item)].append(item)
        return self._groups[likeness]


def donor_rows(warehouse: Warehouse, donations: Donations) -> pl.DataFrame:
    """Return a row for each donor of each item, as `Job.donors` has them.

    A row also has `first_change`: the position of the item's first word that differs from its
    twin's, or 1 if the donor is not its twin.
    """
    sentence_ids = {item.sentence_id for pair in donations.values() for item in pair}
    sentences = warehouse.query(
        "select sentence_id, list(form order by position) as forms, "
        "list(char_start order by position) as starts, list(char_end order by position) as ends "
        "from tokens where sentence_id in (select unnest(?::bigint[])) group by all",
        [sorted(sentence_ids)],
    )
    words = {sentence["sentence_id"]: sentence for sentence in sentences.to_dicts()}
    rows = []
    for (item_id, number), (item, donor) in donations.items():
        forms = words[item.sentence_id]["forms"]
        donor_words = words[donor.sentence_id]
        positions = list(range(1, len(forms) + 1))
        first_change = 1
        if donor.item_id == item.twin_id:
            first_change = _first_change(forms, donor_words["forms"])
        else:
            aligned = _aligned(item, donor)
            positions = [aligned.get(position, 0) for position in positions]
        # A control is listed under the kind of the donor that it is a control for.
        _, of_other_value = donations[item_id, OTHER_VALUE]
        row = {
            "item_id": item_id,
            "number": number,
            "donor_id": donor.item_id,
            "donor_kind": "twin" if of_other_value.item_id == item.twin_id else "natural",
            "positions": positions,
            "first_change": first_change,
            "text": donor.text,
            "target_position": donor.target_position,
            "target_end_position": donor.target_end_position,
            "char_start": donor_words["starts"],
            "char_end": donor_words["ends"],
        }
        rows.append(row)
    return pl.DataFrame(rows)


def _first_change(forms: list[str], twin_forms: list[str]) -> int:
    for position, (form, twin_form) in enumerate(zip(forms, twin_forms, strict=False), 1):
        if form != twin_form:
            return position
    return 1


def _aligned(item: Candidate, donor: Candidate) -> dict[int, int]:
    """Map an item's positions to those of a donor that is not its twin, where they have a match.

    Each rule overrides those before it.
    """
    aligned = {}
    before_target = item.target_position - 1
    if before_target > 0 and donor.target_position > 1 and before_target not in item.role_positions:
        aligned[before_target] = donor.target_position - 1
    if item.controller_position and donor.controller_position:
        shift = donor.controller_position - item.controller_position
        if item.shape == donor.shape:
            for position in range(item.controller_position, item.target_position):
                aligned[position] = position + shift
        for position in item.controller_group:
            if position + shift in donor.controller_group:
                aligned[position] = position + shift
    for role, donor_role in zip(item.role_positions, donor.role_positions, strict=True):
        if role and donor_role:
            aligned[role] = donor_role
    aligned[item.target_position] = donor.target_position
    return aligned
