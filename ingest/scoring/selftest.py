"""Finding out, when a model is loaded, which shortcuts give exactly its own results."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.arrays import Floats, Lists, Matrix
from agreebase.ingest.scoring.batches import UNMASKED, Scope, Treatment
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.sequences import Sequences

_TOLERANCE = 1e-3
"""On a sum of several log-probabilities. Rounding in float32 stays under a tenth of it."""
_FAILURES = (AgreebaseError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class SelfTest:
    """Made before any kernel is swapped, so that it compares the engine with the model as it came."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._error: Exception | None = None
        model = engine.architecture
        a, b, c, d, e, f, g, h = (
            np.random.default_rng(0).permutation(min(model.n_outputs, 1000))[np.arange(8) % model.n_outputs].tolist()
        )
        self._trunk = [a, b, c, d, e, f]
        self._other = [a, g, c, d, e, f]
        examples = [[*self._trunk, g, h], [a, b, c, h, g, f, e], [h, g, b, a]]
        self._examples = Sequences.plain(Lists.of(examples), 1)
        by_piece = [self._plain(pieces) for pieces in examples]
        self._expected, self._expected_end = [sum(own) for own in by_piece], by_piece[0][-1]
        self._end = Sequences.plain(Lists.of(examples[:1]), len(examples[0]) - 1)

    @torch.inference_mode()
    def _plain(self, pieces: list[int]) -> list[float]:
        ids = torch.tensor([pieces], device=self._engine.device)
        logp = self._engine.architecture.logits(ids)[0, :-1].to(ids.device).log_softmax(-1)
        return logp.gather(1, ids[0, 1:, None])[:, 0].tolist()

    def settle(self, name: str) -> None:
        """Give the engine the most abilities that pass, or refuse the model."""
        engine = self._engine
        if not np.isfinite(self._expected).all():
            raise AgreebaseError(f"{name} gives probabilities that are not numbers.")
        if not self._try(Abilities(), self._equals_plain, self._is_causal):
            if self._error:
                raise AgreebaseError(
                    f"The architecture of {name}, {engine.architecture.name}, is not supported: {self._error}"
                ) from self._error
            raise AgreebaseError(
                f"{name} ({engine.architecture.name}) does not read strictly from left to right, or gives other "
                "results in a batch than alone. agreebase scores causal language models only."
            )
        if self._try(Abilities(takes_masks=True), self._equals_plain, self._hides):
            if engine.architecture.can_branch:
                self._try(replace(engine.abilities, takes_trees=True), self._uses_positions, self._equals_plain)
            self._try(replace(engine.abilities, takes_scopes=True), self._keeps_scopes)
        self._try(replace(engine.abilities, skips_unread_rows=True), self._equals_plain, self._needs_no_other_row)

    def runs_in(self, dtype: str) -> bool:
        """Whether the model gives numbers at all in this precision. How near they are is measured on the items."""
        return self._try(
            self._engine.abilities, lambda: bool(np.isfinite(self._logp(self._examples, dtype=dtype)).all())
        )

    def _try(self, abilities: Abilities, *checks: Callable[[], bool]) -> bool:
        """A lack of memory says nothing about the model, so it is never taken for a failure."""
        earlier, self._engine.abilities = self._engine.abilities, abilities
        try:
            if all(check() for check in checks):
                return True
        except _FAILURES as error:
            if is_out_of_memory(error):
                raise
            self._error = error
        self._engine.abilities = earlier
        return False

    def _logp(self, sequences: Sequences, treatment: Treatment = UNMASKED, dtype: str = "float32") -> Floats:
        return self._engine.start(self._engine.lay_out(sequences, [treatment]), dtype=dtype)().logp

    def vector(self, pieces: list[int], place: int, layer: int) -> Matrix:
        layout = self._engine.lay_out(Sequences.for_vectors(Lists.of([pieces]), Lists.of([[place]])))
        vector: Matrix = self._engine.start(layout, [layer])().vectors[layer][0]
        return vector

    def _equals_plain(self) -> bool:
        return bool(np.allclose(self._logp(self._examples), self._expected, rtol=1e-5, atol=_TOLERANCE))

    def _needs_no_other_row(self) -> bool:
        """A convolution after the last feed-forward layer would bring in the rows that are not read."""
        return bool(np.allclose(self._logp(self._end), self._expected_end, rtol=1e-5, atol=_TOLERANCE / 10))

    def _is_causal(self) -> bool:
        """A later piece counts for nothing beside an earlier one. In a mixture of experts it does change rounding."""
        start, last = self._trunk[:3], self._trunk[3]
        examples = ([*start, last], [*start, self._other[1]], [*self._other[:3], last])
        first, later, earlier = (self.vector(own, 2, self._engine.architecture.n_layers) for own in examples)
        return bool(np.abs(later - first).max() <= 1e-3 * np.abs(earlier - first).max())

    def _visible(self) -> float:
        return float(self._logp(Sequences.plain(Lists.of([self._trunk]), 3))[0])

    def _masked(self, pieces: list[int], scope: Scope | None = None) -> float:
        """The last pieces' log-probability, with the second piece hidden from all that follow it."""
        masked = replace(Sequences.plain(Lists.of([pieces]), 3), treated_from=np.array([2]), hidden=Lists.of([[1]]))
        return float(self._logp(masked, Treatment("masked", scope))[0])

    def _hides(self) -> bool:
        """A hidden piece leaves no trace, as it would through a convolution or a recurrent state."""
        hidden = self._masked(self._trunk)
        return abs(hidden - self._masked(self._other)) < min(_TOLERANCE, abs(hidden - self._visible()) / 4)

    @torch.inference_mode()
    def _uses_positions(self) -> bool:
        """ALiBi goes by a piece's place in the row, whatever position it is given."""
        ids = torch.tensor([self._trunk[:3]], device=self._engine.device)
        mask = torch.full((1, 1, 3, 3), torch.finfo(torch.float32).min, device=ids.device).triu(1)
        near, far = (self._engine.architecture.logits(ids, ids.new_tensor([at]), mask) for at in ([0, 1, 2], [0, 4, 7]))
        return not torch.equal(near, far)

    def _keeps_scopes(self) -> bool:
        model = self._engine.architecture
        heads = [(block, head) for block in range(1, model.n_layers + 1) for head in range(1, (model.n_heads or 0) + 1)]
        everywhere, nowhere = (self._masked(self._trunk, frozenset(scope)) for scope in (heads, []))
        expected = [self._masked(self._trunk), self._visible()]
        return bool(np.allclose([everywhere, nowhere], expected, rtol=0, atol=_TOLERANCE)) and everywhere != nowhere
