"""Training from text to a Hugging Face folder, with checkpoints."""

import itertools
import json
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from agreebase.display import displayed
from agreebase.errors import AgreebaseError
from agreebase.ingest.models.devices import as_current, choose_device, has_bfloat16
from agreebase.ingest.models.files import CHECKPOINTS
from agreebase.ingest.models.overrides import without_cudnn
from agreebase.ingest.training.corpus import Corpus
from agreebase.ingest.training.exclusions import Exclusions
from agreebase.ingest.training.feeding import feeds
from agreebase.ingest.training.network import Network
from agreebase.ingest.training.optimisers import Optimisers
from agreebase.ingest.training.preparation import prepare
from agreebase.ingest.training.presets import Preset
from agreebase.progress import SILENT, Progress

RECORD = "training.json"
CHECKPOINT = "checkpoint.safetensors"
_CHECKPOINT_SECONDS = 120
_N_VALIDATIONS = 8
_CUTTER = "sentence-splitter"


@displayed
@dataclass(frozen=True)
class Trained:
    folder: Path
    perplexity: float
    """On the held-out sentences, with the full softmax; unknown words count as one word."""

    def summary(self) -> list[str]:
        return [f"Saved {self.folder}, with a held-out perplexity of {self.perplexity}."]


def train_on_paragraphs(
    paragraphs: Iterable[str],
    folder: Path,
    preset: Preset,
    *,
    seed: int = 0,
    exclude: Iterable[str] = (),
    upsample: Mapping[str, int] | None = None,
    n_checkpoints: int | None = None,
    device: str = "auto",
    progress: Progress = SILENT,
) -> Trained:
    """Train into `folder`, or carry on from the checkpoint there. See `agreebase.ingest.train`."""
    where = choose_device(device, progress.note)
    kept = {
        step: folder / CHECKPOINTS / f"checkpoint-{step}"
        for step in steps_to_keep(preset.n_steps, n_checkpoints)
    }
    patterns = _compile(upsample or {})
    if folder.exists() and not (folder / RECORD).exists() and any(folder.iterdir()):
        raise AgreebaseError(
            f"{folder} holds files that `train` did not make. Choose an empty folder."
        )
    text = prepare(paragraphs, preset, Exclusions(exclude), patterns)
    tokenizer, corpus, validation = text.tokenizer, text.training, text.validation
    progress.note(
        f"{corpus.n_tokens:,} tokens to train on, {validation.n_tokens:,} held out, "
        f"{tokenizer.get_vocab_size():,} words known; {text.n_excluded_paragraphs:,} paragraphs excluded."
    )
    recipe = {"preset": asdict(preset), "seed": seed, "text": corpus.fingerprint()}
    record = _open_record(folder, recipe, corpus.n_tokens)
    if "perplexity" not in record:
        torch.manual_seed(seed)
        network = Network(preset, tokenizer).to(where)
        if where.type == "cpu" and has_bfloat16(where):
            # There, the gradient of torch's fused attention alone takes two fifths of a step.
            network.body.set_attn_implementation("eager")

        def keep(step: int) -> None:
            if step in kept and not kept[step].exists():
                _keep(network, kept[step], recipe | {"step": step})

        with as_current(where), without_cudnn():
            history = _fit(network, corpus, validation, seed, folder / CHECKPOINT, keep, progress)
        network.cpu().save_pretrained(folder)
        record |= {
            "upsample": dict(upsample or {}),
            "n_text_tokens": corpus.n_tokens,
            "n_upsampled_sentences": int((corpus.repeats > 1).sum()),
            "n_sentences": len(corpus.repeats),
            "n_excluded_paragraphs": text.n_excluded_paragraphs,
            "device": str(where),
            "perplexity_by_step": history,
            "perplexity": history[str(preset.n_steps)],
        }
        _write_record(folder, record)
    if missed := [str(step) for step, own in kept.items() if not own.exists()]:
        progress.note(
            f"The steps {', '.join(missed)} were over before they were asked for. To keep them, train anew."
        )
    (folder / CHECKPOINT).unlink(missing_ok=True)
    return Trained(folder, record["perplexity"])


def steps_to_keep(n_steps: int, n_checkpoints: int | None) -> list[int]:
    """They grow as squares do, since a model learns fastest at the start."""
    if n_checkpoints is None:
        return []
    if n_checkpoints < 2:
        raise AgreebaseError("A learning curve needs at least 2 checkpoints.")
    n = min(n_checkpoints, n_steps + 1)
    return [max(place, round(n_steps * (place / (n - 1)) ** 2)) for place in range(n)]


def _keep(network: Network, folder: Path, record: dict[str, Any]) -> None:
    """The folder gets its name once it is whole."""
    partial = folder.with_name("partial")
    network.save_pretrained(partial)
    _write_record(partial, record)
    partial.replace(folder)


