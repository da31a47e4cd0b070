"""Two stages beside absorbed factors, which are projected out of all the columns just once.

The projected columns U are the model's own and then the instruments. W, X̂ and V are each U times a
small matrix.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models.absorbed.information import Bread
from sgdglm._models.absorbed.joint_errors import JointErrors
from sgdglm._models.absorbed.model import AbsorbedModel, PreparedAbsorbed
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._models.absorbed.point import Point
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._models.absorbed.scores import AbsorbedScores
from sgdglm._models.fitted import Fitted
from sgdglm._models.instruments.first_stage import NOTHING_LEFT, PROJECTING, Columns, FirstStage
from sgdglm._models.instruments.two_stages import TwoStages
from sgdglm._models.model import Request, Round
from sgdglm._sources.table import Opened


def _second_stage(to_fitted: np.ndarray, shift: np.ndarray, piece: Piece) -> Piece:
    offset = piece.offset
    if shift.any():
        offset = piece.x @ shift + (0 if offset is None else offset)
    return piece._replace(x=piece.x @ to_fitted, offset=offset)


def _first_stage(to_w: np.ndarray, residual: np.ndarray, piece: Piece) -> Piece:
    return piece._replace(x=piece.x @ to_w, slope=piece.prior * (piece.x @ residual))


def _on_u(whole: AbsorbedSetup) -> np.ndarray:
    """What the factors leave of each standardized column, aliased or not, as a mix of U."""
    projected = whole.projected
    size, aliased = len(projected.transform), projected.aliased
    mixes = np.eye(size)
    mixes[:, aliased] = -projected.null
    return np.asarray(solve_triangular(whole.transform, np.delete(mixes, aliased, axis=0)))


def _orthonormal(vectors: np.ndarray, floor: float) -> tuple[np.ndarray, list[int]]:
    """Gram–Schmidt on the columns, and those of which no more than `floor` was left."""
    basis, lost = vectors[:, :0], []
    for k, rest in enumerate(vectors.T):
        for _ in range(2):  # once leaves too much rounding
            rest = rest - basis @ (rest @ basis)
        if (length := np.linalg.norm(rest)) > floor:
            basis = np.column_stack([basis, rest / length])
        else:
            lost.append(k)
    return basis, lost


def _of_model(whole: AbsorbedSetup, linear: PreparedAbsorbed, options: Options) -> AbsorbedSetup:
    """Less the instruments, but for the rows' columns and their triangle."""
    projected, size = whole.projected, linear.source.layout.size
    layout, is_own = whole.layout.select(range(size)), np.less(projected.aliased, size)
    aliasing = whole.effects.aliasing if is_own.any() else None
    if aliasing is not None:
        aliasing = aliasing._replace(columns=aliasing.columns[:size])
        if not is_own.all():  # then it has an instrument in it, which new rows lack
            aliasing = linear.prepared_rows(options).effects.aliasing
    projected = projected._replace(
        transform=projected.transform[:size, : layout.size],
        explained=projected.explained[:, : layout.size].copy(),
        aliased=[k for k in projected.aliased if k < size],
        null=projected.null[:size, is_own],
    )
    return replace(
        whole,
        source=whole.source.laid_out(linear.source.layout),
        effects=replace(whole.effects, aliasing=aliasing),
        layout=layout,
        projected=projected,
    )


@dataclass(frozen=True, eq=False)
class _Given(PreparedAbsorbed):
    """The absorbed model, on rows that have been set up already."""

    given: AbsorbedSetup = field(kw_only=True)

    def prepared_rows(self, options: Options) -> AbsorbedSetup:
        return self.given


