from pathlib import Path

import pytest

from agreebase.ingest import add
from agreebase.ingest.languages import french_participles, other_verb_number
from agreebase.ingest.phenomena.object_participle import ObjectParticiple
from agreebase.records import DISAGREES, SPELT_ALIKE, Skip, Token

from support import trees
from support.reading import added, has


def reasons(warehouse):
    return warehouse.query("select reason from skipped").to_series().to_list()


def test_an_object_participle_item(warehouse):
    (row,) = added(warehouse, trees.conllu(trees.FRIENDS))
    assert has(
        row,
        phenomenon="object-participle",
        value="Plur",
        wrong_form="rencontré",
        distance=8,
        n_attractors=2,
        n_heuristics=1,
    )
    assert has(
        row,
        guess_first_noun="Plur",
        guess_closest_noun="Sing",
        guess_closest_word="Sing",
        guess_majority="Sing",
        guess_noun_before_que="Sing",
    )
    words = warehouse.query("select * from item_tokens order by position")
    assert (
        words["region"].to_list() == ["prefix"] * 2 + ["context"] * 8 + ["target"] + ["suffix"] * 3
    )
    assert words.drop_nulls("role").select("position", "role").rows() == [
        (3, "controller"),
        (7, "relativizer"),
        (10, "auxiliary"),
        (11, "target"),
    ]
    gender = added(warehouse, trees.conllu(trees.FRIENDS), feature="gender")[1]
    assert has(
        gender,
        value="Masc",
        wrong_form="rencontrées",
        n_attractors=0,
        sentence_id=row["sentence_id"],
    )


def test_a_tie_of_the_majority_goes_to_the_closest_word(warehouse):
    (row,) = added(
        warehouse,
        trees.conllu(trees.relative("pages", "fp", "lues").replace("la/le/DET//", "les/le/DET/p/")),
    )
    assert has(row, value="Plur", guess_majority="Sing")


@pytest.mark.parametrize(
    ("sentence", "reason"),
    [
        (
            trees.relative("lettre", "fs", "lue", "et//CCONJ//5/cc page//NOUN/fs/3/conj"),
            "the antecedent is coordinated",
        ),
        (trees.relative("lettre", "fs", "lu"), DISAGREES),
        (trees.relative("lettre", "fs", "lues"), DISAGREES),
        (trees.relative("train", "ms", "pris"), SPELT_ALIKE),
        (trees.relative("lettre", "", "lue"), "the controller is not marked for number"),
    ],
)
def test_object_participles_that_are_skipped(warehouse, cli, sentence, reason):
    Path("a.conllu").write_text(trees.conllu(sentence))
    assert f"1 skipped: {reason}" in cli("add", "a.conllu", "--language", "fr").stdout
    assert reasons(warehouse) == [reason]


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
        assert list(french_participles.paradigm(form).values()) == forms.split()


def test_the_wrong_form_keeps_its_capitals_and_is_never_made_up():
    assert french_participles.contrast("VUES", "number") == ("Plur", "VUE")
    assert french_participles.contrast("pris", "gender", number="Plur") == ("Masc", "prises")
    assert all(
        isinstance(french_participles.contrast(form, "number"), Skip) for form in ("été", "manger")
    )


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
    assert other_verb_number("fr", Token(1, singular, 0, 0), "Sing") == plural
    assert other_verb_number("fr", Token(1, plural, 0, 0), "Plur") == singular


@pytest.mark.parametrize(
    "pair",
    ["is are", "hasn't haven't", "tries try", "lies lie", "passes pass", "goes go", "uses use"],
)
def test_english_verbs_change_number(pair):
    singular, plural = pair.split()
    assert other_verb_number("en", Token(1, singular, 0, 0), "Sing") == plural
    assert other_verb_number("en", Token(1, plural, 0, 0, lemma=plural), "Plur") == singular
    assert other_verb_number("en", Token(1, "came", 0, 0), "Plur") is None


def test_a_form_of_two_tenses_needs_its_tense():
    verb = Token(1, "finit", 0, 0, "finir")
    found = [
        other_verb_number("fr", verb._replace(feats=tense), "Sing")
        for tense in (None, "Tense=Pres", "Tense=Past")
    ]
    assert found == [None, "finissent", "finirent"]


def test_subject_verb_across_a_relative_clause(warehouse):
    sentence = (
        "The//DET//2/det keys/key/NOUN/p/8/nsubj that//PRON/R/6/obj the//DET//5/det man//NOUN/s/6/nsubj "
        "holds/hold/VERB/s3NF/2/acl:relcl are/be/AUX/p3NF/8/cop old//ADJ//0/root"
    )
    inner, outer = added(warehouse, trees.conllu(sentence))
    assert has(
        inner,
        phenomenon="subject-verb",
        wrong_form="hold",
        controller_position=5,
        relativizer_position=None,
    )
    assert has(
        outer, wrong_form="is", controller_position=2, relativizer_position=3, n_attractors=1
    )


def german(noun, number, verb, lemma):
    return f"Die//DET//2/det {noun}//NOUN/{number}/3/nsubj {verb}/{lemma}/VERB/{number}3NF/0/root nicht//PART//3/advmod"


def test_wrong_forms_come_from_the_treebank_or_a_lexicon_and_are_never_invented(warehouse):
    text = trees.conllu(
        german("Katze", "s", "schläft", "schlafen"),
        german("Katzen", "p", "schlafen", "schlafen"),
        german("Maus", "s", "läuft", "laufen"),
    )
    assert [row["wrong_form"] for row in added(warehouse, text)] == ["schlafen", "schläft"]
    assert reasons(warehouse) == ["no wrong form is known"]
    entries = [
        "läuft\tV;IND;PRS;3;SG",
        "laufen\tV;IND;PRS;3;PL",
        "lauft\tV;IND;PRS;2;PL",
        "liefen\tV;IND;PST;3;PL",
    ]
    Path("deu").write_text("".join(f"laufen\t{entry}\n" for entry in entries))
    assert (
        added(warehouse, text, dataset="with lexicon", lexicon="deu")[-1]["wrong_form"] == "laufen"
    )


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [
        (
            "Il//PRON/s/2/nsubj est//VERB/sF/0/root dans//ADP//4/case la//DET//2/det",
            "no sentence has a past participle",
        ),
        ("Il//PRON//_/_ est//AUX//_/_", "no dependency relations"),
    ],
)
def test_a_file_with_no_items_says_why(warehouse, cli, sentence, cause):
    Path("a.conllu").write_text(trees.conllu(sentence))
    assert cause in cli("add", "a.conllu").stderr


def test_a_subclass_of_a_built_in_phenomenon_is_found_by_its_name(warehouse):
    class Base(ObjectParticiple):
        def contrast(self, *_):
            return "Plur", "mine"

    class Mine(Base):
        name = "my-participle"

    Path("a.conllu").write_text(trees.conllu(trees.FRIENDS))
    for name in (Mine.name, ObjectParticiple.name):
        add(warehouse, "a.conllu", phenomenon=name, dataset=name)
    found = warehouse.query("select phenomenon, wrong_form from items order by item_id").rows()
    assert found == [("my-participle", "mine"), ("object-participle", "rencontré")]
