"""What the scoring benchmarks share. Needs torch, numpy and transformers alone."""

import time

import torch
import transformers

FIVE = ["none", "mask_others", "mask_controller", "mask_relativizer", "mask_both"]


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def random_llama(n_pieces, width, feed_forward, n_layers, n_heads, dtype=torch.float32):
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
    """The log-probabilities of both forms of each (prefix, correct form, wrong form), in batches sorted by length."""
    queries = [(prefix, form) for prefix, *forms in pairs for form in forms]
    lengths = [len(ids) for ids in peer.tokenizer([prefix for prefix, _ in queries]).input_ids]
    order, found = sorted(range(len(queries)), key=lengths.__getitem__), {}
    for start in range(0, len(order), batch_size):
        own = order[start : start + batch_size]
        prefixes, forms = map(list, zip(*(queries[at] for at in own), strict=True))
        sums = peer.conditional_score(
            prefixes, forms, bos_token=True, reduction=lambda logp: logp.sum().item()
        )
        found |= zip(own, sums, strict=True)
    return [(found[at], found[at + 1]) for at in range(0, len(queries), 2)]


def best_batch_size(score, pairs, sizes):
    """For `score(pairs, size)`. Each is tried twice on neighbours in length, as a whole sample has them."""
    n, times = max(sizes) // 2, []
    middle = sorted(pairs, key=lambda pair: len(pair[0]))[max(0, (len(pairs) - n) // 2) :][:n]
    for size in sizes * 2:
        try:
            times.append((timed(score, middle, size)[0], size))
        except torch.OutOfMemoryError:
            continue
    return min(times)[1]


def largest_gap(ours, theirs, tolerance=1e-3):
    """Stops the benchmark if the two sides did not compute the same thing."""
    gap = float((torch.tensor(ours) - torch.tensor(theirs)).abs().max())
    if not gap < tolerance:
        raise SystemExit(f"The scores differ by {gap}, so the timings mean nothing.")
    return gap
