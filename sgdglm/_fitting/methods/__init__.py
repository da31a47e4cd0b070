"""The methods, from a problem to an estimate with its interval. Each is a file and a row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.methods import adagrad, averaged, natural, rate_over_n, svrg
from sgdglm._fitting.methods.task import Task
from sgdglm._fitting.options import Options


class Method(NamedTuple):
    """A way to fit, and all that the rest of the package may know of it."""

    fit: Callable[[Task], Estimate]
    certifies: bool  # it stops within `tol` of the MLE, and forms the information there
    by_row: bool  # it steps on single rows, in standardized coordinates, and so fits only a GLM
    has_intervals: bool  # False if it never gives any, so that their absence needs no warning
    rates: tuple[str, ...]  # the kinds of learning_rate that it takes


_ANY_RATE = ("number", "matrix", "selector")
METHODS = {
    "natural": Method(natural.fit, True, False, True, ()),
    "implicit": Method(rate_over_n.implicit, False, True, True, _ANY_RATE),
    "explicit": Method(rate_over_n.explicit, False, True, True, _ANY_RATE),
    "averaged": Method(averaged.fit, False, True, True, ("number",)),
    "adagrad": Method(adagrad.fit, False, True, False, ("number",)),
    "svrg": Method(svrg.fit, True, True, True, ("number",)),
}


def forms_matrix(options: Options) -> bool:
    """Whether the fit holds a p×p matrix."""
    rate = options.learning_rate
    named = isinstance(rate, str) and rate.startswith("min-variance")
    return METHODS[options.method].certifies or named or np.ndim(rate) == 2
