"""Scoring, a probe and training on a GPU, with random weights and random sentences.

It needs no data and no network, and on a CPU it is scaled down. It needs torch, transformers,
accelerate, psutil and lazy-loader. A part that needs another package says so.
"""

import argparse
import itertools
import random
import tempfile
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tokenizers
import torch
import transformers
from measures import FIVE, best_batch_size, largest_gap, random_llama, run_minicons, timed

from agreebase.ingest.arrays import Ragged, strings
from agreebase.ingest.machine import tune_allocator
from agreebase.ingest.models.devices import choose_device, describe
from agreebase.ingest.models.loading import LoadedModel
from agreebase.ingest.models.tokenizer_setup import tokenizer_for
from agreebase.ingest.scoring.batches import Batch, Items, Treatment, Variants
from agreebase.ingest.scoring.causal.backend import CausalBackend
from agreebase.ingest.scoring.scorer import Precision, Scorer
from agreebase.ingest.training.corpus import Corpus
from agreebase.ingest.training.network import Network, on_device
from agreebase.ingest.training.optimisers import Optimisers
from agreebase.ingest.training.presets import PRESETS
from agreebase.ingest.training.vocabulary import word_tokenizer

# Pieces, width, feed-forward width, blocks and heads.
SIZES = {"paper": (50_000, 768, 2048, 16, 16), "7B": (32_000, 4096, 11_008, 32, 32)}
SIZES |= {"small": (4000, 192, 512, 4, 4), "tiny": (2000, 64, 128, 2, 4)}
N_PAPER_ITEMS = 68_497
SHARD = 4096
SAMPLE = 64
FORMS = ["portés", "porté"]
WORDS = ["<s>", "<unk>", "les", "que", "ont", *FORMS]


class Sentence(NamedTuple):
    """A sentence of the form "… les NOUN … que SUBJECT ont portés"."""

    words: list[str]
    noun: int
    """The noun's position, from 1."""

    def hidden_by(self, condition):
        group = [self.noun - 1, self.noun]
        que = [len(self.words) - 3]
        others = [at for at in range(self.noun + 1, len(self.words) - 1) if at not in que]
        return dict(zip(FIVE, ([], others, group, que, group + que), strict=True))[condition]

    def conllu(self):
        target = len(self.words)
        known = {
            self.noun - 1: ("DET", "Number=Plur", self.noun, "det"),
            self.noun: ("NOUN", "Gender=Masc|Number=Plur", 0, "root"),
            target - 3: ("PRON", "PronType=Rel", target, "obj"),
            target - 2: ("PRON", "_", target, "nsubj"),
            target - 1: ("AUX", "_", target, "aux"),
            target: ("VERB", "VerbForm=Part", self.noun, "acl:relcl"),
        }
        for at, word in enumerate(self.words, 1):
            upos, feats, head, deprel = known.get(at, ("ADV", "_", self.noun, "advmod"))
            yield f"{at}\t{word}\t{word}\t{upos}\t_\t{feats}\t{head}\t{deprel}\t_\t_\n"
        yield "\n"


def vocabulary(size):
    return WORDS + [f"m{number}" for number in range(SIZES[size][0] - len(WORDS))]


def random_sentences(n, size):
    """Return sentences with 8 to 55 words before the target.

    Few of them start alike, so they share less than real ones do.
    """
    draw = random.Random(0)
    fillers = vocabulary(size)[len(WORDS) :]
    sentences = []
    for _ in range(n):
        *words, subject = draw.choices(fillers, k=draw.randint(5, 52))
        at = len(words) - draw.randint(1, 4)
        sentences.append(
            Sentence([*words[:at], "les", *words[at:], "que", subject, "ont", FORMS[0]], at + 2)
        )
    return sentences


def batch_of(sentences, conditions):
    n = len(sentences)
    word_lengths = [list(map(len, sentence.words)) for sentence in sentences]
    lengths = Ragged.of(word_lengths)
    ends = Ragged.of([np.cumsum(np.add(row, 1)) - 1 for row in word_lengths])
    items = Items(
        item_id=np.arange(n),
        sentence_id=np.arange(n),
        text=strings(" ".join(sentence.words) for sentence in sentences),
        wrong_form=strings([FORMS[1]] * n),
        wrong_text=strings([""] * n),
        target_position=lengths.lengths,
        target_end_position=lengths.lengths,
        word_starts=ends.with_values(ends.values - lengths.values),
        word_ends=ends,
    )
    hidden = Ragged.of([sentence.hidden_by(name) for sentence in sentences for name in conditions])
    variants = Variants(*np.divmod(np.arange(len(hidden)), len(conditions)), hidden)
    return Batch(items, variants, list(map(Treatment, conditions)))


def sixteen_bits(device):
    """Return what `auto` mostly takes on a GPU, or on a CPU the one that is not too slow."""
    return "float16" if device.type == "cuda" else "bfloat16"


