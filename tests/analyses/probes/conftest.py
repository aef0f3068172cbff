import shutil

import numpy as np
import pytest
import torch

from agreebase import Warehouse
from agreebase.analyses import probe
from agreebase.analyses.probes import fitting, logistic
from agreebase.ingest import add, generate, ingest
from agreebase.store.folder import checksum

from support.warehouses import made_once

PLANTED = [3, 17, 20]


def plant(warehouse, layer, signal, width=32):
    """Overwrite a stored layer with noise, plus a signal: "number", "sentence" or None."""
    words = warehouse.query(
        "select path, sentence_id, region, value "
        "from activation_refs join item_tokens using (sentence_id, position) "
        "join (select sentence_id, value from items) using (sentence_id) "
        "where layer = ? order by path, row_index",
        [layer],
    )
    vectors = np.random.default_rng(layer).normal(size=(len(words), width))
    if signal == "number":
        sign = 2 * (words["value"] == "Plur").cast(int) - 1
        vectors[:, PLANTED] += 1.1 * ((words["region"] == "context") * sign).to_numpy()[:, None]
    if signal == "sentence":
        vectors += 30 * np.random.default_rng(9).normal(size=(2000, width))[words["sentence_id"]]
    for (path,), rows in words.with_row_index().group_by("path"):
        file = warehouse.path.parent / path
        np.save(file, vectors[rows["index"]].astype(np.float16))
        with warehouse.write() as connection:
            connection.execute(
                "update activation_files set sha256 = ? where path = ?", [checksum(file), path]
            )


@pytest.fixture
def planted_dimensions():
    return PLANTED


@pytest.fixture
def plant_vectors():
    return plant


@pytest.fixture
def probed(tmp_path_factory, tmp_path, model_folder):
    """A copy of a study of 1,000 items, with the usual probes at layer 1.

    Layer 0 is noise, layer 1 has the number in three dimensions of the context, and layer 2 has
    each sentence's identity.
    """

    def make(folder):
        warehouse = Warehouse(folder / "agreebase.duckdb", create=True)
        add(warehouse, generate(folder / "planted.conllu", 1000))
        ingest(warehouse, model_folder(), conditions="none", layers="0,1,2")
        for layer, signal in enumerate([None, "number", "sentence"]):
            plant(warehouse, layer, signal)
        probe(warehouse, layer=1)

    shutil.copytree(made_once(tmp_path_factory, "probed", make), tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")


@pytest.fixture
def unprobed(tmp_path_factory, tmp_path, model_folder):
    """A copy of a study of 24 items, with its last layer stored."""

    def make(folder):
        warehouse = Warehouse(folder / "agreebase.duckdb", create=True)
        add(warehouse, generate(folder / "small.conllu", 24))
        ingest(warehouse, model_folder(), conditions="none", layers="last")

    shutil.copytree(made_once(tmp_path_factory, "unprobed", make), tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")


@pytest.fixture
def tensors_for_a_gpu(monkeypatch):
    """torch's CPU stands in for a GPU. Like a GPU's, its tensors refuse to become arrays."""
    monkeypatch.setattr(logistic, "WORTH_A_GPU", 0)
    monkeypatch.setattr(fitting, "WORTH_A_GPU", 0)
    monkeypatch.setattr(
        torch.Tensor, "__array__", lambda *_, **__: pytest.fail("a tensor left its device")
    )
    return torch.device("cpu")
