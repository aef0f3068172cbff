"""Pseudo-log-likelihoods of pairs on the CPU, beside minicons: same sentences, model and threads."""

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
from agreebase.ingest.models.spec import ModelSpec, Resources
from agreebase.ingest.scoring import registry


def run_minicons(peer, pairs, batch_size):
    """The margin of each pair, in batches sorted by length."""
    sentences = sorted(
        {own for pair in pairs for own in pair}, key=lambda own: len(peer.tokenizer(own).input_ids)
    )
    sums = {}
    for start in range(0, len(sentences), batch_size):
        own = sentences[start : start + batch_size]
        found = peer.sequence_score(
            own, reduction=lambda logp: logp.sum().item(), PLL_metric="within_word_l2r"
        )
        sums |= zip(own, found, strict=True)
    return [sums[good] - sums[bad] for good, bad in pairs]


def run_ours(backend, model, pairs):
    """The whole of `ingest`, without loading the model. It scores each pair's target too."""
    with tempfile.TemporaryDirectory() as folder:
        warehouse, file = (
            Warehouse(Path(folder, "own.duckdb"), create=True),
            Path(folder, "pairs.jsonl"),
        )
        file.write_text("\n".join(json.dumps({"good": good, "bad": bad}) for good, bad in pairs))
        add(warehouse, file)
        with mock.patch.object(registry, "load_backend", return_value=backend):
            seconds, _ = timed(ingest, warehouse, model, layers="none", conditions="none")
        return seconds, warehouse.query(
            "select sentence_margin from predictions order by item_id"
        ).to_series().to_list()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="BLiMP's files.")
    parser.add_argument("--model", default="google-bert/bert-base-cased")
    parser.add_argument("--pairs", type=int, default=30, help="From the start of each file.")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    rows = [
        json.loads(line)
        for file in arguments.files
        for line in file.read_text().splitlines()[: arguments.pairs]
    ]
    pairs = [(row["sentence_good"], row["sentence_bad"]) for row in rows]
    files = ModelSpec(arguments.model).find()
    peer, backend = (
        MaskedLMScorer(str(files.model.folder), "cpu"),
        registry.load_backend(files, "float32", Resources("cpu")),
    )
    peer.tokenizer.batch_encode_plus = (
        peer.tokenizer.__call__
    )  # minicons uses this name of transformers 4.
    size = min(
        (timed(run_minicons, peer, pairs[:: len(pairs) // 16 + 1], size)[0], size)
        for size in (1, 2, 4, 8, 16)
    )[1]
    rounds = [
        (timed(run_minicons, peer, pairs, size), run_ours(backend, arguments.model, pairs))
        for _ in range(arguments.rounds)
    ]
    (their_seconds, theirs), (our_seconds, ours) = map(min, zip(*rounds, strict=True))
    print(
        f"{arguments.model}, {len(pairs)} pairs: {1e3 * our_seconds / len(pairs):.0f} ms a pair, against "
        f"{1e3 * their_seconds / len(pairs):.0f} for minicons in batches of {size}: "
        f"{their_seconds / our_seconds:.2f}x. The margins agree to {largest_gap(ours, theirs):.0e}."
    )
