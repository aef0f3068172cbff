"""`train`: from files of prose to a Hugging Face folder.

The folder holds `training.json` from the start, with the *recipe*: the preset, the seed and the
text's fingerprint. While training lasts it also holds a checkpoint, which only the same recipe may
resume. At the end it gets the model, and `training.json` gets the results.
"""

import json
import math
import numbers
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from agreebase.diagnostics import Diagnostic, Message, Option, Part
from agreebase.display import displayed
from agreebase.errors import AgreebaseError, InputError
from agreebase.ingest.models.devices import as_current, choose_device
from agreebase.ingest.models.files import CHECKPOINTS
from agreebase.ingest.models.overrides import without_cudnn
from agreebase.ingest.readers import choose_format, prose
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.readers.source import ReadOptions, Source
from agreebase.ingest.training.loop import fit, new_network
from agreebase.ingest.training.network import Network
from agreebase.ingest.training.preparation import Exclusions, PreparedText, Upsampling, prepare
from agreebase.ingest.training.presets import PRESETS, Preset
from agreebase.outputs import Outputs, clear_drafts, write_whole
from agreebase.progress import IN_NOTEBOOKS, Progress

_RECORD = "training.json"
_CHECKPOINT = "checkpoint.safetensors"


@displayed
@dataclass(frozen=True)
class Trained:
    """What `train` made.

    Attributes:
        folder: The model's folder, which `ingest` takes as its model.
        perplexity: That of the held-out sentences, with the full softmax. All unknown words count
            as one word.
    """

    folder: Path
    perplexity: float

    def summary(self) -> list[str]:
        """Return the lines that a terminal or a notebook shows."""
        return [f"Saved {self.folder}, with a held-out perplexity of {self.perplexity}."]


def train(
    files: str | Path | Iterable[str | Path],
    folder: str | Path,
    *,
    preset: str | Preset = "small",
    seed: int = 0,
    n_tokens: int | None = None,
    exclude: str | Path | Iterable[str | Path] = (),
    upsample: Mapping[str, int] | None = None,
    n_checkpoints: int | None = None,
    device: str = "auto",
    progress: Progress = IN_NOTEBOOKS,
) -> Trained:
    """Train a word-level transformer on plain text. The same call resumes one that was stopped.

        trained = train("novels", "my-model", exclude="test-items.conllu")
        ingest(warehouse, trained.folder)

    Args:
        files: One path or several: files of plain text, or folders or archives of them.
        folder: Where the model goes. It is new, or empty, or that of the training to resume.
        preset: `small` is for a laptop. `paper` has the paper's sizes, and needs a GPU. A `Preset`
            gives other sizes.
        seed: A whole number from 0, which sets the first weights and the order of the sentences.
        n_tokens: How many tokens to train on. By default, the preset's number.
        exclude: One path or several, in any format that `add` reads. A paragraph is dropped if it
            shares eight words in a row with one of their sentences, or all of a shorter one.
        upsample: Regular expressions, each with a whole number from 1. A sentence that matches, in
            either case, is read that many times in each pass. The largest number wins.
        n_checkpoints: How many models to keep in `folder/checkpoints`, for a learning curve: 2 or
            more, from the untrained one to the last, closer together at the start.
        device: `auto` takes CUDA, then MPS, then the CPU. Or name one, such as `cuda:1`.
        progress: Hears the size of the text, and then the loss.

    Returns:
        The folder, and the model's held-out perplexity.
    """
    preset = _choose_preset(preset, n_tokens)
    seed = _whole_number(seed, Option("seed"), least=0)
    upsampling = _compile_upsampling(upsample or {})
    kept_steps = _steps_to_keep(preset.n_steps, n_checkpoints)
    chosen_device = choose_device(device, progress.note)
    folder = Path(folder)
    clear_drafts(folder)
    clear_drafts(folder / CHECKPOINTS)
    _refuse_foreign_folder(folder)

    text = _read_text(files, exclude, preset, upsampling, progress)
    recipe = {"preset": asdict(preset), "seed": seed, "text": text.training.fingerprint()}
    record = _start_or_resume(folder, recipe, text.training.n_tokens)
    if "perplexity" not in record:
        # The caller's random numbers go on as if no network had been initialised.
        with torch.random.fork_rng(devices=[]):
            network = new_network(preset, text.tokenizer, seed, chosen_device)

            def keep_if_asked(step: int) -> None:
                if step in kept_steps:
                    _keep_model(network, _kept_folder(folder, step), recipe | {"step": step})

            with as_current(chosen_device), without_cudnn():
                by_step = fit(network, text, seed, folder / _CHECKPOINT, keep_if_asked, progress)
            with Outputs() as outputs, outputs.drafts_in(folder) as drafts:
                network.cpu().save_pretrained(drafts)
        record |= _text_statistics(text, upsampling) | {
            "device": str(chosen_device),
            "perplexity_by_step": by_step,
            "perplexity": by_step[str(preset.n_steps)],
        }
        _write_record(folder, record)

    _note_missed_steps(folder, kept_steps, progress)
    (folder / _CHECKPOINT).unlink(missing_ok=True)
    return Trained(folder, record["perplexity"])


