"""Joint Wald tests, linear combinations of coefficients, and confidence regions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy.special import chdtrc, fdtrc

from sgdglm._algebra.covariance import variances
from sgdglm._design.formula.binding import columns_of
from sgdglm._errors import SgdglmError, listed, unknown
from sgdglm._fitting.checks import flag
from sgdglm._fitting.estimate import STUDENT
from sgdglm._inference import withheld
from sgdglm._inference.coefficients import exponentiated, tested, working_covariance
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.estimability import is_separated
from sgdglm._inference.testing import mahalanobis
from sgdglm._inference.testing.hypotheses import combinations, constraints
from sgdglm._models.fitted import Fitted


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


def _refuse(fitted: Fitted, positions: np.ndarray, fault: str) -> None:
    if len(positions):
        others = "other coefficients" + ", or use drop1()" * (fault == "separated")
        raise SgdglmError(
            f"There is no estimate of {listed(fitted.names[k] for k in positions)}, which is "
            f"{fault}. Name only the {others}."
        )


def _on_theta(fitted: Fitted, matrix: np.ndarray) -> np.ndarray:
    """Rows on the coefficients, as columns on θ. None may involve an aliased coefficient."""
    known = fitted.parameter_indices >= 0
    _refuse(fitted, np.flatnonzero(matrix.any(axis=0) & ~known), "aliased")
    working = np.zeros((fitted.estimate.rank, len(matrix)))
    working[fitted.parameter_indices[known]] = matrix[:, known].T
    return np.asarray(fitted.estimate.basis.pull_back(working))


def _runs_away(fitted: Fitted, matrix: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """For each row. Separated coefficients may still have a finite sum or difference."""
    return is_separated(fitted, contrasts) & matrix[:, fitted.estimate.separated].any(axis=1)


def _check_clusters(fitted: Fitted, count: int) -> None:
    """The clusters' gradients add up to zero, so their covariance has rank G − 1 at most."""
    most = fitted.estimate.uncertainty.df
    if fitted.options.clustered and most is not None and count > most:
        raise SgdglmError(
            f"{most + 1:,} clusters allow a joint test of at most {most:,} constraints; got "
            f"{count:,}."
        )


def _joint(fitted: Fitted, positions: np.ndarray) -> tuple[np.ndarray, mahalanobis.Quadratic]:
    """Those coefficients' estimates, and the squared length of a gap from them."""
    estimate, places = fitted.estimate, fitted.parameter_indices[positions]
    _refuse(fitted, positions[places < 0], "aliased")
    _refuse(fitted, positions[np.isin(positions, estimate.separated)], "separated")
    _check_clusters(fitted, len(places))
    covariance, clustered = estimate.uncertainty.covariance, fitted.options.clustered
    length = mahalanobis.of_coefficients(covariance, estimate.basis, places, form=clustered)
    return estimate.basis.to_user(estimate.theta)[places], length


def _term_positions(fitted: Fitted, text: Any) -> list[int] | None:
    """The coefficients that the text names: one, or a whole term's; None if it names neither.

    `b:a` is the term `a:b`. A column that has only one term of its own, such as factor(year) or
    ns(age, 3), names that term.
    """
    if not isinstance(text, str):
        return None
    if (text := text.strip()) in fitted.names:
        return [fitted.names.index(text)]
    for spelt in (str.strip, lambda label: sorted("".join(label.split()).split(":"))):
        for label, positions in fitted.terms.items():
            if spelt(label) == spelt(text):
                return positions
    variables = fitted.spec.formula.variables
    own = [k for k in fitted.terms if k in variables and set(columns_of(variables[k])) == {text}]
    return fitted.terms[own[0]] if len(own) == 1 else None


def _whole_terms(fitted: Fitted, hypothesis: Any) -> np.ndarray | None:
    """The positions of the coefficients, if the hypothesis only lists names and some are terms."""
    texts = list(hypothesis) if isinstance(hypothesis, list | tuple) else [hypothesis]
    if isinstance(hypothesis, str) and _term_positions(fitted, hypothesis) is None:
        texts = _split(hypothesis)
    found = [_term_positions(fitted, text) for text in texts]
    if not found or None in found or all(text.strip() in fitted.names for text in texts):
        return None
    positions = np.unique(np.concatenate([each for each in found if each]))
    estimated = positions[
        fitted.parameter_indices[positions] >= 0
    ]  # as in drop1, the aliased don't count
    return estimated if len(estimated) else positions


