"""Wrong forms by rule, where a language's spelling makes them sure.

A rule takes an `Inflection` whose word is in lower case. It returns the form that is asked for, or
None where it is not sure. To add one, list it in `_VERB_RULES` or `_ADJECTIVE_RULES`, at the end of
this module. French has so many that they are in `french.py`.
"""

import re
from collections.abc import Callable

from agreebase.ingest.languages import french
from agreebase.ingest.languages.morphology import Inflection, is_finite
from agreebase.ingest.languages.spelling import match_case, word_set
from agreebase.records import Skip, Token

_FRENCH_AUXILIARIES = word_set("est sont a ont était étaient avait avaient sera seront fut furent")


def inflect(language: str | None, asked: Inflection) -> str | None:
    """Return the form that is asked for, in lower case, or None if no rule is sure of it.

    It is the word's own form where the two values are spelt alike.
    """
    if not {asked.right_value("number"), asked.wanted_value("number")} <= {"Sing", "Plur"}:
        return None
    rules = _VERB_RULES if is_finite(asked.word) else _ADJECTIVE_RULES
    if language not in rules:
        return None
    return rules[language](asked._replace(word=_in_lower_case(asked.word)))


def is_also_right(language: str | None, asked: Inflection, form: str) -> bool:
    """Return whether the form that was asked for is right here too, in another tense or mood.

    English *he cut* is a past, and German *er gehe* a subjunctive.
    """
    if not is_finite(asked.word):
        return False
    if language == "de":
        is_third_person = asked.right_value("person") == "3"
        return asked.feature == "person" and is_third_person and form.endswith("e")
    return language == "en" and bool(_ENGLISH_PAST_LIKE_PRESENT.fullmatch(form))


def implied_values(language: str | None, verb: Token, feature: str) -> frozenset[str]:
    """Return the values of a feature that a verb of the third person has, though its tags do not.

    English tags often mark only the third person singular. The other present is then the plural.
    """
    if language != "en" or feature != "number" or not is_finite(verb) or verb.value("person"):
        return frozenset()
    form = verb.form.lower()
    is_present = verb.value("tense") == "Pres" and verb.value("mood") in (None, "Ind")
    if (is_present and form != "am") or form == "were":
        return frozenset(["Plur"])
    return frozenset()


def other_verb_number(language: str | None, verb: Token, number: str) -> str | None:
    """Return a French or English finite verb of the third person in the other number.

    Args:
        language: The language's code.
        verb: The verb. Its lemma and its tags are used if it has them.
        number: The number that it has now.

    Returns:
        The other form, with the verb's capitals, or None if the rules are not sure of it.
    """
    if language == "fr":
        other = french.verb_in_other_number(_in_lower_case(verb), number)
    elif language == "en":
        other = _english_verb_in_other_number(_in_lower_case(verb), number)
    else:
        return None
    return other and match_case(other, verb.form)


def value_of_pair(
    language: str | None, phenomenon: str | None, correct: str, wrong: str
) -> tuple[str, str] | None:
    """Read from the two forms of an item what it tests.

    Args:
        language: The language's code.
        phenomenon: The item's phenomenon. There are rules for subject-verb and object-participle.
        correct: The target's correct form.
        wrong: Its wrong form.

    Returns:
        The feature and the correct value, such as `("number", "Plur")`, if the rules turn one form
        into the other in exactly one way. Otherwise None.
    """
    correct = correct.replace("’", "'")
    wrong = wrong.replace("’", "'")
    if phenomenon == "subject-verb":
        readings = _readings_of_verbs(language, correct.split()[0], wrong.split()[0])
    elif phenomenon == "object-participle" and language == "fr":
        readings = _readings_of_participles(correct, wrong)
    else:
        return None
    return readings[0] if len(readings) == 1 else None


def is_auxiliary(language: str | None, form: str) -> bool:
    """Return whether a form opens with a third person of *be*, *have* or the like, and no noun."""
    word = form.split()[0].lower()
    if language == "fr":
        return word in _FRENCH_AUXILIARIES
    return language == "en" and _english_irregular_number(word) is not None


def differ_beyond_agreement(
    language: str | None, phenomenon: str | None, correct: str, wrong: str
) -> bool:
    """Return whether two forms are sure to be of two verbs or tenses, as *was* and *have* are."""
    one = correct.split()[0].lower().replace("’", "'")
    other = wrong.split()[0].lower().replace("’", "'")
    are_auxiliaries = is_auxiliary(language, one) and is_auxiliary(language, other)
    # Any other English verb's forms start alike, and "am" is left to whoever tests person.
    are_two_verbs = language == "en" and phenomenon == "subject-verb" and one[:2] != other[:2]
    if one == other or "am" in (one, other) or not (are_auxiliaries or are_two_verbs):
        return False
    is_singular = _are_singular_and_plural(language, one, other)
    return not (is_singular or _are_singular_and_plural(language, other, one))


