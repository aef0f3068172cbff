"""Weights and products in 16 bits, and the margins that are scored again."""

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file, save_file

from agreebase.analyses import intervene
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.scoring.scorer import Precision, Scorer

from support import slow, tiny
from support.causal import (
    EVERYTHING,
    TASKS,
    VARIANTS,
    always_swap_kernels,
    assert_equals_slow,
    assert_rescoring_is_exact,
    backend_and_reference,
    load,
)
from support.tasks import PLAIN, Outcome, batch_of, with_variants


@pytest.mark.parametrize(
    ("architecture", "saved"),
    [
        ("llama", "float16"),
        *((name, "bfloat16") for name in ("llama", "gpt2", "opt", "gemma2", "mixtral", "mamba")),
    ],
)
def test_weights_stay_in_16_bits_and_rescoring_gives_the_scores_of_float32(
    architecture, saved, tmp_path
):
    folder = tiny.save(tmp_path / "model", architecture, dtype=getattr(torch, saved))
    backend = load(folder, "bfloat16")
    tasks = with_variants(TASKS[:2], [PLAIN] if architecture == "mamba" else VARIANTS)
    assert_rescoring_is_exact(backend, folder, tasks)
    weights = backend.engine.architecture.blocks.parameters()
    assert {weight.dtype for weight in weights if weight.ndim > 1} == {getattr(torch, saved)}


@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16])
def test_faster_layers_keep_rescoring_exact(saved, tmp_path, monkeypatch):
    always_swap_kernels(monkeypatch)
    folder = tiny.save(tmp_path / "model", dtype=saved)
    assert_rescoring_is_exact(load(folder, "bfloat16"), folder)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_bfloat16_runs_on_a_cpu_where_onednn_has_only_float32(tmp_path, monkeypatch):
    def reorder_only_float32(weight, n_rows, reorder=torch.ops.mkldnn._reorder_linear_weight):
        if weight.dtype != torch.float32:
            raise RuntimeError("bf16 path needs the cpu support avx512bw")
        return reorder(weight, n_rows)

    always_swap_kernels(monkeypatch)
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", reorder_only_float32)
    folder = tiny.save(tmp_path / "model")
    assert load(folder, "float32").facts.settings["kernels"] == "onednn"
    assert load(folder, "bfloat16").facts.settings["kernels"] == "torch"


def test_a_float32_tensor_among_16_bit_ones_keeps_its_values(tmp_path):
    folder = tiny.save(tmp_path / "model", dtype=torch.bfloat16)
    weights = load_file(folder / "model.safetensors")
    weights["model.norm.weight"] = torch.full((32,), 1.0038)  # In bfloat16, this is 1.
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert_rescoring_is_exact(load(folder, "bfloat16"), folder)


def test_float32_widens_block_by_block_where_only_the_16_bit_weights_fit(tmp_path):
    folder = tiny.save(tmp_path / "model", dtype=torch.bfloat16)
    backend = load(folder, max_memory=(folder / "model.safetensors").stat().st_size)
    assert backend.facts.settings["weights"] == "bfloat16"
    assert not backend.facts.notes
    assert_equals_slow(backend, slow.Slow.load(folder), TASKS)


@pytest.fixture(scope="module")
def rounding():
    """A back end that was loaded for bfloat16."""
    return backend_and_reference("llama", dtype="bfloat16")[0]


@pytest.fixture(scope="module")
def exact():
    """The margins of all the tasks' variants, from the slow scorer of the same weights."""
    _, reference = backend_and_reference("llama")
    return np.array([reference.margin(task, words) for task in TASKS for _, words, *_ in VARIANTS])


def test_only_close_variants_are_scored_again_with_their_items_unmasked_ones(rounding, exact):
    batch = batch_of(TASKS)
    rounded = rounding.start(rounding.prepare(batch), "bfloat16")().scores.margin
    band = np.sort(np.abs(rounded))[3]
    is_close = np.abs(rounded) < band
    assert 0 < is_close.sum() < len(exact) / 2

    scores = Scorer(rounding).score(batch, Precision("bfloat16", band, error_limit=np.inf)).scores
    is_of_close_item = np.isin(batch.variants.item, batch.variants.item[is_close])
    is_rescored = is_close | (is_of_close_item & (batch.variants.words.lengths == 0))
    assert scores.is_rescored.tolist() == is_rescored.tolist()
    np.testing.assert_allclose(scores.margin, np.where(is_rescored, exact, rounded), atol=1e-4)


