"""The least time that float32 allows a causal model: its matrix products at the best rate.

Each distinct prefix goes through the blocks once, and through the output layer only if it is read.
Attention, norms, padding and all the host's work count for nothing. Nothing here uses agreebase's
own counts.
"""

import time
from functools import partial
from typing import NamedTuple

import torch

_ROWS = 1024
_SECONDS_A_TRIAL = 0.25


class Item(NamedTuple):
    """What the limit needs to know of an item.

    Attributes:
        prefix: The text up to the target.
        forms: The correct form and the wrong one.
        masked_from: The first character of the word before the target. A mask applies to the pieces
            from there on.
        hidden: For each condition, the span of characters of each word that it hides.
    """

    prefix: str
    forms: list[str]
    masked_from: int
    hidden: list[list[list[int]]]


def count_work(items, tokenizer):
    """Return how many distinct states the blocks must compute, and how many of those are read."""
    states = set()
    reads = set()
    for item in items:
        for form in item.forms:
            encoded = tokenizer(
                item.prefix + form, add_special_tokens=False, return_offsets_mapping=True
            )
            ids = (tokenizer.bos_token_id, *encoded.input_ids)
            ends = [0, *(end for _, end in encoded.offset_mapping)]
            n_before_form = sum(end <= len(item.prefix.rstrip()) for end in ends)
            for spans in item.hidden:
                for place, end in enumerate(ends):
                    mask = str(spans) if spans and end > item.masked_from else None
                    state = (ids[: place + 1], mask)
                    states.add(state)
                    # The form's last piece is read too, for the end of the word.
                    if place >= n_before_form - 1:
                        reads.add(state)
    return len(states), len(reads)


def least_operations(items, model, tokenizer):
    """Return the multiplications and additions that these items cannot do without."""
    n_states, n_reads = count_work(items, tokenizer)
    n_block_weights = sum(map(torch.numel, block_matrices(model)))
    return 2 * n_states * n_block_weights + 2 * n_reads * model.lm_head.weight.numel()


def block_matrices(model):
    """Return a model's matrices, without its embeddings and its output layer."""
    tables = {module.weight for module in model.modules() if isinstance(module, torch.nn.Embedding)}
    tables.add(model.lm_head.weight)
    return [weight for weight in model.parameters() if weight.ndim == 2 and weight not in tables]


@torch.inference_mode()
def best_matrix_rate(model, seconds):
    """Return operations a second, for the model's fastest shape in torch's faster kernel."""
    products = []
    for shape in {weight.shape for weight in block_matrices(model)}:
        states = torch.randn(_ROWS, shape[1])
        weight = torch.randn(shape)
        kernels = [partial(torch.mm, states, weight.T, out=torch.empty(_ROWS, shape[0]))]
        if torch.backends.mkldnn.is_available():
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, _ROWS)
            linear = torch.ops.mkldnn._linear_pointwise
            kernels.append(partial(linear, states, packed, None, "none", [], ""))
        products += [(kernel, 2 * _ROWS * weight.numel()) for kernel in kernels]
    fastest = max(products, key=lambda product: rate_of(*product, _SECONDS_A_TRIAL))
    return rate_of(*fastest, seconds)


def rate_of(kernel, n_operations, seconds):
    """Return the operations a second of a warm kernel that is called for this long."""
    kernel()
    n_calls = 0
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        kernel()
        n_calls += 1
    return n_operations * n_calls / (time.perf_counter() - start)
