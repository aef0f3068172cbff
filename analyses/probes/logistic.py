"""The probe itself: scikit-learn's logistic regression, on the CPU or on a GPU. Needs no database."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import sklearn
from scipy.linalg import LinAlgWarning
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from agreebase.analyses.probes.gpu import on_gpu
from agreebase.analyses.probes.sampling import Integers

if TYPE_CHECKING:
    import torch

Matrix = npt.NDArray[np.float32]

MAX_ITERATIONS = 1000
WORTH_A_GPU = 1_000_000
"""Numbers in the training vectors. With fewer, an iteration on the CPU is over before a GPU has answered."""


def fit_and_predict(
    train: Matrix, labels: Integers, test: Matrix, gpu: "torch.device | None" = None
) -> tuple[Integers, bool]:
    """The design's probe. Returns its predictions, and whether it converged."""
    if len(np.unique(labels)) < 2:
        return np.full(len(test), labels[0]), True
    with (
        warnings.catch_warnings(),
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", LinAlgWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        if gpu is None or train.size < WORTH_A_GPU:
            model = _fitted(train, labels, _patience(train, labels))
            return model.predict(test), _is_converged(model)
        with on_gpu(gpu, train, labels, test) as (own_train, own_labels, own_test):
            model = _fitted(own_train, own_labels, MAX_ITERATIONS)  # Only L-BFGS takes tensors.
            return model.predict(own_test).cpu().numpy(), _is_converged(model)


def _fitted(train: Any, labels: Any, patience: int) -> LogisticRegression:
    """L-BFGS for `patience` iterations. If that is not enough, Newton's method goes on from there."""
    model = LogisticRegression(class_weight="balanced", max_iter=patience, warm_start=True).fit(
        train, labels
    )
    if patience < MAX_ITERATIONS and not _is_converged(model):
        model.set_params(solver="newton-cholesky", max_iter=MAX_ITERATIONS).fit(train, labels)
    return model


def _patience(train: Matrix, labels: Integers) -> int:
    """About as many iterations of L-BFGS as cost one of Newton's.

    Real vectors have correlated dimensions, on which L-BFGS takes hundreds of iterations and Newton's method a few.
    Its Hessian does not pay with few words for each dimension, nor with more than two labels.
    """
    n_words, width = train.shape
    is_worth_it = n_words >= 4 * width and len(np.unique(labels)) == 2
    return min(MAX_ITERATIONS, max(20, width // 16)) if is_worth_it else MAX_ITERATIONS


def _is_converged(model: LogisticRegression) -> bool:
    return bool(model.n_iter_.max() < model.max_iter)