def _whole_number(value: object, subject: Part, *, least: int) -> int:
    """Return an argument as Python's own integer, or refuse it. `subject` names it."""
    if not (isinstance(value, numbers.Integral) and least <= int(value) < 2**63):
        raise AgreebaseError(
            subject, f" is a whole number from {least}, not {value!r}.", code="bad-number"
        )
    return int(value)


def _choose_preset(preset: str | Preset, n_tokens: int | None) -> Preset:
    if not isinstance(preset, Preset):
        if not isinstance(preset, str) or preset not in PRESETS:
            raise AgreebaseError(
                Option("preset"),
                f" is {' or '.join(PRESETS)}, not {preset!r}.",
                code="unknown-choice",
            )
        preset = PRESETS[preset]
    if n_tokens is None:
        return preset
    return replace(preset, n_tokens=_whole_number(n_tokens, Option("n_tokens"), least=1))


def _compile_upsampling(upsample: Mapping[str, int]) -> Upsampling:
    if not isinstance(upsample, Mapping):
        raise AgreebaseError(
            Option("upsample"),
            f" maps regular expressions to numbers, as {{'que': 2}} does; not {upsample!r}.",
            code="bad-pattern",
        )
    upsampling = []
    for pattern, n_times in upsample.items():
        try:
            compiled = re.compile(pattern, re.IGNORECASE)
        except (re.error, TypeError, ValueError) as error:
            raise AgreebaseError(
                f"{pattern!r} is not a regular expression: {error}.", code="bad-pattern"
            ) from None
        subject = Message("Each number of ", Option("upsample"))
        upsampling.append((compiled, _whole_number(n_times, subject, least=1)))
    return upsampling


def _steps_to_keep(n_steps: int, n_checkpoints: int | None) -> list[int]:
    """They grow as squares do, since a model learns fastest at the start."""
    if n_checkpoints is None:
        return []
    n_kept = min(_whole_number(n_checkpoints, Option("n_checkpoints"), least=2), n_steps + 1)
    return [max(index, round(n_steps * (index / (n_kept - 1)) ** 2)) for index in range(n_kept)]


def _read_text(
    files: str | Path | Iterable[str | Path],
    exclude: str | Path | Iterable[str | Path],
    preset: Preset,
    upsampling: Upsampling,
    progress: Progress,
) -> PreparedText:
    with tempfile.TemporaryDirectory() as scratch:
        sources = _open_sources(files, Path(scratch), progress)
        datasets = _open_sources(exclude, Path(scratch), progress)
        for source in sources:
            _require_prose(source)
        exclusions = Exclusions(_sentences_of(datasets))
        text = prepare(_paragraphs_of(sources), preset, exclusions, upsampling)
    message = (
        f"{text.training.n_tokens:,} tokens to train on, {text.validation.n_tokens:,} held out, "
        f"{text.tokenizer.get_vocab_size():,} words known; "
        f"{text.n_excluded_paragraphs:,} paragraphs excluded."
    )
    progress.note(Diagnostic(message, code="text-prepared"))
    return text


