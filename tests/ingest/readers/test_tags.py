import pytest

from agreebase.datasets import Design, stored_designs
from agreebase.ingest import add

from support.diagnostics import codes, refused
from support.reading import added, fault, has, read, save

TAGS = (
    "The/DET keys/NOUN/key/Number=Plur to/ADP the/DET shed/NOUN/shed/Number=Sing "
    "are/AUX/be/Number=Plur here/ADV ./PUNCT"
)


def tagged(sentence, tags=TAGS):
    return f"sentence,value,word_tags\n{sentence},Plur,{tags}\n"


def test_tags_give_a_pattern_attractors_and_guesses(warehouse):
    (item,) = added(warehouse, tagged("The [keys] to the shed {are|is} here."))
    has(item, pattern="NOUN ADP DET NOUN AUX", attractor_positions=[5], controller_group=[1, 2])
    has(item, guess_first_noun="Plur", guess_closest_noun="Sing", target_lemma="be")
    assert warehouse.query("select map_keys(extra) from items").rows() == [(["value"],)]


def test_an_edited_word_does_not_keep_the_tag_of_the_old_one(warehouse):
    (file,) = add(warehouse, save("a.csv", tagged("[The keys] to the old sheds {are|is} here.")))
    assert codes(file.warnings) == ["untagged-words"]
    tags = warehouse.query("select upos from tokens order by position")["upos"].to_list()
    assert tags == ["DET", "NOUN", "ADP", "DET", None, None, "AUX", "ADV", "PUNCT"]
    assert warehouse.query("select pattern, guess_closest_noun from items").row(0) == (None, None)


def test_tags_say_where_words_end():
    tags = "猫/NOUN 们/PART 在/VERB 这里/ADV"
    _, (entry,) = read(tagged("[[猫]们]{在|是}这里", tags), "zh")
    assert [f"{word.form}/{word.upos}" for word in entry.sentence.tokens] == tags.split()


def test_an_auxiliary_may_be_marked(warehouse):
    sentence = "[Les amis] [que:relativizer] tu [as:auxiliary] {vus|vu} sont là."
    has(added(warehouse, f"sentence\n{sentence}\n")[0], auxiliary_position=5)


@pytest.mark.parametrize("tags", ["DET NOUN", "The/Det", "The/DET/the/Plur"])
def test_a_tag_in_another_form_is_refused(tags):
    assert fault(tagged("[The keys] {are|is} here.", tags)) == ("bad-tag", 2)


def designed(second_factors="size"):
    return (
        "list,size,sentence,design_factors,design_within\n"
        "a,big,[The dogs] {are|is} here.,size,list\n"
        f"a,small,[The cats] {{are|is}} here.,{second_factors},\n"
    )


def test_a_file_declares_its_design_unless_an_option_does(warehouse):
    add(warehouse, save("own.csv", designed()))
    add(warehouse, "own.csv", dataset="other", factors="list", within="")
    expected = {"own": Design(("size",), "list"), "other": Design(("list",), "")}
    assert stored_designs(warehouse) == expected


def test_rows_that_declare_different_designs_are_refused(warehouse):
    with refused("several-designs"):
        add(warehouse, save("own.csv", designed("list")))
