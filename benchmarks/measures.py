"""What the scoring benchmarks share. It needs torch, numpy and transformers alone."""

import time

import torch
import transformers

FIVE = ["none", "mask_others", "mask_controller", "mask_relativizer", "mask_both"]


def timed(function, *args, **options):
    """Call a function, and return the seconds that it took with its result."""
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def random_llama(n_pieces, width, feed_forward, n_layers, n_heads, dtype=torch.float32):
    """Return a Llama of these sizes, with seeded random weights."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=n_pieces,
        hidden_size=width,
        intermediate_size=feed_forward,
        num_hidden_layers=n_layers,
        num_attention_heads=n_heads,
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def run_minicons(peer, pairs, batch_size):
    """Return the log-probabilities of both forms of each (prefix, correct form, wrong form).

    The batches are sorted by length.
    """
    queries = [(prefix, form) for prefix, *forms in pairs for form in forms]
    lengths = [len(ids) for ids in peer.tokenizer([prefix for prefix, _ in queries]).input_ids]
    order = sorted(range(len(queries)), key=lengths.__getitem__)
    found = {}
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        prefixes = [queries[index][0] for index in batch]
        forms = [queries[index][1] for index in batch]
        sums = peer.conditional_score(
            prefixes, forms, bos_token=True, reduction=lambda logp: logp.sum().item()
        )
        found |= zip(batch, sums, strict=True)
    return [(found[index], found[index + 1]) for index in range(0, len(queries), 2)]


def best_batch_size(score, pairs, sizes):
    """Return the size at which `score(pairs, size)` is fastest.

    Each is tried twice, on pairs that are neighbours in length, as a whole sample's batches are.
    """
    n_tried = max(sizes) // 2
    first = max(0, (len(pairs) - n_tried) // 2)
    middle = sorted(pairs, key=lambda pair: len(pair[0]))[first : first + n_tried]
    times = []
    for size in sizes * 2:
        try:
            seconds, _ = timed(score, middle, size)
        except torch.OutOfMemoryError:
            continue
        times.append((seconds, size))
    return min(times)[1]


def largest_gap(ours, theirs, tolerance=1e-3):
    """Return how far two sides' scores are apart, or stop if they did not compute the same."""
    gap = float((torch.tensor(ours) - torch.tensor(theirs)).abs().max())
    if not gap < tolerance:
        raise SystemExit(f"The scores differ by {gap}, so the timings mean nothing.")
    return gap
