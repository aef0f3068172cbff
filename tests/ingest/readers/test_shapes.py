"""Stimuli in the shapes that labs keep them in, and the hints for those that leave a doubt."""

import itertools
import json
import random
import re

import pytest

from agreebase.ingest import add
from agreebase.ingest.readers.layout import NO_PARTNER
from agreebase.ingest.readers.prefixes import UNLIKE_FORMS
from agreebase.ingest.readers.twins import compare_prefixes
from agreebase.ingest.readers.words import tokenise

from support.diagnostics import codes, refused
from support.reading import added, fault, has, read, read_items, save

PREAMBLES = """\
item,sentence,target,alternative
1,The gate to the meadows,was,were
2,The gates to the meadow,were,was
"""
WORDS = "word\tzone\titem\nrained,\t2\tb\nOwls\t1\ta\nIt\t1\tb\nhunt.\t2\ta\nalas.\t3\tb\n"
NUMBERS = {"sg": ("", "was"), "pl": ("s", "were")}


def texts(content, **options):
    _, entries = read(content, "en", **options)
    return [entry.sentence.text for entry in entries]


def hinted_columns(error):
    return re.findall(r"columns='([^']*)'", str(error))


# A prefix and two forms


def test_a_prefix_takes_its_forms_and_its_suffix():
    (item,) = read_items(
        "Preamble;Correct;Incorrect;Continuation;subject;attractor;attractor number\n"
        "The gate to the meadows;has been;have been;, sadly, locked.;gate;meadows;pl\n"
    )
    assert has(item, text="The gate to the meadows has been, sadly, locked.", value="Sing")
    assert has(item, wrong_text="The gate to the meadows have been, sadly, locked.")
    assert has(item, target_position=6, target_end_position=7, controller_position=2)
    assert has(item, n_attractors=1, attractor_positions=(5,), phenomenon="subject-verb")


def test_the_value_chooses_between_a_singular_and_a_plural():
    items = read_items(
        "prefix,singular,plural,subject_number\nThe owl,hunts,hunt,sg\nThe owls,hunts,hunt,pl\n"
    )
    assert [item["text"] for item in items] == ["The owl hunts", "The owls hunt"]


def test_a_missing_value_is_no_form():
    assert fault("prefix,good,bad\nThe owl,is,are\nThe owls,are,NA\n") == ("empty-cell", 3)


def test_an_elided_prefix_takes_no_space():
    content = "prefix,good,bad\nLes clés qu',ont,a\n"
    assert read_items(content, "fr")[0]["text"] == "Les clés qu'ont"


@pytest.mark.parametrize(
    ("columns", "code"), [(None, "unmarked-table"), ("good=target,bad=alternative", "bare-words")]
)
def test_target_and_alternative_do_not_say_which_is_right(warehouse, columns, code):
    with refused(code) as raised:
        added(warehouse, PREAMBLES, columns=columns)
    as_pairs, as_sentences = hinted_columns(raised.value)
    assert as_pairs == "prefix=sentence,good=target,bad=alternative"
    assert [item["wrong_text"] for item in added(warehouse, PREAMBLES, columns=as_pairs)] == [
        "The gate to the meadows were",
        "The gates to the meadow was",
    ]
    _, entries = read(PREAMBLES, "en", "sentences", as_sentences)
    assert [entry.findings for entry in entries] == [()] * 4
    assert entries[1].sentence.text == "The gate to the meadows were"
    assert entries[1].sentence.region_of_interest == (6,)


def test_a_label_may_say_which_of_two_sentences_is_good():
    content = (
        "a,b,label\nThe owl is here,The owl are here,0\nThe owls is here,The owls are here,1\n"
    )
    with refused("unrecognised-format") as raised:
        read(content)
    of_first, of_second = hinted_columns(raised.value)
    assert of_first == "sentence=a,other_sentence=b,label=label"
    items = read_items(content, format="columns", columns=of_second)
    assert [(item["text"], item["wrong_form"]) for item in items] == [
        ("The owl is here", "are"),
        ("The owls are here", "is"),
    ]


def test_no_hint_takes_json_for_sentences():
    with refused("unrecognised-format") as raised:
        read(
            json.dumps({"a": {"slots": {"noun": ["owl", "gate"]}, "n": 2}}, indent=1), path="a.json"
        )
    assert hinted_columns(raised.value) == []
    assert "prose" not in str(raised.value)


# A prefix and its twin


