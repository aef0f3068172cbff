"""The design's score, the obvious way: one plain pass for each form. It shares no code with the product."""

from contextlib import ExitStack

import torch
import transformers

_LOWEST = torch.finfo(torch.float32).min


def edited(edit, states):
    return states - ((states - edit.mean) @ edit.read) @ edit.write


class Slow:
    def __init__(self, model, tokenizer, start=None):
        self.model, self.tokenizer, self.start = model, tokenizer, start or [tokenizer.bos_token_id]
        blocks = (module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
        self.blocks = next(blocks)
        pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        self.ends = torch.tensor([self._ends_word(piece, pieces) for piece in pieces])

    @classmethod
    def load(cls, folder):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, attn_implementation="eager", dtype=torch.float32
        )
        return cls(model, transformers.AutoTokenizer.from_pretrained(folder))

    def _ends_word(self, piece, pieces):
        """From the piece's spelling, in the conventions of each family."""
        if piece in self.tokenizer.all_special_tokens:
            return True
        if "##s" in pieces:
            return not piece.startswith("##")
        if "Ġ" in pieces:
            piece = self.tokenizer.convert_tokens_to_string([piece])
        elif piece.startswith("<0x"):
            piece = bytes([int(piece[3:5], 16)]).decode(errors="replace")
        return not (piece[0].isalnum() or piece[0] == "\ufffd")

    def _encode(self, text):
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        return [*self.start, *encoded.input_ids], [(0, 0)] * len(
            self.start
        ) + encoded.offset_mapping

    @staticmethod
    def _overlapping(offsets, spans):
        return [
            at
            for at, (a, b) in enumerate(offsets)
            if any(max(a, start) < min(b, end) for start, end in spans)
        ]

    @torch.no_grad()
    def score(self, task, words=(), scope=None, edit=None):
        """logp_correct, logp_wrong, logp_end_correct and logp_end_wrong."""
        first, last = task.target
        start, end = task.spans[first - 1][0], task.spans[last - 1][1]
        encoded = [
            self._encode(text) for text in (task.text[:end], task.text[:start] + task.wrong_form)
        ]
        n_prefix = len(task.text[:start].rstrip())
        fork = min(
            next(at for at, (_, b) in enumerate(offsets) if b > n_prefix) for _, offsets in encoded
        )
        sums, ends = [], []
        for ids, offsets in encoded:
            chosen = self._overlapping(offsets, [task.spans[position - 1] for position in words])
            rows = [
                *self._overlapping(offsets, task.spans[first - 2 : first - 1]),
                *range(fork, len(ids)),
            ]
            with ExitStack() as hooks:
                if edit:
                    hooks.enter_context(self._editing(edit, chosen))
                elif words:
                    for number, block in enumerate(self.blocks, 1):
                        mask = self._mask(len(ids), number, rows, chosen, scope)
                        hooks.enter_context(
                            block.register_forward_pre_hook(_replacing(mask), with_kwargs=True)
                        )
                logp = self.model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)
            sums.append(sum(float(logp[at - 1, ids[at]]) for at in range(fork, len(ids))))
            ends.append(float(logp[-1, self.ends].logsumexp(0)))
        return [*sums, *ends]

    def margin(self, *args, **options):
        correct, wrong, end_correct, end_wrong = self.score(*args, **options)
        return correct + end_correct - wrong - end_wrong

    def _mask(self, n, block, rows, hidden, scope):
        """What to add to the mask that the model makes for itself, window and all."""
        mask = torch.zeros(1, self.model.config.num_attention_heads, n, n)
        for head in range(mask.shape[1]):
            if scope is None or (block, None) in scope or (block, head + 1) in scope:
                for row in rows:
                    mask[0, head, row, hidden] = _LOWEST
        return mask

    def _editing(self, edit, rows):
        def change(states):
            states = states.clone()
            states[0, rows] = torch.from_numpy(edited(edit, states[0, rows].numpy()))
            return states

        if edit.layer == len(self.blocks):
            return self.blocks[-1].register_forward_hook(
                lambda _block, _args, output: change(output)
            )
        return self.blocks[edit.layer].register_forward_pre_hook(
            lambda _block, args: (change(args[0]), *args[1:])
        )

    @torch.no_grad()
    def vectors(self, text, spans):
        """By layer, the vector of each word's last piece."""
        ids, offsets = self._encode(text)
        outputs = []
        with self.blocks[-1].register_forward_hook(
            lambda _block, _args, output: outputs.append(output)
        ):
            states = self.model(
                torch.tensor([ids]), output_hidden_states=True, use_cache=False
            ).hidden_states
        if self.model.config.model_type == "mamba":  # Its list starts after the first block.
            states = (self.model.get_input_embeddings()(torch.tensor([ids])), *states)
        last = outputs[0] if isinstance(outputs[0], torch.Tensor) else outputs[0][0]
        places = [self._overlapping(offsets, [span])[-1] for span in spans]
        return [layer[0, places].numpy() for layer in (*states[: len(self.blocks)], last)]

    @torch.no_grad()
    def sentence(self, text):
        ids = torch.tensor([self._encode(text)[0]])
        return -float(self.model(ids, labels=ids).loss) * (ids.shape[1] - 1)


def _replacing(extra):
    def added(value):
        if not isinstance(value, torch.Tensor) or value.ndim != 4:
            return value
        return value | (extra < 0) if value.dtype == torch.bool else torch.minimum(value, extra)

    return lambda _block, args, kwargs: (
        tuple(map(added, args)),
        {name: added(value) for name, value in kwargs.items()},
    )
