"""statsmodels' fit of a GLM, for comparison only. Absorbed factors go to it as dummies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._algebra.null_space import dependent_columns
from sgdglm._design.matrix.block import Block
from sgdglm._family import KINDS, Family
from sgdglm._fitting.estimate import Uncertainty
from sgdglm._fitting.variances import sandwich
from sgdglm._models.fitted import Fitted
from sgdglm._sources.source import Source, add_fields


class Arrays(NamedTuple):
    """All the rows. `absorbed` and `clusters` have a column of codes for each factor."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    frequencies: np.ndarray
    offset: np.ndarray
    absorbed: np.ndarray
    clusters: np.ndarray

    @classmethod
    def of(cls, source: Source) -> "Arrays":
        parts = source.reduce(_block_arrays, combine=add_fields, expanded=True)
        data = cls(*map(np.concatenate, parts))
        if data.absorbed.size == 0:
            return data
        return data._replace(x=np.hstack([data.x, _dummies(data.absorbed.T)]))


def _block_arrays(block: Block) -> tuple[list, ...]:
    coded, rows = block.coded, block.rows
    offset = np.zeros(len(rows)) if block.offset is None else block.offset
    codes = (
        np.empty((len(rows), 0), dtype=np.int32) if lines is None else lines[:, rows].T
        for lines in (coded.absorbed, coded.clusters)
    )
    arrays = block.matrix().T.copy(), block.y, block.weights, block.frequencies, offset, *codes
    return tuple([array] for array in arrays)


def _dummies(factors: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """A column for each level that occurs, less those that the others span."""
    dummies = 1.0 * np.hstack([codes[:, None] == np.unique(codes) for codes in factors])
    gram = dummies.T @ dummies
    return np.delete(dummies, dependent_columns(gram, np.arange(len(gram)), gram.diagonal())[0], 1)


def _statsmodels_family(family: Family) -> Any:
    from statsmodels.genmod import families

    shape: dict[str, dict] = {
        "negative_binomial": {"alpha": 1 / family.codes[2]},
        "tweedie": {"var_power": family.shape},
    }
    link = getattr(families.links, family.link_function.statsmodels)()
    kind = getattr(families, KINDS[family.name].statsmodels)
    return kind(link=link, check_link=False, **shape.get(family.name, {}))


def statsmodels_glm(data: Arrays, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their covariance. It gets arrays, since its formulas differ from R's."""
    from statsmodels.genmod.generalized_linear_model import GLM

    repeats = data.frequencies if data.frequencies.max() > 1 else None
    model = GLM(
        data.y,
        data.x,
        _statsmodels_family(family),
        offset=data.offset,
        freq_weights=repeats,
        var_weights=data.weights / data.frequencies,
    )
    result = model.fit(scale="X2" if family.estimates_dispersion else 1.0)
    return result.params, result.cov_params()


def _is_nested(codes: np.ndarray, clusters: np.ndarray) -> bool:
    return np.unique([codes, clusters], axis=1).shape[1] == len(np.unique(codes))


def absorbed_sandwich(
    fitted: Fitted, data: Arrays, influence: np.ndarray, plain: Uncertainty
) -> Uncertainty:
    """The fit's kind of robust errors, from each row's influence on the terms' coefficients."""
    estimate, options, p = fitted.estimate, fitted.options, influence.shape[1]
    kind = "HC1" if options.cov_type == "HC1" else "HC0"
    if not options.clustered:
        multiple = estimate.nobs / estimate.df_resid if kind == "HC1" else 1.0
        meat = influence.T @ (influence / data.frequencies[:, None])
        return Uncertainty(Dense(meat, multiple), "", plain.distribution, plain.df)

    def outer(way: int, _: int) -> np.ndarray:
        totals = np.array([np.bincount(data.clusters[:, way], column) for column in influence.T])
        return totals @ totals.T

    ways = data.clusters.T[: len(fitted.spec.formula.clusters)]
    apart = [codes for codes in data.absorbed.T if not any(_is_nested(codes, c) for c in ways)]
    rank = p + (_dummies(apart).shape[1] if apart else 1)
    counts, unit = (
        [len(np.unique(codes)) for codes in data.clusters.T],
        CurvatureMatrix.dense(np.eye(p)),
    )
    found = sandwich.whole_sandwich(outer, unit, counts)
    return sandwich.clustered(found, fitted.spec, counts, kind, estimate.nobs, rank)[0]
