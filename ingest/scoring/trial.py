"""Trying a loaded model on its device, for its kernels, abilities and precisions. The outcome is remembered."""

import base64
from dataclasses import asdict, dataclass

import numpy as np
import torch

from agreebase.errors import AgreebaseError
from agreebase.ingest.models import kernels
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.devices import describe, fast_dtypes
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.remembered import Remembered
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.selftest import SelfTest


@dataclass(frozen=True)
class Trial:
    """What a model turned out to be, in values that JSON can hold."""

    abilities: dict[str, bool]
    obstacles: dict[str, str]
    """For each ability that it lacks, and each 16-bit precision that it cannot run in, what the check met."""
    width: int
    swapped_layers: list[str]
    word_ends: str
    """A bit for each piece, in base 64: whether the word before it is over. Finding those decodes every piece."""


def start_engine(
    loaded: LoadedModel, model: Architecture, self_test: type[SelfTest], name: str, dtype: str
) -> tuple[Engine, Trial]:
    """An engine with the model's faster kernels and its abilities, by a new trial or a remembered one."""
    device = loaded.device
    if device.type == "cpu":
        kernels.keep_freed_memory()
    memory = _memory_of(loaded, dtype)
    kernel_dtype = getattr(torch, dtype.replace("auto", "float32"))
    if memory and (remembered := memory.read()):
        trial = Trial(**remembered)
        bits = np.unpackbits(
            np.frombuffer(base64.b64decode(trial.word_ends), np.uint8), count=model.n_outputs
        )
        engine = Engine(model, bits.astype(np.bool_), device)
        engine.abilities = Abilities(**trial.abilities)
        kernels.use_kernels(model, kernel_dtype, trial.swapped_layers)
        _require_exact_products(engine)
        return engine, trial

    word_ends = loaded.tokenizer.word_ends(model.n_outputs)
    engine = Engine(model, word_ends, device)
    _require_exact_products(engine)
    test = self_test(engine, name)
    swapped_layers = []
    if device.type == "cpu" and not loaded.is_spread and model.takes_kernels:
        with engine.running():
            swapped_layers = kernels.choose_kernels(model, kernel_dtype)
    test.settle()
    for narrow in fast_dtypes(device) if dtype == "auto" else {dtype} - {"float32"}:
        if obstacle := test.why_not_in(narrow):
            test.obstacles[narrow] = obstacle
    packed_ends = base64.b64encode(np.packbits(word_ends).tobytes()).decode()
    trial = Trial(
        asdict(engine.abilities), test.obstacles, test.width(), swapped_layers, packed_ends
    )
    if memory:
        memory.write(asdict(trial))
    return engine, trial


def _memory_of(loaded: LoadedModel, dtype: str) -> Remembered | None:
    """The trial depends on where each weight is and how it is held, and the kernels on the number of threads."""
    if loaded.fingerprint is None:
        return None
    weights = [(weight.device, weight.dtype) for weight in loaded.network.parameters()]
    return Remembered(
        loaded.fingerprint, describe(loaded.device), dtype, weights, torch.get_num_threads()
    )


def _require_exact_products(engine: Engine) -> None:
    """NVIDIA's libraries may have been told to use TF32 before we came, and then do not listen to torch."""
    if engine.device.type != "cuda":
        return
    with engine.running():
        fine = torch.full((256, 256), 1 + 2**-16, device=engine.device)
        is_exact = torch.equal(fine @ torch.eye(256, device=engine.device), fine)
    if not is_exact:
        raise AgreebaseError(
            f"{engine.device} rounds float32 products to TF32, whatever torch is told. Start again without the "
            "environment variable NVIDIA_TF32_OVERRIDE."
        )
