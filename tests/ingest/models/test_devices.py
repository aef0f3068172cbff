"""Where weights go, and batches that run out of memory."""

import pytest
import torch

from agreebase.ingest import machine
from agreebase.ingest.models import devices
from agreebase.ingest.models.architecture import Architecture

from support import tiny
from support.causal import TASKS, assert_equals_slow, backend_and_reference, load
from support.diagnostics import refused
from support.tasks import Outcome

GB = 10**9
FIRST = torch.device("cuda", 0)
SECOND = torch.device("cuda", 1)
SHORTAGES = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)"),
    MemoryError(),
]


def run_out(monkeypatch, error, is_too_much):
    """Have each forward pass raise this error if `is_too_much(ids, mask)`."""
    logits = Architecture.logits

    def cramped(model, ids, positions=None, mask=None):
        if is_too_much(ids, mask):
            raise error
        return logits(model, ids, positions, mask)

    monkeypatch.setattr(Architecture, "logits", cramped)


@pytest.mark.parametrize(
    ("name", "code"), [("gpu", "unknown-device"), ("cuda:99", "no-such-device")]
)
def test_a_device_that_the_machine_lacks_is_refused(name, code):
    with refused(code):
        devices.choose_device(name, print)


def test_the_cpus_own_refusal_is_known_for_a_lack_of_memory():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)
    assert devices.is_out_of_memory(refusal.value)
    assert not devices.is_out_of_memory(RuntimeError("The size of tensor a must match that of b"))


@pytest.mark.parametrize("error", SHORTAGES, ids=repr)
def test_a_batch_shrinks_and_carries_on_when_memory_runs_out(error, monkeypatch):
    backend, reference = backend_and_reference("llama")
    budget = backend.engine.budget
    run_out(monkeypatch, error, lambda ids, _: len(ids) > 1)
    assert_equals_slow(backend, reference, TASKS)
    assert backend.engine.budget.max_pieces < budget.max_pieces


def test_a_row_that_does_not_fit_is_refused(monkeypatch):
    backend, _ = backend_and_reference("llama")
    run_out(monkeypatch, SHORTAGES[0], lambda *_: True)
    with refused("out-of-memory"):
        Outcome(backend, TASKS)


@pytest.mark.usefixtures("forgetful")
@pytest.mark.parametrize("error", SHORTAGES, ids=repr)
def test_running_out_in_the_self_test_is_no_missing_ability(error, model_folder, monkeypatch):
    run_out(monkeypatch, error, lambda _, mask: mask is not None)
    with refused("out-of-memory"):
        load(model_folder())


def test_batches_are_sized_from_the_free_memory(monkeypatch):
    model = Architecture(tiny.model("llama", 340))

    def budget_with(n_bytes):
        monkeypatch.setattr(devices, "free_memory", lambda _: n_bytes)
        return devices.pass_budget(FIRST, model)

    none, small, medium, large = map(budget_with, (0, 10**7, 10**8, 10**11))
    assert 1 == none.max_pieces < small.max_pieces < medium.max_pieces < large.max_pieces
    assert 1 == none.max_reads < small.max_reads < medium.max_reads < large.max_reads


@pytest.mark.parametrize(
    ("saved", "dtype", "free_gb", "held", "used", "is_offloaded"),
    [
        ("bfloat16", "bfloat16", [64, 64], "bfloat16", [FIRST], False),
        ("bfloat16", "bfloat16", [20, 64], "bfloat16", [FIRST], False),
        ("float16", "bfloat16", [8, 64], "float16", [SECOND], False),
        ("bfloat16", "bfloat16", [8, 8], "bfloat16", [FIRST, SECOND], False),
        ("bfloat16", "float32", [64], "float32", [FIRST], False),
        ("bfloat16", "float32", [20], "bfloat16", [FIRST], False),
        ("float32", "bfloat16", [64], "float32", [FIRST], False),
        ("float32", "bfloat16", [20, 20], "float32", [FIRST, SECOND], False),
        ("float32", "bfloat16", [20], "bfloat16", [FIRST], False),
        ("float32", "float32", [20], "float32", [FIRST], True),
        ("bfloat16", "bfloat16", [8], "bfloat16", [FIRST], True),
    ],
)
def test_where_a_7b_model_goes(saved, dtype, free_gb, held, used, is_offloaded):
    rooms = [(device, free * GB) for device, free in zip((FIRST, SECOND), free_gb, strict=False)]
    placement = devices.choose_placement(7 * GB, getattr(torch, saved), dtype, rooms)
    assert placement.dtype == getattr(torch, held)
    assert list(placement.rooms) == used
    assert placement.is_offloaded == is_offloaded


def test_a_containers_limit_bounds_the_room_for_weights(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 10 * GB)
    assert devices.room_on(devices.CPU, None) == 8 * GB