def random_model(size, device):
    pieces = {word: at for at, word in enumerate(vocabulary(size))}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(pieces, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"bos_token": "<s>", "eos_token": "<s>", "pad_token": "<s>", "unk_token": "<unk>"}
    with device:
        model = random_llama(*SIZES[size], getattr(torch, sixteen_bits(device)))
    return model, transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special)


def scoring(model, tokenizer, sentences, conditions):
    """Warm the kernels, and return a function that scores as an ingest does, with no database."""
    dtype = sixteen_bits(model.device)
    loaded = LoadedModel(model, tokenizer_for(tokenizer, model.config, "random"), model.device)
    scorer = Scorer(CausalBackend(loaded, "random", dtype))
    batches = [
        batch_of(sentences[at : at + SHARD], conditions) for at in range(0, len(sentences), SHARD)
    ]
    error = scorer.measure_errors([batch_of(sentences[:SAMPLE], conditions)], [dtype])[dtype]
    precision = Precision.measured(dtype, error)
    print(f"  {dtype} errs by up to {error:.3f} nats on a sample")
    scorer.score(batches[0], precision)
    return lambda: [result.scores for result in scorer.score_all(batches, precision)]


def share_rescored(scores):
    share = np.concatenate([batch.is_rescored for batch in scores]).mean()
    return f"{share:.1%} scored again in float32"


def busy_seconds(run, device):
    """Return the time in kernels, from a run of its own, since profiling slows the host."""
    kind = device.type.upper()
    activity = getattr(torch.profiler.ProfilerActivity, kind)
    with torch.profiler.profile(activities=[activity]) as profile:
        run()
    events = [event for event in profile.key_averages() if event.device_type.name == kind]
    if kind == "CPU":
        return sum(event.self_cpu_time_total for event in events) / 1e6
    return sum(event.self_device_time_total for event in events) / 1e6


def whole_study(size, n_items, device):
    print(f"The size {size}, {n_items:,} items, five conditions, loading apart:")
    sentences = random_sentences(n_items, size)
    run = scoring(*random_model(size, device), sentences, FIVE)
    seconds, scores = timed(run)
    busy = busy_seconds(run, device)
    print(
        f"  the scorer alone: {seconds:.1f} s, device busy {busy / seconds:.0%}, "
        f"{share_rescored(scores)}"
    )
    missing = [name for name in ("duckdb", "polars", "pyarrow") if not find_spec(name)]
    if missing:
        print(f"  the whole ingest: not measured, for lack of {', '.join(missing)}")
        return
    with tempfile.TemporaryDirectory() as folder:
        seconds = whole_ingest(Path(folder), size, sentences, device)
    print(f"  the whole ingest: {seconds:.1f} s, device busy {busy / seconds:.0%}")


def whole_ingest(folder, size, sentences, device):
    """Return the seconds of an ingest with its planning, shards and commits, but not loading."""
    from unittest import mock

    from agreebase import Warehouse
    from agreebase.ingest import add, ingest
    from agreebase.ingest.models.spec import ModelSpec, Resources
    from agreebase.ingest.scoring import registry

    for part in random_model(size, device):
        part.save_pretrained(folder / "model")
    lines = (line for sentence in sentences for line in sentence.conllu())
    (folder / "items.conllu").write_text("".join(lines), "utf-8")
    warehouse = Warehouse(folder / "bench.duckdb", create=True)
    add(warehouse, folder / "items.conllu", language="fr")
    dtype = sixteen_bits(device)
    files = ModelSpec(str(folder / "model")).find()
    assert files.fingerprint, "hashing the weights is a part of loading"
    loaded = registry.load_backend(files, dtype, Resources(str(device)))
    with mock.patch.object(registry, "load_backend", return_value=loaded):
        seconds, done = timed(
            ingest, warehouse, folder / "model", layers="none", conditions=FIVE, dtype=dtype
        )
    if done.n_predictions != len(FIVE) * len(sentences):
        raise SystemExit(
            f"Only {done.n_predictions:,} predictions were stored, so the timing means nothing."
        )
    return seconds


def against_minicons(size, n_items, device):
    print(
        f"The size {size}, {n_items:,} items, none, against minicons, "
        f"both in {sixteen_bits(device)}:"
    )
    if not find_spec("minicons"):
        print("  not measured, for lack of minicons")
        return
    from minicons.scorer import IncrementalLMScorer

    sentences = random_sentences(n_items, size)
    model, tokenizer = random_model(size, device)
    # minicons goes first, since loading a back end hangs hooks on the model.
    peer = IncrementalLMScorer(model, str(device), tokenizer=tokenizer)
    pairs = [(" ".join(sentence.words[:-1]), *FORMS) for sentence in sentences]
    batch_size = best_batch_size(partial(run_minicons, peer), pairs, (32, 64, 128, 256, 512))
    peer_seconds, theirs = timed(run_minicons, peer, pairs, batch_size)
    seconds, scores = timed(scoring(model, tokenizer, sentences, ["none"]))
    ours = []
    for batch in scores:
        ours += zip(batch.logp_correct, batch.logp_wrong, strict=True)
    # An item's two forms differ by about 1 on average. minicons rounds even its logits to 16 bits.
    gap = largest_gap(ours, theirs, tolerance=1)
    print(
        f"  {seconds:.2f} s against {peer_seconds:.2f} s in batches of {batch_size}: "
        f"{peer_seconds / seconds:.1f}x, with {share_rescored(scores)}. Scores agree to {gap:.2f}."
    )


