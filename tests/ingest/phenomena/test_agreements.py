"""Declared phenomena, on small treebanks in which the right items are known."""

from pathlib import Path

import pytest

from agreebase import AgreebaseError
from agreebase.analyses import slice_accuracy
from agreebase.ingest import add, ingest
from agreebase.ingest.corpus.extraction import Extraction, Options
from agreebase.ingest.phenomena import contrasts
from agreebase.ingest.phenomena.declarations import read_declaration
from agreebase.ingest.readers.source import Source
from agreebase.progress import SILENT
from agreebase.records import DISAGREES, NO_WRONG_FORM, SPELT_ALIKE, Item

from support import trees
from support.reading import has, save

ROOT = Path(__file__).parents[3]


def found(language, *sentences, lexicon=None, **options):
    """Each item as (correct form, wrong form, value, wrong value), and each loss as its reason."""
    extraction = Extraction(
        Source(save("a.conllu", trees.conllu(*sentences))), Options(language=language, **options)
    )
    paradigms = extraction.paradigms(
        [extraction], [Source(save("lexicon", lexicon))] if lexicon else []
    )
    return [
        (own.correct_form, own.wrong_form, own.value, own.wrong_value)
        if isinstance(own, Item)
        else own.reason
        for entry in extraction.entries(extraction.searches, None, paradigms, set(), SILENT)
        for own in entry.findings
    ]


def clause(noun, verb, *, is_verb_first=False):
    """Each word is `form/lemma/marks`."""
    (noun, noun_lemma, noun_marks), (verb, lemma, marks) = noun.split("/"), verb.split("/")
    words = [
        f"{noun}/{noun_lemma}/NOUN/{noun_marks}/{1 if is_verb_first else 2}/nsubj",
        f"{verb}/{lemma}/VERB/{marks}/0/root",
    ]
    return " ".join(words[::-1] if is_verb_first else words)


def test_a_verb_with_a_person_is_finite_and_keeps_its_hebrew_prefix():
    with_prefix = "ילד//NOUN/ms/3/nsubj שכתב ש//SCONJ//3/mark כתב//VERB/ms3A/0/root"
    plain = clause("ילדים/ילד/mp", "כתבו/כתב/p3A;Gender=Fem,Masc")
    assert found("he", with_prefix, plain) == [
        ("שכתב", "שכתבו", "Sing", "Plur"),
        ("כתבו", "כתב", "Plur", "Sing"),
    ]


def basque(noun, case, verb, absolutive, ergative):
    marks = f"F;Number[abs]={absolutive};Number[erg]={ergative}"
    return clause(
        f"{noun}//{'s' if ergative == 'Sing' else 'p'};Case={case}", f"{verb}/ukan/{marks}"
    )


def test_a_layer_is_that_of_the_subjects_case_and_the_rest_of_the_form_stays():
    cells = {
        "du": "Sing Sing",
        "duela": "Sing Sing",
        "dute": "Sing Plur",
        "dutela": "Sing Plur",
        "ditu": "Plur Sing",
    }
    items = found(
        "eu",
        *(
            basque("gizonak" if "Sing" in n[4:] else "gizonek", "Erg", v, *n.split())
            for v, n in cells.items()
        ),
    )
    assert [own[:2] for own in items[:4]] == [
        ("du", "dute"),
        ("duela", "dutela"),
        ("dute", "du"),
        ("dutela", "duela"),
    ]
    assert items[4] == NO_WRONG_FORM


@pytest.mark.parametrize(("n_singular", "is_obligatory"), [(1, True), (12, False)])
def test_an_agreement_that_the_treebank_often_leaves_out_is_skipped_for_that_value(
    n_singular, is_obligatory
):
    agreeing = [clause("kedi//s", "geldi/gel/s3A")] + [
        clause("kediler/kedi/p", "geldiler/gel/p3A")
    ] * 8
    items = found(
        "tr", *agreeing, *(clause(f"k{n}ler//p", "geldi/gel/s3A") for n in range(n_singular))
    )
    assert items[0] == ("geldi", "geldiler", "Sing", "Plur")
    optional = f"{contrasts.OPTIONAL} for a Plur controller before its target"
    assert set(items[1:]) == (
        {("geldiler", "geldi", "Plur", "Sing"), DISAGREES} if is_obligatory else {optional}
    )


def test_each_word_order_is_judged_by_itself():
    first = [clause(f"رجال{'ه' * n}//p", "ذهب/ذهب/s3A", is_verb_first=True) for n in range(6)]
    last = [clause("رجال//p", "ذهبوا/ذهب/p3A", is_verb_first=order) for order in (True, False)]
    items = found("ar", *first, *last, order="any")
    assert set(items[:-1]) == {f"{contrasts.OPTIONAL} for a Plur controller after its target"}
    assert items[-1] == ("ذهبوا", "ذهب", "Plur", "Sing")


