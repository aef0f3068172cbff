"""The stimulus files of published studies each load as what they are."""

import csv
import gzip

import pytest

from agreebase.ingest import add

from support.diagnostics import refused

pytestmark = pytest.mark.thorough

PREAMBLES = "prefix=sentence,good=target,bad=alternative"
BOTH_FORMS = "prefix=sentence,form=target,other_form=alternative"


def counts(warehouse):
    """Return how many items there are, and how many have a target, a controller and a twin."""
    return warehouse.query(
        "select count(*), count(target_position), count(controller_position), count(twin_id) "
        "from items where not is_repeat"
    ).row(0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # One pair has a typing error, so that it differs in two words.
        ("ryu-lewis/materials/WagersExp3.csv", (192, 191, 191, 190)),
        ("ryu-lewis/materials/WagersExp4_5.csv", (48, 48, 48, 0)),
        ("ryu-lewis/results/W2009_exp3.csv", (192, 191, 0, 190)),
        ("ryu-lewis/results/W2009_exp45.csv", (48, 48, 0, 0)),
        ("ferrando/english_test.json", (22, 22, 22, 0)),
        ("ferrando/spanish_test.json", (1706, 1706, 1706, 1706)),
        ("finlayson/simple.txt", (600, 600, 0, 0)),
        # In four of Linzen's 7,489 and one of Gulordava's 1,190, the two forms are the same.
        ("linzen/subj_agr_filtered.text", (7485, 7485, 0, 0)),
        ("gulordava/italian-with-humans.tab.gz", (1189, 1189, 1189, 0)),
        ("human/hammerly-2019/by-sentence.csv", (240, 239, 0, 0)),
    ],
)
def test_a_file_of_pairs_needs_no_option(warehouse, data, name, expected):
    add(warehouse, data / "studies" / name)
    assert counts(warehouse) == expected


def n_lines(path):
    with gzip.open(path) as lines:
        return sum(1 for _ in lines)


def test_each_of_marks_prefixes_has_a_controller_and_a_twin(warehouse, data):
    paths = sorted((data / "studies/marks").glob("*.gz"))
    results = add(warehouse, paths)
    assert [result.n_items for result in results] == [2 * n_lines(path) for path in paths]
    assert len(set(counts(warehouse))) == 1


def test_marvin_and_linzens_lines_are_pairs(warehouse, data):
    paths = sorted((data / "studies/marvin-linzen").glob("*.gz"))
    results = add(warehouse, paths, language="en")
    assert len(paths) == 15
    assert [result.n_items for result in results] == list(map(n_lines, paths))


@pytest.mark.parametrize(
    ("name", "columns", "n_sentences", "n_items"),
    [
        ("arehalli-linzen/bock-cutting-1992.csv", PREAMBLES, 256, 256),
        ("arehalli-linzen/franck-2002.csv", PREAMBLES, 256, 256),
        # In these two, target is the plural, which is not "the correct form".
        ("arehalli-linzen/haskell-macdonald.csv", BOTH_FORMS, 160, 0),
        ("arehalli-linzen/humphreys-bock-2005.csv", BOTH_FORMS, 216, 0),
        ("arehalli-linzen/parker-an-2018.csv", "sentence=sentence", 384, 0),
        ("arehalli-linzen/wagers-2009.csv", "sentence=sentence", 384, 0),
        ("human/bcogsci/laurinavichyute-ratings.csv", "sentence=sentence", 64, 0),
    ],
)
def test_a_file_that_leaves_a_doubt_loads_by_its_hint(
    warehouse, data, name, columns, n_sentences, n_items
):
    with refused("unmarked-table") as raised:
        add(warehouse, data / "studies" / name)
    assert f"columns='{columns}'" in str(raised.value)
    (result,) = add(warehouse, data / "studies" / name, columns=columns)
    assert (result.n_sentences, result.n_items) == (n_sentences, n_items)


def test_each_of_the_natural_stories_is_one_text_with_a_word_for_each_zone(warehouse, data):
    path = data / "studies/natural-stories/all_stories.tok"
    with path.open(encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    add(warehouse, path)
    words = warehouse.query(
        "select source_id, position, form from tokens inner join sentences using (sentence_id) "
        "order by sentence_id, position"
    )
    assert words.rows() == [(row["item"], int(row["zone"]), row["word"]) for row in rows]
    texts = warehouse.query("select text from sentences order by sentence_id")["text"]
    assert " ".join(texts) == " ".join(row["word"] for row in rows)
