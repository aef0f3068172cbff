"""Taking batches through a back end, with the host's work done while the device runs.

No step loops over pieces in Python. While the device runs one batch, other threads prepare the next
ones and write the last. A pass reaches the device as one small array of integers, from which it
builds the masks. The host waits once for a batch, and once more for what is scored again. On a GPU,
a row's length is a multiple of 64 and a pass has a full count of rows or a power of two, so that
shapes recur.

A job may multiply in 16 bits. The margins that are then close to zero are scored again in
float32, so that no decision depends on the precision.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Generic, Self

import numpy as np

from agreebase.errors import NotFiniteError
from agreebase.ingest.arrays import Flags, Floats
from agreebase.ingest.scoring.backend import Backend, Prepared
from agreebase.ingest.scoring.batches import Batch, Result, Scores

_MAX_PREPARING_THREADS = 4
_BAND_IN_ERRORS = 4
"""The band is wider than the error measured, since a corpus has larger errors than its sample."""


@dataclass(frozen=True)
class Precision:
    """How a job computes.

    Attributes:
        dtype: The precision of the matrix products.
        band: A margin nearer to zero than this may have the wrong sign, and is scored again in
            float32.
        error_limit: If that changes a margin by more than this, its whole batch is scored again.
    """

    dtype: str = "float32"
    band: float = 0
    error_limit: float = 0

    @classmethod
    def measured(cls, dtype: str, error: float, tolerance: float = np.inf) -> Self:
        """Return how to compute in a 16-bit precision whose error has been measured.

        Args:
            dtype: That precision.
            error: Its largest error on a sample, in nats.
            tolerance: The error that the job's scores are to stay within.
        """
        band = _BAND_IN_ERRORS * error
        return cls(dtype, band, error_limit=min(band, tolerance))


FLOAT32 = Precision()


@dataclass(frozen=True)
class _FirstScoring(Generic[Prepared]):
    """A batch that has been scored once, in the job's precision.

    Attributes:
        result: None if the numbers overflowed.
        close: If some variants must be scored again, a flag for each variant and their inputs.
    """

    prepared: Prepared
    result: Result | None
    close: tuple[Flags, Prepared] | None = None


class Scorer(Generic[Prepared]):
    """Scores batches with one back end, in any precision."""

    def __init__(self, backend: Backend[Prepared]) -> None:
        self.backend = backend

    def score(self, batch: Batch, precision: Precision = FLOAT32) -> Result:
        """Return one batch's result. Several threads may call this, to overlap their batches."""
        prepared = self.backend.prepare(batch)
        wait = self.backend.start(prepared, precision.dtype)
        return self._rescore(self._review(batch, prepared, wait, precision), precision)

    def score_all(
        self, batches: Iterable[Batch], precision: Precision = FLOAT32
    ) -> Iterator[Result]:
        """Yield each batch's result, in order.

        This thread only feeds the device, while others read, prepare and review the batches. A
        device that works on its own gets the next batch before the last one is waited for.
        """
        n_threads = max(1, min(_MAX_PREPARING_THREADS, (os.cpu_count() or 1) - 1))
        with ExitStack() as stack:
            reader = ThreadPoolExecutor(1)
            preparers = ThreadPoolExecutor(n_threads)
            reviewer = ThreadPoolExecutor(1)
            for pool in (reader, preparers, reviewer):
                stack.callback(pool.shutdown, cancel_futures=True)

            previous: Future[_FirstScoring[Prepared]] | None = None
            for batch, prepared in self._prepare_ahead(iter(batches), reader, preparers, n_threads):
                wait = self.backend.start(prepared, precision.dtype)
                if not self.backend.is_asynchronous:
                    yield self._rescore(self._review(batch, prepared, wait, precision), precision)
                    continue
                if previous:
                    yield self._rescore(previous.result(), precision)
                previous = reviewer.submit(self._review, batch, prepared, wait, precision)
            if previous:
                yield self._rescore(previous.result(), precision)

    def measure_errors(self, batches: Sequence[Batch], dtypes: Sequence[str]) -> dict[str, float]:
        """Return how far each of these 16-bit precisions is from float32 on these batches.

        That is its largest error in a margin or in a word's surprisal, in nats. It is infinite if
        the precision overflows.
        """
        errors = dict.fromkeys(dtypes, 0.0)
        for batch in batches:
            prepared = self.backend.prepare(batch)
            exact = self.backend.start(prepared, "float32")()
            for dtype in dtypes:
                try:
                    error = _result_error(self.backend.start(prepared, dtype)(), exact)
                except NotFiniteError:
                    error = math.inf
                errors[dtype] = max(errors[dtype], error)
        return errors

    def _prepare_ahead(
        self, batches: Iterator[Batch], reader: Executor, preparers: Executor, n_ahead: int
    ) -> Iterator[tuple[Batch, Prepared]]:
        def prepare(reading: Future[Batch | None]) -> tuple[Batch, Prepared] | None:
            batch = reading.result()
            if batch is None:
                return None
            return batch, self.backend.prepare(batch)

        coming: deque[Future[tuple[Batch, Prepared] | None]] = deque()
        while True:
            while len(coming) <= n_ahead:
                reading = reader.submit(next, batches, None)
                coming.append(preparers.submit(prepare, reading))
            ready = coming.popleft().result()
            if ready is None:
                return
            yield ready

    def _review(
        self, batch: Batch, prepared: Prepared, wait: Callable[[], Result], precision: Precision
    ) -> _FirstScoring[Prepared]:
        """Wait for a batch's scores, and prepare the variants that need float32."""
        if precision.dtype == "float32":
            return _FirstScoring(prepared, wait())
        try:
            result = wait()
        except NotFiniteError:
            return _FirstScoring(prepared, None)
        is_close = _close_variants(batch, result.scores, precision.band)
        if not is_close.any():
            return _FirstScoring(prepared, result)
        close_inputs = self.backend.prepare(batch.only(is_close))
        return _FirstScoring(prepared, result, (is_close, close_inputs))

    def _rescore(self, first: _FirstScoring[Prepared], precision: Precision) -> Result:
        """Score the close variants again, or all of a batch that overflowed or erred too much."""
        if first.result is not None:
            if first.close is None:
                return first.result
            is_close, close_inputs = first.close
            exact = self.backend.start(close_inputs, "float32")()
            if _margin_error(first.result.scores[is_close], exact.scores) <= precision.error_limit:
                _overwrite(first.result, is_close, exact)
                return first.result
        result = self.backend.start(first.prepared, "float32")()
        result.scores.is_rescored[:] = True
        return result