def test_a_prefix_and_its_twin_make_two_items(warehouse):
    rows = [
        ("The owl by the gates", " is", "The owls by the gates", " are"),
        ("The clerk by the gate", " is", "The judges by the gate", " are"),
        ("The fox by the gate", " was", "The foxes by the gate", " have"),
    ]
    names = ("clean_prefix", "clean_answer", "patch_prefix", "patch_answer")
    content = "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows)
    owl, clerk, owls, judges = added(warehouse, content, language="en", phenomenon="subject-verb")
    assert has(owl, value="Sing", controller_position=2, twin_id=owls["item_id"])
    assert has(owls, text="The owls by the gates are", value="Plur", cluster_id=owl["cluster_id"])
    assert has(clerk, twin_id=None, controller_position=2)
    assert has(judges, twin_id=None, wrong_form="is")
    assert warehouse.query("select reason from skipped").rows() == [(UNLIKE_FORMS,)] * 2


@pytest.mark.parametrize(
    ("prefix", "other", "language", "expected"),
    [
        ("The city that the men", "The city that the man", "en", (5, True)),
        ("El juez que vio al gato", "Los jueces que vieron al gato", "es", (2, True)),
        ("The owl by the gate", "The owls by the gates", "en", (None, False)),
        ("The owl by the gate", "The owls near the gate", "en", (None, False)),
        ("The owl", "The old owls", "en", (None, False)),
    ],
)
def test_twins_differ_only_in_the_controller_and_what_agrees(prefix, other, language, expected):
    words, others = (tokenise("", text, language).tokens for text in (prefix, other))
    assert compare_prefixes(words, others, language) == expected


# A row for each sentence


def factorial_rows(n_items):
    """Return the rows of a design of subject by attractor by verb."""
    rows = []
    for item, subject, attractor, verb in itertools.product(range(n_items), *[NUMBERS] * 3):
        sentence = (
            f"The owl{NUMBERS[subject][0]} by the gate{NUMBERS[attractor][0]} "
            f"{NUMBERS[verb][1]} seen {item} times."
        )
        rows.append(f"{item},{'gram' if subject == verb else 'ungram'},{sentence}")
    return rows


@pytest.mark.parametrize("columns", [None, "sentence=sentence,label=grammaticality"])
@pytest.mark.parametrize("seed", range(4))
def test_each_sentence_goes_with_the_one_that_differs_in_the_verb(columns, seed):
    rows = factorial_rows(3)
    random.Random(seed).shuffle(rows)
    content = "\n".join(["item,grammaticality,sentence", *rows])
    items = read_items(content, format="columns", columns=columns)
    assert len({item["text"] for item in items}) == len(items) == 12
    assert {item["target_position"] for item in items} == {6}


def test_a_partner_has_the_same_tense():
    rows = ["1,1,It is", "1,0,It were", "1,1,It was", "1,0,It are"]
    items = read_items("\n".join(["item,gram,sentence", *rows]))
    assert [item["wrong_text"] for item in items] == ["It are", "It were"]


def test_forms_of_two_verbs_are_not_taken_for_agreement():
    (item,) = read_items("item,gram,sentence\n1,1,The owl is here\n1,0,The owl have here\n")
    assert has(item, phenomenon=None, value=None)


def test_a_long_table_has_frames_and_twins_and_skips_its_fillers(warehouse):
    rows = ["set,grammaticality,sentence", *factorial_rows(6), "9,filler,It rained all day."]
    items = added(warehouse, "\n".join(rows), language="en")
    assert len(items) == 24
    assert len({item["cluster_id"] for item in items}) == 6
    assert all(item["twin_id"] for item in items)
    assert warehouse.query("select reason from skipped").rows() == [(NO_PARTNER,)]


def test_named_words_are_placed_and_both_rows_keep_their_columns():
    matching, attracted = read_items(
        "id,distractor,grammaticality,sentence,crit,target,attractor,rt\n"
        "1,sing,gram,The gate to the meadow was shut,was,gate,meadow,301\n"
        "1,pl,ungram,The gate to the meadows were shut,were,gate,meadows,302\n"
        "1,pl,gram,The gate to the meadows was shut,was,gate,meadows,303\n"
        "1,sing,ungram,The gate to the meadow were shut,were,gate,meadow,304\n"
    )
    assert has(matching, controller_position=2, target_position=6, n_attractors=0)
    assert has(attracted, n_attractors=1, attractor_positions=(5,))
    assert has(attracted["extra"], rt="303", wrong_rt="302")


