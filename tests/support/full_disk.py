"""Runs each writing command as the working folder's file system fills up. test_durability.py mounts a small one."""

import json
import shutil
import sys
from pathlib import Path

from click.testing import CliRunner

from agreebase import Warehouse
from agreebase.cli.main import main


def leave_free(n_bytes):
    Path("ballast").unlink(missing_ok=True)
    Path("ballast").write_bytes(bytes(max(0, shutil.disk_usage(".").free - n_bytes)))


if __name__ == "__main__":
    commands, destination = json.loads(sys.argv[1]), sys.argv[2]
    failures = {}
    for words in commands:
        n_free = 0
        while True:
            assert n_free < 2**30, failures
            leave_free(n_free)
            done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
            if Path("agreebase.duckdb").exists():
                Warehouse().query("select count(*) from predictions")
            if not done.exit_code:
                break
            failures.setdefault(words[0], []).append(done.stderr.strip().splitlines()[-1])
            n_free = max(8192, 8 * n_free)
    Path("ballast").unlink()
    shutil.copytree(".", destination)
    json.dump(failures, sys.stdout)
