"""`probe` with its defaults, on random vectors with a planted signal.

It runs on Linux only.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
from scale import watched

from agreebase.store.folder import checksum

ROOT = Path(__file__).parents[1]
DATABASE = "agreebase.duckdb"
N_PLANTED = 8
SIGNAL = {"prefix": 0.05, "context": 0.6, "target": 0.8, "suffix": 0.2}
"""In deviations of the noise, in each dimension. The best accuracies are 56%, 96%, 99% and 71%."""


def agreebase(folder, *words):
    return watched([sys.executable, "-m", "agreebase.cli", *map(str, words)], folder)


def scored_items(folder, n_items, n_layers):
    """A warehouse of generated items, with the narrow vectors of a random model."""
    from measures import random_llama
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(ROOT / "ingest/models/french-small")
    for part in (tokenizer, random_llama(len(tokenizer), 8, 8, max(1, n_layers - 1), 1)):
        part.save_pretrained(folder / "random")
    layers = ",".join(map(str, range(n_layers)))
    agreebase(folder, "generate", "-o", "items.conllu", "--items", n_items)
    agreebase(folder, "add", "items.conllu")
    agreebase(folder, "ingest", "--model", "random", "--conditions", "none", "--layers", layers)


def plant(folder, width):
    """Replace each stored vector by noise of this width, with the value in a few dimensions."""
    with duckdb.connect(folder / DATABASE) as connection:
        files = connection.sql(
            "select path, shard_id from activation_files order by layer, shard_id"
        ).fetchall()
        connection.execute(
            "create temp table words as select shard_id, row_index, region, value "
            "from activation_rows join item_tokens using (sentence_id, position) "
            "join items on items.item_id = item_tokens.item_id"
        )
        for seed, (path, shard) in enumerate(files):
            words = connection.sql(f"from words where shard_id = {shard}").pl()
            sign = 2 * (words["value"] == "Plur").cast(int) - 1
            signal = words["region"].replace_strict(SIGNAL, default=0) * sign
            file = folder / path
            n_rows = len(np.load(file, mmap_mode="r"))
            vectors = np.random.default_rng(seed).standard_normal((n_rows, width), np.float32)
            vectors[words["row_index"], :N_PLANTED] += signal.to_numpy()[:, None]
            np.save(file, vectors.astype(np.float16))
            connection.execute(
                "update activation_files set n_bytes = ?, sha256 = ? where path = ?",
                [file.stat().st_size, checksum(file), path],
            )
        connection.execute("update runs set width = ?", [width])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=68_000)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument(
        "--layers",
        type=int,
        default=5,
        help="How many are stored. `ingest` stores five by default.",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        scored_items(folder, arguments.items, arguments.layers)
        plant(folder, arguments.width)
        usage = agreebase(folder, "probe")
        with duckdb.connect(folder / DATABASE, read_only=True) as connection:
            [(n_probes,)] = connection.sql(
                "select count(distinct probe_id) from probe_scores"
            ).fetchall()
            print(f"{n_probes:,} probes: {usage}; load {os.getloadavg()[1]:.1f}")
            print(connection.sql("select layer, region, accuracy from probes_by_region"))


if __name__ == "__main__":
    main()
