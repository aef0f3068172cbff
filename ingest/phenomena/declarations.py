"""Reading the TOML file that declares a kind of agreement."""

import hashlib
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args

from agreebase.errors import InputError
from agreebase.ingest.languages.morphology import FEATURES
from agreebase.ingest.phenomena.patterns import (
    DeclarationError,
    Pattern,
    as_boolean,
    as_pattern,
    as_regex,
    as_strings,
)
from agreebase.ingest.readers.source import Source
from agreebase.requests import Order

_BUILT_IN_FOLDER = Path(__file__).parent
_KEYS = (
    "name",
    "looks_for",
    "features",
    "languages",
    "order",
    "cue",
    "relation",
    "dependent",
    "through",
    "is_shared_by_conjuncts",
    "may_attach_elsewhere",
    "is_read_from_spelling",
    "layer",
    "controller",
    "target",
    "relativizer",
    "auxiliary",
    "exclude",
    "include",
)
_SHARED_EXCLUSIONS = ("subjects", "modifiers")
"""What `include` may name. Each is a file of this folder, after an underscore."""
_ROLES = ("controller", "target", "clause")
_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Exclusion:
    """An `[[exclude]]` table: agreements that make no item.

    Attributes:
        reason: What `skipped` says of them.
        features: Those for which it applies.
        patterns: By role: the controller, the target or the clause. All of them must match.
    """

    reason: str
    features: tuple[str, ...]
    patterns: Mapping[str, Pattern]


@dataclass(frozen=True)
class Declaration:
    """A kind of agreement as its file declares it. The first six fields are a `Phenomenon`'s.

    Attributes:
        relation: The dependency relations, one of which joins the controller and the target.
        dependent: Which of the two hangs on the other: `controller` or `target`.
        through: A target that hangs by one of these, as an auxiliary does, stands for its head.
            That head, or else the target itself, is the *clause*.
        is_shared_by_conjuncts: Whether a later conjunct has the controller of the first.
        may_attach_elsewhere: Whether a reader could take the target to go with another noun.
        is_read_from_spelling: Whether the target is a French participle, which needs no tags.
        layer: The layer of the target's feature, as `obj` in `Number[obj]`.
        controller: What the controller must be.
        target: What the target must be.
        relativizer: Which of the clause's dependents is the relativizer.
        auxiliary: Which of the clause's dependents is the auxiliary.
        exclusions: The agreements to skip. The first that applies gives the reason.
        checksum: A hash of what the file says, whatever its comments and its layout.
    """

    name: str
    looks_for: str
    features: tuple[str, ...]
    languages: tuple[str, ...] | None
    order: str
    cue: re.Pattern[str] | None
    relation: tuple[str, ...]
    dependent: str
    through: tuple[str, ...]
    is_shared_by_conjuncts: bool
    may_attach_elsewhere: bool
    is_read_from_spelling: bool
    layer: str | None
    controller: Pattern
    target: Pattern
    relativizer: Pattern | None
    auxiliary: Pattern | None
    exclusions: tuple[Exclusion, ...]
    checksum: str


@cache
def built_in() -> dict[str, Declaration]:
    """Return the declarations that come with agreebase, by name."""
    declarations = map(read_declaration, sorted(_BUILT_IN_FOLDER.glob("[!_]*.toml")))
    return {declaration.name: declaration for declaration in declarations}


def read_declaration(path: Path) -> Declaration:
    """Read and check a declaration. Unless it gives a name, it is named after its file."""
    try:
        return _declaration(_read_toml(path), default_name=path.stem)
    except (DeclarationError, tomllib.TOMLDecodeError, RecursionError) as error:
        cause = f"this is no declaration of a phenomenon: {error}"
        raise InputError(path, None, cause, code="bad-declaration") from None


def _read_toml(path: Path) -> dict[str, Any]:
    if path.parent == _BUILT_IN_FOLDER:
        return tomllib.loads(path.read_text("utf-8"))
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise DeclarationError(f"it is over the limit of {_MAX_BYTES:,} bytes")
    return tomllib.loads("\n".join(line for _, line in Source(path).lines()))


