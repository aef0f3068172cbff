"""Finding out, when a model is loaded, which shortcuts give exactly its own results.

Each check goes through the engine as a job's batches do: on the model's device, and in that device's shapes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from agreebase.errors import AgreebaseError, first_line
from agreebase.ingest.arrays import Floats, Matrix, Ragged
from agreebase.ingest.models.devices import is_out_of_memory
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.scoring.batches import UNMASKED, Scope, Treatment
from agreebase.ingest.scoring.clozes import Clozes
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.sequences import Sequences

_TOLERANCE = 1e-3
"""On a sum of several log-probabilities. Rounding in float32 stays under a tenth of it."""

Check = Callable[[], None]
"""It raises an error if the model fails it."""


class _WrongResultError(AgreebaseError):
    """The model ran, and gave other numbers than it should."""


def _what_fails(*checks: Check) -> str | None:
    """The first error that these checks meet. A lack of memory says nothing about the model, and is raised."""
    try:
        for check in checks:
            check()
    except Exception as error:  # It may come from any model's code.
        if is_out_of_memory(error):
            raise
        is_ours = isinstance(error, AgreebaseError)
        return first_line(error) if is_ours else f"{type(error).__name__}: {first_line(error)}"
    return None


def _expect_equal(
    found: npt.ArrayLike, expected: npt.ArrayLike, fault: str, tolerance: float = _TOLERANCE
) -> None:
    if not np.allclose(found, expected, rtol=1e-5, atol=tolerance):
        raise _WrongResultError(f"{fault}, by {np.abs(np.subtract(found, expected)).max():.2g}")


class SelfTest(ABC):
    """Made before any kernel is swapped, so that it compares the engine with the model as it came."""

    _examples: Sequences | Clozes
    _expected: list[float]
    """The log-probability that a plain pass gives each example."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._name = name
        self.obstacles: dict[str, str] = {}
        """For each ability that has been denied, what its check met."""
        n_pieces = engine.architecture.n_outputs
        drawn = np.random.default_rng(0).permutation(min(n_pieces, 1000))
        a, b, c, d, e, f, g, h = drawn[np.arange(8) % n_pieces].tolist()
        self._trunk: list[int] = [a, b, c, d, e, f]
        self._other: list[int] = [a, g, c, d, e, f]
        self._texts: list[list[int]] = [[*self._trunk, g, h], [a, b, c, h, g, f, e], [h, g, b, a]]
        with engine.running(), torch.inference_mode():
            self._require(self._make_examples)
        if not np.isfinite(self._expected).all():
            raise AgreebaseError(f"{name} gives probabilities that are not numbers.")

    @abstractmethod
    def _make_examples(self) -> None:
        """Set the examples, and what is expected of them."""

    @abstractmethod
    def settle(self) -> None:
        """Give the engine the most abilities that pass, or refuse the model."""

    @abstractmethod
    def _for_vector(self, pieces: list[int], place: int) -> Sequences | Clozes: ...

    @abstractmethod
    def _visible(self) -> float:
        """A log-probability of the trunk's later pieces."""

    @abstractmethod
    def _masked(self, pieces: list[int], scope: Scope | None = None) -> float:
        """The same, with the second piece hidden from all the others."""

    def _plain(self, pieces: list[int]) -> Tensor:
        """Log-probabilities from a pass of this one text, without the engine: (length, vocabulary)."""
        ids = torch.tensor([pieces], device=self._engine.device)
        return self._engine.architecture.logits(ids)[0].float().log_softmax(-1).cpu()

    def _require(self, *checks: Check) -> None:
        """Refuse a model that fails one of these."""
        if failure := _what_fails(*checks):
            engine = self._engine
            raise AgreebaseError(
                f"{self._name} ({engine.architecture.name}) is not supported on {engine.device}: {failure}."
            )

    def _grant(self, ability: str, *checks: Check) -> bool:
        """Turn an ability on, and leave it on if the checks pass with it. Returns whether they did."""
        earlier = self._engine.abilities
        self._engine.abilities = replace(earlier, **{ability: True})
        if failure := _what_fails(*checks):
            self._engine.abilities = earlier
            self.obstacles[ability] = failure
        return not failure

    def why_not_in(self, dtype: str) -> str | None:
        """Why the model gives no numbers in this precision. How near they are is measured on a job's items."""

        def gives_numbers() -> None:
            if not np.isfinite(self._logp(self._examples, dtype=dtype)).all():
                raise _WrongResultError("it overflows")

        return _what_fails(gives_numbers)

    def _logp(
        self, sequences: Sequences | Clozes, treatment: Treatment = UNMASKED, dtype: str = "float32"
    ) -> Floats:
        return self._engine.start(
            self._engine.lay_out(sequences, [treatment]), dtype=dtype
        )().by_piece.sums

    def _vector(self, pieces: list[int], place: int, layer: int) -> Matrix:
        layout = self._engine.lay_out(self._for_vector(pieces, place))
        vector: Matrix = self._engine.start(layout, [layer])().vectors[layer][0]
        return vector

    def width(self) -> int:
        return len(self._vector(self._trunk, 0, 0))

    def _equals_plain(self) -> None:
        _expect_equal(
            self._logp(self._examples),
            self._expected,
            "it gives other results in a batch than alone",
        )

    def _hides(self) -> None:
        """A hidden piece leaves no trace, as it would through a convolution or a recurrent state."""
        hidden = self._masked(self._trunk)
        trace = abs(hidden - self._masked(self._other))
        if not trace < min(_TOLERANCE, abs(hidden - self._visible()) / 4):
            raise _WrongResultError("a hidden piece still reaches the later ones")

    def _keeps_scopes(self) -> None:
        model = self._engine.architecture
        heads = [
            (block, head)
            for block in range(1, model.n_layers + 1)
            for head in range(1, (model.n_heads or 0) + 1)
        ]
        everywhere = self._masked(self._trunk, frozenset(heads))
        nowhere = self._masked(self._trunk, frozenset())
        if everywhere == nowhere:
            raise _WrongResultError("a mask in each head changes nothing")
        expected = [self._masked(self._trunk), self._visible()]
        _expect_equal(
            [everywhere, nowhere], expected, "a mask in each head differs from one in all"
        )