@pytest.mark.parametrize(
    ("language", "sentence", "expected"),
    [
        ("en", clause("team//s", "wins/win/s3NF"), contrasts.EITHER_NUMBER),
        ("en", clause("knife//s", "cuts/cut/s3NF"), contrasts.ALSO_RIGHT),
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
            contrasts.ALTERS_NEIGHBOUR,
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
        phrase("la/le/DET/fs", "ville", "fs", "de//ADP//3/case"): contrasts.ALTERS_NEIGHBOUR,
        phrase("le//DET/ms", "journaliste", "ms"): contrasts.AMBIGUOUS_CONTROLLER,
        phrase("cette/ce/DET/fs", "eau", "fs"): ("cette", "cet", "Fem", "Masc"),
        phrase("cette/ce/DET/fs", "rue", "fs"): ("cette", "ce", "Fem", "Masc"),
        phrase("ce//DET/ms", "pont", "ms"): ("ce", "cette", "Masc", "Fem"),
        phrase("cet/ce/DET/ms", "arbre", "ms"): ("cet", "cette", "Masc", "Fem"),
    }
    assert found("fr", *sentences, phenomenon="determiner-noun", feature="gender") == list(
        sentences.values()
    )


def test_an_adjective_that_could_go_with_another_noun_is_skipped():
    def sentence(marks):
        return f"chef//NOUN/{marks}/0/root de//ADP//3/case gare//NOUN/fs/1/nmod isolée/isolé/ADJ/fs/3/amod"

    assert found(
        "fr", sentence("ms"), sentence("mp"), phenomenon="noun-adjective", feature="gender"
    ) == [
        contrasts.OTHER_CONTROLLER,
        ("isolée", "isolé", "Fem", "Masc"),
    ]


@pytest.mark.parametrize(
    ("adjective", "feature", "wrong"),
    [
        ("XVIIIe/XVIIIe/ADJ/fs", "number", "XVIIIes"),
        ("Grandes/grand/ADJ/fp", "gender", "Grands"),
        ("heureux//ADJ/ms", "gender", "heureuse"),
        ("toutes/tout/ADJ/fp", "gender", None),
        ("normal//ADJ/ms", "number", None),
    ],
)
def test_french_adjectives_are_inflected_only_where_they_are_regular(adjective, feature, wrong):
    sentence = f"{adjective}/2/amod mot//NOUN/{adjective[-2:]}/0/root"
    (item,) = found("fr", sentence, phenomenon="noun-adjective", feature=feature)
    assert item[1] == wrong if wrong else item == NO_WRONG_FORM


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


def attributive(adjective, marks):
    return f"{adjective}/nowy/ADJ/{marks};Case=Nom/2/amod okno//NOUN/{marks};Case=Nom/0/root"


def test_three_genders_each_become_a_wrong_value_and_a_syncretic_case_never_does():
    sentences = [f"{attributive('nowe', 's;Gender=Neut')} {n}//NUM//2/dep" for n in range(12)]
    options = {"phenomenon": "noun-adjective", "lexicon": POLISH}
    assert {own[1:] for own in found("pl", *sentences, feature="gender", **options)} == {
        ("nowy", "Neut", "Masc"),
        ("nowa", "Neut", "Fem"),
    }
    with_locative = [*sentences, "domu//NOUN/;Case=Loc/0/root"]
    assert set(found("pl", *with_locative, feature="case", **options)) == {
        ("nowe", "nowym", "Nom", "Loc")
    }


def test_a_form_of_several_values_is_wrong_only_for_none_of_them():
    def sentence(gender, verb, genders):
        return clause(f"noun//s;Gender={gender}", f"{verb}/byt/sAF;Gender={genders}")

    items = found(
        "cs", sentence("Fem", "byla", "Fem,Neut"), sentence("Masc", "byl", "Masc"), feature="gender"
    )
    assert [own[:3] for own in items] == [("byla", "byl", "Fem"), ("byl", "byla", "Masc")]
    assert (
        found(
            "cs",
            sentence("Fem", "byla", "Fem,Neut"),
            sentence("Neut", "byla", "Neut"),
            feature="gender",
        )[0]
        == SPELT_ALIKE
    )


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


def test_another_treebank_is_a_lexicon(warehouse, cli):
    save("a.conllu", trees.conllu(clause("Katze//s", "läuft/laufen/s3NF")))
    save("b.conllu", trees.conllu(clause("Hunde//p", "laufen//p3NF")))
    save("nouns", "Hund\tHunde\tN;NOM;PL\n")
    assert (
        "1 of them have the controller just before"
        in cli("add", "a.conllu", "--lexicon", "b.conllu", "--lexicon", "nouns").stdout
    )
    assert warehouse.query("select wrong_form, wrong_value from items").rows() == [
        ("laufen", "Plur")
    ]
    assert "UniMorph" in cli.error(
        "add", "a.conllu", "--dataset", "b", "--lexicon", save("c", "a,b\n")
    )


HOUSES = (
    "Las/el/DET/fp/2/det casas/casa/NOUN/fp/6/nsubj de//ADP//4/case pueblo//NOUN/ms/2/nmod "
    "son/ser/AUX/p3NF/6/cop blancas/blanco/ADJ/fp/0/root"
)
SNOW = "Hoy//ADV//2/advmod cae/caer/VERB/s3NF/0/root la/el/DET/fs/4/det nieve//NOUN/fs/2/nsubj"


def test_all_adds_what_the_treebank_shows_once(warehouse, cli):
    save("a.conllu", trees.conllu(HOUSES, SNOW))
    told = cli("add", "a.conllu", "--phenomenon", "all", "--language", "es").stdout
    assert "main loss" in told
    assert warehouse.query(
        "select phenomenon, feature, wrong_form, n_attractors from items order by all"
    ).rows() == [
        ("determiner-noun", "number", "La", 0),
        ("determiner-noun", "number", "las", 0),
        ("subject-adjective", "gender", "blancos", 1),
        ("subject-adjective", "number", "blanca", 1),
        ("subject-verb", "number", "es", 1),
    ]
    assert "case" not in set(warehouse.query("from skipped")["feature"])
    assert "nothing to do" in cli("add", "a.conllu", "--phenomenon", "subject-adjective").stdout
    assert warehouse.query("select count(*) from sentences").item() == 2


def test_a_controller_that_comes_last_gives_a_pair_of_sentences(warehouse, model_folder, cli):
    save("a.conllu", trees.conllu(HOUSES, SNOW))
    add(warehouse, "a.conllu", language="es")
    assert (
        warehouse.query("select reason from skipped").item() == "the controller follows the target"
    )
    assert [
        added.n_items
        for order in ("any", "any", None)
        for added in add(warehouse, "a.conllu", order=order)
    ] == [
        1,
        0,
        0,
    ]
    assert warehouse.query("from skipped").is_empty()
    ingest(warehouse, model_folder(), layers="last")
    (row,) = warehouse.query("from predictions where needs_suffix").to_dicts()
    assert has(
        row,
        wrong_text="Hoy caen la nieve",
        target_margin=None,
        condition="none",
        target_position=2,
        distance=-2,
    )
    assert row["margin"] == row["sentence_margin"] is not None
    assert slice_accuracy(warehouse).select("score", "n").rows() == [("sentence", 2)]


def test_a_users_declaration_works_as_a_built_in_one(warehouse, cli):
    example = (ROOT / "docs/phenomena.md").read_text().split("```toml\n")[1].split("```")[0]
    save("a.conllu", trees.conllu(HOUSES))
    words = [
        "add",
        "a.conllu",
        "--language",
        "es",
        "--phenomenon",
        "mine.toml",
        "--feature",
        "gender",
    ]
    save("mine.toml", example.encode("utf-16"))
    cli(*words)
    assert warehouse.query("select phenomenon, wrong_form from items").rows() == [
        ("subject-predicate", "blancos")
    ]
    save("mine.toml", f"# A comment.\n{example}")
    assert "nothing to do" in cli(*words).stdout
    save("mine.toml", example.replace("conj", "nmod"))
    assert "another declaration" in cli.error(*words)
    assert "1 skipped: the subject is coordinated" in cli(*words, "--dataset", "b").stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('dependent = "target"\ntarget = {}', "lacks the key relation"),
        ('relations = "amod"', "unknown key relations"),
        ('relation = "amod"\ndependent = "head"\ntarget = {}', "controller, target; not 'head'"),
        (
            'relation = "amod"\ndependent = "target"\ntarget = { upos = "ADJECTIVE" }',
            "not 'ADJECTIVE'",
        ),
        (
            'relation = "amod"\ndependent = "target"\ntarget = { has = { pos = "ADJ" } }',
            "target.has.pos is not known",
        ),
        (
            'relation = "amod"\ndependent = "target"\ntarget = { spelling = "(" }',
            "not a regular expression",
        ),
        (
            'relation = "amod"\ndependent = "target"\ntarget = {}\n[exclude]\nreason = "a"',
            "double brackets",
        ),
        ("relation = amod", "line 1"),
    ],
)
def test_a_mistaken_declaration_is_named_with_its_cause(text, cause):
    with pytest.raises(AgreebaseError, match=f"mine.toml.*{cause}"):
        read_declaration(save("mine.toml", text))


def test_a_wider_search_judges_pronouns_as_the_first_did(warehouse):
    verbs = ["sing//VERB/p3NF", "sings/sing/VERB/s3NF"] * 10
    save("a.conllu", trees.conllu(*(f"they//PRON/p3/2/nsubj {verb}/0/root" for verb in verbs)))
    for options in ({"controllers": "all"}, {"order": "any"}):
        (added,) = add(warehouse, "a.conllu", language="en", **options)
        assert (added.n_items, added.is_repeat) == (0, False)
    assert (
        warehouse.query("select count(*) from skipped where reason like '%not obligatory%'").item()
        == 20
    )
