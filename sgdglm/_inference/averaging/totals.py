"""Weighted sums of means within groups, with their gradients in θ. They add up over chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from sgdglm._inference.averaging.gradients import GroupedGradient
from sgdglm._inference.averaging.scenarios import Scenario

# The columns of the `flags`. The first three follow the order of `Doubts`: some row was changed
# to one that the direction moves. The last says that some row is not separated.
SEPARATED, OUTSIDE_SPAN, ALIASED, ORDINARY = range(4)


@dataclass(frozen=True, eq=False)
class ScenarioSums:
    """A line for each scenario, within it for each group, and within that for each outcome."""

    weight: np.ndarray
    value: np.ndarray
    gradient: Any  # sparse
    flags: np.ndarray

    def __add__(self, other: "ScenarioSums") -> "ScenarioSums":
        sums = self.weight + other.weight, self.value + other.value, self.gradient + other.gradient
        return ScenarioSums(*sums, self.flags | other.flags)

    def __len__(self) -> int:
        return len(self.value)

    def take(self, lines: np.ndarray) -> "ScenarioSums":
        gradient = self.gradient[lines]
        return ScenarioSums(self.weight[lines], self.value[lines], gradient, self.flags[lines])

    def minus(self, other: "ScenarioSums") -> "ScenarioSums":
        """The differences. One is in doubt if either of its sides is."""
        flags = self.flags | other.flags
        flags[:, ORDINARY] = self.flags[:, ORDINARY] & other.flags[:, ORDINARY]
        return ScenarioSums(
            self.weight, self.value - other.value, self.gradient - other.gradient, flags
        )

    def over(self, divisors: np.ndarray) -> "ScenarioSums":
        gradient = sparse.csr_array(self.gradient.multiply(1 / divisors[:, None]))
        return replace(self, value=self.value / divisors, gradient=gradient)

    @property
    def separated(self) -> np.ndarray:
        """The lines that have no Wald interval.

        A separated row that is left as it is has a mean of 0 or 1, whatever the coefficients that
        run away. An average that includes it stands, unless all its rows are such.
        """
        return np.asarray(self.flags[:, SEPARATED] | ~self.flags[:, ORDINARY])


def stacked(parts: Sequence[ScenarioSums]) -> ScenarioSums:
    return ScenarioSums(
        np.concatenate([part.weight for part in parts]),
        np.concatenate([part.value for part in parts]),
        sparse.vstack([part.gradient for part in parts], format="csr"),
        np.vstack([part.flags for part in parts]),
    )


def flags_of(rows: Scenario) -> np.ndarray:
    """For each group."""
    flags = np.zeros((rows.count, 4), dtype=bool)
    flags[:, ORDINARY] = rows.by_group(rows.weights) > 0
    for k, (now, before) in enumerate(zip(rows.moves, (rows.observed or rows).moves, strict=True)):
        if now is not None and before is not None:
            flags[:, k] = rows.by_group(now.beyond() & now.beyond(before.by)) > 0
            if k == SEPARATED:
                flags[:, ORDINARY] = rows.by_group(~now.beyond()) > 0
    return flags


class Sum:
    """The running sum of some quantity of each row, which has a value for each outcome."""

    def __init__(self, rows: Scenario) -> None:
        self.rows, outcomes = rows, rows.means.outcomes
        self.value = np.zeros((rows.count, outcomes))
        self.gradient = GroupedGradient(rows.groups, rows.count, outcomes, len(rows.means.theta))

    def add(self, linear: Any, value: np.ndarray, slopes: np.ndarray) -> None:
        """`value` is (outcome, row), and its `slopes` in η are (outcome, predictor, row)."""
        at, weights = linear.block.rows, linear.block.weights
        for k, line in enumerate(value):
            self.value[:, k] += self.rows.by_group(line * weights, at)
        for j, (predictor, block) in enumerate(zip(linear.predictors, linear.blocks, strict=True)):
            self.gradient.add(block, slopes[:, j] * weights, predictor.places.start)

    def totals(self, flags: np.ndarray) -> ScenarioSums:
        """`flags` are by group."""
        weight, outcomes = self.rows.by_group(self.rows.weights), self.value.shape[1]
        gradient = self.gradient.matrix()
        return ScenarioSums(
            weight.repeat(outcomes), self.value.ravel(), gradient, flags.repeat(outcomes, axis=0)
        )


def mean_totals(rows: Scenario) -> ScenarioSums:
    """Of the rows' means."""
    total, means = Sum(rows), rows.means
    for linear in means.blocks(rows.coded):
        total.add(linear, *means.likelihood.means(means.eta(linear)))
    return total.totals(flags_of(rows))
