"""`probe` with its defaults, beside the last release, on random vectors with a planted signal.

It runs on Linux only.
"""

import argparse
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
from scale import watched

from agreebase.store.folder import checksum

ROOT = Path(__file__).parents[1]
SOURCES = runpy.run_path(ROOT / "scripts/sources.py")
RELEASE = SOURCES["RELEASES"][max(SOURCES["RELEASES"])]
DATABASE = "agreebase.duckdb"
N_PLANTED = 8
SIGNAL = {"prefix": 0.05, "context": 0.6, "target": 0.8, "suffix": 0.2}
"""In deviations of the noise, in each dimension. The best accuracies are 56%, 96%, 99% and 71%."""


def agreebase(code, folder, *words):
    return watched(
        [sys.executable, "-m", "agreebase.cli", *map(str, words)], folder, PYTHONPATH=str(code)
    )


def scored_items(code, folder, n_items, n_layers):
    """A warehouse of generated items, with the narrow vectors of a random model."""
    from measures import random_llama
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(ROOT / "ingest/models/french-small")
    for part in (tokenizer, random_llama(len(tokenizer), 8, 8, max(1, n_layers - 1), 1)):
        part.save_pretrained(folder / "random")
    layers = ",".join(map(str, range(n_layers)))
    agreebase(code, folder, "generate", "-o", "items.conllu", "--items", n_items)
    agreebase(code, folder, "add", "items.conllu")
    agreebase(
        code, folder, "ingest", "--model", "random", "--conditions", "none", "--layers", layers
    )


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


def probed(code, source, folder):
    """Probe a copy of the warehouse that shares its arrays. Return its cost and the accuracies."""
    shutil.copytree(
        source,
        folder,
        copy_function=lambda a, b: (os.link if a.endswith(".npy") else shutil.copy)(a, b),
    )
    agreebase(code, folder, "status")  # Migrating is no part of probing.
    usage = agreebase(code, folder, "probe")
    with duckdb.connect(folder / DATABASE, read_only=True) as connection:
        return usage, connection.sql("from probe_scores where subset = 'all'").pl()


def compare(old, new):
    both = old.join(new, on="probe_id", how="full")
    if not both["n_train"].eq_missing(both["n_train_right"]).all():
        print(
            f"The release trained on at most {old['n_train'].max():,} words, "
            f"and today's on {new['n_train'].max():,}."
        )
        return
    for name in ("accuracy", "control_accuracy"):
        gaps = 100 * (both[name] - both[f"{name}_right"]).abs()
        print(
            f"{name}: {len(both):,} probes, {gaps.mean():.3f} points apart on average "
            f"and {gaps.max():.2f} at most"
        )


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
    parser.add_argument("--alone", action="store_true", help="Leave out the release.")
    parser.add_argument(
        "--warehouse", type=Path, help="A folder in which to keep the warehouse, or that has it."
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(
        dir=arguments.warehouse and arguments.warehouse.parent
    ) as name:
        folder = Path(name).resolve()
        sides = {
            RELEASE: SOURCES["check_out"](RELEASE, folder / "release"),
            "now": SOURCES["lay_out"](folder / "now"),
        }
        source = arguments.warehouse or folder / "warehouse"
        if not source.exists():
            source.mkdir()
            scored_items(sides[RELEASE], source, arguments.items, arguments.layers)
            plant(source, arguments.width)
        usages = {}
        scores = {}
        for side in ["now"] if arguments.alone else sides:
            usages[side], scores[side] = probed(sides[side], source, folder / f"probed by {side}")
            print(f"{side:<8} {usages[side]}; load {os.getloadavg()[1]:.1f}", flush=True)
    if not arguments.alone:
        old, new = usages.values()
        print(
            f"{old.seconds / new.seconds:.1f}x by the clock, "
            f"{old.cpu_seconds / new.cpu_seconds:.1f}x in CPU time"
        )
        compare(*scores.values())


if __name__ == "__main__":
    main()
