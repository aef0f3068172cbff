"""Attractors, heuristics and roles, as they reach the warehouse."""

from support import trees
from support.reading import added, has


def test_an_object_participle_item(warehouse):
    (row,) = added(warehouse, trees.conllu(trees.FRIENDS))
    assert has(row, phenomenon="object-participle", value="Plur", wrong_form="rencontré")
    assert has(row, distance=8, n_attractors=2, n_heuristics=1)
    assert has(
        row,
        guess_first_noun="Plur",
        guess_closest_noun="Sing",
        guess_closest_word="Sing",
        guess_majority="Sing",
        guess_noun_before_que="Sing",
    )
    words = warehouse.query("select * from item_tokens order by position")
    regions = ["prefix"] * 2 + ["context"] * 8 + ["target"] + ["suffix"] * 3
    assert words["region"].to_list() == regions
    assert words.drop_nulls("role").select("position", "role").rows() == [
        (3, "controller"),
        (7, "relativizer"),
        (10, "auxiliary"),
        (11, "target"),
    ]
    _, of_gender = added(warehouse, trees.conllu(trees.FRIENDS), feature="gender")
    assert has(of_gender, value="Masc", wrong_form="rencontrées", n_attractors=0)
    assert of_gender["sentence_id"] == row["sentence_id"]


def test_a_tie_of_the_majority_goes_to_the_closest_word(warehouse):
    sentence = trees.relative("pages", "fp", "lues").replace("la/le/DET//", "les/le/DET/p/")
    (row,) = added(warehouse, trees.conllu(sentence))
    assert has(row, value="Plur", guess_majority="Sing")
