"""The tables of Gulordava et al. and of Li et al."""

import pytest

from support.reading import TABLE, added, fault, has, read_items


def test_the_authors_table(warehouse):
    (row,) = added(warehouse, TABLE)
    assert has(
        row,
        text='"Les sacs de blé qu\'il a portés, dit-elle, sont au grenier !"',
        source_id="7",
        value="Plur",
        wrong_form="porté",
    )
    assert has(
        row,
        controller_position=3,
        relativizer_position=6,
        target_position=9,
        controller_group=[2, 3],
        attractor_positions=[5],
    )
    assert has(
        row,
        n_attractors=1,
        guess_closest_noun="Sing",
        guess_majority=None,
        n_heuristics=None,
        pattern="NOUN ADP NOUN PRON PRON AUX VERB",
    )
    assert has(
        added(warehouse, TABLE, feature="gender")[1],
        value="Masc",
        wrong_form="portées",
        n_attractors=None,
        sentence_id=row["sentence_id"],
    )


def test_two_rows_an_item(warehouse):
    rest = "generated,0,2,3,The keys here sing n't loud . <eos>"
    lines = [
        "pattern,constr_id,sent_id,correct_number,form,class,"
        "type,n_attr,len_context,len_prefix,sent",
        f"L__NOUN_VERB,1,2,plur,lies,wrong,{rest}",
        f"L__NOUN_VERB,1,2,plur,lie,correct,{rest}",
    ]
    (row,) = added(warehouse, "\n".join(lines), language="en")
    assert has(
        row,
        text="The keys here lien't loud.",
        wrong_text="The keys here liesn't loud.",
        controller_position=2,
        n_attractors=0,
    )
    assert row["extra"]["type"] == "generated"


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
    lines = [
        "pattern,correct_number,form,class,type,len_prefix,sent",
        f"{pattern},sing,casa,correct,generated,2,a b c",
        f"{pattern},sing,case,wrong,generated,2,a b c",
    ]
    (item,) = read_items("\n".join(lines), "it")
    assert item["phenomenon"] == phenomenon


@pytest.mark.parametrize(
    ("written", "damaged", "code"),
    [
        ("\t8\t", "\t7\t", "misplaced-target"),
        ("\t8\t", "\t80\t", "target-outside-sentence"),
        ("\t6\t6\t", "\t6\t5\t", "misplaced-relativizer"),
        ("\t6\t6\t", "\t9\t6\t", "controller-outside-prefix"),
        ("\tPUNCT DET", "\tDET", "wrong-number-of-tags"),
    ],
)
def test_a_row_that_contradicts_itself_is_named_by_its_line(written, damaged, code):
    assert fault(TABLE.replace(written, damaged)) == (code, 2)
