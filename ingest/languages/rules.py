"""Wrong forms by rule, where a language's spelling makes them sure."""

import re
from collections.abc import Callable

from agreebase.ingest.languages import french_participles, other_verb_number
from agreebase.ingest.languages.morphology import Inflection, is_finite
from agreebase.records import Token

_ENGLISH_PASTS_ALIKE = re.compile(
    "(re|up|off|out|broad|fore|mis|over|under)?"
    "(beat|bet|bid|burst|cast|cost|cut|fit|hit|hurt|let|put|quit|read|set|shed|shut|split|spread|thrust)"
)
_FRENCH_FEMININES = {
    "(?<!favor)(?<!^co)(?<!gent)(?<!g)[éiu](?<![ao]u)(?<!eu)|[ae]nt|[an]d|al|(?<!^fr)(?<!^ép)ais|ois|ain": r"\g<0>e",
    "if": "ive",
    "(?<!vi)eux": "euse",
    "el|éen|ien": r"\g<0>\g<0>",
    "ier": "ière",
}
_SPANISH_VERBS = {
    "es": "son",
    "fue": "fueron",
    "dio": "dieron",
    "vio": "vieron",
    "hizo": "hicieron",
}


def inflected(language: str | None, asked: Inflection) -> str | None:
    """In lower case. It is the word's own form where the two values are spelt alike."""
    if {asked.right("number"), asked.after("number")} - {"Sing", "Plur"}:
        return None
    rule = (_VERB_RULES if is_finite(asked.word) else _ADJECTIVE_RULES).get(language or "")
    return (
        rule(asked._replace(word=asked.word._replace(form=asked.word.form.lower())))
        if rule
        else None
    )


def is_also_right(language: str | None, asked: Inflection, form: str) -> bool:
    """English *he cut* is a past, and German *er gehe* a subjunctive."""
    if not is_finite(asked.word):
        return False
    if language == "de":
        return asked.key == "person" and asked.right("person") == "3" and form.endswith("e")
    return language == "en" and bool(_ENGLISH_PASTS_ALIKE.fullmatch(form))


def implied_values(language: str | None, verb: Token, feature: str) -> frozenset[str]:
    """English tags often mark only the third person singular. For a noun's verb, the other present is its plural."""
    is_present = (
        verb.value("tense") == "Pres"
        and verb.value("mood") in (None, "Ind")
        and verb.form.lower() != "am"
    )
    is_plural = language == "en" and is_finite(verb) and (is_present or verb.form.lower() == "were")
    return frozenset(
        ["Plur"] if is_plural and feature == "number" and not verb.value("person") else []
    )


def _third_person(language: str, asked: Inflection) -> str | None:
    if asked.key != "number" or asked.right("person") not in (None, "3"):
        return None
    return other_verb_number(language, asked.word, asked.right("number") or "")


def _english_verb(asked: Inflection) -> str | None:
    if (
        asked.key != "person"
        or asked.right("number") != "Sing"
        or "3" not in (asked.right("person"), asked.wrong_value)
    ):
        return _third_person("en", asked)
    if asked.word.lemma == "be":
        forms = (
            ("was", "were", "was") if asked.word.form in ("was", "were") else ("am", "are", "is")
        )
        return forms[int(asked.wrong_value) - 1] if asked.word.form in forms else None
    return other_verb_number("en", asked.word, "Plur" if asked.wrong_value == "3" else "Sing")


def _spanish_verb(asked: Inflection) -> str | None:
    form, lemma = asked.word.form, asked.word.lemma or ""
    if (
        asked.key != "number"
        or asked.right("person") != "3"
        or form == "hay"
        or not asked.word.value("tense")
    ):
        return None
    is_preterite = asked.word.value("tense") == "Past"
    if asked.wrong_value == "Plur":
        if form in _SPANISH_VERBS or not is_preterite:
            return _SPANISH_VERBS.get(form) or (
                f"{form}n" if form.endswith(("a", "e", "á", "é")) else None
            )
        return (
            form[:-1] + ("aron" if lemma.endswith("ar") else "eron")
            if re.search("ó$", form)
            else None
        )
    singulars = {plural: singular for singular, plural in _SPANISH_VERBS.items()}
    if form in singulars or not is_preterite:
        return singulars.get(form) or (form[:-1] if re.search("[aeáé]n$", form) else None)
    is_regular = form in (f"{lemma[:-2]}aron", f"{lemma[:-2]}ieron")
    return f"{form[:-4]}ó" if is_regular else None


