"""dᵀV⁻¹d, where V is the covariance of some linear combinations of the coefficients."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from sgdglm._algebra.covariance import Covariance, variances
from sgdglm._design.matrix.basis import Coordinates, picking
from sgdglm._errors import SgdglmError

# A constraint with less than this share outside the span of the others repeats them.
_REDUNDANT = 1e-12
# A correlation matrix whose least eigenvalue is below this share of its greatest is singular.
_SINGULAR = 1e-13
# Past this many coefficients V is not formed, and conjugate gradients solve with it.
_MOST_FORMED = 100
_TOLERANCE, _MOST_STEPS = 1e-9, 5000

Quadratic = Callable[[np.ndarray], float]


def _singular() -> SgdglmError:
    return SgdglmError(
        "The covariance of these constraints is singular, or not positive. Test fewer at once."
    )


def _orthonormal(contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The QR factors of C. CᵀΣC itself rounds to singular for a column such as 1.7e9 ± 100."""
    lengths = np.linalg.norm(contrasts, axis=0)
    q, r = np.linalg.qr(contrasts)
    if len(r) < len(lengths) or (np.abs(r.diagonal()) <= _REDUNDANT * lengths).any():
        raise SgdglmError(
            "One of the constraints has no coefficient in it, or repeats or contradicts the others."
        )
    return q, r


def _whitener(matrix: np.ndarray) -> np.ndarray:
    """W such that |Wd|² = dᵀ matrix⁻¹ d."""
    if not (np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
        raise _singular()
    se = np.sqrt(matrix.diagonal())
    values, vectors = np.linalg.eigh(matrix / se / se[:, None])
    if values[0] <= _SINGULAR * values[-1]:
        raise _singular()
    return np.asarray((vectors / np.sqrt(values)).T / se)


def of_contrasts(covariance: Covariance, contrasts: np.ndarray) -> Quadratic:
    """For contrasts on θ, a column each."""
    q, r = _orthonormal(contrasts)
    whitener = solve_triangular(r, _whitener(q.T @ (covariance @ q)).T).T
    return lambda d: float(np.sum((whitener @ d) ** 2))


def of_coefficients(
    covariance: Covariance, basis: Coordinates, indices: np.ndarray, form: bool
) -> Quadratic:
    """For the coefficients at those parameter indices. V is formed if it is small, or if `form`.

    Most coefficients are one entry of θ, rescaled. The few that mix several entries, such as the
    intercept, are made orthonormal to the rest. That leaves dᵀV⁻¹d as it is, and conditions V well.
    """
    is_mixed = np.isin(indices, basis.mixed)
    plain, mixed = indices[~is_mixed], picking(basis, indices[is_mixed])
    overlap = mixed[plain]
    mixed[plain] = 0
    q, r = _orthonormal(mixed) if is_mixed.any() else (mixed, np.empty((0, 0)))
    units = np.ones(len(plain)), (plain, np.arange(len(plain)))
    span = sparse.hstack([sparse.csc_array(units, shape=(len(q), len(plain))), q], format="csr")

    def on_span(d: np.ndarray) -> np.ndarray:
        own = d[~is_mixed] * basis.scale[plain]
        rest = d[is_mixed] - own @ overlap
        return np.concatenate([own, solve_triangular(r, rest, trans="T") if len(r) else rest])

    if form or len(indices) <= _MOST_FORMED:
        crossed = covariance @ q
        corner = crossed[plain]
        matrix = np.block([[covariance.part(plain, plain), corner], [corner.T, q.T @ crossed]])
        whitener = _whitener(matrix)
        return lambda d: float(np.sum((whitener @ on_span(d)) ** 2))
    diagonal = np.concatenate([covariance.entries(plain, plain), variances(covariance, q)])
    if not (diagonal > 0).all():
        raise _singular()
    return lambda d: _conjugate(covariance, span, np.sqrt(diagonal), on_span(d))


def _conjugate(covariance: Covariance, span: Any, se: np.ndarray, d: np.ndarray) -> float:
    def correlation_times(v: np.ndarray) -> np.ndarray:
        return np.asarray(span.T @ (covariance @ (span @ (v / se))) / se)

    correlation, z = LinearOperator((len(d), len(d)), correlation_times, dtype=float), d / se
    with np.errstate(all="ignore"):
        solved, failed = cg(correlation, z, rtol=_TOLERANCE, maxiter=_MOST_STEPS)
    if failed or not z @ solved >= _SINGULAR * (solved @ solved):
        raise _singular()
    return float(z @ solved)