def _readings_of_verbs(language: str | None, correct: str, wrong: str) -> list[tuple[str, str]]:
    if language == "en":
        number = _english_irregular_number(correct)
        if number and _english_irregular_number(wrong) not in (None, number):
            return [("number", number)]
    readings = []
    if _are_singular_and_plural(language, correct, wrong):
        readings.append(("number", "Sing"))
    if _are_singular_and_plural(language, wrong, correct):
        readings.append(("number", "Plur"))
    return readings


def _are_singular_and_plural(language: str | None, singular: str, plural: str) -> bool:
    return singular != plural and (
        other_verb_number(language, Token(1, singular, 0, 0), "Sing") == plural
        or other_verb_number(language, Token(1, plural, 0, 0), "Plur") == singular
    )


def _readings_of_participles(correct: str, wrong: str) -> list[tuple[str, str]]:
    readings = []
    for feature in ("number", "gender"):
        changed = french.wrong_participle(correct, feature)
        if isinstance(changed, Skip):
            continue
        value, form = changed
        if form == wrong:
            readings.append((feature, value))
    return readings


def _in_lower_case(word: Token) -> Token:
    return word._replace(form=word.form.lower())


def _third_person_verb(language: str, asked: Inflection) -> str | None:
    if asked.feature != "number" or asked.right_value("person") not in (None, "3"):
        return None
    return other_verb_number(language, asked.word, asked.right_value("number") or "")


def _french_verb(asked: Inflection) -> str | None:
    return _third_person_verb("fr", asked)


# English.

_ENGLISH_PLURALS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_ENGLISH_SINGULARS = {plural: singular for singular, plural in _ENGLISH_PLURALS.items()}
_ENGLISH_MODALS = word_set("can could may might must shall should will would ought")
_ENGLISH_PAST_LIKE_PRESENT = re.compile(
    "(re|up|off|out|broad|fore|mis|over|under)?(beat|bet|bid|burst|cast|cost|cut|fit|hit|hurt|let"
    "|put|quit|read|set|shed|shut|split|spread|thrust)"
)


def _english_verb(asked: Inflection) -> str | None:
    is_change_of_person = (
        asked.feature == "person"
        and asked.right_value("number") == "Sing"
        and "3" in (asked.right_value("person"), asked.wrong_value)
    )
    if not is_change_of_person:
        return _third_person_verb("en", asked)
    if asked.word.lemma == "be":
        for by_person in (("am", "are", "is"), ("was", "were", "was")):
            if asked.word.form in by_person:
                return by_person[int(asked.wrong_value) - 1]
        return None
    # The first and second persons of any other verb are spelt as its plural.
    return other_verb_number("en", asked.word, "Plur" if asked.wrong_value == "3" else "Sing")


def _english_verb_in_other_number(verb: Token, number: str) -> str | None:
    form, negation = re.split(r"(?=n['’]t$)|$", verb.form, maxsplit=1)
    irregular = _ENGLISH_PLURALS if number == "Sing" else _ENGLISH_SINGULARS
    if form in irregular:
        return irregular[form] + negation
    if form in _ENGLISH_PLURALS or form in _ENGLISH_SINGULARS or not form.isalpha():
        return None
    if form in _ENGLISH_MODALS or verb.value("tense") == "Past":
        return verb.form
    if negation or form in ("be", "am"):
        return None

    lemma = verb.lemma and verb.lemma.lower()
    if number == "Plur":
        return _english_s_form(form) if form == lemma else None
    for stem in [lemma] if lemma else _english_stems(form):
        if _english_s_form(stem) == form:
            return stem
    return None


def _english_stems(s_form: str) -> list[str]:
    """Guess the stem, best first: *lies* could be of *lie* or *ly*, and *passes* of *passe*."""
    return [
        re.sub(r"(?<=.[^aeiou])ies$", "y", s_form),
        re.sub("(?<=ss|sh|ch|zz|.x)es$", "", s_form),
        s_form[:-1],
    ]


def _english_s_form(stem: str) -> str:
    if re.search("(s|sh|ch|x|z|[^aeiou]o)$", stem):
        return f"{stem}es"
    if re.search("[^aeiou]y$", stem):
        return f"{stem[:-1]}ies"
    return f"{stem}s"


def _english_irregular_number(form: str) -> str | None:
    """Return the number of a form of be, have, do or go, whatever its tense and negation."""
    form = re.sub("n['’]t$", "", form.lower())
    if form in _ENGLISH_PLURALS:
        return "Sing"
    return "Plur" if form in _ENGLISH_SINGULARS else None


# Spanish.

_SPANISH_PLURALS = {
    "es": "son",
    "fue": "fueron",
    "dio": "dieron",
    "vio": "vieron",
    "hizo": "hicieron",
}
_SPANISH_SINGULARS = {plural: singular for singular, plural in _SPANISH_PLURALS.items()}


