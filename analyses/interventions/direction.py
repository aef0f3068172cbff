"""Is the feature one direction? Find one in three ways, swap that alone with a donor's, and score held-out items."""

import hashlib
import zlib
from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from agreebase.analyses.interventions.donors import (
    CONTROL,
    FEWEST_TRAINING_ITEMS,
    OTHER_VALUE,
    Candidate,
    Matchmaker,
    donor_pool,
    donor_rows,
)
from agreebase.analyses.interventions.experiment import Description, Experiment, Intervention
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.sampling import SEEDS, Purpose, is_held_out, uniform
from agreebase.conditions import Condition
from agreebase.errors import NotFiniteError
from agreebase.ingest.arrays import Flags, Matrix
from agreebase.ingest.scoring.batches import Patch, Treatment

N_STEPS, BATCH_SIZE = 100, 8
_TEST_SAMPLE = 1000


def direction(
    experiment: Experiment, limit: int | None, layer: int | None, predicate: str
) -> str | None:
    """Returns why this study was refused, if it was."""
    warehouse, study, run = experiment.warehouse, experiment.study, experiment.run
    layer = run.n_layers // 2 if layer is None else layer
    if not 0 <= layer < run.n_layers:
        return f"A direction is swapped at a layer that a block reads: in {run.run}, from 0 to {run.n_layers - 1}."
    pool = donor_pool(warehouse, study).drop_nulls("value")
    values = (
        pool["value"]
        .value_counts()
        .sort("count", "value", descending=[True, False])["value"][:2]
        .sort()
        .to_list()
    )
    if len(values) < 2:
        return f"{study}: a direction needs items of two values."
    if pool["value"].n_unique() > 2:
        experiment.progress.note(
            f"{study}: one direction parts two values, so only {' and '.join(values)} are used."
        )
    pool = pool.filter(pl.col("value").is_in(values))
    is_test = is_held_out(pool["cluster_id"].to_numpy(), SEEDS[0])
    training = _Part(experiment, pool.filter(~is_test), values, N_STEPS * BATCH_SIZE)
    test = _Part(experiment, pool.filter(is_test), values, limit or _TEST_SAMPLE)
    if len(training.items) < FEWEST_TRAINING_ITEMS or test.items.is_empty():
        return f"{study}: too few items to fit a direction on some and test it on others."
    fitter = _Fitter(experiment, training, layer, Condition(predicate, predicate))
    if fitter.words["label"].n_unique() < 2:
        return (
            f"{study}: `{predicate}` chooses no word that can be patched, in items of both values."
        )

    fits = {
        "mean_difference": fitter.mean_difference,
        "probe": fitter.probe,
        "das": fitter.das,
        "random_direction": fitter.random,
    }
    if training.n_controls >= FEWEST_TRAINING_ITEMS // 2 and test.n_controls:
        fits["das_arbitrary"] = fitter.das_arbitrary
    else:
        experiment.progress.note(
            f"{study}: too few items for the control that trains DAS on an arbitrary labelling."
        )
    interventions = [fitter.intervention("whole_state", None)]
    interventions += [
        fitter.intervention(method, fitter.stored_or(method, fit)) for method, fit in fits.items()
    ]
    experiment.forget_others(interventions, "first_layer", "predicate")
    experiment.carry_out(test.items, interventions, test.donors)
    return None


class _Part:
    """A seeded sample of the training or of the test items, with donors from the same part.

    The arbitrary labelling gives each controller's lemma a value at random. An item whose label is its value gets a
    control: a donor of the same value, whose label is the other.
    """

    def __init__(
        self, experiment: Experiment, pool: pl.DataFrame, values: list[str], size: int
    ) -> None:
        matchmaker, self._warehouse = Matchmaker(pool), experiment.warehouse
        self._pairs: dict[tuple[int, int], tuple[Candidate, Candidate]] = {}

        def is_mislabelled(own: Candidate) -> bool:
            draw = uniform(np.array([zlib.crc32(own.lexeme.encode())]), Purpose.SAMPLE, 3)[0]
            return values[int(draw < 0.5)] != own.value

        items = experiment.items().join(pool, "item_id", "semi", maintain_order="left")[:size]
        for item in (matchmaker.items[item_id] for item_id in items["item_id"]):
            if donor := matchmaker.of_other_value(item):
                self._pairs[item.item_id, OTHER_VALUE] = item, donor
                if not is_mislabelled(item) and (
                    control := matchmaker.of_same_value(item, is_mislabelled)
                ):
                    self._pairs[item.item_id, CONTROL] = item, control
        self.items = items.filter(pl.col("item_id").is_in([item_id for item_id, _ in self._pairs]))
        self.n_controls = len(self._pairs) - len(self.items)
        self.identity = str(
            sorted(
                (item.sentence, item.target_position, donor.sentence)
                for item, donor in self._pairs.values()
            )
        )

    @cached_property
    def donors(self) -> pl.DataFrame:
        return donor_rows(self._warehouse, self._pairs)


