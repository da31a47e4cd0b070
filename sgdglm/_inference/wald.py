"""Joint Wald tests and confidence regions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import chdtrc, fdtrc

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.basis import picking, user_variances
from sgdglm._errors import SgdglmError, listed, unknown
from sgdglm._fitting.estimate import STUDENT, Estimate
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference.coefficients import working_covariance
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.hypotheses import constraints

# A constraint with less than this share outside the span of the others repeats them.
_REDUNDANT = 1e-12
# A covariance whose least eigenvalue is below this share of its greatest is singular.
_SINGULAR = 1e-13
# A region of more coefficients than this forms no matrix.
_MOST_WHITENED = 100


@dataclass(frozen=True)
class WaldTest:
    """χ² on `df` degrees of freedom; or, where `df_denom` is not None, F on `df` and `df_denom`."""

    statistic: float
    pvalue: float
    df: int
    df_denom: int | None

    def __str__(self) -> str:
        name = f"F({self.df}, {self.df_denom})" if self.df_denom else f"chi2({self.df})"
        return f"Wald test: {name} = {self.statistic:.4g}, p = {self.pvalue:.3g}"


def _test(fitted: Fitted, squared: float, df: int) -> WaldTest:
    uncertainty = fitted.estimate.uncertainty
    if uncertainty.distribution != STUDENT:
        return WaldTest(squared, float(chdtrc(df, squared)), df, None)
    statistic = squared / df
    return WaldTest(statistic, float(fdtrc(df, uncertainty.df, statistic)), df, uncertainty.df)


def _places(fitted: Fitted, positions: np.ndarray) -> np.ndarray:
    """Where those columns are in the working order. Each must have a finite estimate."""
    estimate, names = fitted.estimate, fitted.spec.names
    places = estimate.spread(np.arange(estimate.rank), len(names), -1)[positions]
    faults = {"aliased": places < 0, "separated": np.isin(positions, estimate.separated)}
    for fault, which in faults.items():
        if which.any():
            raise SgdglmError(
                f"There is no estimate of {listed(names[k] for k in positions[which])}, which is "
                f"{fault}. Name only the other coefficients."
            )
    return places


def _check_clusters(fitted: Fitted, count: int) -> None:
    """The clusters' gradients add up to zero, so their covariance has rank G − 1 at most."""
    most = fitted.estimate.uncertainty.df
    if fitted.options.clustered and most is not None and count > most:
        raise SgdglmError(
            f"{most + 1:,} clusters allow a joint test of at most {most:,} constraints; got "
            f"{count:,}."
        )


def _whitener(covariance: Covariance, contrasts: np.ndarray) -> np.ndarray:
    """W such that |Wd|² = dᵀ(CᵀΣC)⁻¹d.

    C is made orthonormal first, since CᵀΣC itself is singular to rounding for an intercept and a
    column such as 1.7e9 ± 100.
    """
    lengths = np.linalg.norm(contrasts, axis=0)
    q, r = np.linalg.qr(contrasts)
    if len(r) < len(lengths) or (np.abs(r.diagonal()) <= _REDUNDANT * lengths).any():
        raise SgdglmError(
            "One of the constraints has no coefficient in it, or repeats or contradicts the others."
        )
    values, vectors = np.linalg.eigh(q.T @ (covariance @ q))
    if values[0] <= _SINGULAR * values[-1]:
        raise SgdglmError("The covariance of these constraints is singular. Test fewer at once.")
    return solve_triangular(r, vectors / np.sqrt(values)).T


def wald_test(fitted: Fitted, hypothesis: Any) -> WaldTest:
    estimate, covariance = fitted.estimate, working_covariance(fitted.estimate)
    matrix, values = constraints(hypothesis, fitted.spec.names)
    _places(fitted, np.flatnonzero(matrix.any(axis=0)))
    _check_clusters(fitted, len(values))
    contrasts = estimate.basis.pull_back(matrix[:, estimate.positions].T)
    whitened = _whitener(covariance, contrasts) @ (estimate.theta @ contrasts - values)
    return _test(fitted, float(whitened @ whitened), len(values))


def _conjugate_length(estimate: Estimate, places: np.ndarray, gap: np.ndarray) -> float:
    """gapᵀV⁻¹gap for the covariance V of many coefficients, from products with it alone."""
    basis, covariance = estimate.basis, estimate.uncertainty.covariance
    se = np.sqrt(user_variances(basis, covariance)[places])

    def correlation_times(v: np.ndarray) -> np.ndarray:
        spread = np.zeros(estimate.rank)
        spread[places] = v / se
        return basis.to_user(covariance @ basis.pull_back(spread))[places] / se

    correlation = LinearOperator((len(se), len(se)), correlation_times, dtype=float)
    return float(gap / se @ cg(correlation, gap / se, rtol=1e-10)[0])


@dataclass(frozen=True, eq=False)
class Region:
    """The ellipsoid around `center` of the points that a Wald test at `alpha` does not reject."""

    center: pd.Series
    alpha: float
    _fitted: Fitted = field(repr=False)
    _places: np.ndarray = field(repr=False)
    _whitener: np.ndarray | None = field(repr=False)  # None for a region of many coefficients

    def contains(self, point: Any) -> bool:
        """`point` has a value for each coefficient: by name, or in the order of `center`."""
        names, estimate = self.center.index, self._fitted.estimate
        if isinstance(point, pd.Series | dict):
            if absent := [name for name in names if name not in point]:
                raise SgdglmError(f"The point has no value for {listed(absent)}.")
            point = pd.Series(point)[names]
        values = np.atleast_1d(point)
        numeric = values.dtype.kind in "fiu" and np.isfinite(values).all()
        if not numeric or values.shape != names.shape:
            raise SgdglmError(f"The point must be {len(names)} finite numbers: {listed(names)}.")
        gap = values - self.center.to_numpy()
        if self._whitener is None:
            squared = _conjugate_length(estimate, self._places, gap)
        else:
            squared = float(np.sum((self._whitener @ gap) ** 2))
        return _test(self._fitted, squared, len(gap)).pvalue >= self.alpha


def conf_region(fitted: Fitted, names: Any, alpha: float) -> Region:
    estimate, covariance = fitted.estimate, working_covariance(fitted.estimate)
    known = {name: position for position, name in enumerate(fitted.spec.names)}
    names = list(known if names is None else np.atleast_1d(names).tolist())
    for name in names:
        if name not in known:
            raise unknown("coefficient", name, known)
    if not names or len(set(names)) < len(names):
        raise SgdglmError("A region needs one coefficient or more, each named once.")
    places = _places(fitted, np.array([known[name] for name in names]))
    _check_clusters(fitted, len(names))
    whitener = None
    if len(names) <= _MOST_WHITENED:
        whitener = _whitener(covariance, picking(estimate.basis, places))
    center = pd.Series(estimate.basis.to_user(estimate.theta)[places], names)
    return Region(center, check_alpha(alpha), fitted, places, whitener)
