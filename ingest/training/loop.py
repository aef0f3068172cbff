"""The training loop, and the checkpoint from which it resumes."""

import itertools
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from tokenizers import Tokenizer

from agreebase.diagnostics import Diagnostic
from agreebase.ingest.models.devices import has_bfloat16
from agreebase.ingest.training.corpus import Corpus
from agreebase.ingest.training.network import DeviceBatch, Network, on_device
from agreebase.ingest.training.optimisers import Optimisers
from agreebase.ingest.training.preparation import PreparedText
from agreebase.ingest.training.presets import Preset
from agreebase.outputs import whole_file
from agreebase.progress import Progress

_CHECKPOINT_SECONDS = 120
_N_VALIDATIONS = 8
_VALIDATION_ROWS = 8


def new_network(preset: Preset, tokenizer: Tokenizer, seed: int, device: torch.device) -> Network:
    """Return an untrained network on a device. This seeds torch's generator for the CPU."""
    torch.default_generator.manual_seed(seed)
    network = Network(preset, tokenizer).to(device)
    if device.type == "cpu" and has_bfloat16(device):
        # There, the gradient of torch's fused attention alone takes two fifths of a step.
        network.body.set_attn_implementation("eager")
    return network


def fit(
    network: Network,
    text: PreparedText,
    seed: int,
    checkpoint: Path,
    on_step: Callable[[int], None],
    progress: Progress,
) -> dict[str, float]:
    """Train a network to the last step of its preset.

    Args:
        network: An untrained network, on its device.
        text: What to train and to validate on.
        seed: Sets the order of the sentences.
        checkpoint: The file to resume from if it exists, and to save to every two minutes.
        on_step: Is given the number of steps done: at the start, and after each step.
        progress: Hears the loss and the speed at each checkpoint.

    Returns:
        The held-out perplexity, by the step at which it was measured.
    """
    n_steps = network.preset.n_steps
    optimisers = Optimisers(network)
    n_done = 0
    perplexities: dict[str, float] = {}
    if checkpoint.exists():
        n_done, perplexities = _load_checkpoint(checkpoint, network, optimisers)
        progress.note(Diagnostic(f"Resuming at step {n_done:,} of {n_steps:,}.", code="resuming"))
    batches = _batches(network, text.training, seed, n_done)
    on_step(n_done)

    # Both count from the last checkpoint.
    started_at = 0.0
    n_tokens = 0
    with progress.task("training", n_steps - n_done, "steps") as advance:
        for step, batch in enumerate(batches, n_done + 1):
            if not n_tokens:
                started_at = time.monotonic()
            loss = optimisers.step(batch, step - 1)
            n_tokens += batch.n_tokens
            advance(1)
            on_step(step)
            is_validated = (n_steps - step) % math.ceil(n_steps / _N_VALIDATIONS) == 0
            if not is_validated and time.monotonic() - started_at < _CHECKPOINT_SECONDS:
                continue

            # Reading the loss waits for the device, so it comes before the clock.
            message = f"Step {step:,} of {n_steps:,}: loss {loss.item():.2f}"
            message += f", {n_tokens / (time.monotonic() - started_at):,.0f} tokens a second"
            if is_validated:
                perplexities[str(step)] = _perplexity(network, text.validation)
                message += f", held-out perplexity {perplexities[str(step)]}"
            progress.note(Diagnostic(message, code="training-step"))
            _save_checkpoint(checkpoint, network, optimisers, step, perplexities)
            n_tokens = 0
    return perplexities


def _batches(network: Network, corpus: Corpus, seed: int, n_done: int) -> Iterator[DeviceBatch]:
    """Return the batches of the steps that are left, from as many passes as they take."""
    preset = network.preset
    passes = (
        corpus.batches(preset.batch_rows, preset.context, (seed, n_passes))
        for n_passes in itertools.count()
    )
    batches = itertools.islice(itertools.chain.from_iterable(passes), n_done, preset.n_steps)
    return on_device(batches, network.device, corpus.word_shares() if preset.is_frugal else None)


@torch.no_grad()
def _perplexity(network: Network, validation: Corpus) -> float:
    on_host = validation.batches(_VALIDATION_ROWS, network.preset.context, (0,))
    batches = list(on_device(on_host, network.device))
    losses = torch.cat([network(batch) for batch in batches])
    mean_loss = losses.sum() / sum(batch.n_tokens for batch in batches)
    return round(float(mean_loss.exp()), 2)


def _save_checkpoint(
    path: Path, network: Network, optimisers: Optimisers, step: int, perplexities: dict[str, float]
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    tensors |= {f"optimisers/{name}": tensor for name, tensor in optimisers.tensors().items()}
    with whole_file(path) as draft:
        save_file(tensors, draft, {"step": str(step), "history": json.dumps(perplexities)})


def _load_checkpoint(
    path: Path, network: Network, optimisers: Optimisers
) -> tuple[int, dict[str, float]]:
    """Restore the weights and the optimisers. Return the step, and the perplexities so far."""
    groups: dict[str, dict[str, torch.Tensor]] = {"network": {}, "optimisers": {}}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split("/")
            groups[group][name] = file.get_tensor(key).clone()
        metadata = file.metadata()
    network.load_state_dict(groups["network"])
    optimisers.load(groups["optimisers"])
    return int(metadata["step"]), json.loads(metadata["history"])
