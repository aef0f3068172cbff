"""Batches through a back end, with the host's work done while the device runs."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Generic, NamedTuple

from agreebase.ingest.models.backends.base import Backend, Prepared
from agreebase.ingest.scoring.arrays import Flags
from agreebase.ingest.scoring.batches import Batch
from agreebase.ingest.scoring.rescoring import Band, put_back, to_rescore
from agreebase.ingest.scoring.results import Result

_MAX_PREPARING_THREADS = 4


class Scored(NamedTuple):
    result: Result
    band: Band
    """As it stands after this batch."""


@dataclass(frozen=True)
class _Review(Generic[Prepared]):
    """A batch after its first pass, with the inputs of the variants to score again."""

    batch: Batch
    result: Result
    is_chosen: Flags | None = None
    again: Prepared | None = None


class Scorer(Generic[Prepared]):
    def __init__(self, backend: Backend[Prepared]) -> None:
        self.backend, self._dtype = backend, backend.facts.dtype

    def score(self, batch: Batch, band: Band) -> Scored:
        """One batch from start to end. Several threads may call this, to overlap their batches."""
        wait = self.backend.start(self.backend.prepare(batch), self._dtype)
        return self._finish(self._review(batch, wait, band), band)

    def score_all(self, batches: Iterable[Batch], band: Band) -> Iterator[Scored]:
        """In order. This thread only feeds the device; others read, prepare and review the batches.

        A device that works on its own is given the next batch before the last one's results are waited for.
        """
        n_threads = max(1, min(_MAX_PREPARING_THREADS, (os.cpu_count() or 1) - 1))
        with ExitStack() as stack:
            reader, preparers, reviewer = (ThreadPoolExecutor(n) for n in (1, n_threads, 1))
            for pool in (reader, preparers, reviewer):
                stack.callback(pool.shutdown, cancel_futures=True)
            earlier: Future[_Review[Prepared]] | None = None
            for batch, prepared in self._prepared(iter(batches), reader, preparers, n_threads):
                wait = self.backend.start(prepared, self._dtype)
                if not self.backend.is_asynchronous:
                    scored = self._finish(self._review(batch, wait, band), band)
                    band = scored.band
                    yield scored
                    continue
                if earlier:
                    scored = self._finish(earlier.result(), band)
                    band = scored.band
                    yield scored
                earlier = reviewer.submit(self._review, batch, wait, band)
            if earlier:
                yield self._finish(earlier.result(), band)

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

    def _review(self, batch: Batch, wait: Callable[[], Result], band: Band) -> _Review[Prepared]:
        result = wait()
        if self._dtype == "float32" or not (is_chosen := to_rescore(batch, result.scores, band)).any():
            return _Review(batch, result)
        return _Review(batch, result, is_chosen, self.backend.prepare(batch.only(is_chosen)))

    def _finish(self, review: _Review[Prepared], band: Band) -> Scored:
        """One more pass, in float32; and another whenever its errors widen the band."""
        batch, result = review.batch, review.result
        while review.is_chosen is not None and review.again is not None:
            exact = self.backend.start(review.again, "float32")()
            if result.donor_margins is not None:
                result.donor_margins[review.is_chosen] = exact.donor_margins
            band = put_back(batch, result.scores, review.is_chosen, exact.scores, band)
            review = self._review(batch, lambda: result, band)
        return Scored(result, band)
