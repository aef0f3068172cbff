"""Scoring on the CPU, beside the least time that float32 allows, minicons and CTranslate2.

The sides take turns, with the same items, model and threads. Each keeps its best time. This runs
only on Linux.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from unittest import mock

import limit
import torch
import transformers
from measures import FIVE, best_batch_size, largest_gap, run_minicons, timed

from agreebase import Warehouse
from agreebase.conditions import built_in
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.machine import tune_allocator
from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.scoring import registry

HERE = Path(__file__).parent
STIMULI = HERE.parent / "examples/attraction/stimuli.csv"


class Bench:
    """What the parts of the benchmark share: the arguments, a scratch folder and the model."""

    def __init__(self, arguments, folder):
        self.arguments = arguments
        self.folder = folder
        self.files = ModelSpec(arguments.model).find()

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def warehouse_of(self, file):
        warehouse = Warehouse(self.new_folder() / "bench.duckdb", create=True)
        add(warehouse, file)
        return warehouse

    def copy(self, warehouse):
        return Warehouse(shutil.copy(warehouse.path, self.new_folder()))

    def sample(self, n_items):
        """Return a warehouse of seeded rows of the table, or of generated sentences."""
        if not self.arguments.table:
            return self.warehouse_of(generate(self.new_folder() / "sample.conllu", n_items))
        header, *rows = self.arguments.table.read_text("utf-8").splitlines()
        random.Random(0).shuffle(rows)
        file = self.new_folder() / "sample.tab"
        file.write_text("\n".join([header, *rows[:n_items]]), "utf-8")
        return self.warehouse_of(file)

    def load(self):
        return registry.load_backend(
            ModelSpec(self.arguments.model).find(), "float32", Resources("cpu")
        )

    @cached_property
    def peer(self):
        from minicons.scorer import IncrementalLMScorer

        return IncrementalLMScorer(str(self.files.model.folder), "cpu", dtype=torch.float32)

    def our_side(self, warehouse, conditions):
        """Return a side that times all of `ingest`, with planning and writing, but not loading."""
        backend = self.load()

        def run():
            copy = self.copy(warehouse)
            with mock.patch.object(registry, "load_backend", return_value=backend):
                seconds, _ = timed(
                    ingest, copy, self.arguments.model, layers="none", conditions=conditions
                )
            return seconds, stored_scores(copy)

        return run

    def limit_side(self, items):
        operations = limit.least_operations(items, self.peer.model, self.peer.tokenizer)
        return lambda: (operations / limit.best_matrix_rate(self.peer.model, seconds=1), None)

    def race(self, sides):
        """Return each side's times. A side gives its seconds and its scores, which must be ours."""
        times = {name: [] for name in sides}
        for _ in range(self.arguments.rounds):
            scores = {}
            for name, run in sides.items():
                seconds, scores[name] = run()
                times[name].append(seconds)
            for theirs in filter(None, scores.values()):
                largest_gap(scores["agreebase"], theirs)
        return times


