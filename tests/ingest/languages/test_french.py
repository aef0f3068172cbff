"""French participles and verbs. Adjectives are tested through their items, in `phenomena/`."""

import pytest

from agreebase.ingest.languages import french
from agreebase.records import Skip, Token


@pytest.mark.parametrize(
    "forms",
    [
        "vu vus vue vues",
        "pris pris prise prises",
        "dû dus due dues",
        "écrit écrits écrite écrites",
        "ouvert ouverts ouverte ouvertes",
        "gémi gémis gémie gémies",
        "admis admis admise admises",
        "dissous dissous dissoute dissoutes",
        "créé créés créée créées",
        "peint peints peinte peintes",
        "haï haïs haïe haïes",
        "adouci adoucis adoucie adoucies",
    ],
)
def test_each_form_of_a_participle_gives_the_others(forms):
    for form in forms.split():
        assert list(french.participle_forms(form).values()) == forms.split()


def test_the_wrong_form_keeps_its_capitals_and_is_never_made_up():
    assert french.wrong_participle("VUES", "number") == ("Plur", "VUE")
    assert french.wrong_participle("pris", "gender", number="Plur") == ("Masc", "prises")
    for form in ("été", "manger"):
        assert isinstance(french.wrong_participle(form, "number"), Skip)


@pytest.mark.parametrize(
    "pair",
    [
        "a ont",
        "est sont",
        "fait font",
        "parle parlent",
        "parlait parlaient",
        "lança lancèrent",
        "mangea mangèrent",
        "entra entrèrent",
        "parlera parleront",
        "vient viennent",
        "prend prennent",
        "peut peuvent",
        "paraît paraissent",
        "éteint éteignent",
        "fut furent",
        "enseigne enseignent",
        "espère espèrent",
        "produit produisent",
        "reçoit reçoivent",
        "fit firent",
        "étouffait étouffaient",
    ],
)
def test_french_verbs_change_number(pair):
    singular, plural = pair.split()
    assert french.verb_in_other_number(Token(1, singular, 0, 0), "Sing") == plural
    assert french.verb_in_other_number(Token(1, plural, 0, 0), "Plur") == singular


@pytest.mark.parametrize(
    ("feats", "plural"), [(None, None), ("Tense=Pres", "finissent"), ("Tense=Past", "finirent")]
)
def test_a_form_of_two_tenses_needs_its_tense(feats, plural):
    verb = Token(1, "finit", 0, 0, lemma="finir", feats=feats)
    assert french.verb_in_other_number(verb, "Sing") == plural
