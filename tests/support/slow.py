"""A causal model's scores, the obvious way: one plain pass for each form.

It shares no code with the product.
"""

from contextlib import ExitStack

import torch
import transformers

LOWEST = torch.finfo(torch.float32).min


def edited(edit, states):
    """Return states of shape (pieces, width) as an `Edit` leaves them."""
    return states - ((states - edit.mean) @ edit.read) @ edit.write


def edited_at(edit, places, states):
    """Return a copy of states of shape (1, length, width), edited at these places."""
    states = states.clone()
    states[0, places] = torch.from_numpy(edited(edit, states[0, places].numpy()))
    return states


def overlapping(offsets, spans):
    """Return the places of the pieces whose characters overlap one of these spans."""
    places = []
    for place, (piece_start, piece_end) in enumerate(offsets):
        if any(max(piece_start, start) < min(piece_end, end) for start, end in spans):
            places.append(place)
    return places


def blocks_of(model):
    """Return a model's first list of modules."""
    return next(module for module in model.modules() if isinstance(module, torch.nn.ModuleList))


def hide(mask, block, queries, hidden, scope):
    """Hide places from some queries, in the heads that a scope has of this block, from 1."""
    for head in range(mask.shape[1]):
        if scope is None or (block, None) in scope or (block, head + 1) in scope:
            for query in queries:
                mask[0, head, query, hidden] = LOWEST
    return mask


def changing_mask(block, change):
    """Have a block get `change(mask)` in place of its attention mask, until the hook is removed."""

    def changed(value):
        is_mask = isinstance(value, torch.Tensor) and value.ndim == 4
        return change(value) if is_mask else value

    def hook(_block, args, kwargs):
        return tuple(map(changed, args)), {name: changed(value) for name, value in kwargs.items()}

    return block.register_forward_pre_hook(hook, with_kwargs=True)


class Slow:
    """Scores tasks with a model of transformers.

    `start` is the pieces that come before every sentence, and `space` is text put before it.
    """

    _overlapping = staticmethod(overlapping)

    def __init__(self, model, tokenizer, start=None, space=""):
        self.model = model
        self.tokenizer = tokenizer
        self.start = [tokenizer.bos_token_id] if start is None else start
        self.space = space
        self.blocks = blocks_of(model)
        self.ends = torch.tensor(_word_ends(tokenizer))

    @classmethod
    def load(cls, folder, **conventions):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, attn_implementation="eager", dtype=torch.float32
        )
        return cls(model, transformers.AutoTokenizer.from_pretrained(folder), **conventions)

    def _encode(self, text):
        """Return the ids of a text with its start, and the characters that each covers."""
        encoded = self.tokenizer(
            self.space + text, add_special_tokens=False, return_offsets_mapping=True
        )
        offsets = [(0, 0)] * len(self.start)
        for span in encoded.offset_mapping:
            offsets.append(tuple(max(0, edge - len(self.space)) for edge in span))
        return [*self.start, *encoded.input_ids], offsets

    @torch.no_grad()
    def score(self, task, words=(), scope=None, edit=None):
        """Return logp_correct, logp_wrong, logp_end_correct and logp_end_wrong."""
        first, last = task.target
        start = task.spans[first - 1][0]
        end = task.spans[last - 1][1]
        forms = [self._encode(task.text[:end]), self._encode(task.text[:start] + task.wrong_form)]
        prefix_end = len(task.text[:start].rstrip())
        n_prefix = min(_first_ending_after(offsets, prefix_end) for _, offsets in forms)
        sums = []
        ends = []
        for ids, offsets in forms:
            form = range(n_prefix, len(ids))
            chosen = overlapping(offsets, [task.spans[position - 1] for position in words])
            word_before = overlapping(offsets, task.spans[first - 2 : first - 1])
            with ExitStack() as hooks:
                if edit:
                    hooks.enter_context(self._editing(edit, chosen))
                elif words:
                    self._hide(hooks, len(ids), [*word_before, *form], chosen, scope)
                logp = self.model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)
            sums.append(sum(float(logp[place - 1, ids[place]]) for place in form))
            ends.append(float(logp[-1, self.ends].logsumexp(0)))
        return [*sums, *ends]

    def margin(self, *args, **options):
        """Return the margin of the terms that `score` gives for the same arguments."""
        correct, wrong, end_correct, end_wrong = self.score(*args, **options)
        return correct + end_correct - wrong - end_wrong

    def _hide(self, hooks, length, queries, hidden, scope):
        """Add to the mask that the model makes for itself, window and all."""
        for number, block in enumerate(self.blocks, 1):
            nothing = torch.zeros(1, self.model.config.num_attention_heads, length, length)
            extra = hide(nothing, number, queries, hidden, scope)

            def combined(mask, extra=extra):
                if mask.dtype == torch.bool:
                    return mask | (extra < 0)
                return torch.minimum(mask, extra)

            hooks.enter_context(changing_mask(block, combined))

    def _editing(self, edit, places):
        if edit.layer == len(self.blocks):
            return self.blocks[-1].register_forward_hook(
                lambda _block, _args, output: edited_at(edit, places, output)
            )
        return self.blocks[edit.layer].register_forward_pre_hook(
            lambda _block, args: (edited_at(edit, places, args[0]), *args[1:])
        )

    @torch.no_grad()
    def vectors(self, text, spans):
        """Return, for each layer, the vector of each word's last piece."""
        ids, offsets = self._encode(text)
        ids = torch.tensor([ids])
        outputs = []
        # The model's own last hidden state has been through its final norm.
        with self.blocks[-1].register_forward_hook(lambda *passing: outputs.append(passing[-1])):
            states = self.model(ids, output_hidden_states=True, use_cache=False).hidden_states
        if self.model.config.model_type == "mamba":  # Its list starts after the first block.
            states = (self.model.get_input_embeddings()(ids), *states)
        last = outputs[0] if isinstance(outputs[0], torch.Tensor) else outputs[0][0]
        places = [overlapping(offsets, [span])[-1] for span in spans]
        return [layer[0, places].numpy() for layer in (*states[: len(self.blocks)], last)]

    @torch.no_grad()
    def sentence(self, text):
        """Return the log-probability of a whole text, from the model's own loss."""
        ids = torch.tensor([self._encode(text)[0]])
        return -float(self.model(ids, labels=ids).loss) * (ids.shape[1] - 1)

    @torch.no_grad()
    def terms(self, text):
        """Return each piece's first character, with its log-probability."""
        ids, offsets = self._encode(text)
        logp = self.model(torch.tensor([ids])).logits[0].log_softmax(-1)
        places = range(max(1, len(self.start)), len(ids))
        return [(offsets[place][0], float(logp[place - 1, ids[place]])) for place in places]


def _first_ending_after(offsets, character):
    return next(place for place, (_, end) in enumerate(offsets) if end > character)


def _word_ends(tokenizer):
    """Say of each piece whether it ends the word before, by the spelling of each family."""
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    special = set(tokenizer.all_special_tokens)
    is_wordpiece = "##s" in pieces
    is_byte_level = "Ġ" in pieces

    def ends_word(piece):
        if piece in special:
            return True
        if is_wordpiece:
            return not piece.startswith("##")
        if is_byte_level:
            piece = tokenizer.convert_tokens_to_string([piece])
        elif piece.startswith("<0x"):
            piece = bytes([int(piece[3:5], 16)]).decode(errors="replace")
        return not (piece[0].isalnum() or piece[0] == "\ufffd")

    return [ends_word(piece) for piece in pieces]
