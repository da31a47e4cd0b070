"""Take out of the columns what the absorbed factors explain, by weighted least squares.

What is left gives the coefficients' information and their sandwich (Frisch–Waugh–Lovell), and a
column with nothing left is aliased.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.null_space import mixture
from sgdglm._kernels.levels import subtract_effects
from sgdglm._models.absorbed.curvature import AbsorbedCurvature, add_gram
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._sources.held import Totals, zeros

PROJECTING = "of conjugate gradients, to project the absorbed factors out of the columns"

# A column's squared error is bounded by this share of the sum of squares that is left in it.
_PRECISION = 1e-5
# Where no standard error depends on them, the columns' errors may add up to this share. It is
# below `_WELL_CONDITIONED`, so they can't hide a combination of the columns that is aliased.
_ROUGH = 0.01
# What is left is found by a subtraction, which can't resolve less than this share of the whole.
_RESOLVED = 1e-13
# Unless every combination of the columns keeps this share of their squares, its own error could be
# much larger than theirs. The columns are then made orthonormal and projected again.
_WELL_CONDITIONED = 0.03
# Each round resolves a further factor of 10⁸ in length, so few are ever needed.
_MOST_ROUNDS = 6
# Columns are solved for in groups, each with about this many values for all the levels.
_GROUP_VALUES = 36_000_000


class Projected(NamedTuple):
    """Rows whose columns are x·transform − D·explained, for the columns x that were given.

    `triangle` is the R of their QR decomposition, under the rows' weights. `null` has a column for
    each aliased column of x: a combination of x that the factors explain, with a 1 for that column.
    `null_effects` are the effects that explain `null @ null_mixture`, which mixes all of those.
    `certain` is false if conjugate gradients ran out of steps.
    """

    rows: Rows
    transform: np.ndarray
    explained: np.ndarray
    triangle: np.ndarray
    aliased: list[int]
    null: np.ndarray
    null_effects: np.ndarray | float
    certain: bool

    @property
    def null_mixture(self) -> np.ndarray:
        return mixture(len(self.transform))[self.aliased]

    def rebased(self, theta: np.ndarray) -> np.ndarray:
        """The coefficients and effects that give these columns the η that θ gave the first ones."""
        p = len(self.transform)
        coefficients = solve_triangular(self.transform, theta[:p], check_finite=False)
        return np.r_[coefficients, theta[p:] + self.explained @ coefficients]

    def then(self, later: "Projected") -> "Projected":
        """This projection, followed by a later one of its own columns, which this uses up."""
        explained = later.explained
        explained += self.explained @ later.transform
        return self._replace(
            rows=later.rows,
            transform=self.transform @ later.transform,
            explained=explained,
            triangle=later.triangle,
            certain=self.certain and later.certain,
        )


def _left(squares: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return np.maximum(squares - gain, _RESOLVED * squares)


def _precise(
    precision: float, squares: np.ndarray, gain: np.ndarray, error: np.ndarray, _: object
) -> np.ndarray:
    return error <= precision * _left(squares, gain)


def _explain(
    curvature: AbsorbedCurvature, precision: float, count: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each column's effects, the length that they leave, and whether both are precise."""
    explained, squares = curvature.cross, curvature.gram.diagonal()
    effects_only = curvature.effects_only()
    left, certain = np.empty(len(squares)), True
    groups = min(len(squares), -(-explained.size // _GROUP_VALUES))
    for group in np.array_split(np.arange(len(squares)), groups):
        enough = partial(_precise, precision, squares[group])
        right = explained if groups == 1 else explained.take(group, axis=1)
        solved, gain, error = effects_only.solve(right, enough, count)
        if groups > 1:
            explained[:, group] = solved
        left[group], certain = _left(squares[group], gain), certain and all(enough(gain, error, 0))
    return explained, np.sqrt(left), certain


def _subtracted(explained: np.ndarray, piece: Piece) -> Piece:
    x = np.empty_like(piece.x)
    subtract_effects(piece.codes, piece.x, explained, x)
    return piece._replace(x=x)


def _transformed(matrix: np.ndarray, piece: Piece) -> Piece:
    return piece._replace(x=piece.x @ matrix)


def _stacked(first: Totals, second: Totals) -> Totals:
    first[0][:] = np.linalg.qr(np.vstack([first[0], second[0]]), mode="r")
    return first


def _add_to_triangle(piece: Piece, triangle: np.ndarray) -> None:
    _stacked((triangle,), (piece.x * np.sqrt(piece.weight)[:, None],))


def _triangle(rows: Rows, lengths: np.ndarray) -> tuple[np.ndarray, bool]:
    """The columns' triangle, and whether they are well conditioned for those expected lengths."""
    start = zeros((len(lengths), len(lengths)))
    (gram,) = rows.total(start, add_gram)
    if (
        lengths.all()
        and np.linalg.eigvalsh(gram / lengths / lengths[:, None])[0] > _WELL_CONDITIONED
    ):
        return np.linalg.cholesky(gram).T, True
    return rows.total(start, _add_to_triangle, _stacked)[0], False


def _dependent(triangle: np.ndarray, floor: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The columns of which earlier ones leave less than `floor`, and a null vector for each."""
    spanned, lost = np.empty_like(triangle), []
    kept: list[int] = []
    for j, rest in enumerate(triangle.T):
        for _ in range(2):  # once leaves too much rounding
            rest = rest - (spanned[: len(kept)] @ rest) @ spanned[: len(kept)]
        if (length := np.linalg.norm(rest)) > floor[j]:
            spanned[len(kept)] = rest / length
            kept.append(j)
        else:
            lost.append(j)
    null = np.eye(len(triangle))[:, lost]
    on_kept = spanned[: len(kept)] @ triangle
    if kept and lost:
        earlier = np.less.outer(kept, lost)
        null[kept] = -solve_triangular(on_kept[:, kept], on_kept[:, lost] * earlier)
    return lost, null


def project(
    curvature: AbsorbedCurvature, floor: np.ndarray, count: Callable[[], None], rough: bool = False
) -> Projected:
    """Project the curvature's rows, and use up its `cross`.

    A column is aliased if the root mean square that is left of it is under its `floor`.
    `count` is called at each step of conjugate gradients.
    """
    rows, numbering, p = curvature.rows, curvature.numbering, len(floor)
    precision = _ROUGH / max(p, 1) if rough else _PRECISION
    unit = np.sqrt(curvature.total_weight)
    kept, aliased, null = np.arange(p), [], np.empty((p, 0))
    current, transform, explained = rows, np.eye(p), None
    rounds = 0
    null_effects: np.ndarray | float = 0.0
    while len(kept):
        more, lengths, certain = _explain(curvature, precision, count)
        explained = more if explained is None else explained + more
        current = current.map(partial(_subtracted, more))
        triangle, well_conditioned = _triangle(current, lengths)
        scale = transform[kept].diagonal()
        lost, vectors = _dependent(triangle, floor[kept] * np.abs(scale) * unit)
        rounds += 1
        if lost:  # later columns may have been mixed with these, so the rest start again
            aliased += kept[lost].tolist()
            null = np.hstack([null, transform @ vectors / scale[lost]])
            null_effects += explained @ (vectors / scale[lost] @ mixture(p)[kept[lost]])
            kept = np.delete(kept, lost)
            transform, explained, rounds = np.eye(p)[:, kept], None, 0
            current = rows.map(partial(_transformed, transform))
        elif well_conditioned or rounds == _MOST_ROUNDS:
            certain = certain and well_conditioned
            return Projected(
                current, transform, explained, triangle, aliased, null, null_effects, certain
            )
        else:
            rotation = solve_triangular(triangle, unit * np.eye(len(kept)))
            transform, explained = transform @ rotation, explained @ rotation
            current = current.map(partial(_transformed, rotation))
        curvature = curvature.with_columns(current, len(kept))
    nothing = np.empty((numbering.size, 0))
    return Projected(
        current, transform, nothing, np.empty((0, 0)), aliased, null, null_effects, True
    )
