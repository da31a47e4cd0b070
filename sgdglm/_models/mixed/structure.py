"""Which effects a model has, and which of them share a variance.

The model is η = Zb + Xθ. One vector of *effects* holds b, factor by factor and level by level, and
then θ. A *component* is a random term, or the penalized coefficients of a smooth. Each of its
levels is N(0, φΓ), where φ is the dispersion. As in lme4, Γ = ΛΛᵀ and b = Λu, so that the penalty
is uᵀu/2 and a singular Γ does no harm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.shrunk import RandomTerm
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import Layout


class Factor(NamedTuple):
    """A random factor, with the columns of all its terms. `line` is its place in the coded rows."""

    name: str
    line: int
    levels: int
    terms: tuple[RandomTerm, ...]
    layouts: tuple[Layout, ...]

    @property
    def columns(self) -> list[str]:
        return [column.name for layout in self.layouts for column in sorted(layout.columns)]

    @property
    def width(self) -> int:
        return sum(layout.size for layout in self.layouts)

    def values(self, coded: CodedRows, rows: np.ndarray) -> np.ndarray:
        """Those columns on some rows, as (row, column)."""
        found, first = np.ones((len(rows), self.width)), 0
        for layout in self.layouts:
            basis, done = Basis.identity(layout.size, layout.dense), 0
            for block in (
                blocks(coded, layout, basis, rows, True) if layout.size > layout.intercept else ()
            ):
                found[done : done + len(block.rows), first + layout.column_indices] = (
                    block.matrix().T
                )
                done += len(block.rows)
            first += layout.size
        return found


def parts_of(factor: Factor) -> Iterator[tuple[str, slice]]:
    """Each set of its columns whose effects may be correlated, with the term that it is from."""
    first = 0
    for term, layout in zip(factor.terms, factor.layouts, strict=True):
        for width in [layout.size] if term.correlated else [1] * layout.size:
            yield term.text, slice(first, first := first + width)


class Curve(NamedTuple):
    """One smooth, or one level's of a smooth with a factor as by=, by its columns' indices."""

    name: str
    variable: str
    free: list[int]
    penalized: list[int]


def factors_of(spec: Spec) -> tuple[Factor, ...]:
    """The one with the most effects, which is the *main* one, comes first."""
    formula, found = spec.formula, []
    for line, grouping in enumerate(formula.grouping_factors):
        terms = tuple(term for term in formula.random if term.factor == grouping)
        parts = [replace(formula, terms=t.terms, intercept=t.intercept, smooths=()) for t in terms]
        layouts = tuple(replace(spec, formula=part).layout for part in parts)
        found.append(Factor(grouping.name, line, len(spec.absorbed[line]), terms, layouts))
    return tuple(sorted(found, key=lambda factor: -factor.levels * factor.width))


def curves_of(spec: Spec) -> list[Curve]:
    formula = spec.formula
    found: dict[str, Curve] = {}
    first, levels = len(formula.terms) - len(formula.smooths), list(spec.factors.values())
    for column in (column for column in spec.columns if column.term >= first):
        variable, *by = formula.terms[column.term]
        name = variable + "".join(f":{by[0]}[{levels[f][k]}]" for f, k in column.levels)
        curve = found.setdefault(name, Curve(name, variable, [], []))
        is_free = len(curve.free) < formula.learnt[formula.variables[variable].text]["free"]
        (curve.free if is_free else curve.penalized).append(column.column_index)
    return list(found.values())


def listed_names(spec: Spec) -> list[str]:
    """Those of `params`, which has no smooth's columns. They come last."""
    first = len(spec.formula.terms) - len(spec.formula.smooths)
    return [column.name for column in spec.columns if column.term < first]


@cache
def directions(width: int) -> np.ndarray:
    """A basis vvᵀ of the symmetric matrices, in which Γ's parameters are its coordinates.

    Raising any parameter keeps Γ positive, which raising a covariance would not.
    """
    axes = np.eye(width)
    vectors = [*axes, *(axes[i] + axes[j] for i in range(width) for j in range(i))]
    return np.array([np.outer(v, v) for v in vectors])


