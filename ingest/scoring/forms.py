"""What an alignment offers to patching: the sequences that score its items' forms, and where the words are in them."""

from dataclasses import dataclass
from typing import Protocol

from agreebase.ingest.arrays import Flags, Integers
from agreebase.ingest.models.tokenization import Pieces
from agreebase.ingest.scoring.clozes import Clozes
from agreebase.ingest.scoring.results import ItemOutcomes
from agreebase.ingest.scoring.sequences import Sequences


@dataclass(frozen=True)
class Forms:
    """Those of the correct forms of some items, and then those of their wrong forms."""

    sequences: Sequences | Clozes
    owner: Integers
    """For each sequence, its item's place among those asked for."""
    is_wrong: Flags
    n_pieces: Integers
    """How many pieces its form has."""


class Aligned(Protocol):
    @property
    def pieces(self) -> Pieces:
        """Of what is read with the correct form."""

    @property
    def fork(self) -> Integers:
        """The place of the forms' first piece."""

    @property
    def outcomes(self) -> ItemOutcomes: ...

    def forms(self, rows: Integers) -> Forms: ...
