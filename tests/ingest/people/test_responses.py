"""People's responses, from their files into the warehouse and out of it again."""

from pathlib import Path

import polars as pl
import pytest

from agreebase.exporting import export
from agreebase.ingest import add, responses
from agreebase.job_records import stored_makings
from agreebase.removal import remove_dataset, remove_responses

from support.diagnostics import codes, refused
from support.storage import contents

STIMULI = """\
item,attractor,sentence
1,sg,"Sadly, [the key] to the door {is|are} lost."
1,pl,"Sadly, [the key] to the doors {is|are} lost."
2,sg,[The owl] near the barn {has|have} left.
2,pl,[The owl] near the barns {has|have} left.
"""


def save(text, name="people.csv"):
    Path(name).write_text(text, "utf-8")
    return name


@pytest.fixture
def designed(warehouse):
    add(warehouse, save(STIMULI, "stimuli.csv"), factors="attractor", language="en")
    return warehouse


def stored(warehouse, text, selected="item_id, is_grammatical, value", **options):
    added = responses(warehouse, save(text), dataset="stimuli", **options)
    rows = warehouse.query(f"select {selected} from responses order by all").rows()
    return rows, added.unmatched["reason"].to_list()


def test_a_text_finds_its_version_however_it_is_spaced(designed):
    table = (
        "sentence,rating\n"
        "the owl near the barns have left,2\n"
        '"Sadly , the key to the door is lost .",6\n'
        "Sadly the key to the door is lost.,5\n"
        "The owl near the barn has left.,NA\n"
    )
    assert stored(designed, table) == (
        [(1, True, 6), (4, False, 2)],
        ["no stimulus has this text", "the row has no response"],
    )
    left_out = designed.query("select detail from skipped where experiment = 'responses'")
    assert "Sadly the key to the door is lost." in left_out["detail"]


@pytest.mark.parametrize(
    ("table", "options", "expected", "reasons"),
    [
        (
            "item,attractor,gram,judgement\n2,plural,u,yes\n2,sg,g,no\n2,filler,g,no\n2,sg,,no\n",
            {},
            [(3, True, 0), (4, False, 1)],
            [
                "its stimulus is in another condition",
                "it does not say which version people were given",
            ],
        ),
        ("item,rating\n1,3\n", {}, None, ["several stimuli fit"]),
        (
            "preamble,choice\nThe owl near the barns,have\nThe owl near the barn,Has\n"
            "The owl near the barn,had\n",
            {},
            [(3, None, 1), (4, None, 0)],
            ["the choice is neither of the item's forms"],
        ),
        (
            "item,attractor,class,votes\n2,pl,correct,6\n2,pl,wrong,2\n2,sg,correct,9\n",
            {"columns": "count=votes", "measure": "choice"},
            [(4, None, 0.75)],
            ["only one of its two forms has a count"],
        ),
        ("item;attractor;percent_errors\n2;pl;12,5\n", {}, [(4, None, 0.875)], []),
        ("item,attractor,n,n_correct\n2,pl,4,1\n", {}, [(4, None, 0.25)], []),
        ("item,attractor,error\n2,pl,correct\n2,sg,yes\n", {}, [(3, None, 0), (4, None, 1)], []),
        (
            "attractor,errors\npl,2/8\nnone,1/8\n",
            {},
            [(None, None, 0.75)],
            ["the design has no such cell"],
        ),
    ],
)
def test_each_shape_of_table(designed, table, options, expected, reasons):
    if expected is None:
        with refused("nothing-matched") as raised:
            stored(designed, table, **options)
        assert reasons[0] in str(raised.value)
    else:
        assert stored(designed, table, **options) == (expected, reasons)


@pytest.mark.parametrize(
    ("table", "options", "code"),
    [
        ("item,attractor,score\n2,pl,1\n", {}, "no-value-column"),
        ("item,attractor,score\n2,pl,1\n", {"columns": "value=score"}, "unknown-measure"),
        ("item,attractor,accuracy\n2,pl,93\n", {}, "not-a-share"),
        ("item,attractor,n_correct\n2,pl,1\n", {}, "no-n"),
        ("item,attractor,rating\n2,pl,inf\n", {}, "not-a-number"),
        ("list,rating\nA,1\n", {}, "no-stimulus-column"),
        ("item,word,rt\n2,owl,300\n", {}, "no-position"),
        ("item,rating\n2,1\n", {"columns": "who=item"}, "bad-role"),
    ],
)
def test_a_doubt_is_refused_and_stores_nothing(designed, table, options, code):
    with refused(code):
        stored(designed, table, **options)
    assert designed.query("from agreebase_response_files").is_empty()


