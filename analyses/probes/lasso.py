"""The path of an L1 logistic regression, as its penalty weakens.

Each fit minimises what `LogisticRegression(l1_ratio=1, C=c, class_weight="balanced")` does, but
with a free intercept. It starts from the last fit, and takes proximal Newton steps on a working set
of dimensions. `benchmarks/l1_path.py` times this beside scikit-learn, which fits each c anew.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from agreebase.ingest.arrays import Floats, Integers, Matrix

_TOLERANCE = 0.01
"""The largest violation of the optimality conditions, as a share of the penalty."""
_MAX_NEWTON_STEPS = 50
_STEPS_ON_AN_OLD_HESSIAN = 4
"""A fit that takes more steps than this gets a new Hessian for each further one."""
_MOST_DRIFT = 0.2
"""The share of the curvature that may have moved to other words, for an old Hessian to serve."""
_BLOCK_ROWS = 2048


class BinaryFit(NamedTuple):
    """The solution for two classes at one `c`, which is the inverse of the penalty."""

    c: float
    weights: Floats
    intercept: float
    is_converged: bool

    def logits(self, vectors: Matrix) -> Matrix:
        """Return the log odds of class 1 for each vector."""
        return vectors @ self.weights.astype(np.float32) + self.intercept

    def predict(self, vectors: Matrix) -> Integers:
        """Return 0 or 1 for each vector."""
        return (self.logits(vectors) > 0).astype(np.int64)


class Fit(NamedTuple):
    """The solution for any number of classes at one c: a part for each of `binary_problems`."""

    parts: tuple[BinaryFit, ...]
    classes: Integers

    @property
    def dimensions(self) -> list[int]:
        """The dimensions that any part uses."""
        return np.flatnonzero(np.any([part.weights for part in self.parts], axis=0)).tolist()

    @property
    def is_converged(self) -> bool:
        """Whether every part has converged."""
        return all(part.is_converged for part in self.parts)

    def predict(self, vectors: Matrix) -> Integers:
        """Return the likeliest class for each vector."""
        if len(self.parts) == 1:
            # Shuffled labels may have left only one class.
            return self.classes[self.parts[0].predict(vectors) % len(self.classes)]
        likeliest: Integers = np.argmax([part.logits(vectors) for part in self.parts], axis=0)
        return self.classes[likeliest]


def binary_problems(labels: Integers) -> list[Integers]:
    """Return labels of 0 and 1: one set for two classes, and else each class against the rest."""
    classes = np.unique(labels)
    positives = classes if len(classes) > 2 else classes[-1:]
    return [(labels == positive).astype(np.int64) for positive in positives]


def class_path(vectors: Matrix, labels: Integers, cs: Sequence[float]) -> Iterator[Fit]:
    """Yield a fit for each c, as `l1_path` does, but for labels of any number of classes."""
    classes = np.unique(labels)
    paths = [l1_path(vectors, binary, cs) for binary in binary_problems(labels)]
    for parts in zip(*paths, strict=True):
        yield Fit(parts, classes)


def smallest_c(vectors: Matrix, labels: Integers) -> float:
    """Return the c up to which every weight is zero, for labels of 0 and 1.

    It is infinite if no dimension varies with the label.
    """
    residuals = (_importance(labels) * (labels - 0.5)).astype(np.float32)
    steepest = float(np.abs(residuals @ vectors).max())
    return 1 / steepest if steepest > 1e-6 * len(labels) else np.inf


def l1_path(vectors: Matrix, labels: Integers, cs: Iterable[float]) -> Iterator[BinaryFit]:
    """Yield a fit for each c, which is made only when it is asked for.

    Args:
        vectors: (words, width) Standardised vectors.
        labels: (words,) Each is 0 or 1.
        cs: The inverses of the penalties, which should rise.
    """
    solver = _Solver(vectors, labels)
    for c in cs:
        is_converged = solver.solve(penalty=1 / c)
        yield BinaryFit(c, solver.weights, solver.intercept, is_converged)


def _importance(labels: Integers) -> Floats:
    """Return each word's weight in the loss, such that both classes weigh the same."""
    of_class: Floats = len(labels) / (2 * np.bincount(labels, minlength=2).clip(1))
    return of_class[labels]