def test_a_word_that_comes_twice_is_not_placed(warehouse):
    path = save("a.csv", "a,b,c\nThe owl by the owl is here,The owl by the owl are here,owl\n")
    (result,) = add(warehouse, path, columns="good=a,bad=b,controller=c", language="en")
    assert "unplaced-words" in codes(result.warnings)
    assert warehouse.query("select controller_position from items").item() is None


def test_regions_are_joined_and_may_have_roles():
    content = (
        "item,gram,r1,r2,r3,r4,r5\n"
        "1,0,The_old_gate,to the meadows,were,NA,shut.\n"
        "1,1,The_old_gate,to the meadows,was,NA,shut.\n"
    )
    assert texts(content) == ["The old gate to the meadows was shut."]
    columns = "sentence=r1+r2+r3+r4+r5,label=gram,target=r3,controller=r1"
    (item,) = read_items(content, format="columns", columns=columns)
    assert has(item, controller_position=3, controller_group=(1, 2, 3), target_position=7)
    _, entries = read(content, "en", "sentences", "sentence=3+4+5+6+7,region=r2")
    assert entries[0].sentence.region_of_interest == (4, 5, 6)


@pytest.mark.parametrize("others", ["word,item,position", "r1,r2,r3"])
def test_other_columns_do_not_hide_a_table_of_pairs(others):
    rows = "Owls hunt,Owls hunts,a,b,1\n" if "word" in others else "Owls hunt,Owls hunts,a,b,c\n"
    name, _ = read(f"good,bad,{others}\n{rows}{rows}")
    assert name == "stimuli"


# A word in each row


def test_the_words_of_an_item_are_one_text():
    _, (rain, owls) = read(WORDS, "en")
    assert (owls.sentence.source_id, owls.sentence.text) == ("a", "Owls hunt.")
    assert [word.form for word in rain.sentence.tokens] == ["It", "rained,", "alas."]


def test_words_are_never_taken_for_sentences(warehouse):
    with refused("bare-words") as raised:
        added(warehouse, WORDS, columns="sentence=word,id=item")
    assert hinted_columns(raised.value) == ["word=word,id=item,order=zone"]


def test_a_word_may_have_a_row_for_each_reader():
    assert texts(WORDS + "Owls\t1\ta\n") == ["It rained, alas.", "Owls hunt."]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("Bats\t1\ta\n", "two-words-in-one-place"),
        ("So\t5\tb\n", "gap-in-text"),
        ("fly\t2\tc\n", "gap-in-text"),
    ],
)
def test_a_text_with_a_wrong_context_is_refused(row, code):
    assert fault(WORDS + row) == (code, 7)


# Linzen's pair of files

LINZEN_TEXT = "the gates , it seems , do n't shut . <eos>\nthe key to the gates is lost . <eos>\n"
LINZEN_GOLD = "6\tdo\tdoes\t0\n5\tis\tare\t1\n"


@pytest.mark.parametrize("given", ["in/a.text", "in/a.gold", "in"])
def test_linzens_files_are_read_together(warehouse, given):
    save("in/a.text", LINZEN_TEXT)
    save("in/a.gold", LINZEN_GOLD)
    add(warehouse, given, language="en")
    assert warehouse.query("select wrong_text, value, n_attractors from items").rows() == [
        ("the gates, it seems, doesn't shut.", "Plur", 0),
        ("the key to the gates are lost.", "Sing", 1),
    ]


@pytest.mark.parametrize(
    ("gold", "code"),
    [
        (None, "half-of-a-pair"),
        ("6\tdo\tdoes\t0\n", "unequal-files"),
        (LINZEN_GOLD.replace("5", "4"), "misplaced-target"),
    ],
)
def test_linzens_files_must_fit_each_other(warehouse, gold, code):
    if gold:
        save("a.gold", gold)
    with refused(code):
        add(warehouse, save("a.text", LINZEN_TEXT), language="en")


def test_gulordavas_wrong_row_keeps_its_columns():
    header = "pattern,constr_id,sent_id,correct_number,form,class,freq,len_context,len_prefix,sent"
    rows = [
        f"NOUN_VERB,1,1,plur,{form},2,3,The owls here hunt . <eos>"
        for form in ("hunt,correct,70", "hunts,wrong,12")
    ]
    (item,) = read_items("\n".join([header, *rows]))
    assert has(item["extra"], freq="70", wrong_freq="12")
