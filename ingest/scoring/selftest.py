"""Finding out, when a model is loaded, which shortcuts give exactly its own results."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.arrays import Floats, Lists, Matrix
from agreebase.ingest.scoring.batches import UNMASKED, Scope, Treatment
from agreebase.ingest.scoring.clozes import Clozes
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.sequences import Sequences

_TOLERANCE = 1e-3
"""On a sum of several log-probabilities. Rounding in float32 stays under a tenth of it."""
_FAILURES = (AgreebaseError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class SelfTest(ABC):
    """Made before any kernel is swapped, so that it compares the engine with the model as it came."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._error: Exception | None = None
        n_pieces = engine.architecture.n_outputs
        drawn = np.random.default_rng(0).permutation(min(n_pieces, 1000))
        a, b, c, d, e, f, g, h = drawn[np.arange(8) % n_pieces].tolist()
        self._trunk: list[int] = [a, b, c, d, e, f]
        self._other: list[int] = [a, g, c, d, e, f]
        self._texts: list[list[int]] = [[*self._trunk, g, h], [a, b, c, h, g, f, e], [h, g, b, a]]
        self._examples, self._expected = self._make_examples()

    @abstractmethod
    def _make_examples(self) -> tuple[Sequences | Clozes, list[float]]:
        """Some inputs for the engine, and the log-probabilities that plain passes give them."""

    @abstractmethod
    def settle(self, name: str) -> None:
        """Give the engine the most abilities that pass, or refuse the model."""

    @abstractmethod
    def _for_vector(self, pieces: list[int], place: int) -> Sequences | Clozes: ...

    @abstractmethod
    def _visible(self) -> float:
        """A log-probability of the trunk's later pieces."""

    @abstractmethod
    def _masked(self, pieces: list[int], scope: Scope | None = None) -> float:
        """The same, with the second piece hidden from all the others."""

    @torch.inference_mode()
    def _plain(self, pieces: list[int]) -> Tensor:
        """(length, vocabulary)"""
        ids = torch.tensor([pieces], device=self._engine.device)
        return self._engine.architecture.logits(ids)[0].float().log_softmax(-1)

    def _require(self, name: str, check: Callable[[], bool], fault: str) -> None:
        """Refuse a model that fails this check, or that the engine does not run as plain passes do."""
        kind = self._engine.architecture.name
        if not np.isfinite(self._expected).all():
            raise AgreebaseError(f"{name} gives probabilities that are not numbers.")
        if self._try(Abilities(), self._equals_plain, check):
            return
        if self._error:
            raise AgreebaseError(
                f"The architecture of {name}, {kind}, is not supported: {self._error}"
            ) from self._error
        raise AgreebaseError(f"{name} ({kind}) {fault}, or gives other results in a batch than alone.")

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

    def _logp(self, sequences: Sequences | Clozes, treatment: Treatment = UNMASKED, dtype: str = "float32") -> Floats:
        return self._engine.start(self._engine.lay_out(sequences, [treatment]), dtype=dtype)().by_piece.sums

    def vector(self, pieces: list[int], place: int, layer: int) -> Matrix:
        layout = self._engine.lay_out(self._for_vector(pieces, place))
        vector: Matrix = self._engine.start(layout, [layer])().vectors[layer][0]
        return vector

    def width(self) -> int:
        return len(self.vector(self._trunk, 0, 0))

    def _equals_plain(self) -> bool:
        return bool(np.allclose(self._logp(self._examples), self._expected, rtol=1e-5, atol=_TOLERANCE))

    def _hides(self) -> bool:
        """A hidden piece leaves no trace, as it would through a convolution or a recurrent state."""
        hidden = self._masked(self._trunk)
        return abs(hidden - self._masked(self._other)) < min(_TOLERANCE, abs(hidden - self._visible()) / 4)

    def _keeps_scopes(self) -> bool:
        model = self._engine.architecture
        heads = [(block, head) for block in range(1, model.n_layers + 1) for head in range(1, (model.n_heads or 0) + 1)]
        everywhere, nowhere = (self._masked(self._trunk, frozenset(scope)) for scope in (heads, []))
        expected = [self._masked(self._trunk), self._visible()]
        return bool(np.allclose([everywhere, nowhere], expected, rtol=0, atol=_TOLERANCE)) and everywhere != nowhere


