"""All the files of one `add` are stored, or none."""

import pytest

from agreebase.ingest import add

from support.diagnostics import codes, refused
from support.reading import SAMPLES, STIMULI, save


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (SAMPLES["conllu"].replace("\t3\tamod", "\t2\tamod"), "bad, line 2: "),
        (STIMULI.replace("Sing", "Sang"), "bad, line 3: "),
        (b"PK\x03\x04", "bad: "),
    ],
    ids=["a treebank", "stimuli", "an archive"],
)
def test_a_malformed_file_is_named_with_its_line_and_changes_nothing(
    warehouse, cli, content, place
):
    before = warehouse.path.read_bytes()
    # With its language given, a file is not read until the one before it has been staged.
    message = cli.error("add", save("good.csv", STIMULI), save("bad", content), "--language", "fr")
    assert place in message
    assert warehouse.path.read_bytes() == before


def test_items_that_a_benchmark_would_count_twice_are_told_of_or_refused(warehouse, cli):
    for name, numbers in {"a.csv": (2, 3, 4), "renamed.csv": (2, 3, 5), "b.csv": (2, 6, 7)}.items():
        pairs = [f"True\tthe {n} dogs bark\nFalse\tthe {n} dogs barks\n" for n in numbers]
        save(name, "".join(pairs))
    with refused("copied-file") as raised:
        add(warehouse, ["a.csv", "renamed.csv"], dataset="mine")
    assert "2 of this file's 3 items, from a.csv" in str(raised.value)
    assert warehouse.query("from files").is_empty()

    assert add(warehouse, "a.csv", dataset="mine")[0].repeats is None
    with refused("copied-file"):
        add(warehouse, "renamed.csv", dataset="mine")
    told = cli("add", "b.csv", "--dataset", "mine")
    assert told.codes == ["repeated-items"]
    assert "1 items are in the dataset already, as in a.csv" in told.stderr
    assert not cli("add", "renamed.csv").stderr, "in a dataset of its own"


def test_a_dataset_of_several_languages_is_warned_of(warehouse):
    add(warehouse, save("a.csv", "good,bad\nI am,I is\n"), dataset="mine", language="en")
    (file,) = add(warehouse, save("b.csv", STIMULI), dataset="mine", language="fr")
    assert codes(file.warnings) == ["several-languages"]
