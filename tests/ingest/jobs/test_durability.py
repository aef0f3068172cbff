"""Real processes that are killed, interrupted, crowded or short of disk."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest
from agreebase.integrity import check

from support.processes import Job, limit_file_sizes, until
from support.warehouses import assert_same

pytestmark = pytest.mark.slow


@pytest.fixture
def commands(model_folder, tmp_path):
    return {
        "add": ["add", generate(tmp_path / "a.conllu", 100), "--language", "fr"],
        "ingest": [
            "ingest",
            "--model",
            model_folder(),
            "--layers",
            "0,last",
            "--shard-size",
            10,
            "--conditions",
            "none,mask_both",
        ],
        "probe": ["probe", "regions", "patterns", "--max-words", 200],
    }


@pytest.mark.parametrize(
    "name",
    ["ingest", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("add", "probe"))],
)
def test_a_job_killed_at_any_moment_resumes_to_the_same_result(commands, name):
    Path("before").mkdir()
    for earlier in list(commands)[: list(commands).index(name)]:
        Job(*commands[earlier], folder="before").wait()
    Job("--version").wait()
    shutil.copytree("before", "calm")
    start = time.monotonic()
    Job(*commands[name], folder="calm").wait()
    duration = time.monotonic() - start
    moments = random.Random(0)
    n_killed = 0
    folders = [shutil.copytree("before", f"round {number}") for number in range(3)]
    for folder in folders:
        # The second kill finds a job that is recovering from the first.
        for share in (1, 0.5):
            job = Job(*commands[name], folder=folder)
            job.process.join(duration * share * moments.random())
            job.process.kill()
            job.process.join()
            n_killed += job.process.exitcode == -signal.SIGKILL
        Job(*commands[name], folder=folder).wait()
    assert_same("calm", *folders)
    assert n_killed >= 2


@pytest.fixture
def long_ingest(warehouse, model_folder, tmp_path):
    add(warehouse, generate(tmp_path / "a.conllu", 1000))
    return ["ingest", "--model", model_folder(), "--layers", "last", "--shard-size", 10]


def n_scored(warehouse):
    return warehouse.query(
        "select count(*), count(distinct item_id) from scores where condition = 'none'"
    ).row(0)


def test_sql_answers_during_an_ingest_and_ctrl_c_says_how_to_resume(warehouse, long_ingest, cli):
    job = Job(*long_ingest)
    until(lambda: cli.rows("sql", "select count(*) as n from predictions")[0]["n"])
    os.killpg(job.process.pid, signal.SIGINT)
    assert "run the same command again to resume" in job.wait(130)
    assert 0 < n_scored(warehouse)[0] < 1000
    Job(*long_ingest).wait()
    assert n_scored(warehouse) == (1000, 1000)


@contextmanager
def notebook(read_only):
    script = (
        f"import duckdb; held = duckdb.connect('agreebase.duckdb', read_only={read_only});"
        "print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        yield holder.pid
        holder.communicate(b"\n")


@pytest.mark.parametrize("read_only", [True, False])
def test_an_open_notebook_does_not_stop_the_computing(warehouse, long_ingest, cli, read_only):
    with notebook(read_only) as pid:
        job = Job(*long_ingest, "--limit", 200)
        until(lambda: "Waiting for it to let go" in job.log.read_text())
        assert f"PID {pid}" in job.log.read_text()
        assert len(list(warehouse.store.root.glob("runs/*/*/shard.json"))) == 20
        assert cli.rows("sql", "select count(*) as n from scores") == [{"n": 0}]
    job.wait()
    assert n_scored(warehouse) == (200, 200)


def test_waiting_shards_outlive_their_job_unless_their_items_are_gone(
    warehouse, long_ingest, tmp_path
):
    with notebook(read_only=True):
        job = Job(*long_ingest, "--limit", 30)
        until(lambda: "Waiting for it to let go" in job.log.read_text())
        job.process.kill()
    Path("other").mkdir()
    shutil.copytree("agreebase.store", "other/agreebase.store")
    assert "nothing to compute" in Job(*long_ingest, "--limit", 30).wait()
    assert n_scored(warehouse) == (30, 30)
    add(
        Warehouse("other/agreebase.duckdb", create=True),
        generate(tmp_path / "b.conllu", 30, seed=1),
    )
    assert "on 30 items" in Job(*long_ingest, folder="other").wait()


@pytest.mark.thorough
def test_ingests_at_once_neither_corrupt_nor_duplicate(warehouse, long_ingest, model_folder):
    jobs = [
        Job(*long_ingest, "--limit", 300),
        Job(*long_ingest, "--limit", 300),
        Job(*long_ingest, "--limit", 300, "--model", model_folder("gpt2")),
    ]
    for job in jobs:
        job.wait()
    assert n_scored(warehouse) == (600, 300)
    assert warehouse.query(
        "select count(*) = count(distinct (run, sentence_id, position)) from activation_refs"
    ).item()
    assert check(warehouse).is_empty()


@pytest.mark.thorough
def test_a_disk_that_fills_up_gives_a_message_and_loses_nothing(commands, tmp_path):
    Path("disk").mkdir()
    mount = 'mount -t tmpfs -o size=128m tmpfs disk && cd disk && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, "true"], capture_output=True).returncode
    ):
        pytest.skip("this system lets no process mount a small file system of its own")
    script = Path(__file__).parents[2] / "support/full_disk.py"
    listed = json.dumps(list(commands.values()), default=str)
    done = subprocess.run(
        [*private, sys.executable, script, listed, tmp_path / "full"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    failures = json.loads(done.stdout)
    assert failures.keys() == commands.keys()
    assert all("free" in message for messages in failures.values() for message in messages), (
        failures
    )
    Path("calm").mkdir()
    for words in commands.values():
        Job(*words, folder="calm").wait()
    assert_same("calm", "full")


@pytest.mark.parametrize("shard_size", [5, 200])
def test_a_write_that_fails_during_an_ingest_loses_nothing(warehouse, long_ingest, shard_size):
    """Under a limit on file sizes, small shards fail in the database, large ones in the store."""
    words = [*long_ingest, "--limit", 200, "--shard-size", shard_size]
    assert "File too large" in Job(*words, prepare=limit_file_sizes).wait(1)
    assert Warehouse(warehouse.path).query("select count(*) from items").item() == 1000
    Job(*words).wait()
    assert n_scored(warehouse) == (200, 200)


def test_a_read_only_folder_gives_a_message_and_still_answers(filled, model_folder, tmp_path):
    ingest(filled, model_folder(), limit=3)
    # Root ignores permissions, unless it gives up the capability to.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if unprivileged and (
        not shutil.which("setpriv") or subprocess.run([*unprivileged, "true"]).returncode
    ):
        pytest.skip("running as root, with no way to give up its rights")
    paths = [tmp_path, *tmp_path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        command = [*unprivileged, sys.executable, "-m", "agreebase.cli"]
        refused = subprocess.run(
            [*command, "ingest", "--run", "llama"], capture_output=True, text=True
        )
        answered = subprocess.run(
            [*command, "slice", "--format", "json"], capture_output=True, text=True
        )
    finally:
        for path in paths:
            path.chmod(0o755)
    assert refused.returncode == 1
    assert refused.stderr.startswith(f"Error: {tmp_path} is read-only")
    assert '"n": 3' in answered.stdout
