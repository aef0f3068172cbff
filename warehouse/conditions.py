"""Conditions: named SQL predicates over `item_tokens`, which choose the words to hide."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import duckdb

from agreebase.database.sqltext import Node, children, expression, packaged, syntax_tree
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.records import NO_TARGET

if TYPE_CHECKING:
    from agreebase.warehouse import Warehouse

# Reasons for `skipped`.
SAME_AS_OTHERS = "the control would hide all that mask_others hides"
_WHOLE_SENTENCES = (
    "words after the target may decide its form, so only whole sentences are compared"
)
_NO_REGIONS = "its controller may follow its target, so it has no regions"
_NO_GROUP = (
    "the words that go with the controller cannot be told: "
    "mark them all, as in [les vieux amis] or [[Marie]]"
)

_ROLES = ("controller", "relativizer", "auxiliary")
_ANNOTATIONS = {"lemma", "upos", "number", "gender", "feats", "head", "deprel", "is_attractor"}
_NEED_CONTROLLER = {"region", "in_controller_group", "from_controller", "random_rank"}
"""The columns that are null for an item with no controller."""
_NEED_ORDER = {"region", "from_target", "random_rank"}
"""The columns that are null for an item whose cue may follow its target."""
_NEGATIONS = {"OPERATOR_NOT", "COMPARE_NOTEQUAL", "COMPARE_NOT_IN", "COMPARE_DISTINCT_FROM"}


@dataclass(frozen=True)
class Condition:
    """A name for the words that a predicate over `item_tokens` is true of."""

    name: str
    predicate: str
    is_stored: bool = False
    """Whether it comes from the warehouse, and not from the user or from us. It reads no file."""

    def needs(self, *, sees_suffix: bool) -> dict[str, str]:
        """Return what an item must have for the predicate to mean anything.

        A predicate needs each role that it asks for, and each annotation that it reads. A role
        that it only rules out is not needed.

        Args:
            sees_suffix: Whether the run reads the words after a target.

        Returns:
            SQL that must be true of some word of the item, by the reason to skip the item if it is
            not. The first reason that applies is the one to give.
        """
        columns: set[str] = set()
        roles: set[str] = set()
        needs_group = False
        for node, is_negated in _nodes(syntax_tree(self.predicate), is_negated=False):
            if node["class"] == "COLUMN_REF":
                column = node["column_names"][-1].lower()
                columns.add(column)
                needs_group |= column == "in_controller_group" and not is_negated
            elif node["class"] == "CONSTANT" and not is_negated:
                roles.update(role for role in _ROLES if f"'{role}'" in str(node))
        if columns & _NEED_CONTROLLER:
            roles.add("controller")

        needs = {NO_TARGET: "role = 'target'"}
        if not sees_suffix:
            needs[_WHOLE_SENTENCES] = "from_target is not null"
        elif columns & _NEED_ORDER:
            needs[_NO_REGIONS] = "from_target is not null"
        for name in sorted(roles | (columns & _ANNOTATIONS)):
            if name in roles:
                needs[f"the item has no {name}"] = f"role = '{name}'"
            elif name == "is_attractor":
                needs["the attractors are not known"] = "is_attractor is not null"
            else:
                needs[f"the words' {name} is not known"] = f"{name} is not null"
        if needs_group:
            needs[_NO_GROUP] = "position = 1 and in_controller_group is not null"
        if self.name == "mask_random":
            needs[SAME_AS_OTHERS] = "random_rank > 2"
        return needs

    def words_sql(self, *, sees_suffix: bool) -> str:
        """Return SQL that is true of the rows of `item_tokens` that this hides.

        Only a word that the run reads can be hidden, and never the target.
        """
        is_read = "role is distinct from 'target'" if sees_suffix else "from_target < 0"
        return f"{is_read} and {expression(self.predicate)}"


def _nodes(node: Node, *, is_negated: bool) -> Iterator[tuple[Node, bool]]:
    """Yield each expression of a tree, with whether an odd number of negations is above it."""
    yield node, is_negated
    if node["type"] in _NEGATIONS:
        is_negated = not is_negated
    for child in children(node):
        yield from _nodes(child, is_negated=is_negated)


def built_in() -> dict[str, str]:
    """Return the predicate of each condition of `sql/conditions`, by its name."""
    return {
        name: re.sub(r"(?m)^--.*\n", "", sql).strip()
        for name, sql in packaged("conditions").items()
    }


def check_predicate(warehouse: "Warehouse", predicate: str) -> None:
    """Refuse SQL that is not true or false of a row of `item_tokens`."""
    try:
        described = warehouse.query(f"describe select {expression(predicate)} from item_tokens")
    except AgreebaseError as error:
        raise AgreebaseError(
            f"{predicate!r} is not a predicate over item_tokens: ",
            error.diagnostic,
            code="bad-predicate",
        ) from None
    column_type = described["column_type"][0]
    if column_type != "BOOLEAN":
        raise AgreebaseError(
            f"{predicate!r} must be true or false of a word, but it gives {column_type}.",
            code="bad-predicate",
        )


def choose_conditions(
    warehouse: "Warehouse", names: Sequence[str] | None, masks: Mapping[str, str] | None = None
) -> list[Condition]:
    """Return the conditions that a job asks for, checked, with `none` first if it is among them.

    Args:
        warehouse: It holds the conditions that earlier jobs have defined.
        names: Conditions that are built in or stored. None stands for all that are built in.
        masks: The predicates of further conditions, by name.
    """
    masks = masks or {}
    ours = built_in()
    known = _known_predicates(warehouse, ours)
    for name, predicate in masks.items():
        _check_mask(name, predicate, known)
        check_predicate(warehouse, predicate)
        known.setdefault(name, predicate.strip())

    chosen = list(ours if names is None else names)
    conditions = []
    for name in dict.fromkeys([*chosen, *masks]):
        if name not in known:
            raise AgreebaseError(
                f"There is no condition {name!r}. There is: {', '.join(known)}.",
                code="unknown-condition",
            )
        is_stored = name not in ours and name not in masks
        conditions.append(Condition(name, known[name], is_stored))
    for condition in conditions:
        if condition.is_stored:
            _require_no_files(warehouse, condition)
    return sorted(conditions, key=lambda condition: condition.name != "none")


def _known_predicates(warehouse: "Warehouse", ours: dict[str, str]) -> dict[str, str]:
    """Return the built-in predicates and the stored ones, which must not contradict them."""
    stored = dict(warehouse.query("select condition, predicate from conditions").rows())
    for name in sorted(ours.keys() & stored.keys()):
        if stored[name] != ours[name]:
            raise AgreebaseError(
                f"In this warehouse, the condition {name} has been changed to mean "
                f"`{stored[name]}`.",
                code="altered-condition",
            )
    return ours | stored


def _check_mask(name: str, predicate: str, known: Mapping[str, str]) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise AgreebaseError(
            f"A condition's name is letters, digits, _, . and -; {name!r} is not.",
            code="bad-condition-name",
        )
    if name in known and known[name].split() != predicate.split():
        raise AgreebaseError(
            f"The condition {name} already means `{known[name]}`. Choose another name.",
            code="condition-name-taken",
        )


def _require_no_files(warehouse: "Warehouse", condition: Condition) -> None:
    with warehouse.read(is_sealed=True) as connection:
        try:
            connection.execute(f"select {expression(condition.predicate)} from item_tokens limit 0")
        except duckdb.PermissionException:
            raise AgreebaseError(
                f"The condition {condition.name} reads a file, which SQL from a warehouse may not "
                "do. If you trust it, give it again: ",
                Option("masks", {condition.name: condition.predicate}),
                code="untrusted-condition",
            ) from None
