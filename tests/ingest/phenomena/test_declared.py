"""Declared phenomena, from a treebank to the warehouse."""

from pathlib import Path

import pytest

from agreebase.analyses import slice_accuracy
from agreebase.ingest import add, ingest
from agreebase.ingest.phenomena.declarations import read_declaration
from agreebase.records import NO_WRONG_FORM

from support import trees
from support.diagnostics import refused
from support.reading import added, has, save

ROOT = Path(__file__).parents[3]

HOUSES = (
    "Las/el/DET/fp/2/det casas/casa/NOUN/fp/6/nsubj de//ADP//4/case pueblo//NOUN/ms/2/nmod "
    "son/ser/AUX/p3NF/6/cop blancas/blanco/ADJ/fp/0/root"
)


SNOW = "Hoy//ADV//2/advmod cae/caer/VERB/s3NF/0/root la/el/DET/fs/4/det nieve//NOUN/fs/2/nsubj"


def test_subject_verb_across_a_relative_clause(warehouse):
    sentence = (
        "The//DET//2/det keys/key/NOUN/p/8/nsubj that//PRON/R/6/obj the//DET//5/det "
        "man//NOUN/s/6/nsubj holds/hold/VERB/s3NF/2/acl:relcl are/be/AUX/p3NF/8/cop "
        "old//ADJ//0/root"
    )
    inner, outer = added(warehouse, trees.conllu(sentence))
    assert has(inner, phenomenon="subject-verb", wrong_form="hold")
    assert has(inner, controller_position=5, relativizer_position=None)
    assert has(outer, wrong_form="is", n_attractors=1)
    assert has(outer, controller_position=2, relativizer_position=3)


def german(noun, number, verb, lemma):
    return (
        f"Die//DET//2/det {noun}//NOUN/{number}/3/nsubj {verb}/{lemma}/VERB/{number}3NF/0/root "
        "nicht//PART//3/advmod"
    )


def test_wrong_forms_come_from_the_treebank_or_a_lexicon_and_are_never_invented(warehouse):
    text = trees.conllu(
        german("Katze", "s", "schläft", "schlafen"),
        german("Katzen", "p", "schlafen", "schlafen"),
        german("Maus", "s", "läuft", "laufen"),
    )
    assert [row["wrong_form"] for row in added(warehouse, text)] == ["schlafen", "schläft"]
    assert warehouse.query("select reason from skipped").item() == NO_WRONG_FORM
    entries = [
        "läuft\tV;IND;PRS;3;SG",
        "laufen\tV;IND;PRS;3;PL",
        "lauft\tV;IND;PRS;2;PL",
        "liefen\tV;IND;PST;3;PL",
    ]
    save("deu", "".join(f"laufen\t{entry}\n" for entry in entries))
    rows = added(warehouse, text, dataset="with lexicon", lexicon="deu")
    assert rows[-1]["wrong_form"] == "laufen"


def test_another_treebank_is_a_lexicon(warehouse, cli):
    save("a.conllu", trees.conllu("Katze//NOUN/s/2/nsubj läuft/laufen/VERB/s3NF/0/root"))
    save("b.conllu", trees.conllu("Hunde//NOUN/p/2/nsubj laufen//VERB/p3NF/0/root"))
    save("nouns", "Hund\tHunde\tN;NOM;PL\n")
    result = cli("add", "a.conllu", "--lexicon", "b.conllu", "--lexicon", "nouns")
    assert "1 of them have the controller just before" in result.stdout
    items = warehouse.query("select wrong_form, wrong_value from items")
    assert items.rows() == [("laufen", "Plur")]
    with refused("bad-lexicon"):
        add(warehouse, "a.conllu", dataset="b", lexicon=save("c", "a,b\n"))


def test_all_adds_what_the_treebank_shows_once(warehouse, cli):
    save("a.conllu", trees.conllu(HOUSES, SNOW))
    assert "main loss" in cli("add", "a.conllu", "--phenomenon", "all", "--language", "es").stdout
    items = warehouse.query(
        "select phenomenon, feature, wrong_form, n_attractors from items order by all"
    )
    assert items.rows() == [
        ("determiner-noun", "number", "La", 0),
        ("determiner-noun", "number", "las", 0),
        ("subject-adjective", "gender", "blancos", 1),
        ("subject-adjective", "number", "blanca", 1),
        ("subject-verb", "number", "es", 1),
    ]
    assert "case" not in set(warehouse.query("from skipped")["feature"])
    (again,) = add(warehouse, "a.conllu", phenomenon="subject-adjective")
    assert again.is_repeat
    assert warehouse.query("select count(*) from sentences").item() == 2


