"""A kind of agreement, as a TOML file declares it."""

import hashlib
import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from agreebase.errors import InputError
from agreebase.ingest.languages.morphology import FEATURES
from agreebase.ingest.phenomena.patterns import (
    DeclarationError,
    Pattern,
    compile_pattern,
    expression,
    flag,
    strings,
)
from agreebase.ingest.readers.source import Source

CONTROLLERS = ("nouns", "all")
ORDERS = ("controller-first", "any")

_FOLDER = Path(__file__).parent
_KEYS = (
    "name looks_for features languages order cue relation dependent through is_shared_by_conjuncts "
    "may_attach_elsewhere is_read_from_spelling layer controller target relativizer auxiliary exclude include"
)
_WORDS = ("controller", "target", "clause")
_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Exclusion:
    reason: str
    features: tuple[str, ...]
    words: Mapping[str, Pattern]
    """By role. It applies if all of them match."""


@dataclass(frozen=True)
class Declaration:
    """docs/phenomena.md says what each of these means."""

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
    """Of what the file says, whatever its comments and its layout."""


@cache
def built_in() -> dict[str, Declaration]:
    declared = (
        read_declaration(path)
        for path in sorted(_FOLDER.glob("*.toml"))
        if not path.stem.startswith("_")
    )
    return {declaration.name: declaration for declaration in declared}


def read_declaration(path: Path) -> Declaration:
    try:
        return _declaration(_table(path), path.stem)
    except (DeclarationError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(path, None, f"this is no declaration of a phenomenon: {error}") from None


def _table(path: Path) -> dict[str, Any]:
    if path.parent == _FOLDER:
        return tomllib.loads(path.read_text("utf-8"))
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise DeclarationError(f"it is over the limit of {_MAX_BYTES:,} bytes")
    return tomllib.loads("\n".join(line for _, line in Source(path).lines()))


def _check_keys(table: object, known: str, needed: tuple[str, ...], place: str) -> None:
    if not isinstance(table, Mapping):
        raise DeclarationError(f"{place} must be a table")
    for key in table:
        if key not in known.split():
            raise DeclarationError(
                f"{place} has the unknown key {key}. It takes {', '.join(known.split())}"
            )
    for key in needed:
        if key not in table:
            raise DeclarationError(f"{place} lacks the key {key}")


def _declaration(table: dict[str, Any], default_name: str) -> Declaration:
    _check_keys(table, _KEYS, ("relation", "dependent", "target"), "it")

    def listed(key: str, among: str | None = None) -> tuple[str, ...]:
        return strings(table[key], key, among) if key in table else ()

    def one(key: str, default: str, among: str | None = None) -> str:
        if len(values := listed(key, among) or (default,)) > 1:
            raise DeclarationError(f"{key} takes one value")
        return values[0]

    def word(key: str) -> Pattern | None:
        return compile_pattern(table[key], key) if key in table else None

    if not re.fullmatch(r"\w[\w.-]*", name := one("name", default_name)) or name == "all":
        raise DeclarationError(
            f"a name is letters, digits, _, . and -, and is not all; {name!r} will not do"
        )
    if not isinstance(own := table.get("exclude", []), list):
        raise DeclarationError("each exclusion starts with [[exclude]], in double brackets")
    shared = [
        _table(_FOLDER / f"_{part}.toml")["exclude"]
        for part in listed("include", "subjects modifiers")
    ]
    return Declaration(
        name=name,
        looks_for=one(
            "looks_for", f"a controller and a target joined by {' or '.join(listed('relation'))}"
        ),
        features=listed("features", " ".join(FEATURES)) or ("number",),
        languages=listed("languages") or None,
        order=one("order", ORDERS[0], " ".join(ORDERS)),
        cue=expression(table["cue"], "cue") if "cue" in table else None,
        relation=listed("relation"),
        dependent=one("dependent", "", "controller target"),
        through=listed("through"),
        is_shared_by_conjuncts=flag(
            table.get("is_shared_by_conjuncts", False), "is_shared_by_conjuncts"
        ),
        may_attach_elsewhere=flag(table.get("may_attach_elsewhere", False), "may_attach_elsewhere"),
        is_read_from_spelling=flag(
            table.get("is_read_from_spelling", False), "is_read_from_spelling"
        ),
        layer=one("layer", "") or None,
        controller=compile_pattern(
            table.get("controller", {"upos": ["NOUN", "PROPN"]}), "controller"
        ),
        target=compile_pattern(table["target"], "target"),
        relativizer=word("relativizer"),
        auxiliary=word("auxiliary"),
        exclusions=tuple(_exclusion(table) for tables in (own, *shared) for table in tables),
        checksum=hashlib.sha256(
            json.dumps(table, sort_keys=True, default=str).encode()
        ).hexdigest(),
    )


def _exclusion(table: dict[str, Any]) -> Exclusion:
    _check_keys(table, f"reason features {' '.join(_WORDS)}", ("reason",), "an exclusion")
    words = {
        role: compile_pattern(table[role], f"exclude.{role}") for role in _WORDS if role in table
    }
    if not words:
        raise DeclarationError(f"an exclusion must say something of {' or '.join(_WORDS)}")
    features = strings(
        table.get("features", list(FEATURES)), "exclude.features", " ".join(FEATURES)
    )
    return Exclusion(strings(table["reason"], "reason")[0], features, words)
