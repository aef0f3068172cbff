"""French inflection: past participles, adjectives, and finite verbs of the third person."""

import re

from agreebase.ingest.languages.morphology import OPPOSITES, Inflection
from agreebase.ingest.languages.spelling import match_case, word_set
from agreebase.records import DISAGREES, SPELT_ALIKE, Skip, Token

QUE = ("que", "qu'", "qu’")
INVARIABLE = "the participle is invariable"

# Past participles.

_CELLS = [("Masc", "Sing"), ("Masc", "Plur"), ("Fem", "Sing"), ("Fem", "Plur")]
_STEM_IN_S = re.compile(
    r"(?:.*pris|.*quis|.*clos|(?:in|oc|re|per)clus|(?:oc|circon)cis|(?:r?as|sur|mes)?sis"
    r"|(?:r[ée]|dé)?(?:ad|com|compro|é|entre|o|per|pro|sou|trans|main)?mis)(?=(?:es?)?$)"
)
"""In the families of prendre, mettre, acquérir, asseoir and clore, the s belongs to the stem."""
_STEM_IN_SOUS = re.compile(r"(.*(?:ab|dis|ré)sou)(?:s|tes?)")
_STEM = re.compile(r"(.*(?:[éiïuû]|[^aeéo]it|[aeo]int|[ao]it|[eo]rt))(?:e?s?)")
_WITH_CIRCUMFLEX = {"du": "dû", "redu": "redû", "mu": "mû", "recru": "recrû"}
_INVARIABLE_PARTICIPLES = word_set("été pu fallu plu déplu complu ri souri nui lui suffi")


def participle_forms(form: str) -> dict[tuple[str, str], str] | None:
    """Return the four forms of a past participle, from any one of them.

    They are in lower case, by gender and number. The result is None if `form` does not end as a
    participle does.
    """
    form = form.lower()
    if match := _STEM_IN_S.match(form):
        forms = [match[0] + ending for ending in ("", "", "e", "es")]
    elif match := _STEM_IN_SOUS.fullmatch(form):
        forms = [match[1] + ending for ending in ("s", "s", "te", "tes")]
    elif match := _STEM.fullmatch(form):
        stem = re.sub("û$", "u", match[1])
        is_masculine_singular = form == stem or form.endswith("û")
        masculine = form if is_masculine_singular else _WITH_CIRCUMFLEX.get(stem, stem)
        forms = [masculine, f"{stem}s", f"{stem}e", f"{stem}es"]
    else:
        return None
    return dict(zip(_CELLS, forms, strict=True))


def participle_readings(form: str) -> list[tuple[str, str]]:
    """Return each gender and number in which a participle is spelt so. *Pris* has two."""
    forms = participle_forms(form) or {}
    return [cell for cell, spelling in forms.items() if spelling == form.lower()]


def shows_agreement(participle: str) -> bool:
    """Return whether a participle is feminine or plural.

    The masculine singular is also the form that agrees with nothing.
    """
    return ("Masc", "Sing") not in participle_readings(participle)


def is_invariable(participle: str) -> bool:
    """Return whether a participle never agrees, as *été* does not."""
    return participle.lower() in _INVARIABLE_PARTICIPLES


def wrong_participle(
    form: str, feature: str, *, number: str | None = None, gender: str | None = None
) -> tuple[str, str] | Skip:
    """Change one feature of a past participle.

    Args:
        form: The participle as it is written.
        feature: `number` or `gender`.
        number: The controller's number, if that is known.
        gender: The controller's gender, if that is known.

    Returns:
        The form's value of the feature, and the form that differs in that alone; or why there is
        no such form.
    """
    if is_invariable(form):
        return Skip(INVARIABLE, form)
    forms = participle_forms(form)
    readings = participle_readings(form)
    if not forms or not readings:
        return Skip("the target is not spelt as a participle", form)
    agreeing = [
        (its_gender, its_number)
        for its_gender, its_number in readings
        if gender in (None, its_gender) and number in (None, its_number)
    ]
    if not agreeing:
        return Skip(DISAGREES, form)
    if len(agreeing) > 1 and feature == "gender":
        return Skip("the participle's number is not known", form)

    gender, number = agreeing[0]
    if feature == "number":
        value = number
        wrong_form = forms[gender, OPPOSITES[number]]
    else:
        value = gender
        wrong_form = forms[OPPOSITES[gender], number]
    if wrong_form == form.lower():
        return Skip(SPELT_ALIKE, form)
    return value, match_case(wrong_form, form)


# Adjectives.

_FEMININE_ENDINGS = [
    (r"(?<!favor)(?<!^co)(?<!gent)(?<!g)[éiu](?<![ao]u)(?<!eu)$", r"\g<0>e"),
    (r"([ae]nt|[an]d|al|(?<!^fr)(?<!^ép)ais|ois|ain)$", r"\g<0>e"),
    ("if$", "ive"),
    ("(?<!vi)eux$", "euse"),
    ("el$", "elle"),
    ("[éi]en$", r"\g<0>ne"),
    ("ier$", "ière"),
]
"""Masculine endings whose feminine is sure, each with what replaces it."""


