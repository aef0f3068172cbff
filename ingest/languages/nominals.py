"""The other number or gender of a noun and of the words of its group, where a rule is sure.

All forms are in lower case, and in full: `elision` then fits them to their neighbours.
"""

import re

from agreebase.ingest.languages.spelling import word_set
from agreebase.records import Token

WITH_ARTICLES = word_set("ca da de el en es fr it nl no pt ro sv")
"""In these languages, whether a noun may stand bare depends on its number."""

_CELLS = [("Masc", "Sing"), ("Fem", "Sing"), ("Masc", "Plur"), ("Fem", "Plur")]
_CLOSED_CLASSES = {
    "fr": "le la les les, un une des des, ce cette ces ces, mon ma mes mes, ton ta tes tes, "
    "son sa ses ses, notre notre nos nos, votre votre vos vos, leur leur leurs leurs, "
    "quel quelle quels quelles, il elle ils elles, celui celle ceux celles, "
    "lequel laquelle lesquels lesquelles, auquel - auxquels auxquelles, "
    "duquel - desquels desquelles",
    "es": "el la los las, un una unos unas, este esta estos estas, ese esa esos esas, "
    "aquel aquella aquellos aquellas, mi mi mis mis, tu tu tus tus, su su sus sus, "
    "nuestro nuestra nuestros nuestras, dicho dicha dichos dichas, él ella ellos ellas, "
    "cual cual cuales cuales, quien quien quienes quienes, cuyo cuya cuyos cuyas",
    "en": "the the the the, this this these these, that that those those, my my my my, "
    "your your your your, his his his his, her her her her, its its its its, our our our our, "
    "their their their their, whose whose whose whose",
}
"""Determiners and pronouns, each in the order of `_CELLS`. A dash is a form of two words."""
_FULL_FORMS = {"l'": "le", "cet": "ce"}

_OF_ONE_NUMBER = {
    "fr": word_set(
        "gens mœurs moeurs ténèbres funérailles frais environs alentours vivres fiançailles "
        "vacances entrailles débris décombres dépens pleurs archives représailles préparatifs "
        "aïeux ancêtres parents ciseaux lunettes restes soins biens yeux œil oeil cieux ciel "
        "cheveux argent or sang monde courage patience bonheur santé jeunesse enfance peur faim "
        "soif calme sang-froid orgueil respect mépris confiance pitié honte reste plupart moitié "
        "peu temps air sommeil lait tout rien bien mal soleil lune avenir passé sort fait "
        "monsieur madame mademoiselle messieurs mesdames lendemain veille midi"
    ),
    "es": word_set(
        "gente resto mayoría mitad parte total salud sed hambre dinero oro sangre caos norte sur "
        "este oeste vacaciones afueras víveres gafas padres carácter régimen personal público"
    ),
    "en": word_set(
        "people police information news money advice furniture equipment evidence research "
        "staff stuff food work music weather traffic knowledge progress software homework rest "
        "water luggage clothes scissors pants thanks goods series species means data media sheep "
        "fish deer aircraft majority number lot couple world internet"
    ),
}
"""Nouns that lack the other number, change their sense in it, or are irregular."""


def closed_class_form(language: str | None, word: Token, gender: str, number: str) -> str | None:
    """Return a determiner or a pronoun in this gender and number, if its series is listed."""
    form = word.form.lower().replace("’", "'")
    for series in _CLOSED_CLASSES.get(language or "", "").split(", "):
        forms = series.split()
        if _FULL_FORMS.get(form, form) in forms:
            wanted = dict(zip(_CELLS, forms, strict=True)).get((gender, number))
            return None if wanted == "-" else wanted
    return None


def has_closed_classes(language: str | None) -> bool:
    """Return whether a language's determiners are listed, so that any other has one number."""
    return language in _CLOSED_CLASSES


def has_one_number(language: str | None, noun: Token) -> bool:
    """Return whether a noun is known not to go simply into the other number."""
    is_tagged_so = noun.value("number") in ("Ptan", "Coll")
    return is_tagged_so or noun.form.lower() in _OF_ONE_NUMBER.get(language or "", ())


def in_number(language: str | None, word: Token, number: str) -> str | None:
    """Return a noun or an adjective in this number, which it lacks now; or None if not sure."""
    form = word.form.lower()
    plural_of = _PLURAL_RULES.get(language or "")
    if plural_of is None or not form.isalpha() or (language == "en" and word.upos != "NOUN"):
        return None
    if number == "Plur":
        return plural_of(form)
    if language == "fr" and _FRENCH_INVARIABLE.fullmatch(form):
        return form
    lemma = (word.lemma or "").lower()
    if lemma != form and plural_of(lemma) == form:
        return lemma
    # The lemma of a feminine may be its masculine.
    feminine_ending = {"fr": "es", "es": "as"}.get(language or "")
    return form[:-1] if feminine_ending and form.endswith(feminine_ending) else None


