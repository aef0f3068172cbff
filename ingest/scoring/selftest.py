"""Finding out, when a model is loaded, which shortcuts give exactly its own results.

Each check goes through the engine as a job's batches do: on the model's device, and in that
device's shapes. The outcome is remembered on this machine, so that the next load is quick.
"""

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import ClassVar

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from agreebase.errors import AgreebaseError, NotFiniteError, first_line
from agreebase.ingest.arrays import Flags, Floats, Matrix, Ragged
from agreebase.ingest.models import kernels
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.devices import describe, fast_dtypes, is_out_of_memory
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.remembered import Remembered
from agreebase.ingest.scoring.batches import UNMASKED, Scope, Treatment
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.layout import Sequences

TOLERANCE = 1e-3
"""How far a sum of several log-probabilities may be off. Float32 rounds by under a tenth of it."""

Check = Callable[[], None]
"""A function that raises an error if the model fails it."""


class WrongResultError(AgreebaseError):
    """The model ran, and gave other numbers than it should. Runs store the text, as an obstacle."""

    code = "wrong-result"


def expect_equal(
    found: npt.ArrayLike, expected: npt.ArrayLike, fault: str, tolerance: float = TOLERANCE
) -> None:
    """Raise a `WrongResultError` that names the `fault`, unless the numbers are close."""
    if not np.allclose(found, expected, rtol=1e-5, atol=tolerance):
        raise WrongResultError(f"{fault}, by {np.abs(np.subtract(found, expected)).max():.2g}")


def first_failure(*checks: Check) -> str | None:
    """Return the first error that these checks meet, in one line, or None if they pass."""
    try:
        for check in checks:
            check()
    except Exception as error:  # It may come from any model's code.
        if is_out_of_memory(error):
            raise  # That says nothing about the model.
        if isinstance(error, AgreebaseError):
            return first_line(error)
        return f"{type(error).__name__}: {first_line(error)}"
    return None


class SelfTest(ABC):
    """Checks of one model on a few sequences of random pieces. Each kind of model has a subclass.

    It is made before any kernel is swapped, so that it compares the engine with the model as it
    came.

    Args:
        engine: The engine whose abilities it settles.
        name: The model's name, for errors.

    Attributes:
        obstacles: For each ability that has been denied, what its check met.
    """

    _sequence_type: ClassVar[type[Sequences]]

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self._model = engine.architecture
        self._name = name
        self.obstacles: dict[str, str] = {}

        n_pieces = self._model.n_outputs
        drawn = np.random.default_rng(0).permutation(min(n_pieces, 1000))
        a, b, c, d, e, f, g, h = drawn[np.arange(8) % n_pieces].tolist()
        self._text: list[int] = [a, b, c, d, e, f]
        self._other_text: list[int] = [a, g, c, d, e, f]  # Only its second piece differs.
        self._texts: list[list[int]] = [[*self._text, g, h], [a, b, c, h, g, f, e], [h, g, b, a]]

        with engine.running(), torch.inference_mode():
            self._require(self._keep_examples)
        if not np.isfinite(self._expected).all():
            raise NotFiniteError(f"{name} gives probabilities that are not numbers.")

    @abstractmethod
    def settle(self) -> None:
        """Give the engine the most abilities that pass their checks, or refuse the model."""

    @abstractmethod
    def _make_examples(self) -> tuple[Sequences, list[float]]:
        """Return sequences of `_texts`, and the log-probability that a plain pass gives each."""

    @abstractmethod
    def _logp_unmasked(self) -> float:
        """Return a log-probability of the later pieces of `_text`."""

    @abstractmethod
    def _logp_masked(self, text: list[int], scope: Scope | None = None) -> float:
        """Return the same for this text, with its second piece hidden from all the others."""

    def why_not_in(self, dtype: str) -> str | None:
        """Return why the model gives no numbers in this precision, or None if it does.

        How near they are to float32's is measured later, on a job's items.
        """

        def check() -> None:
            if not np.isfinite(self._logp(self._examples, dtype=dtype)).all():
                raise WrongResultError("it overflows")

        return first_failure(check)

    def width(self) -> int:
        """Return the length of a word's vector."""
        return len(self._vector(self._text, place=0, layer=0))

    def _keep_examples(self) -> None:
        self._examples, self._expected = self._make_examples()

    def _require(self, *checks: Check) -> None:
        """Refuse a model that fails one of these checks."""
        failure = first_failure(*checks)
        if failure:
            raise AgreebaseError(
                f"{self._name} ({self._model.name}) is not supported on {self._engine.device}: "
                f"{failure}.",
                code="failed-self-test",
            )

    def _grant(self, ability: str, *checks: Check) -> bool:
        """Turn an ability on, and leave it on if the checks pass. Return whether they did."""
        earlier = self._engine.abilities
        self._engine.abilities = replace(earlier, **{ability: True})
        failure = first_failure(*checks)
        if failure:
            self._engine.abilities = earlier
            self.obstacles[ability] = failure
        return not failure

    def _plain_pass(self, text: list[int]) -> Tensor:
        """Return log-probabilities of shape (length, vocabulary), without the engine."""
        ids = torch.tensor([text], device=self._engine.device)
        return self._model.logits(ids)[0].float().log_softmax(-1).cpu()

    def _logp(
        self, sequences: Sequences, treatment: Treatment = UNMASKED, dtype: str = "float32"
    ) -> Floats:
        layout = self._engine.lay_out(sequences, [treatment])
        return self._engine.start(layout, dtype=dtype)().by_piece.sums

    def _vector(self, text: list[int], place: int, layer: int) -> Matrix:
        sequences = self._sequence_type.for_vectors(Ragged.of([text]), Ragged.of([[place]]))
        readings = self._engine.start(self._engine.lay_out(sequences), [layer])()
        vector: Matrix = readings.vectors[layer][0]
        return vector

    def _check_batches(self) -> None:
        found = self._logp(self._examples)
        expect_equal(found, self._expected, "it gives other results in a batch than alone")

    def _check_hiding(self) -> None:
        """A hidden piece must leave no trace, as it does through a convolution or a recurrence."""
        masked = self._logp_masked(self._text)
        trace = abs(masked - self._logp_masked(self._other_text))
        effect = abs(masked - self._logp_unmasked())
        if not trace < min(TOLERANCE, effect / 4):
            raise WrongResultError("a hidden piece still reaches the later ones")

    def _check_scopes(self) -> None:
        """A mask that names every head must be the whole mask, and one that names none no mask."""
        blocks = range(1, self._model.n_layers + 1)
        heads = range(1, (self._model.n_heads or 0) + 1)
        every_head = frozenset((block, head) for block in blocks for head in heads)
        everywhere = self._logp_masked(self._text, every_head)
        nowhere = self._logp_masked(self._text, frozenset())
        if everywhere == nowhere:
            raise WrongResultError("a mask in each head changes nothing")
        expected = [self._logp_masked(self._text), self._logp_unmasked()]
        expect_equal([everywhere, nowhere], expected, "a mask in each head differs from one in all")


