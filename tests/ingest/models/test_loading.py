"""Loading models that do not fit in memory, that have an adapter, or that need a package."""

import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import accelerate
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from agreebase.analyses import intervene
from agreebase.ingest import ingest
from agreebase.ingest.models import loading
from agreebase.ingest.models.architecture import Architecture

from support import slow, tiny
from support.causal import (
    TASKS,
    always_swap_kernels,
    assert_equals_slow,
    assert_rescoring_is_exact,
    load,
)
from support.diagnostics import codes, refused
from support.own_models import save_adapter

PLAIN = {"layers": "none", "conditions": "none"}


def most_of(folder):
    """Return two thirds of the bytes of a model's weights."""
    return (folder / "model.safetensors").stat().st_size * 2 // 3


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mixtral"])
@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16], ids=str)
def test_a_model_partly_on_disk_gives_the_same_scores(architecture, saved):
    folder = tiny.save(Path("model"), architecture, dtype=saved)
    reference = slow.Slow.load(folder)
    assert_equals_slow(load(folder, max_memory=1), reference, TASKS[:1])
    backend = load(folder, max_memory=most_of(folder))
    assert codes(backend.facts.notes) == ["model-spread"]
    assert "cpu, disk" in backend.facts.notes[0]
    assert backend.facts.abilities == load(folder).facts.abilities
    assert_equals_slow(backend, reference, TASKS[:2])
    if saved == torch.bfloat16:
        backend = load(folder, "bfloat16", max_memory=most_of(folder))
        assert_rescoring_is_exact(backend, folder, TASKS[:2])


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("saved", [torch.float32, torch.bfloat16], ids=str)
def test_blocks_that_wait_in_the_hosts_memory_give_the_same_scores(
    architecture, saved, monkeypatch
):
    """As beside a GPU, each block's weights are fetched for each pass."""
    folder = tiny.save(Path("model"), architecture, dtype=saved)
    load_network = loading._load_network

    def offloaded(*arguments):
        network = load_network(*arguments)
        for block in Architecture(network).blocks[1:]:
            accelerate.cpu_offload(block, torch.device("cpu"))
        return network

    monkeypatch.setattr(loading, "_load_network", offloaded)
    backend = load(folder, "bfloat16")
    assert all(weight.is_meta for weight in backend.engine.architecture.blocks[1].parameters())
    assert_rescoring_is_exact(backend, folder, TASKS[:2])


@pytest.mark.slow
def test_float32_weights_are_rounded_only_for_lack_of_room_and_the_user_is_told(
    filled, model_folder, cli
):
    command = ["ingest", "--model", model_folder(), "--dtype", "bfloat16", "--device", "cpu"]
    command += ["--layers", "none", "--conditions", "none"]
    size = f"{most_of(model_folder()) // 1000}kB"
    assert "weights-rounded" in cli(*command, "--run", "cramped", "--max-memory", size).codes
    assert "weights-rounded" not in cli(*command, "--run", "roomy").codes
    held = filled.query("select run, settings['weights'] from runs order by run").rows()
    assert held == [("cramped", "bfloat16"), ("roomy", "float32")]


def test_a_limit_that_is_no_size_is_refused(filled, model_folder, cli):
    assert cli.refusal("ingest", "--model", model_folder(), "--max-memory", "lots") == "bad-size"


@pytest.mark.slow
def test_an_adapter_is_applied_however_it_is_named(filled):
    save_adapter()
    shutil.copytree("base", "both")
    shutil.copytree("adapter", "both", dirs_exist_ok=True)
    for run in ("base", "merged", "adapter", "both"):
        ingest(filled, run, run=run, **PLAIN)
    ingest(filled, "base", adapter="adapter", run="option", limit=5, **PLAIN)
    ingest(filled, run="option", **PLAIN)
    by_run = "select run, list(margin order by item_id) from predictions group by run"
    margins = dict(filled.query(by_run).rows())
    assert margins["base"] != pytest.approx(margins["merged"], abs=0.1)
    for run in ("adapter", "both", "option"):
        assert margins[run] == pytest.approx(margins["merged"], abs=1e-3)
    assert filled.query("select count(distinct fingerprint) from runs").item() == 3

    intervene(filled, "words", runs=["option", "merged"], limit=3)
    by_run = "select run, list(effect order by item_id, intervention) from interventions group by 1"
    effects = dict(filled.query(by_run).rows())
    assert effects["option"] == pytest.approx(effects["merged"], abs=1e-3)


def test_an_adapter_on_16_bit_weights_is_not_rounded_into_them(monkeypatch):
    always_swap_kernels(monkeypatch)
    save_adapter(torch.bfloat16)
    assert_rescoring_is_exact(load("adapter", "bfloat16"), "merged", TASKS[:2])
    assert_equals_slow(load("adapter"), slow.Slow.load("merged"), TASKS[:2])


def test_an_adapter_that_cannot_be_applied_is_refused(filled, model_folder, monkeypatch):
    save_adapter()
    with refused("not-an-adapter"):
        ingest(filled, "base", adapter="merged")
    with refused("unreadable-model"):
        ingest(filled, model_folder("gpt2"), adapter="adapter")
    with refused("adapter-on-offloaded-model"):
        ingest(filled, "adapter", max_memory="50kB")

    weights = load_file("adapter/adapter_model.safetensors")
    weights.popitem()
    save_file(weights, "adapter/adapter_model.safetensors")
    with refused("adapter-of-another-model"):
        ingest(filled, "adapter")

    monkeypatch.setitem(sys.modules, "peft", None)
    with refused("missing-package") as raised:
        ingest(filled, "adapter")
    assert "pip install '.[lora]'" in str(raised.value)
    assert filled.query("from runs").is_empty()


def test_a_model_that_needs_another_package_names_it(model_folder, monkeypatch):
    path = shutil.copytree(model_folder(), Path("mine")) / "config.json"
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | {"quantization_config": {"quant_method": "hqq"}}))
    monkeypatch.setitem(sys.modules, "hqq", None)
    with refused("missing-package") as raised:
        load("mine")
    assert "hqq" in str(raised.value).lower()

    fails = mock.Mock(side_effect=ModuleNotFoundError(name="tiktoken.load"))
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", fails)
    with refused("missing-package") as raised:
        load(model_folder())
    assert "pip install tiktoken" in str(raised.value)