def test_a_batch_that_errs_more_than_its_sample_did_is_all_scored_in_float32(rounding, exact):
    precision = Precision("bfloat16", band=np.sort(np.abs(exact))[3], error_limit=1e-6)
    scores = Scorer(rounding).score(batch_of(TASKS), precision).scores
    assert scores.is_rescored.all()
    np.testing.assert_allclose(scores.margin, exact, atol=1e-4)


def test_a_batch_that_overflows_is_all_scored_in_float32(tmp_path):
    backend = load(tiny.save_with_planted_error(tmp_path / "model", "loud"))
    expected = list(Outcome(backend, TASKS).margins.values())
    scores = Scorer(backend).score(batch_of(TASKS), Precision("float16")).scores
    assert scores.is_rescored.all()
    np.testing.assert_allclose(scores.margin, expected, atol=1e-4)


def test_a_named_dtype_that_overflows_is_refused(filled, cli, tmp_path):
    folder = tiny.save_with_planted_error(tmp_path / "model", "loud")
    options = ["--model", folder, "--dtype", "float16", "--device", "cpu"]
    assert cli.refusal("ingest", *options) == "unsupported-dtype"
    assert filled.query("from runs").is_empty()


@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_batches_come_back_in_order_and_whole_whether_or_not_the_device_is_waited_for(
    is_asynchronous, rounding, exact, monkeypatch
):
    monkeypatch.setattr(rounding, "is_asynchronous", is_asynchronous)
    results = Scorer(rounding).score_all((batch_of([task]) for task in TASKS * 3), EVERYTHING)
    margins = np.concatenate([result.scores.margin for result in results])
    np.testing.assert_allclose(margins, np.tile(exact, 3), atol=3e-4)


def ingest_in_both_precisions(warehouse, folder, n_items, **options):
    """Make the runs `float32` and `bfloat16`."""
    add(warehouse, generate("items.conllu", n_items))
    for dtype in ("float32", "bfloat16"):
        ingest(warehouse, folder, run=dtype, dtype=dtype, layers="none", device="cpu", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "architecture", ["llama", "mixtral", pytest.param("qwen3_next", marks=pytest.mark.thorough)]
)
def test_no_decision_differs_from_float32s_and_the_run_records_its_band(
    architecture, warehouse, model_folder
):
    ingest_in_both_precisions(warehouse, model_folder(architecture), 160, shard_size=80)
    margins = warehouse.query(
        "select rounded.margin as rounded, exact.margin as exact from predictions as rounded "
        "join predictions as exact using (item_id, condition) "
        "where rounded.run = 'bfloat16' and exact.run = 'float32'"
    )
    assert len(margins) >= 400
    assert ((margins["rounded"] > 0) == (margins["exact"] > 0)).all()
    runs = warehouse.query("select band, largest_error, share_rescored from runs order by run")
    band, largest_error, share_rescored = runs.row(0)
    assert band == 4 * largest_error > 0
    is_exact = (margins["rounded"] - margins["exact"]).abs() < 1e-4
    assert share_rescored == pytest.approx(is_exact.mean(), abs=0.01)
    assert runs.row(1) == (None, None, None)


@pytest.mark.slow
def test_both_margins_of_an_effect_are_of_one_precision(warehouse, model_folder):
    ingest_in_both_precisions(warehouse, model_folder(), 50)
    intervene(warehouse, "words", runs="bfloat16", limit=50, device="cpu")
    for table, treatment in (("scores", "condition"), ("intervention_scores", "intervention")):
        rows = warehouse.query(
            "select is_rescored, abs(treated.baseline_margin - exact.margin) as error "
            f"from {table} as treated join predictions as exact using (item_id) "
            f"where treated.run = 'bfloat16' and treated.{treatment} != 'none' "
            "and exact.run = 'float32' and exact.condition = 'none'"
        )
        assert rows.filter("is_rescored")["error"].max() < 1e-4
        assert rows.filter(~pl.col("is_rescored"))["error"].median() > 1e-3
