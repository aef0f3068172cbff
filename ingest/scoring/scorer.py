"""Scores and activations for a list of items. Needs torch, numpy and transformers, and no database."""

import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any, Self

import numpy as np
import torch

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import Architecture
from agreebase.ingest.models.devices import choose_device, has_bfloat16
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.kernels import choose_kernels
from agreebase.ingest.models.loading import load_model
from agreebase.ingest.models.tokenization import Speller
from agreebase.ingest.scoring.alignment import Alignment, texts_of
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.paths import Path
from agreebase.ingest.scoring.selftest import SelfTest
from agreebase.ingest.scoring.tasks import PLAIN, Answer, ModelFacts, Omission, Score, Task, Variant

NEAR_ZERO = 0.25
"""In bfloat16, an item with a margin nearer to zero than this is scored again in float32."""


class Scorer:
    def __init__(
        self, model: Any, speller: Speller, *, name: str = "The model", device: str = "auto", dtype: str = "auto"
    ) -> None:
        """`model` is in float32. `dtype` "auto" is bfloat16 on a GPU that has it, and float32 elsewhere."""
        where = choose_device(device)
        if dtype == "auto":
            dtype = "bfloat16" if where.type == "cuda" and has_bfloat16(where) else "float32"
        if dtype not in ("float32", "bfloat16"):
            raise AgreebaseError(f"Unknown dtype {dtype!r}. Use float32 or bfloat16.")
        self.name, self.speller, self._is_fast = name, speller, dtype == "bfloat16"
        try:
            architecture = Architecture(model.to(where))
        except torch.OutOfMemoryError:
            raise AgreebaseError(f"{name} does not fit in the memory of {where}. Try --device cpu.") from None
        self.engine = Engine(architecture, speller.word_ends(architecture.n_outputs), where)
        test = SelfTest(self.engine)
        kernels = choose_kernels(architecture, fast=self._is_fast) if where.type == "cpu" else "torch"
        test.settle(name)
        settings = asdict(self.engine.abilities) | {
            "kernels": kernels,
            "context": architecture.context,
            "n_parameters": architecture.n_parameters,
            "is_word_level": speller.is_word_level,
        }
        self.facts = ModelFacts(
            device=f"{where} ({torch.cuda.get_device_name(where)})" if where.type == "cuda" else str(where),
            dtype=dtype,
            architecture=architecture.name,
            n_layers=architecture.n_layers,
            n_heads=architecture.n_heads,
            width=self.engine.read([[Path([0], 1, vector_places=[0])]], [0]).vectors[0].shape[1],
            settings={key: str(value).lower() for key, value in settings.items()},
            versions=_versions(),
        )

    @classmethod
    def load(cls, files: ModelFiles, device: str = "auto", dtype: str = "auto") -> Self:
        choose_device(device)
        return cls(*load_model(files), name=files.name, device=device, dtype=dtype)

    def score(self, tasks: Sequence[Task], layers: Sequence[int] = ()) -> Answer:
        """Score each task's variants, and keep each sentence's vectors at `layers`."""
        self._check_abilities(tasks)
        answer = self._score(tasks, layers, fast=self._is_fast)
        if self._is_fast:
            margins = ((score.item_id, m) for score in answer.scores for m in (score.margin, score.sentence_margin))
            close = {item_id for item_id, margin in margins if margin is not None and abs(margin) < NEAR_ZERO}
            again = self._score([task for task in tasks if task.item_id in close], (), fast=False)
            answer.scores = [score for score in answer.scores if score.item_id not in close] + again.scores
        return answer

    def _check_abilities(self, tasks: Sequence[Task]) -> None:
        abilities = self.engine.abilities
        for variant in (variant for task in tasks for variant in task.variants if variant.words and not variant.edit):
            if not abilities.takes_masks or (variant.scope is not None and not abilities.takes_scopes):
                raise AgreebaseError(f"{self.name} ({self.facts.architecture}) cannot take the mask of {variant.name}.")

    def _align(self, tasks: Sequence[Task], *, with_sentence: bool) -> list[Alignment]:
        texts = [texts_of(task, with_sentence=with_sentence) for task in tasks]
        spelt = iter(self.speller.spell([text for own in texts for text in own.values()]))
        return [
            Alignment(task, {name: next(spelt) for name in own}, self.speller, self.engine.architecture.context)
            for task, own in zip(tasks, texts, strict=True)
        ]

    def _score(self, tasks: Sequence[Task], layers: Sequence[int], *, fast: bool) -> Answer:
        answer = Answer()
        paths: dict[int, list[Path]] = {}
        """By sentence, in the order in which they are read."""
        wanted: list[tuple[Alignment, Variant, int | None, int | None]] = []
        n_paths, has_vectors = 0, set()
        for item in self._align(sorted(tasks, key=lambda task: task.sentence_id), with_sentence=bool(layers)):
            task = item.task
            if obstacle := item.obstacle():
                answer.omissions.append(Omission(task.item_id, None, obstacle))
                continue
            own: list[Path] = []
            for variant in task.variants:
                forms = (
                    item.form_paths(variant, self.engine.architecture.n_layers)
                    if task.target or variant != PLAIN
                    else []
                )
                if isinstance(forms, str):
                    answer.omissions.append(Omission(task.item_id, variant.name, forms))
                    continue
                sentences = item.sentence_paths() if variant == PLAIN else []
                at = n_paths + len(own)
                wanted.append((item, variant, at if forms else None, at + len(forms) if sentences else None))
                own += forms + sentences
            if layers and task.sentence_id not in has_vectors:
                has_vectors.add(task.sentence_id)
                path, positions, is_cut = item.vector_path()
                own.append(path)
                answer.words += [(task.sentence_id, position) for position in positions]
                answer.cut_items += [task.item_id] * is_cut
            paths.setdefault(task.sentence_id, []).extend(own)
            n_paths += len(own)

        readings = self.engine.read(list(paths.values()), layers, fast=fast)
        if not np.isfinite([readings.logp, readings.logp_end]).all():
            raise AgreebaseError(f"{self.name} gave a log-probability that is infinite or not a number.")
        logp, logp_end, answer.vectors = readings.logp.tolist(), readings.logp_end.tolist(), readings.vectors
        for item, variant, form, sentence in wanted:
            answer.scores.append(
                Score(
                    item.task.item_id,
                    variant.name,
                    len(variant.words),
                    item.n_unknown,
                    *([None] * 4 if form is None else logp[form : form + 2] + logp_end[form : form + 2]),
                )._replace(sentence_margin=None if sentence is None else logp[sentence] - logp[sentence + 1])
            )
        return answer


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("agreebase", "torch", "transformers", "tokenizers", "numpy", "duckdb"):
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions
