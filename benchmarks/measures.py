"""What the scoring benchmarks share. Needs torch, numpy and transformers alone."""

import time
import timeit

import torch

from agreebase.ingest.scoring.alignment import Alignment, texts_of


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


@torch.inference_mode()
def pass_per_form(model, speller, tasks):
    """The authors' way: one forward pass for each form and condition. Returns logp by (item, condition)."""
    device = next(model.parameters()).device
    found = {}
    for task in tasks:
        texts = texts_of(task, with_sentence=False)
        item = Alignment(task, dict(zip(texts, speller.spell(list(texts.values())), strict=True)), speller, 10**9)
        for variant in task.variants:
            sums = []
            for path in item.form_paths(variant):
                ids = torch.tensor([path.pieces], device=device)
                mask = torch.full((ids.shape[1],) * 2, torch.finfo(torch.float32).min, device=device).triu(1)
                for row in (row for row in path.treated if row < len(mask)):
                    mask[row, list(path.treatment.hidden)] = torch.finfo(torch.float32).min
                logits = model(input_ids=ids, attention_mask=mask[None, None], use_cache=False).logits[0]
                logp = logits[path.first_scored - 1 : -1].log_softmax(-1)
                sums.append(float(logp.gather(1, ids[0, path.first_scored :, None]).sum()))
            found[task.item_id, variant.name] = sums
    return found


def largest_gap(ours, theirs):
    """Stops the benchmark if the two sides did not compute the same thing."""
    gap = max(abs(a - b) for key, own in theirs.items() for a, b in zip(own, ours[key], strict=True))
    if not gap < 1e-3:
        raise SystemExit(f"The scores differ by {gap}, so the timings mean nothing.")
    return gap


def matrix_rate(device):
    """The most float32 operations a second that a large matrix product reaches here, by either kernel."""
    a, b = torch.randn(2, 2048, 2048, device=device)
    products = [lambda: (a @ b)[0, 0].item()]
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(b, 2048)
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(a, packed, None, "none", [], ""))
    return 2 * 2048**3 / min(min(timeit.repeat(product, number=1, repeat=8)) for product in products)


def useful_operations(model, scorer):
    """Those of the linear layers for the pieces that the scorer has counted. Padding and attention are left out."""
    engine, head = scorer.engine, model.get_output_embeddings().weight.numel()
    inner = sum(
        weight.numel()
        for name, weight in model.named_parameters()
        if (weight.ndim == 2 and ".layers." in name) or ".h." in name
    )
    last = sum(w.numel() for n, w in model.named_parameters() if f".{scorer.facts.n_layers - 1}.mlp." in n)
    unread = (engine.n_pieces - engine.n_reads) * last * engine.abilities.skips_unread_rows
    return 2 * (engine.n_pieces * inner + engine.n_reads * head - unread)


def differing_decisions(exact, fast):
    margins = {(score.item_id, score.condition): score.margin for score in exact}
    return sum((score.margin > 0) != (margins[score.item_id, score.condition] > 0) for score in fast)
