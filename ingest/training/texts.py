"""`train`: from files of prose, and datasets to keep out of them, to a model's folder."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from agreebase.errors import AgreebaseError
from agreebase.ingest.readers import choose_format, prose
from agreebase.ingest.readers.base import Request
from agreebase.ingest.readers.containers import sources_in
from agreebase.ingest.training.loop import Trained, train_on_paragraphs
from agreebase.ingest.training.presets import PRESETS, Preset
from agreebase.progress import IN_NOTEBOOKS, Progress


def train(
    files: Iterable[str | Path],
    folder: str | Path,
    *,
    preset: str | Preset = "small",
    seed: int = 0,
    n_tokens: int | None = None,
    exclude: Iterable[str | Path] = (),
    upsample: Mapping[str, int] | None = None,
    n_checkpoints: int | None = None,
    device: str = "auto",
    progress: Progress = IN_NOTEBOOKS,
) -> Trained:
    """Train a model into `folder`, or carry on from the checkpoint there.

    A paragraph that overlaps a sentence of the datasets in `exclude` is dropped. A sentence that matches a
    regular expression of `upsample` is read that many times in each pass. `n_checkpoints` models are kept on the
    way, in `folder/checkpoints`.
    """
    if isinstance(preset, str):
        if preset not in PRESETS:
            raise AgreebaseError(f"There is no preset {preset!r}. There is: {', '.join(PRESETS)}.")
        preset = PRESETS[preset]
    with tempfile.TemporaryDirectory() as scratch:
        sources, datasets = (
            [source for path in paths for source in sources_in(Path(path), Path(scratch), progress)]
            for paths in (files, exclude)
        )
        for source in sources:
            if source.head and (found := choose_format(source)).kind != "prose":
                raise source.error(
                    None, f"it is in the format {found.name}, and `train` reads plain text"
                )
        return train_on_paragraphs(
            (paragraph for source in sources for paragraph in prose.paragraphs(source)),
            Path(folder),
            replace(preset, n_tokens=n_tokens or preset.n_tokens),
            seed=seed,
            exclude=(
                entry.sentence.text
                for own in datasets
                for entry in choose_format(own).read(own, Request())
            ),
            upsample=upsample,
            n_checkpoints=n_checkpoints,
            device=device,
            progress=progress,
        )
