"""A simulated cohort, and its partial likelihood worked out from the definition."""

import numpy as np
import pandas as pd


def cohort(n, seed=0):
    """With late entry, tied times and three sites."""
    rng = np.random.default_rng(seed)
    x, arm, site = rng.standard_normal(n), rng.choice(list("abc"), n), rng.integers(3, size=n)
    start = rng.integers(6, size=n) * 1.0
    wait = rng.exponential(20 / np.exp(0.5 * x - 0.6 * (arm == "b") + 0.3 * site))
    leaves = rng.uniform(5, 60, n)
    columns = {"start": start, "stop": start + np.ceil(np.minimum(wait, leaves))}
    columns |= {"died": (wait < leaves) * 1, "x": x, "arm": arm, "site": site}
    return pd.DataFrame(columns).assign(w=rng.integers(1, 4, n), family=rng.integers(60, size=n))


def plain_partial_likelihood(data, x):
    """Minus Efron's, as a function of the coefficients."""
    start, stop, died, site, w = data[["start", "stop", "died", "site", "w"]].to_numpy().T

    def loss(beta):
        eta, total = x @ beta, 0.0
        risk = w * np.exp(eta)
        for own, time in set(zip(site[died == 1], stop[died == 1], strict=True)):
            at_risk = (site == own) & (start < time) & (time <= stop)
            events = at_risk & (stop == time) & (died == 1)
            left = risk[at_risk].sum() - np.arange(events.sum()) * risk[events].mean()
            total += w[events].mean() * np.log(left).sum() - w[events] @ eta[events]
        return total

    return loss


def newton_distance(loss, beta, h=1e-4):
    """The distance to the least loss in standard errors, and those errors, by differences."""

    def gradient(at):
        return np.array([loss(at + step) - loss(at - step) for step in steps]) / (2 * h)

    steps = h * np.eye(len(beta))
    hessian = np.array([gradient(beta + step) - gradient(beta - step) for step in steps]) / (2 * h)
    inverse = np.linalg.inv(hessian)
    return np.sqrt(gradient(beta) @ inverse @ gradient(beta)), np.sqrt(inverse.diagonal())
