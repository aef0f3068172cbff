"""The back end of masked models, with its self-test and its way of patching."""

from dataclasses import replace
from typing import Self, cast

import numpy as np
import torch
import transformers

from agreebase.ingest.arrays import Flags, Integers, Ragged
from agreebase.ingest.models.architecture import MaskedArchitecture
from agreebase.ingest.models.facts import Abilities
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.loading import load_pretrained
from agreebase.ingest.models.spec import DEFAULT_CONTEXT, DEFAULT_PLL, Resources
from agreebase.ingest.models.tokenization import HuggingFaceTokenizer
from agreebase.ingest.scoring.alignment import Forms
from agreebase.ingest.scoring.batches import Batch, Donors, Scope, Treatment
from agreebase.ingest.scoring.masked.alignment import MaskedAlignment
from agreebase.ingest.scoring.masked.clozes import Clozes
from agreebase.ingest.scoring.network import KindFacts, NetworkBackend
from agreebase.ingest.scoring.patching import Matches, Patching
from agreebase.ingest.scoring.selftest import SelfTest, WrongResultError, expect_equal

_GAP = 2
"""The place that the self-test masks and reads."""


class MaskedSelfTest(SelfTest):
    """Checks that a model's layers are where we look for them, and whether it takes masks."""

    _sequence_type = Clozes

    def settle(self) -> None:
        self._engine.abilities = Abilities()
        self._require(self._check_batches, self._check_layers)
        if self._grant("takes_masks", self._check_batches, self._check_hiding):
            self._grant("takes_scopes", self._check_scopes)
        self._grant("skips_unread_rows", self._check_batches)

    def _make_examples(self) -> tuple[Clozes, list[float]]:
        # One text is longer than any window, since our mask must impose those as the model's does.
        widest = max(window or 0 for window in self._model.windows)
        long_text = np.resize(self._texts[0], min(self._model.context, 2 * widest + 10)).tolist()
        clozes = self._clozes([*self._texts, self._texts[1][::-1], long_text])
        inputs = np.split(clozes.pieces.values, clozes.pieces.offsets[1:-1])
        expected = []
        for pieces, answer in zip(inputs, clozes.answers.values.tolist(), strict=True):
            expected.append(float(self._plain_pass(pieces.tolist())[_GAP, answer]))

        ids = torch.tensor([self._text], device=self._engine.device)
        output = self._model.model(input_ids=ids, output_hidden_states=True)
        self._hidden_states: list[torch.Tensor] = list(output.hidden_states or ())
        return clozes, expected

    def _clozes(self, texts: list[list[int]]) -> Clozes:
        places = np.full(len(texts), _GAP)
        mask_id = self._text[0]  # Any piece will do for the mask token here.
        return Clozes.masking(Ragged.of(texts), places, places + 1, mask_id)

    def _logp_unmasked(self) -> float:
        return float(self._logp(self._clozes([self._text]))[0])

    def _logp_masked(self, text: list[int], scope: Scope | None = None) -> float:
        others = Ragged.of([[0, *range(2, len(text))]])
        masked = replace(self._clozes([text]), treated=others, hidden=Ragged.of([[1]]))
        return float(self._logp(masked, Treatment("masked", scope))[0])

    def _check_layers(self) -> None:
        """A layer must be the model's own hidden state of that number, as wide as the others."""
        layers = (0, 1, self._model.n_layers)
        vectors = [self._vector(self._text, _GAP, layer) for layer in layers]
        if len({len(vector) for vector in vectors}) > 1:
            raise WrongResultError("its layers differ in width")
        if len(self._hidden_states) >= 3:
            expected = self._hidden_states[1][0, _GAP].tolist()
            expect_equal(vectors[1], expected, "its layers differ from the outputs of its blocks")


class MaskedPatching(Patching[Clozes]):
    """Patches any word, the target too.

    Every state depends on the mask tokens. So each cloze of the base takes its states from the
    source's cloze that has the same ones.
    """

    def _corresponds(self, donors: Donors) -> Flags:
        base = self._base.outcomes[donors.item]
        source = self._source.outcomes
        same_correct: Flags = base.n_pieces_correct == source.n_pieces_correct
        same_wrong: Flags = base.n_pieces_wrong == source.n_pieces_wrong
        return same_correct & same_wrong

    def _is_context(self, from_form: Integers, n_form_pieces: Integers) -> Flags:
        return (from_form < 0) | (from_form >= n_form_pieces)

    def _match_sequences(self, by_donor: Matches, base_forms: Forms[Clozes]) -> Matches:
        """Shift what follows a form by that form's length, and match its pieces one to one."""
        # These have an entry for each cloze.
        matches = by_donor[base_forms.owner]
        base_rows = self._donors.item[base_forms.owner]
        source_rows = self._source_rows[base_forms.owner]
        n_pieces = base_forms.n_pieces
        shift = n_pieces - self._base.outcomes.n_pieces_correct[base_rows]

        def with_form(places: Ragged, prefix_lengths: Integers) -> Ragged:
            follows_form = places.values >= prefix_lengths[places.rows]
            moved = np.where(follows_form, places.values + shift[places.rows], places.values)
            form = Ragged.ranges(prefix_lengths, prefix_lengths + n_pieces)
            return places.with_values(moved).joined(form)

        targets = self._batch.items.target_position[base_rows]
        return Matches(
            position=matches.position.joined(Ragged.of_lengths(targets.repeat(n_pieces), n_pieces)),
            base_place=with_form(matches.base_place, self._base.prefix_lengths[base_rows]),
            source_place=with_form(matches.source_place, self._source.prefix_lengths[source_rows]),
        )

    def _states_needed(self, base_forms: Forms[Clozes]) -> tuple[Integers, Integers]:
        clozes = base_forms.sequences
        return clozes.pieces.lengths, np.arange(len(clozes))

    def _can_reach_target(self, positions: Integers, target_positions: Integers) -> Flags:
        return np.ones(len(positions), np.bool_)


class MaskedBackend(NetworkBackend):
    """Runs a masked model of the Hugging Face library."""

    architecture = MaskedArchitecture
    self_test = MaskedSelfTest
    patching = MaskedPatching

    @classmethod
    def reads(cls, files: ModelFiles) -> bool:
        return files.is_masked

    @classmethod
    def load(cls, files: ModelFiles, dtype: str, resources: Resources) -> Self:
        loaded = load_pretrained(
            files, lambda _config: transformers.AutoModelForMaskedLM, dtype, resources
        )
        return cls(loaded, files.name, dtype)

    def _align(self, batch: Batch) -> MaskedAlignment:
        model = self.engine.architecture
        tokenizer = cast(HuggingFaceTokenizer, self.tokenizer).following(batch.conventions)
        return MaskedAlignment(batch, tokenizer, model.context, model.n_layers)

    def _kind_facts(self) -> KindFacts:
        return KindFacts(
            kind="masked",
            has_item_vectors=True,  # They are read with the item's target masked.
            last_hidden_word=-1,
            # The last layer's states at other words cannot reach the mask tokens any more.
            last_editable_layer=self.engine.architecture.n_layers - 1,
            default_context=DEFAULT_CONTEXT,
            default_pll=DEFAULT_PLL,
            passes_per_item=4,
        )
