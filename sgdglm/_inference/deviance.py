"""Analysis of deviance, as R's drop1 and anova."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.fitted import Fitted
from sgdglm._inference.handle import Handle
from sgdglm._inference.refits import Refitter, check_likelihood, refitting

# Deviances are right to about this many times the dispersion, so a smaller rise is no rise.
_SLACK = 0.01


def _table(
    largest: Estimate, dispersion: float, df: Any, deviance: Any, gain: Any, index: pd.Index
) -> pd.DataFrame:
    """`gain` is the fall in deviance that `df` more coefficients buy."""
    df, gain = np.asarray(df), np.asarray(gain, dtype=float) / dispersion
    testable = (np.abs(df) > 0) & (gain > -_SLACK)
    statistic = np.where(testable, np.maximum(gain, 0), np.nan)
    if largest.family.estimates_dispersion:
        statistic = statistic / np.abs(df)
        pvalue = fdtrc(np.abs(df), largest.df_resid, statistic)
    else:
        pvalue = chdtrc(np.abs(df), statistic)
    columns = {"df": df, "deviance": deviance, "statistic": statistic, "pvalue": pvalue}
    return pd.DataFrame(columns, index)


def _without(refitter: Refitter, terms: range) -> tuple[int, float]:
    """The rank and deviance of the model without those terms."""
    spec = refitter.fitted.spec
    try:
        found = refitter.without({c.position for c in spec.columns if c.term in terms})
    except SgdglmError as error:
        name = ":".join(spec.model.terms[terms[0]])
        raise SgdglmError(f"Can't fit the model without {name!r}: {error}") from error
    return found.rank, found.deviance


def _labels(terms: Sequence[tuple[str, ...]]) -> pd.Index:
    return pd.Index([":".join(term) for term in terms], name="term")


def drop1(fitted: Fitted, handle: Handle) -> pd.DataFrame:
    """Each term that no interaction contains, dropped in turn."""
    check_likelihood(fitted, "drop1")
    full, terms = fitted.estimate, fitted.spec.model.terms
    crossed = [set(term) for term in terms if len(term) > 1]
    free = [t for t, term in enumerate(terms) if not any(set(term) < other for other in crossed)]
    with refitting(fitted, handle) as refitter:
        found = [_without(refitter, range(t, t + 1)) for t in free]
    rank, deviance = np.reshape(found, (-1, 2)).T
    # R's drop1 divides by the mean deviance, where its anova takes Pearson's dispersion.
    dispersion = full.deviance / full.df_resid if full.family.estimates_dispersion else 1.0
    df, labels = full.rank - rank.astype(int), _labels([terms[t] for t in free])
    return _table(full, dispersion, df, deviance, deviance - full.deviance, labels)


def sequential(fitted: Fitted, handle: Handle) -> pd.DataFrame:
    """Each term added to those before it."""
    check_likelihood(fitted, "anova")
    full, terms = fitted.estimate, fitted.spec.model.terms
    with refitting(fitted, handle) as refitter:
        found = [_without(refitter, range(t, len(terms))) for t in range(len(terms))]
    rank, deviance = map(np.array, zip(*found, (full.rank, full.deviance), strict=True))
    gain = -np.diff(deviance)
    return _table(full, full.dispersion, np.diff(rank), deviance[1:], gain, _labels(terms))


def _check_comparable(first: Fitted, other: Fitted) -> None:
    a, b = first.estimate, other.estimate
    if a.nobs != b.nobs or first.rows_checksum != other.rows_checksum:
        raise SgdglmError(
            f"The fits are on different rows, responses or weights ({a.nobs:,} and {b.nobs:,} "
            "rows), so their deviances can't be compared. Drop the rows with missing values "
            "first, or make the smaller fit from the larger with update()."
        )
    if first.family != other.family:
        raise SgdglmError(
            f"The fits have different families ({first.family}; {other.family}), so their "
            "deviances can't be compared."
        )


def compare(fits: Sequence[Fitted]) -> pd.DataFrame:
    """Each model against the one before it. That they are nested is the caller's to see to."""
    for fitted in fits:
        _check_comparable(fits[0], fitted)
        check_likelihood(fitted, "anova")
    estimates = [fitted.estimate for fitted in fits]
    largest = max(estimates, key=lambda estimate: estimate.rank)
    # Deviances under different thetas are on different scales; likelihoods are not.
    loss = [e.deviance if e.shape_se is None else -2 * e.llf for e in estimates]
    df = np.diff([e.rank for e in estimates], prepend=np.nan)
    gain = -np.diff(loss, prepend=np.nan) * np.sign(df)
    labels = pd.Index([fitted.spec.model.formula for fitted in fits], name="model")
    return _table(largest, largest.dispersion, df, [e.deviance for e in estimates], gain, labels)
