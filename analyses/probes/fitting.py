"""Taking a study's cells through the workers.

The machine's memory sets how many cells are probed at once, and never the size of a sample.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import joblib
import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from agreebase.analyses.probes.accuracy import N_RESAMPLES
from agreebase.analyses.probes.cells import Cell, CellName
from agreebase.analyses.probes.logistic import WORTH_A_GPU, Probe, SplitCell, standardised
from agreebase.analyses.probes.results import Analysis
from agreebase.analyses.probes.sampling import SEEDS, TEST_SHARE, sample_sentences
from agreebase.analyses.probes.sides import FITTED_SIDE, TEST_SIDE
from agreebase.analyses.probes.sparse import SparseStep, sparse_probes
from agreebase.analyses.probes.transfer import Transfer, transfers_to
from agreebase.diagnostics import Option
from agreebase.errors import OutOfMemoryError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.machine import available_memory, in_processes
from agreebase.progress import Progress
from agreebase.requests import Split
from agreebase.store.activations import read_vectors
from agreebase.store.folder import Store

if TYPE_CHECKING:
    import torch

_WORKER_BYTES = 300 * 2**20
"""What a worker takes before it has any vectors."""
_SHARE_OF_MEMORY = 0.6
"""All the workers together take this much of what is available. A single one may take it all."""
_WORTH_PROCESSES = 3_000_000
"""With fewer numbers in all the cells, starting processes costs more than they save."""
_LABEL_COLUMNS = ("sentence", "cluster_id", "label", "has_attractor", "is_right")


@dataclass(frozen=True)
class Setting:
    """What all of a study's fits share: where the vectors are, their width, and two options."""

    store: Store
    width: int
    split: Split
    gpu: "torch.device | None"


class Sample(NamedTuple):
    """A cell as a worker gets it: cut down to its analysis's limit on words."""

    cell: Cell
    n_words: int
    """The cell's words before that."""
    is_sparse: bool
    """Whether it gets the L1 path."""


def sample_of(cell: Cell, analysis: Analysis) -> Sample:
    """Sample a cell of an analysis. Its words must have their vectors' `path` and `row_index`."""
    is_kept = sample_sentences(cell.words["sentence"].to_numpy(), analysis.max_words)
    words = cell.words.select("item_id", "position", *_LABEL_COLUMNS, "path", "row_index")
    words = words.filter(is_kept).cast({"path": pl.String})
    return Sample(replace(cell, words=words), len(cell.words), analysis.is_sparse)


def fit_analyses(
    samples: dict[Analysis, list[Sample]], setting: Setting, progress: Progress
) -> Iterator[tuple[Analysis, list[Probe], list[SparseStep]]]:
    """Fit every seed's probe of every sample.

    All the cells stand in one queue, so no worker waits for an analysis to end or to be stored.

    Yields:
        Each analysis in turn, with its probes and the steps of its L1 paths.

    Raises:
        OutOfMemoryError: Before any fit, if memory cannot hold one of the samples.
    """
    all_samples = list(itertools.chain.from_iterable(samples.values()))
    n_workers = _count_workers(all_samples, setting.width)
    most_words = max((len(sample.cell.words) for sample in all_samples), default=0)
    if setting.gpu is not None and most_words * setting.width >= WORTH_A_GPU:
        n_workers = 1  # On many clusters, a GPU admits only one process.
    else:
        setting = replace(setting, gpu=None)

    calls = {}
    for analysis, of_analysis in samples.items():
        # Seeds share a cell's vectors, so they are parted only if a worker would be idle.
        seed_groups = [SEEDS] if len(of_analysis) >= n_workers else [(seed,) for seed in SEEDS]
        calls[analysis] = list(itertools.product([setting], of_analysis, seed_groups))
    results = in_processes(_probe_sample, itertools.chain.from_iterable(calls.values()), n_workers)

    for analysis in samples:
        probes: list[Probe] = []
        steps: list[SparseStep] = []
        n_calls = len(calls[analysis])
        title = f"probing {analysis.analysis}, layer {analysis.layer}"
        # Threads only slow down small fits. Beside a GPU, the L1 path has the cores to itself.
        n_threads = None if analysis.is_sparse and setting.gpu is not None else 1
        with threadpool_limits(n_threads), progress.task(title, n_calls, "cells") as advance:
            for new_probes, new_steps in itertools.islice(results, n_calls):
                probes += new_probes
                steps += new_steps
                advance(1)
        yield analysis, probes, steps
    next(results, None)  # Else joblib takes the queue for abandoned, and kills its workers.


