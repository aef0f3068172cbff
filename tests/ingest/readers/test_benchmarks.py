"""Tables of pairs: the public benchmarks' layouts, with sentences of our own, and `--columns`."""

import json

import pytest

from agreebase import AgreebaseError
from agreebase.ingest import add, ingest
from agreebase.ingest.readers import FORMATS
from agreebase.ingest.readers.base import Request
from agreebase.ingest.readers.columns import parse_columns
from agreebase.ingest.readers.source import Source

from support.reading import has, read, save, suite


def items(entries):
    return [
        {name: getattr(entry.findings[0], name) for name in entry.findings[0].__slots__}
        | {"text": entry.sentence.text}
        for entry in entries
    ]


def named(name, content, language="en", path="input", columns=None):
    request = Request(language, columns=columns and parse_columns(columns))
    return items(FORMATS[name].read(Source(save(path, content)), request))


def zhoblimp(phenomenon, good, bad):
    return json.dumps(
        {"UID": "mine", "phenomenon": phenomenon, "sentence_good": good, "sentence_bad": bad}
    )


MULTIBLIMP = (
    "sen\twrong_sen\thead\tchild\tdistance\two\tphenomenon\tgrammatical_feature\tungrammatical_feature"
    "\tincongruent_attractors\n"
)
LAYOUTS = [
    (
        "rublimp",
        "id,source_sentence,target_sentence,source_word,phenomenon,PID\n"
        "7,Новый дом стоит.,Нового дом стоит.,новый,Noun Phrase Agreement,np_agreement_case\n",
        {
            "correct_form": "Новый",
            "wrong_form": "Нового",
            "phenomenon": "noun-phrase",
            "feature": "case",
        }
        | {"needs_suffix": True},
    ),
    (
        "multiblimp",
        f"{MULTIBLIMP}A cat of a cat of ours is here.\tA cat of a cat of ours are here.\tis\tcat\t6\tSV\tSV-#\tSG\tPL"
        "\t[{'upos': 'NOUN'}, {'upos': 'PRON'}]\n",
        {
            "controller_position": 2,
            "value": "Sing",
            "wrong_value": "Plur",
            "n_attractors": 1,
            "needs_suffix": False,
        },
    ),
    (
        "multiblimp",
        f"{MULTIBLIMP}Is she here?\tAm she here?\tIs\tshe\t-1\tVS\tSV-P\t3\t1\t[]\n",
        {
            "controller_position": 2,
            "target_position": 1,
            "feature": "person",
            "value": "3",
            "needs_suffix": True,
        },
    ),
    (
        "climp",
        ",0,1,2,3\n0,anaphor_agreement,anaphor_agreement_gender,妹妹喜欢她自己,1\n1,anaphor_agreement,a,妹妹喜欢它自己,0\n",
        {
            "correct_form": "她",
            "wrong_form": "它",
            "phenomenon": "anaphor",
            "feature": "gender",
            "needs_suffix": False,
        },
    ),
    (
        "zhoblimp",
        zhoblimp("classifier", "我有两只狗。", "我有两本狗。"),
        {"correct_form": "只", "needs_suffix": True},
    ),
    (
        "zhoblimp",
        zhoblimp("anaphor", "王姐喜欢她自己。", "王哥喜欢她自己。"),
        {"target_position": None},
    ),
    (
        "lakretz",
        "The cat by the dogs sleep\tsingular_plural\twrong\tid1\n"
        "The cat by the dogs sleeps\tsingular_plural\tcorrect\tid1\n",
        {
            "correct_form": "sleeps",
            "value": "Sing",
            "n_attractors": 1,
            "extra": {"condition": "singular_plural", "id": "id1"},
        },
    ),
    (
        "sap",
        "item,Main clause subject number,condition,disambPosition,Sentence\n"
        "1,plural,UNAGREE,3,Al\\'s cats sleeps.\n1,singular,AGREE,3,Al\\'s cat sleeps.\n",
        {
            "text": "Al's cat sleeps.",
            "wrong_text": "Al's cats sleeps.",
            "target_position": None,
            "value": "Sing",
        },
    ),
]


@pytest.mark.parametrize(("name", "content", "expected"), LAYOUTS)
def test_a_benchmark_is_recognised_and_says_what_it_can(name, content, expected):
    found, entries = read(content, "en")
    assert found == name
    assert has(items(entries)[0], **expected)


def test_bare_lines_need_to_be_told_which_is_good(cli):
    content = "the cats here is old .\nthe cat here is old .\n"
    assert "--format zorro" in cli.error("add", save("a.txt", content), "--language", "en")
    (item,) = named("zorro", content, path="agreement_subject_verb-mine.txt")
    assert has(
        item,
        text="the cat here is old.",
        target_position=None,
        phenomenon="subject-verb",
        feature="number",
    )
    assert has(named("lines", content)[0], wrong_text="the cat here is old .")
    with pytest.raises(AgreebaseError, match="line 3: this sentence has no good one"):
        named("zorro", content + "a b\n")


