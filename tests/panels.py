"""Simulated panels, and answers for them that owe nothing to the absorbed solver."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import expit


def panel(seed=0, n=500, levels=(40, 12, 4)):
    """Unbalanced, with single rows, and with a response for each kind of family."""
    rng = np.random.default_rng(seed)
    codes = [(count * rng.random(n) ** 2).astype(int) for count in levels]
    codes[0][:3] = levels[0] + np.arange(3)
    effects = sum(0.3 * rng.normal(size=code.max() + 1)[code] for code in codes)
    x, z, hours = rng.normal(size=n) + effects, rng.uniform(-1, 1, n), rng.uniform(0.5, 2, n)
    eta = 0.4 * x - 0.3 * z + effects
    wins = rng.binomial(5, expit(eta))
    return pd.DataFrame(
        dict(zip("abcd", codes, strict=False))
        | {"x": x, "z": z, "hours": hours, "kind": rng.choice(["u", "v", "w"], n)}
        | {"w": rng.uniform(0.5, 2, n), "times": rng.integers(1, 4, n)}
        | {"region": rng.integers(35, size=n), "wins": wins, "losses": 5 - wins}
        | {"real": eta + rng.normal(size=n), "event": rng.random(n) < expit(eta)}
        | {"count": rng.poisson(hours * np.exp(eta)), "cost": rng.gamma(8, np.exp(eta / 3) / 8)}
        | {"visits": rng.poisson(rng.gamma(1.5, 2 * np.exp(eta)))}
    )


def kept_rows(data, factors, response=None, ends=()):
    """Without the levels that have one row, or whose response is always one of `ends`."""
    while True:
        lost = np.zeros(len(data), dtype=bool)
        for factor in factors:
            lost |= data.groupby(factor)[factor].transform("size") == 1
            for end in ends:
                lost |= (data[response] == end).groupby(data[factor]).transform("all")
        if not lost.any():
            return data
        data = data[~lost]


def chain(firms, seed=0):
    """Each firm is linked to the next by one worker, and x drifts along the chain."""
    rng = np.random.default_rng(seed)
    stayers = np.repeat(np.arange(2 * firms), 3)
    movers = np.repeat(np.arange(firms - 1), 2)
    firm = np.r_[stayers // 2, movers + np.tile([0, 1], firms - 1)]
    drift = np.cumsum(rng.normal(size=firms))[firm]
    x = rng.normal(size=len(firm)) + drift
    y = 0.5 * x + 5 * np.sin(firm / 40) + rng.normal(size=len(firm))
    return pd.DataFrame({"a": np.r_[stayers, 2 * firms + movers], "b": firm, "x": x, "y": y})


def by_elimination(data, y, x, poisson=False):
    """The slope and its error in y ~ x | a + b, by Newton's method with a sparse factorization."""
    rows, y, x = np.arange(len(data)), data[y].to_numpy(float), data[x].to_numpy()
    a, b = (sparse.csr_array((np.ones(len(y)), (rows, pd.factorize(data[f])[0]))) for f in "ab")
    dummies = sparse.hstack([a, b[:, 1:]], format="csr")
    eta = np.log(y + 0.5) if poisson else y
    for _ in range(15 if poisson else 1):
        mu, weight = (np.exp(eta),) * 2 if poisson else (eta, np.ones(len(y)))
        both = np.column_stack([x, eta + (y - mu) / weight])
        solver = splu((dummies.T @ dummies.multiply(weight[:, None])).tocsc())
        x_left, z_left = (both - dummies @ solver.solve(dummies.T @ (both * weight[:, None]))).T
        information = weight @ x_left**2
        slope = weight @ (x_left * z_left) / information
        eta = both[:, 1] - (z_left - slope * x_left)
    dispersion = 1 if poisson else np.sum((y - eta) ** 2) / (len(y) - dummies.shape[1] - 1)
    return slope, np.sqrt(dispersion / information)
