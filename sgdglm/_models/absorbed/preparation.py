"""From a source to what the solver is given: the rows kept, and columns of full rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._family import Family
from sgdglm._fitting.methods.natural import check_batch_size
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.response import Response, describe_response
from sgdglm._fitting.preparing.scaling import R_TOLERANCE, Scaling
from sgdglm._models.absorbed.components import find_components, identified, set_references
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.dropping import drop_levels
from sgdglm._models.absorbed.effects import (
    INFINITE,
    SINGLE,
    Aliasing,
    Components,
    Effects,
    SeparatingDirection,
    source_with_effects,
)
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._models.absorbed.pieces import hold_rows
from sgdglm._models.absorbed.projection import PROJECTING, Projected, project
from sgdglm._models.absorbed.relations import find_relation
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source

# The first pass makes this many updates, unless batch_size= says otherwise.
_BATCHES = 8
# A column is aliased if the factors and earlier columns leave less than this share of its spread.
_NOTHING_LEFT = 1e-9
# The solver holds each column's effects: a number for every column and level, a few times over.
_MOST_VALUES = 1_000_000_000


@dataclass(frozen=True, eq=False)
class AbsorbedSetup:
    """What a fit knows before it steps.

    `source` has the rows that are kept. `effects` are all zero, but are right in all else.
    `pairs` are the connected components of every pair of factors. `layout` has the columns that
    aren't aliased.
    `projected` holds the rows for the solver, with those columns in the formula's order.
    """

    source: Source
    nobs: int
    response: Response
    numbering: Numbering
    effects: Effects
    pairs: list[Components]
    scaling: Scaling
    layout: Layout
    projected: Projected
    batches: int
    progress: Progress

    @property
    def p(self) -> int:
        return self.layout.size

    @property
    def df_resid(self) -> int:
        return self.nobs - self.p - self.effects.identified

    @property
    def widths(self) -> np.ndarray:
        """The range of each of the estimate's columns."""
        return np.asarray(self.scaling.width[self.layout.column_indices] / self.basis.scale)

    @property
    def basis(self) -> Basis:
        """The estimate's. Columns aren't centred, since no intercept could make up for it."""
        centred = _centred(self.scaling, self.layout)
        return replace(centred, center=0 * centred.center)

    @property
    def order(self) -> np.ndarray:
        """Where each of the layout's columns stands among the solver's."""
        return np.argsort(np.argsort(self.layout.column_indices))

    @property
    def transform(self) -> np.ndarray:
        """The map from the solver's coefficients to the estimate's, in the formula's order."""
        return np.delete(self.projected.transform, self.projected.aliased, axis=0)

    def coefficients(self, theta: np.ndarray) -> np.ndarray:
        """The estimate's, from the solver's θ."""
        return np.asarray(self.transform @ theta[: self.p])[self.order]

    def unprojected(self, theta: np.ndarray) -> np.ndarray:
        """The θ that gives the same η with the columns as they were before the projection."""
        coefficients, effects = np.split(theta, [self.p])
        return np.r_[
            self.transform @ coefficients, effects - self.projected.explained @ coefficients
        ]

    def on_projected(self, theta: np.ndarray) -> np.ndarray:
        """The inverse of `unprojected`."""
        return self.projected._replace(transform=self.transform).rebased(theta)

    @property
    def _centres(self) -> np.ndarray:
        """What the solver takes off each of the estimate's columns."""
        centred = _centred(self.scaling, self.layout)
        return np.asarray(centred.center / centred.scale)

    def _renumbered(self, by_factor: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([by_factor[k] for k in np.argsort(self.numbering.columns)])

    def theta_of(self, coefficients: np.ndarray, effects: Effects) -> np.ndarray:
        """The solver's θ, from a finished fit's."""
        alpha = np.nan_to_num(self._renumbered(effects.values))
        alpha[self.numbering.others :] += self._centres @ coefficients
        return self.on_projected(np.r_[coefficients[np.argsort(self.order)], alpha])

    def solver_gradients(self, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Columns of gradients in the solver's coefficients and effects, from a finished fit's."""
        g, *by_factor = np.split(gradients, np.cumsum([self.p, *self.numbering.counts[:-1]]))
        h = self._renumbered(by_factor)
        g = g - np.outer(self._centres, h[self.numbering.others :].sum(axis=0))
        return self.transform.T @ g[np.argsort(self.order)] - self.projected.explained.T @ h, h

    def _by_factor(self, theta: np.ndarray) -> tuple[np.ndarray, ...]:
        """The effects that go with the user's own columns, with NaN for a dropped level."""
        alpha = self.unprojected(theta)[self.p :]
        alpha[self.numbering.others :] -= self._centres @ self.coefficients(theta)
        zeros = enumerate(self.effects.values)
        return tuple(alpha[self.numbering.span(k)] + zero_or_nan for k, zero_or_nan in zeros)

    def effects_at(self, theta: np.ndarray) -> Effects:
        set_references(values := self._by_factor(theta), self.pairs)
        return replace(self.effects, values=values)

    def separating(self, direction: np.ndarray, rows: int) -> SeparatingDirection:
        """A direction of the solver's θ, on the user's own columns."""
        given = self.source.layout
        columns = np.zeros(given.column_indices.max(initial=-1) + 1)
        columns[self.layout.column_indices] = self.basis.to_user(self.coefficients(direction))
        return SeparatingDirection(given, columns, self._by_factor(direction), rows)


def _centred(scaling: Scaling, layout: Layout) -> Basis:
    """Dense columns standardized, and factors left as they are."""
    dense = np.arange(layout.size) < layout.dense
    mean, spread = scaling.mean[layout.column_indices], scaling.spread[layout.column_indices]
    return Basis(mean * dense, np.where(dense & (spread > 0), spread, 1.0), layout.dense)


def _aliasing(
    projected: Projected, centred: Basis, layout: Layout, numbering: Numbering
) -> Aliasing:
    order = np.argsort(layout.column_indices)
    columns = projected.null @ projected.null_mixture / centred.scale[order]
    alpha = np.zeros(numbering.size) + projected.null_effects
    alpha[numbering.others :] += centred.center[order] @ columns
    return Aliasing(columns, tuple(alpha[numbering.span(k)] for k in range(len(numbering.counts))))


def _batches(options: Options, rows: int) -> int:
    check_batch_size(rows, options)
    return -(-rows // options.batch_size) if options.batch_size else _BATCHES


def _check_size(numbering: Numbering, p: int) -> None:
    if max(numbering.size, p * 10) * p > _MOST_VALUES:
        raise SgdglmError(
            f"The model has {p:,} coefficients and {numbering.size:,} absorbed levels. The limits "
            f"are 10,000 coefficients, and {_MOST_VALUES:,} for their product with the levels. "
            "Move the largest factor before the | to after it."
        )


def set_up(
    source: Source,
    family: Family,
    options: Options,
    spec: Spec,
    progress: Progress,
    separations: tuple[SeparatingDirection, ...],
) -> AbsorbedSetup:
    layout, name = source.layout, spec.formula.response.text
    numbering = Numbering.of([len(ids) for ids in spec.absorbed])
    _check_size(numbering, layout.size)
    source = source.laid_out(layout)
    response = describe_response(source, family, name)

    names = tuple(factor.name for factor in spec.formula.absorbed)
    kept, dropped, nobs = drop_levels(source.store, family, numbering, separations)
    if nobs == 0 and separations:
        raise SgdglmError(
            f"Separation: together with the absorbed {listed(names)}, every row of {name!r} can be "
            "fitted perfectly, so no finite estimate exists. Use fewer terms or coarser factors."
        )
    if nobs == 0:
        raise SgdglmError(
            f"No rows are left once {listed(names)} are absorbed: "
            f"{counted(int(dropped[:, SINGLE].sum()), 'row')} were alone in their level, and "
            f"{int(dropped[:, INFINITE].sum()):,} were in levels where {name!r} never varies, "
            "whose effects are infinite. Absorb coarser factors."
        )
    values = tuple(np.where(kept[numbering.span(k)], 0.0, np.nan) for k in range(len(names)))
    effects, kept_source = Effects(names, values, dropped, (), 0, separations=separations), source
    if effects.drops_rows:
        kept_source = source_with_effects(source, effects)
        response = describe_response(kept_source, family, name)

    scaling, batches = Scaling.of(source), _batches(options, kept_source.count)
    centred = _centred(scaling, layout)
    rows = hold_rows(
        replace(source, basis=centred), numbering, kept, separations, batches, options.seed
    )
    pairs = find_components(rows, numbering, kept)
    curvature = AbsorbedCurvature.of(rows, numbering, layout.size)
    effects = replace(
        effects,
        relation=find_relation(curvature, kept, pairs, progress),
        components=tuple(pair for pair in pairs if pair.number > 1),
        identified=identified(pairs, effects.levels, range(len(names))),
    )

    mean, spread = scaling.mean[layout.column_indices], scaling.spread[layout.column_indices]
    floor = np.maximum(_NOTHING_LEFT * spread, R_TOLERANCE * np.hypot(mean, spread)) / centred.scale
    floor = floor[np.argsort(layout.column_indices)]
    # Any other model's errors come from a second projection, under its final weights.
    count = partial(progress.count, PROJECTING)
    projected = project(curvature, floor, count, not family.is_linear)
    if projected.aliased:
        effects = replace(effects, aliasing=_aliasing(projected, centred, layout, numbering))
    layout = layout.select(np.delete(np.sort(layout.column_indices), projected.aliased).tolist())
    found = (numbering, effects, pairs, scaling, layout, projected, batches, progress)
    return AbsorbedSetup(kept_source, nobs, response, *found)
