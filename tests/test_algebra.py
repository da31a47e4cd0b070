"""Each kind of curvature and covariance acts as the full matrix that it stands for."""

import numpy as np
import pytest

from sgdglm._algebra.covariance import Dense, Factored, Unknown
from sgdglm._algebra.curvature import CurvatureMatrix, Inverse, sandwich
from sgdglm._algebra.null_space import NullSpace

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(200, 3)), np.eye(12)[np.arange(200) % 12]])


def gram(x, weight=1.0, dense=3):
    full = (x.T * weight) @ x
    return CurvatureMatrix(full[:, :dense].copy(), full.diagonal()[dense:].copy()), full


def kinds():
    (bread, full), (meat, outer) = gram(X), gram(X, np.arange(200.0))
    inverse = np.linalg.inv(full)
    yield Inverse(bread).times(2), 2 * inverse
    yield Inverse(CurvatureMatrix.dense(full)), inverse
    yield Dense(inverse).times(3), 3 * inverse
    yield Factored.number(0.5, 15), np.eye(15) / 2
    yield sandwich(bread, meat), inverse @ outer @ inverse
    yield sandwich(bread, CurvatureMatrix.dense(outer)), inverse @ outer @ inverse
    yield Unknown(15), np.full((15, 15), np.nan)


@pytest.mark.parametrize(("covariance", "full"), list(kinds()))
def test_a_covariance(covariance, full):
    rows, columns = np.array([0, 7, 7, 14]), np.array([9, 7, 2, 14])
    scale, center = np.linspace(1, 3, 15), np.linspace(0, 2, 15)
    change = np.diag(1 / scale) - np.outer(np.eye(15)[0], center / scale)
    for found, expected in [
        (covariance.matrix(), full),
        (covariance.diagonal(), full.diagonal()),
        (covariance @ X[0], full @ X[0]),
        (covariance @ X.T, full @ X.T),
        (covariance.entries(rows, columns), full[rows, columns]),
        (covariance.part(rows, columns), full[np.ix_(rows, columns)]),
        (covariance.explicit().mapped(scale, center).matrix(), change @ full @ change.T),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_large_factors_sandwich_stays_factored():
    assert isinstance(sandwich(gram(X)[0], gram(X, 2.0)[0]), Factored)


@pytest.mark.parametrize("dense", [3, 15])
def test_a_curvature(dense):
    curvature, full = gram(X, dense=dense)
    np.testing.assert_allclose((curvature + curvature) @ X.T, 2 * full @ X.T)
    np.testing.assert_allclose(full @ curvature.factor().solve(X[0]), X[0], atol=1e-12)
    assert curvature.times(-1).factor() is None


def test_the_null_space_has_empty_levels_and_dependent_columns():
    x = X[np.arange(200) % 12 > 1]
    x[:, 0] = x[:, 3:].sum(axis=1) + x[:, 1]
    free = NullSpace.of(gram(x)[0])
    v = free.nearest(np.arange(1.0, 16))
    assert free.dimension == 15 - np.linalg.matrix_rank(x) == 3
    np.testing.assert_allclose(x @ v, 0, atol=1e-9)
    assert np.flatnonzero(np.abs(v) < 1e-9).tolist() == [2]
