"""Joint Wald tests, linear combinations of coefficients, and confidence regions."""

from dataclasses import dataclass, field
from itertools import compress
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
from sgdglm._inference.estimability import non_estimable
from sgdglm._inference.testing import mahalanobis
from sgdglm._inference.testing.hypotheses import combinations, is_text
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


def _test(fitted: Fitted, squared: float, df: int, own: np.ndarray | None = None) -> WaldTest:
    """`own` are the df of each constraint's t, if they differ. The test takes the least."""
    uncertainty = fitted.estimate.uncertainty
    if uncertainty.distribution != STUDENT:
        return WaldTest(squared, float(chdtrc(df, squared)), df, None)
    statistic, denominator = squared / df, uncertainty.df
    if own is not None and np.isfinite(own).any():
        denominator = max(round(np.nanmin(own)), 1)
    return WaldTest(statistic, float(fdtrc(df, denominator, statistic)), df, denominator)


def _refuse(fitted: Fitted, columns: np.ndarray, fault: str) -> None:
    if len(columns):
        others = "other coefficients" + ", or use drop1()" * (fault == "separated")
        raise SgdglmError(
            f"There is no estimate of {listed(fitted.names[k] for k in columns)}, which is "
            f"{fault}. Name only the {others}."
        )


def _on_theta(fitted: Fitted, matrix: np.ndarray) -> np.ndarray:
    """Rows on the coefficients, as columns on θ. An aliased coefficient counts as zero."""
    known = fitted.parameter_indices >= 0
    working = np.zeros((fitted.estimate.rank, len(matrix)))
    working[fitted.parameter_indices[known]] = matrix[:, known].T
    return np.asarray(fitted.estimate.basis.pull_back(working))


