"""Scores on a GPU, against the slow scorers on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from agreebase.ingest.models.python_models import python_model
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring import transfers
from agreebase.ingest.scoring.registry import load_backend

from gpu.loading import load
from support import masked, slow, tiny
from support.causal import TASKS, assert_equals_slow
from support.diagnostics import refused
from support.slow_masked import SlowMasked
from support.tasks import PLAIN, Outcome, batch_of, with_variants

UNMASKED_TASKS = with_variants(TASKS, [PLAIN])


@pytest.mark.parametrize(
    "architecture", ["gpt2", "llama", "gpt_neox", "opt", "mistral", "gemma2", "mixtral"]
)
def test_a_causal_model_gives_the_scores_of_the_cpu(architecture, model_folder):
    backend = load(model_folder(architecture))
    assert backend.facts.device.startswith("cuda:0")
    assert backend.facts.abilities == load(model_folder(architecture), device="cpu").facts.abilities
    assert_equals_slow(backend, slow.Slow.load(model_folder(architecture)), TASKS)


@pytest.mark.parametrize(
    "architecture", ["bert", "distilbert", "albert", "modernbert", "deberta-v2"]
)
def test_a_masked_model_gives_the_scores_of_the_cpu(architecture, model_folder):
    folder = model_folder(architecture, "lowercase")
    backend = load(folder)
    assert backend.facts.abilities == load(folder, device="cpu").facts.abilities
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    reference = SlowMasked(tiny.model(architecture, len(tokenizer)), tokenizer)
    tasks = masked.TASKS if backend.facts.abilities.takes_masks else UNMASKED_TASKS
    masked.assert_equals_slow(backend, reference, tasks)


def test_an_ability_is_denied_with_the_error_that_its_check_met(model_folder):
    settings = load(model_folder("opt")).facts.settings
    assert "OPTDecoderLayer has no attribute `mlp`" in settings["why_not_skips_unread_rows"]


def test_padding_takes_no_row_past_the_models_context(tmp_path, monkeypatch):
    """OpenAI's first GPT takes no positions from us, and has a table of them."""
    monkeypatch.setitem(
        tiny.CONFIGS, "openai-gpt", tiny.CONFIGS["gpt2"] | {"max_position_embeddings": 60}
    )
    folder = tiny.save(tmp_path / "model", "openai-gpt")
    task = UNMASKED_TASKS[0]
    expected = slow.Slow.load(folder).score(task)
    assert Outcome(load(folder), [task]).logps[0, "none"] == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_batch_is_queued_without_waiting_for_the_gpu(dtype, model_folder):
    backend = load(model_folder())
    prepared = backend.prepare(batch_of(TASKS, [0, 3]))
    torch.cuda.set_sync_debug_mode("error")
    try:
        wait = backend.start(prepared, dtype)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(wait().scores) == sum(len(task.variants) for task in TASKS)


def test_pinned_memory_is_bounded_however_many_vectors_wait(stand_in, model_folder, monkeypatch):
    monkeypatch.setattr(transfers, "_N_BUFFERS", 3)
    monkeypatch.setattr(transfers, "_BUFFER_NUMBERS", 500)
    backend = load(model_folder())
    backend.engine.budget = replace(backend.engine.budget, max_pieces=128)
    prepared = backend.prepare(batch_of(TASKS, range(4)))
    waits = [backend.start(prepared, "float32") for _ in range(3)]
    results = [wait() for wait in waits]
    n_bytes_of_one = sum(vectors.nbytes for vectors in results[0].vectors.values())
    assert stand_in.machine.pinned.peak < n_bytes_of_one / 2
    for result in results[1:]:
        np.testing.assert_array_equal(result.vectors[3], results[0].vectors[3])
    assert_equals_slow(backend, slow.Slow.load(model_folder()), TASKS)


def precision_switches():
    backends = torch.backends
    switches = (backends, backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn)
    return [switch.fp32_precision for switch in switches]


@pytest.fixture(params=["the older switch", "the newer switch"])
def with_tf32(request):
    if request.param == "the older switch":
        torch.backends.cuda.matmul.allow_tf32 = True
        yield
        assert torch.backends.cuda.matmul.allow_tf32
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cuda.matmul.fp32_precision = "none"
    else:
        torch.backends.fp32_precision = "tf32"
        yield
        torch.backends.fp32_precision = "none"
        # It still follows the general switch.
        assert torch.backends.cuda.matmul.fp32_precision == "none"


@pytest.mark.usefixtures("with_tf32")
def test_float32_is_float32_whatever_the_caller_has_set_and_that_comes_back(stand_in, model_folder):
    before = precision_switches()
    with torch.autocast("cuda", torch.bfloat16):
        backend = load(model_folder(), "float32")
        Outcome(backend, TASKS)
    assert set(stand_in.machine.products) == {"float32"}
    assert precision_switches() == before
    torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")
    assert stand_in.machine.products["tf32"] == 1


def test_a_gpu_that_cannot_be_kept_from_tf32_is_refused(stand_in, model_folder, monkeypatch):
    monkeypatch.setattr(stand_in.tensors, "uses_tf32", lambda _device: True)
    with refused("forced-tf32"):
        load(model_folder())


@pytest.fixture
def asked_of_the_hub(monkeypatch):
    """The kernels that have been asked for. None is fetched."""
    from kernels._internals.layer import func, layer
    from transformers.integrations import hub_kernels

    asked = []

    def get_kernel(name, *_args, **_options):
        asked.append(name)
        raise FileNotFoundError(name)

    monkeypatch.setattr(hub_kernels, "get_kernel_hub", get_kernel)
    monkeypatch.setattr(func, "get_kernel", get_kernel)
    monkeypatch.setattr(layer, "get_kernel", get_kernel)
    return asked


@pytest.mark.parametrize("architecture", ["llama", "rwkv"])
def test_no_kernel_is_fetched_from_the_hub(architecture, asked_of_the_hub, tmp_path, monkeypatch):
    monkeypatch.setitem(tiny.CONFIGS, "rwkv", {"hidden_size": 32, "num_hidden_layers": 2})
    for check in ("is_ninja_available", "is_torch_cuda_available"):
        monkeypatch.setattr(f"transformers.models.rwkv.modeling_rwkv.{check}", lambda: True)
    folder = tiny.save(tmp_path / "model", architecture)
    asked_of_the_hub.clear()
    Outcome(load(folder), UNMASKED_TASKS)
    assert asked_of_the_hub == []


def test_a_users_model_runs_without_its_kernels_from_the_hub_and_keeps_them(model_folder):
    def refuse(*_args, **_options):
        raise RuntimeError("this kernel takes only one dtype")

    folder = model_folder()
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).to("cuda")
    rotary = model.model.layers[0].self_attn._kernel_funcs["rotary_pos_emb"]
    rotary.forward = refuse.__get__(rotary)
    model._use_kernels = True
    given = python_model(model, transformers.AutoTokenizer.from_pretrained(folder), None, [], None)
    assert_equals_slow(load_backend(given, "auto", Resources()), slow.Slow.load(folder), TASKS)
    with pytest.raises(RuntimeError, match="this kernel"):
        model(torch.tensor([[1, 2]], device="cuda"))
