import hashlib
from pathlib import Path

import pytest

NOUNS = [("ami", "amis"), ("chien", "chiens"), ("frère", "frères"), ("livre", "livres")]


@pytest.fixture
def stimuli():
    """Sixteen French items: four frames, by the subject's number and an attractor."""
    lines = ["frame,subject,lure,sentence"]
    for frame, (singular, plural) in enumerate(NOUNS):
        lines += [
            f"{frame},one,no,[Notre {singular}] du village {{est|sont}} là.",
            f"{frame},one,yes,[Notre {singular}] des villages {{est|sont}} là.",
            f"{frame},many,no,[Nos {plural}] des villages {{sont|est}} là.",
            f"{frame},many,yes,[Nos {plural}] du village {{sont|est}} là.",
        ]
    return "\n".join([*lines, ""])


@pytest.fixture
def write_study(stimuli):
    """Writes `mine/study.toml`, which adds the stimuli and then has some more steps."""

    def write(steps, top=""):
        folder = Path("mine")
        folder.mkdir(exist_ok=True)
        (folder / "stimuli.csv").write_bytes(stimuli.encode())
        checksum = hashlib.sha256(stimuli.encode()).hexdigest()
        (folder / "study.toml").write_text(
            f'{top}\n[inputs]\n"stimuli.csv" = {{ sha256 = "{checksum}", source = "Ask us." }}\n'
            f'[[step]]\ncommand = "add"\nfiles = "stimuli.csv"\nlanguage = "fr"\n{steps}',
            "utf-8",
        )
        return folder / "study.toml"

    return write