def _not_estimable(
    fitted: Fitted, matrix: np.ndarray, is_text: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Which combinations separation leaves undetermined, and which ones aliasing does.

    Text that names one estimated coefficient means that entry of `params`, as a summary shows it.
    """
    separated, aliased = (
        np.zeros(len(matrix), dtype=bool) if direction is None else direction.changes(matrix)
        for direction in non_estimable(fitted)
    )
    if is_text:
        estimated = np.count_nonzero(matrix[:, fitted.parameter_indices >= 0], axis=1)
        aliased &= (np.count_nonzero(matrix, axis=1) > 1) | (estimated == 0)
    return separated, aliased


def _refuse_cancelling(fitted: Fitted, columns: np.ndarray) -> None:
    if len(lost := np.intersect1d(columns, fitted.estimate.uncertainty.cancelling).astype(int)):
        raise SgdglmError(
            f"The scores cancel for {listed(fitted.names[k] for k in lost)}, so there is no "
            "robust error to test by. Name only the other coefficients."
        )


def _check_rank(fitted: Fitted, count: int) -> None:
    uncertainty = fitted.estimate.uncertainty
    if uncertainty.max_rank is not None and count > uncertainty.max_rank:
        raise SgdglmError(
            f"These errors allow a joint test of at most {uncertainty.max_rank:,} constraints; got "
            f"{count:,}. {uncertainty.reason}"
        )


def _joint(fitted: Fitted, columns: np.ndarray) -> tuple[np.ndarray, mahalanobis.Quadratic]:
    """Those coefficients' estimates, and the function that gives a gap's Wald statistic."""
    estimate, indices = fitted.estimate, fitted.parameter_indices[columns]
    _refuse(fitted, columns[indices < 0], "aliased")
    _refuse(fitted, columns[np.isin(columns, estimate.separated)], "separated")
    _refuse_cancelling(fitted, columns)
    _check_rank(fitted, len(indices))
    covariance = estimate.uncertainty.covariance
    may_be_singular = estimate.uncertainty.max_rank is not None
    length = mahalanobis.of_coefficients(covariance, estimate.basis, indices, form=may_be_singular)
    return estimate.basis.to_user(estimate.theta)[indices], length


def _named_columns(fitted: Fitted, text: Any) -> list[int] | None:
    """The column indices of the coefficient or the term that the text names, or else None.

    `b:a` is the term `a:b`. A column that has only one term of its own, such as factor(year) or
    ns(age, 3), names that term.
    """
    if not isinstance(text, str):
        return None
    if (text := text.strip()) in fitted.names:
        return [fitted.names.index(text)]
    for spelt in (str.strip, lambda label: sorted("".join(label.split()).split(":"))):
        for label, columns in fitted.terms.items():
            if spelt(label) == spelt(text):
                return columns
    variables = fitted.spec.formula.variables
    own = [k for k in fitted.terms if k in variables and set(columns_of(variables[k])) == {text}]
    return fitted.terms[own[0]] if len(own) == 1 else None


def _whole_terms(fitted: Fitted, hypothesis: Any) -> np.ndarray | None:
    """The coefficients' column indices, if the hypothesis is a list of names with some terms."""
    texts = list(hypothesis) if isinstance(hypothesis, list | tuple) else [hypothesis]
    if isinstance(hypothesis, str) and _named_columns(fitted, hypothesis) is None:
        texts = _split(hypothesis)
    found = [_named_columns(fitted, text) for text in texts]
    if not found or None in found or all(text.strip() in fitted.names for text in texts):
        return None
    columns = np.unique(np.concatenate([each for each in found if each]))
    # As in drop1, a term's aliased coefficients don't count.
    estimated = columns[fitted.parameter_indices[columns] >= 0]
    return estimated if len(estimated) else columns


def _refuse_terms(fitted: Fitted, given: Any) -> None:
    """Say what to write, where text has a term, or a misspelt one, in place of a coefficient."""
    if not isinstance(given, str):
        return
    text = given.partition("=")[0].strip()
    if text not in fitted.names and (columns := _named_columns(fitted, text)):
        raise SgdglmError(
            f"{text!r} is a term, whose coefficients are "
            f"{listed(fitted.names[k] for k in columns)}. Name those, or test them all with "
            f"wald_test({text!r})."
        )
    if given.isidentifier() and given not in fitted.names:
        raise unknown("coefficient or term", given, [*fitted.terms, *fitted.names])


def _split(text: str) -> list[str]:
    """Split the text at the commas that are outside brackets."""
    depth = np.cumsum([(c in "([") - (c in ")]") for c in text])
    cuts = [k for k, c in enumerate(text) if c == "," and depth[k] == 0]
    return [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def wald_test(fitted: Fitted, hypothesis: Any) -> WaldTest:
    estimate, covariance = fitted.estimate, working_covariance(fitted.estimate)
    if (columns := _whole_terms(fitted, hypothesis)) is not None:
        (gap, length), each = _joint(fitted, columns), fitted.model.df(fitted, None)
        own = None if each is None else each[columns]
    else:
        _refuse_terms(fitted, hypothesis)
        labels, matrix, values = combinations(hypothesis, fitted.names)
        separated, aliased = _not_estimable(fitted, matrix, is_text(hypothesis))
        involved = np.flatnonzero(matrix[aliased].any(axis=0))
        _refuse(fitted, involved[fitted.parameter_indices[involved] < 0], "aliased")
        involved = np.flatnonzero(matrix[separated].any(axis=0))
        _refuse(fitted, np.intersect1d(involved, estimate.separated).astype(int), "separated")
        _refuse_cancelling(fitted, np.flatnonzero(matrix.any(axis=0)))
        _check_rank(fitted, len(values))
        if aliased.any():
            withheld.warn_of_aliased_as_zero(f"test of {listed(compress(labels, aliased))}")
        contrasts = _on_theta(fitted, matrix)
        gap = estimate.theta @ contrasts - values
        length = mahalanobis.of_contrasts(covariance, contrasts)
        own = fitted.model.df(fitted, contrasts)
    withheld.warn_of_edge(fitted)
    with np.errstate(over="ignore"):
        return _test(fitted, length(gap), len(gap), own)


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
    value = estimate.theta @ contrasts - values
    separated, aliased = _not_estimable(fitted, matrix, is_text(texts))
    if aliased.any():
        value[aliased] = found[aliased] = np.nan
        withheld.warn_of_aliasing(listed(names[aliased]))
    if (separated := separated & ~aliased).any():
        found[separated] = np.nan
        withheld.warn_of_separation(listed(names[separated]))
    lost = np.isin(np.arange(len(fitted.names)), estimate.uncertainty.cancelling)
    if (cancelling := matrix[:, lost].any(axis=1) & ~np.isnan(found)).any():
        found[cancelling] = np.nan
        withheld.warn_of_cancelling(listed(names[cancelling]))
    if (negative := withheld.is_negative(fitted, found)).any():
        withheld.warn_of_negative(listed(names[negative]))
    withheld.warn_of_edge(fitted)
    se = withheld.standard_errors(fitted, found)
    table = tested(
        estimate.uncertainty, value, se, alpha, labels, fitted.model.df(fitted, contrasts)
    )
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
    known = {name: k for k, name in enumerate(fitted.names)}
    names = list(known) if names is None else list(names) if _is_list(names) else [names]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown("coefficient", name, known)
    if not names or len(set(names)) < len(names):
        raise SgdglmError("A region needs one coefficient or more, each named once.")
    center, length = _joint(fitted, np.array([known[name] for name in names]))
    withheld.warn_of_edge(fitted)
    return Region(pd.Series(center, names), check_alpha(alpha), fitted, length)
