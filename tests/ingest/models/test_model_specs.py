"""Revisions on the Hub, adapters, and fingerprints."""

import hashlib
import os
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

from agreebase.analyses import intervene
from agreebase.ingest import ingest
from agreebase.ingest.models.spec import ModelSpec

from support import slow, tiny
from support.causal import (
    TASKS,
    always_swap_kernels,
    assert_equals_slow,
    assert_rescoring_is_exact,
    load,
)
from support.own_models import save_adapter

OLD, NEW = "a" * 40, "b" * 40
PLAIN = {"layers": "none", "conditions": "none"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A Hub with two commits of lab/model. Its `branches` can be moved, and its `cache` emptied."""
    cache, branches = tmp_path / "hub", {"main": OLD, "step1": OLD, "step2": NEW}
    commits = {
        commit: tiny.save(tmp_path / commit, seed=seed) for seed, commit in enumerate((OLD, NEW))
    }

    def download(name, revision=None, **_):
        commit = branches.get(revision or "main", revision)
        if name != "lab/model" or commit not in commits:
            raise ValueError("404 Client Error.")
        return shutil.copytree(
            commits[commit], cache / "models--lab--model/snapshots" / commit, dirs_exist_ok=True
        )

    dates = {NEW: datetime(3000, 1, 1, tzinfo=UTC), OLD: datetime(2000, 1, 1, tzinfo=UTC)}
    log = [SimpleNamespace(commit_id=commit, created_at=date) for commit, date in dates.items()]
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_commits", lambda _: log)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    return SimpleNamespace(branches=branches, cache=cache)


def runs(warehouse):
    return warehouse.query(
        "select run, revision, count(*) from runs join scores using (run) group by all order by 1"
    ).rows()


def test_each_revision_is_a_run_that_records_its_commit(hub, filled, cli):
    for revision in ("step1", "step2"):
        cli(
            "ingest",
            "--model",
            "lab/model",
            "--revision",
            revision,
            "--layers",
            "none",
            "--conditions",
            "none",
        )
    assert runs(filled) == [("model@step1", OLD, 24), ("model@step2", NEW, 24)]
    assert "lab/model at step3" in cli.error(
        "ingest", "--model", "lab/model", "--revision", "step3"
    )
    assert "is on this machine" in cli.error("ingest", "--revision", "step1")


@pytest.mark.parametrize("naming", [{"model": "lab/model"}, {"run": "model"}])
@pytest.mark.parametrize("recorded", ["commit", "fingerprint, still cached", "fingerprint"])
def test_a_run_goes_on_at_its_commit_when_the_main_branch_has_moved(hub, filled, naming, recorded):
    ingest(filled, "lab/model", limit=10, **PLAIN)
    hub.branches["main"] = NEW
    if recorded != "commit":
        with filled.write() as connection:
            connection.execute("update runs set revision = null")
    if recorded != "fingerprint, still cached":
        shutil.rmtree(hub.cache)
    ingest(filled, **naming, **PLAIN)
    assert runs(filled) == [("model", OLD, 24)]
    assert ingest(filled, "lab/model", revision="main", **PLAIN).run != "model"


def test_a_file_is_hashed_again_only_when_it_has_changed(tmp_path, monkeypatch):
    folder, hashed, digest = tiny.save(tmp_path / "model"), [], hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda file, kind: hashed.append(file.name) or digest(file, kind)
    )
    first = ModelSpec("model").find().fingerprint
    hashed.clear()
    assert (ModelSpec("model").find().fingerprint, hashed) == (first, [])

    weights = folder / "model.safetensors"
    state = weights.stat()
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    os.utime(weights, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert ModelSpec("model").find().fingerprint != first
    assert hashed == [str(weights)]


def test_a_cache_that_cannot_be_written_stops_nothing(model_folder, monkeypatch):
    expected = ModelSpec(str(model_folder())).find().fingerprint
    Path("file").touch()
    monkeypatch.setenv("AGREEBASE_CACHE", "file/cache")
    assert ModelSpec(str(model_folder())).find().fingerprint == expected


def test_an_adapter_is_applied_however_it_is_named(filled):
    save_adapter()
    shutil.copytree("adapter", shutil.copytree("base", "both"), dirs_exist_ok=True)
    for run in ("base", "merged", "adapter", "both"):
        ingest(filled, run, run=run, **PLAIN)
    ingest(filled, "base", adapter="adapter", run="flag", limit=5, **PLAIN)
    ingest(filled, run="flag", **PLAIN)
    margins = dict(
        filled.query(
            "select run, list(margin order by item_id) from predictions group by run"
        ).rows()
    )
    assert margins["base"] != pytest.approx(margins["merged"], abs=0.1)
    for run in ("adapter", "both", "flag"):
        assert margins[run] == pytest.approx(margins["merged"], abs=1e-3)
    assert filled.query("select count(distinct fingerprint) from runs").item() == 3
    intervene(filled, "words", runs=["flag", "merged"], limit=3)
    effects = filled.query(
        "select list(effect order by item_id, intervention) from interventions group by run"
    )
    assert effects.item(0, 0).to_list() == pytest.approx(effects.item(1, 0).to_list(), abs=1e-3)


def test_an_adapter_on_16_bit_weights_is_not_rounded_into_them(monkeypatch):
    always_swap_kernels(monkeypatch)
    save_adapter(torch.bfloat16)
    assert_rescoring_is_exact(load("adapter", "bfloat16"), "merged")
    assert_equals_slow(load("adapter"), slow.Slow.load("merged"), TASKS)


def test_an_adapter_that_cannot_be_applied_is_refused(filled, model_folder, cli, monkeypatch):
    save_adapter()
    assert "is not an adapter" in cli.error("ingest", "--model", "base", "--adapter", "merged")
    assert "adapter of this model" in cli.error(
        "ingest", "--model", model_folder("gpt2"), "--adapter", "adapter"
    )
    assert "takes no adapter" in cli.error("ingest", "--model", "adapter", "--max-memory", "50kB")
    save_file(
        dict(list(load_file(weights := "adapter/adapter_model.safetensors").items())[1:]), weights
    )
    assert "does not fit" in cli.error("ingest", "--model", "adapter")
    monkeypatch.setitem(sys.modules, "peft", None)
    assert "pip install '.[lora]'" in cli.error("ingest", "--model", "adapter")
    assert filled.query("from runs").is_empty()
