"""Choosing conditions, and what each needs of an item."""

from pathlib import Path

import pytest

from agreebase.conditions import Condition, choose_conditions
from agreebase.ingest import add, generate

from support.diagnostics import refused
from support.storage import in_duckdb


@pytest.mark.parametrize(
    ("predicate", "needed"),
    [
        ("form = 'que'", []),
        ("role = 'relativizer'", ["role = 'relativizer'"]),
        ("role is distinct from 'relativizer'", []),
        ("not (role != 'auxiliary')", ["role = 'auxiliary'"]),
        ("UPOS = 'NOUN' and is_attractor", ["is_attractor is not null", "upos is not null"]),
        ("from_target = -1", ["from_target is not null"]),
        ("not in_controller_group", ["role = 'controller'"]),
        (
            "in_controller_group",
            ["role = 'controller'", "position = 1 and in_controller_group is not null"],
        ),
    ],
)
def test_a_predicate_needs_the_roles_that_it_asks_for_and_the_columns_that_it_reads(
    predicate, needed
):
    needs = Condition("mine", predicate).needs(sees_suffix=True)
    assert list(needs.values()) == ["role = 'target'", *needed]


@pytest.mark.parametrize(
    ("names", "masks", "code"),
    [
        (["absent"], {}, "unknown-condition"),
        ([], {"my mask": "true"}, "bad-condition-name"),
        ([], {"mask_both": "true"}, "condition-name-taken"),
        ([], {"mine": "nonsense"}, "bad-predicate"),
        ([], {"mine": "position"}, "bad-predicate"),
    ],
)
def test_a_bad_condition_is_refused(warehouse, names, masks, code):
    with refused(code):
        choose_conditions(warehouse, names, masks)


def test_a_changed_built_in_condition_is_refused(scored, cli):
    in_duckdb("update conditions set predicate = 'true' where condition = 'mask_both'")
    assert cli.refusal("ingest", "--run", "llama") == "altered-condition"


@pytest.mark.slow
def test_users_read_their_own_files_but_a_stored_mask_does_not(scored, cli):
    def n_masked():
        return scored.query("select count(*) from scores where condition = 'peek'").item()

    word = scored.query("select form from item_tokens where role = 'controller' limit 1").item()
    Path("word.txt").write_text(word, "utf-8")
    assert cli.rows("sql", "select content from read_text('word.txt')") == [{"content": word}]
    ingest = ["ingest", "--run", "llama", "--layers", "none"]
    mask = "peek=form in (select content from read_text('word.txt'))"
    cli(*ingest, "--conditions", "none", "--mask", mask)
    assert scored.query("select sum(n_hidden) from scores where condition = 'peek'").item() > 0

    add(scored, generate("more.conllu", 4, seed=1))
    assert cli.refusal(*ingest, "--conditions", "peek") == "untrusted-condition"
    assert cli.refusal("intervene", "layers", "--condition", "peek") == "untrusted-condition"
    assert n_masked() == 24
    cli(*ingest, "--conditions", "none", "--mask", mask)
    assert n_masked() == 28
