"""Wrong forms, on small treebanks in which the right items are known."""

from typing import NamedTuple

import pytest

from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena import phenomena, wrong_forms
from agreebase.ingest.readers.source import Source
from agreebase.records import DISAGREES, NO_WRONG_FORM, SPELT_ALIKE, Item

from support import trees
from support.reading import read, save


class Pair(NamedTuple):
    correct_form: str
    wrong_form: str
    value: str
    wrong_value: str


def found(language, *written, phenomenon="subject-verb", feature="number", lexicon=None, **reach):
    """Return each item of a treebank as a `Pair`, and each loss as its reason."""
    _, entries = read(trees.conllu(*written))
    sentences = [entry.sentence for entry in entries]
    paradigms = Paradigms(language, sentences, lexicon and Source(save("lexicon", lexicon)))
    sought = phenomena()[phenomenon]
    vars(sought).update(language=language, **reach)
    findings = []
    for sentence in sentences:
        sought.survey(sentence, paradigms)
    for sentence in sentences:
        findings += sought.extract(sentence, feature, paradigms)
    return [summary(finding) for finding in findings]


def summary(finding):
    if isinstance(finding, Item):
        return Pair(finding.correct_form, finding.wrong_form, finding.value, finding.wrong_value)
    return finding.reason


def clause(subject, predicate, *, is_verb_first=False):
    """Return a noun with its verb. Each is given as `form/lemma/marks`."""
    noun, noun_lemma, noun_marks = subject.split("/")
    verb, verb_lemma, verb_marks = predicate.split("/")
    root = f"{verb}/{verb_lemma}/VERB/{verb_marks}/0/root"
    if is_verb_first:
        return f"{root} {noun}/{noun_lemma}/NOUN/{noun_marks}/1/nsubj"
    return f"{noun}/{noun_lemma}/NOUN/{noun_marks}/2/nsubj {root}"


def test_a_verb_with_a_person_is_finite_and_keeps_its_hebrew_prefix():
    with_prefix = "ילד//NOUN/ms/3/nsubj שכתב ש//SCONJ//3/mark כתב//VERB/ms3A/0/root"
    plain = clause("ילדים/ילד/mp", "כתבו/כתב/p3A;Gender=Fem,Masc")
    assert found("he", with_prefix, plain) == [
        ("שכתב", "שכתבו", "Sing", "Plur"),
        ("כתבו", "כתב", "Plur", "Sing"),
    ]


def test_a_layer_is_that_of_the_subjects_case_and_the_rest_of_the_form_stays():
    def basque(verb, absolutive, ergative):
        subject = "gizonak//s;Case=Erg" if ergative == "Sing" else "gizonek//p;Case=Erg"
        return clause(subject, f"{verb}/ukan/F;Number[abs]={absolutive};Number[erg]={ergative}")

    *items, last = found(
        "eu",
        basque("du", "Sing", "Sing"),
        basque("duela", "Sing", "Sing"),
        basque("dute", "Sing", "Plur"),
        basque("dutela", "Sing", "Plur"),
        basque("ditu", "Plur", "Sing"),
    )
    assert [item.correct_form for item in items] == ["du", "duela", "dute", "dutela"]
    assert [item.wrong_form for item in items] == ["dute", "dutela", "du", "duela"]
    assert last == NO_WRONG_FORM


@pytest.mark.parametrize(
    ("n_disagreeing", "expected"),
    [
        (1, {("geldiler", "geldi", "Plur", "Sing"), DISAGREES}),
        (12, {f"{wrong_forms.OPTIONAL} for a Plur controller before its target"}),
    ],
)
def test_an_agreement_that_the_treebank_often_leaves_out_is_skipped_for_that_value(
    n_disagreeing, expected
):
    agreeing = [clause("kediler/kedi/p", "geldiler/gel/p3A")] * 8
    disagreeing = [clause(f"k{n}ler//p", "geldi/gel/s3A") for n in range(n_disagreeing)]
    singular, *plurals = found("tr", clause("kedi//s", "geldi/gel/s3A"), *agreeing, *disagreeing)
    assert singular == ("geldi", "geldiler", "Sing", "Plur")
    assert set(plurals) == expected


