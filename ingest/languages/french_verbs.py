"""A French finite verb of the third person in the other number, from its form and whatever tags it has."""

import re

from agreebase.records import Token

# Each rule is what stands before the ending, the singular ending and the plural one.
_IRREGULAR = [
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
    "((re|dé)?f|(re|per|pro|ad|com|sou)?m|.*(pr|uis|gn|vr|fr|end|épond|erd|suiv|batt)|(sen|par|sor)t|serv)it"
)
_FUTURE = re.compile(
    r".*(era|[nu]dra|ttra|îtra|(pou|ve|mou|cou)rra|evra|ivra(?<!livra)(?<!enivra))|(s?au|i)ra"
)
_FIRST_GROUP_IN_R = re.compile(
    r".*(ar|[ée]r|or|eur|(ss|s|g|c|m|j|t)ur|[eo]ntr|(at|re|é)tir|^tir|admir|désir|pir|chir(?<!nchir)(?<!échir)|air)"
)
_PRESENT_IN_ERENT = re.compile(
    r".*(f|^g|esp|op|sid|sugg|exag|dig|tol|lib|mod|alt|adh|én|rosp|av|évèr|accél|cup)èrent"
)


def other_number(verb: Token, number: str) -> str | None:
    form, lemma = verb.form, (verb.lemma or "").lower()
    if not form.isalpha():
        return None
    is_first_group = lemma.endswith("er") and lemma != "aller"
    is_subjunctive = verb.value("mood") == "Sub"
    if (
        (is_first_group or is_subjunctive)
        and verb.value("tense") == "Pres"
        and verb.value("mood") != "Cnd"
    ):
        if number == "Sing" and form.endswith("e"):
            return f"{form}nt"
        if number == "Plur" and form.endswith("ent") and form not in ("aient", "soient"):
            return form[:-2]
    rules = _IRREGULAR + (
        _PRESENT_IN_IT if number == "Plur" or verb.value("tense") == "Pres" else []
    )
    for stem, singular, plural in [] if is_first_group else rules:
        own, other = (singular, plural) if number == "Sing" else (plural, singular)
        base = form[: len(form) - len(own)]
        if form.endswith(own) and re.fullmatch(stem, base):
            return base.replace("quier", "quièr") + other
    return (
        _plural(form, lemma, verb.value("tense"))
        if number == "Sing"
        else _singular(form, lemma, verb)
    )


def _plural(form: str, lemma: str, tense: str | None) -> str | None:
    if form.endswith("ra"):
        if lemma == f"{form[:-1]}er" or (
            not lemma and not _FUTURE.fullmatch(form) and _FIRST_GROUP_IN_R.fullmatch(form[:-1])
        ):
            return f"{form[:-1]}èrent"
        return f"{form[:-1]}ont" if tense == "Fut" or _FUTURE.fullmatch(form) else None
    if form.endswith("a"):
        return re.sub("(?<=g)ea$|a$", "èrent", re.sub("ça$", "ca", form))
    if form.endswith("it") and not form.endswith("ait") and tense == "Pres":
        return f"{form[:-1]}ssent" if lemma == f"{form[:-1]}r" else None
    if (
        form.endswith("it")
        and not form.endswith("ait")
        and tense is None
        and not _ONLY_PAST.fullmatch(form)
    ):
        return None
    if form in ("faut", "pleut", "fallut", "fallait", "faille", "gît", "parait"):
        return None
    endings = {
        "ait": "aient",
        "oit": None,
        "it": "irent",
        "aut": None,
        "out": None,
        "ut": "urent",
        "e": "ent",
    }
    endings |= {"ât": "assent", "ît": "issent", "ût": "ussent"}
    ending = next((ending for ending in endings if form.endswith(ending)), None)
    return form.removesuffix(ending) + plural if ending and (plural := endings[ending]) else None


def _singular(form: str, lemma: str, verb: Token) -> str | None:
    tense = verb.value("tense")
    if form.endswith("aient") and not re.fullmatch(
        "(p|ess|bal|effr|ég|r|dél|ét)aient", form.replace("étaient", "")
    ):
        return f"{form[:-3]}t"
    if form.endswith("ront"):
        return f"{form[:-3]}a"
    if not form.endswith("ent") or form.endswith("oient"):
        return None
    is_past = (
        tense == "Past"
        if tense
        else not (_PRESENT_IN_ERENT.fullmatch(form) or _FIRST_GROUP_IN_R.fullmatch(form[:-3]))
    )
    if form.endswith("èrent") and is_past:
        return re.sub("c$", "ç", re.sub("g$", "ge", form[:-5])) + "a"
    if form.endswith(("irent", "urent")) and (is_past or form in ("eurent", "turent", "surent")):
        return f"{form[:-4]}t"
    if form.endswith("ssent") and tense == "Imp":
        return (
            form[:-6] + {"a": "ât", "i": "ît", "u": "ût"}[form[-6]] if form[-6] in "aiu" else None
        )
    if form.endswith("issent") and not re.fullmatch(
        "(pu|gl|h|pl|t|v|esqu|la|ba|aba|enca|fro|déla)issent", form
    ):
        return f"{form[:-5]}t"
    # What is left is of the first group, or like it. Failing that, this is still the verb's subjunctive.
    return form[:-2] if not lemma or re.search("(er|vrir|frir|illir)$", lemma) else None
