"""The simulated data of the two papers."""

import numpy as np
import pandas as pd
from scipy.special import expit

FORMULA = "y ~ . - 1"


def slides_coefficients(p):
    i = np.arange(1, p + 1)
    return 2 * (-1.0) ** i * np.exp(-0.7 * i)


def as_frame(columns, theta, family, rng):
    """Columns x1, x2, … from the rows of `columns`, which are not copied, and a response y."""
    eta = theta @ columns
    noise = rng.random(len(eta)) if family == "binomial" else rng.standard_normal(len(eta))
    y = (noise < expit(eta)).astype(float) if family == "binomial" else eta + noise
    frame = pd.DataFrame(columns.T, columns=[f"x{j + 1}" for j in range(len(theta))], copy=False)
    frame["y"] = y
    return frame


def slides_data(n, p, family, seed):
    """X ~ N(0, I) and no intercept, as in the tables of Chee, Kim and Toulis."""
    rng = np.random.Generator(np.random.SFC64(seed))
    return as_frame(rng.standard_normal((p, n)), slides_coefficients(p), family, rng)
