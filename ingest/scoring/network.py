"""What all the back ends share that run a torch network on the engine."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from agreebase.errors import AgreebaseError, NotFiniteError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.devices import describe, fast_dtypes
from agreebase.ingest.models.facts import ModelFacts, package_versions
from agreebase.ingest.models.kernels import matrix_kernel
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.spec import CONTEXTS, PLLS
from agreebase.ingest.models.word_lists import WordListTokenizer
from agreebase.ingest.scoring.backend import Backend
from agreebase.ingest.scoring.batches import UNMASKED, Batch, Donors, Treatment
from agreebase.ingest.scoring.causal.alignment import Alignment
from agreebase.ingest.scoring.clozes import Clozes
from agreebase.ingest.scoring.das import Lesson, search_direction
from agreebase.ingest.scoring.layout import Layout
from agreebase.ingest.scoring.masked.alignment import MaskedAlignment
from agreebase.ingest.scoring.patching import Patching
from agreebase.ingest.scoring.results import Result
from agreebase.ingest.scoring.selftest import SelfTest
from agreebase.ingest.scoring.sequences import Readings, Sequences
from agreebase.ingest.scoring.trial import start_engine


@dataclass(frozen=True)
class LaidOut:
    alignment: Alignment | MaskedAlignment
    layout: Layout | None
    """None if no item can be scored."""
    layers: tuple[int, ...]


@dataclass(frozen=True)
class LaidOutPatches:
    patching: Patching
    contexts: Layout | None
    layout: Layout | None


class NetworkBackend(Backend[LaidOut | LaidOutPatches]):
    architecture: ClassVar[type[Architecture]]
    self_test: ClassVar[type[SelfTest]]

    def __init__(self, loaded: LoadedModel, name: str, dtype: str) -> None:
        """The network is on its devices. `dtype` is the precision that it was loaded for, or "auto"."""
        self._name, self.tokenizer, device = name, loaded.tokenizer, loaded.device
        model = self.architecture(loaded.network)
        if (
            isinstance(self.tokenizer, WordListTokenizer)
            and len(self.tokenizer.words) != model.n_outputs
        ):
            counts = f"{len(self.tokenizer.words):,} words, and the model gives {model.n_outputs:,} logits"
            raise AgreebaseError(f"The vocabulary of {name} has {counts}.")
        largest = max(model.blocks.parameters(), key=torch.Tensor.numel, default=torch.zeros(0))
        self.engine, trial = start_engine(loaded, model, self.self_test, name, dtype)
        if dtype in trial.obstacles:
            raise AgreebaseError(
                f"{name} ({model.name}) cannot run in {dtype} on {device}: {trial.obstacles[dtype]}. Leave out --dtype."
            )
        self.is_asynchronous = device.type == "cuda"
        self.needs_files = loaded.is_spread
        settings = {
            "kernels": matrix_kernel(model),
            "weights": str(largest.dtype).removeprefix("torch."),
            "context": str(model.context),
            "is_word_level": str(self.tokenizer.is_word_level).lower(),
        }
        settings |= {f"why_not_{what}": obstacle for what, obstacle in trial.obstacles.items()}
        if loaded.tokenizer_warning:
            settings["tokenizer_warning"] = loaded.tokenizer_warning
        tried = fast_dtypes(device) if dtype == "auto" else ()
        self.facts = ModelFacts(
            kind="causal" if model.is_causal else "masked",
            architecture=model.name,
            device=describe(device),
            fast_dtypes=tuple(narrow for narrow in tried if narrow not in trial.obstacles),
            n_layers=model.n_layers,
            n_heads=model.n_heads,
            width=trial.width,
            n_parameters=model.n_parameters,
            pieces_in_a_pass=self.engine.budget.max_pieces,
            abilities=self.engine.abilities,
            why_no_masks=trial.obstacles.get("takes_masks"),
            why_no_scopes=trial.obstacles.get("takes_scopes"),
            has_item_vectors=not model.is_causal,
            last_hidden_word=-2 if model.is_causal else -1,
            last_editable_layer=model.n_layers if model.is_causal else model.n_layers - 1,
            default_context=None if model.is_causal else CONTEXTS[0],
            default_pll=None if model.is_causal else PLLS[0],
            passes_per_item=1 if model.is_causal else 4,
            tokenizer_warning=loaded.tokenizer_warning,
            settings=settings,
            versions=package_versions(),
            notes=loaded.notes,
        )

    @abstractmethod
    def _align(self, batch: Batch) -> Alignment | MaskedAlignment: ...

    def prepare(self, batch: Batch) -> LaidOut | LaidOutPatches:
        self._check_abilities(batch)
        if batch.donors is not None and len(batch.variants):
            patching = self._patching(batch, batch.donors)
            return LaidOutPatches(
                patching,
                self._lay_out(patching.contexts),
                self._lay_out(patching.sequences, batch.treatments),
            )
        alignment = self._align(batch)
        return LaidOut(
            alignment, self._lay_out(alignment.sequences, batch.treatments), tuple(batch.layers)
        )

    def _patching(self, batch: Batch, donors: Donors) -> Patching:
        return Patching(batch, donors, self._align, is_causal=self.engine.architecture.is_causal)

    def _lay_out(
        self, sequences: Sequences | Clozes, treatments: Sequence[Treatment] = (UNMASKED,)
    ) -> Layout | None:
        return self.engine.lay_out(sequences, treatments) if len(sequences) else None

    def _check_abilities(self, batch: Batch) -> None:
        abilities, variants = self.engine.abilities, batch.variants
        for index in np.unique(variants.treatment[variants.words.lengths > 0]).tolist():
            name, scope, edit = batch.treatments[index]
            if not edit and not (
                abilities.takes_masks and (scope is None or abilities.takes_scopes)
            ):
                raise AgreebaseError(
                    f"{self._name} ({self.facts.architecture}) cannot take the mask of {name}."
                )

    def start(self, prepared: LaidOut | LaidOutPatches, dtype: str) -> Callable[[], Result]:
        if isinstance(prepared, LaidOut):
            wait = self._start(prepared.layout, prepared.layers, dtype)
            return lambda: prepared.alignment.result(self._finite(wait(), dtype))
        contexts = self._start(prepared.contexts, prepared.patching.layers, dtype)()
        wait = self._start(prepared.layout, (), dtype, Patching.donor_states(contexts))
        return lambda: prepared.patching.result(
            self._finite(contexts, dtype), self._finite(wait(), dtype)
        )

    def _start(
        self,
        layout: Layout | None,
        layers: Sequence[int],
        dtype: str,
        donor_states: dict[int, Matrix] | None = None,
    ) -> Callable[[], Readings]:
        return self.engine.start(layout, layers, dtype, donor_states) if layout else Readings.empty

    def _finite(self, readings: Readings, dtype: str) -> Readings:
        """In 16 bits, a vector can overflow where no score does."""
        if not np.isfinite(np.append(readings.by_piece.values, readings.by_end.values)).all():
            raise NotFiniteError(
                f"{self._name} gave a log-probability that is infinite or not a number."
            )
        if dtype != "float32" and not all(
            np.isfinite(vectors).all() for vectors in readings.vectors.values()
        ):
            raise NotFiniteError(f"{self._name} gave a vector that is infinite or not a number.")
        return readings

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        lessons = []
        for batch in batches:
            if batch.donors is not None and len(batch.variants):
                patching = self._patching(batch, batch.donors)
                if layout := self._lay_out(patching.patched.sequences, batch.treatments):
                    contexts = self._start(
                        self._lay_out(patching.contexts), patching.layers, "float32"
                    )()
                    lessons.append(
                        Lesson(patching.patched, layout, Patching.donor_states(contexts))
                    )
        if not lessons:
            raise AgreebaseError(
                "No training item can be patched at these words, so no direction can be trained."
            )
        return search_direction(self.engine, lessons, self.facts.width, dtype, n_steps, advance)
