"""An analysis's cells on their way through the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from agreebase.analyses.probes.cells import Cell
from agreebase.analyses.probes.classifier import SplitCell
from agreebase.analyses.probes.logistic import WORTH_A_GPU
from agreebase.analyses.probes.records import Analysis, Probe, SparseStep
from agreebase.analyses.probes.sampling import SEEDS, Split, sample_sentences
from agreebase.analyses.probes.sparse import sparse_probes
from agreebase.analyses.probes.workers import count_workers
from agreebase.parallel import in_processes
from agreebase.progress import Progress
from agreebase.store.activations import read_vectors
from agreebase.store.folder import Store

if TYPE_CHECKING:
    import torch

Results = tuple[list[Probe], list[SparseStep]]


@dataclass(frozen=True)
class Setting:
    """What all of a study's fits share."""

    store: Store
    width: int
    split: Split
    gpu: "torch.device | None"


class Fitting:
    """Between `start` and `finish` the workers fit the probes, and the caller is free."""

    def __init__(self, analysis: Analysis, cells: Sequence[Cell], setting: Setting) -> None:
        self.analysis, self._is_sparse = analysis, analysis.analysis == "sparse"
        self._samples = [_sampled(cell, analysis.max_words) for cell in cells]
        self._sizes = [len(cell.words) for cell in cells]
        is_large = any(len(cell.words) * setting.width >= WORTH_A_GPU for cell in self._samples)
        self._setting = setting if is_large else replace(setting, gpu=None)

    def paths(self) -> set[str]:
        """The files that it reads."""
        return {path for cell in self._samples for path in cell.words["path"].unique()}

    def start(self) -> None:
        n_workers = count_workers(self._samples, self._setting.width, is_sparse=self._is_sparse)
        if self._setting.gpu is not None:
            n_workers = 1  # On many clusters, a GPU admits only one process.
        seeds = [SEEDS] if len(self._samples) >= n_workers else [(seed,) for seed in SEEDS]
        calls = [
            (self._setting, cell, n_words, some, self._is_sparse)
            for cell, n_words in zip(self._samples, self._sizes, strict=True)
            for some in seeds
        ]
        self._n_calls, self._results = len(calls), in_processes(_probe_cell, calls, n_workers)

    def finish(self, progress: Progress) -> Results:
        probes: list[Probe] = []
        steps: list[SparseStep] = []
        title = f"probing {self.analysis.analysis}, layer {self.analysis.layer}"
        # Threads only slow down small fits. Beside a GPU, the L1 path has the cores to itself.
        n_threads = None if self._is_sparse and self._setting.gpu is not None else 1
        with threadpool_limits(n_threads), progress.task(title, self._n_calls, "cells") as advance:
            for new_probes, new_steps in self._results:
                probes += new_probes
                steps += new_steps
                advance(1)
        return probes, steps


def _sampled(cell: Cell, max_words: int) -> Cell:
    words = cell.words.filter(sample_sentences(cell.words["sentence"].to_numpy(), max_words))
    return replace(cell, words=words.drop("region", "upos", "pattern").cast({"path": pl.String}))


def _probe_cell(setting: Setting, cell: Cell, n_words: int, seeds: Sequence[int], is_sparse: bool) -> Results:
    """`cell` has been sampled from `n_words` words."""
    probes, steps, vectors = [], [], None
    room = np.empty((len(cell.words), setting.width), np.float32)  # Each seed's parts take the place of the last's.
    for seed in seeds:
        split_cell = SplitCell(cell.words, seed, setting.split, is_balanced=cell.is_balanced, gpu=setting.gpu)
        if obstacle := split_cell.obstacle():
            probes.append(Probe(seed, obstacle))
            continue
        if vectors is None:
            references = cell.words.with_row_index("wanted").group_by("path").agg("wanted", "row_index")
            vectors = read_vectors(setting.store, references, *room.shape)
        parts = split_cell.standardised(vectors, room)
        new_probes, new_steps = sparse_probes(split_cell, *parts) if is_sparse else ([split_cell.probe(*parts)], [])
        probes += new_probes
        steps += new_steps
    names = [cell.name._replace(dimension_set=own.cell.dimension_set) for own in probes]
    return [
        replace(own, cell=name, n_words=n_words, n_sampled=len(cell.words))
        for own, name in zip(probes, names, strict=True)
    ], steps
