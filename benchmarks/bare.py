"""The scorer alone, on random weights of the paper's size. Needs torch, numpy and transformers, and no network."""

import argparse
import random

import torch
from measures import differing_decisions, largest_gap, matrix_rate, pass_per_form, timed, useful_operations
from transformers import LlamaConfig, LlamaForCausalLM

from agreebase.ingest.models.tokenization import VocabularySpeller
from agreebase.ingest.scoring.scorer import Scorer
from agreebase.ingest.scoring.tasks import Task, Variant
from agreebase.ingest.training.presets import PRESETS


def random_model(preset):
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=preset.n_words,
        hidden_size=preset.width,
        intermediate_size=preset.feed_forward,
        num_hidden_layers=preset.n_layers,
        num_attention_heads=preset.n_heads,
    )
    return LlamaForCausalLM(config).eval()


def random_tasks(n, n_words):
    """Prefixes of 8 to 55 words, under five conditions shaped like the paper's."""
    draw = random.Random(0)
    for item_id in range(n):
        *words, wrong = (f"{word:05}" for word in draw.sample(range(2, n_words), draw.randint(10, 57)))
        target, spans = len(words), [(6 * at, 6 * at + 5) for at in range(len(words))]
        group, que, others = [target - 7, target - 6], [target - 3], [target - 5, target - 4, target - 2]
        hidden = {"none": (), "others": others, "controller": group, "relativizer": que, "both": group + que}
        yield Task(
            item_id,
            item_id,
            " ".join(words),
            spans,
            (target, target),
            wrong,
            None,
            [Variant(*own) for own in hidden.items()],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="paper")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--items", type=int, default=5000 if torch.cuda.is_available() else 100)
    arguments = parser.parse_args()
    preset = PRESETS[arguments.preset]
    speller = VocabularySpeller({f"{word:05}": word for word in range(preset.n_words)}, 0, 1)
    tasks = list(random_tasks(arguments.items, preset.n_words))
    answers = {}
    for dtype in ("float32", "bfloat16"):
        scorer = Scorer(random_model(preset), speller, device=arguments.device, dtype=dtype)
        scorer.score(tasks[:4])
        scorer.engine.n_pieces = scorer.engine.n_reads = 0
        seconds, answers[dtype] = timed(scorer.score, tasks)
        print(f"{dtype} on {scorer.facts.device}: {len(tasks) / seconds:,.1f} items a second, under five conditions")
        if dtype == "float32":
            plain, few = random_model(preset).to(scorer.engine.device), tasks[: max(1, len(tasks) // 20)]
            share = useful_operations(plain, scorer) / seconds / matrix_rate(scorer.engine.device)
            plain_seconds, theirs = timed(pass_per_form, plain, speller, few)
            ours = {(s.item_id, s.condition): (s.logp_correct, s.logp_wrong) for s in answers[dtype].scores}
            print(
                f"  {share:.0%} of the matrix rate. A pass per form and condition: "
                f"{len(few) / plain_seconds:,.2f} items a second"
            )
            print(f"  Scores agree to {largest_gap(ours, theirs):.0e}")
    exact, fast = (answer.scores for answer in answers.values())
    print(f"{differing_decisions(exact, fast)} of {len(exact):,} decisions differ in bfloat16")


if __name__ == "__main__":
    main()
