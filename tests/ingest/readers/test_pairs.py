"""The target of a good and a bad sentence."""

import pytest

from support.reading import added, read_items


@pytest.mark.parametrize(
    ("good", "bad", "forms"),
    [
        ("她养了两只狗。", "她养了两本狗。", ("只", "本")),
        ("猫が三匹います。", "猫が三冊います。", ("匹", "冊")),
        ("她养了两只狗。", "她喂了两本狗。", (None, None)),
        ("她养了两只狗。", "她养了两狗。", (None, None)),
    ],
)
def test_without_spaces_the_target_is_the_one_span_that_differs(good, bad, forms):
    (item,) = read_items(f"good,bad\n{good},{bad}\n")
    assert (item["correct_form"], item["wrong_form"]) == forms


def test_a_differing_controller_is_not_taken_for_the_target():
    rows = [
        "good,bad,target",
        "Ils sont là.,Il sont là.,",
        "Nos amis sont là.,Nos ami sont là.,sont",
        "Ils sont là.,Ils est là.,",
    ]
    items = read_items("\n".join(rows), "fr")
    assert [item["target_position"] for item in items] == [None, None, 2]


@pytest.mark.parametrize("apostrophes", ["'’'", "’'’", "’’'"])
def test_either_apostrophe_matches_the_other(apostrophes):
    row = "Ann{0}s dogs don{0}t bark,Ann{1}s dogs doesn{1}t bark,don{2}t".format(*apostrophes)
    (item,) = read_items(f"good,bad,target\n{row}\n")
    assert item["target_position"] == 3


def test_a_pair_that_differs_only_in_its_apostrophes_is_skipped(warehouse):
    assert added(warehouse, "good,bad\nThey don't bark,They don’t bark\n") == []
    assert warehouse.query("select reason from skipped").item() == "the two sentences are the same"
