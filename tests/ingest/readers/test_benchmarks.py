"""BLiMP, CLAMS and SyntaxGym, with sentences of our own."""

import json

import pytest

from agreebase.ingest import add, ingest

from support.reading import BLIMP, CLAMS, added, fault, has, read_items, save, suite


def test_blimp_takes_its_named_target_whole_and_invents_none(warehouse):
    named, unnamed = added(warehouse, BLIMP)
    assert has(
        named,
        correct_form="work with",
        target_position=3,
        target_end_position=4,
        value="Plur",
        phenomenon="subject-verb",
    )
    assert has(
        unnamed,
        correct_form=None,
        target_position=None,
        value=None,
        wrong_text="The cat sleep.",
        n_attractors=None,
    )


def test_clams_has_a_target_where_one_word_differs(warehouse):
    one, two = added(warehouse, CLAMS)
    assert has(one, text="l'élève est là", correct_form="est", wrong_form="sont", value="Sing")
    assert has(two, target_position=None, wrong_text="les élèves est vieil")


def test_a_suites_target_is_the_region_that_its_formula_compares(warehouse):
    (row,) = added(warehouse, suite())
    assert has(
        row,
        text="The keys to it are not here.",
        correct_form="are not",
        wrong_form="is not",
        value="Plur",
        source_id="4",
    )


def test_clams_on_polarity_is_not_agreement():
    (item,) = read_items("True\tno cats have ever been old\nFalse\tmost cats have ever been old\n")
    assert has(item, phenomenon="npi", feature=None, target_position=None)


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        (CLAMS.replace("est là", "est là\tmy note"), "bad-clams-line", 1),
        (CLAMS + "True\til dort\n", "unpaired-sentence", 5),
        (suite("(1;%a%) + (2;%a%) < (2;%b%)"), "unsupported-formula", None),
        (suite("[(2;%a%) < (2;%b%)] | [(2;%a%) < (2;%c%)]"), "unsupported-formula", None),
        (suite("(2;%a%) < (2;%b%)"), "incomplete-suite", None),
    ],
    ids=["a third cell", "no False line", "a sum", "a disjunction", "no such condition"],
)
def test_a_malformed_benchmark_is_refused(content, code, line):
    assert fault(content) == (code, line)


@pytest.mark.slow
def test_a_suite_is_scored_by_its_own_formula(warehouse, model_folder, cli):
    whole = json.loads(suite("[(2;%a%) < (2;%b%)] & [(2;%c%) > (2;%a%)]"))
    whole["predictions"].append({"formula": "(2;%a%) < (2;%b%)"})
    verbs = {"a": "are", "b": "is", "c": "am"}
    conditions = [
        {
            "condition_name": name,
            "regions": [
                {"region_number": 1, "content": "We"},
                {"region_number": 2, "content": verb},
            ],
        }
        for name, verb in verbs.items()
    ]
    whole["items"] = [{"item_number": n, "conditions": conditions} for n in range(4)]
    add(warehouse, save("a.json", json.dumps(whole, indent=1)))
    ingest(warehouse, model_folder(), conditions="none", layers="none")
    with warehouse.write() as connection:
        # Item 0 fails only against c, item 1 only against b, and item 3 lacks a score.
        connection.execute(
            "update scores set logp_wrong = -2, logp_correct = if(item_id in (2, 3), -3, -1)"
        )
        connection.execute("delete from scores where item_id = 8")
    found = warehouse.query("suite_accuracy").select("prediction", "n", "accuracy").rows()
    assert found == [("1", 3, 1 / 3), ("2", 4, 3 / 4), ("all", 3, 1 / 3)]
    sliced = [(row["score"], row["n"], row["accuracy"]) for row in cli.rows("slice")]
    assert sliced == [("suite", 3, pytest.approx(1 / 3)), ("target", 7, pytest.approx(5 / 7))]
    assert {row["score"] for row in cli.rows("slice", "--by", "wrong_condition_name")} == {"target"}
    assert "- By the suite's own formula, the model is right on 33.3% [" in cli("report").stdout
