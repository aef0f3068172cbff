"""Damaged activations are found, never used, and made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from agreebase import Warehouse
from agreebase.ingest import add, generate
from agreebase.integrity import check

from support.diagnostics import refused
from support.storage import contents

LAYERS = (0, 1, 3)


@pytest.mark.slow
def test_check_finds_damage_and_ingest_mends_it(scored, cli):
    words = scored.query("select sentence_id, position from tokens")
    before = [scored.activations(words, layer=layer) for layer in LAYERS]
    assert "All 6" in cli("check").stdout
    paths = scored.query("select path from activation_files order by shard_id, layer")["path"]
    missing, truncated, altered = map(Path, paths[:3])
    missing.unlink()
    truncated.write_bytes(truncated.read_bytes()[:-2])
    altered.write_bytes(altered.read_bytes()[:-2] + b"\x01\x02")
    assert check(scored)["problem"].to_list() == ["missing", "truncated", "altered"]
    assert "truncated" in cli("check", fails=True).stdout

    cli("ingest", "--run", "llama", "--layers", "none", "--conditions", "none")
    assert check(scored).is_empty()
    after = [scored.activations(words, layer=layer) for layer in LAYERS]
    # Other batches round otherwise, and the arrays are in float16.
    np.testing.assert_allclose(after, before, rtol=2e-3, atol=1e-3)
    assert len(list(scored.store.root.rglob("*.npy"))) == 6


def test_nothing_is_computed_from_a_damaged_file_and_the_remedy_only_mends_it(studied, cli):
    add(studied, generate("unscored.conllu", 3, seed=1))
    word = "select 3 as sentence_id, 2 as position"
    studied.activations(word, layer=2)  # Its checksum is now remembered.
    for path in studied.query("select path from activation_files where layer = 2")["path"]:
        np.save(path, np.load(path)[::-1])
    before = contents(studied, without=["activation_refs"])
    with refused("damaged-activations"):
        studied.activations(word, layer=2)
    assert cli.refusal("probe", "regions", "--layer", 2) == "damaged-activations"
    assert cli.refusal("intervene", "erase") == "damaged-activations"

    shutil.move("agreebase.duckdb", "my study.duckdb")
    shutil.move("agreebase.store", "my study.store")
    cli.follow(cli("check", "--db", "my study.duckdb", fails=True), "damaged-activations")
    mended = Warehouse("my study.duckdb")
    assert check(mended).is_empty()
    assert contents(mended, without=["activation_refs"]) == before
