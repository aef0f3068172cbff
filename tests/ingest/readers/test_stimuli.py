"""Stimuli as researchers write them: one experiment gives the same numbers in any format."""

import json

import pytest

from agreebase.ingest import add, ingest

from support import trees
from support.diagnostics import refused
from support.reading import added, fault, has, read, read_items, save, table

NEIGHBOUR = (
    "La/le/DET/fs/2/det voisine//NOUN/fs/6/nsubj de//ADP//5/case mes//DET/p/5/det "
    "tantes/tante/NOUN/fp/2/nmod est/être/VERB/s3NF/0/root là//ADV//6/advmod+ .//PUNCT//6/punct"
)


def test_inline_stimuli_keep_their_columns(warehouse):
    marked = "Les [amis] de [Noé:attractor] [qu':relativizer]il a {vus|vu}."
    (row,) = added(warehouse, json.dumps({"Sentence": marked, "Number": "pl", "List ": 3}))
    assert has(
        row,
        text="Les amis de Noé qu'il a vus.",
        controller_position=2,
        attractor_positions=[4],
        relativizer_position=5,
    )
    assert has(
        row, target_position=8, value="Plur", feature="number", extra={"Number": "pl", "List": "3"}
    )


@pytest.mark.slow
def test_a_marked_group_is_hidden_as_a_tree_hides_it(warehouse, model_folder):
    add(
        warehouse,
        save("tree.conllu", trees.conllu(NEIGHBOUR)),
        phenomenon="subject-verb",
        language="fr",
    )
    add(
        warehouse,
        save("marked.csv", table("[La voisine] de mes [tantes:attractor] {est|sont} là.")),
        language="fr",
    )
    ingest(warehouse, model_folder(), layers="none")
    sql = (
        "select condition, n_hidden, round(margin, 3), n_attractors from predictions "
        "where dataset = ? order by condition"
    )
    marked = warehouse.query(sql, ["marked"]).rows()
    assert marked == warehouse.query(sql, ["tree"]).rows()
    assert {name: n for name, n, *_ in marked}["mask_controller"] == 2


@pytest.mark.parametrize(
    ("marked", "head", "group"),
    [
        ("[La vieille clé] de la porte {est|sont} là", 3, (1, 2, 3)),
        ("[La [clé] rouillée] {est|sont} là", 2, (1, 2, 3)),
        ("[L'amie] de Noé {est|sont} là", 2, (1, 2)),
        ("Hier [la clé,:controller] perdue {est|sont} là", 3, (2, 3, 4)),
        ("La [clé] {est|sont} là", 2, None),
    ],
)
def test_a_groups_head_is_its_last_word_unless_another_is_marked(marked, head, group):
    (item,) = read(table(marked))[1][0].findings
    assert (item.controller_position, item.controller_group) == (head, group)


@pytest.mark.parametrize(
    ("typed", "clean", "language"),
    [
        (
            "The [dogs] next door{ bark| barks} a lot",
            "The [dogs] next door {bark|barks} a lot",
            "en",
        ),
        ("The [dogs] { bark | barks } a lot", "The [dogs] {bark|barks} a lot", "en"),
        ("The[ dogs ]{bark |barks }a lot", "The [dogs] {bark|barks} a lot", "en"),
        ("The [dogs] {bark | barks}.", "The [dogs] {bark|barks}.", "en"),
        ("Les [chiens] n'{ ont | a } rien", "Les [chiens] n'{ont|a} rien", "fr"),
    ],
)
def test_a_space_inside_a_mark_changes_nothing(typed, clean, language):
    assert read(table(typed), language) == read(table(clean), language)


@pytest.mark.parametrize(
    ("marked", "code"),
    [
        ("Les [ ] chiens {ont|a}", "empty-mark"),
        ("Les [chiens] { |a}", "empty-mark"),
        ("[Les [ ] chiens] {ont|a}", "empty-mark"),
        ("Les [chiens] ont", "no-single-target"),
        ("Les [chiens] {ont|a} {eu|eus}", "no-single-target"),
        ("Les [chiens] {ont|a} [faim]", "too-many-marks"),
        ("Les [chiens] {ont|a} un [os:attractor]", "mark-after-target"),
    ],
)
def test_marks_that_make_no_item_are_refused(marked, code):
    assert fault(table("Les [chats] {ont|a}", marked)) == (code, 3)


def test_where_a_file_marks_attractors_an_unmarked_row_has_none():
    plain = "[Le chat] {dort|dorment}."
    marked = "[Le chat] de [mes amis:attractor] {dort|dorment}."
    assert [item["n_attractors"] for item in read_items(table(plain, marked), "fr")] == [0, 1]
    assert read_items(table(plain), "fr")[0]["n_attractors"] is None


def test_a_row_with_no_value_has_a_feature_if_that_is_stated(warehouse):
    text = "sentence,value\nDie [Hunde] {bellen|bellt},Plur\nDer [Hund] {bellt|bellen},\n"
    assert [row["feature"] for row in added(warehouse, text, language="de", feature="number")] == [
        "number"
    ] * 2


def test_forms_beside_a_sentence_need_a_blank():
    header = "sentence,correct,wrong\n"
    assert fault(f"{header}Les amis que mon père a,vus,vu\n") == ("no-blank", 2)
    (item,) = read_items(f"{header}Les [amis] que mon père a ___ sont là,vus,vu\n", "fr")
    assert has(
        item, text="Les amis que mon père a vus sont là", controller_position=2, wrong_form="vu"
    )


def test_a_descriptive_column_does_not_choose_the_feature(warehouse):
    text = "good,bad,gender\nLes amis que j'ai vus,Les amis que j'ai vu,m\n"
    assert has(added(warehouse, text)[0], feature=None, value=None)
    with refused("forms-of-another-feature"):
        added(warehouse, text, feature="gender", dataset="other")
