"""Scoring on the CPU, beside the last release and two peers: same items, model and threads. Linux only."""

import argparse
import json
import os
import random
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from measures import FIVE, best_batch_size, largest_gap, random_llama, run_minicons, timed
from tokenizers import ByteLevelBPETokenizer

from agreebase import Warehouse
from agreebase.ingest import generate
from agreebase.ingest.models.spec import ModelSpec

HERE = Path(__file__).parent
SOURCES = runpy.run_path(HERE.parent / "scripts/sources.py")
RELEASE = SOURCES["RELEASES"][max(SOURCES["RELEASES"])]


class Bench:
    def __init__(self, arguments, folder):
        self.arguments, self.folder = arguments, folder
        self.sides = {RELEASE: SOURCES["check_out"](RELEASE, folder / "release"), "now": SOURCES["lay_out"](folder)}

    def python(self, side, *words):
        environment = os.environ | {"PYTHONPATH": str(self.sides[side])}
        done = subprocess.run([sys.executable, *words], env=environment, cwd=HERE, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    def sample(self, n, n_datasets=1):
        """A warehouse that the release made, of n seeded rows of the table, or of generated sentences."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        if table := self.arguments.table:
            header, *rows = table.read_text("utf-8").splitlines()
            random.Random(0).shuffle(rows)
            (file := folder / "sample.tab").write_text("\n".join([header, *rows[:n]]), "utf-8")
        else:
            file = generate(folder / "sample.conllu", n)
        copies = [shutil.copy(file, file.with_stem(str(number))) for number in range(n_datasets)]
        self.python(RELEASE, "-m", "agreebase.cli", "add", *copies, "--db", folder / "sample.duckdb")
        return folder / "sample.duckdb"

    def copy(self, database):
        return shutil.copy(database, tempfile.mkdtemp(dir=self.folder))

    def ingest(self, side, database, model, **options):
        options = {"db": self.copy(database), "model": str(model), "conditions": FIVE, "dtype": "float32"} | options
        return json.loads(self.python(side, HERE / "one_ingest.py", json.dumps(options)))

    def race(self, *runners):
        """They take turns, and each keeps its best time."""
        rounds = [[run() for run in runners] for _ in range(self.arguments.rounds)]
        return [min(own, key=lambda figures: figures["seconds"]) for own in zip(*rounds, strict=True)]

    def both(self, database, model, **options):
        return [lambda side=side: self.ingest(side, database, model, **options) for side in self.sides]

    def save(self, model, database):
        """With a tokenizer of 2,000 pieces, learnt from the items."""
        folder, pieces = Path(tempfile.mkdtemp(dir=self.folder)), ByteLevelBPETokenizer()
        texts = Warehouse(self.copy(database)).query("select text from sentences")["text"]
        pieces.train_from_iterator(texts, vocab_size=2000, special_tokens=["<s>"], show_progress=False)
        transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, bos_token="<s>").save_pretrained(
            folder
        )
        model.save_pretrained(folder)
        return folder


def host_work(bench):
    database = bench.sample(2000, n_datasets=20)
    model = bench.save(random_llama(2000, 8, 16, 1, 1), database)
    old, new = bench.race(*bench.both(database, model, one_core=True))
    print(
        f"Host work an item, five conditions, one core. Scores agree to {largest_gap(new['logps'], old['logps']):.0e}."
    )
    for title, share in (("in all", 0), ("tokenizer apart", 1)):
        before, now = (own["host"] - share * own["tokenizer"] for own in (old, new))
        print(f"  {title}: {1e3 * now:.3f} ms against {1e3 * before:.3f} at {RELEASE}: {before / now:.1f}x less")


def stored_items(bench, database):
    """Each item's text up to its target, its two forms, and for each condition the characters that it hides."""
    warehouse = Warehouse(bench.copy(database))
    predicates = dict(zip(FIVE, (HERE.parent / f"sql/conditions/{name}.sql" for name in FIVE), strict=True))
    hidden = ", ".join(
        f"list([char_start, char_end]) filter (where from_target < 0 and ({path.read_text()}))"
        for _, path in sorted(predicates.items())
    )
    return warehouse.query(
        "select any_value(text)[:min(char_start) filter (where from_target = 0)], any_value(correct_form), "
        f"any_value(wrong_form), min(char_start) filter (where from_target = -1), [{hidden}] "
        "from item_tokens inner join items using (item_id) inner join sentences on items.sentence_id = "
        "sentences.sentence_id group by item_id order by item_id"
    ).rows()


@torch.inference_mode()
def pass_per_form(peer, items):
    """The authors' way: one forward pass for each form and condition."""

    def logp(prefix, form, own_start, spans):
        encoded = peer.tokenizer(prefix + form, add_special_tokens=False, return_offsets_mapping=True)
        ids = torch.tensor([[peer.tokenizer.bos_token_id, *encoded.input_ids]])
        starts, ends = torch.tensor([(0, 0), *encoded.offset_mapping]).T
        is_hidden = sum(((starts < end) & (ends > start) for start, end in spans or ()), ends < 0)
        is_unseen = torch.ones(len(ends), len(ends)).triu(1).bool() | ((ends > own_start)[:, None] & is_hidden)
        logits = peer.model(ids, attention_mask=torch.finfo(torch.float32).min * is_unseen[None, None]).logits[0]
        places = (ends > len(prefix.rstrip())).nonzero()[:, 0]
        return float(logits[places - 1].log_softmax(-1).gather(1, ids[0, places, None]).sum())

    return [
        [logp(prefix, form, own_start, spans) for form in forms]
        for prefix, *forms, own_start, conditions in items
        for spans in conditions
    ]


def against_peers(bench):
    from minicons.scorer import IncrementalLMScorer

    arguments = bench.arguments
    peer = IncrementalLMScorer(str(ModelSpec(arguments.model).find().model.folder), "cpu", dtype=torch.float32)

    def compare(title, database, conditions, n_items, run_peer):
        def theirs():
            seconds, logps = timed(run_peer)
            return {"seconds": seconds / n_items, "logps": logps}

        other, old, new = bench.race(theirs, *bench.both(database, arguments.model, conditions=conditions))
        print(f"{arguments.model}, {title}: {other['seconds']:.3f} s an item, on {n_items} items.")
        for side, own in ((RELEASE, old), ("now", new)):
            gap = largest_gap(own["logps"], other["logps"])
            print(f"  {side}: {own['seconds']:.4f} s, {other['seconds'] / own['seconds']:.2f}x. Agrees to {gap:.0e}.")

    database = bench.sample(arguments.items)
    pairs = [(prefix.rstrip(), correct, wrong) for prefix, correct, wrong, *_ in stored_items(bench, database)]
    size = best_batch_size(peer, pairs, (4, 8, 16, 32))
    title = f"none, against minicons in batches of {size}"
    compare(title, database, ["none"], len(pairs), lambda: run_minicons(peer, pairs, size))
    items = stored_items(bench, database := bench.sample(arguments.slow_items))
    compare("five conditions, against a pass for each", database, FIVE, len(items), lambda: pass_per_form(peer, items))


def precision(bench):
    database, model = bench.sample(bench.arguments.precision_items), bench.arguments.model
    exact = bench.ingest("now", database, model)
    print(f"{model} in bfloat16, five conditions, against {exact['seconds']:.4f} s an item in float32:")
    for side in bench.sides:
        fast = bench.ingest(side, database, model, dtype="bfloat16")
        pairs = list(zip(exact["margins"], fast["margins"], strict=True))
        print(
            f"  {side}: {fast['seconds']:.4f} s. {sum((a > 0) != (b > 0) for a, b in pairs)} of {len(pairs):,} "
            f"decisions differ, and a margin by at most {max(abs(a - b) for a, b in pairs):.2f}."
        )
    print(
        "  Band {band:.2f}, largest error {largest_error:.2f}, {share_rescored:.0%} scored again.".format(**fast["run"])
    )


def memory(bench):
    database = bench.sample(40)
    tiny, large = (
        bench.save(random_llama(*sizes, torch.bfloat16), database)
        for sizes in ((2000, 8, 16, 1, 1), (32000, 1536, 4096, 16, 12))
    )
    n_bytes = (large / "model.safetensors").stat().st_size
    print(f"The host's peak memory for a bfloat16 checkpoint of {n_bytes / 1e9:.2f} GB, beyond a tiny model's:")
    for side in bench.sides:
        least, most = (bench.ingest(side, database, model, dtype="bfloat16")["peak"] for model in (tiny, large))
        print(f"  {side}: {(most - least) / 1e9:.2f} GB, {(most - least) / n_bytes:.2f}x its file")


PARTS = {"host": host_work, "peers": against_peers, "precision": precision, "memory": memory}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="The authors' table; generated sentences by default.")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--slow-items", type=int, default=40, help="For the pass per form and condition.")
    parser.add_argument("--precision-items", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(arguments, Path(name))
        for part in arguments.only or PARTS:
            PARTS[part](bench)
