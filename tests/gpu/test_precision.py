"""What `--dtype auto` takes on a GPU, for models whose errors in 16 bits have been planted."""

from pathlib import Path

import pytest

from agreebase.analyses import intervene
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.jobs import precision_choice
from agreebase.runs import TOLERANCE

from support import tiny

pytestmark = pytest.mark.slow

N_ITEMS = 24
OPTIONS = {"layers": "none", "conditions": "none,mask_both", "surprisal": True}


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(precision_choice, "N_SAMPLED_SENTENCES", N_ITEMS // 2)


def planted(kind, name=None):
    """Save a model with this kind of error in 16 bits, and return its folder."""
    return tiny.save_with_planted_error(Path(name or kind).resolve(), kind)


def largest_gap(warehouse, relation, value, key):
    """Return the largest difference in a value between two runs, which both have every row."""
    rows = warehouse.query(
        f"select count(*) as n, max({value}) - min({value}) as gap from {relation} group by {key}"
    )
    assert set(rows["n"]) == {2}
    return rows["gap"].max()


def run_of(warehouse, name="auto"):
    runs = warehouse.query("select * exclude created_at from runs where run = ?", [name])
    return runs.row(0, named=True)


@pytest.mark.parametrize(
    ("kind", "gpu", "expected"),
    [
        ("calm", "T4", "float16"),
        ("sensitive", "H100", "float32"),
        ("loud", "H100", "bfloat16"),
        ("loud", "T4", "float32"),
    ],
)
def test_auto_takes_16_bits_only_within_the_tolerance(kind, gpu, expected, stand_in, filled):
    stand_in.machine.plug_in(getattr(stand_in, gpu))
    folder = planted(kind)
    ingest(filled, folder, run="auto", **OPTIONS)
    ingest(filled, folder, run="cpu", device="cpu", **OPTIONS)
    run = run_of(filled)
    assert run["dtype"] == expected
    assert largest_gap(filled, "predictions", "margin", "item_id, condition") < TOLERANCE
    assert largest_gap(filled, "predictions", "is_correct::int", "item_id, condition") == 0
    word = "sentence_id, item_id, position"
    assert largest_gap(filled, "word_scores", "surprisal * ln(2)", word) < TOLERANCE
    if expected == "float32":
        assert run["largest_error"] is None
    else:
        assert 0 < run["largest_error"] < TOLERANCE
        assert run["share_rescored"] < 0.5
    if kind == "sensitive":
        error = filled.query("select settings['float16_error'] from runs where run = 'auto'")
        assert float(error.item()) > TOLERANCE


@pytest.mark.parametrize(
    ("dtype", "of_ingest", "of_intervention"),
    [("auto", "float16", {"float32"}), ("bfloat16", "bfloat16", {"float32", "bfloat16"})],
)
def test_interventions_are_in_float32_unless_a_dtype_was_named(
    dtype, of_ingest, of_intervention, stand_in, filled
):
    ingest(filled, planted("calm"), run="auto", dtype=dtype, layers="none", conditions="none")
    assert run_of(filled)["dtype"] == of_ingest
    stand_in.machine.products.clear()
    intervene(filled, "words", limit=4)
    assert set(stand_in.machine.products) == of_intervention


def test_a_named_dtype_is_obeyed_and_its_error_is_told(filled, cli):
    options = ["--model", planted("sensitive"), "--dtype", "float16", "--layers", "none"]
    assert "imprecise" in cli("ingest", *options).codes
    run = run_of(filled, "sensitive-float16")
    assert run["dtype"] == "float16"
    assert run["outdated"] is None
    assert run["largest_error"] > TOLERANCE


@pytest.mark.parametrize("change", ["the device", "the error"])
def test_a_run_goes_on_in_float32_where_its_16_bits_do_not_hold(change, filled, monkeypatch):
    ingest(filled, planted("calm"), run="auto", limit=4, **OPTIONS)
    if change == "the error":
        monkeypatch.setattr(precision_choice, "TOLERANCE", 1e-9)
    ingest(filled, run="auto", device="cpu" if change == "the device" else "auto", **OPTIONS)
    assert run_of(filled)["dtype"] == "float16"
    later = filled.query("select is_rescored from scores where item_id > 4")
    assert later["is_rescored"].to_list() == [True] * 40


def test_too_few_sentences_to_measure_on_are_scored_in_float32(warehouse):
    add(warehouse, generate("few.conllu", 3))
    ingest(warehouse, planted("calm"), run="auto", **OPTIONS)
    assert run_of(warehouse)["dtype"] == "float32"


def test_checkpoints_are_one_family_whichever_precision_each_gets(filled, tmp_path):
    planted("calm", "training/checkpoint-1")
    planted("sensitive", "training/checkpoint-2")
    ingest(filled, tmp_path / "training", layers="none", conditions="none")
    runs = filled.query("select family, dtype from runs order by step").rows()
    assert runs == [("training", "float16"), ("training", "float32")]
