"""Finding a model's files: revisions on the Hub, and fingerprints."""

import hashlib
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import huggingface_hub
import pytest

from agreebase.ingest import ingest
from agreebase.ingest.models.hub import cached_revisions
from agreebase.ingest.models.spec import ModelSpec

from support import tiny
from support.diagnostics import refused

OLD = "a" * 40
NEW = "b" * 40
PLAIN = {"layers": "none", "conditions": "none"}


@pytest.fixture(scope="module")
def commits(tmp_path_factory):
    """The folder of each commit of lab/model."""
    folder = tmp_path_factory.mktemp("commits")
    return {OLD: tiny.save(folder / OLD, seed=0), NEW: tiny.save(folder / NEW, seed=1)}


@pytest.fixture
def hub(commits, tmp_path, monkeypatch):
    """A Hub with two commits of lab/model. Its `branches` can be moved, and its `cache` emptied."""
    cache = tmp_path / "hub"
    branches = {"main": OLD, "step1": OLD, "step2": NEW}

    def download(name, revision=None, **_):
        commit = branches.get(revision or "main", revision)
        if name != "lab/model" or commit not in commits:
            raise ValueError("404 Client Error.")
        snapshot = cache / "models--lab--model/snapshots" / commit
        return shutil.copytree(commits[commit], snapshot, dirs_exist_ok=True)

    log = [
        SimpleNamespace(commit_id=NEW, created_at=datetime(3000, 1, 1, tzinfo=UTC)),
        SimpleNamespace(commit_id=OLD, created_at=datetime(2000, 1, 1, tzinfo=UTC)),
    ]
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_commits", lambda _: log)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    return SimpleNamespace(branches=branches, cache=cache)


def runs(warehouse):
    """Return each run's name, its commit and its number of scores."""
    return warehouse.query(
        "select run, revision, count(*) from runs join scores using (run) group by all order by 1"
    ).rows()


@pytest.mark.slow
def test_each_revision_is_a_run_that_records_its_commit(hub, filled, cli):
    command = ["ingest", "--model", "lab/model", "--layers", "none", "--conditions", "none"]
    for revision in ("step1", "step2"):
        cli(*command, "--revision", revision)
    assert runs(filled) == [("model@step1", OLD, 24), ("model@step2", NEW, 24)]
    with refused("model-not-found") as raised:
        ingest(filled, "lab/model", revision="step3")
    assert "lab/model at step3" in str(raised.value)
    assert cli.refusal("ingest", "--revision", "step1") == "revision-of-local-model"


@pytest.mark.parametrize("naming", [{"model": "lab/model"}, {"run": "model"}], ids=str)
@pytest.mark.parametrize("recorded", ["commit", "fingerprint, still cached", "fingerprint"])
@pytest.mark.slow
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
    assert ingest(filled, "lab/model", revision="main", limit=1, **PLAIN).run != "model"


def test_the_commits_on_this_machine_are_found_without_the_hub(hub):
    assert not list(cached_revisions("lab/model"))
    downloaded = [ModelSpec("lab/model", step).find().model for step in ("step1", "step2")]
    assert list(cached_revisions("lab/model")) == downloaded
    assert not list(cached_revisions("lab/other"))


def test_a_gated_model_is_refused(hub, monkeypatch):
    refusal = huggingface_hub.errors.GatedRepoError("403", response=mock.MagicMock())
    monkeypatch.setattr(huggingface_hub, "snapshot_download", mock.Mock(side_effect=refusal))
    with refused("gated-model"):
        ModelSpec("lab/gated").find()


@pytest.mark.parametrize(
    ("settings", "suffix"),
    [
        ({"dtype": "float32", "context": "sentence", "pll": "word-l2r"}, ""),
        ({"dtype": "bfloat16", "context": "prefix", "pll": "none"}, "-prefix-no-pll-bfloat16"),
        ({"pll": "original"}, "-original"),
    ],
)
def test_a_runs_name_ends_with_the_settings_that_are_not_the_default(settings, suffix):
    assert ModelSpec("model", **settings).suffix == suffix


def fingerprint(folder):
    return ModelSpec(str(folder)).find().fingerprint


def test_a_file_is_hashed_again_only_when_it_has_changed(tmp_path, monkeypatch):
    folder = tiny.save(tmp_path / "model")
    first = fingerprint(folder)
    file_digest = mock.Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", file_digest)
    assert fingerprint(folder) == first
    file_digest.assert_not_called()

    weights = folder / "model.safetensors"
    state = weights.stat()
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    os.utime(weights, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert fingerprint(folder) != first
    assert [call.args[0].name for call in file_digest.call_args_list] == [str(weights)]


def test_a_cache_that_cannot_be_written_stops_nothing(model_folder, monkeypatch):
    expected = fingerprint(model_folder())
    Path("file").touch()
    monkeypatch.setenv("AGREEBASE_CACHE", "file/cache")
    assert fingerprint(model_folder()) == expected
