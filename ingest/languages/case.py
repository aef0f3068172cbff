"""Capital letters."""


def match_case(form: str, model: str) -> str:
    """A lower-case form, capitalised as `model` is."""
    if model.isupper() and len(model) > 1:
        return form.upper()
    return form[:1].upper() + form[1:] if model[:1].isupper() else form
