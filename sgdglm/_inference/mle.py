"""statsmodels' MLE on the same design, for comparison only."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import Dense, Unknown
from sgdglm._design.block import Block
from sgdglm._errors import SgdglmError
from sgdglm._family import KINDS, Family
from sgdglm._fitting.estimate import NORMAL, STUDENT, Uncertainty
from sgdglm._fitting.fitted import Fitted
from sgdglm._fitting.robust import with_sandwich
from sgdglm._inference import coefficients
from sgdglm._inference.handle import Handle
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._sources.source import Source, add_fields

# Unasked, the comparison runs up to a few seconds' work and a few hundred megabytes.
_AUTO_WORK, _AUTO_VALUES = 2e9, 1e7
# statsmodels holds about ten copies of the design, so past this many values it won't fit in memory.
_MOST_VALUES = 2e8
# statsmodels has failed if it stops further than this from the maximum, in standard errors.
_FAILED = 0.05


@dataclass(frozen=True, eq=False)
class Mle:
    """By position in the formula. Where statsmodels failed, they are NaN and `failure` says how."""

    estimate: np.ndarray
    se: np.ndarray
    df: int | None
    failure: str | None = None


def is_quick(fitted: Fitted) -> bool:
    n, p = fitted.estimate.nobs, fitted.estimate.rank
    return n * p * p <= _AUTO_WORK and n * p <= _AUTO_VALUES


def too_large(fitted: Fitted) -> str | None:
    n, p = fitted.estimate.nobs, fitted.estimate.rank
    if n * p <= _MOST_VALUES:
        return None
    return (
        f"The data don't fit in memory for statsmodels: the design is {n:,} x {p:,}, past the "
        f"limit of {_MOST_VALUES:,.0f} values."
    )


def _block_arrays(block: Block) -> tuple[list, ...]:
    offset = np.zeros(len(block.rows)) if block.offset is None else block.offset
    return [block.matrix().T.copy()], [block.y], [block.weights], [offset]


def _statsmodels_family(family: Family) -> Any:
    from statsmodels.genmod import families

    shape: dict[str, dict] = {
        "negative_binomial": {"alpha": 1 / family.codes[2]},
        "tweedie": {"var_power": family.shape},
    }
    link = getattr(families.links, family.link_function.statsmodels)()
    kind = getattr(families, KINDS[family.name].statsmodels)
    return kind(link=link, check_link=False, **shape.get(family.name, {}))


def _statsmodels_fit(source: Source, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """θ and its covariance. It gets arrays, since its formulas differ from R's."""
    from statsmodels.genmod.generalized_linear_model import GLM

    parts = source.reduce(_block_arrays, combine=add_fields, expanded=True)
    x, y, weights, offset = map(np.concatenate, parts)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # its score is checked instead
        model = GLM(y, x, _statsmodels_family(family), offset=offset, var_weights=weights)
        result = model.fit(scale="X2" if family.estimates_dispersion else 1.0)
        return result.params, result.cov_params()


def _distance(at: Sums, dispersion: float) -> float:
    if not np.isfinite(at.loss + at.weight):
        return np.inf
    gap = np.linalg.lstsq(at.information.matrix(), at.gradient, rcond=None)[0]
    return float(np.sqrt(abs(at.gradient @ gap) / dispersion)) if dispersion > 0 else 0.0


def fit_mle(fitted: Fitted, handle: Handle) -> Mle:
    if reason := too_large(fitted):
        raise SgdglmError(reason)
    estimate, family = fitted.estimate, fitted.estimate.family
    nothing = np.full(len(fitted.spec.names), np.nan)
    with handle.open(fitted) as rows:
        source = fitted.working(rows.source)
        try:
            theta, covariance = _statsmodels_fit(source, family)
        except (ValueError, ZeroDivisionError, np.linalg.LinAlgError) as error:
            return Mle(nothing, nothing, None, f"statsmodels failed to fit this model: {error}")
        objective = fitted.objective(rows.source)
        at = objective.sums(theta, Detail.INFORMATION)
        if (distance := _distance(at, estimate.dispersion)) > _FAILED:
            where = (
                f"{distance:.3g} standard errors from the maximum"
                if distance < np.inf
                else "outside the link's domain"
            )
            return Mle(
                nothing, nothing, None, f"statsmodels failed to find the MLE: it stopped {where}."
            )
        df = estimate.df_resid if family.estimates_dispersion else None
        uncertainty = Uncertainty(Dense(covariance), "", NORMAL if df is None else STUDENT, df)
        theirs = replace(estimate, theta=theta, uncertainty=uncertainty, information=at.information)
        if fitted.options.is_robust:
            theirs = with_sandwich(theirs, objective, fitted.options, rows)
    found = coefficients.table(replace(fitted, estimate=theirs))
    found.iloc[estimate.separated] = np.nan
    return Mle(found["estimate"].to_numpy(), found["se"].to_numpy(), theirs.uncertainty.df)


def comparison(fitted: Fitted, mle: Mle, alpha: float = 0.05) -> pd.DataFrame:
    table = coefficients.table(fitted, alpha)[["estimate", "se", "lower", "upper"]]
    distribution = Uncertainty(Unknown(0), "", NORMAL if mle.df is None else STUDENT, mle.df)
    half = coefficients.critical_value(distribution, alpha) * mle.se
    return table.assign(
        mle_estimate=mle.estimate,
        mle_se=mle.se,
        mle_lower=mle.estimate - half,
        mle_upper=mle.estimate + half,
        difference_in_se=(table["estimate"] - mle.estimate) / mle.se,
        width_ratio=(table["upper"] - table["lower"]) / (2 * half),
    )