@contextmanager
def on_cores(n_cores):
    cores = os.sched_getaffinity(0)
    n_threads = torch.get_num_threads()
    os.sched_setaffinity(0, sorted(cores)[:n_cores])
    torch.set_num_threads(n_cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        torch.set_num_threads(n_threads)


def stored_scores(warehouse):
    return warehouse.query(
        "select logp_correct, logp_wrong from predictions order by item_id, condition"
    ).rows()


def stored_items(warehouse, conditions):
    predicates = [built_in()[name] for name in sorted(conditions)]
    hidden = [
        f"list([char_start, char_end] order by position) filter (from_target < 0 and ({sql}))"
        for sql in predicates
    ]
    rows = warehouse.query(f"""
        select
            any_value(text)[:min(char_start) filter (from_target = 0)],
            [any_value(correct_form), any_value(wrong_form)],
            min(char_start) filter (from_target = -1),
            [{", ".join(hidden)}]
        from item_tokens
        inner join items using (item_id)
        inner join sentences on items.sentence_id = sentences.sentence_id
        group by item_id
        order by item_id
    """).rows()
    return [limit.Item(*row) for row in rows]


def ctranslate2_side(bench, pairs):
    """Return a side that runs in float32, in batches sorted by length, of the best size."""
    import ctranslate2

    folder = str(bench.new_folder() / "model")
    converter = ctranslate2.converters.TransformersConverter(str(bench.files.model.folder))
    converter.convert(folder, quantization="float32")
    generator = ctranslate2.Generator(
        folder, compute_type="float32", intra_threads=torch.get_num_threads()
    )
    tokenizer = bench.peer.tokenizer

    def score(some_pairs, batch_size):
        texts = [(prefix, f"{prefix} {form}") for prefix, *forms in some_pairs for form in forms]
        pieces = [[tokenizer.bos_token, *tokenizer.tokenize(text)] for _, text in texts]
        results = generator.score_batch(pieces, max_batch_size=batch_size)
        sums = [
            sum(result.log_probs[len(tokenizer.tokenize(prefix)) :])
            for (prefix, _), result in zip(texts, results, strict=True)
        ]
        return list(zip(sums[::2], sums[1::2], strict=True))

    return partial(timed, score, pairs, best_batch_size(score, pairs, (4, 8, 16, 32)))


@torch.inference_mode()
def pass_for_each(peer, items):
    """Score in the authors' way: one forward pass for each form and condition."""

    def logp(item, form, spans):
        encoded = peer.tokenizer(
            item.prefix + form, add_special_tokens=False, return_offsets_mapping=True
        )
        ids = torch.tensor([[peer.tokenizer.bos_token_id, *encoded.input_ids]])
        starts, ends = torch.tensor([(0, 0), *encoded.offset_mapping]).T
        is_hidden = sum(((starts < end) & (ends > start) for start, end in spans or ()), ends < 0)
        is_later = torch.ones(len(ends), len(ends)).triu(1).bool()
        is_unseen = is_later | ((ends > item.masked_from)[:, None] & is_hidden)
        mask = torch.finfo(torch.float32).min * is_unseen[None, None]
        logits = peer.model(ids, attention_mask=mask).logits[0]
        places = (ends > len(item.prefix.rstrip())).nonzero()[:, 0]
        return float(logits[places - 1].log_softmax(-1).gather(1, ids[0, places, None]).sum())

    return [
        [logp(item, form, spans) for form in item.forms] for item in items for spans in item.hidden
    ]


def print_race(title, times, n_items):
    print(
        f"{title}, {n_items} items on {torch.get_num_threads()} of the cores. "
        "In ms an item, best and each round:"
    )
    ours = min(times["agreebase"])
    for name, rounds in times.items():
        each = ", ".join(f"{1e3 * seconds / n_items:.0f}" for seconds in rounds)
        best = min(rounds)
        print(f"  {name}: {1e3 * best / n_items:.0f} ({each}), {best / ours:.2f} of our time")


def without_masks(bench):
    warehouse = bench.sample(bench.arguments.items)
    items = stored_items(warehouse, ["none"])
    pairs = [(item.prefix.rstrip(), *item.forms) for item in items]
    with on_cores(bench.arguments.cores):
        sides = {
            "the limit": bench.limit_side(items),
            "agreebase": bench.our_side(warehouse, ["none"]),
        }
        if not bench.arguments.alone:
            minicons = partial(run_minicons, bench.peer)
            batch_size = best_batch_size(minicons, pairs, (4, 8, 16, 32))
            sides["minicons"] = partial(timed, minicons, pairs, batch_size)
            sides["CTranslate2"] = ctranslate2_side(bench, pairs)
        print_race(f"{bench.arguments.model} under none", bench.race(sides), len(items))


def with_masks(bench):
    warehouse = bench.sample(bench.arguments.items)
    items = stored_items(warehouse, FIVE)
    with on_cores(bench.arguments.cores):
        sides = {"the limit": bench.limit_side(items), "agreebase": bench.our_side(warehouse, FIVE)}
        print_race(f"{bench.arguments.model} under five conditions", bench.race(sides), len(items))
        if not bench.arguments.alone:
            few = bench.sample(bench.arguments.slow_items)
            items = stored_items(few, FIVE)
            sides = {"agreebase": bench.our_side(few, FIVE)}
            slow_side = partial(timed, pass_for_each, bench.peer, items)
            sides["a pass for each form and condition"] = slow_side
            print_race("The same", bench.race(sides), len(items))


def loading(bench):
    with mock.patch.dict(os.environ, AGREEBASE_CACHE=str(bench.new_folder())):
        first, *later = (timed(bench.load)[0] for _ in range(1 + bench.arguments.rounds))
    print(
        f"Loading {bench.arguments.model}: {first:.1f} s the first time, with its self-test; "
        f"then {min(later):.1f} s."
    )


def whole_command(bench):
    """Time a command from the start of Python to its end, imports included."""
    model = "distilbert/distilgpt2"
    warehouse = bench.warehouse_of(STIMULI)

    def python(*words):
        return timed(subprocess.run, [sys.executable, *words], capture_output=True, check=True)

    def ours():
        copy = bench.copy(warehouse)
        options = ["--model", model, "--layers", "none", "--conditions", "none", "--db", copy.path]
        seconds, _ = python("-m", "agreebase.cli", "ingest", *options)
        scores = copy.query(
            "select logp_correct, logp_wrong, sentence_margin from predictions order by item_id"
        )
        return seconds, scores.rows()

    def theirs():
        seconds, done = python(HERE / "minicons_script.py", model, STIMULI)
        return seconds, json.loads(done.stdout)

    with mock.patch.dict(os.environ, AGREEBASE_CACHE=str(bench.new_folder())):
        times = bench.race({"minicons": theirs, "agreebase": ours})
    first = times["agreebase"][0]
    best = min(times["agreebase"])
    peer = min(times["minicons"])
    print(
        f"The whole command on the example stimuli with {model}, "
        f"against {peer:.1f} s for a minicons script:"
    )
    print(
        f"  {best:.1f} s, {best / peer:.2f} of its time. "
        f"The first time, with the self-test: {first:.1f} s."
    )


PARTS = {"none": without_masks, "masks": with_masks, "loading": loading, "command": whole_command}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", nargs="?", type=Path, help="The authors' table; generated sentences by default."
    )
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument(
        "--slow-items", type=int, default=12, help="For the pass for each form and condition."
    )
    parser.add_argument("--cores", type=int, default=1, help="For none and masks.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--alone", action="store_true", help="Beside the limit only, with no peers."
    )
    arguments = parser.parse_args()
    tune_allocator()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(arguments, Path(name))
        for part in arguments.only or PARTS:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
