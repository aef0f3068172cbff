"""Conditions: named SQL predicates that choose the words to hide."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from agreebase.database.sqltext import children, expression, packaged, syntax_tree
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.records import NO_TARGET
from agreebase.warehouse import Warehouse

SAME_AS_OTHERS = "the control would hide all that mask_others hides"

_WHOLE_SENTENCES = (
    "words after the target may decide its form, so only whole sentences are compared"
)
_NO_REGIONS = "its controller may follow its target, so it has no regions"
_NO_GROUP = "the words that go with the controller cannot be told: mark them all, as in [les vieux amis] or [[Marie]]"
_GROUP = "controller's group"
_ROLES = ("controller", "relativizer", "auxiliary")
_NEGATIONS = {"OPERATOR_NOT", "COMPARE_NOTEQUAL", "COMPARE_NOT_IN", "COMPARE_DISTINCT_FROM"}
_NEED_CONTROLLER = {"region", "in_controller_group", "from_controller", "random_rank"}
_NEED_ORDER = {"region", "from_target", "random_rank"}
_ANNOTATIONS = {"lemma", "upos", "number", "gender", "feats", "head", "deprel", "is_attractor"}


@dataclass(frozen=True)
class Condition:
    name: str
    predicate: str
    is_stored: bool = False
    """Whether it comes from the warehouse, and not from the user or from agreebase. It then reads no file."""

    def needs(self, *, sees_suffix: bool) -> dict[str, str]:
        """What an item must have for the predicate to mean anything: a reason, and SQL that must be true of a word.

        A predicate needs each role that it asks for, and each annotation that it reads. A role that it only
        rules out is not needed.
        """
        mentioned = set(_mentions(syntax_tree(self.predicate), is_negated=False))
        needs = {NO_TARGET: "role = 'target'"}
        if not sees_suffix or mentioned & _NEED_ORDER:
            needs[_NO_REGIONS if sees_suffix else _WHOLE_SENTENCES] = "from_target is not null"
        for name in sorted(mentioned - _NEED_ORDER - {_GROUP}):
            if name in _ANNOTATIONS:
                what = "attractors are" if name == "is_attractor" else f"words' {name} is"
                needs[f"the {what} not known"] = f"{name} is not null"
            else:
                needs[f"the item has no {name}"] = f"role = '{name}'"
        if _GROUP in mentioned:
            needs[_NO_GROUP] = "position = 1 and in_controller_group is not null"
        if self.name == "mask_random":
            needs[SAME_AS_OTHERS] = "random_rank > 2"
        return needs

    def words_sql(self, *, sees_suffix: bool) -> str:
        """True of the rows of `item_tokens` that are chosen: only the other words that the model reads can be."""
        is_read = "role is distinct from 'target'" if sees_suffix else "from_target < 0"
        return f"{is_read} and {expression(self.predicate)}"


def _mentions(node: dict[str, Any], *, is_negated: bool) -> Iterator[str]:
    if node["class"] == "COLUMN_REF":
        column = node["column_names"][-1].lower()
        yield from ["controller"] if column in _NEED_CONTROLLER else {column} & _ANNOTATIONS
        yield from {column} & _NEED_ORDER
        if column == "in_controller_group" and not is_negated:
            yield _GROUP
    elif node["class"] == "CONSTANT" and not is_negated:
        yield from (role for role in _ROLES if f"'{role}'" in str(node))
    for child in children(node):
        yield from _mentions(child, is_negated=is_negated != (node["type"] in _NEGATIONS))


def built_in() -> dict[str, str]:
    return {
        name: re.sub(r"(?m)^--.*\n", "", sql).strip()
        for name, sql in packaged("conditions").items()
    }


def check_predicate(warehouse: Warehouse, predicate: str) -> None:
    try:
        kind = warehouse.query(f"describe select {expression(predicate)} from item_tokens")[
            "column_type"
        ][0]
    except AgreebaseError as error:
        raise AgreebaseError(
            f"{predicate!r} is not a predicate over item_tokens: {error}"
        ) from None
    if kind != "BOOLEAN":
        raise AgreebaseError(f"{predicate!r} must be true or false of a word, but it gives {kind}.")


def choose_conditions(
    warehouse: Warehouse, names: Sequence[str] | None, masks: Mapping[str, str] | None = None
) -> list[Condition]:
    """The named conditions (by default the built-in ones), and the new ones of `masks`."""
    ours, stored = (
        built_in(),
        dict(warehouse.query("select condition, predicate from conditions").rows()),
    )
    for name in sorted(name for name in ours if stored.get(name, ours[name]) != ours[name]):
        raise AgreebaseError(
            f"In this warehouse, the condition {name} has been changed to mean `{stored[name]}`."
        )
    known = ours | stored
    for name, predicate in (masks or {}).items():
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise AgreebaseError(
                f"A condition's name is letters, digits, _, . and -; {name!r} is not."
            )
        if known.setdefault(name, predicate.strip()).split() != predicate.split():
            raise AgreebaseError(
                f"The condition {name} already means `{known[name]}`. Choose another name."
            )
        check_predicate(warehouse, predicate)
    chosen = dict.fromkeys([*(built_in() if names is None else names), *(masks or {})])
    if unknown := [name for name in chosen if name not in known]:
        raise AgreebaseError(f"There is no condition {unknown[0]!r}. There is: {', '.join(known)}.")
    conditions = [
        Condition(name, known[name], is_stored=name not in {*ours, *(masks or {})})
        for name in chosen
    ]
    for condition in conditions:
        if condition.is_stored:
            _check_stored(warehouse, condition)
    return sorted(conditions, key=lambda condition: condition.name != "none")


def _check_stored(warehouse: Warehouse, condition: Condition) -> None:
    with warehouse.read(is_sealed=True) as connection:
        try:
            connection.execute(f"select {expression(condition.predicate)} from item_tokens limit 0")
        except duckdb.PermissionException:
            raise AgreebaseError(
                f"The condition {condition.name} reads a file, which SQL from a warehouse may not do. If you trust "
                "it, give it again: ",
                Option("masks", {condition.name: condition.predicate}),
                code="untrusted-condition",
            ) from None
