"""Word frequencies, counted in a text or taken from wordfreq."""

from math import log10
from pathlib import Path

import pytest

from agreebase.ingest import add, frequencies
from agreebase.job_records import stored_makings
from agreebase.removal import remove_dataset

from support.diagnostics import refused

STIMULI = "sentence\n[The keys] {are|is} here.\n[The zqxj] {sings|sing} here.\n"
TEXT = "The keys are here. THE key is _here_, and the door is there; is it?\n"


@pytest.fixture
def keys(warehouse):
    Path("keys.csv").write_text(STIMULI)
    Path("text.txt").write_text(TEXT)
    add(warehouse, "keys.csv", language="en")
    return warehouse


def stored(warehouse):
    return dict(warehouse.query("select form, zipf from word_frequencies").rows())


def test_counts_are_raised_by_one_and_reach_the_items(keys):
    def zipf(count):
        return pytest.approx(log10((count + 1) / (15 + 10) * 1e9))  # 15 words, of 10 kinds.

    (result,) = frequencies(keys, "text.txt")
    assert (result.n_words, result.n_found) == (8, 6)
    found = stored(keys)
    assert [found[form] for form in ("The", "here", "here.", "sing")] == list(
        map(zipf, [3, 2, 2, 0])
    )
    assert found["."] is None
    of_items = "select correct_zipf, wrong_zipf, controller_zipf from items order by item_id"
    assert keys.query(of_items).row(0) == (zipf(1), zipf(3), zipf(1))

    # A later item has the frequencies that are known, and no others.
    Path("more.csv").write_text("sentence\n[The door] {is|are} there.\n")
    add(keys, "more.csv", dataset="keys", language="en")
    assert keys.query(of_items).row(2) == (zipf(3), zipf(1), None)
    frequencies(keys, "text.txt")
    assert keys.query(of_items).row(2) == (zipf(3), zipf(1), zipf(1))
    assert [job.request.command for job in stored_makings(keys, ["keys"])][-1] == "frequencies"
    remove_dataset(keys, "keys")
    assert not stored(keys)


def test_wordfreq_gives_null_for_what_it_does_not_list(keys):
    wordfreq = pytest.importorskip("wordfreq")
    frequencies(keys)
    assert stored(keys)["keys"] == wordfreq.zipf_frequency("keys", "en")
    assert stored(keys)["zqxj"] is None
    with refused("no-frequency-list"):  # wordfreq would take Spanish.
        frequencies(keys, language="eu")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Les clés sont là.\n", "few-words-found"),
        ("the\t50\nkeys\t2\n", "not-prose"),
        ("", "not-prose"),
    ],
)
def test_a_text_that_will_not_do_changes_nothing(keys, text, code):
    frequencies(keys, "text.txt")
    before = stored(keys)
    Path("other.txt").write_text(text, "utf-8")
    with refused(code):
        frequencies(keys, "other.txt")
    assert stored(keys) == before