WRONG = '"Sadly, the key to the doors are lost."'


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (f"sentence,position,rt\n{WRONG},7,1\n{WRONG},8,2\n", [(8, 8, 0), (9, 10, 1)]),
        (
            f"sentence,position,word,rt\n{WRONG},6,are,1\n{WRONG},7,lost,2\n",
            [(8, 8, 0), (9, 10, 1)],
        ),
        (
            'item,attractor,gram,position,word,rt\n1,pl,u,1,"Sadly,_the_key",1\n'
            "1,pl,u,2,to the doors,2\n1,pl,u,3,are lost.,3\n",
            [(1, 4, -2), (5, 7, -1), (8, 10, 0)],
        ),
    ],
    ids=["from 1", "from 0", "phrases"],
)
def test_words_are_aligned_by_their_characters(designed, table, expected):
    responses(designed, save(table), dataset="stimuli")
    sql = (
        "select position, end_position, from_target from agreebase_placed_responses order by value"
    )
    assert designed.query(sql).rows() == expected


def test_a_word_that_the_text_lacks_is_left_out(designed):
    rows = [f"{WRONG},{word}" for word in ("2,the,1", "3,key,2", "4,from,3", "9,x,4")]
    assert stored(designed, "\n".join(["sentence,position,word,rt", *rows]), "position") == (
        [(3,), (4,)],
        ["the text has another word at this position", "the text has no word at this position"],
    )


def trials():
    return pl.DataFrame(
        {
            "worker_id": f"SECRET{person}",
            "code": f"HIDDEN{person}",
            "list": "AB"[person % 2],
            "item": item,
            "sentence": f"The owl{'s' * item} near the barn {verb} left.",
            "grammaticality": label,
            "rating": 1 + (person + item) % 7,
        }
        for person in range(6)
        for item, verbs in enumerate([("has", "have"), ("have", "has")])
        for verb, label in zip(verbs, ("good", "bad"), strict=True)
    )


def test_a_file_of_trials_stores_each_sentence_once_and_no_id(warehouse, cli):
    trials().write_csv("trials.csv")
    cli("add", "trials.csv", "--language", "en")
    assert warehouse.query("select extra::varchar from items")[
        "CAST(extra AS VARCHAR)"
    ].to_list() == [
        "{item=0}",
        "{item=1}",
    ]
    assert cli("responses", "trials.csv", "--dataset", "trials").codes == ["personal-columns"]
    sql = "select count(*), min(participant), max(participant), count(extra['list']) from responses"
    assert warehouse.query(sql).row(0) == (24, 1, 6, 24)
    assert "Responses" in cli("status").stdout
    files = [path for path in [warehouse.path, *warehouse.store.root.rglob("*")] if path.is_file()]
    assert not any(b"SECRET" in path.read_bytes() for path in files)
    assert not any(mark in str(contents(warehouse)) for mark in ("SECRET", "HIDDEN"))
    export(warehouse, "out")
    exported = pl.read_parquet("out/responses.parquet")
    assert len(exported) == 24
    assert "extra" not in exported.columns


def test_a_file_replaces_its_own_measure_and_keeps_its_peoples_numbers(designed):
    table = "participant,item,attractor,rating,rt\nann,2,pl,3,900\nbo,2,pl,4,800\n"
    stored(designed, table.replace(",4,", ",7,"))
    stored(designed, table)
    responses(designed, "people.csv", dataset="stimuli", measure="time")
    responses(designed, pl.read_csv(table.replace("3,9", "1,9").encode()), dataset="stimuli")
    rows = designed.query("select participant, measure, value from responses order by all").rows()
    assert rows == [
        (1, "rating", 3),
        (1, "rt", 900),
        (2, "rating", 4),
        (2, "rt", 800),
        (3, "rating", 1),
        (4, "rating", 4),
    ]
    commands = [job.request.command for job in stored_makings(designed, ["stimuli"])]
    assert commands == ["add", "responses", "responses", "responses"]


