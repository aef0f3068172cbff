"""Is the information used? Erase it from some words' vectors during the forward pass, and score again."""

import hashlib

import numpy as np
import polars as pl
import torch
from concept_erasure import LeaceFitter

from agreebase.analyses.interventions.erasure_check import MAX_CHECKED_WORDS, Check, readability
from agreebase.analyses.interventions.experiment import Description, Experiment, Intervention
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.classifier import Matrix
from agreebase.analyses.probes.sampling import (
    MIN_WORDS,
    SEEDS,
    Integers,
    is_held_out,
    sample_sentences,
    shuffled,
)
from agreebase.conditions import Condition
from agreebase.database.sqltext import expression
from agreebase.errors import AgreebaseError
from agreebase.ingest.scoring.batches import Edit, Treatment

_MAX_WORDS = 50_000
_SEED = SEEDS[0]
"""The sparse probe of this seed never saw the clusters on which erasure is tested."""


def fit_leace(vectors: Matrix, labels: Integers, layer: int) -> Edit:
    """The least change after which no linear probe can tell the labels (Belrose et al., 2023)."""
    classes, labels = np.unique(labels, return_inverse=True)
    scale = vectors.std(axis=0).mean()
    # Shrinking the covariance, or bounding its trace, would leave a little of the label readable.
    fitter = LeaceFitter(
        vectors.shape[1],
        len(classes) - 1,
        dtype=torch.float64,
        svd_tol=1e-7,
        shrinkage=False,
        constrain_cov_trace=False,
    )
    for start in range(0, len(vectors), 4096):
        part = np.s_[start : start + 4096]
        fitter.update(
            torch.from_numpy(vectors[part] / scale).double(),
            torch.from_numpy(np.eye(len(classes))[labels[part], 1:]),
        )
    eraser = fitter.eraser
    mean, read, write = (
        matrix.float().numpy()
        for matrix in (eraser.bias * scale, eraser.proj_right.T, eraser.proj_left.T)
    )
    return Edit(layer, mean, read, write)


def mean_ablation(vectors: Matrix, dimensions: list[int], layer: int) -> Edit:
    """Replace these dimensions by their means."""
    picks = np.eye(vectors.shape[1], dtype=np.float32)[dimensions]
    return Edit(layer, vectors.mean(axis=0, dtype=np.float64).astype(np.float32), picks.T, picks)


def erase(experiment: Experiment, limit: int | None, layer: int, predicate: str) -> str | None:
    """Returns why this study was refused, if it was."""
    warehouse, study, run = experiment.warehouse, experiment.study, experiment.run
    condition = Condition(predicate, predicate)
    words = study_words(warehouse, study, condition.words_sql(sees_suffix=run.sees_suffix))
    if words.is_empty():
        place = "beside" if run.sees_suffix else "before"
        return f"{study}: `{predicate}` can have no effect: it chooses no word {place} a target whose value is known."
    if layer > run.last_editable_layer:
        return f"Erasing at the last layer ({layer}) can have no effect: no block reads it. Choose an earlier --layer."
    if (
        layer == run.n_layers
        and study_words(
            warehouse, study, f"from_target = -1 and {expression(predicate)}"
        ).is_empty()
    ):
        return (
            f"Erasing at the last layer ({layer}) can have no effect on `{predicate}`: no block reads those vectors. "
            "Choose an earlier --layer, or include the word before the target."
        )
    stored = warehouse.query(
        "select sentence_id, position, item_id from activation_refs where run = ? and layer = ?",
        [study.run, layer],
    )
    key = run.vector_key
    words = words.join(stored, on=key, how="semi", maintain_order="left")
    is_test = is_held_out(words["cluster_id"].to_numpy(), _SEED)
    words, unseen = words.filter(~is_test), words.filter(is_test)
    words = words.filter(sample_sentences(words["sentence"].to_numpy(), _MAX_WORDS))
    items = experiment.items()
    items = items.filter(is_held_out(items["cluster_id"].to_numpy(), _SEED))[:limit]
    if len(words) < MIN_WORDS or words["label"].n_unique() < 2 or items.is_empty():
        experiment.progress.note(
            f"{study}: too few items to fit an eraser on some and test it on others."
        )
        return None

    fitted_on = hashlib.sha256(words.select("sentence", "position", "label").to_numpy().tobytes())
    interventions = []
    for method, edit in _edits(experiment, words, layer).items():
        identity = fitted_on.copy()
        identity.update(edit.write.tobytes() if method.endswith("dimensions") else b"")
        description = Description(
            method,
            first_layer=layer,
            last_layer=layer,
            predicate=predicate,
            n_dimensions=len(edit.write),
        )
        name = f"{method} at layer {layer} where {predicate} (fit {identity.hexdigest()[:6]})"
        interventions.append(Intervention(Treatment(name, edit=edit), condition, description))
    experiment.forget_others(interventions, "first_layer", "predicate")
    experiment.carry_out(items, interventions)
    _check(
        experiment,
        unseen.filter(sample_sentences(unseen["sentence"].to_numpy(), MAX_CHECKED_WORDS)),
        layer,
        interventions,
    )
    return None