class CausalSelfTest(SelfTest):
    def _make_examples(self) -> None:
        by_piece = [
            self._plain(text)[range(len(text) - 1), text[1:]].tolist() for text in self._texts
        ]
        self._examples = Sequences.plain(Ragged.of(self._texts), 1)
        self._expected = [sum(terms) for terms in by_piece]
        self._expected_end = by_piece[0][-1]

    def settle(self) -> None:
        self._engine.abilities = Abilities()
        self._require(self._is_causal, self._equals_plain)
        if self._grant("takes_masks", self._equals_plain, self._hides):
            self._grant("takes_trees", self._uses_positions, self._equals_plain)
            self._grant("takes_scopes", self._keeps_scopes)
        self._grant("skips_unread_rows", self._equals_plain, self._needs_no_other_row)

    def _for_vector(self, pieces: list[int], place: int) -> Sequences:
        return Sequences.for_vectors(Ragged.of([pieces]), Ragged.of([[place]]))

    def _needs_no_other_row(self) -> None:
        """A convolution after the last feed-forward layer would bring in the rows that are not read."""
        end = Sequences.plain(Ragged.of(self._texts[:1]), len(self._texts[0]) - 1)
        _expect_equal(
            self._logp(end), self._expected_end, "its last block mixes the pieces", _TOLERANCE / 10
        )

    def _is_causal(self) -> None:
        """A later piece counts for nothing beside an earlier one. In a mixture of experts it does change rounding."""
        start, last = self._trunk[:3], self._trunk[3]
        texts = ([*start, last], [*start, self._other[1]], [*self._other[:3], last])
        first, later, earlier = (
            self._vector(text, 2, self._engine.architecture.n_layers) for text in texts
        )
        if not np.abs(later - first).max() <= 1e-3 * np.abs(earlier - first).max():
            raise _WrongResultError(
                "it does not read strictly from left to right, as a causal model does"
            )

    def _visible(self) -> float:
        return float(self._logp(Sequences.plain(Ragged.of([self._trunk]), 3))[0])

    def _masked(self, pieces: list[int], scope: Scope | None = None) -> float:
        masked = replace(
            Sequences.plain(Ragged.of([pieces]), 3),
            treated_from=np.array([2]),
            hidden=Ragged.of([[1]]),
        )
        return float(self._logp(masked, Treatment("masked", scope))[0])

    def _uses_positions(self) -> None:
        """ALiBi goes by a piece's place in the row, whatever position it is given."""
        engine = self._engine
        with engine.running(), torch.inference_mode():
            ids = torch.tensor([self._trunk[:3]], device=engine.device)
            mask = torch.full(
                (1, 1, 3, 3), torch.finfo(torch.float32).min, device=engine.device
            ).triu(1)
            near = engine.architecture.logits(ids, ids.new_tensor([[0, 1, 2]]), mask)
            far = engine.architecture.logits(ids, ids.new_tensor([[0, 4, 7]]), mask)
        if torch.equal(near, far) or not engine.architecture.can_branch:
            raise _WrongResultError(
                "it goes by places in the row, and not by the positions that it is given"
            )


