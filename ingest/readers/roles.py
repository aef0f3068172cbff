"""The roles that a table's columns may play, and which of them go together."""

from collections.abc import Iterable, Mapping

from agreebase.diagnostics import Message, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.readers.rows import column_key

Roles = Mapping[str, str]
"""Each role's column, by its header or its number from 1; or several columns joined by `+`."""

SENTENCE_COLUMNS = ("sentence", "text", "stimulus")
ID_COLUMNS = ("id", "source_id", "item_id", "item")
TWO_ROLES = Message(Option("columns"), " gives two roles to one column")

_OF_ITEMS = ("value", "controller", "attractor", "attractor_value", "id")
_SHAPES_OF_PAIRS = {
    ("good", "bad"): ("target", *_OF_ITEMS),
    ("sentence", "label"): ("pair", "target", *_OF_ITEMS),
    ("sentence", "other_sentence", "label"): ("target", *_OF_ITEMS),
    ("prefix", "good", "bad"): ("suffix", *_OF_ITEMS),
    ("prefix", "singular", "plural", "value"): ("suffix", *_OF_ITEMS),
    ("prefix", "good", "twin", "bad"): ("suffix", "value", "id"),
}
"""The roles that each shape of table needs, and those that it may have too."""
_SHAPES_OF_SENTENCES = {
    ("sentence",): ("region", "id"),
    ("word",): ("id", "order"),
    ("prefix", "form"): ("other_form", "suffix", "id"),
}
_SHAPES = _SHAPES_OF_PAIRS | _SHAPES_OF_SENTENCES

ROLES = tuple(dict.fromkeys(role for shape in _SHAPES.items() for part in shape for role in part))


def parse_columns(columns: str | Mapping[str, str | int]) -> dict[str, str]:
    """Return each role's column, from a mapping or from a text such as `good=sen,bad=3`."""
    given: Iterable[tuple[str, str | int]]
    if isinstance(columns, Mapping):
        given = columns.items()
    else:
        partitions = (assignment.partition("=") for assignment in columns.split(","))
        given = ((role, name) for role, _, name in partitions)
    roles: dict[str, str] = {}
    for given_role, given_name in given:
        role = given_role.strip().lower()
        name = str(given_name).strip()
        if role not in ROLES or not name or role in roles:
            raise AgreebaseError(
                Option("columns"),
                f" takes ROLE=NAME, once for any of {', '.join(ROLES)}; not {role}={name}.",
                code="bad-role",
            )
        roles[role] = name
    _require_one_shape(roles)
    return roles


def as_option(roles: Roles) -> Option:
    """Return the option that gives these roles."""
    return Option("columns", ",".join(f"{role}={column}" for role, column in roles.items()))


def are_of_sentences(roles: Roles) -> bool:
    """Return whether these are the roles of single sentences, and not of pairs."""
    return _needed_roles(roles) in _SHAPES_OF_SENTENCES


def _needed_roles(roles: Roles) -> tuple[str, ...] | None:
    """Return the roles that the shape of this table needs, or None if it has no known shape."""
    for needed, optional in _SHAPES.items():
        if set(needed) <= set(roles) <= {*needed, *optional}:
            return needed
    return None


def _require_one_shape(roles: Roles) -> None:
    needed = _needed_roles(roles)
    if needed is None:
        shapes = [
            f"{', '.join(shape)} ({', '.join(optional)})" for shape, optional in _SHAPES.items()
        ]
        raise AgreebaseError(
            Option("columns"),
            " needs one of these sets of roles, and may have those in its brackets:\n  ",
            "\n  ".join(shapes),
            code="incomplete-roles",
        )
    if len({column_key(roles[role]) for role in needed}) < len(needed):
        raise AgreebaseError(TWO_ROLES, ".", code="two-roles-for-one-column")
