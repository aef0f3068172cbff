"""A study's cells on their way through the workers."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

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
from agreebase.ingest.machine import in_processes
from agreebase.progress import Progress
from agreebase.store.activations import read_vectors
from agreebase.store.folder import Store

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Setting:
    """What all of a study's fits share."""

    store: Store
    width: int
    split: Split
    gpu: "torch.device | None"


@dataclass(frozen=True)
class Sample:
    """An analysis's cells, cut down to its limit of words."""

    analysis: Analysis
    cells: list[Cell]
    sizes: list[int]
    """Each cell's words before that."""

    @classmethod
    def of(cls, analysis: Analysis, cells: Sequence[Cell]) -> Self:
        return cls(
            analysis,
            [_sampled(cell, analysis.max_words) for cell in cells],
            [len(own.words) for own in cells],
        )

    @property
    def is_sparse(self) -> bool:
        return self.analysis.analysis == "sparse"

    def paths(self) -> set[str]:
        return {path for cell in self.cells for path in cell.words["path"].unique()}


def fit_samples(
    samples: Sequence[Sample], setting: Setting, progress: Progress
) -> Iterator[tuple[Analysis, list[Probe], list[SparseStep]]]:
    """In order. All the cells stand in one queue, so no worker waits for an analysis to end or to be stored."""
    cells = [(cell, sample.is_sparse) for sample in samples for cell in sample.cells]
    n_workers = count_workers(cells, setting.width)
    if setting.gpu is not None and any(
        len(cell.words) * setting.width >= WORTH_A_GPU for cell, _ in cells
    ):
        n_workers = 1  # On many clusters, a GPU admits only one process.
    else:
        setting = replace(setting, gpu=None)
    calls = [
        [
            (setting, cell, n_words, seeds, sample.is_sparse)
            for cell, n_words in zip(sample.cells, sample.sizes, strict=True)
            for seeds in (
                [SEEDS] if len(sample.cells) >= n_workers else [(seed,) for seed in SEEDS]
            )
        ]
        for sample in samples
    ]
    results = in_processes(_probe_cell, itertools.chain.from_iterable(calls), n_workers)
    for sample, own in zip(samples, calls, strict=True):
        probes: list[Probe] = []
        steps: list[SparseStep] = []
        title = f"probing {sample.analysis.analysis}, layer {sample.analysis.layer}"
        # Threads only slow down small fits. Beside a GPU, the L1 path has the cores to itself.
        n_threads = None if sample.is_sparse and setting.gpu is not None else 1
        with threadpool_limits(n_threads), progress.task(title, len(own), "cells") as advance:
            for new_probes, new_steps in itertools.islice(results, len(own)):
                probes += new_probes
                steps += new_steps
                advance(1)
        yield sample.analysis, probes, steps
    next(results, None)  # Else joblib takes the queue for abandoned, and kills its workers.


def _sampled(cell: Cell, max_words: int) -> Cell:
    words = cell.words.filter(sample_sentences(cell.words["sentence"].to_numpy(), max_words))
    kept = words.select(
        "item_id",
        "position",
        "sentence",
        "cluster_id",
        "label",
        "has_attractor",
        "is_right",
        "path",
        "row_index",
    )
    return replace(cell, words=kept.cast({"path": pl.String}))


def _probe_cell(
    setting: Setting, cell: Cell, n_words: int, seeds: Sequence[int], is_sparse: bool
) -> tuple[list[Probe], list[SparseStep]]:
    """`cell` has been sampled from `n_words` words."""
    probes, steps, vectors = [], [], None
    room = np.empty(
        (len(cell.words), setting.width), np.float32
    )  # Each seed's parts take the place of the last's.
    for seed in seeds:
        split_cell = SplitCell(
            cell.words, seed, setting.split, is_balanced=cell.is_balanced, gpu=setting.gpu
        )
        if obstacle := split_cell.obstacle():
            probes.append(Probe(seed, obstacle))
            continue
        if vectors is None:
            references = (
                cell.words.with_row_index("wanted").group_by("path").agg("wanted", "row_index")
            )
            vectors = read_vectors(setting.store, references, *room.shape)
        parts = split_cell.standardised(vectors, room)
        new_probes, new_steps = (
            sparse_probes(split_cell, *parts) if is_sparse else ([split_cell.probe(*parts)], [])
        )
        probes += new_probes
        steps += new_steps
    names = [cell.name._replace(dimension_set=own.cell.dimension_set) for own in probes]
    return [
        replace(own, cell=name, n_words=n_words, n_sampled=len(cell.words))
        for own, name in zip(probes, names, strict=True)
    ], steps
