"""What agreebase knows of particular languages: how to tell them apart, and how their words inflect."""

from agreebase.ingest.languages import english_verbs, french_participles, french_verbs
from agreebase.ingest.languages.case import match_case
from agreebase.records import Token

QUE = ("que", "qu'", "qu’")
OPPOSITES = {"Sing": "Plur", "Plur": "Sing", "Masc": "Fem", "Fem": "Masc"}

_VERB_RULES = {"fr": french_verbs.other_number, "en": english_verbs.other_number}


def other_verb_number(language: str | None, verb: Token, number: str) -> str | None:
    """A third-person finite verb in the other number, where the language has rules and they are sure."""
    rule = _VERB_RULES.get(language or "")
    other = rule(verb._replace(form=verb.form.lower()), number) if rule else None
    return other and match_case(other, verb.form)


def contrast_value(
    language: str | None, phenomenon: str | None, correct: str, wrong: str
) -> tuple[str, str] | None:
    """The feature and the correct value, where the rules turn one form into the other in exactly one way."""
    readings = []
    correct, wrong = (form.replace("’", "'") for form in (correct, wrong))
    if phenomenon == "subject-verb":
        forms = [form.split()[0] for form in (correct, wrong)]
        own, other = map(english_verbs.irregular_number, forms)
        if language == "en" and own and other and own != other:
            return "number", own
        for value, (singular, plural) in (("Sing", forms), ("Plur", forms[::-1])):
            if plural == other_verb_number(
                language, Token(1, singular, 0, 0), "Sing"
            ) != singular or (
                singular == other_verb_number(language, Token(1, plural, 0, 0), "Plur") != plural
            ):
                readings.append(("number", value))
    elif phenomenon == "object-participle" and language == "fr":
        for feature in ("number", "gender"):
            contrast = french_participles.contrast(correct, feature)
            if isinstance(contrast, tuple) and contrast[1] == wrong:
                readings.append((feature, contrast[0]))
    return readings[0] if len(readings) == 1 else None
