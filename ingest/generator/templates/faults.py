"""What is wrong at one place of a template, and checks of the types that TOML gives."""

from collections.abc import Collection
from typing import Any

from agreebase.errors import did_you_mean


class TemplateError(Exception):
    """A fault in a template. The function that knows the file's path makes it an `InputError`.

    Args:
        place: The key at fault, such as `words.people`.
        cause: What is wrong there, with no full stop.
        code: The kind of fault, such as `missing-form`.
    """

    def __init__(self, place: str, cause: str, *, code: str) -> None:
        super().__init__(f"{place}: {cause}")
        self.code = code


def require_known(name: str, known: Collection[str], kind: str, place: str) -> None:
    """Refuse a name that is not among those of its kind, with the code `unknown-KIND`."""
    if name not in known:
        choices = ", ".join(known) or "none"
        cause = f"there is no {kind} {name!r}.{did_you_mean(name, known)} There is: {choices}"
        raise TemplateError(place, cause, code=f"unknown-{kind}")


def as_table(value: object, place: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    """Return a TOML table. If `keys` are given, it may have no others."""
    if not isinstance(value, dict):
        raise TemplateError(place, f"this must be a table, not {value!r}", code="wrong-type")
    if keys is not None:
        for key in value:
            require_known(key, keys, "key", place)
    return value


def as_text(value: object, place: str) -> str:
    """Return a TOML string with single spaces. A whole number, such as a person, is text too."""
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        cause = f"this must be some text in quotes, not {value!r}"
        raise TemplateError(place, cause, code="wrong-type")
    return " ".join(str(value).split())


def as_texts(value: object, place: str) -> list[str]:
    """Return a TOML array of one string or more."""
    if not isinstance(value, list) or not value:
        cause = f'this must be a list such as ["one", "other"], not {value!r}'
        raise TemplateError(place, cause, code="wrong-type")
    return [as_text(element, place) for element in value]


def required(table: dict[str, Any], key: str, place: str) -> Any:
    """Return the value of a key that a table must have."""
    if key not in table:
        raise TemplateError(place, f"the key {key} is missing", code="missing-key")
    return table[key]
