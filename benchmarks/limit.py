"""The least time that float32 allows a causal model: its matrix products alone, at this machine's best rate.

Each distinct prefix goes through the blocks once, and through the output layer only if it is read. Attention, norms,
padding and all the host's work count for nothing. Nothing here uses agreebase's own counts.
"""

import time
from functools import partial
from typing import NamedTuple

import torch

_ROWS = 1024
_SECONDS_A_TRIAL = 0.25


class Item(NamedTuple):
    prefix: str
    """The text up to the target."""
    forms: list[str]
    """The correct one and the wrong one."""
    masked_from: int
    """The first character of the word before the target. A mask applies to the pieces from there on."""
    hidden: list[list[list[int]]]
    """For each condition, the first and the last character of each word that it hides."""


def count_work(items, tokenizer):
    """How many distinct states the blocks must compute, and how many of those the output layer reads."""
    states, reads = set(), set()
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
                    if (
                        place >= n_before_form - 1
                    ):  # The form's last piece is read for the end of the word.
                        reads.add(state)
    return len(states), len(reads)


def least_operations(items, model, tokenizer):
    n_states, n_reads = count_work(items, tokenizer)
    return (
        2 * n_states * sum(map(torch.numel, block_matrices(model)))
        + 2 * n_reads * model.lm_head.weight.numel()
    )


def block_matrices(model):
    tables = {module.weight for module in model.modules() if isinstance(module, torch.nn.Embedding)}
    return [
        weight
        for weight in model.parameters()
        if weight.ndim == 2 and weight not in {*tables, model.lm_head.weight}
    ]


@torch.inference_mode()
def best_matrix_rate(model, seconds):
    """Operations a second over this long, for the fastest of the model's shapes in the faster of torch's kernels."""
    products = []
    for shape in {weight.shape for weight in block_matrices(model)}:
        states, weight = torch.randn(_ROWS, shape[1]), torch.randn(shape)
        kernels = [partial(torch.mm, states, weight.T, out=torch.empty(_ROWS, shape[0]))]
        if torch.backends.mkldnn.is_available():
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, _ROWS)
            kernels.append(
                partial(torch.ops.mkldnn._linear_pointwise, states, packed, None, "none", [], "")
            )
        products += [(kernel, 2 * _ROWS * weight.numel()) for kernel in kernels]
    fastest = max(products, key=lambda product: rate_of(*product, _SECONDS_A_TRIAL))
    return rate_of(*fastest, seconds)


def rate_of(kernel, n_operations, seconds):
    kernel()
    start, n_calls = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        kernel()
        n_calls += 1
    return n_operations * n_calls / (time.perf_counter() - start)
