"""The path of an L1 logistic regression: proximal Newton steps on a working set, each fit started from the last.

It minimises what `LogisticRegression(l1_ratio=1, C=c, class_weight="balanced")` does, with a free intercept.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy import linalg, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

Matrix = npt.NDArray[np.float32]
Vector = npt.NDArray[np.float64]

_TOLERANCE = 0.01
"""The largest violation of the optimality conditions, as a share of the penalty."""
_MAX_NEWTON_STEPS = 50
_STEPS_ON_AN_OLD_HESSIAN = 4
"""At each c. A fit that takes more gets a new Hessian for each further step."""
_MOST_DRIFT = 0.2
"""The share of the words' curvature that may have moved to other words, for an old Hessian to serve."""
_BLOCK_ROWS = 2048


class Fit(NamedTuple):
    c: float
    weights: Vector
    intercept: float
    is_converged: bool

    def predict(self, vectors: Matrix) -> npt.NDArray[np.int64]:
        return (vectors @ self.weights.astype(np.float32) + self.intercept > 0).astype(np.int64)


class Fits(NamedTuple):
    """One step for any number of classes: one fit for two, and else each class against the rest."""

    fits: tuple[Fit, ...]
    classes: npt.NDArray[np.int64]

    @property
    def dimensions(self) -> list[int]:
        """Those that any class uses."""
        return np.flatnonzero(np.any([fit.weights for fit in self.fits], axis=0)).tolist()

    @property
    def is_converged(self) -> bool:
        return all(fit.is_converged for fit in self.fits)

    def predict(self, vectors: Matrix) -> npt.NDArray[np.int64]:
        if len(self.fits) == 1:
            return self.classes[self.fits[0].predict(vectors) % len(self.classes)]
        scores = [vectors @ fit.weights.astype(np.float32) + fit.intercept for fit in self.fits]
        predicted: npt.NDArray[np.int64] = self.classes[np.argmax(scores, axis=0)]
        return predicted


def against_the_rest(labels: npt.NDArray[np.int64]) -> list[npt.NDArray[np.int64]]:
    """The problems of two classes that these labels make."""
    classes = np.unique(labels)
    return [
        (labels == own).astype(np.int64) for own in (classes if len(classes) > 2 else classes[-1:])
    ]


def class_paths(
    vectors: Matrix, labels: npt.NDArray[np.int64], cs: Sequence[float]
) -> Iterator[Fits]:
    paths = [l1_path(vectors, own, cs) for own in against_the_rest(labels)]
    return (Fits(fits, np.unique(labels)) for fits in zip(*paths, strict=True))


def _importance(labels: npt.NDArray[np.int64]) -> Vector:
    balanced: Vector = len(labels) / (2 * np.bincount(labels, minlength=2).clip(1))
    return balanced[labels]


def smallest_c(vectors: Matrix, labels: npt.NDArray[np.int64]) -> float:
    """Up to this c every weight is zero. Infinite if no dimension varies with the label."""
    steepest = float(
        np.abs((_importance(labels) * (labels - 0.5)).astype(np.float32) @ vectors).max()
    )
    return 1 / steepest if steepest > 1e-6 * len(labels) else np.inf


def l1_path(vectors: Matrix, labels: npt.NDArray[np.int64], cs: Iterable[float]) -> Iterator[Fit]:
    """A fit for each c, which should rise. `labels` are 0 and 1."""
    vectors, importance, signs = (
        np.ascontiguousarray(vectors),
        _importance(labels),
        2.0 * labels - 1,
    )
    weights, intercept, scores = np.zeros(vectors.shape[1]), 0.0, np.zeros(len(labels))
    hessian: _Hessian | None = None

    def objective(scores: Vector, weights: Vector, penalty: float) -> float:
        return float(
            importance @ np.logaddexp(0, -signs * scores) + penalty * np.abs(weights).sum()
        )

    for c in cs:
        penalty, is_converged = 1 / c, False
        for n_steps in range(_MAX_NEWTON_STEPS):
            chances = special.expit(scores)
            residuals = importance * (chances - labels)
            gradient = (residuals.astype(np.float32) @ vectors).astype(np.float64)
            violations = np.where(
                weights != 0,
                np.abs(gradient + penalty * np.sign(weights)),
                np.abs(gradient) - penalty,
            )
            if is_converged := max(violations.max(), abs(residuals.sum())) <= _TOLERANCE * penalty:
                break
            working = _working_set(weights, violations)
            curvature = importance * chances * (1 - chances)
            if (
                hessian is None
                or n_steps >= _STEPS_ON_AN_OLD_HESSIAN
                or not hessian.serves(working, curvature)
            ):
                hessian = _Hessian(vectors, working, curvature)
            step = np.zeros_like(weights)
            step[working], shift = _newton_step(
                *hessian.on(working, curvature),
                gradient[working],
                residuals.sum(),
                weights[working],
                penalty,
            )
            change, size, before = (
                vectors @ step.astype(np.float32) + shift,
                1.0,
                objective(scores, weights, penalty),
            )
            while (
                size > 1e-3
                and objective(scores + size * change, weights + size * step, penalty) > before
            ):
                size /= 2
            weights, intercept, scores = (
                weights + size * step,
                intercept + size * shift,
                scores + size * change,
            )
        yield Fit(c, weights, intercept, bool(is_converged))