def _all_margins(scores: Scores) -> Floats:
    return np.stack([scores.margin, scores.sentence_margin, scores.baseline_margin])


def _close_variants(batch: Batch, scores: Scores, band: float) -> Flags:
    """Flag the variants with a decision inside the band.

    An item's untreated variants go with them, since those cost nothing more.
    """
    margins = _all_margins(scores)  # (3, variants)
    decisions = margins if batch.judges_baselines else margins[:2]
    is_close = (np.abs(decisions) < band).any(axis=0)
    is_scored = ~np.isnan(margins).all(axis=0)
    is_untreated = batch.variants.words.lengths == 0
    is_of_close_item = np.isin(batch.variants.item, batch.variants.item[is_close])
    is_chosen: Flags = is_close | (is_scored & is_untreated & is_of_close_item)
    return is_chosen


def _margin_error(rounded: Scores, exact: Scores) -> float:
    return _largest_difference(_all_margins(rounded), _all_margins(exact))


def _result_error(rounded: Result, exact: Result) -> float:
    error = _margin_error(rounded.scores, exact.scores)
    if rounded.word_scores is None or exact.word_scores is None:
        return error
    return max(error, _largest_difference(rounded.word_scores.logp, exact.word_scores.logp))


def _largest_difference(first: Floats, second: Floats) -> float:
    # NaN stands for a score that neither has.
    return float(np.nanmax(np.abs(first - second), initial=0))


def _overwrite(result: Result, is_chosen: Flags, exact: Result) -> None:
    """Write the float32 scores of the chosen variants over their 16-bit ones."""
    for field in fields(Scores):
        getattr(result.scores, field.name)[is_chosen] = getattr(exact.scores, field.name)
    result.scores.is_rescored[is_chosen] = True
    if result.donor_margins is not None:
        result.donor_margins[is_chosen] = exact.donor_margins