def test_each_word_order_is_judged_by_itself():
    first = [clause(f"رجال{'ه' * n}//p", "ذهب/ذهب/s3A", is_verb_first=True) for n in range(6)]
    last = [clause("رجال//p", "ذهبوا/ذهب/p3A", is_verb_first=order) for order in (True, False)]
    items = found("ar", *first, *last, order="any")
    assert set(items[:-1]) == {f"{wrong_forms.OPTIONAL} for a Plur controller after its target"}
    assert items[-1] == ("ذهبوا", "ذهب", "Plur", "Sing")


@pytest.mark.parametrize(
    ("language", "sentence", "expected"),
    [
        ("en", clause("team//s", "wins/win/s3NF"), wrong_forms.EITHER_NUMBER),
        ("en", clause("knife//s", "cuts/cut/s3NF"), wrong_forms.ALSO_RIGHT),
        ("en", clause("jeans//;Number=Ptan", "are/be/p3NF"), ("are", "is", "Plur", "Sing")),
        # As spaCy tags it.
        ("en", clause("dogs/dog/p", "bark/bark/NF"), ("bark", "barks", "Plur", "Sing")),
        (
            "ru",
            clause("кошки/кошка/fp", "улыбались/улыбаться/pAF"),
            ("улыбались", "улыбалась", "Plur", "Sing"),
        ),
        ("es", clause("niña//fs", "cantó/cantar/s3AF"), ("cantó", "cantaron", "Sing", "Plur")),
        ("es", clause("niñas//fp", "tuvieron/tener/p3AF"), NO_WRONG_FORM),
        (
            "fr",
            "Paul//PROPN/s/3/nsubj n'/ne/ADV//3/advmod+ est/être/VERB/s3NF/0/root",
            wrong_forms.ALTERS_NEIGHBOUR,
        ),
        (
            "fr",
            "Paul//PROPN/s/3/nsubj ne//ADV//3/advmod dort/dormir/VERB/s3NF/0/root",
            ("dort", "dorment", "Sing", "Plur"),
        ),
    ],
)
def test_subjects_and_verbs(language, sentence, expected):
    assert found(language, sentence, phenomenon="subject-verb") == [expected]


def test_pronouns_and_persons_are_asked_for():
    sentence = "I//PRON/s;Person=1/2/nsubj sing//VERB/sNF;Person=1/0/root"
    assert found("en", sentence, feature="person") == []
    assert found("en", sentence, feature="person", controllers="all") == [
        ("sing", "sings", "1", "3")
    ]


def phrase(first, noun, marks, before=""):
    return f"{before} {first}/{len(before.split()) + 2}/det {noun}//NOUN/{marks}/0/root"


def test_a_french_determiner_is_changed_only_where_its_neighbours_can_stay():
    sentences = {
        phrase("la/le/DET/fs", "maison", "fs"): ("la", "le", "Fem", "Masc"),
        phrase("le//DET/ms", "chat", "ms"): ("le", "la", "Masc", "Fem"),
        phrase("la/le/DET/fs", "ville", "fs", "de//ADP//3/case"): wrong_forms.ALTERS_NEIGHBOUR,
        phrase("le//DET/ms", "journaliste", "ms"): wrong_forms.AMBIGUOUS_CONTROLLER,
        phrase("cette/ce/DET/fs", "eau", "fs"): ("cette", "cet", "Fem", "Masc"),
        phrase("cette/ce/DET/fs", "rue", "fs"): ("cette", "ce", "Fem", "Masc"),
        phrase("ce//DET/ms", "pont", "ms"): ("ce", "cette", "Masc", "Fem"),
        phrase("cet/ce/DET/ms", "arbre", "ms"): ("cet", "cette", "Masc", "Fem"),
    }
    assert found("fr", *sentences, phenomenon="determiner-noun", feature="gender") == list(
        sentences.values()
    )


