"""The fitted rows, as they are or with some columns set to other values."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.expressions.values import aligned
from sgdglm._design.formula.binding import RESPONSE, Formula, columns_of
from sgdglm._design.formula.syntax import Node
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Chunk, read_chunk
from sgdglm._errors import SgdglmError
from sgdglm._inference.estimability import Moves
from sgdglm._inference.predicting.means import MeanFunction

# A large frame is taken in runs of about this many values, since each scenario copies some.
_RUN_VALUES = 4_000_000
_FEWEST_ROWS = 10_000


class Setting(NamedTuple):
    """One value for every row: of a data column, or of a factor or condition in the formula.

    A column's `value` is a Series of one row, which keeps its type. A variable's is its level.
    """

    name: str
    value: Any
    is_column: bool


@dataclass(frozen=True, eq=False)
class Scenario:
    """Some fitted rows, perhaps with columns set to other values.

    `chunk` has only those, and `in_scope` says where they are in `scope`. `groups` numbers
    each row's group, of `count` in all, and is None for one group.
    """

    means: MeanFunction
    scope: Scope
    in_scope: np.ndarray | slice
    chunk: Chunk
    extra: np.ndarray | None  # added to the offset, as absorbed effects are
    groups: np.ndarray | None = None
    count: int = 1
    columns: Mapping[str, pd.Series] = field(default_factory=dict)  # those that were set
    observed: "Scenario | None" = None  # the same rows as they are
    extra_indices: np.ndarray | None = None  # see `Extras.indices`
    extra_moves: np.ndarray | float = 0.0  # see `Extras.null_moves`

    @cached_property
    def coded(self) -> CodedRows:
        coded = self.means.extras.added(self.means.spec.code(self.chunk))
        if self.extra is None:
            return coded
        return replace(coded, offset=self.extra + (0 if coded.offset is None else coded.offset))

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(self.chunk.size) if self.coded.weights is None else self.coded.weights

    @cached_property
    def moves(self) -> list[Moves | None]:
        """How far each of the fit's non-estimable directions moves these rows."""
        return [each.moves(self.coded) if each else None for each in self.means.non_estimable]

    @cached_property
    def own_moves(self) -> list[Moves | None]:
        """The moves that leave these rows estimable. A fitted row's are those that it has."""
        if not self.means.on_new_rows:
            return (self.observed or self).moves
        pairs = zip(self.moves, (0.0, self.extra_moves), strict=True)
        return [now and now._replace(by=np.zeros(now.by.shape) + by) for now, by in pairs]

    @cached_property
    def null_moves(self) -> np.ndarray | None:
        """How far the null vector of aliasing moves each (predictor, row). None if it moves none.

        The whole null vector leaves a fitted row as it is. Beside absorbed factors the columns'
        part of it does not, so that part's move in the observed row is taken off.
        """
        if self.observed is None and not self.means.on_new_rows:
            return None
        (_, now), (_, before) = self.moves, self.own_moves
        if now is None or before is None or not (moved := now.beyond(before.by)).any():
            return None
        return np.asarray((now.by - before.by) * moved)

    def by_group(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The sums within each group, along the last axis, of values that are for those rows."""
        if self.groups is None:
            return values.sum(axis=-1, keepdims=True, dtype=float)
        return np.apply_along_axis(
            partial(np.bincount, self.groups[rows], minlength=self.count), -1, values
        )

    def column(self, name: str, rows: np.ndarray | None = None) -> pd.Series:
        """A column of the data, on all of these rows or on some."""
        if name in self.columns:
            size = self.chunk.size if rows is None else len(rows)
            return self.columns[name].take(np.zeros(size, dtype=int)).reset_index(drop=True)
        return self.scope.column(name).iloc[self._scope_rows(rows)].reset_index(drop=True)

    def _scope_rows(self, rows: np.ndarray | None) -> np.ndarray | slice:
        if rows is None:
            return self.in_scope
        return (
            rows + self.in_scope.start if isinstance(self.in_scope, slice) else self.in_scope[rows]
        )

    def scope_for(self, nodes: Iterable[Node], rows: np.ndarray | None = None) -> Scope:
        """What those expressions read, on all of these rows or on some."""
        nodes, formula = list(nodes), self.scope.formula
        data = {name: self.column(name, rows) for node in nodes for name in columns_of(node)}
        context = dict(formula.context)
        for name in self._vectors(nodes):
            vector = aligned(context[name], self.scope.data.index, name)
            context[name] = getattr(vector, "iloc", vector)[self._scope_rows(rows)]
            if isinstance(context[name], pd.Series | pd.DataFrame):
                context[name] = context[name].reset_index(drop=True)
        index = pd.RangeIndex(self.chunk.size if rows is None else len(rows))
        return Scope(replace(formula, context=context), pd.DataFrame(data, index, copy=False))

    def _vectors(self, nodes: list[Node]) -> set[str]:
        """The caller's own arrays among what those expressions read, if they have a value a row."""
        context, size = self.scope.formula.context, len(self.scope.data)
        names = {part.value for node in nodes for part in node.walk() if part.kind == "context"}
        return {name for name in names if getattr(context[name], "shape", ())[:1] == (size,)}

    def set(self, settings: Iterable[Setting], offsets: bool = True) -> "Scenario":
        """The rows under those settings. The offsets follow their columns, if `offsets`."""
        changed, settings = replace(self, observed=self.observed or self), list(settings)
        if columns := {name: value for name, value, is_column in settings if is_column}:
            changed = replace(changed, columns={**self.columns, **columns})
            try:
                changed = changed._reread(columns, offsets)
            except SgdglmError as error:
                given = ", ".join(f"{k} to {v.tolist()[0]!r}" for k, v in columns.items())
                raise SgdglmError(f"Can't set {given}. {error}") from error
        for name, level, is_column in settings:
            if not is_column:
                changed = changed._with(_at_level(self.chunk, name, level))
        return changed

    def _reread(self, columns: Mapping[str, Any], offsets: bool) -> "Scenario":
        """With every variable that reads those columns worked out again."""
        formula = reading(self.scope.formula, columns, offsets)
        nodes = list(formula.expressions(predicting=True))
        constant = set(formula.columns(predicting=True)) <= set(self.columns)
        first = np.zeros(1, dtype=int) if constant and not self._vectors(nodes) else None
        scope = self.scope_for(nodes, first)
        found = read_strictly(
            self.means, replace(formula, context=scope.formula.context), scope.data
        )
        return self._with(found if first is None else found.take(np.zeros(self.chunk.size, int)))

    def _with(self, new: Chunk) -> "Scenario":
        """With the variables of `new` in place of their namesakes."""
        old = self.chunk
        merged = old.numbers | new.numbers, old.codes | new.codes, old.levels | new.levels
        return replace(self, chunk=Chunk(old.size, *merged, None))


def _at_level(chunk: Chunk, name: str, level: Any) -> Chunk:
    """One factor or condition, at that level in every row."""
    if name not in chunk.codes:
        return Chunk(chunk.size, {name: (np.full(chunk.size, float(level)),)}, {}, {}, None)
    codes, levels = np.zeros(chunk.size, dtype=np.int32), pd.Index([level], object)
    return Chunk(chunk.size, {}, {name: codes}, {name: levels}, None)


def reading(formula: Formula, columns: Iterable[str], offsets: bool = True) -> Formula:
    """The formula with only the variables, and perhaps the offsets, that read those columns."""
    names = set(columns)

    def reads(*nodes: Node) -> bool:
        return any(not names.isdisjoint(columns_of(node)) for node in nodes)

    return replace(
        formula,
        variables={name: node for name, node in formula.variables.items() if reads(node)},
        offsets=formula.offsets if offsets and reads(*formula.offsets) else (),
        zero=formula.zero if offsets and reads(*formula.zero_offsets) else None,
        absorbed=(),
        random=(),
    )


def read_strictly(means: MeanFunction, formula: Formula, data: pd.DataFrame) -> Chunk:
    """Part of the formula on some rows. A missing value or an unseen level is an error."""
    factors = {
        name: known for name, known in means.spec.factors.items() if name in formula.variables
    }
    chunk, _ = read_chunk(Scope(formula, data), factors)
    if chunk.rows is not None:
        raise SgdglmError("A term of the formula has no value there.")
    variables = {name: means.spec.variables[name] for name in factors}
    # Coding the rows raises the error that names an unseen level.
    replace(means.spec, formula=formula, variables=variables).code(chunk)
    return chunk


def scenarios(means: MeanFunction, scope: Scope, chunk: Chunk) -> Iterator[Scenario]:
    """The rows of a chunk that the fit used, a run at a time."""
    rows, effects, kept = chunk.rows, None, set(means.spec.variables)
    if means.extras.needs_levels:
        kept |= means.spec.formula.groupings(predicting=True).keys()
    if means.extras.in_eta and not means.extras.variables:
        coded = means.extras.added(replace(means.spec.code(chunk), offset=None))
        rows, effects = coded.rows, coded.offset
    codes = {name: codes for name, codes in chunk.codes.items() if name in kept}
    numbers = {name: columns for name, columns in chunk.numbers.items() if name != RESPONSE}
    if len(chunk.numbers.get(RESPONSE, ())) == 2:  # cbind's trials are part of the weights
        numbers[RESPONSE] = chunk.numbers[RESPONSE]
    chunk = replace(chunk, numbers=numbers, codes=codes, rows=rows)
    step = max(_FEWEST_ROWS, _RUN_VALUES // (sum(map(len, numbers.values())) + len(codes) + 8))
    for first in range(0, chunk.count, step):
        run = slice(first, min(first + step, chunk.count))
        in_scope = run if rows is None else rows[run]
        absorbed = None if effects is None else effects[in_scope]
        found = Scenario(means, scope, in_scope, chunk.take(in_scope), absorbed)
        if means.in_extras:
            found = replace(found, extra_indices=means.extras.indices(coded, in_scope))
        if means.on_new_rows and means.extras.null_vector is not None:
            own = replace(coded, rows=np.arange(coded.size)[in_scope])
            found = replace(found, extra_moves=means.extras.null_moves(own))
        yield found
