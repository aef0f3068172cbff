"""The back end for any torch network that runs on the engine. Each kind of model subclasses it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypedDict

import numpy as np
import torch

from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError, NotFiniteError
from agreebase.ingest.arrays import Matrix
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.components import UnreachableError
from agreebase.ingest.models.devices import choose_device, describe, fast_dtypes
from agreebase.ingest.models.facts import ModelFacts, package_versions
from agreebase.ingest.models.kernels import matrix_kernel
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.tokenization import Tokenizer
from agreebase.ingest.models.word_lists import WordListTokenizer
from agreebase.ingest.scoring import das
from agreebase.ingest.scoring.alignment import Alignment
from agreebase.ingest.scoring.backend import Backend
from agreebase.ingest.scoring.batches import (
    UNMASKED,
    Attributions,
    Batch,
    ComponentPatch,
    Result,
    Treatment,
)
from agreebase.ingest.scoring.components.attribution import attribute
from agreebase.ingest.scoring.components.donated import DonatedValues
from agreebase.ingest.scoring.components.patches import start_patches
from agreebase.ingest.scoring.components.selftest import ComponentTest
from agreebase.ingest.scoring.inspection import INSPECTIONS, Inspection
from agreebase.ingest.scoring.layout import Layout, Readings, Sequences
from agreebase.ingest.scoring.patching import Patching, source_states
from agreebase.ingest.scoring.selftest import Findings, SelfTest, start_engine


class KindFacts(TypedDict):
    """The fields of `ModelFacts` that follow from the kind of model: what its runs can do."""

    kind: str
    has_item_vectors: bool
    last_hidden_word: int
    last_editable_layer: int
    default_context: str | None
    default_pll: str | None
    passes_per_item: int


@dataclass(frozen=True)
class PreparedItems:
    """A batch without patches, ready for the device. It has no layout if nothing can be scored."""

    alignment: Alignment[Any]
    layout: Layout | None
    layers: tuple[int, ...]


@dataclass(frozen=True)
class PreparedPatches:
    """A batch of patches, ready for the device: the layouts of its first and its second round."""

    patching: Patching[Any]
    source_layout: Layout | None
    layout: Layout | None


@dataclass(frozen=True)
class PreparedComponents:
    """A batch of patches inside the blocks, of which some can be scored, with each one's edit."""

    batch: Batch
    patching: Patching[Any]
    patches: Sequence[ComponentPatch]


Prepared = PreparedItems | PreparedPatches | PreparedComponents | Inspection


