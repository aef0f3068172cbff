"""Runs commands on a file system that is full, and frees it step by step until each succeeds.

test_durability.py mounts a small one, and runs this script there. Its arguments are the commands,
as JSON, and a folder to copy the result to. It prints each command's error messages, as JSON.
"""

import json
import shutil
import sys
from pathlib import Path

from click.testing import CliRunner

from agreebase import Warehouse
from agreebase.cli.main import main

BALLAST = Path("ballast")


def leave_free(n_bytes):
    BALLAST.unlink(missing_ok=True)
    BALLAST.write_bytes(bytes(max(0, shutil.disk_usage(".").free - n_bytes)))


def errors_until_success(words):
    """Return the last line of each failure of a command, none of which may spoil the warehouse."""
    errors = []
    n_free = 0
    while True:
        assert n_free < 2**30, errors
        leave_free(n_free)
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        if Path("agreebase.duckdb").exists():
            Warehouse().query("select count(*) from predictions")
        if not result.exit_code:
            return errors
        errors.append(result.stderr.strip().splitlines()[-1])
        n_free = max(8192, 8 * n_free)


if __name__ == "__main__":
    commands, destination = sys.argv[1:]
    failures = {}
    for words in json.loads(commands):
        for error in errors_until_success(words):
            failures.setdefault(words[0], []).append(error)
    BALLAST.unlink()
    shutil.copytree(".", destination)
    json.dump(failures, sys.stdout)
