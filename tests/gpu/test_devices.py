"""Which device is taken, and where a model's weights go."""

from dataclasses import replace

import pytest
import torch

from agreebase.analyses.probes.logistic import find_gpu

from gpu.loading import load, share_of
from support import slow, tiny
from support.causal import TASKS, assert_equals_slow
from support.diagnostics import codes, refused
from support.tasks import Outcome

OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 11040).\n"
    "Please update your GPU driver"
)


def assert_scores_rightly(backend, folder):
    assert_equals_slow(backend, slow.Slow.load(folder), TASKS[:2])


def test_auto_says_why_it_takes_the_cpu_where_cuda_does_not_start(
    stand_in, filled, model_folder, cli
):
    stand_in.machine.plug_in(replace(stand_in.H100, error=OLD_DRIVER))
    options = ["--model", model_folder(), "--conditions", "none", "--layers", "none"]
    assert cli.refusal("ingest", *options, "--device", "cuda") == "unusable-gpu"
    done = cli("ingest", *options)
    assert "gpu-not-used" in done.codes
    assert "too old (found version 11040)" in done.stderr
    assert filled.query("select device, dtype from runs").row(0) == ("cpu", "float32")
    told = []
    assert find_gpu("auto", told.append) is None
    assert codes(told) == ["gpu-not-used"]


def test_auto_says_that_torch_was_built_without_cuda(stand_in, model_folder):
    stand_in.machine.plug_in()
    (note,) = load(model_folder()).facts.notes
    assert note.code == "gpu-not-used"
    assert torch.__version__ in note


@pytest.mark.parametrize("first", [{"error": "CUDA error: out of memory"}, {"n_bytes": 2**20}])
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_full_gpu_does_not_block_a_free_one(first, device, stand_in, model_folder):
    stand_in.machine.plug_in(replace(stand_in.H100, **first), stand_in.T4)
    backend = load(model_folder(), device=device)
    assert backend.facts.device == "cuda:1 (stand-in for a T4)"
    assert not backend.facts.notes
    assert backend.facts.fast_dtypes == ("float16",)
    assert find_gpu(device, print) == torch.device("cuda", 1)
    assert_scores_rightly(backend, model_folder())


@pytest.mark.parametrize(("device", "index"), [("auto", 0), ("cuda:1", 1)])
def test_a_model_that_fits_on_one_gpu_starts_no_other(
    device, index, stand_in, filled, model_folder, cli
):
    stand_in.machine.plug_in(stand_in.H100, stand_in.H100)
    options = ["--device", device, "--shard-size", 8, "--conditions", "none"]
    cli("ingest", "--model", model_folder(), *options)
    assert stand_in.machine.started == {index}


@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("n_gpus", "share", "code", "devices"),
    [
        (2, 0.8, "model-spread", "cuda:0, cuda:1"),
        (1, 0.7, "model-spread", "cpu, cuda:0"),
        (1, 0.01, "no-block-fits", "cuda:0"),
    ],
)
def test_a_model_that_does_not_fit_on_one_gpu_still_runs(
    saved, n_gpus, share, code, devices, stand_in, tmp_path
):
    stand_in.machine.plug_in(*[stand_in.H100] * n_gpus)
    folder = tiny.save(tmp_path / "model", dtype=saved)
    backend = load(folder, max_memory=share_of(folder, share))
    assert any(note.code == code and devices in note for note in backend.facts.notes)
    assert backend.facts.abilities == load(folder, device="cpu").facts.abilities
    assert_scores_rightly(backend, folder)


def test_a_batch_shrinks_when_the_gpu_fills_up(stand_in, model_folder):
    backend = load(model_folder())
    budget = backend.engine.budget
    torch.cuda.reset_peak_memory_stats()
    Outcome(backend, TASKS)
    too_few_bytes = int(0.9 * torch.cuda.max_memory_allocated())
    stand_in.machine.gpus[0] = replace(stand_in.H100, n_bytes=too_few_bytes)
    assert_equals_slow(backend, slow.Slow.load(model_folder()), TASKS)
    assert backend.engine.budget.max_pieces < budget.max_pieces


def test_a_gpu_that_is_not_there_is_named(model_folder):
    with refused("no-such-device"):
        load(model_folder(), device="cuda:99")