@dataclass(frozen=True, eq=False)
class AbsorbedStages(TwoStages):
    """`u` has the rows. The `to_` matrices take U to an orthonormal W, to X̂, and to V."""

    linear: _Given
    u: Rows
    to_w: np.ndarray
    to_fitted: np.ndarray
    to_residuals: np.ndarray

    @classmethod
    def of(cls, request: Request) -> "AbsorbedStages":
        rows, _, options, progress, _ = request
        linear, columns = AbsorbedModel().prepare(request), Columns.of(rows.spec)
        assert isinstance(linear, PreparedAbsorbed)
        everything = rows.source.laid_out(columns.layout(*columns[:3]))
        whole = replace(linear, source=everything).prepared_rows(options)
        columns = columns.keeping(set(whole.layout.column_indices.tolist()))

        progress.count(PROJECTING)
        triangle, on_u, setup = (
            whole.projected.triangle,
            _on_u(whole),
            _of_model(whole, linear, options),
        )
        ordinary, instrumented, instruments = (
            [c.column_index for c in part] for part in columns[:3]
        )
        spanned = np.linalg.qr(triangle @ on_u[:, ordinary])[0]
        unit = np.sqrt(whole.response.weight)  # about the length of a standardized column
        w, lost = _orthonormal(
            np.c_[unit * spanned, triangle @ on_u[:, instruments]], NOTHING_LEFT * unit
        )
        columns, found = columns.without([instruments[k - len(ordinary)] for k in lost])
        to_w, projection = solve_triangular(triangle, w), w.T @ triangle[:, : setup.p]

        scale = setup.basis.scale[
            [list(setup.layout.column_indices).index(k) for k in instrumented]
        ]
        own = on_u[:, instrumented] * scale
        gamma = w.T @ triangle @ own
        to_residuals, eye = own - to_w @ gamma, np.eye(w.shape[1])
        squares = np.square(triangle @ to_residuals).sum(axis=0)
        gram, picks = CurvatureMatrix.dense(eye), eye[:, len(ordinary) :]
        first = FirstStage(columns, gram, gamma, squares, picks, found)

        projected = setup.projected._replace(
            triangle=np.asarray(np.linalg.qr(projection, mode="r"))
        )
        given = _Given(**vars(linear), given=replace(setup, projected=projected))
        matrices = to_w, to_w @ projection, to_residuals
        return cls(first, np.zeros(len(squares)), given, whole.projected.rows, *matrices)

    def _second_setup(self, held: np.ndarray) -> AbsorbedSetup:
        given = self.linear.given
        rows = self.u.map(partial(_second_stage, self.to_fitted, self.to_residuals @ held))
        return replace(given, projected=given.projected._replace(rows=rows))

    def joint_errors(self, fitted: Fitted, rows: Opened) -> JointErrors:
        """V is orthogonal to the dummies, so they explain as much of X̂ as they do of X."""
        return JointErrors.of(fitted, rows, self._second_setup(self.instrumented(fitted.estimate)))

    def second_stage(self, options: Options) -> Round:
        linear, setup = self.linear, self._second_setup(self.held)
        end = linear.end and linear.end._replace(setup=setup)
        found = replace(linear, given=setup, end=end).solve(options)
        assert isinstance(found.prepared, _Given)
        return found._replace(prepared=replace(self, linear=found.prepared))

    def scores(self, estimate: Estimate) -> Scores:
        return self.linear.scores(estimate)

    def first_scores(self, first: Estimate, column: int) -> Scores:
        rows = self.u.map(partial(_first_stage, self.to_w, self.to_residuals[:, column]))
        eye = np.eye(first.rank)
        return AbsorbedScores(first, self.linear.given, rows, Bread(eye, eye))

    def _on_u_at(self, estimate: Estimate, own: np.ndarray) -> Point:
        """At the fitted effects, with `own` for the first columns of U and zero for the rest."""
        assert self.linear.end is not None
        effects, size = self.linear.end.solution.theta[estimate.rank :], len(self.to_w)
        theta = np.r_[own, np.zeros(size - len(own)), effects]
        return Point.of(self.u, estimate.family, theta, size)

    def moments(self, estimate: Estimate) -> np.ndarray:
        assert self.linear.end is not None
        own = self.linear.end.solution.theta[: estimate.rank]
        return np.asarray(self._on_u_at(estimate, own).coefficients_gradient @ self.to_w)

    def within(self, estimate: Estimate) -> float:
        """U is orthogonal to the dummies, so the effects are also those of a fit without it."""
        return self._on_u_at(estimate, np.empty(0)).sums.pearson

    def linear_report(self, fitted: Fitted) -> Fitted:
        return self.linear.report(fitted)
