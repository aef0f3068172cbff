"""CPU time, peak memory and output of commands on a study of training. Linux only.

The study has many checkpoints of one family, each scored on many files of BLiMP. A tiny untrained
model scores the pairs once. Its rows are then copied for each checkpoint, with margins that grow
with the step.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import duckdb

DATABASE = "study.duckdb"
COMMAND = [sys.executable, "-m", "agreebase.cli"]
GROUP_BY = "select run, avg(is_correct::int) as accuracy from predictions group by run order by run"
PLAIN_DUCKDB = (
    f"import duckdb; duckdb.connect({DATABASE!r}, read_only=True).sql({GROUP_BY!r}).fetchall()"
)
COMMANDS = {
    "status": [*COMMAND, "status", "--db", DATABASE],
    "sql": [*COMMAND, "sql", GROUP_BY, "--db", DATABASE],
    "duckdb": [sys.executable, "-c", PLAIN_DUCKDB],
    "report": [*COMMAND, "report", "--db", DATABASE],
}
MEASURES = [*COMMANDS, "skipped", "unpack"]

MARGIN = """
    $progress * (1 + hash(item_id // 1000) % 4)
    + (hash(item_id) % 1000 + hash(item_id, $step::int) % 500) / 250 - 3
"""
"""SQL for a checkpoint's margin: its progress on the file, the item's difficulty, and noise."""


class Usage(NamedTuple):
    """What a command took, and how much it printed."""

    cpu_seconds: float
    peak_bytes: int
    n_lines: int

    def __str__(self):
        memory = f"{self.peak_bytes / 1e9:5.2f} GB"
        return f"{self.cpu_seconds:6.1f} s of CPU, {memory}, {self.n_lines:,} lines"


def measured(command, folder):
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(log.read_text())
    n_lines = len(log.read_text().splitlines())
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, n_lines)


def write_files(blimp, folder, n_files, n_pairs):
    """Write `n_files` paradigms, using those of `blimp` again if it has fewer."""
    folder.mkdir()
    sources = cycle(sorted(blimp.glob("*.jsonl")))
    for number in range(1, n_files + 1):
        source = next(sources)
        name = f"{source.stem}_{number:02}"
        with (folder / f"{name}.jsonl").open("w") as copy:
            for line in source.read_text().splitlines()[:n_pairs]:
                print(json.dumps(json.loads(line) | {"UID": name}), file=copy)
    return sorted(folder.iterdir())


def write_model(files, folder):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed

    pieces = ByteLevelBPETokenizer()
    texts = (path.read_text() for path in files)
    pieces.train_from_iterator(texts, 2000, show_progress=False, special_tokens=["<s>"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, bos_token="<s>", eos_token="<s>")
    tokenizer.save_pretrained(folder)
    set_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "vocab_size": len(tokenizer)}
    GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).save_pretrained(folder)


def copy_run(connection, step, progress):
    """Store a checkpoint, as a copy of the run step0 in every table that has rows of runs."""
    tables = connection.sql(
        "select table_name from duckdb_columns() semi join duckdb_tables() using (table_oid) "
        "where column_name = 'run' and table_name != 'shards'"
    )
    for (table,) in tables.fetchall():
        changes = "'step' || $step::int as run"
        parameters = {"step": step}
        if table == "runs":
            changes += ", $step::int as step, sha256($step::int::varchar) as fingerprint"
        if table == "scores":
            changes += f", logp_wrong + {MARGIN} as logp_correct, {MARGIN} as sentence_margin"
            parameters["progress"] = progress
        connection.execute(
            f"insert into {table} select * replace ({changes}) from {table} where run = 'step0'",
            parameters,
        )


def build(folder, arguments):
    files = write_files(arguments.blimp, folder / "files", arguments.files, arguments.pairs)
    write_model(files, folder / "model")
    measured([*COMMAND, "add", *files, "--db", DATABASE], folder)
    model = ["--model", "model", "--run", "step0", "--family", "tiny", "--step", "0"]
    measured([*COMMAND, "ingest", *model, "--layers", "none", "--db", DATABASE], folder)
    with duckdb.connect(folder / DATABASE) as connection:
        for number in range(1, arguments.checkpoints):
            copy_run(connection, 1000 * number, number / arguments.checkpoints)


def count_skips(folder):
    """Return how many rows are stored to say what was skipped."""
    with duckdb.connect(folder / DATABASE, read_only=True) as connection:
        tables = connection.sql(
            "select table_name from duckdb_tables() where table_name ~ '.*skip.*'"
        )
        counts = [f"(select count(*) from {table})" for (table,) in tables.fetchall()]
        return connection.sql(f"select {' + '.join(counts)}").fetchall()[0][0]


def measure_unpacking(n_columns):
    """Measure `sql --unpack-extra` on 20 pairs with so many columns of their own."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "wide.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["sentence", *(f"column_{index}" for index in range(n_columns))])
            for row in range(20):
                values = [[row, row / 8, f"level {row}"][index % 3] for index in range(n_columns)]
                table.writerow([f"The key to room {row} {{is|are}} here.", *values])
        measured([*COMMAND, "add", "wide.csv", "--db", DATABASE], folder)
        query = ["sql", "from items", "--unpack-extra", "-o", "items.csv", "--db", DATABASE]
        return measured([*COMMAND, *query], folder)


def measure(name, folder, widths):
    if name == "skipped":
        size = (folder / DATABASE).stat().st_size / 1e6
        print(f"skipped  {count_skips(folder):,} rows stored, in a database of {size:.0f} MB")
    elif name == "unpack":
        for n_columns in widths:
            print(f"unpack   {measure_unpacking(n_columns)}, on {n_columns:,} columns")
    else:
        print(f"{name:<8} {measured(COMMANDS[name], folder)}")
    if name == "report":
        print(f"         the page is {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blimp", type=Path, help="A folder of BLiMP's .jsonl files.")
    parser.add_argument("--checkpoints", type=int, default=50)
    parser.add_argument("--files", type=int, default=67)
    parser.add_argument("--pairs", type=int, default=1000, help="In each file, at most.")
    parser.add_argument("--columns", type=int, nargs="+", default=[500, 5000], help="To unpack.")
    parser.add_argument("--only", nargs="*", choices=MEASURES, default=MEASURES)
    parser.add_argument(
        "--keep", type=Path, help="A folder in which to leave the warehouse, or find it again."
    )
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(arguments.keep or name).resolve()
        if not (folder / DATABASE).exists():
            if not (arguments.blimp and any(arguments.blimp.glob("*.jsonl"))):
                parser.error("--blimp must name a folder of BLiMP's .jsonl files")
            folder.mkdir(parents=True, exist_ok=True)
            # A command's peak memory counts this process's too, so this one must stay small.
            with ProcessPoolExecutor(1) as builder:
                builder.submit(build, folder, arguments).result()
        # A warehouse that an earlier release built is migrated here, and not within a measure.
        print(f"opening  {measured([*COMMAND, 'sql', 'select 1', '--db', DATABASE], folder)}")
        for name in arguments.only:
            measure(name, folder, arguments.columns)


if __name__ == "__main__":
    main()
