"""A masked model's scores, the obvious way: one plain pass for each piece.

It shares no code with the product.
"""

from contextlib import ExitStack

import torch
import transformers

from support.slow import blocks_of, changing_mask, edited_at, hide, overlapping


class SlowMasked:
    """Scores tasks with a masked model of transformers."""

    _overlapping = staticmethod(overlapping)

    def __init__(self, model, tokenizer):
        self.model = model
        self.tokenizer = tokenizer
        self.blocks = blocks_of(model)

    @classmethod
    def load(cls, folder):
        model = transformers.AutoModelForMaskedLM.from_pretrained(
            folder, attn_implementation="eager"
        )
        return cls(model, transformers.AutoTokenizer.from_pretrained(folder))

    def _encode(self, text, start, end):
        """Return the ids of a text, their characters, and the places of the form in this span.

        A piece that is only the space before the form is part of it.
        """
        encoded = self.tokenizer(text, return_offsets_mapping=True)
        offsets = encoded.offset_mapping
        prefix_end = len(text[:start].rstrip())
        form = []
        for place, (piece_start, piece_end) in enumerate(offsets):
            if piece_end > prefix_end and piece_start < end:
                form.append(place)
        return encoded.input_ids, offsets, form

    @torch.no_grad()
    def _logp(self, ids, place, masked):
        """Return the log-probability of the piece at a place, with some places masked."""
        row = list(ids)
        for gap in masked:
            row[gap] = self.tokenizer.mask_token_id
        seen = [1] * len(row)
        # Padding makes the model hand its blocks a mask. A convolution would read it.
        if self.model.config.model_type != "convbert":
            row.append(0)
            seen.append(0)
        logits = self.model(torch.tensor([row]), attention_mask=torch.tensor([seen])).logits
        return float(logits[0, place].log_softmax(-1)[ids[place]])

    def score(self, task, words=(), scope=None, edit=None, context="sentence"):
        """Return logp_correct and logp_wrong."""
        first, last = task.target
        start = task.spans[first - 1][0]
        end = task.spans[last - 1][1]
        suffix = task.text[end:] if context == "sentence" else ""
        sums = []
        for spelling in (task.text[start:end], task.wrong_form):
            text = task.text[:start] + spelling + suffix
            ids, offsets, form = self._encode(text, start, start + len(spelling))
            spans = []
            for position in words:
                shift = len(spelling) - (end - start) if position > last else 0
                spans.append([edge + shift for edge in task.spans[position - 1]])
            chosen = overlapping(offsets, spans)
            word_before = overlapping(offsets, task.spans[: first - 1][-1:])
            queries = [place for place in word_before if place not in chosen] + form
            with ExitStack() as hooks:
                if edit:
                    hooks.enter_context(self._editing(edit, chosen))
                elif words:
                    self._hide(hooks, queries, chosen, scope)
                sums.append(sum(self._logp(ids, place, form[n:]) for n, place in enumerate(form)))
        return sums

    def _hide(self, hooks, queries, hidden, scope):
        n_heads = self.model.config.num_attention_heads
        for number, block in enumerate(self.blocks, 1):

            def changed(mask, number=number):
                return hide(mask.repeat(1, n_heads, 1, 1), number, queries, hidden, scope)

            hooks.enter_context(changing_mask(block, changed))

    def _editing(self, edit, places):
        return self.blocks[edit.layer].register_forward_pre_hook(
            lambda _block, args: (edited_at(edit, places, args[0]), *args[1:])
        )

    def terms(self, text, pll="word-l2r"):
        """Return each piece's first character, with its log-probability."""
        encoded = self.tokenizer(text, return_offsets_mapping=True)
        words = encoded.word_ids()
        terms = []
        for place, (start, _) in enumerate(encoded.offset_mapping):
            if words[place] is None:
                continue
            masked = [place]
            if pll != "original":
                masked = [
                    later for later in range(place, len(words)) if words[later] == words[place]
                ]
            terms.append((start, self._logp(encoded.input_ids, place, masked)))
        return terms

    def sentence(self, text, pll="word-l2r"):
        """Return the pseudo-log-likelihood of a whole text."""
        return sum(logp for _, logp in self.terms(text, pll))

    @torch.no_grad()
    def vectors(self, task, layer):
        """Return each word's vector, with the target as one mask token."""
        first, last = task.target
        start = task.spans[first - 1][0]
        end = task.spans[last - 1][1]
        ids, offsets, form = self._encode(task.text, start, end)
        row = [*ids[: form[0]], self.tokenizer.mask_token_id, *ids[form[-1] + 1 :]]
        places = []
        for span in task.spans:
            place = overlapping(offsets, [span])[-1]
            places.append(place if place < form[0] else max(form[0], place - len(form) + 1))
        states = self.model(torch.tensor([row]), output_hidden_states=True).hidden_states
        return states[layer][0, places].numpy()
