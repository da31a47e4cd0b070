"""Weighted sums of means within groups, with their gradients in θ. They add up over chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from sgdglm._inference.averaging.gradients import GroupedGradient
from sgdglm._inference.averaging.scenarios import Scenario
from sgdglm._inference.estimability import CANCELLED
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.predictors import Linear

# The columns of `Totals.flags`. The first two say that the scenario changed some row into one that
# the direction of separation moves, or that the null vector does. The last says that some row is
# not separated.
FLAGS = SEPARATED, ALIASED, ORDINARY = range(3)


@dataclass(frozen=True, eq=False)
class Totals:
    """A line for each scenario, within it for each group, and within that for each outcome."""

    weight: np.ndarray
    value: np.ndarray
    gradient: sparse.csr_array
    null_slope: np.ndarray  # the value's derivative along the null vector of aliasing
    flags: np.ndarray

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.weight + other.weight,
            self.value + other.value,
            self.gradient + other.gradient,
            self.null_slope + other.null_slope,
            self.flags | other.flags,
        )

    def __len__(self) -> int:
        return len(self.value)

    def take(self, lines: np.ndarray) -> "Totals":
        parts = self.weight, self.value, self.gradient, self.null_slope, self.flags
        return Totals(*(part[lines] for part in parts))

    def minus(self, other: "Totals") -> "Totals":
        """The differences. One is estimable if the null vector changes both of its sides alike."""
        null_slope, flags = self.null_slope - other.null_slope, self.flags | other.flags
        size = np.abs(self.null_slope) + np.abs(other.null_slope)
        cancelled = np.abs(null_slope) < CANCELLED * size
        flags[cancelled, ALIASED], null_slope[cancelled] = False, 0
        flags[:, ORDINARY] = self.flags[:, ORDINARY] & other.flags[:, ORDINARY]
        value, gradient = self.value - other.value, self.gradient - other.gradient
        return Totals(self.weight, value, gradient, null_slope, flags)

    def over(self, divisors: np.ndarray) -> "Totals":
        gradient = sparse.csr_array(self.gradient.multiply(1 / divisors[:, None]))
        value, null_slope = self.value / divisors, self.null_slope / divisors
        return replace(self, value=value, gradient=gradient, null_slope=null_slope)

    def against_first(self, settings: int) -> tuple["Totals", "Totals"]:
        """The lines of each later setting, and beside each the same line of the first setting."""
        stride = len(self) // settings
        lines = np.arange(stride, len(self))
        return self.take(lines), self.take(lines % stride)

    @property
    def separated(self) -> np.ndarray:
        """The lines that have no Wald interval.

        A separated row that is left as it is has a mean of 0 or 1, however large the separated
        coefficients grow. So an average that includes it stands, unless all its rows are such.
        """
        return np.asarray(self.flags[:, SEPARATED] | ~self.flags[:, ORDINARY])


def stacked(parts: Sequence[Totals]) -> Totals:
    return Totals(
        np.concatenate([part.weight for part in parts]),
        np.concatenate([part.value for part in parts]),
        sparse.vstack([part.gradient for part in parts], format="csr"),
        np.concatenate([part.null_slope for part in parts]),
        np.vstack([part.flags for part in parts]),
    )


class RunningTotals:
    """The totals of some quantity of each row, which has a value for each outcome, block by block.

    `flags` are by group. They start with what the rows say of separation.
    """

    def __init__(self, rows: Scenario, outcomes: int | None = None) -> None:
        self.rows, outcomes = rows, outcomes or rows.means.outcomes
        self.value, self.null_slope = np.zeros((2, rows.count, outcomes))
        self.gradient = GroupedGradient(rows.groups, rows.count, outcomes, len(rows.means.theta))
        self.flags = np.zeros((rows.count, len(FLAGS)), dtype=bool)
        self.in_eta = np.zeros(rows.chunk.size if rows.means.in_extras else 0)  # by row
        now, before = rows.moves[SEPARATED], rows.own_moves[SEPARATED]
        if now is None or before is None:
            self.flag(ORDINARY, rows.weights)
        else:
            self.flag(SEPARATED, now.beyond() & now.beyond(before.by))
            self.flag(ORDINARY, ~now.beyond())

    def flag(self, flag: int, marked: np.ndarray, rows: np.ndarray | slice = slice(None)) -> None:
        """Raise a flag for each group in which one of those rows is `marked` above zero."""
        self.flags[:, flag] |= self.rows.by_group(marked, rows) > 0

    def add(self, linear: Linear, value: np.ndarray, slopes: Jacobian) -> None:
        """`value` is (outcome, row), and `slopes` are its derivatives in η."""
        block = linear.block
        self.value += self.rows.by_group(value * block.weights, block.rows).T
        self.gradient.add(linear, slopes.scaled(block.weights))
        if self.rows.means.in_extras:
            self.in_eta[block.rows] = slopes.times(block.weights[None])[0]

    def _whole_gradient(self) -> sparse.csr_array:
        """In θ, and then in the extras if those are wanted."""
        rows, indices = self.rows, self.rows.extra_indices
        if indices is None:
            return self.gradient.matrix()
        shape = rows.count, rows.means.extras.size
        values = np.tile(self.in_eta, len(indices))
        if rows.groups is None:
            extras = sparse.csr_array(np.bincount(indices.ravel(), values, shape[1])[None])
        else:
            lines = np.tile(rows.groups, len(indices))
            extras = sparse.csr_array((values, (lines, indices.ravel())), shape)
        return sparse.hstack([self.gradient.matrix(), extras], format="csr")

    def finished(self) -> Totals:
        weight, outcomes = self.rows.by_group(self.rows.weights), self.value.shape[1]
        sums = self.value.ravel(), self._whole_gradient(), self.null_slope.ravel()
        return Totals(weight.repeat(outcomes), *sums, self.flags.repeat(outcomes, axis=0))


def mean_totals(rows: Scenario) -> Totals:
    """The totals of the rows' means."""
    totals, means, null_moves = RunningTotals(rows), rows.means, rows.null_moves
    for linear in means.blocks(rows.coded):
        at, (value, slopes) = linear.block.rows, means.at(means.eta(linear))
        totals.add(linear, value, slopes)
        if null_moves is not None:
            change = slopes.times(null_moves[:, at]) * linear.block.weights
            totals.null_slope += rows.by_group(change, at).T
            totals.flag(ALIASED, np.abs(null_moves[:, at]).sum(axis=0), at)
    return totals.finished()
