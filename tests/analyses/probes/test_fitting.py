"""Memory sets how many cells are probed at once, and never the size of a sample."""

import re
import tracemalloc

import numpy as np
import polars as pl
import pytest

from agreebase.analyses import probe
from agreebase.analyses.probes import fitting
from agreebase.ingest.machine import available_memory
from agreebase.store.activations import read_vectors, write_layer

from support.diagnostics import refused


def set_width(warehouse, width):
    with warehouse.write() as connection:
        connection.execute("update runs set width = ?", [width])


@pytest.mark.thorough
def test_too_little_memory_is_told_before_any_fit_with_the_largest_limit_that_fits(
    probed, monkeypatch
):
    monkeypatch.setattr(fitting, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(fitting, "available_memory", lambda: 301 * 2**20)
    # The custom probe comes first, and would fit.
    asked = {"analyses": ["custom", "sparse"], "where": "item_id <= 5", "layer": 0}
    before = probed.query("from probe_analyses")
    with refused("out-of-memory") as raised:
        probe(probed, **asked)
    limit = int(re.search(r"to (\d+);", str(raised.value))[1])
    with refused("out-of-memory"):
        probe(probed, **asked, max_words=limit + 100)
    assert probed.query("from probe_analyses").equals(before)
    assert len(probe(probed, **asked, max_words=limit)) == 2


@pytest.mark.parametrize(
    "options", [{"analyses": "custom", "label": "value"}, {"analyses": "sparse"}]
)
def test_the_estimate_of_a_cells_memory_is_near_what_it_takes_and_not_below(
    probed, plant_vectors, monkeypatch, options
):
    width = 128
    plant_vectors(probed, 0, "number", width)
    set_width(probed, width)
    probe_sample = fitting._probe_sample
    shares = []

    def measured(setting, sample, seeds):
        tracemalloc.start()
        result = probe_sample(setting, sample, seeds[:1])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        n_words = len(sample.cell.words)
        shares.append(peak / fitting.bytes_to_fit(n_words, 2, width, is_sparse=sample.is_sparse))
        return result

    monkeypatch.setattr(fitting, "_probe_sample", measured)
    probe(probed, layer=0, max_words=3000, **options)
    (share,) = shares
    assert 0.25 < share <= 1


@pytest.mark.thorough
def test_a_wide_model_is_probed_on_the_words_of_a_narrow_one(probed, plant_vectors):
    plant_vectors(probed, 0, "number", width=4096)
    for layer, width in ((1, 32), (0, 4096)):
        set_width(probed, width)
        probe(probed, "custom", layer=layer, where="true", max_words=15_000)
    sizes = probed.query(
        "select distinct seed, n_train from probe_scores where analysis = 'custom'"
    )
    assert len(sizes) == 3
    assert sizes["n_train"].min() > 11_000


@pytest.mark.parametrize(
    ("line", "top", "limit_file", "no_limit", "used"),
    [
        ("0::", "", "memory.max", "max", "anon"),
        ("4:memory:", "memory", "memory.limit_in_bytes", str(2**63 - 4096), "total_rss"),
    ],
)
def test_a_jobs_memory_limit_counts_and_its_cached_files_do_not(
    tmp_path, line, top, limit_file, no_limit, used
):
    assert available_memory(tmp_path) > 10**6
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:cpu:/\n{line}/job/step\n")
    for group, limit in (("job", "5000"), ("job/step", no_limit)):
        folder = tmp_path / "sys/fs/cgroup" / top / group
        folder.mkdir(parents=True)
        (folder / limit_file).write_text(f"{limit}\n")
        (folder / "memory.stat").write_text(f"file 3000\n{used} 1000\n")
    assert available_memory(tmp_path) == 4000


def test_every_finite_float16_is_read_back_exactly(warehouse):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    stored = halves[np.isfinite(halves)].reshape(-1, 64).astype(np.float32)
    file = write_layer(warehouse.store.folder("halves"), 0, stored)
    rows = np.random.default_rng(0).permutation(len(stored))
    references = {
        "path": [warehouse.store.reference(file)],
        "wanted": [list(range(len(rows)))],
        "row_index": [rows.tolist()],
    }
    found = read_vectors(warehouse.store, pl.DataFrame(references), *stored.shape)
    assert found.tobytes() == stored[rows].tobytes()