class _Fitter:
    """Each way of finding a direction. Fitted ones are stored, so a command that resumes does not fit again."""

    def __init__(
        self, experiment: Experiment, training: _Part, layer: int, condition: Condition
    ) -> None:
        self._experiment, self._training, self._layer, self._condition = (
            experiment,
            training,
            layer,
            condition,
        )
        chosen = condition.words_sql(sees_suffix=experiment.run.sees_suffix)
        self.words = study_words(experiment.warehouse, experiment.study, chosen).join(
            training.items, "item_id", "semi"
        )

    def _name(self, method: str) -> str:
        fit = hashlib.sha256(
            f"{self._experiment.study[2:]} {self._training.identity}".encode()
        ).hexdigest()[:6]
        return f"{method} at layer {self._layer} where {self._condition.predicate} (fit {fit})"

    def intervention(self, method: str, vector: Matrix | None) -> Intervention:
        layer, donor = self._layer, CONTROL if method == "das_arbitrary" else OTHER_VALUE
        width = self._experiment.run.width if vector is None else 1
        description = Description(
            method,
            None,
            None,
            layer,
            layer,
            predicate=self._condition.predicate,
            n_dimensions=width,
        )
        return Intervention(
            Treatment(self._name(method), edit=Patch(layer, donor, vector)),
            self._condition,
            description,
        )

    def stored_or(self, method: str, fit: Callable[[], Matrix]) -> Matrix:
        warehouse, study = self._experiment.warehouse, self._experiment.study
        key = [study.run, study.dataset, self._name(method)]
        stored = warehouse.query(
            "from agreebase_directions where run = ? and dataset = ? and intervention = ?", key
        )
        # Format 10 could store a direction of NaN. That one is fitted again.
        if (
            len(stored)
            and np.isfinite(vector := np.array(stored["direction"][0], np.float32)).all()
        ):
            return vector
        vector = fit()
        if not np.isfinite(vector).all():
            raise NotFiniteError(
                f"{study}: the direction by {method} is infinite or not a number, and was not stored."
            )
        vector = (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
        with warehouse.write(self._experiment.progress) as connection:
            connection.execute(
                "delete from agreebase_directions where run = ? and dataset = ? and intervention = ?",
                key,
            )
            connection.execute(
                "insert into agreebase_directions values (?, ?, ?, ?)", [*key, vector.tolist()]
            )
        return vector

    @cached_property
    def _states(self) -> tuple[Matrix, Flags]:
        """Of the chosen training words; and which of the two values each has."""
        words, vectors = self._experiment.states(self.words, self._layer)
        return vectors, (words["label"] == words["label"].max()).to_numpy()

    def mean_difference(self) -> Matrix:
        vectors, is_second = self._states
        return np.asarray(vectors[is_second].mean(axis=0) - vectors[~is_second].mean(axis=0))

    def probe(self) -> Matrix:
        """Its weights, as they apply to states that have not been standardised."""
        vectors, is_second = self._states
        scaler = StandardScaler().fit(vectors)
        probe = LogisticRegression(class_weight="balanced", max_iter=1000).fit(
            scaler.transform(vectors), is_second
        )
        return np.asarray(probe.coef_[0] / scaler.scale_)

    def random(self) -> Matrix:
        return np.random.default_rng(1).normal(size=self._experiment.run.width).astype(np.float32)

    def das(self) -> Matrix:
        return self._searched("das")

    def das_arbitrary(self) -> Matrix:
        return self._searched("das_arbitrary")

    def _searched(self, method: str) -> Matrix:
        training = self._training
        swap = self.intervention(method, None)
        return self._experiment.search_direction(
            training.items, swap, training.donors, BATCH_SIZE, N_STEPS
        )
