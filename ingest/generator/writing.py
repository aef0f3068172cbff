"""`generate`: distinct sentences in a balanced design, as a CoNLL-U file."""

import functools
import gzip
import itertools
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.generator.grammar import GENDERS, NUMBERS, Design, SentenceMaker
from agreebase.ingest.generator.words import as_conllu
from agreebase.ingest.readers.conllu import GENERATED_MARK
from agreebase.paths import require_ending
from agreebase.progress import IN_NOTEBOOKS, Progress

MAX_ITEMS = 5_000_000

_DESIGNS = [
    Design(number, gender, n) for n in (0, 1, 2, 0, 1) for gender in GENDERS for number in NUMBERS
]
"""Every 20 sentences have each number and gender equally often, with 0, 1 and 2 attractors as 2:2:1."""


def _blocks(seed: int, *, twins: bool) -> Iterator[str]:
    random = Random(seed)
    seen: set[str] = set()
    for number, design in enumerate(itertools.cycle(_DESIGNS), 1):
        made: dict[str, tuple[str, str]] = {}
        while not made or any(text in seen for text, _ in made.values()):
            state = random.getstate() if twins else None
            made = {"a" * twins: as_conllu(SentenceMaker(random, design).make())}
            if state:
                random.setstate(state)
                made["b"] = as_conllu(SentenceMaker(random, design, is_twin=True).make())
        for letter, (text, lines) in made.items():
            seen.add(text)
            yield f"# sent_id = generated-{seed}-{number}{letter}\n# text = {text}\n{lines}\n\n"


def generate(
    path: str | Path,
    n_items: int = 1000,
    *,
    seed: int = 0,
    twins: bool = False,
    progress: Progress = IN_NOTEBOOKS,
) -> Path:
    """Write `n_items` sentences of one item each. A longer file starts with the shorter one of the same seed.

    With `twins`, they come in pairs that differ only in the antecedent's number and in the words that agree with it.
    """
    if twins and n_items % 2:
        raise AgreebaseError(f"Twins come in pairs, so their number must be even, not {n_items:,}.")
    path = Path(path)
    if not 0 < n_items <= MAX_ITEMS:
        raise AgreebaseError(f"The generator makes from 1 to {MAX_ITEMS:,} items.")
    require_ending(path.with_suffix("") if path.suffix == ".gz" else path, "conllu")
    # With no time stamp, the same sentences compress to the same bytes.
    opener: Any = functools.partial(gzip.GzipFile, mtime=0) if path.suffix == ".gz" else open
    if path.exists() and path.stat().st_size:
        with opener(path, "rb") as old:
            if not old.readline(200).startswith(GENERATED_MARK.encode()):
                raise AgreebaseError(
                    f"{path} exists and was not made by `generate`. Choose another name."
                )
    partial = path.with_name(f"{path.name}.partial")
    with (
        opener(partial, "wb") as file,
        progress.task("generating", n_items, "sentences") as advance,
    ):
        file.write(f"{GENERATED_MARK}\n".encode())
        for block in itertools.islice(_blocks(seed, twins=twins), n_items):
            file.write(block.encode())
            advance(1)
    return partial.replace(path)