def inflect_adjective(asked: Inflection) -> str | None:
    """Return the wanted form of a past participle or of a regular adjective, or else None."""
    word = asked.word
    wanted = (asked.wanted_value("gender") or "", asked.wanted_value("number") or "")
    if word.value("verbform") == "Part" and word.value("tense") != "Pres":
        return (participle_forms(word.form) or {}).get(wanted)
    lemma = (word.lemma or "").lower()
    if word.upos != "ADJ" or not lemma.isalpha():
        return None

    right_gender = asked.right_value("gender") or ""
    singulars = {"Masc": lemma, "Fem": _feminine(lemma)}
    if right_gender == "Fem" and word.form.endswith(("e", "es")):
        singulars["Fem"] = word.form.removesuffix("s")
    is_regular = _in_number(singulars.get(right_gender), asked.right_value("number")) == word.form
    wanted_gender, wanted_number = wanted
    return _in_number(singulars.get(wanted_gender), wanted_number) if is_regular else None


def _feminine(masculine: str) -> str | None:
    for ending, replacement in _FEMININE_ENDINGS:
        if re.search(ending, masculine):
            return re.sub(ending, replacement, masculine)
    return masculine if masculine.endswith("e") else None


def _in_number(singular: str | None, number: str | None) -> str | None:
    if singular is None or number == "Sing" or singular.endswith(("s", "x")):
        return singular
    return None if singular.endswith(("al", "au", "eu", "tout")) else f"{singular}s"


# Finite verbs. The first group is that of the regular verbs in -er.

# Each rule is a pattern for the stem, the singular ending and the plural one.
_IRREGULAR_VERBS = [
    ("", "a", "ont"),
    ("", "est", "sont"),
    ("", "va", "vont"),
    ("(a|soi?)", "it", "ient"),
    ("(re|dé|satis|contre)?f", "ait", "ont"),
    ("sa", "it", "vent"),
    ("(.*para|.*conna|(re)?na)", "ît", "issent"),
    ("(ap|dis|re|com|trans)para|.*conna", "it", "issent"),
    ("(dé|com)?pla", "ît", "isent"),
    ("ta", "it", "isent"),
    ("(ac|dé)?cro", "ît", "issent"),
    (".*[tv]ien", "t", "nent"),
    (".*[tv]in", "t", "rent"),
    (".*(cra|pla|contra|jo|te|pe|fe|ce|re)i", "nt", "gnent"),
    (".*pren", "d", "nent"),
    (".*(end|ond|erd|mord|tord|pand)", "", "ent"),
    ("(.*met|(a|com|dé|ra|é)?bat)", "", "tent"),
    ("(p|m|ém)eu", "t", "vent"),
    ("veu", "t", "lent"),
    ("(équi|pré)?va", "ut", "lent"),
    ("(d|b|.*ç)oi", "t", "vent"),
    ("((re|pré|entre|pour)?voi|croi|(en)?fui|(con|ex|in)clu)", "t", "ent"),
    ("(meur|(ac|con|par|re|se|en|dis)?cour|.*quier)", "t", "ent"),
    ("((con|res|pres)?sent|(dé)?ment|(res)?sort|(re)?part|(re|dé)?vêt)", "", "ent"),
    ("(des|res)?ser", "t", "vent"),
    ("(en|ren)?dor", "t", "ment"),
    (".*romp", "t", "ent"),
    ("((pour)?sui|.*cri(?<=[sé]cri))", "t", "vent"),
    ("(.*dui|.*trui|cui|(re)?lui|nui|(re|é)?li)", "t", "sent"),
]
# The singular of these is also that of the simple past, so they need a tense; the plural is plain.
_PRESENT_IN_IT = [
    ("(re|pré|inter|contre|mé)?di|suffi", "t", "sent"),
    ("(re|sur)?vi", "t", "vent"),
    ("(sou)?ri", "t", "ent"),
]
_ONLY_PAST = re.compile(
    "((re|dé)?f|(re|per|pro|ad|com|sou)?m|.*(pr|uis|gn|vr|fr|end|épond|erd|suiv|batt)"
    "|(sen|par|sor)t|serv)it"
)
_FUTURE = re.compile(
    r".*(era|[nu]dra|ttra|îtra|(pou|ve|mou|cou)rra|evra|ivra(?<!livra)(?<!enivra))|(s?au|i)ra"
)
_FIRST_GROUP_IN_R = re.compile(
    r".*(ar|[ée]r|or|eur|(ss|s|g|c|m|j|t)ur|[eo]ntr|(at|re|é)tir|^tir|admir|désir|pir"
    r"|chir(?<!nchir)(?<!échir)|air)"
)
_PRESENT_IN_ERENT = re.compile(
    r".*(f|^g|esp|op|sid|sugg|exag|dig|tol|lib|mod|alt|adh|én|rosp|av|évèr|accél|cup)èrent"
)
_PRESENT_IN_AIENT = re.compile("(p|ess|bal|effr|ég|r|dél|ét)aient")
_NOT_SECOND_GROUP = re.compile("(pu|gl|h|pl|t|v|esqu|la|ba|aba|enca|fro|déla)issent")
_WITHOUT_PLURAL = word_set("faut pleut fallut fallait faille gît parait")
_PLURAL_ENDINGS = {
    "ait": "aient",
    "oit": None,
    "it": "irent",
    "aut": None,
    "out": None,
    "ut": "urent",
    "e": "ent",
    "ât": "assent",
    "ît": "issent",
    "ût": "ussent",
}
"""The first singular ending that matches decides. After one with None, the plural is not sure."""


