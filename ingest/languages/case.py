"""Capital letters."""

import itertools


def match_case(form: str, model: str) -> str:
    """A lower-case form, capitalised as `model` is: XVIIIe gives XVIIIes."""
    if model.isupper() and len(model) > 1:
        return form.upper()
    shared = itertools.takewhile(
        lambda letters: letters[0].lower() == letters[1], zip(model, form, strict=False)
    )
    kept = "".join(letter for letter, _ in shared)
    return (
        kept + form[len(kept) :] if kept or not model[:1].isupper() else form[:1].upper() + form[1:]
    )
