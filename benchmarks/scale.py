"""Time and peak memory of each command, on generated corpora with french-small. Linux only."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

WHOLE = [["ingest"], ["probe"], ["slice", "--by", "n_attractors,value"], ["report"]]
SCORES_ONLY = [
    ["ingest", "--layers", "none", "--conditions", "none"],
    ["slice", "--by", "n_attractors,value"],
]


class Usage(NamedTuple):
    """What a command took, with all the processes that it started."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def __str__(self):
        times = f"{self.seconds:7.1f} s, {self.cpu_seconds:7.1f} s of CPU"
        return f"{times}, {self.peak_bytes / 1e9:5.2f} GB"


def watched(command, folder, **environment):
    start = time.perf_counter()
    peak = 0
    cpu_seconds = {}
    with (folder / "log").open("w") as log:
        job = psutil.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
        while job.poll() is None:
            with suppress(psutil.Error):
                processes = [job, *job.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in processes))
                cpu_seconds |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
            time.sleep(0.2)
    if job.returncode:
        raise SystemExit((folder / "log").read_text())
    return Usage(time.perf_counter() - start, sum(cpu_seconds.values()), peak)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[7_000, 70_000, 700_000])
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the warehouses.")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        print(f"{size:,} items")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(arguments.keep or name, str(size))
            folder.mkdir(parents=True)
            start = [
                ["generate", "-o", "corpus.conllu", "--items", str(size)],
                ["add", "corpus.conllu"],
            ]
            for words in start + (WHOLE if size <= 100_000 else SCORES_ONLY):
                usage = watched(
                    [sys.executable, "-m", "agreebase.cli", *words, "--db", "scale.duckdb"], folder
                )
                print(f"  {words[0]:<9} {usage}", flush=True)
            if (report := folder / "report.html").exists():
                print(f"  the report is {report.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
