"""Pseudo-log-likelihoods on the CPU, beside minicons, with the same pairs, model and threads."""

import argparse
import json
import tempfile
from pathlib import Path
from unittest import mock

import transformers
from measures import largest_gap, timed
from minicons.scorer import MaskedLMScorer

from agreebase import Warehouse
from agreebase.ingest import add, ingest
from agreebase.ingest.machine import tune_allocator
from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.scoring import registry


def run_minicons(peer, pairs, batch_size):
    """Return the margin of each pair, from batches that are sorted by length."""
    distinct = {sentence for pair in pairs for sentence in pair}
    sentences = sorted(distinct, key=lambda sentence: len(peer.tokenizer(sentence).input_ids))
    sums = {}
    for start in range(0, len(sentences), batch_size):
        batch = sentences[start : start + batch_size]
        found = peer.sequence_score(
            batch, reduction=lambda logp: logp.sum().item(), PLL_metric="within_word_l2r"
        )
        sums |= zip(batch, found, strict=True)
    return [sums[good] - sums[bad] for good, bad in pairs]


def run_ours(backend, model, pairs):
    """Time all of `ingest` but loading, and return the margins. It scores each target too."""
    with tempfile.TemporaryDirectory() as folder:
        warehouse = Warehouse(Path(folder, "bench.duckdb"), create=True)
        file = Path(folder, "pairs.jsonl")
        file.write_text("\n".join(json.dumps({"good": good, "bad": bad}) for good, bad in pairs))
        add(warehouse, file)
        with mock.patch.object(registry, "load_backend", return_value=backend):
            seconds, _ = timed(ingest, warehouse, model, layers="none", conditions="none")
        margins = warehouse.query("select sentence_margin from predictions order by item_id")
        return seconds, margins.to_series().to_list()


def read_pairs(files, n_from_each):
    pairs = []
    for file in files:
        for line in file.read_text().splitlines()[:n_from_each]:
            row = json.loads(line)
            pairs.append((row["sentence_good"], row["sentence_bad"]))
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="BLiMP's files.")
    parser.add_argument("--model", default="google-bert/bert-base-cased")
    parser.add_argument("--pairs", type=int, default=30, help="From the start of each file.")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    tune_allocator()
    transformers.logging.disable_progress_bar()
    pairs = read_pairs(arguments.files, arguments.pairs)
    files = ModelSpec(arguments.model).find()
    peer = MaskedLMScorer(str(files.model.folder), "cpu")
    # minicons uses this name of transformers 4.
    peer.tokenizer.batch_encode_plus = peer.tokenizer.__call__
    backend = registry.load_backend(files, "float32", Resources("cpu"))

    few = pairs[:: len(pairs) // 16 + 1]
    size = min((1, 2, 4, 8, 16), key=lambda size: timed(run_minicons, peer, few, size)[0])
    their_rounds = []
    our_rounds = []
    for _ in range(arguments.rounds):
        their_rounds.append(timed(run_minicons, peer, pairs, size))
        our_rounds.append(run_ours(backend, arguments.model, pairs))
    their_seconds, theirs = min(their_rounds)
    our_seconds, ours = min(our_rounds)
    print(
        f"{arguments.model}, {len(pairs)} pairs: {1e3 * our_seconds / len(pairs):.0f} ms a pair, "
        f"against {1e3 * their_seconds / len(pairs):.0f} for minicons in batches of {size}: "
        f"{their_seconds / our_seconds:.2f}x. The margins agree to {largest_gap(ours, theirs):.0e}."
    )


if __name__ == "__main__":
    main()