def one_probe(n_words, width, device):
    print(f"A probe on {n_words:,} words of width {width:,}, against one core of the CPU:")
    if not find_spec("sklearn"):
        print("  not measured, for lack of scikit-learn")
        return
    from threadpoolctl import threadpool_limits

    from agreebase.analyses.probes.logistic import fit_and_predict

    draw = np.random.default_rng(0)
    n_train = n_words * 4 // 5
    labels = draw.integers(2, size=n_words)
    vectors = draw.standard_normal((n_words, width), np.float32)
    vectors[:, :8] += labels[:, None]
    # Real vectors have correlated dimensions, which is what makes a fit long.
    mixing = draw.normal(size=(width, width)) / np.sqrt(np.arange(1, width + 1))[:, None]
    vectors = vectors @ mixing.astype(np.float32)
    train, test = np.split((vectors - vectors.mean(axis=0)) / vectors.std(axis=0), [n_train])
    fit_and_predict(train, labels[:n_train], test, device)  # To warm the kernels.
    seconds, (ours, _) = timed(fit_and_predict, train, labels[:n_train], test, device)
    with threadpool_limits(1):
        cpu_seconds, (theirs, _) = timed(fit_and_predict, train, labels[:n_train], test)
    gap = 100 * abs((ours == labels[n_train:]).mean() - (theirs == labels[n_train:]).mean())
    print(
        f"  {seconds:.2f} s against {cpu_seconds:.2f} s: {cpu_seconds / seconds:.1f}x, "
        f"{gap:.2f} points apart"
    )


def training(size, n_rows, n_steps, device):
    print(f"Training the size {size} as the preset paper does, on batches of {n_rows} rows:")
    n_words, width, feed_forward, n_layers, n_heads = SIZES[size]
    sizes = {"width": width, "feed_forward": feed_forward, "n_layers": n_layers, "n_heads": n_heads}
    preset = replace(PRESETS["paper"], batch_rows=n_rows, **sizes)
    network = Network(preset, word_tokenizer(vocabulary(size)[3:], lower_case=False)).to(device)
    optimisers = Optimisers(network)
    draw = np.random.default_rng(0)
    lengths = draw.integers(5, 45, 40 * n_rows * n_steps)
    corpus = Corpus(
        Ragged.of_lengths(draw.integers(n_words, size=lengths.sum()), lengths),
        np.ones_like(lengths),
        n_words,
    )
    coming = on_device(corpus.batches(n_rows, preset.context, (0,)), device)

    def run():
        steps = [
            (feed.n_tokens, optimisers.step(feed, 0)) for feed in itertools.islice(coming, n_steps)
        ]
        if not steps[-1][1].isfinite():  # This waits for the device.
            raise SystemExit("The loss is not a number, so the timing means nothing.")
        return sum(n_tokens for n_tokens, _ in steps)

    run()  # To warm the kernels.
    seconds, n_tokens = timed(run)
    busy = busy_seconds(run, device)
    print(f"  {n_tokens / seconds:,.0f} tokens a second, device busy {busy / seconds:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--tiny", action="store_true", help="Only show that the benchmark runs.")
    arguments = parser.parse_args()
    tune_allocator()
    transformers.logging.disable_progress_bar()
    device = choose_device(arguments.device, print)
    print(f"{describe(device)}, torch {torch.__version__}, transformers {transformers.__version__}")
    if arguments.tiny:
        study = ("tiny", 50)
        races = [("tiny", 50)]
        probes = [(500, 16)]
        steps = ("tiny", 1, 1)
    elif device.type == "cuda":
        study = ("paper", N_PAPER_ITEMS)
        races = [("paper", 20_000), ("7B", 4096)]
        probes = [(50_000, 768), (50_000, 4096)]
        steps = ("paper", PRESETS["paper"].batch_rows, 50)
    else:
        study = ("small", 300)
        races = [("small", 300)]
        probes = [(10_000, 192)]
        steps = ("small", 8, 5)
    whole_study(*study, device)
    for race in races:
        against_minicons(*race, device)
    for size in probes:
        one_probe(*size, device)
    training(*steps, device)


if __name__ == "__main__":
    main()
