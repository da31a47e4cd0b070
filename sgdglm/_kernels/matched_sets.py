"""The exact conditional likelihood of matched sets, given each set's number of events.

Let a set's rows be independent events with chances expit(η + α). Given that d of them occur, their
distribution is the conditional one, whatever α is. With an α that makes d a likely total, the
recursion over the total's distribution holds only probabilities, and can't overflow.

The information is the covariance of Σ yx. A forward and a backward recursion give it as XᵀC + CᵀX,
where row i of C is E[yᵢ·Σⱼ₌₁ⁱ⁻¹ yⱼxⱼ] + E[yᵢ]·(xᵢ − E[Σ yx])/2. That takes m·d·p operations for m
rows, where the usual recursion (Gail, Lubin and Rubinstein, 1981) takes m·d·p².
"""

import math

import numpy as np

from sgdglm._kernels.jit import kernel, piece


@piece
def _one_event(eta: np.ndarray, y: np.ndarray, chance: np.ndarray) -> float:
    top, total, own = eta[0], 0.0, 0.0
    for i in range(len(eta)):
        top = max(top, eta[i])
    for i in range(len(eta)):
        chance[i] = math.exp(eta[i] - top)
        total += chance[i]
        own += y[i] * (eta[i] - top)
    for i in range(len(eta)):
        chance[i] /= total
    return math.log(total) - own


@piece
def _intercept(eta: np.ndarray, events: int) -> float:
    """An α at which the expected number of events is within a half of theirs, by bisection."""
    low, high, odds = np.inf, -np.inf, math.log(events / (len(eta) - events))
    for i in range(len(eta)):
        low, high = min(low, odds - eta[i]), max(high, odds - eta[i])
    for _ in range(200):
        alpha, expected = (low + high) / 2, 0.0
        for i in range(len(eta)):
            expected += 1 / (1 + math.exp(-eta[i] - alpha))
        if abs(expected - events) < 0.5:
            break
        low, high = (alpha, high) if expected < events else (low, alpha)
    return alpha


@piece
def _several_events(
    eta: np.ndarray, y: np.ndarray, d: int, x: np.ndarray, chance: np.ndarray, c: np.ndarray
) -> float:
    m, p, alpha, loss = len(eta), c.shape[1], _intercept(eta, d), 0.0
    yes, no = np.empty(m), np.empty(m)
    later = np.zeros((m + 1, d + 1))  # the chance of k events in the rows from i on
    later[m, 0] = 1.0
    for i in range(m - 1, -1, -1):
        odds = eta[i] + alpha
        yes[i], no[i] = 1 / (1 + math.exp(-odds)), 1 / (1 + math.exp(odds))
        loss += max(odds, 0.0) + math.log1p(math.exp(-abs(odds))) - y[i] * odds
        later[i, 0] = no[i] * later[i + 1, 0]
        for k in range(1, d + 1):
            later[i, k] = no[i] * later[i + 1, k] + yes[i] * later[i + 1, k - 1]
    # The chance of k events in the rows before i, and that times the mean of their Σ yx.
    earlier, moments = np.zeros(d), np.zeros((d, p))
    earlier[0] = 1.0
    for i in range(m):
        chance[i] = 0.0
        for k in range(min(i + 1, d - 1), max(d - m + i - 1, -1), -1):
            rest = yes[i] * later[i + 1, d - 1 - k] / later[0, d]
            chance[i] += rest * earlier[k]
            fewer, step = max(k - 1, 0), yes[i] * (k > 0)
            for j in range(p):
                c[i, j] += rest * moments[k, j]
                more = moments[fewer, j] + earlier[fewer] * x[i, j]
                moments[k, j] = no[i] * moments[k, j] + step * more
            earlier[k] = no[i] * earlier[k] + step * earlier[fewer]
    return loss + math.log(later[0, d])


@kernel
def conditional(
    starts: np.ndarray,
    eta: np.ndarray,
    y: np.ndarray,
    x: np.ndarray,
    chance: np.ndarray,
    c: np.ndarray,
) -> float:
    """Minus the log-likelihood of the sets that begin at `starts`. It fills in E[y], and C.

    `c` comes as zeros, with no columns if the information isn't wanted.
    """
    loss, p = 0.0, c.shape[1]
    mean = np.empty(p)
    for s in range(len(starts) - 1):
        a, b, events = starts[s], starts[s + 1], 0
        for i in range(a, b):
            events += int(y[i])
        if events == 1:
            loss += _one_event(eta[a:b], y[a:b], chance[a:b])
        else:
            loss += _several_events(eta[a:b], y[a:b], events, x[a:b], chance[a:b], c[a:b])
        for j in range(p):
            mean[j] = 0.0
        for i in range(a, b):
            for j in range(p):
                mean[j] += chance[i] * x[i, j]
        for i in range(a, b):
            for j in range(p):
                c[i, j] += chance[i] * (x[i, j] - mean[j]) / 2
    return loss
