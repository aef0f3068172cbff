"""Whether the feature is used: erase it from some words' states, and score again."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from agreebase.analyses.interventions.experiment import (
    DEFAULT_WORDS,
    DIFFERENCE_COLUMNS,
    EFFECT_COLUMNS,
    Experiment,
    as_warning,
)
from agreebase.analyses.interventions.scoring import Description, Intervention, InterventionScorer
from agreebase.analyses.needs import TOO_FEW_ITEMS, check_values
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.sampling import (
    MIN_WORDS,
    SEEDS,
    Purpose,
    is_held_out,
    sample_sentences,
    shuffled,
    uniform,
)
from agreebase.analyses.stats import bootstrapped_accuracy
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import expression
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError
from agreebase.ingest.arrays import Flags, Integers, Matrix
from agreebase.ingest.scoring.batches import Edit, Treatment
from agreebase.progress import Progress
from agreebase.requests import DEFAULT_MAX_WORDS, InterveneRequest
from agreebase.warehouse import Warehouse

_SEED = SEEDS[0]
"""The sparse probe of this seed never saw the clusters on which erasure is tested."""
_MAX_TRAINING_WORDS = 50_000
_MAX_TEST_WORDS = 5000
_WORDS_AT_ONCE = 4096
_N_FOLDS = 5
_N_RESAMPLES = 1000
_ABLATIONS = {"selected": "sparse_dimensions", "random": "random_dimensions"}
"""The method that replaces each of the sparse probe's sets of dimensions."""


