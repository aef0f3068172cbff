"""A whole study on each kind of machine, against the same study on the CPU."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from agreebase import Warehouse
from agreebase.analyses import inspect, intervene, probe
from agreebase.analyses.interventions import direction
from agreebase.analyses.probes import fitting, logistic
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.jobs import precision_choice
from agreebase.runs import TOLERANCE

from gpu.loading import share_of
from support import tiny
from support.li_et_al import checkpoint
from support.own_models import Recurrent
from support.warehouses import made_once

pytestmark = pytest.mark.slow

EXPERIMENTS = ["words", "layers", "heads", "erase", "patch", "direction"]


def study(folder, model, **hardware):
    warehouse = Warehouse(folder / "agreebase.duckdb")
    with (
        mock.patch.object(precision_choice, "N_SAMPLED_SENTENCES", 16),
        mock.patch.object(direction, "N_STEPS", 5),
        mock.patch.object(fitting, "WORTH_A_GPU", 8000),
        mock.patch.object(logistic, "WORTH_A_GPU", 8000),
    ):
        ingest(warehouse, model, layers="1", conditions="none,mask_both,mask_others", **hardware)
        probe(warehouse, "regions", device=hardware.get("device", "auto"))
        intervene(warehouse, EXPERIMENTS, limit=6, **hardware)
        inspect(warehouse, ["attention", "lens"], limit=4, **hardware)
    return warehouse


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """A folder with a `model`, a warehouse of `items` alone, and their study on the `cpu`."""

    def make(folder):
        tiny.save(folder / "model")
        (folder / "items").mkdir()
        warehouse = Warehouse(folder / "items/agreebase.duckdb", create=True)
        add(warehouse, generate(folder / "a.conllu", 80, twins=True))
        study(shutil.copytree(folder / "items", folder / "cpu"), folder / "model", device="cpu")

    return made_once(tmp_path_factory, "gpu-reference", make)


@pytest.fixture(params=["one GPU", "a T4", "two GPUs"])
def hardware(request, reference):
    """The first is whatever this machine has. With two, the model is spread over both."""
    if request.param == "one GPU":
        return {}
    stand_in = request.getfixturevalue("stand_in")
    if request.param == "a T4":
        stand_in.machine.plug_in(stand_in.T4)
        return {}
    stand_in.machine.plug_in(stand_in.H100, stand_in.H100)
    return {"max_memory": share_of(reference / "model", 0.8)}


def test_a_study_gives_the_results_of_the_cpu(reference, hardware):
    on_cpu = Warehouse(reference / "cpu/agreebase.duckdb")
    folder = shutil.copytree(reference / "items", Path("gpu"))
    on_gpu = study(folder, reference / "model", **hardware)

    def both(query):
        return on_gpu.query(query), on_cpu.query(query)

    assert on_gpu.query("select device[:4], dtype from runs").row(0) == ("cuda", "float16")
    found, expected = both("select margin, is_correct from predictions order by item_id, condition")
    assert found["is_correct"].equals(expected["is_correct"])
    np.testing.assert_allclose(found["margin"], expected["margin"], atol=TOLERANCE)

    words = on_cpu.query("select sentence_id, position from activation_refs order by all")
    vectors = on_cpu.activations(words)
    np.testing.assert_allclose(
        on_gpu.activations(words), vectors, atol=0.01 * np.abs(vectors).max()
    )
    found, expected = both(
        "select region, avg(accuracy) from probe_summaries where subset = 'all' "
        "group by region order by region"
    )
    np.testing.assert_allclose(found.to_series(1), expected.to_series(1), atol=0.02)

    for query in (
        "select weight from attention order by item_id, query, layer, head, position",
        "select margin from lens order by item_id, layer",
    ):
        found, expected = both(query)
        assert len(expected)
        np.testing.assert_allclose(found.to_series(), expected.to_series(), atol=1e-3)

    experiments = on_gpu.query("select experiment from interventions")["experiment"]
    assert set(experiments) == set(EXPERIMENTS)
    rows = (
        "select margin from interventions where experiment {} "
        "order by item_id, experiment, method, intervention"
    )
    found, expected = both(rows.format("!= 'erase'"))
    np.testing.assert_allclose(found["margin"], expected["margin"], atol=5e-3)
    # An eraser is fitted on the stored vectors, which have the error of float16.
    found, expected = both(rows.format("= 'erase'"))
    np.testing.assert_allclose(found["margin"], expected["margin"], atol=TOLERANCE)


def test_patches_of_heads_and_their_ranking_are_those_of_the_cpu(filled, model_folder):
    for device in ("cpu", "cuda"):
        options = {"device": device, "layers": "none", "conditions": "none", "dtype": "float32"}
        ingest(filled, model_folder(), run=device, **options)
        where = "role = 'auxiliary'"
        intervene(
            filled, "patch", component="head", where=where, limit=2, runs=device, device=device
        )
    for rows in (
        "select effect from interventions where run = ? order by item_id, intervention",
        "select estimate from attributions where run = ? order by layer, head",
    ):
        on_cpu, on_gpu = (filled.query(rows, [run]).to_series() for run in ("cpu", "cuda"))
        assert on_cpu.abs().max() > 0.01
        np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)


def test_nothing_that_a_macs_gpu_lacks_goes_to_the_device(stand_in, filled, model_folder):
    """MPS has no float64."""
    ingest(filled, model_folder(), layers="1", surprisal=True)
    intervene(filled, ["heads", "patch"], limit=2)
    inspect(filled, ["attention", "lens"], limit=2)
    assert torch.float64 not in stand_in.machine.dtypes


@pytest.mark.parametrize("kind", ["an LSTM", "Li et al.'s"])
def test_a_word_level_model_gives_the_scores_of_the_cpu(kind, warehouse, tmp_path):
    Path("one.csv").write_text(
        "sentence\nLes [amis] que mon père a {rencontrés|rencontré} .\n", "utf-8"
    )
    add(warehouse, "one.csv", language="fr")
    if kind == "an LSTM":
        model = Recurrent()
        words = ["<eos>", "<unk>", "amis", "que", "rencontrés", "rencontré"]
        words += map(str, range(model.encoder.num_embeddings - len(words)))
        options = {"model": model, "vocabulary": words}
    else:
        checkpoint(tmp_path / "model", is_tied=False)
        options = {"model": tmp_path / "model"}
    for device in ("cpu", "cuda"):
        ingest(warehouse, run=device, device=device, conditions="none", **options)
    on_cpu, on_gpu = warehouse.query("select margin from predictions order by run")["margin"]
    assert on_gpu == pytest.approx(on_cpu, abs=1e-4)
