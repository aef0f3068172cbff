"""agreebase beside minicons and beside a pass per form and condition: same items, model and threads."""

import argparse
import random
import tempfile
from pathlib import Path
from unittest import mock

import torch
from measures import differing_decisions, largest_gap, matrix_rate, pass_per_form, timed, useful_operations
from minicons.scorer import IncrementalLMScorer

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.jobs.planning import Plan, task_of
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
        mock.patch("agreebase.ingest.jobs.ingesting.find_model", return_value=files),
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="The authors' table; generated sentences by default.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--slow-items", type=int, default=40, help="For the pass per form and condition.")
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

    def report(title, seconds, n, peer_seconds, gap):
        rates.append(matrix_rate(scorer.engine.device))
        share = useful_operations(plain, scorer) / seconds / max(rates)
        print(
            f"{title}, {n} items: {seconds / n:.3f} s an item against "
            f"{peer_seconds / n:.3f}: {peer_seconds / seconds:.2f}x. "
            f"{share:.0%} of the matrix rate, {max(rates) / 1e9:.0f} GFLOP/s. Scores agree to {gap:.0e}."
        )

    with tempfile.TemporaryDirectory() as folder:
        warehouse = sample(arguments.table, arguments.items, folder)
        tasks = tasks_of(warehouse, ["none"])
        peer = IncrementalLMScorer(str(files.folder), arguments.device, dtype=torch.float32)
        # Neighbours in length, as a batch of the whole sample has them.
        middle = sorted(tasks, key=lambda task: task.spans[task.target[0] - 1])[max(0, len(tasks) // 2 - 8) :][:16]
        run_minicons(peer, middle[:2], 4)
        trials = {size: timed(run_minicons, peer, middle, size)[0] for size in (4, 8, 16, 32)}
        best = min(trials, key=trials.get)
        # The two sides take turns, and each keeps its better time.
        seconds = peer_seconds = float("inf")
        for _ in range(2):
            own, ours = run_ingest(sample(arguments.table, arguments.items, folder), files, scorer, ["none"])
            other, theirs = timed(run_minicons, peer, tasks, best)
            rates.append(matrix_rate(scorer.engine.device))
            seconds, peer_seconds = min(seconds, own), min(peer_seconds, other)
        report(
            f"none, against minicons (batches of {best})", seconds, len(tasks), peer_seconds, largest_gap(ours, theirs)
        )

        warehouse = sample(arguments.table, arguments.slow_items, folder)
        tasks = tasks_of(warehouse, FIVE)
        peer_seconds, theirs = timed(pass_per_form, plain, speller, tasks)
        seconds, ours = run_ingest(warehouse, files, scorer, FIVE)
        report("five conditions, against a pass for each", seconds, len(tasks), peer_seconds, largest_gap(ours, theirs))

        seconds, exact = timed(scorer.score, tasks)
        fast_seconds, fast = timed(Scorer.load(files, arguments.device, "bfloat16").score, tasks)
        print(
            f"bfloat16: {seconds / fast_seconds:.2f}x the speed of float32; "
            f"{differing_decisions(exact.scores, fast.scores)} of {len(exact.scores)} decisions differ."
        )


if __name__ == "__main__":
    main()