GOOD, BAD = "The dogs, alas, bark.", "The dogs, alas, barks."


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (f"Phrase A;phrase b;n\n{GOOD};{BAD};pl\n", "good=Phrase A,bad=Phrase B,value=n"),
        (f"a\tb\tn\n{BAD}\t{GOOD}\tpl\n", "good=2, bad=1, value=3"),
        (f"{GOOD}\t{BAD}\tpl\n", {"good": 1, "bad": 2, "value": 3}),
        (json.dumps({"x": GOOD, "y": BAD, "n": "Plur"}), "good=x,bad=y,value=n"),
        (
            f"s\tok\tid\tn\n{BAD}\tFALSE\t1\t\n{GOOD}\tTRUE\t1\tpl\n",
            "sentence=s,label=ok,pair=id,value=n",
        ),
        (f"{GOOD}\t1\tpl\n{BAD}\t0\tpl\n", "sentence=1,label=2,value=3"),
        (f"\t0\t1\t2\n7\t{GOOD}\t1.0\tpl\n8\t{BAD}\t0.0\tpl\n", "sentence=0,label=1,value=2"),
    ],
)
def test_columns_read_any_table(content, columns):
    (item,) = named("columns", content, columns=columns)
    assert has(item, text=GOOD, wrong_text=BAD, correct_form="bark", value="Plur", feature="number")


def test_a_good_sentence_may_have_several_bad_ones_anywhere_in_the_file():
    rows = "I am\t1\ta\nwe is\t0\tb\nI is\t0\ta\nwe are\t1\tb\nI are\t0\ta\n"
    found = named("columns", rows, columns="sentence=1,label=2,pair=3")
    assert [(own["text"], own["wrong_text"]) for own in found] == [
        ("I am", "I is"),
        ("I am", "I are"),
        ("we are", "we is"),
    ]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (None, "columns are 1 's', 2 'ok', 3 'id'. Say which is which"),
        ("good=s", "needs good and bad"),
        ("good=s,bad=s", "two roles"),
        ("sentence=s,verdict=ok", "not verdict=ok"),
        ("sentence=s,label=okay", "The columns are: s, ok, id"),
        ("sentence=1,label=9", "no column 9"),
        ("sentence=s,label=id", "label 'a' is neither"),
        ("sentence=s,label=ok,pair=id", "line 2: this sentence has no bad one"),
    ],
)
def test_a_table_that_cannot_be_read_says_how_to_read_it(cli, columns, cause):
    save("a.csv", "s,ok,id\nI am,1,a\nI is,0,b\n")
    assert cause in cli.error("add", "a.csv", *(["--columns", columns] if columns else []))


def test_a_file_is_not_taken_for_added_under_other_columns(warehouse, cli):
    save("a.csv", "a,b\nI am,I is\n")
    cli("add", "a.csv", "--columns", "good=a,bad=b")
    assert "other --columns" in cli.error("add", "a.csv", "--columns", "good=b,bad=a")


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
    (item,) = named("stimuli", f"good,bad\n{good},{bad}\n")
    assert (item["correct_form"], item["wrong_form"]) == forms


@pytest.mark.parametrize(
    ("pattern", "phenomenon"),
    [
        ("L__NOUN_VERB_VERB", "subject-verb"),
        ("L__DET_ADJ_NOUN", "determiner-noun"),
        ("R__NOUN_ADV_ADJ", "noun-adjective"),
        ("R__ADJ_ADJ_CCONJ_ADJ", "adjective-coordination"),
        ("R__VERB_NOUN_CCONJ_VERB", "verb-coordination"),
    ],
)
def test_a_pattern_of_gulordava_et_al_is_labelled_by_its_tags(pattern, phenomenon):
    rows = "".join(
        f"{pattern},sing,{own},generated,2,a b c\n" for own in ("casa,correct", "case,wrong")
    )
    assert (
        named("table", f"pattern,correct_number,form,class,type,len_prefix,sent\n{rows}", "it")[0][
            "phenomenon"
        ]
        == phenomenon
    )


def test_clams_on_polarity_is_not_agreement():
    (item,) = named(
        "clams", "True\tno cats have ever been old\nFalse\tmost cats have ever been old\n"
    )
    assert has(item, phenomenon="npi", feature=None, target_position=None)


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
    assert "the suite number_mine" in cli.error(
        "add", save("b.json", suite("[(2;%a%) < (2;%b%)] | [(2;%a%) < (2;%c%)]"))
    )


@pytest.mark.parametrize(
    "content",
    [
        'He said, "no", and we are.\tHe said, "no", and we is.\n',
        'phrase correcte\tphrase fautive\nHe said, "no", and we are.\tHe said, "no", and we is.\n',
        json.dumps({"a": "I am", "b": "I is"}) + "\n" + json.dumps({"b": "we is.", "a": "we are."}),
    ],
)
def test_numbered_columns_mean_the_same_on_every_line(content):
    found = named("columns", content, columns="good=1,bad=2")
    assert [own["correct_form"] for own in found if own["text"] != "I am"] == ["are"]


def test_a_value_may_be_a_case_and_add_says_where_the_items_start(warehouse, cli):
    save("a.tsv", "Der Hund bellt.\tDen Hund bellt.\tNom\n")
    assert (
        "on line 1: “Der"
        in cli("add", "a.tsv", "--columns", "good=1,bad=2,value=3", "--feature", "case").stdout
    )
    assert warehouse.query("select feature, value from items").rows() == [("case", "Nom")]
    assert "other --columns" in cli.error(
        "add", "a.tsv", "--columns", "good=2,bad=1", "--phenomenon", "mine"
    )