class MaskedSelfTest(SelfTest):
    """Any piece will do for the mask token here."""

    def _make_examples(self) -> None:
        """One is longer than any window, since our mask must impose those as the model's own does."""
        model = self._engine.architecture
        length = min(model.context, 2 * max(window or 0 for window in model.windows) + 10)
        clozes = self._clozes(
            [*self._texts, self._texts[1][::-1], np.resize(self._texts[0], length).tolist()]
        )
        inputs = np.split(clozes.pieces.values, clozes.pieces.offsets[1:-1])
        answers = clozes.answers.values.tolist()
        self._examples = clozes
        self._expected = [
            float(self._plain(pieces.tolist())[2, answer])
            for pieces, answer in zip(inputs, answers, strict=True)
        ]
        ids = torch.tensor([self._trunk], device=self._engine.device)
        self._states: list[Tensor] = [
            *(model.model(input_ids=ids, output_hidden_states=True).hidden_states or ())
        ]

    def _clozes(self, texts: list[list[int]]) -> Clozes:
        places = np.full(len(texts), 2)
        return Clozes.masking(Ragged.of(texts), places, places + 1, self._trunk[0])

    def settle(self) -> None:
        self._engine.abilities = Abilities()
        self._require(self._equals_plain, self._has_layers)
        if self._grant("takes_masks", self._equals_plain, self._hides):
            self._grant("takes_scopes", self._keeps_scopes)
        self._grant("skips_unread_rows", self._equals_plain)

    def _for_vector(self, pieces: list[int], place: int) -> Clozes:
        return Clozes.for_vectors(Ragged.of([pieces]), Ragged.of([[place]]))

    def _has_layers(self) -> None:
        """A layer is the model's own hidden state of that number, and is as wide as the others."""
        found = [
            self._vector(self._trunk, 2, layer)
            for layer in (0, 1, self._engine.architecture.n_layers)
        ]
        if len({len(vector) for vector in found}) > 1:
            raise _WrongResultError("its layers differ in width")
        if len(self._states) >= 3:
            _expect_equal(
                found[1],
                self._states[1][0, 2].tolist(),
                "its layers differ from the outputs of its blocks",
            )

    def _visible(self) -> float:
        return float(self._logp(self._clozes([self._trunk]))[0])

    def _masked(self, pieces: list[int], scope: Scope | None = None) -> float:
        others = Ragged.of([[place for place in range(len(pieces)) if place != 1]])
        masked = replace(self._clozes([pieces]), treated=others, hidden=Ragged.of([[1]]))
        return float(self._logp(masked, Treatment("masked", scope))[0])