def _refuse_terms(fitted: Fitted, given: Any) -> None:
    """Say what to write, where text has a term, or a misspelt one, in place of a coefficient."""
    if not isinstance(given, str):
        return
    text = given.partition("=")[0].strip()
    if text not in fitted.names and (positions := _term_positions(fitted, text)):
        raise SgdglmError(
            f"{text!r} is a term, whose coefficients are "
            f"{listed(fitted.names[k] for k in positions)}. Name those, or test them all with "
            f"wald_test({text!r})."
        )
    if given.isidentifier() and given not in fitted.names:
        raise unknown("coefficient or term", given, [*fitted.terms, *fitted.names])


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    depth = np.cumsum([(c in "([") - (c in ")]") for c in text])
    cuts = [k for k, c in enumerate(text) if c == "," and depth[k] == 0]
    return [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def wald_test(fitted: Fitted, hypothesis: Any) -> WaldTest:
    estimate, covariance = fitted.estimate, working_covariance(fitted.estimate)
    if (positions := _whole_terms(fitted, hypothesis)) is not None:
        gap, length = _joint(fitted, positions)
    else:
        _refuse_terms(fitted, hypothesis)
        matrix, values = constraints(hypothesis, fitted.names)
        contrasts = _on_theta(fitted, matrix)
        involved = np.flatnonzero(matrix[_runs_away(fitted, matrix, contrasts)].any(axis=0))
        _refuse(fitted, np.intersect1d(involved, estimate.separated).astype(int), "separated")
        _check_clusters(fitted, len(values))
        gap = estimate.theta @ contrasts - values
        length = mahalanobis.of_contrasts(covariance, contrasts)
    withheld.warn_of_edge(fitted)
    with np.errstate(over="ignore"):
        return _test(fitted, length(gap), len(gap))


def contrast(
    fitted: Fitted, given: Any, *, exponentiate: bool = False, alpha: float = 0.05
) -> pd.DataFrame:
    """A row of `tidy` for each linear combination. A dict gives each one its label."""
    estimate, covariance = fitted.estimate, working_covariance(fitted.estimate)
    exponentiate, alpha = flag("exponentiate", exponentiate), check_alpha(alpha)
    texts = list(given.values()) if isinstance(given, dict) else given
    _refuse_terms(fitted, texts)
    labels, matrix, values = combinations(texts, fitted.names)
    if isinstance(given, dict):
        if len(given) != len(labels) or not all(isinstance(text, str) for text in texts):
            raise SgdglmError(
                'A dict needs one combination for each label, as in {"both": "a + b"}.'
            )
        labels = list(given)
    if not matrix.any():
        raise SgdglmError(f"There is no coefficient in {listed(labels)}.")
    contrasts, names = _on_theta(fitted, matrix), np.array(labels, dtype=object)
    found = variances(covariance, contrasts)
    if (separated := _runs_away(fitted, matrix, contrasts)).any():
        found[separated] = np.nan
        withheld.warn_of_separation(listed(names[separated]))
    if (negative := withheld.is_negative(fitted, found)).any():
        withheld.warn_of_negative(listed(names[negative]))
    withheld.warn_of_edge(fitted)
    value, se = estimate.theta @ contrasts - values, withheld.root(fitted, found)
    table = tested(estimate.uncertainty, value, se, alpha, labels)
    return (exponentiated(table) if exponentiate else table).reset_index(names="term")


@dataclass(frozen=True, eq=False)
class Region:
    """The ellipsoid around `center` of the points that a Wald test at `alpha` does not reject."""

    center: pd.Series
    alpha: float
    _fitted: Fitted = field(repr=False)
    _length: mahalanobis.Quadratic = field(repr=False)

    def contains(self, point: Any) -> bool:
        """`point` has a value for each coefficient: by name, or in the order of `center`."""
        names = self.center.index
        if isinstance(point, pd.Series | dict):
            if absent := [name for name in names if name not in point]:
                raise SgdglmError(f"The point has no value for {listed(absent)}.")
            point = [point[name] for name in names]
        try:
            values = np.atleast_1d(point)
        except ValueError:  # it is ragged
            values = np.empty(0)
        numeric = values.dtype.kind in "fiu" and np.isfinite(values).all()
        if not numeric or values.shape != names.shape:
            raise SgdglmError(f"The point must be {len(names)} finite numbers: {listed(names)}.")
        gap = values - self.center.to_numpy()
        size = float(np.abs(gap).max()) or 1.0  # so that a far-off point can't overflow a solve
        squared = self._length(gap / size) * size * size
        return _test(self._fitted, squared, len(gap)).pvalue >= self.alpha


def _is_list(names: Any) -> bool:
    return is_list_like(names) and getattr(names, "ndim", 1) == 1


def conf_region(fitted: Fitted, names: Any, alpha: float) -> Region:
    working_covariance(fitted.estimate)
    known = {name: position for position, name in enumerate(fitted.names)}
    names = list(known) if names is None else list(names) if _is_list(names) else [names]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown("coefficient", name, known)
    if not names or len(set(names)) < len(names):
        raise SgdglmError("A region needs one coefficient or more, each named once.")
    center, length = _joint(fitted, np.array([known[name] for name in names]))
    withheld.warn_of_edge(fitted)
    return Region(pd.Series(center, names), check_alpha(alpha), fitted, length)
