"""Which columns the old and new rows determine together, and how the old coordinates carry over."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import rq

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._algebra.null_space import SUSPECT, dependent_columns, mixture
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError, listed
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._models.adding.first_history import aliased_places, block_gram, mixes
from sgdglm._models.adding.widening import as_curvature, as_sparse, diagonal_size, places, widened
from sgdglm._objectives.predictors import Design
from sgdglm._sources.source import Source

# Centring a constant column leaves rounding, which is less than this share of its mean square.
_ONLY_ROUNDING = 1e-20
# An aliased column keeps its relation to the others if it does so to this share of their size.
_SAME_RELATION = 1e-8


@dataclass(frozen=True, eq=False)
class Before:
    """One list of terms, as an earlier fit left it."""

    full: Layout  # with the aliased columns
    design: Design
    aliases: sparse.csr_array | None  # see `History`

    @property
    def aliased(self) -> list[str]:
        """The names of the aliased columns, in the formula's order."""
        lost = aliased_places(self.full, places(self.design.layout, self.full))
        return [self.full.columns[k].name for k in lost]


@dataclass(frozen=True, eq=False)
class Carried:
    """The design for the old and new rows together.

    On the old rows, its coefficients θ give the η that the old design's `back @ θ` did. `forth`
    takes old coefficients to new ones that predict the same.
    """

    design: Design
    aliases: sparse.csr_array | None
    back: sparse.csr_array
    forth: sparse.csr_array


def unchanged(before: Before, full: Layout) -> Carried | None:
    """The old design, if it had every column that there is now."""
    layout = before.design.layout
    if [column.name for column in layout.columns] != [column.name for column in full.columns]:
        return None
    same = sparse.eye_array(layout.size, format="csr")
    return Carried(before.design._replace(layout=full), None, same, same)


def carried(before: Before, gram: sparse.csr_array, source: Source, scaling: Scaling) -> Carried:
    """`gram` is the old rows' XᵀWX under any positive weights. `source` has all the columns."""
    old, full = before.design, source.layout
    aliases = _known_aliases(before)
    candidates = full if aliases is not None else without_aliased(before, source, scaling)
    at = checked_places(old.layout, candidates)
    basis = widened(old.basis, at, usable(scaling.sparse(candidates)))
    back = _back(before, aliases, candidates, basis)
    new = as_sparse(replace(source, layout=candidates, basis=basis).reduce(block_gram))
    both = back.T @ gram @ back / (gram.diagonal().max(initial=0) or 1) + new / source.count
    both = _without_rounding(sparse.csr_array(both), basis)

    layout = candidates.select(candidates.column_indices[_independent(both, candidates, basis, at)])
    kept, old_at = places(layout, candidates), places(old.layout, layout)
    own = widened(old.basis, old_at, Basis(basis.center[kept], basis.scale[kept], layout.dense))
    lost = aliased_places(candidates, kept)
    found = mixes(both, kept, lost, diagonal_size(layout, own)) @ _diagonal(basis.scale[lost])
    found = found + _constant(own) @ sparse.csr_array(basis.center[None, lost])
    back, forth = back[:, kept], _picks(old_at, layout.size).T
    if own.rotation is not None and np.tril(own.rotation, -1).any():
        triangle, turn = rq(own.rotation)  # a basis needs the triangle, which is as good
        own, turn = replace(own, rotation=triangle), sparse.csr_array(turn)
        back, forth, found = back @ turn.T, turn @ forth, turn @ found

    null_vector = np.zeros(full.size) if aliases is not None else moved_null_vector(before, full)
    lengths = np.sqrt(both.diagonal()[lost]) * basis.scale[lost] + np.abs(basis.center[lost])
    weights = mixture(len(lost)) / np.where(lengths, lengths, 1)
    null_vector[candidates.column_indices[lost]] += weights
    null_vector[layout.column_indices] -= own.to_user(found @ weights)
    return Carried(
        Design(layout, own, null_vector if layout.size < full.size else None),
        sparse.csr_array(found) if aliases is not None and len(lost) else None,
        sparse.csr_array(back),
        sparse.csr_array(forth),
    )


def checked_places(old: Layout, layout: Layout) -> np.ndarray:
    names = {column.name for column in layout.columns}
    if gone := [column.name for column in old.columns if column.name not in names]:
        raise SgdglmError(
            f"The new levels change how the formula is coded, so that {listed(gone)} would no "
            "longer be among its columns. Fit all the rows again."
        )
    return places(old, layout)


