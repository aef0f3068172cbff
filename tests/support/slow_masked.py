"""A masked model's scores, the obvious way: one plain pass for each piece. It shares no code with the product."""

from contextlib import ExitStack

import torch
import transformers

from support.slow import edited


class SlowMasked:
    def __init__(self, model, tokenizer):
        self.model, self.tokenizer = model, tokenizer
        self.blocks = next(
            module for module in model.modules() if isinstance(module, torch.nn.ModuleList)
        )

    @classmethod
    def load(cls, folder):
        model = transformers.AutoModelForMaskedLM.from_pretrained(
            folder, attn_implementation="eager"
        )
        return cls(model, transformers.AutoTokenizer.from_pretrained(folder))

    def _encode(self, text, start, end):
        """Ids, offsets, and the places of the pieces of the form, with any that is only the space before it."""
        encoded = self.tokenizer(text, return_offsets_mapping=True)
        offsets, start = encoded.offset_mapping, len(text[:start].rstrip())
        return (
            encoded.input_ids,
            offsets,
            [at for at, (a, b) in enumerate(offsets) if b > start and a < end],
        )

    @staticmethod
    def _overlapping(offsets, spans):
        return [
            at
            for at, (a, b) in enumerate(offsets)
            if any(max(a, start) < min(b, end) for start, end in spans)
        ]

    @torch.no_grad()
    def _logp(self, ids, place, masked):
        """The padding at the end makes the model hand its blocks a mask."""
        row = [
            self.tokenizer.mask_token_id if at in masked else piece for at, piece in enumerate(ids)
        ]
        n_pads = self.model.config.model_type != "convbert"
        seen = torch.tensor([[1] * len(row) + [0] * n_pads])
        logits = self.model(torch.tensor([row + [0] * n_pads]), attention_mask=seen).logits
        return float(logits[0, place].log_softmax(-1)[ids[place]])

    def score(self, task, words=(), scope=None, edit=None, context="sentence"):
        """logp_correct and logp_wrong."""
        first, last = task.target
        start, end = task.spans[first - 1][0], task.spans[last - 1][1]
        sums = []
        for form in (task.text[start:end], task.wrong_form):
            text = task.text[:start] + form + task.text[end:] * (context == "sentence")
            ids, offsets, own = self._encode(text, start, start + len(form))
            shift = len(form) - (end - start)
            spans = [
                [edge + shift * (position > last) for edge in task.spans[position - 1]]
                for position in words
            ]
            chosen = self._overlapping(offsets, spans)
            before = self._overlapping(offsets, task.spans[: first - 1][-1:])
            blind = [at for at in before if at not in chosen] + own
            with ExitStack() as hooks:
                if edit:
                    hooks.enter_context(self._editing(edit, chosen))
                for number, block in enumerate(self.blocks, 1) if words and not edit else ():
                    hook = self._hiding(number, blind, chosen, scope)
                    hooks.enter_context(block.register_forward_pre_hook(hook, with_kwargs=True))
                sums.append(sum(self._logp(ids, place, own[n:]) for n, place in enumerate(own)))
        return sums

    def _hiding(self, block, rows, hidden, scope):
        def changed(value):
            if not isinstance(value, torch.Tensor) or value.ndim != 4:
                return value
            mask = value.repeat(1, self.model.config.num_attention_heads, 1, 1)
            for head in range(mask.shape[1]):
                if scope is None or (block, None) in scope or (block, head + 1) in scope:
                    for row in rows:
                        mask[0, head, row, hidden] = torch.finfo(torch.float32).min
            return mask

        return lambda _, args, kwargs: (
            tuple(map(changed, args)),
            {name: changed(own) for name, own in kwargs.items()},
        )

    def _editing(self, edit, rows):
        def change(_block, args):
            states = args[0].clone()
            states[0, rows] = torch.from_numpy(edited(edit, states[0, rows].numpy()))
            return states, *args[1:]

        return self.blocks[edit.layer].register_forward_pre_hook(change)

    def terms(self, text, pll="word-l2r"):
        """Each piece's first character, and its log-probability."""
        encoded = self.tokenizer(text, return_offsets_mapping=True)
        words = encoded.word_ids()
        return [
            (start, self._logp(encoded.input_ids, at, [at] if pll == "original" else later))
            for at, (start, _) in enumerate(encoded.offset_mapping)
            if words[at] is not None
            and (later := [n for n in range(at, len(words)) if words[n] == words[at]])
        ]

    def sentence(self, text, pll="word-l2r"):
        return sum(logp for _, logp in self.terms(text, pll))

    @torch.no_grad()
    def vectors(self, task, layer):
        """Each word's, with the target as one mask token."""
        first, last = task.target
        ids, offsets, own = self._encode(
            task.text, task.spans[first - 1][0], task.spans[last - 1][1]
        )
        row = [*ids[: own[0]], self.tokenizer.mask_token_id, *ids[own[-1] + 1 :]]
        places = [self._overlapping(offsets, [span])[-1] for span in task.spans]
        places = [at if at < own[0] else max(own[0], at - len(own) + 1) for at in places]
        return (
            self.model(torch.tensor([row]), output_hidden_states=True)
            .hidden_states[layer][0, places]
            .numpy()
        )
