"""agreebase beside minicons and beside a pass per form and condition: same items, model and threads."""

import argparse
import random
import tempfile
from functools import partial
from operator import itemgetter
from pathlib import Path
from unittest import mock

import torch
from measures import differing_decisions, largest_gap, matrix_rate, pass_per_form, timed, useful_operations
from minicons.scorer import IncrementalLMScorer

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.jobs.plan import Plan, task_of
from agreebase.ingest.models.files import find_model
from agreebase.ingest.models.loading import load_model
from agreebase.ingest.scoring.scorer import Scorer
from agreebase.ingest.scoring.tasks import Variant
from agreebase.masks import choose_conditions

FIVE = ["none", "mask_others", "mask_controller", "mask_relativizer", "mask_both"]


def sample(table, n, folder):
    """A warehouse of n seeded rows of the table, or of generated sentences if there is none."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    if table:
        header, *rows = table.read_text("utf-8").splitlines()
        random.Random(0).shuffle(rows)
        (file := folder / "sample.tab").write_text("\n".join([header, *rows[:n]]), "utf-8")
    else:
        file = generate(folder / "sample.conllu", n)
    warehouse = Warehouse(folder / "bench.duckdb", create=True)
    add(warehouse, file)
    return warehouse


def tasks_of(warehouse, names):
    chosen = warehouse.query("select item_id, sentence_id from items")
    plan = Plan(warehouse, chosen, choose_conditions(warehouse, names), warehouse.path.parent)
    return [task_of(row, [Variant(name, plan.words(row, name)) for name in names]) for row in plan.rows()]


def run_ingest(warehouse, files, scorer, names):
    """All that `ingest` does, planning and writing included, with the model loaded already."""
    scorer.engine.n_pieces = scorer.engine.n_reads = 0
    with (
        mock.patch.object(Scorer, "load", return_value=scorer),
        mock.patch("agreebase.ingest.jobs.ingest.find_model", return_value=files),
    ):
        seconds, _ = timed(ingest, warehouse, files.name, conditions=names, layers="none", dtype="float32")
    rows = warehouse.query("select item_id, condition, logp_correct, logp_wrong from predictions").rows()
    return seconds, {(item_id, condition): logps for item_id, condition, *logps in rows}


def run_minicons(peer, tasks, batch_size):
    pairs = []
    for task in tasks:
        start, end = task.spans[task.target[0] - 1]
        pairs += [(task.item_id, task.text[:start].rstrip(), form) for form in (task.text[start:end], task.wrong_form)]
    pairs.sort(key=lambda pair: len(peer.tokenizer(pair[1]).input_ids))
    found = {}
    for start in range(0, len(pairs), batch_size):
        ids, prefixes, forms = map(list, zip(*pairs[start : start + batch_size], strict=True))
        sums = peer.conditional_score(prefixes, forms, bos_token=True, reduction=lambda logp: logp.sum().item())
        for item_id, logp in zip(ids, sums, strict=True):
            found.setdefault((item_id, "none"), []).append(logp)
    return found


def best_batch_size(peer, tasks):
    """Tried on neighbours in length, as a batch of the whole sample has them."""
    middle = sorted(tasks, key=lambda task: task.spans[task.target[0] - 1])[max(0, len(tasks) // 2 - 8) :][:16]
    return min((timed(run_minicons, peer, middle, size)[0], size) for size in (4, 8, 16, 32) * 2)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="The authors' table; generated sentences by default.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--slow-items", type=int, default=40, help="For the pass per form and condition.")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    files = find_model(arguments.model)
    _ = files.fingerprint
    scorer = Scorer.load(files, arguments.device, "float32")
    plain, speller = load_model(files)
    plain.to(arguments.device)
    rates = [matrix_rate(scorer.engine.device)]
    print(
        f"{files.name}, {torch.get_num_threads()} threads, {scorer.facts.device}, "
        f"kernels: {scorer.facts.settings['kernels']}"
    )

    def race(title, names, n_items, run_peer):
        """The two sides take turns, and each keeps its best time."""
        own_times, peer_times = [], []
        for _ in range(arguments.rounds):
            warehouse = sample(arguments.table, n_items, folder)
            tasks = tasks_of(warehouse, names)
            seconds, ours = run_ingest(warehouse, files, scorer, names)
            peer_seconds, theirs = timed(run_peer, tasks)
            own_times.append(seconds / len(tasks))
            peer_times.append(peer_seconds / len(tasks))
            rates.append(matrix_rate(scorer.engine.device))
        own, other = min(own_times), min(peer_times)
        share = useful_operations(plain, scorer) / len(tasks) / own / max(rates)
        print(
            f"{title}, {len(tasks)} items: {own:.3f} s an item against {other:.3f}: {other / own:.2f}x. {share:.0%} of "
            f"the matrix rate, {max(rates) / 1e9:.0f} GFLOP/s. Scores agree to {largest_gap(ours, theirs):.0e}."
        )
        return tasks

    with tempfile.TemporaryDirectory() as folder:
        peer = IncrementalLMScorer(str(files.folder), arguments.device, dtype=torch.float32)
        size = best_batch_size(peer, tasks_of(sample(arguments.table, arguments.items, folder), ["none"]))
        title = f"none, against minicons (batches of {size})"
        plain_tasks = race(title, ["none"], arguments.items, partial(run_minicons, peer, batch_size=size))
        title = "five conditions, against a pass for each"
        masked_tasks = race(title, FIVE, arguments.slow_items, partial(pass_per_form, plain, speller))

    fast_scorer = Scorer.load(files, arguments.device, "bfloat16")
    for title, tasks in (("none", plain_tasks), ("five conditions", masked_tasks)):
        turns = [(timed(scorer.score, tasks), timed(fast_scorer.score, tasks)) for _ in range(arguments.rounds)]
        (seconds, exact), (fast_seconds, fast) = (min(own, key=itemgetter(0)) for own in zip(*turns, strict=True))
        print(
            f"bfloat16, {title}: {seconds / fast_seconds:.2f}x the speed of float32; "
            f"{differing_decisions(exact.scores, fast.scores)} of {len(exact.scores)} decisions differ."
        )


if __name__ == "__main__":
    main()
