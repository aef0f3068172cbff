"""Patching every head of GPT-2 at the controller, beside a plain loop of hooked passes."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path
from unittest import mock

import polars as pl
import torch
from measures import largest_gap
from transformers import AutoModelForCausalLM, AutoTokenizer

from agreebase import Warehouse
from agreebase.analyses import intervene
from agreebase.analyses.interventions.unit_curves import UnitCurves
from agreebase.cli.__main__ import tune_process
from agreebase.ingest import add, ingest
from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.scoring import registry

GPT2 = "openai-community/gpt2"
OPENINGS = ["Everyone in town knows that the", "The", "Last night we heard that the", "Sadly, the"]
NOUNS = ["author", "pilot", "farmer", "teacher"]
CONTEXT = "near the old bridge"


def twins(n_pairs):
    """Return prefixes with their twins. Both forms of each noun are one piece."""
    rows = []
    for noun, opening in itertools.islice(itertools.product(NOUNS, OPENINGS), n_pairs):
        prefix, twin = (f"{opening} {form} {CONTEXT}" for form in (noun, f"{noun}s"))
        rows.append({"prefix": prefix, "good": "is", "twin": twin, "bad": "are", "value": "Sing"})
    return pl.DataFrame(rows)


def processor_time(function, *args, **options):
    """Call a function, and return the CPU seconds that it took with its result."""
    start = time.process_time()
    result = function(*args, **options)
    return time.process_time() - start, result


class PlainLoop:
    """One hooked pass for each head, over all the items in a batch, with the donors' values kept.

    One pass gives both forms, and the output layer runs at the last piece alone.
    """

    def __init__(self, pairs):
        self.model = AutoModelForCausalLM.from_pretrained(GPT2).eval()
        tokenizer = AutoTokenizer.from_pretrained(GPT2, pad_token="<|endoftext|>")
        self.prefixes = [*pairs["prefix"], *pairs["twin"]]
        encoded = tokenizer(
            [tokenizer.bos_token + prefix for prefix in self.prefixes],
            padding=True,
            return_tensors="pt",
        )
        self.ids = encoded.input_ids
        self.last = encoded.attention_mask.sum(1) - 1
        self.noun = self.last - len(tokenizer.encode(f" {CONTEXT}"))
        self.rows = torch.arange(len(self.ids))
        self.forms = tokenizer.encode(" is are")
        self.donated = []
        hooks = [
            block.attn.c_proj.register_forward_pre_hook(self._keep)
            for block in self.model.transformer.h
        ]
        self._margins()
        for hook in hooks:
            hook.remove()

    def _keep(self, _module, args):
        # An item's twin stands half a batch away.
        self.donated.append(args[0][self.rows, self.noun].roll(len(self.rows) // 2, 0))

    @torch.inference_mode()
    def _margins(self):
        states = self.model.transformer(self.ids, use_cache=False).last_hidden_state
        logp = self.model.lm_head(states[self.rows, self.last]).log_softmax(-1)
        for_singular = logp[:, self.forms[0]] - logp[:, self.forms[1]]
        return torch.where(self.rows < len(self.rows) // 2, for_singular, -for_singular)

    def patch(self, heads):
        """Return the margin of each prefix under a patch of each (block, head), by all three."""
        width = self.model.config.n_embd // self.model.config.n_head
        margins = {}
        for block, head in heads:
            columns = slice((head - 1) * width, head * width)

            def patch(_module, args, columns=columns, donated=self.donated[block - 1]):
                args[0][self.rows, self.noun, columns] = donated[:, columns]

            with self.model.transformer.h[block - 1].attn.c_proj.register_forward_pre_hook(patch):
                for prefix, margin in zip(self.prefixes, self._margins().tolist(), strict=True):
                    margins[prefix, block, head] = margin
        return margins


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=16, help="Up to 16.")
    pairs = twins(parser.parse_args().pairs)
    tune_process()
    backend = registry.load_backend(ModelSpec(GPT2).find(), "float32", Resources("cpu"))
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(registry, "load_backend", return_value=backend),
        mock.patch.object(UnitCurves, "carry_out"),  # The loop ranks nothing either.
    ):
        warehouse = Warehouse(Path(folder, "agreebase.duckdb"), create=True)
        add(warehouse, pairs, dataset="twins", columns={role: role for role in pairs.columns})
        ingest(warehouse, GPT2, layers="none", conditions="none", word_end="none")
        seconds, outcomes = processor_time(
            intervene, warehouse, "patch", component="head", where="role = 'controller'"
        )
        stored = warehouse.query(
            "select regexp_replace(text, ' (is|are)$', ''), first_layer, head, margin "
            "from interventions join items using (item_id) join sentences using (sentence_id) "
            "where not is_control"
        )
    ours = {(prefix, block, head): margin for prefix, block, head, margin in stored.rows()}
    our_time = seconds / outcomes["patch"][0].n_scores

    print(f"Every head of GPT-2 at the controller of {2 * len(pairs)} items, in CPU ms a patch:")
    print(f"  agreebase: {1000 * our_time:.1f}")
    for name, batch in (("a pair at a time", pairs.head(1)), ("all in one batch", pairs)):
        # The loop takes as long for any head, so one of each block is timed.
        heads = [(block, block) for block in range(1, 13)]
        seconds, theirs = processor_time(PlainLoop(batch).patch, heads)
        their_time = seconds / len(theirs)
        gap = largest_gap([ours[key] for key in theirs], list(theirs.values()))
        print(
            f"  a plain loop, {name}: {1000 * their_time:.1f}, "
            f"{their_time / our_time:.1f} times ours; the margins agree to {gap:.0e}"
        )


if __name__ == "__main__":
    main()