def _open_sources(
    paths: str | Path | Iterable[str | Path], scratch: Path, progress: Progress
) -> list[Source]:
    """Return the files at some paths. Archives are unpacked into `scratch`."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    sources: list[Source] = []
    for path in paths:
        sources += sources_in(Path(path), scratch, progress)
    return sources


def _require_prose(source: Source) -> None:
    if not source.head:
        return
    file_format = choose_format(source)
    if file_format.kind != "prose":
        cause = f"it is in the format {file_format.name}, and `train` reads plain text"
        raise InputError(source.path, None, cause, code="not-prose")


def _paragraphs_of(sources: Iterable[Source]) -> Iterator[str]:
    for source in sources:
        yield from prose.paragraphs(source)


def _sentences_of(datasets: Iterable[Source]) -> Iterator[str]:
    for dataset in datasets:
        for entry in choose_format(dataset).read(dataset, ReadOptions()):
            yield entry.sentence.text


def _text_statistics(text: PreparedText, upsampling: Upsampling) -> dict[str, Any]:
    corpus = text.training
    return {
        "upsample": {pattern.pattern: n_times for pattern, n_times in upsampling},
        "n_text_tokens": corpus.n_tokens,
        "n_upsampled_sentences": int((corpus.repeats > 1).sum()),
        "n_sentences": len(corpus.repeats),
        "n_excluded_paragraphs": text.n_excluded_paragraphs,
    }


def _refuse_foreign_folder(folder: Path) -> None:
    if not folder.exists() or (folder / _RECORD).exists():
        return
    if not folder.is_dir():
        raise AgreebaseError(f"{folder} is a file. Choose an empty folder.", code="foreign-folder")
    if any(folder.iterdir()):
        raise AgreebaseError(
            f"{folder} holds files that `train` did not make. Choose an empty folder.",
            code="foreign-folder",
        )


def _start_or_resume(folder: Path, recipe: dict[str, Any], n_text_tokens: int) -> dict[str, Any]:
    """Return a folder's record, which must be of this recipe. A new folder is given one."""
    if not (folder / _RECORD).exists():
        folder.mkdir(parents=True, exist_ok=True)
        _write_record(folder, recipe | {"sentences": "sentence-splitter"})
    record: dict[str, Any] = json.loads((folder / _RECORD).read_text())
    changed = [key for key in recipe if record.get(key) != recipe[key]]
    if changed == ["text"] and "sentences" not in record:
        # The release of format 5 cut a few sentences elsewhere, so its fingerprint of the same text
        # may differ. The size hardly does.
        if math.isclose(record.get("n_text_tokens", 0), n_text_tokens, rel_tol=0.02):
            return record
        if "perplexity" not in record:
            raise AgreebaseError(
                f"{folder} was started on another text, or by an earlier agreebase, which cut this "
                "one into other sentences. Finish it with that version, or choose a new folder.",
                code="started-by-earlier-release",
            )
    if changed:
        raise AgreebaseError(
            f"{folder} was trained with another {' and '.join(changed)}. Choose a new folder.",
            code="another-recipe",
        )
    return record


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    write_whole(folder / _RECORD, json.dumps(record, indent=2) + "\n")


def _kept_folder(folder: Path, step: int) -> Path:
    return folder / CHECKPOINTS / f"checkpoint-{step}"


def _keep_model(network: Network, folder: Path, record: dict[str, Any]) -> None:
    """Save a model of the learning curve, unless it is there. It gets its name once it is whole."""
    if folder.exists():
        return
    with Outputs() as outputs:
        outputs.make_folder(folder.parent)
        with outputs.draft(folder) as draft:
            network.save_pretrained(draft)
            _write_record(draft, record)


def _note_missed_steps(folder: Path, kept_steps: list[int], progress: Progress) -> None:
    missed = [str(step) for step in kept_steps if not _kept_folder(folder, step).exists()]
    if missed:
        message = (
            f"The steps {', '.join(missed)} were over before they were asked for. "
            "To keep them, train anew."
        )
        progress.note(Diagnostic(message, code="missed-checkpoints"))
