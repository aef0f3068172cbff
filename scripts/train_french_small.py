"""The `agreebase train` command that makes french-small."""

import argparse
from pathlib import Path

from novels import split_novels

from agreebase.cli.main import main

QUE_THEN_AVOIR = (
    r"\bqu(e\s|['’])(\S+\s){0,6}(\w['’])?"
    r"(a[is]?|ont|av(ons|ez|ai[st]|aient|ions|iez)|aur\w+|e[uû]t|ai(t|ent))\s"
)


def plain_training(novels, tables, output):
    """Return the command without its upsampling: the novels, less Li et al.'s sentences."""
    excluded = [word for file in sorted(tables.glob("*.*")) for word in ("--exclude", file)]
    _, books = split_novels(novels)
    return ["train", *books, "-o", output, *excluded]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("novels", type=Path, help="The folder of ELTeC novels.")
    parser.add_argument(
        "tables", type=Path, help="The folder of Li et al.'s files, whose sentences are excluded."
    )
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    words = [
        *plain_training(arguments.novels, arguments.tables, arguments.output),
        "--upsample",
        QUE_THEN_AVOIR,
        4,
    ]
    main([str(word) for word in words])