def verb_in_other_number(verb: Token, number: str) -> str | None:
    """Return a finite verb of the third person in the other number, or None if that is not sure.

    Args:
        verb: The verb, in lower case. Its lemma and its tags are used if it has them.
        number: The number that it has now.
    """
    form = verb.form
    if not form.isalpha():
        return None
    lemma = (verb.lemma or "").lower()
    tense = verb.value("tense")
    mood = verb.value("mood")
    is_first_group = lemma.endswith("er") and lemma != "aller"
    if (is_first_group or mood == "Sub") and tense == "Pres" and mood != "Cnd":
        if number == "Sing" and form.endswith("e"):
            return f"{form}nt"
        if number == "Plur" and form.endswith("ent") and form not in ("aient", "soient"):
            return form[:-2]
    if not is_first_group and (irregular := _irregular_verb(form, number, tense)):
        return irregular
    if number == "Sing":
        return _plural_verb(form, lemma, tense)
    return _singular_verb(form, lemma, tense)


def _irregular_verb(form: str, number: str, tense: str | None) -> str | None:
    rules = _IRREGULAR_VERBS
    if number == "Plur" or tense == "Pres":
        rules = _IRREGULAR_VERBS + _PRESENT_IN_IT
    for pattern, singular, plural in rules:
        ending = singular if number == "Sing" else plural
        stem = form.removesuffix(ending)
        if form.endswith(ending) and re.fullmatch(pattern, stem):
            other_ending = plural if number == "Sing" else singular
            return stem.replace("quier", "quièr") + other_ending
    return None


def _plural_verb(form: str, lemma: str, tense: str | None) -> str | None:
    if form.endswith("ra"):
        return _plural_of_verb_in_ra(form, lemma, tense)
    if form.endswith("a"):  # The simple past: parla, lança, mangea.
        return re.sub("(?<=g)ea$|a$", "èrent", re.sub("ça$", "ca", form))
    if form.endswith("it") and not form.endswith("ait"):  # Finit is a present and a simple past.
        if tense == "Pres":
            return f"{form[:-1]}ssent" if lemma == f"{form[:-1]}r" else None
        if tense is None and not _ONLY_PAST.fullmatch(form):
            return None
    if form in _WITHOUT_PLURAL:
        return None
    for singular, plural in _PLURAL_ENDINGS.items():
        if form.endswith(singular):
            return form.removesuffix(singular) + plural if plural else None
    return None


def _plural_of_verb_in_ra(form: str, lemma: str, tense: str | None) -> str | None:
    """Tell a simple past, such as *entra*, from a future, such as *parlera*."""
    stem = form.removesuffix("a")
    if lemma:
        is_past = lemma == f"{stem}er"
    else:
        is_past = not _FUTURE.fullmatch(form) and bool(_FIRST_GROUP_IN_R.fullmatch(stem))
    if is_past:
        return f"{stem}èrent"
    return f"{stem}ont" if tense == "Fut" or _FUTURE.fullmatch(form) else None


def _singular_verb(form: str, lemma: str, tense: str | None) -> str | None:
    # The imperfect and the conditional. Étaient is taken to be of être, and not of étayer.
    if form.endswith("aient") and not _PRESENT_IN_AIENT.fullmatch(form.replace("étaient", "")):
        return f"{form[:-3]}t"
    if form.endswith("ront"):  # The future.
        return f"{form[:-3]}a"
    if not form.endswith("ent") or form.endswith("oient"):
        return None

    if tense:
        is_past = tense == "Past"
    else:
        is_past = not (_PRESENT_IN_ERENT.fullmatch(form) or _FIRST_GROUP_IN_R.fullmatch(form[:-3]))
    if form.endswith("èrent") and is_past:
        return re.sub("c$", "ç", re.sub("g$", "ge", form[:-5])) + "a"
    if form.endswith(("irent", "urent")) and (is_past or form in ("eurent", "turent", "surent")):
        return f"{form[:-4]}t"
    if form.endswith("ssent") and tense == "Imp":  # The imperfect subjunctive.
        ending = {"assent": "ât", "issent": "ît", "ussent": "ût"}.get(form[-6:])
        return form[:-6] + ending if ending else None
    if form.endswith("issent") and not _NOT_SECOND_GROUP.fullmatch(form):
        return f"{form[:-5]}t"
    # What is left is of the first group, or like it. Failing that, this is still its subjunctive.
    return form[:-2] if not lemma or re.search("(er|vrir|frir|illir)$", lemma) else None
