"""The four forms of a French past participle, from any one of them."""

import re

from agreebase.ingest.languages.case import match_case
from agreebase.records import DISAGREES, SPELT_ALIKE, Skip

INVARIABLE = "the participle is invariable"

_CELLS = [("Masc", "Sing"), ("Masc", "Plur"), ("Fem", "Sing"), ("Fem", "Plur")]
_OTHER = {"Sing": "Plur", "Plur": "Sing", "Masc": "Fem", "Fem": "Masc"}
# Participles whose s belongs to the stem: the families of prendre, mettre, acquérir, asseoir and clore.
_STEM_IN_S = re.compile(
    r"(?:.*pris|.*quis|.*clos|(?:in|oc|re|per)clus|(?:oc|circon)cis|(?:r?as|sur|mes)?sis"
    r"|(?:r[ée]|dé)?(?:ad|com|compro|é|entre|o|per|pro|sou|trans|main)?mis)(?=(?:es?)?$)"
)
_STEM_IN_SOUS = re.compile(r"(.*(?:ab|dis|ré)sou)(?:s|tes?)")
_STEM = re.compile(r"(.*(?:[éiïuû]|[^aeéo]it|[aeo]int|[ao]it|[eo]rt))(?:e?s?)")
_CIRCUMFLEX = {"du": "dû", "redu": "redû", "mu": "mû", "recru": "recrû"}
_INVARIABLE = {"été", "pu", "fallu", "plu", "déplu", "complu", "ri", "souri", "nui", "lui", "suffi"}


def paradigm(form: str) -> dict[tuple[str, str], str] | None:
    """The forms by gender and number, in lower case; None if `form` does not end as a participle does."""
    form = form.lower()
    if match := _STEM_IN_S.match(form):
        forms = [match[0], match[0], f"{match[0]}e", f"{match[0]}es"]
    elif match := _STEM_IN_SOUS.fullmatch(form):
        forms = [f"{match[1]}{ending}" for ending in ("s", "s", "te", "tes")]
    elif match := _STEM.fullmatch(form):
        stem = re.sub("û$", "u", match[1])
        singular = form if form.endswith("û") else _CIRCUMFLEX.get(stem, stem)
        forms = [form if form == stem else singular, f"{stem}s", f"{stem}e", f"{stem}es"]
    else:
        return None
    return dict(zip(_CELLS, forms, strict=True))


def cells(form: str) -> list[tuple[str, str]]:
    """The genders and numbers that are spelt so. Pris has two."""
    return [cell for cell, spelling in (paradigm(form) or {}).items() if spelling == form.lower()]


def shows_agreement(form: str) -> bool:
    """Whether the form is feminine or plural. The masculine singular is also the form that agrees with nothing."""
    return ("Masc", "Sing") not in cells(form)


def is_invariable(form: str) -> bool:
    return form.lower() in _INVARIABLE


def contrast(
    form: str, feature: str, *, number: str | None = None, gender: str | None = None
) -> tuple[str, str] | Skip:
    """The form's value of `feature`, and the form that differs in that alone.

    `number` and `gender` are the controller's, where they are known.
    """
    if is_invariable(form):
        return Skip(INVARIABLE, form)
    forms = paradigm(form)
    if not forms or not cells(form):
        return Skip("the target is not spelt as a participle", form)
    fitting = [(g, n) for g, n in cells(form) if gender in (None, g) and number in (None, n)]
    if not fitting:
        return Skip(DISAGREES, form)
    if len(fitting) > 1 and feature == "gender":
        return Skip("the participle's number is not known", form)
    own_gender, own_number = fitting[0]
    wrong = forms[
        (own_gender, _OTHER[own_number])
        if feature == "number"
        else (_OTHER[own_gender], own_number)
    ]
    if wrong == form.lower():
        return Skip(SPELT_ALIKE, form)
    return own_number if feature == "number" else own_gender, match_case(wrong, form)
