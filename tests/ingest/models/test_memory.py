"""Models that do not fit, and batches that run out of memory."""

import accelerate
import numpy as np
import pytest
import torch

from agreebase import AgreebaseError
from agreebase.ingest.models import devices, loading
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.placement import choose_placement, room_on

from support import slow, tiny
from support.causal import (
    TASKS,
    assert_equals_slow,
    assert_rescoring_is_exact,
    backend_and_reference,
    load,
)
from support.tasks import Outcome

GB = 10**9
FIRST, SECOND = torch.device("cuda", 0), torch.device("cuda", 1)
SHORTAGES = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)"),
    MemoryError(),
]


def run_out(monkeypatch, error, is_too_much):
    logits = Architecture.logits

    def cramped(model, ids, positions=None, mask=None):
        if is_too_much(ids, mask):
            raise error
        return logits(model, ids, positions, mask)

    monkeypatch.setattr(Architecture, "logits", cramped)


def test_the_cpus_own_refusal_is_known_for_a_lack_of_memory():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)
    assert devices.is_out_of_memory(refusal.value)
    assert not devices.is_out_of_memory(
        RuntimeError("The size of tensor a must match the size of tensor b")
    )


@pytest.mark.parametrize("error", SHORTAGES, ids=repr)
def test_a_batch_shrinks_and_carries_on_when_memory_runs_out(error, monkeypatch):
    backend, reference = backend_and_reference("llama")
    budget = backend.engine.budget
    run_out(monkeypatch, error, lambda ids, _: len(ids) > 1)
    assert_equals_slow(backend, reference, TASKS)
    assert backend.engine.budget.max_pieces < budget.max_pieces


def test_a_row_that_does_not_fit_gets_a_message(monkeypatch):
    backend, _ = backend_and_reference("llama")
    run_out(monkeypatch, SHORTAGES[0], lambda *_: True)
    with pytest.raises(AgreebaseError, match=r"One row of \d+ pieces does not fit"):
        Outcome(backend, TASKS)


@pytest.mark.usefixtures("forgetful")
@pytest.mark.parametrize("error", SHORTAGES, ids=repr)
def test_running_out_in_the_self_test_is_no_missing_ability(error, model_folder, monkeypatch):
    run_out(monkeypatch, error, lambda _, mask: mask is not None)
    with pytest.raises(AgreebaseError, match="Memory ran out"):
        load(model_folder())


def test_batches_are_sized_from_the_free_memory(monkeypatch):
    model, budgets = Architecture(tiny.model("llama", 340)), []
    for n_bytes in (10**7, 10**8, 10**11):
        monkeypatch.setattr(devices, "free_memory", lambda _, n_bytes=n_bytes: n_bytes)
        budgets.append(devices.pass_budget(FIRST, model))
    assert np.all(np.diff([(own.max_pieces, own.max_reads) for own in budgets], axis=0) > 0)


@pytest.mark.parametrize(
    ("saved", "dtype", "rooms", "held", "used", "is_offloaded"),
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
def test_where_a_7b_model_goes(saved, dtype, rooms, held, used, is_offloaded):
    rooms = {device: room * GB for device, room in zip((FIRST, SECOND), rooms, strict=False)}
    placement = choose_placement(7 * GB, getattr(torch, saved), dtype, rooms.items())
    assert (placement.dtype, list(placement.rooms), placement.is_offloaded) == (
        getattr(torch, held),
        used,
        is_offloaded,
    )


def test_a_containers_limit_bounds_the_room_for_weights(monkeypatch):
    monkeypatch.setattr(devices, "available_memory", lambda: 10 * GB)
    assert room_on(devices.CPU, None) == 8 * GB


def most_of(folder):
    return (folder / "model.safetensors").stat().st_size * 2 // 3


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mixtral"])
@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16])
def test_a_model_partly_on_disk_gives_the_same_scores(architecture, saved, tmp_path):
    folder = tiny.save(tmp_path / "model", architecture, dtype=saved)
    assert_equals_slow(load(folder, max_memory=1), slow.Slow.load(folder), TASKS[:1])
    backend = load(folder, max_memory=most_of(folder))
    assert "spread over cpu, disk" in backend.facts.notes[0]
    assert backend.engine.abilities == load(folder).engine.abilities
    assert_equals_slow(backend, slow.Slow.load(folder), TASKS)
    if saved == torch.bfloat16:
        assert_rescoring_is_exact(load(folder, "bfloat16", max_memory=most_of(folder)), folder)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16])
def test_blocks_that_wait_in_the_hosts_memory_give_the_same_scores(
    architecture, saved, tmp_path, monkeypatch
):
    """As beside a GPU, each block's weights are fetched for each pass."""
    folder, load_network = (
        tiny.save(tmp_path / "model", architecture, dtype=saved),
        loading._load_network,
    )

    def offloaded(*arguments):
        network = load_network(*arguments)
        for block in Architecture(network).blocks[1:]:
            accelerate.cpu_offload(block, torch.device("cpu"))
        return network

    monkeypatch.setattr(loading, "_load_network", offloaded)
    backend = load(folder, "bfloat16")
    assert all(weight.is_meta for weight in backend.engine.architecture.blocks[1].parameters())
    assert_rescoring_is_exact(backend, folder)


def test_float32_weights_are_rounded_only_for_lack_of_room_and_the_user_is_told(
    filled, model_folder, cli
):
    size = f"{most_of(model_folder()) // 1000}kB"
    options = [
        "--model",
        model_folder(),
        "--dtype",
        "bfloat16",
        "--layers",
        "none",
        "--device",
        "cpu",
    ]
    assert (
        "rounded to bfloat16"
        in cli("ingest", *options, "--max-memory", size, "--run", "cramped").stderr
    )
    assert "rounded" not in cli("ingest", *options, "--run", "roomy").stderr
    assert filled.query(
        "select settings['weights'] from runs order by run"
    ).to_series().to_list() == [
        "bfloat16",
        "float32",
    ]


def test_a_limit_that_is_no_size_gets_a_message(filled, model_folder, cli):
    assert "a size such as 20GB" in cli.error(
        "ingest", "--model", model_folder(), "--max-memory", "lots"
    )
