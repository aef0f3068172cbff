"""Cells: the sets of words that each analysis probes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from agreebase.analyses.studies import Study
from agreebase.database.sqltext import expression, internal_sql
from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.clusters import SENTENCE_KEY
from agreebase.records import UPOS
from agreebase.warehouse import Warehouse

REGIONS = ("prefix", "context", "target", "suffix")
PAPER_PATTERNS = {
    "NOUN PRON DET NOUN AUX VERB": ("antecedent", "que", "DET", "NOUN", "auxiliary", "participle"),
    "NOUN ADP NOUN PRON PRON AUX VERB": (
        "antecedent",
        "ADP",
        "NOUN",
        "que",
        "PRON",
        "auxiliary",
        "participle",
    ),
}
"""The two patterns that the paper probes, each with its names for the slots."""
_SLOTS_AROUND = 5
"""How many words are probed on each side of a pattern."""
_SLOTS_AROUND_MATRIX = 2
"""How many of those are in the matrix of slots against slots, whose cost goes by their square."""


class CellName(NamedTuple):
    """What tells a cell from the others of its analysis, as columns of `probes`."""

    region: str | None = None
    upos: str | None = None
    slot: str | None = None
    slot_index: int | None = None
    dimension_set: str | None = None


@dataclass(frozen=True)
class Cell:
    """Words that are probed together.

    Attributes:
        name: Its name within its analysis.
        words: Rows of `study_words`.
        is_balanced: Whether every label has equally many training words, and weighs the same in
            the accuracy.
        is_transferred: Whether it exchanges probes with the other such cells of its analysis.
    """

    name: CellName
    words: pl.DataFrame
    is_balanced: bool = False
    is_transferred: bool = False


def study_words(
    warehouse: Warehouse, study: Study, predicate: str = "region is not null", label: str = "value"
) -> pl.DataFrame:
    """Return the labelled words of a study's scored items.

    Args:
        warehouse: Where the study is.
        study: The study.
        predicate: SQL over `item_tokens` and `items` that chooses the words.
        label: SQL over the same that labels them. A word whose label is null is left out.

    Returns:
        The rows of `study_words.sql`. Their `label` is the rank of their `label_text`, from 1.
    """
    sql = internal_sql(
        "study_words",
        sentence=SENTENCE_KEY,
        study=study.sql(),
        predicate=expression(predicate),
        label=expression(label),
    )
    words = warehouse.query(sql).rename({"word_label": "label_text"})
    return words.with_columns(
        pl.col("region", "upos", "pattern", "label_text").cast(pl.Categorical),
        label=pl.col("label_text").rank("dense").cast(pl.Int32),
    )


def by_region_and_upos(words: pl.DataFrame) -> list[Cell]:
    """Return a cell for each part of speech in each region."""
    groups = words.partition_by("region", "upos", as_dict=True)
    keys = sorted(groups, key=lambda key: (REGIONS.index(key[0]), key[1] or ""))
    return [Cell(CellName(region, upos), groups[region, upos]) for region, upos in keys]


def by_region(words: pl.DataFrame, regions: Sequence[str] = REGIONS) -> list[Cell]:
    """Return a cell for each of these regions."""
    return [Cell(CellName(region), words.filter(region=region)) for region in regions]


def by_slot(
    study: Study, words: pl.DataFrame, pattern: str, *, has_matrix: bool = False
) -> list[Cell]:
    """Return a cell for each word of a pattern, and for each of the five before it and after it.

    With `has_matrix`, the pattern's own words and the nearest others exchange their probes.
    """
    words = words.filter(pl.col("pattern") == pattern)
    if has_paper_patterns(study) and pattern in PAPER_PATTERNS:
        inside = list(PAPER_PATTERNS[pattern])
        words = words.filter(relativizer_slot=inside.index("que"))
    else:
        inside = _slot_names(pattern.split())
    before = [f"b{distance}" for distance in range(_SLOTS_AROUND, 0, -1)]
    after = [f"a{distance}" for distance in range(1, _SLOTS_AROUND + 1)]
    cells = []
    for index, slot in enumerate([*before, *inside, *after], -_SLOTS_AROUND):
        name = CellName(slot=slot, slot_index=index)
        is_near = -_SLOTS_AROUND_MATRIX <= index < len(inside) + _SLOTS_AROUND_MATRIX
        at_slot = words.filter(from_controller=index)
        cells.append(Cell(name, at_slot, is_balanced=True, is_transferred=has_matrix and is_near))
    return cells


def _slot_names(tags: list[str]) -> list[str]:
    """Name a pattern's words. A tag that comes more than once is numbered."""
    middle = tags[1:-1]
    names = []
    for index, tag in enumerate(middle):
        number = middle[: index + 1].count(tag)
        names.append(f"{tag} {number}" if middle.count(tag) > 1 else tag)
    return ["controller", *names, "target"]


def has_paper_patterns(study: Study) -> bool:
    """Return whether a study is of the paper's phenomenon, to which `PAPER_PATTERNS` apply."""
    return study.phenomenon == "object-participle"


def default_patterns(study: Study, words: pl.DataFrame) -> list[str]:
    """Return the paper's two patterns for its phenomenon, and else these words' commonest."""
    if has_paper_patterns(study):
        return list(PAPER_PATTERNS)
    counts = Counter(words.filter(from_controller=0)["pattern"].drop_nulls())
    return [pattern for pattern, _ in counts.most_common(1)]


def normal_pattern(pattern: str) -> str:
    """Return a pattern that a user typed as `items` has it: in capitals, with single spaces."""
    tags = pattern.upper().replace(",", " ").split()
    if len(tags) < 2 or not set(tags) <= set(UPOS.split()):
        raise AgreebaseError(
            f"A pattern is the tags from controller to target, each one of {UPOS}; "
            f"not {pattern!r}.",
            code="bad-pattern",
        )
    return " ".join(tags)
