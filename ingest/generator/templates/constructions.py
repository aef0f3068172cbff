"""A construction: a sentence with slots, such as `the/DET <subject> {verb:subject}.`

`<slot>` takes a word of a list, and `<slot:other>` one that agrees with another slot.
`{slot:controller}` is a target. Brackets hold a controller's group, or give one word a role, as in
`[that/PRON:relativizer]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import regex

from agreebase.ingest.generator.templates.faults import TemplateError, as_text, require_known
from agreebase.ingest.generator.templates.lexicon import Features, Word

_ROLES = ("relativizer", "auxiliary", "attractor")
_TOKEN = regex.compile(
    r"(?P<space>\s)|(?P<open>\[)|(?P<close>(?::(?P<role>\w+))?\])"
    r"|<(?P<slot>[\w-]+)(?::(?P<agrees_with>[\w-]+))?>"
    r"|(?P<target>\{(?P<slot>[\w-]+):(?P<agrees_with>[\w-]+)\})"
    r"|(?P<fixed>[\w\p{M}'’.-]+(?:/[A-Za-z0-9]+)+)"
    r"|(?P<punctuation>\.\.\.|[^\w\p{M}\[\]{}<>|/])"
    r"|(?P<unreadable>\S+)"
)


@dataclass(frozen=True, kw_only=True)
class Part:
    """A slot or a fixed word of a construction.

    Attributes:
        word: The word, if it is fixed.
        slot: The slot's name, if it is not.
        agrees_with: The slot from which it takes its values. For a target, that is its controller.
        is_target: Whether its form is tested.
        is_joined: Whether it follows the part before with no space.
        group: The indexes of all the parts in its brackets, if those give no role.
        role: What its brackets call it, such as `relativizer`.
    """

    word: Word | None = None
    slot: str = ""
    agrees_with: str = ""
    is_target: bool = False
    is_joined: bool = False
    group: frozenset[int] = frozenset()
    role: str | None = None


@dataclass(frozen=True)
class Construction:
    """An entry of a template's table `constructions`."""

    name: str
    parts: Sequence[Part]

    @property
    def place(self) -> str:
        """Its key in the template."""
        return f"constructions.{self.name}"

    @cached_property
    def slots(self) -> dict[str, int]:
        """The index of each slot's first part."""
        first: dict[str, int] = {}
        for index, part in enumerate(self.parts):
            if part.slot:
                first.setdefault(part.slot, index)
        return first

    @cached_property
    def targets(self) -> list[int]:
        """The indexes of the parts that are targets."""
        return [index for index, part in enumerate(self.parts) if part.is_target]


def read_construction(name: str, stated: object, features: Features) -> Construction:
    """Read and check a construction."""
    place = f"constructions.{name}"
    parts: list[Part] = []
    opened_at = None
    is_joined = False
    for token in _TOKEN.finditer(as_text(stated, place)):
        if token["space"]:
            is_joined = False
        elif token["open"] and opened_at is None:
            opened_at = len(parts)
        elif token["close"] and opened_at is not None:
            parts[opened_at:] = _bracketed(parts, opened_at, token["role"], place)
            opened_at = None
        elif token["open"] or token["close"]:
            cause = "brackets come in pairs, and one pair may not hold another"
            raise TemplateError(place, cause, code="unmatched-brackets")
        else:
            parts.append(replace(_part(token, features, place), is_joined=is_joined))
            is_joined = True
    if opened_at is not None:
        raise TemplateError(place, "a [ is never closed", code="unmatched-brackets")
    construction = Construction(name, parts)
    _check_targets(construction)
    return construction


def _part(token: regex.Match[str], features: Features, place: str) -> Part:
    if token["slot"]:
        agrees_with = token["agrees_with"] or ""
        return Part(slot=token["slot"], agrees_with=agrees_with, is_target=bool(token["target"]))
    if token["fixed"]:
        return Part(word=features.fixed_word(token["fixed"], place))
    if token["punctuation"]:
        return Part(word=Word(token["punctuation"], "PUNCT"))
    cause = (
        f"{token[0]!r} is none of these: a word with its tag, as in the/DET; a slot, as in "
        "<subject> or <article:subject>; a target with its controller, as in {verb:subject}"
    )
    raise TemplateError(place, cause, code="unreadable-part")


def _bracketed(parts: Sequence[Part], first: int, role: str | None, place: str) -> list[Part]:
    """Return the parts from `first` on, with what their brackets say of them."""
    inside = parts[first:]
    if role is None:
        group = frozenset(range(first, len(parts)))
        return [replace(part, group=group) for part in inside]
    require_known(role, _ROLES, "role", place)
    if len(inside) != 1:
        raise TemplateError(place, f"mark one word or slot as the {role}", code="too-many-marks")
    return [replace(inside[0], role=role)]


def _check_targets(construction: Construction) -> None:
    if not construction.targets:
        cause = "it has no target. Mark one with its controller, as in {verb:subject}"
        raise TemplateError(construction.place, cause, code="no-target")
    slots = [part.slot for part in construction.parts]
    for index in construction.targets:
        target = construction.parts[index]
        others = [slot for slot in construction.slots if slot != target.slot]
        require_known(target.agrees_with, others, "slot", construction.place)
        for slot in (target.slot, target.agrees_with):
            if slots.count(slot) > 1:
                cause = f"{slot} is a target or a controller, and may stand only once"
                raise TemplateError(construction.place, cause, code="repeated-slot")