class CausalSelfTest(SelfTest):
    def _make_examples(self) -> tuple[Sequences, list[float]]:
        by_piece = [self._plain(own)[range(len(own) - 1), own[1:]].tolist() for own in self._texts]
        self._expected_end = by_piece[0][-1]
        return Sequences.plain(Lists.of(self._texts), 1), [sum(own) for own in by_piece]

    def settle(self, name: str) -> None:
        engine = self._engine
        self._require(name, self._is_causal, "does not read strictly from left to right, as a causal model does")
        if self._try(Abilities(takes_masks=True), self._equals_plain, self._hides):
            if engine.architecture.can_branch:
                self._try(replace(engine.abilities, takes_trees=True), self._uses_positions, self._equals_plain)
            self._try(replace(engine.abilities, takes_scopes=True), self._keeps_scopes)
        self._try(replace(engine.abilities, skips_unread_rows=True), self._equals_plain, self._needs_no_other_row)

    def _for_vector(self, pieces: list[int], place: int) -> Sequences:
        return Sequences.for_vectors(Lists.of([pieces]), Lists.of([[place]]))

    def _needs_no_other_row(self) -> bool:
        """A convolution after the last feed-forward layer would bring in the rows that are not read."""
        end = Sequences.plain(Lists.of(self._texts[:1]), len(self._texts[0]) - 1)
        return bool(np.allclose(self._logp(end), self._expected_end, rtol=1e-5, atol=_TOLERANCE / 10))

    def _is_causal(self) -> bool:
        """A later piece counts for nothing beside an earlier one. In a mixture of experts it does change rounding."""
        start, last = self._trunk[:3], self._trunk[3]
        examples = ([*start, last], [*start, self._other[1]], [*self._other[:3], last])
        first, later, earlier = (self.vector(own, 2, self._engine.architecture.n_layers) for own in examples)
        return bool(np.abs(later - first).max() <= 1e-3 * np.abs(earlier - first).max())

    def _visible(self) -> float:
        return float(self._logp(Sequences.plain(Lists.of([self._trunk]), 3))[0])

    def _masked(self, pieces: list[int], scope: Scope | None = None) -> float:
        masked = replace(Sequences.plain(Lists.of([pieces]), 3), treated_from=np.array([2]), hidden=Lists.of([[1]]))
        return float(self._logp(masked, Treatment("masked", scope))[0])

    @torch.inference_mode()
    def _uses_positions(self) -> bool:
        """ALiBi goes by a piece's place in the row, whatever position it is given."""
        ids = torch.tensor([self._trunk[:3]], device=self._engine.device)
        mask = torch.full((1, 1, 3, 3), torch.finfo(torch.float32).min, device=ids.device).triu(1)
        near, far = (self._engine.architecture.logits(ids, ids.new_tensor([at]), mask) for at in ([0, 1, 2], [0, 4, 7]))
        return not torch.equal(near, far)


class MaskedSelfTest(SelfTest):
    """Any piece will do for the mask token here."""

    def _make_examples(self) -> tuple[Clozes, list[float]]:
        """One is longer than any window, since our mask must impose those as the model's own does."""
        model = self._engine.architecture
        length = min(model.context, 2 * max(window or 0 for window in model.windows) + 10)
        clozes = self._clozes([*self._texts, self._texts[1][::-1], np.resize(self._texts[0], length).tolist()])
        inputs = np.split(clozes.pieces.values, clozes.pieces.offsets[1:-1])
        answers = clozes.answers.values.tolist()
        with torch.inference_mode():
            ids = torch.tensor([self._trunk], device=self._engine.device)
            self._states: list[Tensor] = [*(model.model(input_ids=ids, output_hidden_states=True).hidden_states or ())]
        return clozes, [
            float(self._plain(own.tolist())[2, answer]) for own, answer in zip(inputs, answers, strict=True)
        ]

    def _clozes(self, texts: list[list[int]]) -> Clozes:
        places = np.full(len(texts), 2)
        return Clozes.masking(Lists.of(texts), places, places + 1, self._trunk[0])

    def settle(self, name: str) -> None:
        engine = self._engine
        self._require(name, self._has_layers, "has layers that are not the outputs of its blocks")
        if self._try(Abilities(takes_masks=True), self._equals_plain, self._hides):
            self._try(replace(engine.abilities, takes_scopes=True), self._keeps_scopes)
        self._try(replace(engine.abilities, skips_unread_rows=True), self._equals_plain)

    def _for_vector(self, pieces: list[int], place: int) -> Clozes:
        return Clozes.for_vectors(Lists.of([pieces]), Lists.of([[place]]))

    def _has_layers(self) -> bool:
        """A layer is the model's own hidden state of that number, and is as wide as the others."""
        found = [self.vector(self._trunk, 2, layer) for layer in (0, 1, self._engine.architecture.n_layers)]
        if len({len(vector) for vector in found}) > 1:
            return False
        return len(self._states) < 3 or bool(np.allclose(found[1], self._states[1][0, 2].tolist(), atol=_TOLERANCE))

    def _visible(self) -> float:
        return float(self._logp(self._clozes([self._trunk]))[0])

    def _masked(self, pieces: list[int], scope: Scope | None = None) -> float:
        others = Lists.of([[place for place in range(len(pieces)) if place != 1]])
        masked = replace(self._clozes([pieces]), treated=others, hidden=Lists.of([[1]]))
        return float(self._logp(masked, Treatment("masked", scope))[0])
