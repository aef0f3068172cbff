"""An English finite verb in the other number."""

import re

from agreebase.records import Token

_PLURALS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_SINGULARS = {plural: singular for singular, plural in _PLURALS.items()}
_MODALS = {"can", "could", "may", "might", "must", "shall", "should", "will", "would", "ought"}


def other_number(verb: Token, number: str) -> str | None:
    form, negation = re.split(r"(?=n['’]t$)|$", verb.form, maxsplit=1)
    if irregular := (_PLURALS if number == "Sing" else _SINGULARS).get(form):
        return irregular + negation
    if form in _PLURALS or form in _SINGULARS or not form.isalpha():
        return None
    if form in _MODALS or verb.value("tense") == "Past":
        return verb.form
    if negation or form in ("be", "am"):
        return None
    lemma = verb.lemma and verb.lemma.lower()
    if number == "Plur":
        return _third_person(form) if form == lemma else None
    # Without the lemma, "lies" could be of "lie" or of "ly", and "passes" of "pass" or of "passe".
    stems = (
        [lemma]
        if lemma
        else [
            re.sub(r"(?<=.[^aeiou])ies$", "y", form),
            re.sub("(?<=ss|sh|ch|zz|.x)es$", "", form),
            form[:-1],
        ]
    )
    return next((stem for stem in stems if _third_person(stem) == form), None)


def irregular_number(form: str) -> str | None:
    """The number of a form of be, have, do or go, whatever its tense and negation."""
    form = re.sub("n['’]t$", "", form.lower())
    return "Sing" if form in _PLURALS else "Plur" if form in _SINGULARS else None


def _third_person(stem: str) -> str:
    if re.search("(s|sh|ch|x|z|[^aeiou]o)$", stem):
        return f"{stem}es"
    return f"{stem[:-1]}ies" if re.search("[^aeiou]y$", stem) else f"{stem}s"
