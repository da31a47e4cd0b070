"""Analysis of deviance, as R's drop1 and anova."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from sgdglm._errors import SgdglmError
from sgdglm._inference.handle import Handle
from sgdglm._inference.testing.refits import Refit, Refitter, check_likelihood, refitting
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted

# Deviances are right to about this many times the dispersion, so a smaller rise is no rise.
_SLACK = 0.01


def _table(
    df_resid: int | None, dispersion: float, df: Any, deviance: Any, gain: Any, index: pd.Index
) -> pd.DataFrame:
    """`gain` is the fall in deviance that `df` more coefficients buy.

    The tests are F if `df_resid` is given, and otherwise χ².
    """
    df, gain = np.asarray(df), np.asarray(gain, dtype=float) / dispersion
    testable = (np.abs(df) > 0) & (gain > -_SLACK)
    statistic = np.where(testable, np.maximum(gain, 0), np.nan)
    if df_resid is not None:
        statistic = statistic / np.abs(df)
        pvalue = fdtrc(np.abs(df), df_resid, statistic)
    else:
        pvalue = chdtrc(np.abs(df), statistic)
    columns = {"df": df, "deviance": deviance, "statistic": statistic, "pvalue": pvalue}
    return pd.DataFrame(columns, index)


def _df_resid(fitted: Fitted) -> int | None:
    is_scaled = fitted.family.estimates_dispersion and not fitted.model.is_marginal
    return fitted.estimate.df_resid if is_scaled else None


class _Term(NamedTuple):
    label: str
    column_indices: list[int]  # of its coefficients
    is_free: bool  # no interaction contains it


def _terms(fitted: Fitted) -> list[_Term]:
    """The formula's terms, and then those of a zero part. A smooth has a test of its own."""
    found = []
    for spec, prefix in zip(fitted.specs, ("", "zero_"), strict=False):
        crossed = [set(term) for term in spec.formula.terms if len(term) > 1]
        for term in spec.formula.terms[: len(spec.formula.terms) - len(spec.formula.smooths)]:
            label, free = prefix + ":".join(term), not any(set(term) < other for other in crossed)
            found.append(_Term(label, fitted.terms.get(label, []), free))
    return found


def _without(refitter: Refitter, terms: Sequence[_Term]) -> Refit:
    try:
        return refitter.without([k for term in terms for k in term.column_indices])
    except SgdglmError as error:
        raise SgdglmError(f"Can't fit the model without {terms[0].label!r}: {error}") from error


def _labels(terms: Sequence[_Term]) -> pd.Index:
    return pd.Index([term.label for term in terms], name="term")


def drop1(fitted: Fitted, handle: Handle) -> pd.DataFrame:
    """Each term that no interaction contains, dropped in turn."""
    check_likelihood(fitted, "drop1")
    estimate, terms = fitted.estimate, [term for term in _terms(fitted) if term.is_free]
    with refitting(fitted, handle) as refitter:
        full, found = refitter.full, [_without(refitter, [term]) for term in terms]
    rank, deviance, criterion = np.reshape(found, (-1, 3)).T
    # R's drop1 divides by the mean deviance, where its anova takes Pearson's dispersion.
    df_resid, df = _df_resid(fitted), full.rank - rank.astype(int)
    dispersion = 1.0 if df_resid is None else estimate.deviance / df_resid
    return _table(df_resid, dispersion, df, deviance, criterion - full.criterion, _labels(terms))


def sequential(fitted: Fitted, handle: Handle) -> pd.DataFrame:
    """Each term added to those before it."""
    check_likelihood(fitted, "anova")
    terms = _terms(fitted)
    with refitting(fitted, handle) as refitter:
        found = [*(_without(refitter, terms[t:]) for t in range(len(terms))), refitter.full]
    rank, deviance, criterion = map(np.array, zip(*found, strict=True))
    figures = np.diff(rank), deviance[1:], -np.diff(criterion)
    return _table(_df_resid(fitted), refitter.scale, *figures, _labels(terms))


def _keep_the_same_rows(first: Fitted, other: Fitted) -> bool:
    """Whether two fits that used equally many rows used the same ones.

    They did if one has all the other's factors that drop rows, since more can only drop more.
    """
    a, b = set(first.extras.rows_dropped), set(other.extras.rows_dropped)
    return a <= b or b <= a


def _check_comparable(first: Fitted, other: Fitted) -> None:
    a, b = first.estimate, other.estimate
    same_data = first.rows_checksum == other.rows_checksum
    if not (same_data and a.nobs == b.nobs and _keep_the_same_rows(first, other)):
        remedy = (
            "Drop the rows with missing values first, or make the smaller fit from the larger "
            "with update()."
        )
        if same_data and (first.extras.rows_dropped or other.extras.rows_dropped):
            remedy = "Absorbed factors drop rows: fit both on the rows that the larger one keeps."
        raise SgdglmError(
            f"The fits are on different rows, responses or weights ({a.nobs:,} and {b.nobs:,} "
            f"rows), so their deviances can't be compared. {remedy}"
        )
    if first.family != other.family:
        raise SgdglmError(
            f"The fits have different families ({first.family}; {other.family}), so their "
            "deviances can't be compared."
        )
    for what, value in first.model.conditioning(first).items():
        if other.model.conditioning(other).get(what) != value:
            raise SgdglmError(
                f"The fits have different {what}, so their likelihoods can't be compared."
            )
    other.require(limits.NESTED)


def _marginal_deviance(fitted: Fitted, rows: Callable[[], Handle]) -> float:
    """−2 × the log-likelihood, by ML."""
    if not fitted.model.is_restricted(fitted):
        return -2 * fitted.estimate.llf
    with refitting(fitted, rows()) as refitter:
        return refitter.full.criterion


def compare(fits: Sequence[Fitted], rows: Sequence[Callable[[], Handle]]) -> pd.DataFrame:
    """Each model against the one before it. That they are nested is the caller's to see to.

    `rows` are read only for a fit by REML, which is made again by ML.
    """
    for fitted in fits:
        check_likelihood(fitted, "anova")
        _check_comparable(fits[0], fitted)
    estimates = [fitted.estimate for fitted in fits]
    ranks = [(fitted.parameter_indices >= 0).sum() + fitted.estimate.absorbed for fitted in fits]
    largest, deviance = fits[int(np.argmax(ranks))], [e.deviance for e in estimates]
    loss, scale = deviance, (_df_resid(largest), largest.estimate.dispersion)
    if any(fitted.model.is_marginal for fitted in fits):
        loss = deviance = list(map(_marginal_deviance, fits, rows))
        ranks, scale = [e.parameters for e in estimates], (None, 1.0)
    elif (
        largest.estimate.shape_se is not None
    ):  # deviances under different shapes are on different scales
        loss, scale = [-2 * e.llf for e in estimates], (None, 1.0)
    df = np.diff(ranks, prepend=np.nan)
    labels = pd.Index([_title(fitted) for fitted in fits], name="model")
    return _table(*scale, df, deviance, -np.diff(loss, prepend=np.nan) * np.sign(df), labels)


def _title(fitted: Fitted) -> str:
    formula = fitted.spec.formula
    return formula.text if formula.zero is None else f"{formula.text}; zero {formula.zero.text}"
