"""Reading and checking a template's file."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agreebase.errors import InputError
from agreebase.ingest.generator.templates.constructions import Construction, read_construction
from agreebase.ingest.generator.templates.design import Cell, Design
from agreebase.ingest.generator.templates.faults import (
    TemplateError,
    as_table,
    as_text,
    require_known,
    required,
)
from agreebase.ingest.generator.templates.lexicon import Features, WordList, read_word_lists
from agreebase.ingest.generator.templates.spelling import Spelling, read_spelling
from agreebase.ingest.readers.rows import ud_value
from agreebase.ingest.readers.source import Source

_KEYS = (
    "phenomenon",
    "feature",
    "capitalize",
    "constructions",
    "slots",
    "factors",
    "words",
    "spelling",
    "features",
)
_FACTOR_NAME = re.compile(r"[a-z][a-z0-9_]*")


@dataclass(frozen=True)
class Template:
    """A template that has been read.

    Attributes:
        phenomenon: What its items are labelled with, if anything.
        feature: The feature in which a target's two forms differ.
        constructions: In the file's order.
        factors: The names of those that the file declares.
        cells: Each of them gives one sentence in every frame.
        lists: Its word lists, by their names.
        spelling: How words change with their neighbours.
    """

    phenomenon: str | None
    feature: str
    constructions: Sequence[Construction]
    factors: Sequence[str]
    cells: Sequence[Cell]
    lists: Mapping[str, WordList]
    spelling: Spelling

    @property
    def n_items_per_frame(self) -> int:
        """A frame has an item for each target of each cell."""
        return sum(len(cell.construction.targets) for cell in self.cells)

    @cached_property
    def neighbours(self) -> Mapping[str, set[str]]:
        """For each slot, the others that share a construction with it."""
        neighbours: defaultdict[str, set[str]] = defaultdict(set)
        for construction in self.constructions:
            for slot in construction.slots:
                neighbours[slot] |= construction.slots.keys() - {slot}
        return neighbours

    @cached_property
    def fixed_words(self) -> Mapping[str, set[str]]:
        """For each slot, the fixed words of its constructions, with their case folded."""
        fixed: defaultdict[str, set[str]] = defaultdict(set)
        for construction in self.constructions:
            forms = {part.word.form.casefold() for part in construction.parts if part.word}
            for slot in construction.slots:
                fixed[slot] |= forms
        return fixed


def read_template(path: Path) -> Template:
    """Read a template.

    Raises:
        InputError: If it cannot be read as TOML.
        TemplateError: If it is TOML, but something in it is wrong.
    """
    text = "\n".join(line for _, line in Source(path).lines())
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(path, None, f"this is not TOML: {error}", code="not-toml") from None
    return _template(as_table(table, "at the top", _KEYS))


def _template(table: dict[str, Any]) -> Template:
    features = Features(table.get("features", {}))
    feature = _tested_feature(table, features)
    lists = read_word_lists(required(table, "words", "at the top"), features)
    constructions = []
    stated = as_table(required(table, "constructions", "at the top"), "constructions")
    for name, text in stated.items():
        constructions.append(read_construction(as_text(name, "constructions"), text, features))
    if not constructions:
        raise TemplateError("constructions", "there is none", code="missing-key")

    slots = table.get("slots", {})
    design = Design(slots, table.get("factors", {}), constructions, lists, features, feature)
    for factor in design.factors:
        if not _FACTOR_NAME.fullmatch(factor):
            cause = "a factor's name is a column's, so write it in a to z, digits and _"
            raise TemplateError(f"factors.{factor}", cause, code="bad-name")
    return Template(
        phenomenon=as_text(table["phenomenon"], "phenomenon") if "phenomenon" in table else None,
        feature=feature,
        constructions=constructions,
        factors=list(design.factors),
        cells=design.cells(),
        lists=lists,
        spelling=read_spelling(table.get("spelling", []), table.get("capitalize", True)),
    )


def _tested_feature(table: dict[str, Any], features: Features) -> str:
    feature = as_text(table.get("feature", "number"), "feature").lower()
    require_known(feature, features.values, "feature", "feature")
    if feature in ("number", "gender"):
        for value in features.values[feature]:
            if ud_value(value) != value:
                cause = f"an item's {feature} cannot be {value}. Give this feature another name"
                raise TemplateError(f"features.{feature}", cause, code="unknown-value")
    return feature