@pytest.mark.slow
def test_a_controller_that_comes_last_gives_a_pair_of_sentences(warehouse, model_folder):
    save("a.conllu", trees.conllu(HOUSES, SNOW))
    add(warehouse, "a.conllu", language="es")
    reason = warehouse.query("select reason from skipped").item()
    assert reason == "the controller follows the target"
    for order, n_new_items in (("any", 1), ("any", 0), (None, 0)):
        (result,) = add(warehouse, "a.conllu", order=order)
        assert result.n_items == n_new_items
    assert warehouse.query("from skipped").is_empty()

    ingest(warehouse, model_folder(), layers="last")
    (row,) = warehouse.query("from predictions where needs_suffix").to_dicts()
    assert has(row, wrong_text="Hoy caen la nieve", target_position=2, distance=-2)
    assert has(row, target_margin=None, condition="none")
    assert row["margin"] == row["sentence_margin"] is not None
    assert slice_accuracy(warehouse).select("score", "n").rows() == [("sentence", 2)]


def test_a_wider_search_judges_pronouns_as_the_first_did(warehouse):
    verbs = ["sing//VERB/p3NF", "sings/sing/VERB/s3NF"] * 10
    save("a.conllu", trees.conllu(*(f"they//PRON/p3/2/nsubj {verb}/0/root" for verb in verbs)))
    for options in ({"controllers": "all"}, {"order": "any"}):
        (result,) = add(warehouse, "a.conllu", language="en", **options)
        assert result.n_items == 0
        assert not result.is_repeat
    optional = warehouse.query("from skipped where reason like '%not obligatory%'")
    assert len(optional) == 20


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


def test_a_users_declaration_works_as_a_built_in_one(warehouse):
    def add_with(declaration, **options):
        save("mine.toml", declaration)
        options |= {"language": "es", "phenomenon": "mine.toml", "feature": "gender"}
        (result,) = add(warehouse, "a.conllu", **options)
        return result

    example = (ROOT / "docs/phenomena.md").read_text().split("```toml\n")[1].split("```")[0]
    save("a.conllu", trees.conllu(HOUSES))
    add_with(example.encode("utf-16"))
    items = warehouse.query("select phenomenon, wrong_form from items")
    assert items.rows() == [("subject-predicate", "blancos")]
    assert add_with(f"# A comment.\n{example}").is_repeat

    changed = example.replace("conj", "nmod")
    with refused("other-declaration"):
        add_with(changed)
    assert add_with(changed, dataset="b").skipped == {"the subject is coordinated": 1}


def test_a_declarations_checksum_is_what_warehouses_have_stored():
    text = 'target = { upos = "ADJ" }  # A comment.\nrelation = "amod"\ndependent = "target"'
    assert read_declaration(save("mine.toml", text)).checksum.startswith("75fd4cb55355be13")


START = 'relation = "amod"\ndependent = "target"\n'


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('dependent = "target"\ntarget = {}', "key relation"),
        ('relations = "amod"', "key relations"),
        ('relation = "amod"\ndependent = "head"\ntarget = {}', "controller, target; not 'head'"),
        (START + 'target = { upos = "ADJECTIVE" }', "'ADJECTIVE'"),
        (START + 'target = { has = { pos = "ADJ" } }', "target.has.pos"),
        (START + 'target = { spelling = "(" }', "target.spelling"),
        (START + 'target = {}\n[exclude]\nreason = "a"', "[[exclude]]"),
        ("relation = amod", "line 1"),
    ],
)
def test_a_mistake_in_a_declaration_is_named_with_its_file(text, named):
    with refused("bad-declaration") as raised:
        read_declaration(save("mine.toml", text))
    assert raised.value.path.name == "mine.toml"
    assert named in raised.value.cause
