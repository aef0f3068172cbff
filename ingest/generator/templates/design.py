"""What a template's slots are set to, by default and by each level of a factor; and its cells.

A slot's *settings* are `words`, the name of its list; `wrong`, the value of a target's wrong form;
and any feature. A feature is set to a value, to a slot whose value it takes, to `not SLOT`, or to
`any`.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from agreebase.ingest.generator.templates.constructions import Construction
from agreebase.ingest.generator.templates.faults import (
    TemplateError,
    as_table,
    as_text,
    require_known,
)
from agreebase.ingest.generator.templates.lexicon import Features

Settings = Mapping[str, Mapping[str, str]]
"""Each slot's settings, by its name."""

ANY = "any"
NOT = "not "
_MOST_CELLS = 10_000


@dataclass(frozen=True)
class Cell:
    """A construction with one level of each factor that bears on it.

    Attributes:
        construction: What its sentences are made from.
        levels: By the factor's name.
        settings: The slots' own, overridden by those of the levels.
    """

    construction: Construction
    levels: Mapping[str, str]
    settings: Settings

    @property
    def place(self) -> str:
        """How an error names it."""
        levels = " and ".join(f"{factor} = {level}" for factor, level in self.levels.items())
        return f"{self.construction.place}, with {levels}" if levels else self.construction.place


class Design:
    """The tables `slots` and `factors` of a template.

    Args:
        slots: The first of them, as TOML gives it.
        factors: The second.
        constructions: All the template's.
        lists: The names of its word lists. A slot takes the list of its own name by default.
        features: Its features.
        tested: The feature in which a target's two forms differ.

    Attributes:
        factors: What each level of each factor sets.
    """

    def __init__(
        self,
        slots: object,
        factors: object,
        constructions: Sequence[Construction],
        lists: Collection[str],
        features: Features,
        tested: str,
    ) -> None:
        self._constructions = constructions
        self._lists = lists
        self._features = features
        self._tested = tested
        self._slots = list(as_table(slots, "slots"))
        for construction in constructions:
            self._slots += [slot for slot in construction.slots if slot not in self._slots]
        self._defaults = self._read_settings(slots, "slots")
        self.factors: dict[str, dict[str, Settings]] = {}
        for factor, levels in as_table(factors, "factors").items():
            self.factors[factor] = self._read_levels(levels, f"factors.{factor}")

    def cells(self) -> list[Cell]:
        """Return each construction under each crossing of the factors that bear on it."""
        cells: list[Cell] = []
        for construction in self._constructions:
            factors = self._factors_of(construction)
            n_cells = len(cells) + math.prod(len(self.factors[factor]) for factor in factors)
            if n_cells > _MOST_CELLS:
                cause = f"they make more than {_MOST_CELLS:,} cells"
                raise TemplateError("factors", cause, code="too-many-cells")
            for levels in itertools.product(*(self.factors[factor] for factor in factors)):
                cells.append(self._cell(construction, dict(zip(factors, levels, strict=True))))
        for factor in self.factors:
            if not any(factor in cell.levels for cell in cells):
                cause = "it sets no slot that a construction has"
                raise TemplateError(f"factors.{factor}", cause, code="idle-factor")
        return cells

    def _read_levels(self, stated: object, place: str) -> dict[str, Settings]:
        levels = as_table(stated, place)
        if len(levels) < 2:
            raise TemplateError(place, "a factor needs two levels or more", code="too-few-levels")
        return {
            as_text(level, place): self._read_settings(slots, f"{place}.{level}")
            for level, slots in levels.items()
        }

    def _read_settings(self, stated: object, place: str) -> Settings:
        """Read a table of slots. A slot that is only given some text has that as its `words`."""
        keys = ["words", "wrong", *self._features.values]
        settings: dict[str, dict[str, str]] = {}
        for slot, table in as_table(stated, place).items():
            require_known(slot, self._slots, "slot", place)
            if slot == ANY or slot in self._features.feature_of:
                raise TemplateError(place, f"{slot} cannot name a slot", code="bad-name")
            if isinstance(table, str):
                table = {"words": table}
            settings[slot] = {}
            for key, setting in as_table(table, f"{place}.{slot}", keys).items():
                settings[slot][key] = self._read_setting(key, setting, f"{place}.{slot}.{key}")
        return settings

    def _read_setting(self, key: str, stated: object, place: str) -> str:
        setting = as_text(stated, place)
        if key == "words":
            require_known(setting, self._lists, "list", place)
        elif setting.startswith(NOT):
            require_known(setting.removeprefix(NOT), self._slots, "slot", place)
        else:
            values = self._features.values[self._tested if key == "wrong" else key]
            require_known(setting, [*values, ANY, *self._slots], "value", place)
        return setting

    def _factors_of(self, construction: Construction) -> list[str]:
        """Return the factors that set a construction's slots, or the slots that those look to."""
        reached = {name for part in construction.parts for name in (part.slot, part.agrees_with)}
        while more := set(self._looked_to(reached)) - reached:
            reached |= more
        return [
            factor
            for factor, levels in self.factors.items()
            if any(reached & settings.keys() for settings in levels.values())
        ]

    def _looked_to(self, slots: Collection[str]) -> Iterator[str]:
        """Yield the slots from which these take a value, at any level of any factor."""
        of_levels = [settings for levels in self.factors.values() for settings in levels.values()]
        for settings, slot in itertools.product([self._defaults, *of_levels], slots):
            for key, setting in settings.get(slot, {}).items():
                if key != "words" and setting.removeprefix(NOT) in self._slots:
                    yield setting.removeprefix(NOT)

    def _cell(self, construction: Construction, levels: Mapping[str, str]) -> Cell:
        settings = {}
        for slot in self._slots:
            own_list = {"words": slot} if slot in self._lists else {}
            settings[slot] = {**own_list, **self._defaults.get(slot, {})}
        set_by: dict[tuple[str, str], str] = {}
        for factor, level in levels.items():
            for slot, of_level in self.factors[factor][level].items():
                for key in of_level:
                    if set_by.setdefault((slot, key), factor) != factor:
                        cause = f"the factor {set_by[slot, key]} sets {slot}.{key} too"
                        raise TemplateError(f"factors.{factor}", cause, code="set-twice")
                settings[slot].update(of_level)

        cell = Cell(construction, levels, settings)
        with_words = [slot for slot in settings if "words" in settings[slot]]
        for part in construction.parts:
            for slot in filter(None, (part.slot, part.agrees_with)):
                if slot not in with_words:
                    place = f"{cell.place}, which needs a list for each slot in the table `slots`"
                    require_known(slot, with_words, "slot", place)
        return cell
