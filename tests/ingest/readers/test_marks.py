"""Stimuli as researchers mark them: the same experiment gives the same numbers in any format."""

import pytest

from agreebase import AgreebaseError
from agreebase.ingest import add, ingest

from support import trees
from support.reading import added, has, read, save

NEIGHBOUR = (
    "La/le/DET/fs/2/det voisine//NOUN/fs/6/nsubj de//ADP//5/case mes//DET/p/5/det tantes/tante/NOUN/fp/2/nmod "
    "est/être/VERB/s3NF/0/root là//ADV//6/advmod+ .//PUNCT//6/punct"
)


def table(*sentences):
    return "sentence\n" + "".join(f"{sentence}\n" for sentence in sentences)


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
    tree, marked = (
        warehouse.query(
            "select condition, n_hidden, round(margin, 3), n_attractors from predictions where dataset = ? order by 1",
            [dataset],
        ).rows()
        for dataset in ("tree", "marked")
    )
    assert tree == marked
    assert {name: n for name, n, *_ in marked}["mask_controller"] == 2


def test_add_says_how_many_controllers_have_a_group_that_cannot_be_told(warehouse, cli):
    save(
        "a.csv",
        table(
            "La vieille [voisine] de mes tantes {est|sont} là.",
            "La [voisine] ne {est|sont} pas là.",
        ),
    )
    assert (
        "1 of them cannot have their controller masked"
        in cli("add", "a.csv", "--language", "fr").stdout
    )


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
    "marked", ["Les [ ] chiens {ont|a}", "Les [chiens] { |a}", "[Les [ ] chiens] {ont|a}"]
)
def test_a_mark_around_nothing_is_refused(marked):
    with pytest.raises(AgreebaseError, match=r"line 2: .* marks no word"):
        read(table(marked))


def test_where_a_file_marks_attractors_an_unmarked_row_has_none(warehouse):
    plain, marked = "[Le chat] {dort|dorment}.", "[Le chat] de [mes amis:attractor] {dort|dorment}."
    assert [row["n_attractors"] for row in added(warehouse, table(plain, marked))] == [0, 1]
    assert added(warehouse, table(plain), dataset="unmarked")[-1]["n_attractors"] is None


def test_a_value_that_contradicts_its_forms_is_named_by_line(warehouse, cli):
    rows = [
        "La [page] qu'il a {lue|lues},Sing",
        "La [page] qu'il a {vue|vues},Plur",
        "Le [chat] {est|sont} là,Plur",
    ]
    told = cli(
        "add", save("a.csv", "\n".join(["sentence,value", *rows])), "--language", "fr"
    ).stderr
    assert "line 3 (vue / vues: Sing, not Plur); line 4 (est / sont: Sing, not Plur)" in told
    assert "line 2" not in told


def test_a_row_with_no_value_has_a_feature_if_that_is_stated(warehouse):
    text = "sentence,value\nDie [Hunde] {bellen|bellt},Plur\nDer [Hund] {bellt|bellen},\n"
    assert [row["feature"] for row in added(warehouse, text, language="de", feature="number")] == [
        "number"
    ] * 2


@pytest.mark.parametrize("apostrophes", ["'’'", "’'’", "’’'"])
def test_either_apostrophe_matches_the_other(warehouse, apostrophes):
    text = (
        "good,bad,target\nAnn{0}s dogs don{0}t bark,Ann{1}s dogs doesn{1}t bark,don{2}t\n".format(
            *apostrophes
        )
    )
    assert has(added(warehouse, text, language="en")[0], target_position=3)


def test_a_pair_that_differs_only_in_its_apostrophes_is_skipped(warehouse):
    assert added(warehouse, "good,bad\nThey don't bark,They don’t bark\n") == []
    assert warehouse.query("select reason from skipped").item() == "the two sentences are the same"


def test_the_parser_leaves_a_file_one_phenomenon(warehouse, parser):
    sentences = [
        "Les [lettres] que mon père a {écrites|écrite} sont là.",
        "Les [amis] de mon père {sont|est} là.",
    ]
    rows = added(warehouse, table(*sentences, "Les [fleurs] sont {belles|belle}."), parser=parser)
    assert len({row["phenomenon"] for row in rows}) == 1
    assert [row["controller_group"] for row in rows[:2]] == [[1, 2], [1, 2]]