class _Table:
    """A TOML table whose keys are checked at once, and whose values are as they are read.

    Args:
        entries: What the file has.
        called: How a message names it.
        known: The keys that it may have.
        needed: The keys that it must have.
    """

    def __init__(
        self, entries: object, called: str, known: Sequence[str], needed: Sequence[str]
    ) -> None:
        if not isinstance(entries, Mapping):
            raise DeclarationError(f"{called} must be a table")
        for key in entries:
            if key not in known:
                raise DeclarationError(
                    f"{called} has the unknown key {key}. It takes {', '.join(known)}"
                )
        for key in needed:
            if key not in entries:
                raise DeclarationError(f"{called} lacks the key {key}")
        self.entries = entries

    def strings(self, key: str, choices: Sequence[str] = ()) -> tuple[str, ...]:
        return as_strings(self.entries[key], key, choices) if key in self.entries else ()

    def string(self, key: str, default: str = "", choices: Sequence[str] = ()) -> str:
        values = self.strings(key, choices)
        if len(values) > 1:
            raise DeclarationError(f"{key} takes one value")
        return values[0] if values else default

    def boolean(self, key: str) -> bool:
        return as_boolean(self.entries.get(key, False), key)

    def pattern(self, key: str) -> Pattern | None:
        return as_pattern(self.entries[key], key) if key in self.entries else None


def _declaration(entries: dict[str, Any], default_name: str) -> Declaration:
    table = _Table(entries, "it", _KEYS, needed=("relation", "dependent", "target"))
    name = table.string("name", default_name)
    if not re.fullmatch(r"\w[\w.-]*", name) or name == "all":
        raise DeclarationError(
            f"a name is letters, digits, _, . and -, and is not all; {name!r} will not do"
        )
    relation = table.strings("relation")
    construction = f"a controller and a target joined by {' or '.join(relation)}"
    canonical_text = json.dumps(entries, sort_keys=True, default=str)
    return Declaration(
        name=name,
        looks_for=table.string("looks_for", construction),
        features=table.strings("features", FEATURES) or ("number",),
        languages=table.strings("languages") or None,
        order=table.string("order", "controller-first", get_args(Order)),
        cue=as_regex(entries["cue"], "cue") if "cue" in entries else None,
        relation=relation,
        dependent=table.string("dependent", choices=("controller", "target")),
        through=table.strings("through"),
        is_shared_by_conjuncts=table.boolean("is_shared_by_conjuncts"),
        may_attach_elsewhere=table.boolean("may_attach_elsewhere"),
        is_read_from_spelling=table.boolean("is_read_from_spelling"),
        layer=table.string("layer") or None,
        controller=as_pattern(entries.get("controller", {"upos": ["NOUN", "PROPN"]}), "controller"),
        target=as_pattern(entries["target"], "target"),
        relativizer=table.pattern("relativizer"),
        auxiliary=table.pattern("auxiliary"),
        exclusions=_exclusions(table),
        checksum=hashlib.sha256(canonical_text.encode()).hexdigest(),
    )


def _exclusions(table: _Table) -> tuple[Exclusion, ...]:
    """Return the file's own exclusions, and then those that it includes."""
    stated = table.entries.get("exclude", [])
    if not isinstance(stated, list):
        raise DeclarationError("each exclusion starts with [[exclude]], in double brackets")
    included = []
    for name in table.strings("include", _SHARED_EXCLUSIONS):
        included += _read_toml(_BUILT_IN_FOLDER / f"_{name}.toml")["exclude"]
    return tuple(map(_exclusion, stated + included))


def _exclusion(entries: dict[str, Any]) -> Exclusion:
    table = _Table(entries, "an exclusion", ("reason", "features", *_ROLES), needed=("reason",))
    roles = [role for role in _ROLES if role in entries]
    if not roles:
        raise DeclarationError(f"an exclusion must say something of {' or '.join(_ROLES)}")
    return Exclusion(
        reason=table.strings("reason")[0],
        features=as_strings(entries.get("features", list(FEATURES)), "exclude.features", FEATURES),
        patterns={role: as_pattern(entries[role], f"exclude.{role}") for role in roles},
    )
