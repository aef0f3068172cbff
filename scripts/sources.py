"""Lays out the checkout, or a released commit, as the package `agreebase`, for PYTHONPATH."""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASES = {5: "5c12323", 10: "4a2d26f"}
"""The commit of each released format."""


def lay_out(target, source=ROOT):
    folders = tomllib.loads((source / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-dir"
    ]
    shutil.rmtree(Path(target, "agreebase"), ignore_errors=True)
    for package, folder in sorted(folders.items()):
        shutil.copytree(source / folder, Path(target, *package.split(".")))
    return Path(target)


def has_commit(commit):
    """A shallow clone or a source archive has no earlier commits."""
    command = ["git", "-C", ROOT, "cat-file", "-e", f"{commit}^{{commit}}"]
    return bool(shutil.which("git")) and not subprocess.run(command, capture_output=True).returncode


def check_out(commit, target):
    """The commit's own files in `target`, with its package laid out there too."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["git", "-C", ROOT, "archive", "-o", f"{folder}/commit.tar", commit], check=True
        )
        shutil.unpack_archive(f"{folder}/commit.tar", target, filter="data")
    return lay_out(target, Path(target))


if __name__ == "__main__":
    lay_out(sys.argv[1])