def _spanish_verb(asked: Inflection) -> str | None:
    verb = asked.word
    if asked.feature != "number" or asked.right_value("person") != "3":
        return None
    if verb.form == "hay" or not verb.value("tense"):
        return None
    change = _spanish_plural if asked.wrong_value == "Plur" else _spanish_singular
    return change(verb.form, verb.lemma or "", is_preterite=verb.value("tense") == "Past")


def _spanish_plural(form: str, lemma: str, *, is_preterite: bool) -> str | None:
    if form in _SPANISH_PLURALS:
        return _SPANISH_PLURALS[form]
    if not is_preterite:
        return f"{form}n" if form.endswith(("a", "e", "á", "é")) else None
    ending = "aron" if lemma.endswith("ar") else "eron"
    return form[:-1] + ending if form.endswith("ó") else None


def _spanish_singular(form: str, lemma: str, *, is_preterite: bool) -> str | None:
    if form in _SPANISH_SINGULARS:
        return _SPANISH_SINGULARS[form]
    if not is_preterite:
        return form[:-1] if form.endswith(("an", "en", "án", "én")) else None
    is_regular = form in (f"{lemma[:-2]}aron", f"{lemma[:-2]}ieron")
    return f"{form[:-4]}ó" if is_regular else None


def _spanish_adjective(asked: Inflection) -> str | None:
    word = asked.word
    is_participle = word.value("verbform") == "Part"
    if word.upos != "ADJ" and not is_participle:
        return None
    lemma = (word.lemma or "").lower()
    wants_plural = asked.wanted_value("number") == "Plur"

    match = re.fullmatch("(?P<stem>.{2,})(?P<vowel>[oa])s?", word.form)
    if match and (is_participle or lemma == f"{match['stem']}o"):
        vowel: str | None = match["vowel"]
        if asked.feature == "gender":
            vowel = {"Masc": "o", "Fem": "a"}.get(asked.wrong_value)
        if vowel is None:
            return None
        singular = f"{match['stem']}{vowel}"
        return f"{singular}s" if wants_plural else singular

    if lemma.endswith(("e", "ista", "al", "ar")):  # These have one form for both genders.
        plural = f"{lemma}s" if lemma.endswith(("a", "e")) else f"{lemma}es"
        if word.form in (lemma, plural):
            return plural if wants_plural else lemma
    return None


# Russian, Turkish and Hindi.


def _russian_verb(asked: Inflection) -> str | None:
    """Inflect the past, except for the few verbs whose masculine has no л, or another stem."""
    match = re.fullmatch("(.*[аеиоуыя]л)[аои]?(ся|сь)?", asked.word.form)
    if not match or asked.word.value("tense") != "Past" or asked.feature == "person":
        return None
    masculine, reflexive = match.groups()
    if masculine.endswith(("шел", "чел")):
        return None
    endings: dict[str | None, str] = {"Masc": "", "Fem": "а", "Neut": "о"}
    is_plural = asked.wanted_value("number") == "Plur"
    ending = "и" if is_plural else endings.get(asked.wanted_value("gender"))
    if ending is None:
        return None
    if reflexive:
        ending += "сь" if ending else "ся"
    return masculine + ending


def _turkish_verb(asked: Inflection) -> str | None:
    wants_plural = asked.feature == "number" and asked.wrong_value == "Plur"
    vowels = re.findall("[aıouâeiöü]", asked.word.form)
    if not wants_plural or asked.right_value("person") != "3" or not vowels:
        return None
    return asked.word.form + ("lar" if vowels[-1] in "aıouâ" else "ler")


def _hindi_adjective(asked: Inflection) -> str | None:
    """Inflect an adjective or a participle. Stems in a vowel or in य are irregular."""
    word = asked.word
    match = re.fullmatch("(.+[क-मर-ह]़?)([ाेी])", word.form)
    if not match or asked.feature not in ("gender", "number"):
        return None
    if word.upos == "DET" or not word.value("gender"):
        return None
    stem, ending = match.groups()
    case = asked.right_value("case")
    if ending != _hindi_ending(asked.right_value("gender"), asked.right_value("number"), case):
        return None
    wanted = _hindi_ending(asked.wanted_value("gender"), asked.wanted_value("number"), case)
    return stem + wanted if wanted else None


def _hindi_ending(gender: str | None, number: str | None, case: str | None) -> str | None:
    if gender == "Masc":
        is_direct_singular = number == "Sing" and case in (None, "Nom")
        return "ा" if is_direct_singular else "े"
    return "ी" if gender == "Fem" else None


_Rule = Callable[[Inflection], str | None]
_VERB_RULES: dict[str, _Rule] = {
    "en": _english_verb,
    "es": _spanish_verb,
    "fr": _french_verb,
    "hi": _hindi_adjective,
    "ru": _russian_verb,
    "tr": _turkish_verb,
}
_ADJECTIVE_RULES: dict[str, _Rule] = {
    "es": _spanish_adjective,
    "fr": french.inflect_adjective,
    "hi": _hindi_adjective,
}
