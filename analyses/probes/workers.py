"""How many cells are probed at once. The machine's memory sets that, and never the size of a sample."""

from collections.abc import Sequence

import joblib

from agreebase.analyses.probes.accuracy import N_RESAMPLES
from agreebase.analyses.probes.cells import Cell
from agreebase.analyses.probes.sampling import TEST_SHARE
from agreebase.errors import OutOfMemoryError
from agreebase.ingest.machine import available_memory

_WORKER_BYTES = 300 * 2**20
_SHARE_OF_MEMORY = 0.6
"""Of what is available, for all the workers together. A single one may take it all."""
_WORTH_PROCESSES = 3_000_000
"""Numbers in all the cells. Below this, starting processes costs more than they save."""


def count_workers(cells: Sequence[tuple[Cell, bool]], width: int) -> int:
    """Each cell comes with whether it gets the L1 path. Raises an error if memory cannot hold one of them."""
    if sum(len(cell.words) for cell, _ in cells) * width <= _WORTH_PROCESSES:
        return 1
    shapes = [
        (len(cell.words), cell.words["label"].n_unique(), is_sparse) for cell, is_sparse in cells
    ]

    def bytes_within(limit: int) -> int:
        return max(
            _bytes_for(min(n, limit), n_labels, width, is_sparse)
            for n, n_labels, is_sparse in shapes
        )

    n_words = max(n for n, _, _ in shapes)
    needed, available = bytes_within(n_words), available_memory()
    if needed > available:
        most = next(
            (n for n in range(n_words // 100 * 100, 0, -100) if bytes_within(n) <= available), None
        )
        raise OutOfMemoryError(
            f"Probing {n_words:,} words of {width:,} dimensions takes about {needed / 1e9:.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is available. Free some, or lower --max-words{f' to {most}' if most else ''}; "
            "then give the same --max-words to every model that you compare."
        )
    return max(1, min(int(joblib.cpu_count()), int(_SHARE_OF_MEMORY * available / needed)))


def _bytes_for(n_words: int, n_labels: int, width: int, is_sparse: bool) -> int:
    """The vectors as they were read, as they are standardised, and as a solver weighs them; and the bootstrap.

    Newton's method also has a few square matrices. The L1 path has more of them, and some of the dimensions apart.
    """
    for_a_word = (4 if is_sparse else 3) * (width + n_labels) + 2 * round(TEST_SHARE * N_RESAMPLES)
    squares = (
        (12 + 2 * n_labels if is_sparse else 3)
        * width
        * min(width, 3 * n_words if is_sparse else n_words // 4)
    )
    return _WORKER_BYTES + 4 * (n_words * for_a_word + squares)