def test_an_adjective_that_could_go_with_another_noun_is_skipped():
    rest = "de//ADP//3/case gare//NOUN/fs/1/nmod isolée/isolé/ADJ/fs/3/amod"
    sentences = [f"chef//NOUN/{marks}/0/root {rest}" for marks in ("ms", "mp")]
    items = found("fr", *sentences, phenomenon="noun-adjective", feature="gender")
    assert items == [wrong_forms.OTHER_CONTROLLER, ("isolée", "isolé", "Fem", "Masc")]


@pytest.mark.parametrize(
    ("adjective", "feature", "expected"),
    [
        ("XVIIIe/XVIIIe/ADJ/fs", "number", "XVIIIes"),
        ("Grandes/grand/ADJ/fp", "gender", "Grands"),
        ("heureux//ADJ/ms", "gender", "heureuse"),
        ("ancien//ADJ/ms", "gender", "ancienne"),
        ("toutes/tout/ADJ/fp", "gender", NO_WRONG_FORM),
        ("normal//ADJ/ms", "number", NO_WRONG_FORM),
    ],
)
def test_french_adjectives_are_inflected_only_where_they_are_regular(adjective, feature, expected):
    sentence = f"{adjective}/2/amod mot//NOUN/{adjective[-2:]}/0/root"
    (item,) = found("fr", sentence, phenomenon="noun-adjective", feature=feature)
    assert (item.wrong_form if isinstance(item, Pair) else item) == expected


POLISH = "".join(
    f"nowy\t{form}\t{tags}\n"
    for form, tags in [
        ("nowy", "ADJ;MASC;NOM;SG"),
        ("nowa", "SG;NOM;ADJ;FEM"),
        ("nowe", "ADJ;NEUT;NOM;SG"),
        ("nowe", "ADJ;NEUT;ACC;SG"),
        ("nowym", "ADJ;NEUT;ESS;SG"),
        ("nowsza", "ADJ;FEM;NOM;SG;CMPR"),
    ]
)


def test_three_genders_each_become_a_wrong_value_and_a_syncretic_case_never_does():
    marks = "s;Gender=Neut;Case=Nom"
    words = f"nowe/nowy/ADJ/{marks}/2/amod okno//NOUN/{marks}/0/root"
    sentences = [f"{words} {n}//NUM//2/dep" for n in range(12)]
    options = {"phenomenon": "noun-adjective", "lexicon": POLISH}
    by_gender = found("pl", *sentences, feature="gender", **options)
    assert set(by_gender) == {("nowe", "nowy", "Neut", "Masc"), ("nowe", "nowa", "Neut", "Fem")}
    by_case = found("pl", *sentences, "domu//NOUN/;Case=Loc/0/root", feature="case", **options)
    assert set(by_case) == {("nowe", "nowym", "Nom", "Loc")}


def test_a_form_of_several_values_is_wrong_only_for_none_of_them():
    def czech(gender, verb, genders):
        return clause(f"noun//s;Gender={gender}", f"{verb}/byt/sAF;Gender={genders}")

    feminine = czech("Fem", "byla", "Fem,Neut")
    items = found("cs", feminine, czech("Masc", "byl", "Masc"), feature="gender")
    assert [item[:3] for item in items] == [("byla", "byl", "Fem"), ("byl", "byla", "Masc")]
    items = found("cs", feminine, czech("Neut", "byla", "Neut"), feature="gender")
    assert items[0] == SPELT_ALIKE


@pytest.mark.parametrize(
    "lines",
    [
        ["goes\tV;PRS;3;SG", "gon\tV;3;PL;PRS", "wenten\tV;PST;3;PL"],
        ["goes\tV;PRS;NOM(3,SG)", "gon\tV;PRS;NOM(3,PL)", "gom\tV;PRS;NOM(1,PL)"],
        # The text's own form is missing.
        ["gon\tV;IND;PRS;3;PL", "gaen\tV;SBJV;PRS;3;PL", "wenten\tV;IND;PST;3;PL"],
    ],
)
def test_unimorph_as_it_is_distributed(lines):
    lexicon = "\n" + "".join(f"go\t{line}\n\n" for line in lines)
    assert found("xx", clause("dog//s", "goes/go/s3NF"), lexicon=lexicon) == [
        ("goes", "gon", "Sing", "Plur")
    ]
