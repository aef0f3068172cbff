"""Time and peak memory of each command, on generated corpora with french-small. Linux only."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

WHOLE = [["ingest"], ["probe"], ["slice", "--by", "n_attractors,value"], ["report"]]
SCORES_ONLY = [["ingest", "--layers", "none", "--conditions", "none"], ["slice", "--by", "n_attractors,value"]]


def resident(pid):
    """Bytes resident for a process and all its descendants."""
    with suppress(OSError):
        children = [
            child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
        return 4096 * int(Path(f"/proc/{pid}/statm").read_text().split()[1]) + sum(map(resident, children))
    return 0


def measure(words, folder):
    start, peak = time.perf_counter(), 0
    with (folder / "log").open("w") as log:
        job = subprocess.Popen([sys.executable, "-m", "agreebase.cli", *words], cwd=folder, stdout=log, stderr=log)
        while job.poll() is None:
            peak = max(peak, resident(job.pid))
            time.sleep(0.05)
    if job.returncode:
        raise SystemExit((folder / "log").read_text())
    print(f"  {words[0]:<9} {time.perf_counter() - start:7.1f} s {peak / 1e9:5.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[7_000, 70_000, 700_000])
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the warehouses.")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        print(f"{size:,} items")
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(arguments.keep or name, str(size))).mkdir(parents=True)
            start = [["generate", "-o", "corpus.conllu", "--items", str(size)], ["add", "corpus.conllu"]]
            for words in start + (WHOLE if size <= 100_000 else SCORES_ONLY):
                measure([*words, "--db", "scale.duckdb"], folder)
            if (report := folder / "report.html").exists():
                print(f"  the report is {report.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
