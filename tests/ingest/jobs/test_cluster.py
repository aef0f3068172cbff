"""Ray, on two real nodes of this machine."""

import os
import shutil
import signal
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from agreebase import Warehouse
from agreebase.analyses import inspect, intervene
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.progress import Progress

from support.own_models import save_adapter
from support.warehouses import assert_same

pytestmark = pytest.mark.slow

ray = pytest.importorskip("ray", reason="the extra `cluster` is not installed")


@pytest.fixture(autouse=True)
def _private(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # As on a laptop: nodes stay on the loopback address, and no outside one is looked up.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)


def ingested(folder, model, n_items=100, **options):
    Path(folder).mkdir()
    warehouse = Warehouse(Path(folder, "agreebase.duckdb"), create=True)
    add(warehouse, generate("a.conllu", n_items))
    ingest(warehouse, model, layers="0,last", shard_size=10, **options)
    return folder


class Saboteur(Progress):
    """Once scoring is under way, takes the model's folder away and kills a worker."""

    def __init__(self, model):
        self.model = model
        self.n_done = 0
        self.nodes = set()

    @contextmanager
    def task(self, label, total, unit):
        yield self.advance if unit == "items" else lambda _: None

    def advance(self, n):
        self.n_done += n
        if self.n_done == 50:
            shutil.rmtree(self.model)
            actors = [
                actor for actor in ray._private.state.actors().values() if actor["State"] == "ALIVE"
            ]
            self.nodes = {actor["Address"]["NodeID"] for actor in actors}
            os.kill(actors[0]["Pid"], signal.SIGKILL)


@pytest.fixture
def two_nodes():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        yield cluster.address
    finally:
        cluster.shutdown()


def test_two_nodes_give_the_results_of_one_process_though_a_worker_is_killed(
    model_folder, two_nodes
):
    model = shutil.copytree(model_folder(), Path("llama"))
    alone = ingested("alone", model)
    saboteur = Saboteur(model)
    together = ingested("together", model, cluster=two_nodes, progress=saboteur)
    assert len(saboteur.nodes) == 2
    assert_same(alone, together)


@pytest.mark.thorough
def test_a_masked_model_gives_on_ray_what_it_does_alone(filled, model_folder, two_nodes):
    options = {
        "context": "prefix",
        "pll": "original",
        "leading_space": True,
        "surprisal": True,
        "limit": 6,
        "layers": "last",
        "shard_size": 3,
    }
    ingest(filled, model_folder("bert"), run="alone", **options)
    ingest(filled, model_folder("bert"), run="together", cluster=two_nodes, workers=1, **options)
    for query in (
        "target_margin from predictions group by item_id, condition",
        "surprisal from word_scores group by sentence_id, item_id, position",
    ):
        column, rest = query.split(maxsplit=1)
        gaps = filled.query(f"select count(*), round(max({column}) - min({column}), 3) {rest}")
        assert set(gaps.rows()) == {(2, 0)}


@pytest.mark.thorough
def test_workers_go_to_each_machine_in_turn(model_folder, two_nodes):
    from agreebase.ingest.jobs.cluster import RayWorkers

    with closing(
        RayWorkers(ModelSpec(str(model_folder())).find(), "auto", Resources("cpu"), 8, two_nodes)
    ) as workers:
        asked = [
            actor.__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id())
            for actor in workers._actors
        ]
        assert ray.get(asked) == [node["NodeID"] for node in ray.nodes()] * 4


@pytest.mark.thorough
def test_workers_on_one_machine_get_the_adapter_and_score_close_margins_again():
    save_adapter()
    folders = [
        ingested("alone", "merged", 300),
        ingested("together", "adapter", 300, workers=2, dtype="bfloat16"),
    ]
    query = "select margin from predictions order by item_id, condition"
    exact, fast = (
        Warehouse(Path(folder, "agreebase.duckdb")).query(query)["margin"] for folder in folders
    )
    assert ((exact > 0) == (fast > 0)).all()
    assert 0 < ((exact - fast).abs() < 1e-4).mean() < 1


@pytest.mark.thorough
def test_ray_patches_and_fits_directions_as_one_process_does(model_folder, two_nodes):
    found = []
    for name, options in (("alone", {}), ("together", {"cluster": two_nodes})):
        warehouse = Warehouse(Path(ingested(name, model_folder(), 60), "agreebase.duckdb"))
        intervene(warehouse, ["patch", "direction"], limit=6, **options)
        found.append(
            warehouse.query("select margin from interventions order by item_id, intervention")[
                "margin"
            ]
        )
    assert found[0].to_list() == pytest.approx(found[1].to_list(), abs=0.01)


@pytest.mark.thorough
def test_ray_inspects_as_one_process_does(model_folder, two_nodes):
    found = []
    for name, options in (("alone", {}), ("together", {"cluster": two_nodes, "workers": 1})):
        warehouse = Warehouse(Path(ingested(name, model_folder(), 12), "agreebase.duckdb"))
        inspect(warehouse, ["attention", "lens"], shard_size=3, **options)
        weights = warehouse.query("from attention order by all")["weight"]
        found.append([*weights, *warehouse.query("from lens order by all")["margin"]])
    assert found[0]
    assert found[0] == pytest.approx(found[1], abs=1e-3)


@pytest.mark.thorough
def test_ray_ranks_and_patches_heads_as_one_process_does(model_folder, two_nodes):
    found = []
    for name, options in (("alone", {}), ("together", {"cluster": two_nodes, "shard_size": 4})):
        warehouse = Warehouse(Path(ingested(name, model_folder(), 16), "agreebase.duckdb"))
        where = "role = 'auxiliary'"
        intervene(warehouse, "patch", component="head", where=where, limit=3, **options)
        rows = warehouse.query("select margin from interventions order by item_id, intervention")
        found.append([*rows["margin"], *warehouse.query("attributions")["estimate"]])
    assert found[0] == pytest.approx(found[1], abs=1e-3)


def test_a_worker_cannot_be_told_which_gpu_to_take(filled, model_folder, cli):
    code = cli.refusal("ingest", "--model", model_folder(), "--workers", 2, "--device", "cuda:1")
    assert code == "numbered-gpu-on-ray"


@pytest.mark.parametrize(("kind", "expected"), [("T4", 2), ("M60", 2), ("M2", 0), ("M3 Max", 0)])
def test_a_macs_gpu_is_not_counted_as_one_for_cuda(kind, expected):
    from agreebase.ingest.jobs.cluster import count_cuda_gpus

    assert (
        count_cuda_gpus({"Resources": {"CPU": 8, "GPU": 2, f"accelerator_type:{kind}": 1}})
        == expected
    )