class Erase(Experiment):
    """Fit erasers on some items' stored vectors, and apply them while the others are scored.

    One is LEACE, and one replaces the sparse probe's dimensions by their means. Each has a random
    control. A fresh probe then looks for the feature in erased words that no eraser saw.

    Until `prepare` has settled the layer, `check` supposes that a usable one will be stored.
    """

    name = "erase"
    default_where = DEFAULT_WORDS
    needs_stored_layer = True

    @classmethod
    def prepare(
        cls, warehouse: Warehouse, study: Study, request: InterveneRequest, progress: Progress
    ) -> InterveneRequest:
        """Settle the layer, which is the middle stored one by default, and fit its sparse probe."""
        from agreebase.analyses.probes.probe import probe

        layer = request.layer
        stored = study.fullest_layers(warehouse)
        if layer is None and stored:
            layer = stored[(len(stored) - 1) // 2]
        earlier_limit = warehouse.query(
            f"select max(max_words) from probe_analyses where {study.sql()} "
            "and layer = ? and analysis = 'sparse' and split = 'sentence'",
            [layer],
        ).item()
        # This refuses a study that does not have the layer stored.
        probe(
            warehouse,
            "sparse",
            runs=study.run,
            datasets=study.dataset,
            layer=layer,
            max_words=earlier_limit or DEFAULT_MAX_WORDS,
            progress=progress,
        )
        return replace(request, layer=layer or 0)

    def check(self) -> Diagnostic | None:
        if obstacle := self.check_default_words():
            return obstacle
        if self._chosen_words.is_empty():
            place = "beside" if self.run.sees_suffix else "before"
            return Diagnostic(
                f"`{self.where.predicate}` can have no effect: it chooses no word {place} a "
                "target whose value is known.",
                code="no-effect",
            )
        if obstacle := self._check_layer():
            return obstacle
        if not self._has_enough:
            return as_warning(check_values(self.items.scored["value"]) or TOO_FEW_ITEMS)
        return None

    def _check_layer(self) -> Diagnostic | None:
        layer = self.request.layer
        lead = f"Erasing at the last layer ({layer}) can have no effect"
        if layer is not None and layer > self.run.last_editable_layer:
            return Diagnostic(
                f"{lead}: no block reads it. Choose an earlier ",
                Option("layer"),
                ".",
                code="no-effect",
            )
        if layer != self.run.n_layers:
            return None
        where = self.where.predicate
        is_read = f"from_target = -1 and {expression(where)}"
        if not study_words(self.warehouse, self.study, is_read).is_empty():
            return None
        return Diagnostic(
            f"{lead} on `{where}`: no block reads those vectors. Choose an earlier ",
            Option("layer"),
            ", or include the word before the target.",
            code="no-effect",
        )

    @cached_property
    def _chosen_words(self) -> pl.DataFrame:
        is_chosen = self.where.words_sql(sees_suffix=self.run.sees_suffix)
        return study_words(self.warehouse, self.study, is_chosen)

    @cached_property
    def _stored_words(self) -> pl.DataFrame:
        if self.request.layer is None:
            return self._chosen_words
        stored = self.warehouse.query(
            "select sentence_id, position, item_id from activation_refs "
            "where run = ? and layer = ?",
            [self.study.run, self.request.layer],
        )
        key = self.run.vector_key
        return self._chosen_words.join(stored, on=key, how="semi", maintain_order="left")

    @cached_property
    def _training_words(self) -> pl.DataFrame:
        words = self._stored_words
        return _sampled(words.filter(~_is_test(words)), _MAX_TRAINING_WORDS)

    @property
    def _has_enough(self) -> bool:
        """Whether an eraser can be fitted on some items, and tested on others."""
        words = self._training_words
        has_test_items = _is_test(self.items.scored.filter("is_target_fair")).any()
        return len(words) >= MIN_WORDS and words["label"].n_unique() > 1 and bool(has_test_items)

    def carry_out(self, scorer: InterventionScorer) -> None:
        layer = self.request.layer
        if layer is None or not self._has_enough:
            return
        edits = {}
        interventions = []
        for method, edit in self.fit_edits(scorer, layer).items():
            intervention = self._intervention(method, edit)
            interventions.append(intervention)
            edits[intervention.treatment.name] = edit
        items = self.shuffled_items()
        scorer.delete_earlier_fits(interventions, "first_layer", "predicate")
        scorer.score(items.filter(_is_test(items))[: self.request.limit], interventions)
        self._store_readability(scorer, layer, edits)

    def fit_edits(self, scorer: InterventionScorer, layer: int) -> dict[str, Edit]:
        """Fit each method's edit on the training words."""
        words = self._training_words
        vectors = self.warehouse.activations(words, run=self.study.run, layer=layer)
        if not vectors.std(axis=0).any():
            raise AgreebaseError(
                f"These words all have the same vector at layer {layer}, so erasure can have no "
                "effect.",
                code="no-effect",
            )
        labels = words["label"].to_numpy().astype(np.int64)
        # A fit to shuffled labels erases a random direction, as much as the words' spread makes it.
        control_labels = shuffled(labels, words["cluster_id"].to_numpy(), _SEED)
        edits = {
            "leace": fit_leace(vectors, labels, layer),
            "random_direction": fit_leace(vectors, control_labels, layer),
        }
        sets = self.warehouse.query(
            "select dimension_set, dimensions "
            "from probes inner join probe_analyses using (analysis_id) "
            f"where {self.study.sql()} and layer = ? and seed = ? and split = 'sentence' "
            "and dimension_set in ('selected', 'random') order by dimension_set desc",
            [layer, _SEED],
        )
        if sets.is_empty():
            scorer.note(
                "the sparse probe selected no dimensions, so none are replaced.",
                code="no-sparse-dimensions",
            )
        for name, dimensions in sets.rows():
            edits[_ABLATIONS[name]] = mean_ablation(vectors, dimensions, layer)
        return edits

    def _intervention(self, method: str, edit: Edit) -> Intervention:
        """Describe an edit, under a name that changes with what it was fitted on."""
        where = self.where.predicate
        words = self._training_words.select("sentence", "position", "label")
        fit = hashlib.sha256(words.to_numpy().tobytes())
        if method in _ABLATIONS.values():
            fit.update(edit.write.tobytes())
        name = f"{method} at layer {edit.layer} where {where} (fit {fit.hexdigest()[:6]})"
        description = Description(
            method,
            first_layer=edit.layer,
            last_layer=edit.layer,
            predicate=where,
            n_dimensions=len(edit.write),
        )
        return Intervention(Treatment(name, edit=edit), self.where, description)

    def _store_readability(
        self, scorer: InterventionScorer, layer: int, edits: dict[str, Edit]
    ) -> None:
        """Store with each named edit's scores how readable the feature is, before and after."""
        run = self.study.run
        words = _sampled(self._stored_words.filter(_is_test(self._stored_words)), _MAX_TEST_WORDS)
        of_study = (
            "run = ? and experiment = 'erase' "
            f"and item_id in (select item_id from items where {self.study.sql(of_any_run=True)})"
        )
        unprobed = self.warehouse.query(
            "select distinct intervention from intervention_scores "
            f"where {of_study} and n_probed is distinct from ?",
            [run, len(words)],
        )
        names = [name for name in edits if name in unprobed["intervention"]]
        if words.is_empty() or not names:
            return
        vectors = self.warehouse.activations(words, run=run, layer=layer)
        labels = words["label"].to_numpy().astype(np.int64)
        clusters = words["cluster_id"].to_numpy()
        before = readability(vectors, labels, clusters)
        if before is None:
            scorer.note(
                "too few held-out words to check that the feature was erased.",
                code="erasure-unchecked",
            )
            return
        chance = 1 / len(set(labels))
        rows = []
        for name in names:
            if after := readability(edits[name].applied(vectors), labels, clusters):
                rows.append([before.accuracy, *after, chance, len(words), run, name])
        with self.warehouse.write(scorer.progress) as connection:
            connection.executemany(
                "update intervention_scores set probe_before = ?, probe_after = ?, "
                "probe_after_low = ?, probe_after_high = ?, probe_chance = ?, n_probed = ? "
                f"where {of_study} and intervention = ?",
                rows,
            )

    @classmethod
    def table(cls, warehouse: Warehouse, study: Study) -> pl.DataFrame:
        return cls.effects("intervention_effects", warehouse, study).select(
            "intervention", *EFFECT_COLUMNS, *DIFFERENCE_COLUMNS, "probe_before", "probe_after"
        )


def _is_test(rows: pl.DataFrame) -> Flags:
    return is_held_out(rows["cluster_id"].to_numpy(), _SEED)


def _sampled(words: pl.DataFrame, max_words: int) -> pl.DataFrame:
    return words.filter(sample_sentences(words["sentence"].to_numpy(), max_words))


def fit_leace(vectors: Matrix, labels: Integers, layer: int) -> Edit:
    """Return the least change after which no linear probe can tell the labels.

    This is LEACE (Belrose et al., 2023).

    Args:
        vectors: (words, width)
        labels: (words,)
        layer: The layer that the vectors are of, and that the edit is for.
    """
    import torch
    from concept_erasure import LeaceFitter

    classes, class_of = np.unique(labels, return_inverse=True)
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
    for start in range(0, len(vectors), _WORDS_AT_ONCE):
        part = slice(start, start + _WORDS_AT_ONCE)
        indicators = np.eye(len(classes))[class_of[part], 1:]  # (words, classes - 1)
        fitter.update(
            torch.from_numpy(vectors[part] / scale).double(), torch.from_numpy(indicators)
        )
    eraser = fitter.eraser
    return Edit(
        layer,
        mean=(eraser.bias * scale).float().numpy(),
        read=eraser.proj_right.T.float().numpy(),
        write=eraser.proj_left.T.float().numpy(),
    )


def mean_ablation(vectors: Matrix, dimensions: list[int], layer: int) -> Edit:
    """Return the edit of a layer that replaces these dimensions by their means in `vectors`."""
    picks = np.eye(vectors.shape[1], dtype=np.float32)[dimensions]  # (dimensions, width)
    mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    return Edit(layer, mean, read=picks.T, write=picks)


class Readability(NamedTuple):
    """A probe's balanced accuracy, and the ends of its interval."""

    accuracy: float
    low: float
    high: float


def readability(vectors: Matrix, labels: Integers, clusters: Integers) -> Readability | None:
    """Measure how well a probe reads the labels, cross-validated among these words alone.

    A probe that was trained on the eraser's own words would be at chance by construction, and could
    never fail it.

    Args:
        vectors: (words, width)
        labels: (words,)
        clusters: (words,) The key of each word's cluster. Folds and resamples keep those whole.

    Returns:
        None if the words are too few.
    """
    keys, cluster_of = np.unique(clusters, return_inverse=True)
    classes, class_of = np.unique(labels, return_inverse=True)
    if len(labels) < MIN_WORDS or len(classes) < 2 or len(keys) < _N_FOLDS:
        return None
    ranks = np.argsort(np.argsort(uniform(keys, Purpose.VALIDATION, 1)))
    is_right = _cross_validate(vectors, class_of, folds=ranks[cluster_of] % _N_FOLDS)

    shape = (len(keys), len(classes))
    cell_of = cluster_of * len(classes) + class_of
    n_right = np.bincount(cell_of, is_right, minlength=shape[0] * shape[1]).reshape(shape)
    n_words = np.bincount(cell_of, minlength=shape[0] * shape[1]).reshape(shape)
    resamples = np.random.default_rng(0).poisson(size=(_N_RESAMPLES, len(keys)))
    weights = np.vstack([np.ones(len(keys)), resamples])  # (1 + resamples, clusters)
    with np.errstate(invalid="ignore"):
        accuracies = (weights @ n_right / (weights @ n_words)).mean(axis=1)
    return Readability(*bootstrapped_accuracy(float(accuracies[0]), accuracies[1:], len(keys)))


def _cross_validate(vectors: Matrix, labels: Integers, folds: Integers) -> Flags:
    """Return whether each word gets its label from a probe of the other folds."""
    from sklearn.preprocessing import StandardScaler

    from agreebase.analyses.probes.logistic import fit_and_predict

    is_right = np.zeros(len(labels), np.bool_)
    for fold in range(_N_FOLDS):
        is_test = folds == fold
        scaler = StandardScaler().fit(vectors[~is_test])
        train = scaler.transform(vectors[~is_test]).astype(np.float32)
        test = scaler.transform(vectors[is_test]).astype(np.float32)
        predicted, _ = fit_and_predict(train, labels[~is_test], test)
        is_right[is_test] = predicted == labels[is_test]
    return is_right
