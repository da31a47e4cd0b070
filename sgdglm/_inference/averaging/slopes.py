"""Totals of the slope of the mean in a numeric column, by the chain rule.

A variable is an expression of the formula, such as log(x), and the design is linear in each one.
So the design's derivative in x is a sum over the variables that read x: each adds the columns of
the design that hold it, with the variable replaced by its own derivative.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sgdglm._design.expressions.values import numbers
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import gathered
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._inference.averaging.derivatives import derivative
from sgdglm._inference.averaging.gradients import GroupedGradient, on_theta
from sgdglm._inference.averaging.scenarios import Scenario
from sgdglm._inference.averaging.totals import ALIASED, RunningTotals, Totals
from sgdglm._inference.estimability import rounding_in
from sgdglm._inference.predicting.means import MeanFunction
from sgdglm._models.extras import Extras
from sgdglm._objectives.likelihoods.jacobian import Jacobian
from sgdglm._objectives.predictors import Linear, Predictor

# The step in η of a central difference of the mean's slopes, which leaves them ten digits.
_STEP = 1e-5
_MOVED = "(moved)"  # the name of a column that stands for part of an expression


class _Holding(NamedTuple):
    """The columns of a model that hold one variable, as predictors on the user's scale."""

    variable: str
    numbers: list[int]  # which of the model's predictors have such columns
    predictors: list[Predictor]  # those, with no other columns
    indices: np.ndarray  # of the columns' coefficients, among the model's
    coefficients: np.ndarray

    def linear(self, derived: dict[str, CodedRows], rows: np.ndarray) -> Linear:
        """The columns' derivatives on those rows."""
        last = self.predictors[-1]
        block = gathered(derived[self.variable], last.layout, last.basis, rows)
        return Linear.beside(self.predictors, block)


@dataclass(frozen=True, eq=False)
class Slope:
    """The slope in `source`, a column or a number made from one, through some variables."""

    name: str
    source: Node
    spans: dict[str, range]  # each variable's numeric columns in the coded rows
    holdings: list[_Holding]
    # The same for each non-estimable direction, with that in place of the coefficients.
    non_estimable: list[list[_Holding]]

    @classmethod
    def of(cls, means: MeanFunction, name: str, source: Node, variables: Sequence[str]) -> "Slope":
        spans, start = {}, 0
        for key, variable in means.spec.variables.items():
            if key in variables:
                spans[key] = range(start, start + len(variable.labels))
            start += len(variable.labels)
        non_estimable = [
            _holdings(d.predictors, d.on_columns, spans) if d else [] for d in means.non_estimable
        ]
        holdings = _holdings(means.predictors, means.basis.to_user(means.theta), spans)
        return cls(name, source, spans, holdings, non_estimable)


def _holdings(
    predictors: Sequence[Predictor], beta: np.ndarray, spans: dict[str, range]
) -> list[_Holding]:
    @cache  # so that predictors which share their columns still do
    def holding(layout: Layout, span: range) -> tuple[Layout, Basis, list[int]]:
        order = {column.column_index: k for k, column in enumerate(layout.columns)}
        own = layout.select(c.column_index for c in layout.columns if set(c.numeric) & set(span))
        return own, Basis.identity(own.size, own.dense), [order[k] for k in own.column_indices]

    found = []
    for variable, span in spans.items():
        numbers, reduced = [], []
        indices: list[int] = []
        for number, predictor in enumerate(predictors):
            layout, basis, columns = holding(predictor.layout, span)
            if columns:
                own = slice(len(indices), len(indices) + len(columns))
                numbers.append(number)
                reduced.append(Predictor("", layout, basis, own, None))
                indices += [predictor.places.start + k for k in columns]
        if indices:
            found.append(_Holding(variable, numbers, reduced, np.array(indices), beta[indices]))
    return found


def is_same(first: Node, second: Node) -> bool:
    """Whether two expressions differ only in their spaces."""
    return first.text.replace(" ", "") == second.text.replace(" ", "")


def _replaced(node: Node, source: Node) -> Node:
    """The expression with the column `_MOVED` wherever it had `source`."""
    if node.kind != "keyword" and is_same(node, source):
        return Node("column", _MOVED, (), node.text)
    return node._replace(args=tuple(_replaced(part, source) for part in node.args))


