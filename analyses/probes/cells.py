"""Which words each analysis probes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from agreebase.analyses.probes.records import CellName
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
_AROUND = 5


@dataclass(frozen=True)
class Cell:
    name: CellName
    words: pl.DataFrame
    is_balanced: bool = False


def study_words(
    warehouse: Warehouse, study: Study, predicate: str = "region is not null", label: str = "value"
) -> pl.DataFrame:
    """The words of a study's scored items. `predicate` and `label` may use `item_tokens` and `items`."""
    sql = internal_sql(
        "study_words",
        sentence=SENTENCE_KEY,
        study=study.sql(),
        predicate=expression(predicate),
        label=expression(label),
    )
    words = warehouse.query(sql).rename({"word_label": "label"})
    labels = pl.col("label").rank("dense").cast(pl.Int32)
    return words.with_columns(labels, pl.col("region", "upos", "pattern").cast(pl.Categorical))


def by_region_and_upos(words: pl.DataFrame) -> list[Cell]:
    groups = words.partition_by("region", "upos", as_dict=True)
    keys = sorted(groups, key=lambda key: (REGIONS.index(key[0]), key[1] or ""))
    return [Cell(CellName(region, upos), groups[region, upos]) for region, upos in keys]


def by_region(words: pl.DataFrame, regions: Sequence[str] = REGIONS) -> list[Cell]:
    return [Cell(CellName(region), words.filter(region=region)) for region in regions]


def normal_pattern(pattern: str) -> str:
    tags = pattern.upper().replace(",", " ").split()
    if len(tags) < 2 or not set(tags) <= set(UPOS.split()):
        raise AgreebaseError(
            f"A pattern is the tags from controller to target, each one of {UPOS}; not {pattern!r}."
        )
    return " ".join(tags)


def default_patterns(study: Study, words: pl.DataFrame) -> list[str]:
    """The paper's two for its phenomenon; for another, the dataset's commonest."""
    if study.phenomenon == "object-participle":
        return list(PAPER_PATTERNS)
    counts = Counter(words.filter(from_controller=0)["pattern"].drop_nulls())
    return [pattern for pattern, _ in counts.most_common(1)]


def by_slot(study: Study, words: pl.DataFrame, pattern: str) -> list[Cell]:
    words = words.filter(pl.col("pattern") == pattern)
    if names := PAPER_PATTERNS.get(pattern) if study.phenomenon == "object-participle" else None:
        words = words.filter(relativizer_slot=names.index("que"))
    before, after = (f"b{n}" for n in range(_AROUND, 0, -1)), (f"a{n + 1}" for n in range(_AROUND))
    slots = [*before, *(names or _slot_names(pattern.split())), *after]
    return [
        Cell(
            CellName(slot=slot, slot_index=index),
            words.filter(from_controller=index),
            is_balanced=True,
        )
        for index, slot in enumerate(slots, -_AROUND)
    ]


def _slot_names(tags: list[str]) -> Iterator[str]:
    middle = tags[1:-1]
    yield "controller"
    for index, tag in enumerate(middle):
        yield f"{tag} {middle[: index + 1].count(tag)}" if middle.count(tag) > 1 else tag
    yield "target"
