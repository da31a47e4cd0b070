"""statsmodels' fit of a GLM, for comparison only."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._family import KINDS, Family
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models.fitted import Fitted
from sgdglm._models.peer import Peer, checked_scores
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
        return cls(*map(np.concatenate, parts))


def _block_arrays(block: Block) -> tuple[list, ...]:
    coded, rows = block.coded, block.rows
    offset = np.zeros(len(rows)) if block.offset is None else block.offset
    codes = (
        np.empty((len(rows), 0), dtype=np.int32) if lines is None else lines[:, rows].T
        for lines in (coded.absorbed, coded.clusters)
    )
    arrays = block.matrix().T.copy(), block.y, block.weights, block.frequencies, offset, *codes
    return tuple([array] for array in arrays)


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

    warnings.simplefilter("ignore")  # again, since its import puts filters in front of the caller's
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


def _fit(fitted: Fitted, source: Source) -> Scores:
    found = statsmodels_glm(Arrays.of(fitted.working(source)), fitted.estimate.family)
    return checked_scores(fitted.estimate, fitted.objective(source), *found)


PEER = Peer(_fit)
