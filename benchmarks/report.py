"""Time and size of a report of ten runs on ten datasets.

Nine of the runs are french-small's scores with noise added.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from scale import watched

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest


def fill(folder, n_items):
    warehouse = Warehouse(folder / "agreebase.duckdb", create=True)
    for seed in range(10):
        add(warehouse, generate(folder / f"dataset-{seed}.conllu", n_items, seed=seed))
    ingest(warehouse, layers="none")
    with warehouse.write() as connection:
        for noise in range(1, 10):
            copy_run(connection, f"noise-{noise}", noise)


def copy_run(connection, name, noise):
    changes = {
        "runs": "$name as run, $name as family",
        "agreebase_run_details": "$name as run",
        "scores": f"$name as run, logp_correct - {noise} * random() as logp_correct",
        "agreebase_skips": "$name as run",
        "agreebase_skip_ranges": "$name as run",
    }
    for table, replaced in changes.items():
        connection.execute(
            f"insert into {table} select * replace ({replaced}) from {table} "
            "where run = 'french-small'",
            {"name": name},
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=300, help="In each dataset.")
    parser.add_argument(
        "--keep", type=Path, help="A folder in which to leave the warehouse, or find it again."
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(arguments.keep or name).resolve()
        if not (folder / "agreebase.duckdb").exists():
            folder.mkdir(parents=True, exist_ok=True)
            fill(folder, arguments.items)
        print(watched([sys.executable, "-m", "agreebase.cli", "report"], folder))
        print(f"The report is {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")
