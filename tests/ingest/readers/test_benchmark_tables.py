"""The public benchmarks that are tables of pairs, with sentences of our own."""

import json

import pytest

from support.reading import fault, has, read, read_items, save


def zhoblimp(phenomenon, good, bad):
    return json.dumps(
        {"UID": "mine", "phenomenon": phenomenon, "sentence_good": good, "sentence_bad": bad}
    )


MULTIBLIMP = (
    "sen\twrong_sen\thead\tchild\tdistance\two\tphenomenon"
    "\tgrammatical_feature\tungrammatical_feature\tincongruent_attractors\n"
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
            "needs_suffix": True,
        },
    ),
    (
        "multiblimp",
        f"{MULTIBLIMP}A cat of a cat of ours is here.\tA cat of a cat of ours are here."
        "\tis\tcat\t6\tSV\tSV-#\tSG\tPL\t[{'upos': 'NOUN'}, {'upos': 'PRON'}]\n",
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
        ",0,1,2,3\n"
        "0,anaphor_agreement,anaphor_agreement_gender,妹妹喜欢她自己,1\n"
        "1,anaphor_agreement,a,妹妹喜欢它自己,0\n",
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
    assert read(content, "en")[0] == name
    assert has(read_items(content)[0], **expected)


def test_bare_lines_need_to_be_told_which_is_good(warehouse, cli):
    content = "the cats here is old .\nthe cat here is old .\n"
    assert "--format zorro" in cli.error("add", save("a.txt", content), "--language", "en")
    (item,) = read_items(content, format="zorro", path="agreement_subject_verb-mine.txt")
    assert has(
        item,
        text="the cat here is old.",
        target_position=None,
        phenomenon="subject-verb",
        feature="number",
    )
    assert has(read_items(content, format="lines")[0], wrong_text="the cat here is old .")
    assert fault(content + "a b\n", format="zorro") == ("unpaired-sentence", 3)
