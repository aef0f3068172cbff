"""Whether the feature is one direction: swap that alone with a donor's, and score again."""

import hashlib
import zlib
from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from agreebase.analyses.interventions.donors import (
    CONTROL,
    OTHER_VALUE,
    Candidate,
    Donations,
    Matchmaker,
    donor_pool,
    donor_rows,
)
from agreebase.analyses.interventions.experiment import DEFAULT_WORDS, Experiment, in_random_order
from agreebase.analyses.interventions.scoring import Description, Intervention, InterventionScorer
from agreebase.analyses.needs import TOO_FEW_ITEMS, check_values
from agreebase.analyses.probes.cells import study_words
from agreebase.analyses.probes.sampling import SEEDS, Purpose, is_held_out, uniform
from agreebase.analyses.studies import Study
from agreebase.diagnostics import Diagnostic
from agreebase.errors import NotFiniteError
from agreebase.ingest.arrays import Flags, Matrix
from agreebase.ingest.scoring.batches import Patch, Treatment
from agreebase.progress import Progress
from agreebase.warehouse import Warehouse

N_STEPS = 100
BATCH_SIZE = 8
FEWEST_TRAINING_ITEMS = 20
_TEST_SAMPLE = 1000
_DIRECTION_ROW = "agreebase_directions where run = ? and dataset = ? and intervention = ?"


class _Part:
    """A seeded sample of the training items or of the test items, with donors from the same part.

    Args:
        pool: The part's rows of `donor_pool`.
        values: The two values that they have.
        size: The size of the sample. Those of its items that have no donor are then left out.
    """

    def __init__(self, pool: pl.DataFrame, values: list[str], size: int) -> None:
        self._values = values
        self._matchmaker = Matchmaker(pool)
        self.donors: dict[int, Candidate] = {}
        """By the id of each item, its donor of the other value."""
        for item_id in in_random_order(pool)["item_id"][:size]:
            if donor := self._matchmaker.of_other_value(self._matchmaker.items[item_id]):
                self.donors[item_id] = donor

    @cached_property
    def donations(self) -> Donations:
        """Each item's donor, and the controls for an arbitrary labelling.

        That labelling gives each controller's lemma a value at random. An item whose label is its
        value gets a control: a donor of the same value, whose label is the other.
        """
        donations: Donations = {}
        for item_id, donor in self.donors.items():
            item = self._matchmaker.items[item_id]
            donations[item_id, OTHER_VALUE] = item, donor
            if self._is_mislabelled(item):
                continue
            if control := self._matchmaker.of_same_value(item, self._is_mislabelled):
                donations[item_id, CONTROL] = item, control
        return donations

    def _is_mislabelled(self, item: Candidate) -> bool:
        draw = uniform(np.array([zlib.crc32(item.lexeme.encode())]), Purpose.SAMPLE, 3)[0]
        return self._values[int(draw < 0.5)] != item.value

    @property
    def n_controls(self) -> int:
        """The number of items that have a control."""
        return len(self.donations) - len(self.donors)


