"""A study of many runs and datasets gets a few notes and a short status, which hide nothing."""

import polars as pl
import pytest

from agreebase.analyses import find_caveats
from agreebase.analyses.caveats import brief_caveats
from agreebase.analyses.like_notes import MOST_APART, Case, merged
from agreebase.diagnostics import Diagnostic, Remedy, Subject
from agreebase.ingest import add
from agreebase.requests import IngestRequest
from agreebase.runs import store_run

from support.diagnostics import codes
from support.planted import plant, planted_run, stimuli

DATASETS = [f"set{number}" for number in range(MOST_APART + 1)]


def case(run, dataset, gist="some are lost"):
    about = Subject((run,), dataset)
    remedy = Remedy("To go on", IngestRequest(run=run, datasets=(dataset,)))
    return Case(Diagnostic("2 are lost.", code="lost", about=about, remedy=remedy), about, gist)


def test_a_few_like_notes_stay_apart_and_unlike_ones_are_never_merged():
    few = [case("a", dataset) for dataset in DATASETS[1:]]
    other = case("a", DATASETS[0], "some are too long")
    assert merged([*few, other], DATASETS) == [each.note for each in [*few, other]]
    many = [case("b", DATASETS[0]), *few]
    assert merged([other, *many], DATASETS)[0] is other.note
    assert codes(merged([other, *many], DATASETS)) == ["lost", "lost"]


def test_the_remedy_of_a_merged_note_mends_just_its_cases_or_those_of_its_first_run():
    cases = [*(case("a", dataset) for dataset in DATASETS), case("b", "set1"), case("b", "set2")]
    (note,) = merged(cases, DATASETS)
    whole_run = IngestRequest(run="a")
    assert note.remedy.requests == (whole_run, IngestRequest(run="b", datasets=("set1", "set2")))
    (note,) = merged([*cases, case("c", "set1"), case("d", "set1")], DATASETS)
    assert note.remedy.requests == (whole_run,)
    datasets = [f"set{number}" for number in range(20)]
    (note,) = merged([case("a", dataset) for dataset in datasets[1:]], datasets)
    assert note.remedy.requests == (IngestRequest(run="a", datasets=("set1",)),)


@pytest.fixture
def checkpoints(warehouse):
    """Twelve checkpoints on six datasets of four items. Those of steps 3, 5 and 7 are amiss."""
    add(warehouse, stimuli(6), language="en")
    with warehouse.write() as connection:
        connection.execute(
            "update items set dataset = 'set' || (item_id - 1) // 4; "
            "insert into files select files.* replace (2 + range as file_id, 'set' || range as "
            "dataset) from files, range(6); delete from files where file_id = 1"
        )
        for step in range(12):
            store_run(connection, planted_run(f"step{step}", "tiny"))
        connection.execute(
            """
            update runs set step = run[5:]::int;
            update runs set outdated = 'it erred' where step = 7;
            insert into scores by name
            select run, item_id, 'none' as condition, 0 as n_hidden, 0 as n_unknown,
                1 as logp_correct, 0 as logp_wrong, 0 as logp_end_correct, 0 as logp_end_wrong
            from runs, items
            where not (step = 3 and item_id % 4 = 0) and not (step = 5 and item_id > 8)
            """
        )
    return warehouse


@pytest.mark.slow
def test_status_summarises_a_family_and_names_each_run_that_is_amiss(checkpoints, cli):
    tables = [block for block in checkpoints.summary() if isinstance(block, pl.DataFrame)]
    assert tables[1]["runs", "state", "step", "n_datasets", "n_scored"].rows() == [
        ("step3", "unfinished", "3", "6", "18"),
        ("step5", "lacks datasets", "5", "2", "8"),
        ("step7", "outdated", "7", "6", "24"),
        ("step0 and 8 more", None, "0 to 11", "6", "24"),
    ]
    assert cli("status").codes == ["outdated-run", "unscored-items"]
    full = cli("status", "--full")
    assert full.codes == codes(find_caveats(checkpoints))
    assert full.codes.count("unscored-items") == 6
    assert full.stdout.count("tiny") == 11 * 6 + 2
    note = brief_caveats(checkpoints, "step3", None, ["scores"])[0]
    assert note.remedy.requests == (IngestRequest(run="step3", layers="none"),)


@pytest.mark.slow
def test_the_quick_counts_behind_the_notes_are_those_of_predictions(warehouse):
    add(warehouse, stimuli(1), language="en")
    faults = {
        "whole": "n_hidden = 0",
        "no_end": "logp_end_wrong = null",
        "bare": "hides_bare_controller = true",
        "masked": "n_pieces_correct = 2",
        "masked_whole": "n_hidden = 0",
        "sentences": "n_pieces_correct = 2",
        "no_sentence": "n_pieces_correct = 2, sentence_margin = null",
    }
    for run in faults:
        plant(warehouse, [1, 1, 1], run)
    plant(warehouse, [None, None, 1, 1], "whole", "mask_both")
    with warehouse.write() as connection:
        connection.execute(
            "update scores set n_pieces_correct = 1, n_pieces_wrong = 1, sentence_margin = 1, "
            "has_tried_sentences = contains(run, 'sentence'); "
            "update runs set kind = 'masked' where run ~ '.*(masked|sentence).*'"
        )
        for run, fault in faults.items():
            connection.execute(f"update scores set {fault} where run = ? and item_id = 1", [run])
    quick = warehouse.query("select run, has_all_margins from agreebase_studies order by run")
    slow = warehouse.query("select run, count(margin) = 3 from unmasked group by run order by run")
    assert quick.rows() == slow.rows()
    assert set(quick.filter("has_all_margins")["run"]) == {"whole", "masked_whole", "sentences"}
    counts = warehouse.query("select run, count(distinct item_id) from scores group by run")
    assert dict(warehouse.query("coverage")["run", "n_scored"].rows()) == dict(counts.rows())
    assert find_caveats(warehouse, "whole", topics=["scores"]) == []
