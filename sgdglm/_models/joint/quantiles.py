"""Quantiles of a two-part model's new response."""

import numpy as np
from scipy.special import ndtr

from sgdglm._algebra.covariance import Covariance
from sgdglm._models.glm.quantiles import whole_quantile
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._objectives.predictors import Linear

# Gauss and Hermite's rule of three points, for the mean over a standard normal.
_NODES, _NODE_WEIGHTS = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6
_LARGEST_COUNT = 2.0**52  # past it, floats are not every whole number


def two_part_quantiles(
    likelihood: Likelihood, linear: Linear, eta: np.ndarray, covariance: Covariance, z: float
) -> np.ndarray:
    """The quantiles at Φ(−z) and Φ(z) of counts whose distribution has a zero part.

    That distribution is averaged over the error in η that moves the mean, at three points.
    """
    mu, slopes = likelihood.means(eta)
    along = np.einsum("iab,bi->ai", linear.covariances(covariance), slopes[0])
    se = np.sqrt(np.maximum((along * slopes[0]).sum(axis=0), 0))
    error = np.divide(along, se, out=np.zeros(eta.shape), where=se > 0)

    def cdf(y: np.ndarray) -> np.ndarray:
        at = [likelihood.cdf(eta + node * error, y, linear.block)[1] for node in _NODES]
        return np.asarray(_NODE_WEIGHTS @ at)

    high = np.ceil(mu[0] + 1)
    while (short := (cdf(high) < ndtr(z)) & (high < _LARGEST_COUNT)).any():
        high[short] *= 2
    return np.array([whole_quantile(cdf, float(ndtr(side)), high) for side in (-z, z)])
