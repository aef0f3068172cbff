"""Batches through a back end, with the host's work done while the device runs."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Generic

from agreebase.errors import NotFiniteError
from agreebase.ingest.arrays import Flags
from agreebase.ingest.scoring.backend import Backend, Prepared
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.rescoring import (
    FLOAT32,
    Precision,
    close_variants,
    margin_error,
    put_back,
    result_error,
)
from agreebase.ingest.scoring.results import Result

_MAX_PREPARING_THREADS = 4


@dataclass(frozen=True)
class _FirstPass(Generic[Prepared]):
    """A batch that has been scored once, in the job's precision."""

    prepared: Prepared
    result: Result | None
    """None if it overflowed."""
    close: tuple[Flags, Prepared] | None = None
    """The variants to score again, if there are any, and their inputs."""


class Scorer(Generic[Prepared]):
    def __init__(self, backend: Backend[Prepared]) -> None:
        self.backend = backend

    def measure_errors(self, batches: Sequence[Batch], dtypes: Sequence[str]) -> dict[str, float]:
        """Each 16-bit precision's largest error on these batches, in nats. It is infinite if one overflows."""
        errors = dict.fromkeys(dtypes, 0.0)
        for batch in batches:
            prepared = self.backend.prepare(batch)
            exact = self.backend.start(prepared, "float32")()
            for dtype in dtypes:
                try:
                    error = result_error(self.backend.start(prepared, dtype)(), exact)
                except NotFiniteError:
                    error = math.inf
                errors[dtype] = max(errors[dtype], error)
        return errors

    def score(self, batch: Batch, precision: Precision = FLOAT32) -> Result:
        """One batch from start to end. Several threads may call this, to overlap their batches."""
        prepared = self.backend.prepare(batch)
        wait = self.backend.start(prepared, precision.dtype)
        return self._finish(self._review(batch, prepared, wait, precision), precision)

    def score_all(
        self, batches: Iterable[Batch], precision: Precision = FLOAT32
    ) -> Iterator[Result]:
        """In order. This thread only feeds the device; others read, prepare and review the batches.

        A device that works on its own is given the next batch before the last one's results are waited for.
        """
        n_threads = max(1, min(_MAX_PREPARING_THREADS, (os.cpu_count() or 1) - 1))
        with ExitStack() as stack:
            reader, preparers, reviewer = (ThreadPoolExecutor(n) for n in (1, n_threads, 1))
            for pool in (reader, preparers, reviewer):
                stack.callback(pool.shutdown, cancel_futures=True)
            earlier: Future[_FirstPass[Prepared]] | None = None
            for batch, prepared in self._prepared(iter(batches), reader, preparers, n_threads):
                wait = self.backend.start(prepared, precision.dtype)
                if not self.backend.is_asynchronous:
                    yield self._finish(self._review(batch, prepared, wait, precision), precision)
                    continue
                if earlier:
                    yield self._finish(earlier.result(), precision)
                earlier = reviewer.submit(self._review, batch, prepared, wait, precision)
            if earlier:
                yield self._finish(earlier.result(), precision)

    def _prepared(
        self, batches: Iterator[Batch], reader: Executor, preparers: Executor, n_ahead: int
    ) -> Iterator[tuple[Batch, Prepared]]:
        def prepare(read: Future[Batch | None]) -> tuple[Batch, Prepared] | None:
            batch = read.result()
            return None if batch is None else (batch, self.backend.prepare(batch))

        coming: deque[Future[tuple[Batch, Prepared] | None]] = deque()
        while True:
            while len(coming) <= n_ahead:
                coming.append(preparers.submit(prepare, reader.submit(next, batches, None)))
            if (ready := coming.popleft().result()) is None:
                return
            yield ready

    def _review(
        self, batch: Batch, prepared: Prepared, wait: Callable[[], Result], precision: Precision
    ) -> _FirstPass[Prepared]:
        """Wait for a batch's scores, and prepare those that need float32."""
        if precision.dtype == "float32":
            return _FirstPass(prepared, wait())
        try:
            result = wait()
        except NotFiniteError:
            return _FirstPass(prepared, None)
        is_close = close_variants(batch, result.scores, precision.band)
        if not is_close.any():
            return _FirstPass(prepared, result)
        return _FirstPass(prepared, result, (is_close, self.backend.prepare(batch.only(is_close))))

    def _finish(self, first: _FirstPass[Prepared], precision: Precision) -> Result:
        """Score the close variants again in float32; or all of a batch that overflowed, or that erred too much."""
        if first.result is not None:
            if first.close is None:
                return first.result
            is_close, inputs = first.close
            exact = self.backend.start(inputs, "float32")()
            if margin_error(first.result.scores[is_close], exact.scores) <= precision.error_limit:
                put_back(first.result, is_close, exact)
                return first.result
        result = self.backend.start(first.prepared, "float32")()
        result.scores.is_rescored[:] = True
        return result
