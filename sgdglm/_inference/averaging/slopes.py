"""Totals of the slope of the mean in a numeric column, by the chain rule.

The design is linear in each variable. So its derivative is, for each variable that reads the
column, the design's own columns that hold the variable, with its derivative in its place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.expressions.values import numbers
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block, gathered
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._inference.averaging.derivatives import derivative
from sgdglm._inference.averaging.gradients import GroupedGradient, on_theta
from sgdglm._inference.averaging.scenarios import Scenario
from sgdglm._inference.averaging.totals import ScenarioSums, Sum, flags_of
from sgdglm._inference.estimability import Direction
from sgdglm._inference.predicting.means import MeanFunction
from sgdglm._objectives.predictors import Predictor

# The step in η of a central difference of the mean's slopes, which leaves them ten digits.
_STEP = 1e-5
_MOVED = "(moved)"  # the name of a column that stands for part of an expression


class _Part(NamedTuple):
    """The columns of one predictor that hold one variable, on the user's scale."""

    variable: str
    predictor: int
    layout: Layout
    places: np.ndarray  # in θ
    coefficients: np.ndarray

    def block(self, derived: dict[str, CodedRows], rows: np.ndarray) -> Block:
        basis = Basis.identity(self.layout.size, self.layout.dense)
        return gathered(derived[self.variable], self.layout, basis, rows)


@dataclass(frozen=True, eq=False)
class Slope:
    """A slope in `source`, which is a column or a number made from one, through some variables."""

    name: str
    source: Node
    spans: dict[str, range]  # each variable's numeric columns in the coded rows
    parts: list[_Part]
    non_estimable: list[
        list[_Part]
    ]  # with each undetermined direction in place of the coefficients

    @classmethod
    def of(cls, means: MeanFunction, name: str, source: Node, variables: Sequence[str]) -> "Slope":
        spans, start = {}, 0
        for key, variable in means.spec.variables.items():
            if key in variables:
                spans[key] = range(start, start + len(variable.labels))
            start += len(variable.labels)
        non_estimable = [
            _parts(d.predictors, d.on_columns, spans) if d else [] for d in means.non_estimable
        ]
        parts = _parts(means.predictors, means.basis.to_user(means.theta), spans)
        return cls(name, source, spans, parts, non_estimable)


def _parts(
    predictors: Sequence[Predictor], beta: np.ndarray, spans: dict[str, range]
) -> list[_Part]:
    parts = []
    for j, (_, layout, _, places, _) in enumerate(predictors):
        for variable, span in spans.items():
            holding = {
                column.column_index: places.start + k
                for k, column in enumerate(layout.columns)
                if any(number in span for number in column.numeric)
            }
            if holding:
                own = layout.select(holding)
                at = np.array([holding[position] for position in own.column_indices])
                parts.append(_Part(variable, j, own, at, beta[at]))
    return parts


def is_same(first: Node, second: Node) -> bool:
    return first.text.replace(" ", "") == second.text.replace(" ", "")


def _replaced(node: Node, source: Node) -> Node:
    if node.kind != "keyword" and is_same(node, source):
        return Node("column", _MOVED, (), node.text)
    return node._replace(args=tuple(_replaced(part, source) for part in node.args))


def _moved(rows: Scenario, node: Node, source: Node, some: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A variable on some rows, with those values in place of `source`."""
    scope, plain = rows.scope_for([node], some), source.kind == "column"
    scope.data[source.value if plain else _MOVED] = x
    return np.atleast_2d(numbers(scope.variable(node if plain else _replaced(node, source))).T)


def _derived(rows: Scenario, slope: Slope, variable: str, ones: np.ndarray) -> CodedRows:
    """The coded rows with a variable's derivative in its place."""
    node, span, source = rows.scope.formula.variables[variable], slope.spans[variable], slope.source
    columns: Any = [ones]
    if node.kind != "column" and not is_same(node, source):
        x = numbers(rows.scope_for([source]).variable(source))
        f = partial(_moved, rows, node, source)
        columns = derivative(f, x, f(np.arange(len(x)), x))
        if not np.isfinite(columns).all():
            raise SgdglmError(
                f"{variable!r} has no derivative at some values of {slope.name!r}, so there is no "
                "average slope. Compare two values with margins() instead."
            )
    numeric = rows.coded.numeric
    return replace(rows.coded, numeric=(*numeric[: span.start], *columns, *numeric[span.stop :]))


class _SlopeSum:
    """With s the mean's slopes in η, a row's slope is s·dη, and its gradient ds·x + s·dx."""

    def __init__(self, rows: Scenario, slope: Slope, ones: np.ndarray) -> None:
        self.rows, self.slope, self.sum = rows, slope, Sum(rows)
        self.derived = {name: _derived(rows, slope, name, ones) for name in slope.spans}
        shape = rows.groups, rows.count, rows.means.outcomes
        self.direct = [GroupedGradient(*shape, part.layout.size) for part in slope.parts]
        self.flags = flags_of(rows)

    def add(self, linear: Any, eta: np.ndarray, slopes: np.ndarray) -> None:
        means, at, move = self.rows.means, linear.block.rows, np.zeros(eta.shape)
        for part, gradient in zip(self.slope.parts, self.direct, strict=True):
            block = part.block(self.derived, at)
            move[part.predictor] += block.times(part.coefficients)
            gradient.add(block, slopes[:, part.predictor] * block.weights)
        scale = 1.0 if means.unitless else np.where(eta[0] == 0, 1, np.abs(eta[0]))
        largest = np.abs(move).max(axis=0)
        step = _STEP * scale * (move / np.where(largest > 0, largest, 1))
        ahead, behind = (means.likelihood.means(eta + side).slopes for side in (step, -step))
        bend = (ahead - behind) * (largest / (2 * _STEP * scale))
        self.sum.add(linear, (slopes * move).sum(axis=1), bend)
        for k, (direction, parts) in enumerate(
            zip(means.non_estimable, self.slope.non_estimable, strict=True)
        ):
            if direction is not None and parts:
                self.flags[:, k] |= self.rows.by_group(self._moves(direction, parts, at), at) > 0

    def _moves(self, direction: Direction, parts: list[_Part], at: np.ndarray) -> np.ndarray:
        """The rows whose slope the direction changes."""
        by, rounding = np.zeros((2, len(direction.predictors), len(at)))
        for part in parts:
            block = part.block(self.derived, at)
            by[part.predictor] += block.times(part.coefficients)
            rounding[part.predictor] += replace(direction, floor=None).rounding(
                block, part.coefficients
            )
        return np.asarray((np.abs(by) > rounding).any(axis=0))

    def totals(self) -> ScenarioSums:
        found, means = self.sum.totals(self.flags), self.rows.means
        gradient = found.gradient
        for part, direct in zip(self.slope.parts, self.direct, strict=True):
            gradient = gradient + direct.matrix() @ on_theta(means.basis, part.places)
        return replace(found, gradient=gradient)


def slope_totals(rows: Scenario, slopes: Sequence[Slope]) -> list[ScenarioSums]:
    """For each slope, from one reading of the rows."""
    means, ones = rows.means, np.ones(rows.chunk.size)
    sums = [_SlopeSum(rows, slope, ones) for slope in slopes]
    for linear in means.blocks(rows.coded) if sums else ():
        eta = means.eta(linear)
        in_eta = means.likelihood.means(eta).slopes
        for each in sums:
            each.add(linear, eta, in_eta)
    return [each.totals() for each in sums]