class Direction(Experiment):
    """Fit a direction on some items, and swap the others' states along it with their donors'.

    It is found in three ways: as the difference of the two values' means, as a probe's weights,
    and by distributed alignment search (DAS). The controls are a random direction, DAS on an
    arbitrary labelling, and a swap of the whole state. Fitted directions are stored, so a job that
    resumes does not fit them again.
    """

    name = "direction"
    default_where = DEFAULT_WORDS

    def check(self) -> Diagnostic | None:
        if not 0 <= self._layer < self.run.n_layers:
            return Diagnostic(
                "A direction is swapped at a layer that a block reads: in its model, from 0 to "
                f"{self.run.n_layers - 1}.",
                code="unknown-layer",
            )
        if obstacle := check_values(self._pool["value"]) or self.check_default_words():
            return obstacle
        if len(self._training.donors) < FEWEST_TRAINING_ITEMS or not self._test.donors:
            return TOO_FEW_ITEMS
        if self._training_words["label"].n_unique() < 2:
            return Diagnostic(
                f"`{self.where.predicate}` chooses no word that can be patched, in items of "
                "both values.",
                code="no-words",
            )
        return None

    @property
    def _layer(self) -> int:
        return self.run.n_layers // 2 if self.request.layer is None else self.request.layer

    @cached_property
    def _pool(self) -> pl.DataFrame:
        return donor_pool(self.warehouse, self.study).drop_nulls("value")

    @cached_property
    def _values(self) -> list[str]:
        """The two commonest values, in alphabetical order."""
        counts = self._pool["value"].value_counts().sort("count", "value", descending=[True, False])
        return counts["value"][:2].sort().to_list()

    def _part(self, size: int, *, is_test: bool) -> _Part:
        pool = self._pool.filter(pl.col("value").is_in(self._values))
        is_in_part = is_held_out(pool["cluster_id"].to_numpy(), SEEDS[0]) == is_test
        return _Part(pool.filter(is_in_part), self._values, size)

    @cached_property
    def _training(self) -> _Part:
        return self._part(N_STEPS * BATCH_SIZE, is_test=False)

    @cached_property
    def _test(self) -> _Part:
        return self._part(self.request.limit or _TEST_SAMPLE, is_test=True)

    @cached_property
    def _training_words(self) -> pl.DataFrame:
        is_chosen = self.where.words_sql(sees_suffix=self.run.sees_suffix)
        words = study_words(self.warehouse, self.study, is_chosen)
        return words.filter(pl.col("item_id").is_in(list(self._training.donors)))

    def carry_out(self, scorer: InterventionScorer) -> None:
        if self._pool["value"].n_unique() > 2:
            scorer.note(
                f"one direction parts two values, so only {' and '.join(self._values)} are used.",
                code="two-values-used",
            )
        interventions = [self._intervention("whole_state", None)]
        for method, fit in self._ways_to_fit(scorer).items():
            direction = self._stored_direction(method)
            if direction is None:
                direction = self._store_direction(method, fit(), scorer.progress)
            interventions.append(self._intervention(method, direction))
        scorer.delete_earlier_fits(interventions, "first_layer", "predicate")
        scorer.score_patches(donor_rows(self.warehouse, self._test.donations), interventions)

    def _ways_to_fit(self, scorer: InterventionScorer) -> dict[str, Callable[[], Matrix]]:
        """Return, by method, a function that finds the direction. Each runs the model only then."""

        @cache
        def states() -> tuple[Matrix, Flags]:
            words, vectors = scorer.read_states(self._training_words, self._layer)
            return vectors, (words["label"] == words["label"].max()).to_numpy()

        ways: dict[str, Callable[[], Matrix]] = {
            "mean_difference": lambda: _mean_difference(*states()),
            "probe": lambda: _probe_weights(*states()),
            "das": partial(self._search, scorer, "das"),
            "random_direction": partial(_random_direction, self.run.width),
        }
        if self._training.n_controls >= FEWEST_TRAINING_ITEMS // 2 and self._test.n_controls:
            ways["das_arbitrary"] = partial(self._search, scorer, "das_arbitrary")
        else:
            scorer.note(
                "too few items for the control that trains DAS on an arbitrary labelling.",
                code="no-das-control",
            )
        return ways

    def _search(self, scorer: InterventionScorer, method: str) -> Matrix:
        swap = self._intervention(method, None)
        return scorer.search_direction(self._training_donors, swap, BATCH_SIZE, N_STEPS)

    @cached_property
    def _training_donors(self) -> pl.DataFrame:
        return donor_rows(self.warehouse, self._training.donations)

    @cached_property
    def _fit(self) -> str:
        """A checksum of what the directions are fitted on."""
        pairs = self._training.donations.values()
        keys = sorted(
            (item.sentence, item.target_position, donor.sentence) for item, donor in pairs
        )
        kind = (self.study.phenomenon, self.study.feature)
        return hashlib.sha256(f"{kind} {keys}".encode()).hexdigest()[:6]

    def _name(self, method: str) -> str:
        return f"{method} at layer {self._layer} where {self.where.predicate} (fit {self._fit})"

    def _intervention(self, method: str, direction: Matrix | None) -> Intervention:
        """Return the swap along a direction, or of the whole state if there is none."""
        donor = CONTROL if method == "das_arbitrary" else OTHER_VALUE
        treatment = Treatment(self._name(method), edit=Patch(self._layer, donor, direction))
        description = Description(
            method,
            first_layer=self._layer,
            last_layer=self._layer,
            predicate=self.where.predicate,
            n_dimensions=self.run.width if direction is None else 1,
        )
        return Intervention(treatment, self.where, description)

    def _key(self, method: str) -> list[str]:
        return [self.study.run, self.study.dataset, self._name(method)]

    def _stored_direction(self, method: str) -> Matrix | None:
        stored = self.warehouse.query(f"select direction from {_DIRECTION_ROW}", self._key(method))
        if stored.is_empty():
            return None
        direction = np.array(stored["direction"][0], np.float32)
        # Format 10 could store a direction of NaN. That one is fitted again.
        return direction if np.isfinite(direction).all() else None

    def _store_direction(self, method: str, vector: Matrix, progress: Progress) -> Matrix:
        """Store a vector as a direction, of length 1, and return that."""
        if not np.isfinite(vector).all():
            raise NotFiniteError(
                f"the direction by {method} is infinite or not a number, and was not stored.",
                about=self.study.subject,
            )
        direction: Matrix = (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
        with self.warehouse.write(progress) as connection:
            connection.execute(f"delete from {_DIRECTION_ROW}", self._key(method))
            connection.execute(
                "insert into agreebase_directions values (?, ?, ?, ?)",
                [*self._key(method), direction.tolist()],
            )
        return direction

    @classmethod
    def table(cls, warehouse: Warehouse, study: Study) -> pl.DataFrame:
        flips = ["flips", "flips_low", "flips_high"]
        effect = ["mean_effect", "effect_low", "effect_high"]
        effects = cls.effects("swap_effects", warehouse, study)
        return effects.select("donor_kind", "layer", "method", "n", *flips, *effect)


def _mean_difference(vectors: Matrix, has_second_value: Flags) -> Matrix:
    second_mean = vectors[has_second_value].mean(axis=0)
    return np.asarray(second_mean - vectors[~has_second_value].mean(axis=0))


def _probe_weights(vectors: Matrix, has_second_value: Flags) -> Matrix:
    """Return a probe's weights, as they apply to states that have not been standardised."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(vectors)
    probe = LogisticRegression(class_weight="balanced", max_iter=1000)
    probe.fit(scaler.transform(vectors), has_second_value)
    return np.asarray(probe.coef_[0] / scaler.scale_)


def _random_direction(width: int) -> Matrix:
    return np.random.default_rng(1).normal(size=width).astype(np.float32)