def _compile(upsample: Mapping[str, int]) -> list[tuple[re.Pattern[str], int]]:
    try:
        return [(re.compile(pattern, re.IGNORECASE), n) for pattern, n in upsample.items()]
    except re.error as error:
        raise AgreebaseError(f"{error.pattern!r} is not a regular expression: {error}.") from None


def _open_record(folder: Path, recipe: dict[str, Any], n_tokens: int) -> dict[str, Any]:
    if not (folder / RECORD).exists():
        folder.mkdir(parents=True, exist_ok=True)
        _write_record(folder, recipe | {"sentences": _CUTTER})
    record: dict[str, Any] = json.loads((folder / RECORD).read_text())
    changed = [key for key in recipe if record.get(key) != recipe[key]]
    if changed == ["text"] and "sentences" not in record:
        # Format 5 cut a few sentences elsewhere, so its fingerprint of the same text may differ. The size does not.
        if math.isclose(record.get("n_text_tokens", 0), n_tokens, rel_tol=0.02):
            return record
        if "perplexity" not in record:
            raise AgreebaseError(
                f"{folder} was started on another text, or by an earlier agreebase, which cut this one into other "
                "sentences. Finish it with that version, or choose a new folder."
            )
    if changed:
        raise AgreebaseError(
            f"{folder} was trained with another {' and '.join(changed)}. Choose a new folder."
        )
    return record


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    partial = folder / f"{RECORD}.partial"
    partial.write_text(json.dumps(record, indent=2) + "\n")
    partial.replace(folder / RECORD)


def _fit(
    network: Network,
    corpus: Corpus,
    validation: Corpus,
    seed: int,
    checkpoint: Path,
    keep: Callable[[int], None],
    progress: Progress,
) -> dict[str, float]:
    """`keep` is told of each step, once it is done."""
    preset, device = network.preset, network.parts.device
    optimisers = Optimisers(network)
    done, history = (
        _load_checkpoint(checkpoint, network, optimisers) if checkpoint.exists() else (0, {})
    )
    if done:
        progress.note(f"Resuming at step {done:,} of {preset.n_steps:,}.")
    shares = corpus.word_shares() if preset.is_frugal else None
    passes = (
        corpus.batches(preset.batch_rows, preset.context, (seed, n)) for n in itertools.count()
    )
    batches = itertools.islice(itertools.chain.from_iterable(passes), done, preset.n_steps)
    keep(done)
    started_at, n_tokens = 0.0, 0
    with progress.task("training", preset.n_steps - done, "steps") as advance:
        for step, feed in enumerate(feeds(batches, device, shares), done + 1):
            if not n_tokens:
                started_at = time.monotonic()
            loss = optimisers.step(feed, step - 1)
            n_tokens += feed.n_tokens
            advance(1)
            keep(step)
            is_checked = (preset.n_steps - step) % math.ceil(preset.n_steps / _N_VALIDATIONS) == 0
            if not is_checked and time.monotonic() - started_at < _CHECKPOINT_SECONDS:
                continue
            told = f"Step {step:,} of {preset.n_steps:,}: loss {loss.item():.2f}"  # This waits for the device.
            told += f", {n_tokens / (time.monotonic() - started_at):,.0f} tokens a second"
            if is_checked:
                history[str(step)] = _perplexity(network, validation)
                told += f", held-out perplexity {history[str(step)]}"
            progress.note(told)
            _save_checkpoint(checkpoint, network, optimisers, step, history)
            n_tokens = 0
    return history


@torch.no_grad()
def _perplexity(network: Network, validation: Corpus) -> float:
    held_out = list(
        feeds(validation.batches(8, network.preset.context, (0,)), network.parts.device)
    )
    loss = torch.cat([network(feed) for feed in held_out]).sum() / sum(
        feed.n_tokens for feed in held_out
    )
    return round(float(loss.exp()), 2)


def _save_checkpoint(
    path: Path, network: Network, optimisers: Optimisers, step: int, history: dict[str, float]
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    tensors |= {f"optimisers/{name}": value for name, value in optimisers.tensors().items()}
    partial = path.with_suffix(".partial")
    save_file(tensors, partial, {"step": str(step), "history": json.dumps(history)})
    partial.replace(path)


def _load_checkpoint(
    path: Path, network: Network, optimisers: Optimisers
) -> tuple[int, dict[str, float]]:
    groups: dict[str, dict[str, torch.Tensor]] = {"network": {}, "optimisers": {}}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split("/")
            groups[group][name] = file.get_tensor(key).clone()
        network.load_state_dict(groups["network"])
        optimisers.load(groups["optimisers"])
        return int(file.metadata()["step"]), json.loads(file.metadata()["history"])