class NetworkBackend(Backend[Prepared]):
    """Aligns a batch, lays it out, and runs it on the engine.

    A subclass names its three classes, and fills in `_align` and `_kind_facts`.

    Args:
        loaded: The network, on its devices, and its tokenizer.
        name: The model's name, for errors.
        dtype: The precision that it was loaded for, or "auto".
    """

    architecture: ClassVar[type[Architecture]]
    self_test: ClassVar[type[SelfTest]]
    patching: ClassVar[type[Patching[Any]]]

    def __init__(self, loaded: LoadedModel, name: str, dtype: str) -> None:
        self._name = name
        self.tokenizer = loaded.tokenizer
        self.is_asynchronous = loaded.device.type == "cuda"
        self.needs_files = loaded.is_spread

        model = self.architecture(loaded.network)
        self._require_matching_vocabulary(model)
        weights_dtype = _dtype_of_weights(model)  # The engine may swap the layers that hold them.
        self.engine, findings = start_engine(loaded, model, self.self_test, name, dtype)
        if dtype in findings.obstacles:
            raise AgreebaseError(
                f"{name} ({model.name}) cannot run in {dtype} on {loaded.device}: "
                f"{findings.obstacles[dtype]}. Leave out ",
                Option("dtype"),
                ".",
                code="unsupported-dtype",
            )
        self._component_test = ComponentTest(self.engine)
        self.facts = self._gather_facts(loaded, findings, dtype, weights_dtype)

    @abstractmethod
    def _align(self, batch: Batch) -> Alignment[Any]:
        """Return a batch as this model reads it."""

    @abstractmethod
    def _kind_facts(self) -> KindFacts:
        """Return what a run of this model can do."""

    def _require_matching_vocabulary(self, model: Architecture) -> None:
        if not isinstance(self.tokenizer, WordListTokenizer):
            return
        n_words = len(self.tokenizer.words)
        if n_words != model.n_outputs:
            raise AgreebaseError(
                f"The vocabulary of {self._name} has {n_words:,} words, and the model gives "
                f"{model.n_outputs:,} logits.",
                code="vocabulary-mismatch",
            )

    def _gather_facts(
        self, loaded: LoadedModel, findings: Findings, dtype: str, weights_dtype: str
    ) -> ModelFacts:
        model = self.engine.architecture
        settings = {
            "kernels": matrix_kernel(model),
            "weights": weights_dtype,
            "context": str(model.context),
            "is_word_level": str(self.tokenizer.is_word_level).lower(),
        }
        for denied, obstacle in findings.obstacles.items():
            settings[f"why_not_{denied}"] = obstacle
        if loaded.tokenizer_warning:
            settings["tokenizer_warning"] = loaded.tokenizer_warning
        tried = fast_dtypes(loaded.device) if dtype == "auto" else ()
        return ModelFacts(
            **self._kind_facts(),
            architecture=model.name,
            device=describe(loaded.device),
            fast_dtypes=tuple(narrow for narrow in tried if narrow not in findings.obstacles),
            n_layers=model.n_layers,
            n_heads=model.n_heads,
            width=findings.width,
            n_parameters=model.n_parameters,
            pieces_in_a_pass=self.engine.budget.max_pieces,
            abilities=self.engine.abilities,
            why_no_masks=findings.obstacles.get("takes_masks"),
            why_no_scopes=findings.obstacles.get("takes_scopes"),
            tokenizer_warning=loaded.tokenizer_warning,
            settings=settings,
            versions=package_versions(),
            notes=loaded.notes,
        )

    def prepare(self, batch: Batch) -> Prepared:
        if batch.inspection:
            return INSPECTIONS[batch.inspection](self.engine, batch.items, self._align(batch))
        self._require_abilities(batch)
        patching = self._patching_of(batch)
        if patching:
            edits = [edit for _, _, edit in batch.treatments if isinstance(edit, ComponentPatch)]
            if edits and len(patching.patched.sequences):
                return PreparedComponents(batch, patching, edits)
            source_layout = self._lay_out(patching.first_round)
            layout = self._lay_out(patching.second_round, batch.treatments)
            return PreparedPatches(patching, source_layout, layout)
        alignment = self._align(batch)
        layout = self._lay_out(alignment.sequences, batch.treatments)
        return PreparedItems(alignment, layout, tuple(batch.layers))

    def start(self, prepared: Prepared, dtype: str) -> Callable[[], Result]:
        if isinstance(prepared, Inspection):
            return prepared.result
        if isinstance(prepared, PreparedItems):
            wait = self._start(prepared.layout, prepared.layers, dtype)
            return lambda: prepared.alignment.result(self._finite(wait(), dtype))
        if isinstance(prepared, PreparedComponents):
            return self._start_components(prepared, dtype)
        patching = prepared.patching
        sources = self._start(prepared.source_layout, patching.layers, dtype)()
        wait = self._start(prepared.layout, (), dtype, source_states(sources))
        return lambda: patching.result(self._finite(sources, dtype), self._finite(wait(), dtype))

    def n_units(self, component: str) -> int:
        if obstacle := self._component_test.obstacle(component):
            raise UnreachableError(
                f"No {component} of {self._name} ({self.facts.architecture}) can be patched. "
                f"Its self-test found: {obstacle}."
            )
        return self._component_test.n_units(component)

    def _start_components(self, prepared: PreparedComponents, dtype: str) -> Callable[[], Result]:
        engine = self.engine
        patching = prepared.patching
        component = prepared.patches[0].component
        n_units = self.n_units(component)
        if prepared.patches[0].is_estimate:
            result = self._estimate(prepared, component, n_units)
            return lambda: result
        asked = np.unique(patching.patched.sequences.treatment)
        blocks = {block for index in asked for block in prepared.patches[index].units}
        donated = DonatedValues(engine, patching, component, blocks, n_units, dtype)
        test = self._component_test
        wait = start_patches(engine, test, patching, prepared.patches, donated, dtype)
        first = donated.readings
        return lambda: patching.result(self._finite(first, dtype), self._finite(wait(), dtype))

    def _estimate(self, prepared: PreparedComponents, component: str, n_units: int) -> Result:
        """Return a batch's attributions, always in float32. Its scores are with no patch."""
        batch = prepared.batch
        patching = prepared.patching
        blocks = range(1, self.facts.n_layers + 1)
        donated = DonatedValues(self.engine, patching, component, blocks, n_units, "float32")
        estimates = attribute(self.engine, patching.patched, donated)
        item_ids = batch.items.item_id[batch.variants.item[np.unique(patching.patched.owner)]]
        unpatched = self._start(self._lay_out(patching.second_round), (), "float32")()
        result = patching.result(donated.readings, unpatched)
        return replace(result, attributions=Attributions(item_ids, estimates))

    def search_direction(
        self, batches: Sequence[Batch], dtype: str, n_steps: int, advance: Callable[[int], object]
    ) -> Matrix:
        training = []
        for batch in batches:
            patching = self._patching_of(batch)
            if patching is None or not len(patching.patched.sequences):
                continue
            layout = self.engine.lay_out(patching.patched.sequences, batch.treatments)
            sources = self._start(self._lay_out(patching.first_round), patching.layers, "float32")()
            training.append(das.TrainingBatch(patching.patched, layout, source_states(sources)))
        if not training:
            raise AgreebaseError(
                "No training item can be patched at these words, so no direction can be trained.",
                code="nothing-to-patch",
            )
        width = self.facts.width
        return das.search_direction(self.engine, training, width, dtype, n_steps, advance)

    def _require_abilities(self, batch: Batch) -> None:
        """Refuse a batch with a mask that the self-test found this model unable to take."""
        abilities = self.engine.abilities
        variants = batch.variants
        for index in np.unique(variants.treatment[variants.words.lengths > 0]).tolist():
            name, scope, edit = batch.treatments[index]
            takes_mask = abilities.takes_masks and (scope is None or abilities.takes_scopes)
            if not edit and not takes_mask:
                raise AgreebaseError(
                    f"{self._name} ({self.facts.architecture}) cannot take the mask of {name}.",
                    code="cannot-mask",
                )

    def _patching_of(self, batch: Batch) -> Patching[Any] | None:
        if batch.donors is None or not len(batch.variants):
            return None
        return self.patching(batch, batch.donors, self._align)

    def _lay_out(
        self, sequences: Sequences, treatments: Sequence[Treatment] = (UNMASKED,)
    ) -> Layout | None:
        return self.engine.lay_out(sequences, treatments) if len(sequences) else None

    def _start(
        self,
        layout: Layout | None,
        layers: Sequence[int],
        dtype: str,
        states: dict[int, Matrix] | None = None,
    ) -> Callable[[], Readings]:
        if layout is None:
            return Readings.empty
        return self.engine.start(layout, layers, dtype, states)

    def _finite(self, readings: Readings, dtype: str) -> Readings:
        """Return the readings, or raise `NotFiniteError` if they overflowed."""
        if not np.isfinite(np.append(readings.by_piece.values, readings.by_end.values)).all():
            raise NotFiniteError(
                f"{self._name} gave a log-probability that is infinite or not a number."
            )
        # In 16 bits, a vector can overflow where no score does.
        matrices = readings.vectors.values()
        if dtype != "float32" and not all(np.isfinite(matrix).all() for matrix in matrices):
            raise NotFiniteError(f"{self._name} gave a vector that is infinite or not a number.")
        return readings


def on_one_device(network: torch.nn.Module, tokenizer: Tokenizer, device_name: str) -> LoadedModel:
    """Move a whole network to the device that a name such as "auto" chooses."""
    notes: list[Diagnostic] = []
    device = choose_device(device_name, notes.append)
    return LoadedModel(network.to(device), tokenizer, device, tuple(notes))


def _dtype_of_weights(model: Architecture) -> str:
    """Return the name of the precision that the largest weight of the blocks is held in."""
    largest = max(model.blocks.parameters(), key=torch.Tensor.numel, default=torch.zeros(0))
    return str(largest.dtype).removeprefix("torch.")