def german_weak_adjective(adjective: Token, gender: str, number: str, case: str) -> str | None:
    """Return an adjective as it is after the definite article."""
    match = re.fullmatch("(.+)e[nmrs]?", adjective.form.lower())
    if not match or not adjective.form.endswith(("e", "en")):
        return None
    is_short = number == "Sing" and (case == "Nom" or (case == "Acc" and gender != "Masc"))
    return match[1] + ("e" if is_short else "en")


_FRENCH_INVARIABLE = re.compile(
    r"fils|(dis|con|se|re|par)?cours|corps|bras|pas|repas|cas|dos|(pro|re)pos|héros|pays|mois|bois"
    r"|fois|poids|avis|tapis|palais|procès|succès|accès|excès|progrès|remords|sens|vers|puits|prix"
    r"|choix|voix|croix|nez|époux|doux|faux|roux|jaloux|gros|gras|bas|gris|frais|épais|mauvais"
    r"|précis|exquis|(franç|angl)ais|(?!(j|f|v|l|mil|ad|d|p|av|nev|chev|enj|essi|ess|li|di|adi)eux)"
    r"\w+eux"
)
_FRENCH_PLURALS = {
    "bel": "beaux",
    "nouvel": "nouveaux",
    "vieil": "vieux",
    "fol": "fous",
    "travail": "travaux",
    "vitrail": "vitraux",
    "corail": "coraux",
    "bail": "baux",
    "bonhomme": "bonshommes",
    "gentilhomme": "gentilshommes",
}
_FRENCH_TAKES_S = word_set(
    "bal carnaval festival régal chacal récital fatal naval banal natal final glacial bancal bleu "
    "pneu landau"
)
_FRENCH_OU_TAKES_X = word_set("bijou caillou chou genou hibou joujou pou")


def _french_plural(singular: str) -> str | None:
    if singular in _FRENCH_PLURALS:
        return _FRENCH_PLURALS[singular]
    if singular.endswith(("s", "x", "z")):
        return singular
    if singular in _FRENCH_TAKES_S:
        return f"{singular}s"
    if singular.endswith("al"):
        return f"{singular[:-1]}ux"
    takes_x = singular.endswith(("au", "eu", "œu")) or singular in _FRENCH_OU_TAKES_X
    return singular + ("x" if takes_x else "s")


_SPANISH_PLURALS = {
    "gran": "grandes",
    "buen": "buenos",
    "mal": "malos",
    "primer": "primeros",
    "tercer": "terceros",
    "país": "países",
    "mes": "meses",
    "rey": "reyes",
    "ley": "leyes",
}
_WITHOUT_ACCENT = str.maketrans("áéíóú", "aeiou")


def _spanish_plural(singular: str) -> str | None:
    if singular in _SPANISH_PLURALS:
        return _SPANISH_PLURALS[singular]
    if singular.endswith(("a", "e", "o", "é")):
        return f"{singular}s"
    if re.search("[áéó][ns]$", singular):
        return singular[:-2] + singular[-2:].translate(_WITHOUT_ACCENT) + "es"
    if re.search("[aeiou]z$", singular):
        return f"{singular[:-1]}ces"
    # A word in -en gains an accent, and one in -er may be a loan.
    return f"{singular}es" if re.search("([aeiou][ld]|[aou]r)$", singular) else None


_ENGLISH_PLURALS = {
    "child": "children",
    "foot": "feet",
    "knife": "knives",
    "life": "lives",
    "man": "men",
    "mouse": "mice",
    "person": "people",
    "tooth": "teeth",
    "wife": "wives",
    "woman": "women",
}


def _english_plural(singular: str) -> str | None:
    if singular in _ENGLISH_PLURALS:
        return _ENGLISH_PLURALS[singular]
    if re.search("(man|[^s]s|[^f]fe?|[^aeiou]o|um|z|ing|non|rion|oose)$", singular):
        return None
    if singular.endswith(("ss", "sh", "ch", "x")):
        return f"{singular}es"
    return re.sub("(?<=[^aeiou])y$", "ie", singular) + "s"


_PLURAL_RULES = {"en": _english_plural, "es": _spanish_plural, "fr": _french_plural}