def _check(
    experiment: Experiment, words: pl.DataFrame, layer: int, interventions: list[Intervention]
) -> None:
    """Store with each edit's scores how well the feature can be read from these held-out words, before it and after."""
    warehouse, study = experiment.warehouse, experiment.study
    items = f"select item_id from items where {study.sql(of_any_run=True)}"
    rows = f"run = ? and experiment = 'erase' and item_id in ({items})"
    sql = f"select distinct intervention from intervention_scores where {rows} and n_probed is distinct from ?"
    unchecked = set(warehouse.query(sql, [study.run, len(words)])["intervention"])
    if words.is_empty() or not (
        treatments := [own.treatment for own in interventions if own.treatment.name in unchecked]
    ):
        return
    vectors = warehouse.activations(words, run=study.run, layer=layer)
    labels, clusters = words["label"].to_numpy().astype(np.int64), words["cluster_id"].to_numpy()
    if (before := readability(vectors, labels, clusters)) is None:
        experiment.progress.note(
            f"{study}: too few held-out words to check that the feature was erased."
        )
        return
    checks = []
    for name, _, edit in treatments:
        if isinstance(edit, Edit) and (
            after := readability(edit.applied(vectors), labels, clusters)
        ):
            checks.append(
                [*Check(before[0], *after, 1 / len(set(labels)), len(words)), study.run, name]
            )
    with warehouse.write(experiment.progress) as connection:
        changes = ", ".join(f"{name} = ?" for name in Check._fields)
        connection.executemany(
            f"update intervention_scores set {changes} where {rows} and intervention = ?", checks
        )


def _edits(experiment: Experiment, words: pl.DataFrame, layer: int) -> dict[str, Edit]:
    warehouse, study = experiment.warehouse, experiment.study
    vectors = warehouse.activations(words, run=study.run, layer=layer)
    labels = words["label"].to_numpy().astype(np.int64)
    if not vectors.std(axis=0).any():
        raise AgreebaseError(
            f"These words all have the same vector at layer {layer}, so erasure can have no effect."
        )
    edits = {
        "leace": fit_leace(vectors, labels, layer),
        # The same fit to shuffled labels: a random direction, as large as the words' own spread makes it.
        "random_direction": fit_leace(
            vectors, shuffled(labels, words["cluster_id"].to_numpy(), _SEED), layer
        ),
    }
    sets = warehouse.query(
        "select dimension_set, dimensions from probes inner join probe_analyses using (analysis_id) "
        f"where {study.sql()} and layer = ? and seed = ? and split = 'sentence' "
        "and dimension_set in ('selected', 'random') order by dimension_set desc",
        [layer, _SEED],
    )
    if sets.is_empty():
        experiment.progress.note(
            f"{study}: the sparse probe selected no dimensions, so none are replaced."
        )
    names = {"selected": "sparse_dimensions", "random": "random_dimensions"}
    return edits | {
        names[name]: mean_ablation(vectors, dimensions, layer) for name, dimensions in sets.rows()
    }