class _Solver:
    """The state that one fit hands to the next."""

    def __init__(self, vectors: Matrix, labels: Integers) -> None:
        self.weights: Floats = np.zeros(vectors.shape[1])
        self.intercept = 0.0
        self._vectors = np.ascontiguousarray(vectors)
        self._labels = labels
        self._signs = 2.0 * labels - 1
        self._importance = _importance(labels)
        self._logits: Floats = np.zeros(len(labels))
        self._hessian: _Hessian | None = None

    def solve(self, penalty: float) -> bool:
        """Move to the minimum under this penalty, and return whether it was reached."""
        for n_steps in range(_MAX_NEWTON_STEPS):
            probabilities = special.expit(self._logits)  # (words,)
            residuals = self._importance * (probabilities - self._labels)
            gradient = (residuals.astype(np.float32) @ self._vectors).astype(np.float64)  # (width,)
            intercept_gradient = residuals.sum()
            violations = np.where(
                self.weights != 0,
                np.abs(gradient + penalty * np.sign(self.weights)),
                np.abs(gradient) - penalty,
            )
            if max(violations.max(), abs(intercept_gradient)) <= _TOLERANCE * penalty:
                return True

            working = _working_set(self.weights, violations)
            curvature = self._importance * probabilities * (1 - probabilities)  # (words,)
            if (
                self._hessian is None
                or n_steps >= _STEPS_ON_AN_OLD_HESSIAN
                or not self._hessian.serves(working, curvature)
            ):
                self._hessian = _Hessian(self._vectors, working, curvature)
            step = np.zeros_like(self.weights)
            step[working], intercept_step = _newton_step(
                self._hessian.restricted_to(working, curvature),
                gradient[working],
                intercept_gradient,
                self.weights[working],
                penalty,
            )
            self._move(step, intercept_step, penalty)
        return False

    def _move(self, step: Floats, intercept_step: float, penalty: float) -> None:
        """Take a step, halved until it does not raise the objective."""
        change = self._vectors @ step.astype(np.float32) + intercept_step
        before = self._objective(self._logits, self.weights, penalty)
        size = 1.0
        while size > 1e-3:
            after = self._objective(
                self._logits + size * change, self.weights + size * step, penalty
            )
            if after <= before:
                break
            size /= 2
        # Earlier fits hold the old weights, so these are not changed in place.
        self.weights = self.weights + size * step
        self.intercept += size * intercept_step
        self._logits = self._logits + size * change

    def _objective(self, logits: Floats, weights: Floats, penalty: float) -> float:
        loss = self._importance @ np.logaddexp(0, -self._signs * logits)
        return float(loss + penalty * np.abs(weights).sum())


def _working_set(weights: Floats, violations: Floats) -> Integers:
    """Return the dimensions in use, and as many again of the worst violators."""
    used = np.flatnonzero(weights)
    worst = np.argsort(-np.where(weights == 0, violations, -np.inf))[: max(10, len(used))]
    return np.union1d(used, [*worst[violations[worst] > 0], worst[0]])


class _Curvature(NamedTuple):
    """The loss's second derivatives on a working set, with the intercept taken out by centring."""

    matrix: Floats
    """(working, working)"""
    centre: Floats
    """(working,) The mean of the words, each weighed by its curvature."""
    of_intercept: float


class _Hessian:
    """The loss's second derivatives, which cost more than all else, and so serve for several steps.

    They only choose a step's direction. Whether a fit is finished is judged by its exact gradient.
    """

    def __init__(self, vectors: Matrix, working: Integers, curvature: Floats) -> None:
        width = vectors.shape[1]
        is_whole = 3 * len(working) >= width  # A large working set will soon need the rest.
        self._dimensions = np.arange(width) if is_whole else working
        self._shares = curvature / curvature.sum()
        self._centre = (self._shares.astype(np.float32) @ vectors)[self._dimensions]
        self._matrix = np.zeros((len(self._dimensions), len(self._dimensions)), np.float32)
        # Words that are classified with confidence add next to nothing.
        unsure = np.flatnonzero(curvature > 1e-4 * curvature.mean())
        for rows in np.array_split(unsure, len(unsure) // _BLOCK_ROWS + 1):
            if is_whole:
                block = vectors[rows]
            else:
                block = vectors.take(rows[:, None] * width + self._dimensions)
            block -= self._centre  # (rows, dimensions)
            block *= np.sqrt(self._shares[rows, None]).astype(np.float32)
            self._matrix += block.T @ block

    def serves(self, working: Integers, curvature: Floats) -> bool:
        """Return whether it has these dimensions, and is still near enough to this curvature."""
        drift = np.abs(curvature / curvature.sum() - self._shares).sum() / 2
        return bool(drift < _MOST_DRIFT and np.isin(working, self._dimensions).all())

    def restricted_to(self, working: Integers, curvature: Floats) -> _Curvature:
        """Return its part for these dimensions, scaled to the words' present curvature."""
        places = np.searchsorted(self._dimensions, working)
        total = float(curvature.sum())
        matrix = np.multiply(self._matrix[places].take(places, 1), total, dtype=np.float64)
        matrix[np.diag_indices_from(matrix)] += 1e-5 * matrix.diagonal().mean() + 1e-12
        return _Curvature(matrix, self._centre[places].astype(np.float64), total)


def _newton_step(
    curvature: _Curvature,
    gradient: Floats,
    intercept_gradient: float,
    weights: Floats,
    penalty: float,
) -> tuple[Floats, float]:
    """Minimise the loss's quadratic model plus the penalty.

    Returns:
        The change of the working set's weights, and that of the intercept.
    """
    # With H = R'R, the model is a lasso of only as many rows as there are weights.
    factor = np.asfortranarray(linalg.cholesky(curvature.matrix))
    linear = curvature.matrix @ weights - (gradient - intercept_gradient * curvature.centre)
    target = linalg.solve_triangular(factor, linear, trans="T")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        _, solution, _ = lasso_path(
            factor,
            target,
            alphas=[penalty / len(target)],
            precompute=curvature.matrix,
            Xy=linear,
            coef_init=weights.copy(),
            tol=1e-7,
            max_iter=300,
        )
    step = solution[:, 0] - weights
    return step, float(-intercept_gradient / curvature.of_intercept - curvature.centre @ step)