@dataclass(frozen=True)
class Findings:
    """What a model turned out to be on its device, in values that JSON can hold.

    Attributes:
        abilities: The fields of its `Abilities`.
        obstacles: For each ability that it lacks, and each 16-bit precision that it cannot run in,
            what the check met.
        width: The length of a word's vector.
        swapped_layers: The layers that faster kernels replace.
        word_ends: A bit for each piece, in base 64, for whether the word before it is over. It is
            kept because finding those decodes every piece.
    """

    abilities: dict[str, bool]
    obstacles: dict[str, str]
    width: int
    swapped_layers: list[str]
    word_ends: str


def start_engine(
    loaded: LoadedModel, model: Architecture, self_test: type[SelfTest], name: str, dtype: str
) -> tuple[Engine, Findings]:
    """Return an engine with a model's abilities and faster kernels, and what was found out.

    Args:
        loaded: The network, on its devices, and its tokenizer.
        model: Where the network's parts are.
        self_test: The checks for its kind of model. They run unless their outcome is remembered.
        name: The model's name, for errors.
        dtype: The precision that it will be asked for, besides float32. It may be "auto".
    """
    entry = _cache_entry(loaded, dtype)
    remembered = entry.read() if entry else None
    if remembered:
        findings = Findings(**remembered)
        engine = Engine(model, _unpack(findings.word_ends, model.n_outputs), loaded.device)
        engine.abilities = Abilities(**findings.abilities)
        kernels.use_kernels(model, _kernel_dtype(dtype), findings.swapped_layers)
        _require_exact_products(engine)
        return engine, findings

    word_ends = loaded.tokenizer.word_ends(model.n_outputs)
    engine = Engine(model, word_ends, loaded.device)
    _require_exact_products(engine)
    test = self_test(engine, name)
    swapped_layers = []
    if loaded.device.type == "cpu" and not loaded.is_spread and model.takes_kernels:
        with engine.running():
            swapped_layers = kernels.choose_kernels(model, _kernel_dtype(dtype))
    test.settle()
    for narrow in _narrow_dtypes(dtype, loaded.device):
        obstacle = test.why_not_in(narrow)
        if obstacle:
            test.obstacles[narrow] = obstacle
    findings = Findings(
        asdict(engine.abilities), test.obstacles, test.width(), swapped_layers, _pack(word_ends)
    )
    if entry:
        entry.write(asdict(findings))
    return engine, findings


def _cache_entry(loaded: LoadedModel, dtype: str) -> Remembered | None:
    if loaded.fingerprint is None:
        return None
    # The checks depend on where each weight is and how it is held, and the kernels on the threads.
    weights = [(weight.device, weight.dtype) for weight in loaded.network.parameters()]
    n_threads = torch.get_num_threads()
    return Remembered(loaded.fingerprint, describe(loaded.device), dtype, weights, n_threads)


def _kernel_dtype(dtype: str) -> torch.dtype:
    kernel_dtype: torch.dtype = torch.float32 if dtype == "auto" else getattr(torch, dtype)
    return kernel_dtype


def _narrow_dtypes(dtype: str, device: torch.device) -> tuple[str, ...]:
    """Return the 16-bit precisions that a job may ask for."""
    if dtype == "auto":
        return fast_dtypes(device)
    return () if dtype == "float32" else (dtype,)


def _pack(flags: Flags) -> str:
    return base64.b64encode(np.packbits(flags).tobytes()).decode()


def _unpack(packed: str, n_flags: int) -> Flags:
    octets = np.frombuffer(base64.b64decode(packed), np.uint8)
    return np.unpackbits(octets, count=n_flags).astype(np.bool_)


def _require_exact_products(engine: Engine) -> None:
    """NVIDIA's libraries may have been told to use TF32 before we came, and then ignore torch."""
    if engine.device.type != "cuda":
        return
    with engine.running():
        fine = torch.full((256, 256), 1 + 2**-16, device=engine.device)
        is_exact = torch.equal(fine @ torch.eye(256, device=engine.device), fine)
    if not is_exact:
        raise AgreebaseError(
            f"{engine.device} rounds float32 products to TF32, whatever torch is told. Start again "
            "without the environment variable NVIDIA_TF32_OVERRIDE.",
            code="forced-tf32",
        )
