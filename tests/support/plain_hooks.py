"""Patching in the slow, obvious way."""

import numpy as np
import torch

from support import slow_masked


class PlainHooks:
    """Patches one word at one layer with torch's own hooks, for one of the slow scorers."""

    def __init__(self, reference, layer, direction=None):
        self.reference = reference
        self.layer = layer
        self.direction = direction
        self.is_masked = isinstance(reference, slow_masked.SlowMasked)

    def margins(self, item, position, donor, donor_position):
        """Return the patched item's margin, and that of its two forms in the donor's sentence."""
        start, end = item.spans[item.target[0] - 1]
        correct = self._scores(item.text[start:end], item, position, donor, donor_position)
        wrong = self._scores(item.wrong_form, item, position, donor, donor_position)
        return correct - wrong

    def _scores(self, form, item, position, donor, donor_position):
        ids, pieces = self._encode(item, form)
        donor_ids, donor_pieces = self._encode(donor, form)
        target = pieces[item.target[0] - 1]
        donor_target = donor_pieces[donor.target[0] - 1]
        kept = {}

        def keep(states, site=None):
            kept[site] = states
            return states

        def patch(states, site=None):
            # Pieces are matched from the word's end. The donor's first serves for any left over.
            given = donor_pieces[donor_position - 1]
            patched = states.clone()
            for from_end, piece in enumerate(reversed(pieces[position - 1]), 1):
                change = kept[site][0, given[-min(from_end, len(given))]] - states[0, piece]
                if self.direction is not None:
                    change = change @ self.direction * self.direction
                patched[0, piece] += change
            return patched

        scores = np.zeros(2)
        for step in range(len(target) if self.is_masked else 1):
            scores[1] += self._score(donor_ids, donor_target, step, keep)
            scores[0] += self._score(ids, target, step, patch)
        return scores

    def _encode(self, task, form):
        """Return the ids of a sentence with this form as its target, and each word's pieces."""
        start, end = task.spans[task.target[0] - 1]
        growth = len(form) - (end - start)
        spans = [[edge + growth if edge >= end else edge for edge in span] for span in task.spans]
        spans[task.target[0] - 1] = [start - 1, start + len(form)]
        text = task.text[:start] + form
        if self.is_masked:
            ids, offsets, *_ = self.reference._encode(text + task.text[end:], start, len(text))
        else:
            ids, offsets, *_ = self.reference._encode(text)
        return ids, [self.reference._overlapping(offsets, [span]) for span in spans]

    def _score(self, ids, target, step, change):
        """Return a causal model's score of the target, or a masked one's of one of its pieces."""
        if not self.is_masked:
            logp = self._forward(ids, change)
            of_end = logp[-1, self.reference.ends].logsumexp(0)
            return float(sum(logp[piece - 1, ids[piece]] for piece in target) + of_end)
        masked = list(ids)
        for piece in target[step:]:
            masked[piece] = self.reference.tokenizer.mask_token_id
        return float(self._forward(masked, change)[target[step], ids[target[step]]])

    def _forward(self, ids, change):
        blocks = self.reference.blocks
        if self.layer == len(blocks):
            hook = blocks[-1].register_forward_hook(lambda _block, _args, output: change(output))
        else:
            hook = blocks[self.layer].register_forward_pre_hook(
                lambda _block, args: (change(args[0]), *args[1:])
            )
        with hook, torch.no_grad():
            return self.reference.model(torch.tensor([ids])).logits[0].log_softmax(-1)
