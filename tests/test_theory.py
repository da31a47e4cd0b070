import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from sgdglm import SgdglmError, theory

J = np.array([[2.0, 0.5], [0.5, 1.0]])
V = np.array([[1.0, -0.3], [-0.3, 3.0]])  # it does not commute with J


def test_the_commuting_case_is_eq_3():
    expected = 4 * np.linalg.solve(4 * J - np.eye(2), J)
    np.testing.assert_allclose(theory.asymptotic_covariance(J, J, 2.0), expected)


def test_the_covariance_is_the_limit_of_the_exact_recursion():
    rate, covariance, steps = np.array([[1.0, 0.2], [0.2, 2.0]]), np.zeros((2, 2)), 20_000
    for n in range(10, steps + 1):
        shrink = np.eye(2) - rate @ J / n
        covariance = shrink @ covariance @ shrink.T + rate @ V @ rate.T / n**2
    limit = theory.asymptotic_covariance(J, V, rate)
    np.testing.assert_allclose(steps * covariance, limit, rtol=2e-3)


def test_the_optimal_rates_minimize_the_trace():
    def trace(rate):
        return np.trace(theory.asymptotic_covariance(J, V, rate))

    searched = minimize_scalar(trace, bounds=(0.64, 10), options={"xatol": 1e-9}).x
    assert theory.optimal_rate(J, V) == pytest.approx(searched, rel=1e-6)
    best = theory.optimal_matrix_rate(J)
    assert theory.efficiency(J, V, best) == pytest.approx(1)
    assert theory.efficiency(J, V, searched) == pytest.approx(trace(best) / trace(searched))
    assert all(trace(best + 0.01 * change) > trace(best) for change in (J, -J, V, -V))


def test_the_minibatch_factor_is_that_of_every_subset():
    x = np.array([1.0, 4.0, 5.0, 9.0])
    means = [(x[i] + x[j]) / 2 for i in range(4) for j in range(i)]
    assert theory.minibatch_factor(2, 4) == pytest.approx(np.var(means) / np.var(x))


def test_the_overcoverage_bound_runs_from_zero_to_the_slides_figures():
    assert theory.overcoverage_bound(1) == pytest.approx(0, abs=1e-12)
    assert theory.overcoverage_bound(np.inf) == pytest.approx(0.044, abs=5e-4)
    assert theory.overcoverage_bound(np.inf, 0.1) == pytest.approx(0.08, abs=5e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.asymptotic_covariance(J, V, 0.1), "too small"),
        (lambda: theory.asymptotic_covariance(J, np.eye(3), 2), "2×2"),
        (lambda: theory.optimal_rate(-J, V), "positive definite"),
        (lambda: theory.minibatch_factor(5, 4), "from 1 to"),
        (lambda: theory.overcoverage_bound(0.5), "at least 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(SgdglmError, match=message):
        call()
