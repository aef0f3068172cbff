"""The back ends of causal models, with their self-test and their way of patching."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
import transformers

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Flags, Integers, Ragged
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import LoadedModel, load_pretrained
from agreebase.ingest.models.module_architecture import ModuleArchitecture
from agreebase.ingest.models.research_models import load_gulordava_et_al, load_li_et_al
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.scoring.alignment import Forms
from agreebase.ingest.scoring.batches import Batch, Donors, Scope, Treatment
from agreebase.ingest.scoring.causal.alignment import CausalAlignment
from agreebase.ingest.scoring.causal.trees import CausalSequences
from agreebase.ingest.scoring.network import KindFacts, NetworkBackend, on_one_device
from agreebase.ingest.scoring.patching import Matches, Patching
from agreebase.ingest.scoring.selftest import TOLERANCE, SelfTest, WrongResultError, expect_equal


class CausalSelfTest(SelfTest):
    """Checks that a model reads from left to right, and whether it takes masks and trees."""

    _sequence_type = CausalSequences

    def settle(self) -> None:
        self._engine.abilities = Abilities()
        self._require(self._check_left_to_right, self._check_batches)
        if self._grant("takes_masks", self._check_batches, self._check_hiding):
            self._grant("takes_trees", self._check_positions, self._check_batches)
            self._grant("takes_scopes", self._check_scopes)
        self._grant("skips_unread_rows", self._check_batches, self._check_last_piece_alone)

    def _make_examples(self) -> tuple[CausalSequences, list[float]]:
        by_piece = []
        for text in self._texts:
            logp = self._plain_pass(text)
            by_piece.append(logp[range(len(text) - 1), text[1:]].tolist())
        self._expected_last_piece = by_piece[0][-1]
        examples = CausalSequences.plain(Ragged.of(self._texts), first_scored=1)
        return examples, [sum(terms) for terms in by_piece]

    def _logp_unmasked(self) -> float:
        plain = CausalSequences.plain(Ragged.of([self._text]), first_scored=3)
        return float(self._logp(plain)[0])

    def _logp_masked(self, text: list[int], scope: Scope | None = None) -> float:
        plain = CausalSequences.plain(Ragged.of([text]), first_scored=3)
        masked = replace(plain, treated_from=np.array([2]), hidden=Ragged.of([[1]]))
        return float(self._logp(masked, Treatment("masked", scope))[0])

    def _check_left_to_right(self) -> None:
        """A later piece must count for nothing beside an earlier one.

        In a mixture of experts it does change the rounding, so some difference is allowed.
        """
        text = self._text[:4]
        other = self._other_text[:4]
        layer = self._model.n_layers
        vector = self._vector(text, 2, layer)
        later_changed = self._vector([*text[:3], other[1]], 2, layer)
        earlier_changed = self._vector(other, 2, layer)
        by_later = np.abs(later_changed - vector).max()
        by_earlier = np.abs(earlier_changed - vector).max()
        if not by_later <= 1e-3 * by_earlier:
            raise WrongResultError(
                "it does not read strictly from left to right, as a causal model does"
            )

    def _check_positions(self) -> None:
        """A tree needs position ids to count. ALiBi goes by a piece's column, whatever its id."""
        device = self._engine.device
        with self._engine.running(), torch.inference_mode():
            ids = torch.tensor([self._text[:3]], device=device)
            mask = torch.full((1, 1, 3, 3), torch.finfo(torch.float32).min, device=device).triu(1)
            near = self._model.logits(ids, ids.new_tensor([[0, 1, 2]]), mask)
            far = self._model.logits(ids, ids.new_tensor([[0, 4, 7]]), mask)
        if torch.equal(near, far) or not self._model.can_branch:
            raise WrongResultError(
                "it goes by places in the row, and not by the positions that it is given"
            )

    def _check_last_piece_alone(self) -> None:
        """A convolution after the last feed-forward layer would bring in the unread nodes."""
        text = self._texts[0]
        found = self._logp(CausalSequences.plain(Ragged.of([text]), first_scored=len(text) - 1))
        fault = "its last block mixes the pieces"
        expect_equal(found, self._expected_last_piece, fault, TOLERANCE / 10)