def _probe_sample(
    setting: Setting, sample: Sample, seeds: Sequence[int]
) -> tuple[list[Probe], list[SparseStep]]:
    cell = sample.cell
    probes = []
    steps = []
    vectors = None
    # Each seed's standardised vectors take the place of the last's.
    scaled = np.empty((len(cell.words), setting.width), np.float32)
    for seed in seeds:
        split_cell = SplitCell(
            cell.words, seed, setting.split, is_balanced=cell.is_balanced, gpu=setting.gpu
        )
        if status := split_cell.unfit_status():
            probes.append(Probe(seed, status))
            continue
        if vectors is None:
            vectors = _read(setting, cell.words)
        train, test = standardised(vectors, split_cell.is_train, split_cell.is_test, scaled)
        if sample.is_sparse:
            new_probes, new_steps = sparse_probes(split_cell, train, test)
            probes += new_probes
            steps += new_steps
        else:
            probes.append(split_cell.probe(train, test, vectors if cell.is_transferred else None))
    return [_named(probe, sample) for probe in probes], steps


def measure_transfers(
    analysis: Analysis, samples: Sequence[Sample], probes: Sequence[Probe], setting: Setting
) -> list[Transfer]:
    """Test an analysis's probes on its other cells: each slot's at each other, or side on side."""
    transfers = []
    with threadpool_limits(1):
        for sample in samples:
            if sample.cell.is_transferred and sample.cell.name != FITTED_SIDE:
                transfers += _transfers_to(sample.cell, probes, setting)
    if not analysis.is_transfer or transfers:
        return transfers
    unfit = next(probe for probe in probes if probe.readout is None)
    side = "test" if unfit.cell == TEST_SIDE else "training"
    return [Transfer(CellName(), CellName(), f"{unfit.status} on the {side} side")]


def _transfers_to(cell: Cell, probes: Sequence[Probe], setting: Setting) -> list[Transfer]:
    own = [probe for probe in probes if probe.cell == cell.name]
    if not any(probe.readout for probe in own):
        return []
    others = [probe for probe in probes if probe.cell != cell.name]
    splits = [
        SplitCell(cell.words, seed, "sentence", is_balanced=cell.is_balanced) for seed in SEEDS
    ]
    return transfers_to(_read(setting, cell.words), splits, own, others)


def _read(setting: Setting, words: pl.DataFrame) -> Matrix:
    references = words.with_row_index("wanted").group_by("path").agg("wanted", "row_index")
    return read_vectors(setting.store, references, len(words), setting.width)


def _named(probe: Probe, sample: Sample) -> Probe:
    """Give a probe the name and the sizes of its cell."""
    name = sample.cell.name._replace(dimension_set=probe.cell.dimension_set)
    return replace(probe, cell=name, n_words=sample.n_words, n_sampled=len(sample.cell.words))


def _count_workers(samples: Sequence[Sample], width: int) -> int:
    sizes = [len(sample.cell.words) for sample in samples]
    if sum(sizes) * width <= _WORTH_PROCESSES:
        return 1
    label_counts = [sample.cell.words["label"].n_unique() for sample in samples]

    def needed_within(max_words: int) -> int:
        return _WORKER_BYTES + max(
            bytes_to_fit(min(n_words, max_words), n_labels, width, is_sparse=sample.is_sparse)
            for sample, n_words, n_labels in zip(samples, sizes, label_counts, strict=True)
        )

    most_words = max(sizes)
    needed = needed_within(most_words)
    available = available_memory()
    if needed <= available:
        return max(1, min(int(joblib.cpu_count()), int(_SHARE_OF_MEMORY * available / needed)))
    limits = range(most_words // 100 * 100, 0, -100)
    fitting = next((limit for limit in limits if needed_within(limit) <= available), None)
    raise OutOfMemoryError(
        f"Probing {most_words:,} words of {width:,} dimensions takes about {needed / 1e9:.1f} GB "
        f"of memory, and {available / 1e9:.1f} GB is available. Free some, or lower ",
        Option("max_words"),
        f" to {fitting}" if fitting else "",
        "; then give the same ",
        Option("max_words"),
        " to every model that you compare.",
    )


def bytes_to_fit(n_words: int, n_labels: int, width: int, *, is_sparse: bool) -> int:
    """Estimate the most memory that a cell's arrays take at once.

    The vectors are held as they were read, as they are standardised, and as a solver weighs them.
    Newton's method also has a few square matrices. The L1 path has more of those, and holds some
    of the dimensions apart.
    """
    if is_sparse:
        n_copies = 4
        squares = (12 + 2 * n_labels) * width * min(width, 3 * n_words)
    else:
        n_copies = 3
        squares = 3 * width * min(width, n_words // 4)
    bootstrap = 2 * round(TEST_SHARE * N_RESAMPLES)
    n_floats = n_words * (n_copies * (width + n_labels) + bootstrap) + squares
    return 4 * n_floats