def _moved(rows: Scenario, node: Node, source: Node, some: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A variable on some rows, with the values x in place of `source`."""
    scope, plain = rows.scope_for([node], some), source.kind == "column"
    scope.data[source.value if plain else _MOVED] = x
    return np.atleast_2d(numbers(scope.variable(node if plain else _replaced(node, source))).T)


def _derived(rows: Scenario, slope: Slope, variable: str, ones: np.ndarray) -> CodedRows:
    """The coded rows with a variable's derivative in its place."""
    node, span, source = rows.scope.formula.variables[variable], slope.spans[variable], slope.source
    columns = ones[None]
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


def _extras_slope(extras: Extras, derived: CodedRows, span: range) -> np.ndarray:
    """What the extras add to η′ through a variable, given the rows with its derivative."""
    numeric = [0 * column if k in span else column for k, column in enumerate(derived.numeric)]
    both = (
        replace(derived, numeric=each, offset=None) for each in (derived.numeric, tuple(numeric))
    )
    return np.asarray(np.subtract(*(np.asarray(extras.added(coded).offset) for coded in both)))


class _RunningSlope:
    """The totals of one slope, block by block.

    Let s be the mean's derivatives in η, and let a prime be a derivative in the column. A row's
    slope is s·η′, and its gradient in θ is s′·x + s·x′. `totals` gathers the first of those terms,
    and `direct` the second.
    """

    def __init__(self, rows: Scenario, slope: Slope, ones: np.ndarray) -> None:
        self.rows, self.slope, self.totals = rows, slope, RunningTotals(rows)
        self.derived = {name: _derived(rows, slope, name, ones) for name in slope.spans}
        extras = rows.means.extras
        through = (name for name in slope.spans if name in extras.variables)
        self.extra = [_extras_slope(extras, self.derived[k], slope.spans[k]) for k in through]
        shape = rows.groups, rows.count, rows.means.outcomes
        self.direct = [GroupedGradient(*shape, len(each.indices)) for each in slope.holdings]

    def add(self, linear: Linear, eta: np.ndarray, slopes: Jacobian) -> None:
        at, eta_slope = linear.block.rows, np.zeros(eta.shape)
        eta_slope += sum(extra[at] for extra in self.extra)
        weighted = slopes.scaled(linear.block.weights)
        for holding, gradient in zip(self.slope.holdings, self.direct, strict=True):
            derived = holding.linear(self.derived, at)
            eta_slope[holding.numbers] += derived.times(holding.coefficients)
            gradient.add(derived, weighted.of_predictors(holding.numbers))
        bend = self._bend(eta, eta_slope)
        self.totals.add(linear, slopes.times(eta_slope), bend)
        for flag, holdings in enumerate(self.slope.non_estimable):
            if holdings:
                self.totals.flag(flag, self._changed(holdings, at), at)
        if (null_moves := self.rows.null_moves) is not None:
            self.totals.flag(ALIASED, np.abs(bend.times(null_moves[:, at])).sum(axis=0), at)

    def _bend(self, eta: np.ndarray, eta_slope: np.ndarray) -> Jacobian:
        """s′, by a central difference along η′."""
        means = self.rows.means
        scale = 1.0 if means.unitless else np.where(eta[0] == 0, 1, np.abs(eta[0]))
        largest = np.abs(eta_slope).max(axis=0)
        step = _STEP * scale * (eta_slope / np.where(largest > 0, largest, 1))
        ahead, behind = (means.at(eta + side)[1] for side in (step, -step))
        return ahead.minus(behind).scaled(largest / (2 * _STEP * scale))

    def _changed(self, holdings: list[_Holding], at: np.ndarray) -> np.ndarray:
        """The rows whose η′ a non-estimable direction changes."""
        by, rounding = np.zeros((2, len(self.rows.means.predictors), len(at)))
        for holding in holdings:
            derived, vector = holding.linear(self.derived, at), holding.coefficients
            by[holding.numbers] += derived.times(vector)
            pairs = zip(derived.blocks, derived.predictors, strict=True)
            rounding[holding.numbers] += [rounding_in(b, vector[p.places]) for b, p in pairs]
        return np.asarray((np.abs(by) > rounding).any(axis=0))

    def finished(self) -> Totals:
        found = self.totals.finished()
        gradient = found.gradient
        for holding, direct in zip(self.slope.holdings, self.direct, strict=True):
            more = direct.matrix() @ on_theta(self.rows.means.basis, holding.indices)
            more.resize(gradient.shape)  # with zeros for any extras
            gradient = gradient + more
        return replace(found, gradient=gradient)


def slope_totals(rows: Scenario, slopes: Sequence[Slope]) -> list[Totals]:
    """The totals of each slope, from one reading of the rows."""
    means, ones = rows.means, np.ones(rows.chunk.size)
    running = [_RunningSlope(rows, slope, ones) for slope in slopes]
    for linear in means.blocks(rows.coded) if running else ():
        eta = means.eta(linear)
        in_eta = means.at(eta)[1]
        for each in running:
            each.add(linear, eta, in_eta)
    return [each.finished() for each in running]
