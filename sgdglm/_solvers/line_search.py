"""How far to go along a step: backtracking by Armijo's rule, and going further where that gains."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

# A step must win this share of the fall in loss that its slope promises.
_SUFFICIENT_FALL = 1e-4
# Lengths are halved down to this one. A step that is still too long is far too long, so from here
# on they are cut to a sixteenth.
MUCH_SHORTER = 2.0**-6


class Trial(NamedTuple):
    length: float
    loss: float


def line_search(
    loss_at: Callable[[float], float], loss: float, slope: float, rounding: float, shortest: float
) -> Trial | None:
    """The first length from 1 down at which the loss has fallen enough, if there is one.

    `loss` and `slope` are those at length 0. `loss_at` gives NaN or infinity where θ is not valid.
    """
    length, promised = 1.0, _SUFFICIENT_FALL * min(slope, 0)
    while length >= shortest:
        if (found := loss_at(length)) <= loss + length * promised + rounding:
            return Trial(length, found)
        length /= 2 if length > MUCH_SHORTER else 16
    return None


def extended(
    loss_at: Callable[[float], float],
    best: Trial,
    lengths: Iterable[float],
    rounding: float = 0.0,
    floor: float = -float("inf"),
) -> Trial:
    """Try those lengths in turn, while each gains and the loss is above `floor`."""
    for length in lengths:
        if not (found := loss_at(length)) < best.loss - rounding:
            break
        best = Trial(length, found)
        if found <= floor:
            break
    return best
