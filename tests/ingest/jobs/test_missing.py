"""`where` chooses the items that `ingest` scores."""

import polars as pl

from agreebase.ingest import add, ingest
from agreebase.job_records import stored_jobs

from support.diagnostics import refused
from support.planted import stimuli

QUICK = {"layers": "none", "conditions": "none"}


def scored(warehouse, relation="unmasked"):
    return warehouse.query(f"select distinct item_id from {relation} order by 1")[
        "item_id"
    ].to_list()


def test_only_the_matching_items_are_scored(warehouse, model_folder):
    add(warehouse, stimuli(2, freq=[9, 100, 20, 3, 50, 7, 11, 12]))
    options = {"where": "freq > 10 and distance > 1", "surprisal": True, **QUICK}
    ingest(warehouse, model_folder(), limit=3, **options)
    assert scored(warehouse) == scored(warehouse, "item_words") == [2, 3, 5]
    assert ingest(warehouse, model_folder(), **options).n_items == 2
    assert scored(warehouse) == [2, 3, 5, 7, 8]
    request = stored_jobs(warehouse, ["llama"], ["stimuli"])[-1].request
    assert (request.where, request.limit) == (options["where"], None)


def test_single_sentences_are_chosen_too(warehouse, model_folder):
    rows = pl.DataFrame({"sentence": ["It rains today.", "It snows today."], "list": [1, 2]})
    add(warehouse, rows, columns={"sentence": "sentence"})
    ingest(warehouse, model_folder(), where="list = 2", **QUICK)
    assert warehouse.query("select distinct sentence_id from word_scores").item() == 2


def test_a_predicate_is_checked_before_any_model_is_sought(warehouse):
    add(warehouse, stimuli(1))
    with refused("nothing-matches"):
        ingest(warehouse, "no/such-model", where="distance > 99")
    with refused("bad-expression"):
        ingest(warehouse, "no/such-model", where="true) or (true")
