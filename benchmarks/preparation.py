"""Time and peak memory of all that `train` does before its first step. Linux only."""

import argparse
import sys
import tempfile
from pathlib import Path

from scale import watched

PREPARE = """
import sys
from unittest import mock
from agreebase.ingest.training import loop, train
from agreebase.progress import Console
exclude, *files = sys.argv[1:]
options = {"preset": "paper", "exclude": [exclude] if exclude else [], "progress": Console()}
with mock.patch.object(loop, "Network", side_effect=SystemExit):
    train.train(files, "model", **options)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--exclude", type=Path, help="A dataset whose sentences are kept out.")
    arguments = parser.parse_args()
    paths = [
        arguments.exclude.resolve() if arguments.exclude else "",
        *map(Path.resolve, arguments.files),
    ]
    with tempfile.TemporaryDirectory() as folder:
        usage = watched([sys.executable, "-c", PREPARE, *paths], Path(folder))
        print(f"{Path(folder, 'log').read_text()}{usage}")


if __name__ == "__main__":
    main()
