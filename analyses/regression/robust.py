"""Standard errors that are robust by cluster: CR2, with its degrees of freedom.

Both are from Bell and McCaffrey (2002). A cluster's residuals are too small, since the fit has come
towards them. CR2 undoes that, by (I - H)^(-1/2) for the cluster's block H of the hat matrix. The
degrees of freedom fall where a coefficient rests on few clusters, however many there are in all.
"""

import numpy as np
from scipy.sparse import csr_array

from agreebase.analyses.regression.design import Codes, Floats

_LEAST_SHARE_SEEN = 0.9
"""Of a coefficient's variance. What rests on one cluster alone leaves no residual to be seen in."""


def robust_errors(matrix: Floats, residuals: Floats, clusters: Codes) -> tuple[Floats, Floats]:
    """Return each coefficient's standard error, and its degrees of freedom.

    Both are NaN for a coefficient that rests on a single cluster.

    Args:
        matrix: (row, coefficient) The design. In a logistic model, each row is multiplied by the
            standard deviation of its outcome.
        residuals: (row,) In a logistic model, each is divided by that standard deviation.
        clusters: (row,) Each row's cluster, from 0.
    """
    basis, triangle = np.linalg.qr(matrix)
    inverse = np.linalg.inv(triangle)
    pulls = _adjusted(basis, clusters) @ inverse.T  # (row, coefficient)
    rows = np.arange(len(clusters))
    by_cluster = csr_array((np.ones(len(rows)), (clusters, rows)))  # (cluster, row)
    variances = ((by_cluster @ (pulls * residuals[:, None])) ** 2).sum(axis=0)

    # The variance is a quadratic form in the errors, whose matrix is diag(own) - shared @ shared.T.
    degrees = np.full(len(inverse), np.nan)
    for index, pull in enumerate(pulls.T):
        own = by_cluster @ pull**2  # (cluster,)
        shared = by_cluster @ (basis * pull[:, None])  # (cluster, coefficient)
        lengths = (shared**2).sum(axis=1)
        trace = (own - lengths).sum()
        trace_of_square = (own**2 - 2 * own * lengths).sum() + ((shared.T @ shared) ** 2).sum()
        if trace > _LEAST_SHARE_SEEN * (inverse[index] ** 2).sum():
            degrees[index] = trace**2 / trace_of_square
    return np.where(np.isnan(degrees), np.nan, np.sqrt(variances)), degrees


def _adjusted(basis: Floats, clusters: Codes) -> Floats:
    """Multiply each cluster's rows by (I - H)^(-1/2). Clusters of one size go together."""
    adjusted = np.empty_like(basis)
    order = np.argsort(clusters, kind="stable")
    sizes = np.bincount(clusters)[clusters[order]]
    for size in np.unique(sizes):
        rows = order[sizes == size].reshape(-1, size)  # (cluster, row)
        left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
        rest = 1 - values**2
        stretched = np.where(rest > 1e-9, values / np.sqrt(rest.clip(1e-9)), 0)
        adjusted[rows] = (left * stretched[:, None, :]) @ right
    return adjusted
