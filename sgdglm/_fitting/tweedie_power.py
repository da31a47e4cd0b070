"""Tweedie's dispersion and power, by maximum likelihood at given means.

The density is a series, so its derivatives in those two are taken by differences.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._family import Family
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.likelihoods.tweedie import Tweedie
from sgdglm._objectives.objective import Detail
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source

# An estimated power stays in this range. At its ends the family is all but Poisson, or gamma.
POWERS = 1.01, 1.99
# The largest steps in log φ and in the power, and the spacing of their differences.
_STEP, _SPACING = np.array([2.0, 0.2]), np.array([1e-3, 2e-4])
# Newton's method stops when the log-likelihood has less than this left to gain.
_GAIN, _MOST_STEPS = 1e-3, 100

# From points (log φ, power), one a line, to the log-likelihood at each.
Heights = Callable[[np.ndarray], np.ndarray]


def _derivatives(heights: Heights, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The height, its gradient and minus its Hessian, for a point of one or two coordinates."""
    h = _SPACING[: len(point)]
    ways = np.vstack([np.diag(h), h]) if len(h) == 2 else h[None]
    found = heights(point + np.vstack([0 * h, ways, -ways]))
    ahead, behind = found[1:].reshape(2, -1)
    falls = 2 * found[0] - ahead - behind
    bend = np.diag(falls[: len(h)])
    if len(h) == 2:
        bend[0, 1] = bend[1, 0] = (falls[2] - falls[0] - falls[1]) / 2
    return found[0], (ahead - behind)[: len(h)] / (2 * h), bend / np.outer(h, h)


def _summit(heights: Heights, point: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The highest point, the height there, and minus the Hessian."""
    best, height, bend, step = point, -np.inf, np.eye(len(point)), 0 * point
    for _ in range(_MOST_STEPS):
        found, slope, curvature = _derivatives(heights, best + step)
        if not (found > height and np.isfinite(curvature).all()):
            if np.abs(step).max() < 1e-9:
                break
            step = step / 3
            continue
        best, height, bend = best + step, found, curvature
        sizes, axes = np.linalg.eigh(bend)
        step = axes @ (slope @ axes / np.maximum(np.abs(sizes), 1e-12))
        if len(step) == 2 and not POWERS[0] <= best[1] + step[1] <= POWERS[1]:
            step[1] = np.clip(best[1] + step[1], *POWERS) - best[1]
            step[0] = (slope[0] - bend[0, 1] * step[1]) / max(abs(bend[0, 0]), 1e-12)
        if abs(gain := slope @ step - step @ bend @ step / 2) < _GAIN:
            return best + step, height + gain, bend
        step = step / max(1, np.abs(step / _STEP[: len(step)]).max())
    return best, height, bend


def _sum(block: Block, mu: np.ndarray, rows: np.ndarray | slice, point: np.ndarray) -> float:
    repeats = block.frequencies[rows]
    law = Tweedie(mu[rows], np.exp(point[0]) * repeats / block.weights[rows], point[1])
    return float(repeats @ law.logpdf(block.y[rows]))


def _block_saturated(power: float, points: np.ndarray, block: Block) -> np.ndarray:
    return np.array([_sum(block, block.y, block.y > 0, np.append(x, power)) for x in points])


def tweedie_dispersion(
    source: Source, power: float, deviance: float, nobs: int
) -> tuple[float, float]:
    """The best φ, and the log-likelihood there. The means matter only through the deviance."""
    if deviance <= 0:
        return 0.0, np.inf

    def heights(points: np.ndarray) -> np.ndarray:
        saturated = source.reduce(partial(_block_saturated, power, points))
        return saturated - deviance / 2 * np.exp(-points[:, 0])

    point, height, _ = _summit(heights, np.log([deviance / nobs]))
    return float(np.exp(point[0])), float(height)


def _block_heights(
    family: Family, coefficients: np.ndarray, points: np.ndarray, block: Block
) -> np.ndarray:
    mu = family.means(block.eta(coefficients)).mu
    return np.array([_sum(block, mu, slice(None), point) for point in points])


def estimate_power(objective: Glm, theta: np.ndarray, progress: Progress) -> tuple[float, float]:
    """The power and its standard error, starting from the objective's own power."""
    source, family = objective.source, objective.family

    def heights(points: np.ndarray) -> np.ndarray:
        progress.report("estimating the power")
        return source.reduce(partial(_block_heights, family, objective.to_block(theta), points))

    deviance = max(2 * objective.sums(theta, Detail.LOSS).loss, np.finfo(float).tiny)
    point = np.array([np.log(deviance / source.count), family.codes[2]])
    point, _, bend = _summit(heights, point)
    information = bend[1, 1] - bend[0, 1] ** 2 / bend[0, 0]
    power = float(np.clip(point[1], *POWERS))
    return power, float(information**-0.5) if information > 0 else np.inf