class Component(NamedTuple):
    """`indices` are its effects', as (level, column). A smooth's coefficients are its levels."""

    name: str  # as the formula has it
    indices: np.ndarray
    parameters: slice
    factor: int | None = None
    columns: slice = slice(0, 1)  # among its factor's

    @property
    def directions(self) -> np.ndarray:
        return directions(self.indices.shape[1])

    def covariance(self, parameters: np.ndarray) -> np.ndarray:
        return np.einsum("j,jab->ab", parameters[self.parameters], self.directions)

    def coordinates(self, covariance: np.ndarray) -> np.ndarray:
        """The inverse of `covariance`."""
        crossed = covariance[np.tril_indices(len(covariance), -1)]
        return np.r_[2 * covariance.diagonal() - covariance.sum(axis=1), crossed]


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b for stacks of small matrices, which is slow where they are only numbers."""
    return np.asarray(a * b if a.shape[-1] == 1 else a @ b)


def transposed(a: np.ndarray) -> np.ndarray:
    return a.swapaxes(-1, -2)


def by_level(factors: Sequence[Factor], effects: np.ndarray) -> list[np.ndarray]:
    """Each factor's part of a vector or a matrix, as a view (level, effect, column)."""
    width = effects.shape[1] if effects.ndim == 2 else 1
    ends = accumulate(factor.levels * factor.width for factor in factors)
    return [
        effects[end - f.levels * f.width : end].reshape(f.levels, f.width, width)
        for f, end in zip(factors, ends, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Root:
    """Λ: a matrix for each factor's levels, and a number for each of θ's p entries."""

    factors: tuple[Factor, ...]
    matrices: list[np.ndarray]
    scales: np.ndarray

    def __matmul__(self, effects: np.ndarray) -> np.ndarray:
        """For all the effects, or for b alone."""
        found, q = np.empty(effects.shape), 0
        parts = by_level(self.factors, effects), by_level(self.factors, found)
        for matrix, part, out in zip(self.matrices, *parts, strict=True):
            (np.multiply if len(matrix) == 1 else np.matmul)(matrix, part, out=out)
            q += len(part) * len(matrix)
        if len(effects) > q:
            found[q:] = (effects[q:].T * self.scales).T
        return found

    @cached_property
    def T(self) -> "Root":
        return replace(self, matrices=[matrix.T for matrix in self.matrices])

    @cached_property
    def inverse(self) -> "Root":
        return Root(self.factors, list(map(np.linalg.inv, self.matrices)), 1 / self.scales)

    def of(self, component: Component) -> np.ndarray:
        if component.factor is not None:
            return self.matrices[component.factor][component.columns, component.columns]
        q = sum(factor.levels * factor.width for factor in self.factors)
        return self.scales[component.indices[:1] - q]


@dataclass(frozen=True, eq=False)
class Structure:
    """`layout` has X's columns."""

    factors: tuple[Factor, ...]
    curves: list[Curve]
    layout: Layout

    @cached_property
    def q(self) -> int:
        return sum(factor.levels * factor.width for factor in self.factors)

    @property
    def p(self) -> int:
        return self.layout.size

    def positions(self, column_indices: Sequence[int]) -> np.ndarray:
        """Where those of X's columns that were estimated are in θ."""
        return np.flatnonzero(np.isin(self.layout.column_indices, column_indices))

    def _random(self) -> Iterator[tuple[str, np.ndarray, int | None, slice]]:
        numbers = by_level(self.factors, np.arange(self.q))
        for k, factor in enumerate(self.factors):
            for text, columns in parts_of(factor):
                yield text, numbers[k][:, columns, 0], k, columns

    @cached_property
    def components(self) -> list[Component]:
        """The random terms', and then one for each of `curves`."""
        smooths = [
            (curve.name, self.q + self.positions(curve.penalized)[:, None], None, slice(0, 1))
            for curve in self.curves
        ]
        found, first = [], 0
        for name, indices, factor, columns in (*self._random(), *smooths):
            own = slice(first, first := first + len(directions(indices.shape[1])))
            found.append(Component(name, indices, own, factor, columns))
        return found

    @property
    def size(self) -> int:
        """How many parameters the variances have."""
        return self.components[-1].parameters.stop

    @cached_property
    def penalized(self) -> np.ndarray:
        """A mask of the effects."""
        mask = np.zeros(self.q + self.p, dtype=bool)
        for component in self.components:
            mask[component.indices] = True
        return mask

    def root(self, parameters: np.ndarray) -> Root:
        matrices, scales = [np.zeros((f.width, f.width)) for f in self.factors], np.ones(self.p)
        for component in self.components:
            values, vectors = np.linalg.eigh(component.covariance(parameters))
            if component.factor is None:
                scales[component.indices - self.q] = np.sqrt(values)
            else:
                own = component.columns
                matrices[component.factor][own, own] = vectors * np.sqrt(values)
        return Root(self.factors, matrices, scales)