def test_rows_about_one_thing_are_told_of(designed):
    table = "item,attractor,rating\n2,pl,3\n2,pl,4\n"
    assert codes(responses(designed, save(table), dataset="stimuli").notes) == ["pooled-responses"]


def test_an_update_drops_only_the_responses_to_what_changed(designed, cli):
    stored(designed, "item,attractor,gram,position,rt\n1,sg,g,2,1\n2,sg,g,2,2\n2,pl,u,2,3\n")
    save(STIMULI.replace("barns", "sheds").replace("2,sg", "2,one"), "stimuli.csv")
    declined = cli("add", "stimuli.csv", "--update", input="n\n", fails=True)
    assert "of people: 1 responses" in declined.output
    assert len(designed.query("from responses")) == 3
    add(designed, "stimuli.csv", update=True)
    kept = designed.query("select item_id, cell, value from responses order by all")
    assert kept.rows() == [(1, "sg", 1), (3, "one", 2)]
    assert set(designed.query("from agreebase_read_words")["item_id"]) == {1, 3}


def test_an_update_that_moves_a_region_drops_the_times_that_were_counted_from_it(warehouse):
    sentences = "id,sentence\n1,The keys {are} here.\n2,The owl {has} left.\n"
    add(warehouse, save(sentences, "stimuli.csv"), columns="sentence=sentence,id=id", language="en")
    stored(warehouse, "id,position,rt\n1,3,300\n2,3,400\n")
    save(sentences.replace("{has} left.", "has {left.}"), "stimuli.csv")
    add(warehouse, "stimuli.csv", update=True)
    assert warehouse.query("select value from responses")["value"].to_list() == [300]


def test_a_second_frame_neither_replaces_nor_repeats_the_first(designed):
    first = pl.DataFrame({"sentence": ["The owl near the barn has left."], "rating": [6]})
    for _ in range(2):
        responses(designed, first, dataset="stimuli")
    with refused("second-frame"):
        responses(designed, first.with_columns(rating=2), dataset="stimuli")
    assert designed.query("select value from responses").item() == 6


def test_a_cell_of_an_earlier_design_is_no_cell_of_the_next(designed):
    assert stored(designed, "attractor,errors\npl,0.5\n", "cell")[0] == [("pl",)]
    add(designed, "stimuli.csv", factors="value,attractor")
    assert designed.query("select cell from responses").item() is None


def test_removal_leaves_no_trace(warehouse):
    empty = contents(warehouse)
    add(warehouse, save(STIMULI, "stimuli.csv"), factors="attractor", language="en")
    without = contents(warehouse)
    table = "item,attractor,gram,position,rt\n1,sg,g,2,1\n9,sg,g,2,2\n"
    stored(warehouse, table)
    remove_responses(warehouse, "stimuli")
    assert contents(warehouse) == without
    stored(warehouse, table)
    remove_dataset(warehouse, "stimuli")
    assert contents(warehouse) == empty


def test_trials_that_were_added_as_stimuli_are_refused(warehouse):
    rows = [f"P{n},[The owl] {{has|have}} left.,{n}" for n in (0, 1)]
    save("\n".join(["who,sentence,error", *rows]))
    add(warehouse, "people.csv", language="en")
    with refused("trials-as-stimuli"):
        responses(warehouse, "people.csv", dataset="people", columns="participant=who")


def test_two_datasets_share_a_number_only_for_one_person(designed):
    add(designed, "stimuli.csv", dataset="other", factors="attractor", language="en")
    table = "participant,item,attractor,rating,rt\nann,2,pl,3,900\n"
    responses(designed, save(table), dataset="stimuli")
    responses(designed, save(table.replace("ann", "bo"), "more.csv"), dataset="other")
    responses(designed, "people.csv", dataset="other", measure="time")
    rows = designed.query("select dataset, measure, participant from responses order by all").rows()
    assert rows == [("other", "rating", 2), ("other", "rt", 1), ("stimuli", "rating", 1)]