def _known_aliases(before: Before) -> sparse.csr_array | None:
    """The null vector mixes all the aliased columns' relations, so it gives a single one's."""
    (layout, basis, null_vector), full = before.design, before.full
    if before.aliases is not None:
        return before.aliases
    if layout.size in (0, full.size):
        return sparse.csr_array((layout.size, full.size - layout.size))
    if null_vector is None or full.size - layout.size > 1:
        return None
    own = np.delete(null_vector, layout.column_indices)[0]
    return sparse.csr_array(basis.from_user(-null_vector[layout.column_indices] / own)[:, None])


def moved_null_vector(before: Before, full: Layout) -> np.ndarray:
    """The old null vector, by the column indices that the columns have now."""
    null_vector, old = np.zeros(full.size), before.design.null_vector
    if old is not None:
        by_name = {column.name: old[column.column_index] for column in before.full.columns}
        null_vector[full.column_indices] = [by_name.get(column.name, 0) for column in full.columns]
    return null_vector


def _block_largest(v: np.ndarray, block: Block) -> float:
    return float(np.abs(block.times(v)).max(initial=0))


def without_aliased(before: Before, source: Source, scaling: Scaling) -> Layout:
    """The columns that weren't aliased, once it is clear that the others still are."""
    full, aliased = source.layout, set(before.aliased)
    if not aliased:
        return full
    null_vector = moved_null_vector(before, full)
    size = np.abs(null_vector) @ (np.abs(scaling.mean) + scaling.width)
    broken = source.reduce(partial(_block_largest, null_vector[full.column_indices]), combine=max)
    if broken > _SAME_RELATION * size:
        raise SgdglmError(
            f"The new rows would identify some of the aliased columns {listed(before.aliased)}, "
            "but the fit does not hold what those were in the earlier rows: a one-pass fit "
            "doesn't, nor does a file of format 1. Fit all the rows again."
        )
    return full.select(column.column_index for column in full.columns if column.name not in aliased)


def usable(basis: Basis) -> Basis:
    """The new rows' own coordinates, with a scale even for the columns that are constant there."""
    size = np.where(basis.center == 0, 1, np.abs(basis.center))
    return replace(basis, scale=np.where(basis.scale > 0, basis.scale, size))


def _diagonal(values: np.ndarray) -> sparse.csr_array:
    at = np.arange(len(values))
    return sparse.csr_array((values, (at, at)), (len(at), len(at)))


def _picks(at: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that takes those entries of a vector."""
    return sparse.csr_array((np.ones(len(at)), (np.arange(len(at)), at)), (len(at), size))


def _constant(basis: Basis) -> sparse.csr_array:
    """The θ whose η is 1 in every row, as a column. Only a design with an intercept uses it."""
    return sparse.csr_array(basis.from_user(np.eye(len(basis.scale), 1)))


def _back(
    before: Before, aliases: sparse.csr_array | None, layout: Layout, basis: Basis
) -> sparse.csr_array:
    """Each column on the old rows, as a mix of the old design's. A new level's is zero there."""
    back = _picks(places(before.design.layout, layout), layout.size)
    if aliases is None:
        return back
    index = {column.name: k for k, column in enumerate(layout.columns)}
    pairs = [(a, index[name]) for a, name in enumerate(before.aliased) if name in index]
    which, at = np.array(pairs, dtype=int).reshape(-1, 2).T
    shifts = _constant(before.design.basis) @ sparse.csr_array(basis.center[None, at])
    standardized = (aliases[:, which] - shifts) @ _diagonal(1 / basis.scale[at])
    return sparse.csr_array(back + standardized @ _picks(at, layout.size))


def _without_rounding(gram: sparse.csr_array, basis: Basis) -> sparse.csr_array:
    real = _diagonal(1.0 * (gram.diagonal() > _ONLY_ROUNDING * (basis.center / basis.scale) ** 2))
    return sparse.csr_array(real @ gram @ real)


def _independent(
    gram: sparse.csr_array, layout: Layout, basis: Basis, old: np.ndarray
) -> np.ndarray:
    """A mask of the old columns, and of the others that the columns before them don't span."""
    kept = gram.diagonal() > 0
    kept[old] = True
    present = np.flatnonzero(kept)
    diagonal = int((present >= layout.size - diagonal_size(layout, basis)).sum())
    curvature: CurvatureMatrix = as_curvature(gram[present][:, present], diagonal)
    factor = curvature.factor()
    if factor is None or factor.smallest_pivot() <= SUSPECT:
        order = np.lexsort([layout.column_indices[present], ~np.isin(present, old)])
        lost = dependent_columns(curvature.matrix(), order, curvature.main_diagonal())[0]
        kept[present[lost]] = False
        kept[old] = True
    return kept
