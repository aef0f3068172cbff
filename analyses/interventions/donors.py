"""Which item gives its states to which, and which of their words go together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import polars as pl

from agreebase.analyses.probes.sampling import Purpose, uniform
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import internal_sql
from agreebase.ingest.corpus.clusters import SENTENCE_KEY
from agreebase.warehouse import Warehouse

OTHER_VALUE, CONTROL = 0, 1
"""The numbers of an item's two donors."""
NO_DONOR = "it has no twin, and no item of another value can be its donor"
FEWEST_TRAINING_ITEMS = 20
"""For a direction."""

_ROLES = ("controller_position", "relativizer_position", "auxiliary_position")


class Candidate(NamedTuple):
    """A row of `donor_pool.sql`."""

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
    def shape(self) -> Hashable:
        """Two items of one shape have the same slots from the controller to the target."""
        return self.pattern, *(
            at and at - self.target_position for at in (getattr(self, role) for role in _ROLES)
        )


_LIKENESSES: list[Callable[[Candidate], Hashable]] = [
    lambda own: (own.shape, own.controller_gender),
    lambda own: own.shape,
    lambda own: tuple(getattr(own, role) is None for role in _ROLES),
    lambda own: None,
]
"""What a donor shares with its item, from the best match to the worst."""


def donor_pool(warehouse: Warehouse, study: Study) -> pl.DataFrame:
    return warehouse.query(internal_sql("donor_pool", study=study.sql(), sentence=SENTENCE_KEY))


class Matchmaker:
    """Chooses among some items. A choice depends on their texts alone, so it is the same in any warehouse."""

    def __init__(self, pool: pl.DataFrame) -> None:
        self.items = {row[0]: Candidate(*row) for row in pool.select(Candidate._fields).rows()}
        self._draws = dict(
            zip(self.items, uniform(pool["sentence"].to_numpy(), Purpose.SAMPLE, 2), strict=True)
        )
        self._groups: dict[tuple[int, str, Hashable], list[Candidate]] = defaultdict(list)
        for own in self.items.values():
            for rank, likeness in enumerate(_LIKENESSES if own.value else ()):
                self._groups[rank, own.value or "", likeness(own)].append(own)
        self._values = sorted({value for _, value, _ in self._groups})

    def of_other_value(self, item: Candidate) -> Candidate | None:
        """Its twin; or else an item that has the value of its wrong form."""
        if item.twin_id in self.items:
            return self.items[item.twin_id]
        values = (
            [item.wrong_value]
            if item.wrong_value
            else [own for own in self._values if own != item.value]
        )
        return next(self._alike(item, values), None) if item.value else None

    def of_same_value(
        self, item: Candidate, accepts: Callable[[Candidate], bool] = lambda _: True
    ) -> Candidate | None:
        return next(filter(accepts, self._alike(item, [item.value] if item.value else [])), None)

    def _alike(self, item: Candidate, values: list[str]) -> Iterator[Candidate]:
        """The best matches first, each kind from a seeded place on."""
        for rank, likeness in enumerate(_LIKENESSES):
            for value in values:
                group = self._groups.get((rank, value, likeness(item)), [])
                start = int(self._draws[item.item_id] * len(group))
                found = (group[(start + step) % len(group)] for step in range(len(group)))
                yield from (own for own in found if own.sentence != item.sentence)


def donor_rows(
    warehouse: Warehouse, donors: dict[tuple[int, int], tuple[Candidate, Candidate]]
) -> pl.DataFrame:
    """From each item and its donor, by the item's id and the donor's number: the rows of `Job.donors`.

    `first_change` is the first of the item's words that differs from its twin's; 1 where the donor is no twin.
    """
    sentences = sorted({own.sentence_id for pair in donors.values() for own in pair})
    found = warehouse.query(
        "select sentence_id, list(form order by position), list(char_start order by position), "
        "list(char_end order by position) from tokens where sentence_id in (select unnest(?::bigint[])) group by all",
        [sentences],
    )
    words, rows = {row[0]: row[1:] for row in found.rows()}, []
    for (item_id, number), (item, donor) in donors.items():
        (forms, _, _), (donor_forms, starts, ends) = (
            words[item.sentence_id],
            words[donor.sentence_id],
        )
        changes = (
            at for at, (a, b) in enumerate(zip(forms, donor_forms, strict=False), 1) if a != b
        )
        aligned = _aligned(item, donor, len(forms))
        rows.append(
            {
                "item_id": item_id,
                "number": number,
                "donor_id": donor.item_id,
                "donor_kind": "twin"
                if donors[item_id, OTHER_VALUE][1].item_id == item.twin_id
                else "natural",
                "positions": [aligned.get(position, 0) for position in range(1, len(forms) + 1)],
                "first_change": next(changes, 1) if donor.item_id == item.twin_id else 1,
                "text": donor.text,
                "target_position": donor.target_position,
                "target_end_position": donor.target_end_position,
                "char_start": starts,
                "char_end": ends,
            }
        )
    return pl.DataFrame(rows)


def _aligned(item: Candidate, donor: Candidate, n_words: int) -> dict[int, int]:
    """The donor's position for each of the item's that has one."""
    if donor.item_id == item.twin_id:
        return {position: position for position in range(1, n_words + 1)}
    aligned, own, other = {}, item.controller_position, donor.controller_position
    if min(
        item.target_position, donor.target_position
    ) > 1 and item.target_position - 1 not in _roles(item):
        aligned[item.target_position - 1] = donor.target_position - 1
    if own and other:
        if item.shape == donor.shape:
            aligned |= {at: at - own + other for at in range(own, item.target_position)}
        aligned |= {
            at: at - own + other
            for at in item.controller_group
            if at - own + other in donor.controller_group
        }
    aligned |= {
        own: other for own, other in zip(_roles(item), _roles(donor), strict=True) if own and other
    }
    return aligned | {item.target_position: donor.target_position}


def _roles(item: Candidate) -> list[int | None]:
    return [getattr(item, role) for role in _ROLES]
