"""The families that take a parameter. The others are given by name."""

import sys
from numbers import Real

from sgdglm._errors import SgdglmError
from sgdglm._family import Family, make_family, tweedie_family

__all__ = ["negative_binomial", "tweedie"]


def negative_binomial(theta: float | None = None, *, link: str | None = None) -> Family:
    """Counts with variance μ + μ²/theta.

    Args:
        theta: The shape. Without it, it is estimated, as by `MASS::glm.nb`.
        link: The link; log by default.
    """
    if theta is not None and not (isinstance(theta, Real) and 0 < theta <= sys.float_info.max):
        raise SgdglmError(f"theta must be a positive number; got {theta!r}.")
    return make_family("negative_binomial", link, theta)


def tweedie(power: float | None = None, *, link: str | None = None) -> Family:
    """A response with variance φ·μ^power. Between 1 and 2 it allows exact zeros.

    Args:
        power: The exponent of the variance function: 0, or 1 or more. Without it, it is
            estimated by maximum likelihood, between 1.01 and 1.99.
        link: The link; log by default.
    """
    return tweedie_family(power, link)
