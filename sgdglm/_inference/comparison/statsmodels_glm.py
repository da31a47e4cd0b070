"""statsmodels' fit of a GLM, for comparison only. Absorbed factors go to it as dummies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._algebra.null_space import dependent_columns
from sgdglm._design.matrix.block import Block
from sgdglm._family import KINDS, Family
from sgdglm._fitting.variances.cluster_sums import ClusterScores
from sgdglm._fitting.variances.scores import Scores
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


@dataclass(frozen=True, eq=False)
class DummyScores(Scores):
    """For a fit with dummies. `influence` is each row's on the terms' coefficients."""

    data: Arrays
    influence: np.ndarray

    @property
    def bread(self) -> CurvatureMatrix:
        return CurvatureMatrix.dense(np.eye(self.influence.shape[1]))

    def outer(self, power: int = 0) -> CurvatureMatrix:
        each = self.influence / self.data.frequencies[:, None]
        return CurvatureMatrix.dense(self.influence.T @ each)

    def by_cluster(self, way: int, codes: int) -> Iterator[ClusterScores]:
        clusters = self.data.clusters[:, way]
        totals = np.array([np.bincount(clusters, column, codes) for column in self.influence.T])
        yield ClusterScores.of_dense(totals.T, len(np.unique(clusters)))

    def clustered_rank(self, ways: int) -> int:
        clusters, absorbed = self.data.clusters.T[:ways], self.data.absorbed.T
        apart = [codes for codes in absorbed if not any(_is_nested(codes, c) for c in clusters)]
        return self.influence.shape[1] + (_dummies(apart).shape[1] if apart else 1)
