"""The methods, from a problem to an estimate with its interval. Each is a file and a row."""

from collections.abc import Callable
from typing import NamedTuple

from sgdglm._fitting.methods import adagrad, averaged, natural, rate_over_n, svrg
from sgdglm._fitting.methods.task import Outcome, Task


class Method(NamedTuple):
    fit: Callable[[Task], Outcome]
    converges: bool  # it stops within `tol` of the MLE, and forms F⁻¹ there
    rates: tuple[str, ...]  # the kinds of learning_rate that it takes


_ANY_RATE = ("number", "matrix", "selector")
METHODS = {
    "natural": Method(natural.fit, True, ()),
    "implicit": Method(rate_over_n.fit, False, _ANY_RATE),
    "explicit": Method(rate_over_n.fit, False, _ANY_RATE),
    "averaged": Method(averaged.fit, False, ("number",)),
    "adagrad": Method(adagrad.fit, False, ("number",)),
    "svrg": Method(svrg.fit, True, ("number",)),
}