class CausalPatching(Patching[CausalSequences]):
    """Patches the prefix. Its states do not depend on the form, so both forms take the same."""

    def _corresponds(self, donors: Donors) -> Flags:
        # With no start token, a target may have no prefix, and so no score.
        return self._base.prefix_lengths[donors.item] > 0

    def _is_context(self, from_form: Integers, n_form_pieces: Integers) -> Flags:
        return from_form < 0

    def _match_sequences(self, by_donor: Matches, base_forms: Forms[CausalSequences]) -> Matches:
        return by_donor[base_forms.owner]

    def _states_needed(self, base_forms: Forms[CausalSequences]) -> tuple[Integers, Integers]:
        prefix_lengths = base_forms.sequences.first_scored
        n_states = np.where(base_forms.is_wrong, 0, prefix_lengths)
        # The correct forms come first, so a donor's index is also that of its correct form.
        return n_states, base_forms.owner

    def _can_reach_target(self, positions: Integers, target_positions: Integers) -> Flags:
        # A patch of a later word is no fault. It is scored, and changes nothing.
        return positions < target_positions


class CausalBackend(NetworkBackend):
    """Runs a causal model of the Hugging Face library. It takes any files that no other reads."""

    architecture: ClassVar[type[Architecture]] = Architecture
    self_test = CausalSelfTest
    patching = CausalPatching

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return True

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        return cls(load_pretrained(files, auto_class, dtype, resources), files.name, dtype)

    def _align(self, batch: Batch) -> CausalAlignment:
        model = self.engine.architecture
        tokenizer = self.tokenizer.following(batch.conventions)
        return CausalAlignment(batch, tokenizer, model.context, model.n_layers)

    def _kind_facts(self) -> KindFacts:
        return KindFacts(
            kind="causal",
            has_item_vectors=False,
            last_hidden_word=-2,  # The word before the target is the one that predicts it.
            last_editable_layer=self.engine.architecture.n_layers,
            default_context=None,
            default_pll=None,
            passes_per_item=1,
        )


class LiEtAlBackend(CausalBackend):
    """Runs a checkpoint in the format of Li et al.'s code."""

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.is_checkpoint

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        _refuse_library_options(files, resources, "in Li et al.'s format")
        network, tokenizer = load_li_et_al(files.model.folder)
        return cls(on_one_device(network, tokenizer, resources.device), files.name, dtype)


class ModuleBackend(CausalBackend):
    """Runs a plain module from ids to logits. Those are small, so "auto" means float32."""

    architecture = ModuleArchitecture

    def __init__(self, loaded: LoadedModel, name: str, dtype: str) -> None:
        super().__init__(loaded, name, "float32" if dtype == "auto" else dtype)

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.state_dict is not None

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        _refuse_library_options(files, resources, "a state dict")
        network, tokenizer = load_gulordava_et_al(*files.model_paths)
        return cls(on_one_device(network, tokenizer, resources.device), files.name, dtype)


def auto_class(config: Any) -> Any:
    """Return the class of transformers that loads a causal model with this configuration.

    Some, such as Mistral 3, are listed only with an image encoder, which text does not use.
    """
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    takes_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if takes_images and not is_causal and not config.is_encoder_decoder:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _refuse_library_options(files: ModelFiles, resources: Resources, format_name: str) -> None:
    """Refuse the options that only a model of the Hugging Face library can take."""
    if files.adapter or resources.max_memory:
        raise AgreebaseError(
            f"{files.name} is {format_name}, which takes no ",
            Option("adapter"),
            " or ",
            Option("max_memory"),
            ".",
            code="option-of-another-model",
        )