def _russian_verb(asked: Inflection) -> str | None:
    """The past, except for the few whose masculine has no л, or another stem."""
    match = re.fullmatch("(.*[аеиоуыя]л)[аои]?(ся|сь)?", asked.word.form)
    if (
        not match
        or asked.word.value("tense") != "Past"
        or asked.key == "person"
        or re.search("[шч]ел$", match[1])
    ):
        return None
    endings = {"Masc": "", "Fem": "а", "Neut": "о"}
    ending = "и" if asked.after("number") == "Plur" else endings.get(asked.after("gender") or "")
    return (
        None
        if ending is None
        else match[1] + ending + (("сь" if ending else "ся") if match[2] else "")
    )


def _turkish_verb(asked: Inflection) -> str | None:
    vowels = re.findall("[aıouâeiöü]", asked.word.form)
    if (asked.key, asked.wrong_value, asked.right("person")) != (
        "number",
        "Plur",
        "3",
    ) or not vowels:
        return None
    return asked.word.form + ("lar" if vowels[-1] in "aıouâ" else "ler")


def _hindi_adjective(asked: Inflection) -> str | None:
    """Participles inflect alike. Stems in a vowel or in य are irregular."""
    match = re.fullmatch("(.+[क-मर-ह]़?)([ाेी])", asked.word.form)
    if (
        not match
        or asked.key not in ("gender", "number")
        or asked.word.upos == "DET"
        or not asked.word.value("gender")
    ):
        return None

    def ending(gender: str | None, number: str | None) -> str | None:
        is_direct = number == "Sing" and asked.right("case") in (None, "Nom")
        return {"Fem": "ी", "Masc": "ा" if is_direct else "े"}.get(gender or "")

    wrong = ending(asked.after("gender"), asked.after("number"))
    return (
        match[1] + wrong
        if wrong and match[2] == ending(asked.right("gender"), asked.right("number"))
        else None
    )


def _french_adjective(asked: Inflection) -> str | None:
    word, gender, number = asked.word, asked.after("gender"), asked.after("number")
    if word.value("verbform") == "Part" and word.value("tense") != "Pres":
        return (french_participles.paradigm(word.form) or {}).get((gender or "", number or ""))
    lemma = (word.lemma or "").lower()
    if word.upos != "ADJ" or not lemma.isalpha():
        return None
    forms = {"Masc": lemma, "Fem": lemma if lemma.endswith("e") else None}
    for ending, feminine in _FRENCH_FEMININES.items():
        if match := re.search(f"({ending})$", lemma):
            doubled = lemma + lemma[-1] + "e"
            forms["Fem"] = (
                doubled
                if feminine.count("<0>") > 1
                else lemma[: match.start()] + match.expand(feminine)
            )
    if asked.right("gender") == "Fem" and word.form.endswith(("e", "es")):
        forms["Fem"] = word.form.removesuffix("s")

    def spelt(gender: str | None, number: str | None) -> str | None:
        singular = forms.get(gender or "")
        if singular is None or number == "Sing" or singular.endswith(("s", "x")):
            return singular
        return None if singular.endswith(("al", "au", "eu", "tout")) else f"{singular}s"

    is_regular = spelt(asked.right("gender"), asked.right("number")) == word.form
    return spelt(gender, number) if is_regular else None


def _spanish_adjective(asked: Inflection) -> str | None:
    word, lemma = asked.word, (asked.word.lemma or "").lower()
    plural = "s" * (asked.after("number") == "Plur")
    is_participle = word.value("verbform") == "Part"
    if word.upos != "ADJ" and not is_participle:
        return None
    if (match := re.fullmatch("(.{2,})([oa])s?", word.form)) and (
        is_participle or lemma == f"{match[1]}o"
    ):
        vowel = (
            {"Masc": "o", "Fem": "a"}.get(asked.after("gender") or "")
            if asked.key == "gender"
            else match[2]
        )
        return vowel and match[1] + vowel + plural
    if re.search("(e|ista|al|ar)$", lemma):
        forms = [lemma, lemma + ("s" if lemma[-1] in "ae" else "es")]
        return forms[bool(plural)] if word.form in forms else None
    return None


_Rules = dict[str, Callable[[Inflection], str | None]]
_VERB_RULES: _Rules = {
    "en": _english_verb,
    "es": _spanish_verb,
    "fr": lambda asked: _third_person("fr", asked),
    "hi": _hindi_adjective,
    "ru": _russian_verb,
    "tr": _turkish_verb,
}
_ADJECTIVE_RULES: _Rules = {
    "es": _spanish_adjective,
    "fr": _french_adjective,
    "hi": _hindi_adjective,
}