def _working_set(weights: Vector, violations: Vector) -> npt.NDArray[np.int64]:
    """The weights in use, and as many again of the worst violators."""
    used = np.flatnonzero(weights)
    worst = np.argsort(-np.where(weights == 0, violations, -np.inf))[: max(10, len(used))]
    return np.union1d(used, [*worst[violations[worst] > 0], worst[0]])


class _Hessian:
    """The loss's second derivatives, which cost more than all else in a step, and so serve for several.

    They only choose a step's direction: whether a fit is finished is judged by its exact gradient.
    """

    def __init__(self, vectors: Matrix, working: npt.NDArray[np.int64], curvature: Vector) -> None:
        width = vectors.shape[1]
        self._dimensions = (
            working if 3 * len(working) < width else np.arange(width)
        )  # It will soon need the rest.
        self._shares = curvature / curvature.sum()
        # Centring takes the intercept out of the problem.
        self._centre = (self._shares.astype(np.float32) @ vectors)[self._dimensions]
        self._matrix = np.zeros((len(self._dimensions),) * 2, np.float32)
        # Words that are classified with confidence add next to nothing.
        rows = np.flatnonzero(curvature > 1e-4 * curvature.mean())
        for own in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            is_whole = len(self._dimensions) == width
            block = (
                vectors[own] if is_whole else vectors.take(own[:, None] * width + self._dimensions)
            )
            block -= self._centre
            block *= np.sqrt(self._shares[own, None]).astype(np.float32)
            self._matrix += block.T @ block

    def serves(self, working: npt.NDArray[np.int64], curvature: Vector) -> bool:
        drift = np.abs(curvature / curvature.sum() - self._shares).sum() / 2
        return bool(drift < _MOST_DRIFT and np.isin(working, self._dimensions).all())

    def on(self, working: npt.NDArray[np.int64], curvature: Vector) -> tuple[Vector, Vector, float]:
        """The matrix for these dimensions, the centre of their words, and the intercept's own curvature."""
        at, total = np.searchsorted(self._dimensions, working), float(curvature.sum())
        matrix = np.multiply(self._matrix[at].take(at, 1), total, dtype=np.float64)
        matrix[np.diag_indices_from(matrix)] += 1e-5 * matrix.diagonal().mean() + 1e-12
        return matrix, self._centre[at].astype(np.float64), total


def _newton_step(
    hessian: Vector,
    centre: Vector,
    total: float,
    gradient: Vector,
    slope: float,
    start: Vector,
    penalty: float,
) -> tuple[Vector, float]:
    """Minimise the loss's quadratic model plus the penalty. Returns the change of weights and of intercept."""
    # With H = R'R, the model is a lasso of only as many rows as there are weights.
    factor = np.asfortranarray(linalg.cholesky(hessian))
    linear = hessian @ start - (gradient - slope * centre)
    target = linalg.solve_triangular(factor, linear, trans="T")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        _, solution, _ = lasso_path(
            factor,
            target,
            alphas=[penalty / len(target)],
            precompute=hessian,
            Xy=linear,
            coef_init=start.copy(),
            tol=1e-7,
            max_iter=300,
        )
    step = solution[:, 0] - start
    return step, float(-slope / total - centre @ step)
