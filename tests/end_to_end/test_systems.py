"""What differs on Windows and macOS.

Each test runs on every system, and brings about the condition if that system lacks it.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path, PureWindowsPath

import psutil
import pytest

from agreebase.database import connections
from agreebase.errors import BusyError
from agreebase.paths import is_absolute, path_from
from agreebase.reports import commands as shell

from support import slow
from support.causal import TASKS, assert_equals_slow, load
from support.own_models import save_adapter

STIMULI = "sentence\nThe [dogs] next door {bark|barks} a lot\n"


@pytest.fixture
def windows_shell(monkeypatch):
    monkeypatch.setattr(shell, "IS_WINDOWS", True)


@pytest.mark.usefixtures("windows_shell")
@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\data\a.csv", r"C:\data\a.csv"),
        (r"C:\My data\a.csv", r'"C:\My data\a.csv"'),
        ("C:\\My data\\", r'"C:\My data\\"'),
        ("upos = 'NOUN'", "\"upos = 'NOUN'\""),
        ('say "a"', '"say ""a"""'),
        ("none,mask_both", '"none,mask_both"'),
        ("", '""'),
    ],
)
def test_a_suggested_command_is_quoted_for_windows(word, quoted):
    assert shell.quote(word) == quoted


@pytest.mark.usefixtures("windows_shell")
def test_wildcards_are_expanded_in_files_alone_where_the_shell_does_not(warehouse, cli):
    for name in ("a.csv", "b.csv", "list[1].csv"):
        Path(name).write_text(STIMULI.replace("door", name[0]))
    cli("add", "?.csv", "list[1].csv", "--language", "en")
    assert warehouse.query("select count(*) from items").item() == 3
    assert "*.conllu" in cli.error("add", "*.conllu")


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_redirected_output_is_utf8_whatever_the_locale(encoding, warehouse):
    query = "select 'gąski 狗' as word"
    command = [sys.executable, "-m", "agreebase.cli", "sql", query, "--format", "csv"]
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert done.stdout == "word\ngąski 狗\n".encode()


def test_a_path_to_another_drive_is_kept_whole():
    elsewhere = PureWindowsPath("D:/data/a.csv")
    assert path_from(PureWindowsPath("C:/study"), elsewhere) == "D:/data/a.csv"
    assert path_from(Path.cwd() / "study", Path.cwd() / "data/a.csv") == "../data/a.csv"
    assert all(map(is_absolute, ["D:/data", r"D:\data", "/data"]))
    assert not is_absolute("data")


def test_a_model_loads_where_no_symbolic_link_may_be_made(monkeypatch):
    def refuse(*_args):
        raise OSError("A required privilege is not held by the client")

    save_adapter()
    shutil.copytree("adapter", "base", dirs_exist_ok=True)
    monkeypatch.setattr(Path, "symlink_to", refuse)
    assert_equals_slow(load("base"), slow.Slow.load("merged"), TASKS[:1])


@pytest.fixture
def held(warehouse):
    """Another program has the warehouse open for writing."""
    script = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, warehouse.path], **pipes) as holder:
        holder.stdout.readline()
        yield warehouse
        holder.communicate(b"\n")


def test_a_held_file_that_cannot_be_copied_gets_a_message_that_names_its_holder(held, monkeypatch):
    def refuse(*_args):
        raise PermissionError(
            "The process cannot access the file because it is being used by another process"
        )

    monkeypatch.setattr(connections, "_READ_PATIENCE", 0)
    monkeypatch.setattr(shutil, "copyfile", refuse)
    with pytest.raises(BusyError, match=r"PID \d+"):
        held.query("from items")


def test_windows_words_for_a_held_file_are_known():
    message = (
        'IO Error: Cannot open file "a.duckdb": The process cannot access the file because it is '
        "being used by another process.\n\n"
        "File is already open in \nC:\\Python\\python.exe (PID 4312)"
    )
    obstacle = connections._obstacle(Path("a.duckdb"), message)
    assert isinstance(obstacle, BusyError)
    assert "python.exe (PID 4312)" in str(obstacle)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


JOB = """
import os, joblib
from agreebase.ingest.machine import in_processes
joblib.cpu_count = lambda: 2
results = in_processes(os.getpid, [(), ()])
print(next(results), os.getpid(), flush=True)
input()
"""


@pytest.mark.slow
def test_workers_end_with_a_job_that_is_killed():
    with subprocess.Popen(
        [sys.executable, "-c", JOB], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as launched:
        worker, job = (psutil.Process(int(number)) for number in launched.stdout.readline().split())
        assert worker != job
        job.kill()
        deadline = time.monotonic() + 60
        while is_alive(worker) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not is_alive(worker)
