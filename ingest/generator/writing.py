"""`generate`: French sentences in a balanced design as a CoNLL-U file, or a template's stimuli."""

import gzip
import itertools
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import IO, Any

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.generator.grammar import GENDERS, NUMBERS, Cell, draw_sentence
from agreebase.ingest.generator.templates.table import USUAL_N_ITEMS, write_table
from agreebase.ingest.generator.words import Written, write_out
from agreebase.ingest.readers.conllu import GENERATED_MARK
from agreebase.outputs import whole_file
from agreebase.paths import require_ending
from agreebase.progress import IN_NOTEBOOKS, Progress

MAX_ITEMS = 5_000_000

_DESIGN = [
    Cell(number, gender, n_attractors)
    for n_attractors, gender, number in itertools.product((0, 1, 2, 0, 1), GENDERS, NUMBERS)
]
"""The cells that sentences take in turn."""


def generate(
    path: str | Path,
    n_items: int | None = None,
    *,
    template: str | Path | None = None,
    seed: int = 0,
    twins: bool = False,
    progress: Progress = IN_NOTEBOOKS,
) -> Path:
    """Write the factorial experiment of a template, or else French sentences with gold trees.

        add(warehouse, generate("stimuli.csv", template="nested.toml"))
        add(warehouse, generate("sentences.conllu", 200))

    A template gives whole frames, each with an item in every cell. Its file declares its design.

    With no template, each sentence has one object-participle item. Every 20 sentences have each
    number and gender equally often, with 0, 1 and 2 attractors in the ratio 2:2:1.

    Args:
        path: The file to write: CSV for a template, and else CoNLL-U, compressed if its name ends
            in `.gz`. A file that is there already is replaced only if `generate` made it, and a CSV
            file only if it has not been edited since.
        n_items: How many items, from 1 to 5,000,000. A template's are rounded down to whole frames.
            By default there are 1,000, or all that a template's words give if those are fewer.
        template: A TOML file of constructions, word lists and factors: see `docs/templates.md`.
        seed: A whole number from 0. The same seed gives the same file, and a longer file starts
            with the shorter one.
        twins: Write the sentences in pairs, for patching. The two differ only in the antecedent's
            number, and in the words that agree with it. `n_items` must then be even. It is not for
            a template, whose factors say what varies within a frame.
        progress: Hears how many are written.

    Returns:
        The file's path.
    """
    if template is not None and twins:
        raise AgreebaseError(
            "A template has twins wherever a factor varies the controller's value. Leave out ",
            Option("twins"),
            ".",
            code="twins-of-a-template",
        )
    _check_arguments(USUAL_N_ITEMS if n_items is None else n_items, seed, twins=twins)
    path = Path(path)
    if template is None:
        _write_french(path, n_items or USUAL_N_ITEMS, int(seed), progress, twins=twins)
    else:
        write_table(Path(template), path, n_items, int(seed), progress)
    return path


def _write_french(path: Path, n_items: int, seed: int, progress: Progress, *, twins: bool) -> None:
    is_compressed = path.suffix == ".gz"
    require_ending(path.with_suffix("") if is_compressed else path, "conllu")
    _refuse_foreign_file(path, is_compressed=is_compressed)

    with (
        whole_file(path) as draft,
        _open(draft, "wb", is_compressed=is_compressed) as file,
        progress.task("generating", n_items, "sentences") as advance,
    ):
        file.write(f"{GENERATED_MARK}\n".encode())
        for sentence in itertools.islice(_sentences(seed, twins=twins), n_items):
            file.write(sentence.encode())
            advance(1)


def _check_arguments(n_items: Any, seed: Any, *, twins: bool) -> None:
    if not (isinstance(n_items, numbers.Integral) and 0 < int(n_items) <= MAX_ITEMS):
        raise AgreebaseError(
            Option("n_items"),
            f" is a whole number from 1 to {MAX_ITEMS:,}, not {n_items!r}.",
            code="bad-number",
        )
    # Python would draw the same sentences from a negative seed as from its opposite.
    if not (isinstance(seed, numbers.Integral) and int(seed) >= 0):
        raise AgreebaseError(
            Option("seed"), f" is a whole number from 0, not {seed!r}.", code="bad-number"
        )
    if twins and n_items % 2:
        raise AgreebaseError(
            "Twins come in pairs, so ",
            Option("n_items"),
            f" must be even, not {n_items:,}.",
            code="odd-twins",
        )


def _refuse_foreign_file(path: Path, *, is_compressed: bool) -> None:
    if not path.exists() or not path.stat().st_size:
        return
    try:
        with _open(path, "rb", is_compressed=is_compressed) as file:
            first_line = file.readline(200)
    except (gzip.BadGzipFile, EOFError):
        first_line = b""
    if not first_line.startswith(GENERATED_MARK.encode()):
        raise AgreebaseError(
            f"{path} exists and was not made by `generate`. Choose another name.",
            code="foreign-file",
        )


@contextmanager
def _open(path: Path, mode: str, *, is_compressed: bool) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with path.open(mode) as file:
        if not is_compressed:
            yield file
            return
        # With no name and no time stamp, the same sentences compress to the same bytes.
        with gzip.GzipFile("", mode, fileobj=file, mtime=0) as compressed:
            yield compressed


def _sentences(seed: int, *, twins: bool) -> Iterator[str]:
    """Yield distinct sentences without end, each as its block of CoNLL-U."""
    random = Random(seed)
    seen: set[str] = set()
    for ordinal, cell in enumerate(itertools.cycle(_DESIGN), 1):
        drawn = _draw(random, cell, twins=twins)
        while any(sentence.text in seen for sentence in drawn.values()):
            drawn = _draw(random, cell, twins=twins)
        for suffix, (text, word_lines) in drawn.items():
            seen.add(text)
            sentence_id = f"generated-{seed}-{ordinal}{suffix}"
            yield f"# sent_id = {sentence_id}\n# text = {text}\n{word_lines}\n\n"


def _draw(random: Random, cell: Cell, *, twins: bool) -> dict[str, Written]:
    """Draw a sentence, or a pair of twins. The keys are the endings of their ids."""
    if not twins:
        return {"": write_out(draw_sentence(random, cell))}
    state = random.getstate()
    first = draw_sentence(random, cell)
    random.setstate(state)
    second = draw_sentence(random, cell, is_twin=True)
    return {"a": write_out(first), "b": write_out(second)}
