"""The variances of figures that depend on the absorbed effects as well as on the coefficients.

Let a figure have the gradient (g, h) in the coefficients of the projected columns x and in the
effects. Those columns are orthogonal to the dummies D, so the information has two blocks, xᵀWx and
DᵀWD. Conjugate gradients solve the second. With b = (xᵀWx)⁻¹g and u = (DᵀWD)⁻¹h, the model's
variance is φ(gᵀb + hᵀu). A row's score for the figure is its slope times its entry of xb + Du, and
any sandwich is made from those scores.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_solve
from scipy.sparse import csr_array

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.matrix.basis import Basis
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.variances.variance import Variance, variance_of
from sgdglm._kernels.levels import subtract_effects
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.effects import effects_of
from sgdglm._models.absorbed.information import Bread
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._models.absorbed.point import Point
from sgdglm._models.absorbed.preparation import AbsorbedSetup, set_up
from sgdglm._models.absorbed.projection import project
from sgdglm._models.absorbed.scores import AbsorbedScores, nested_levels
from sgdglm._models.fitted import Fitted
from sgdglm._models.model import JointVariances
from sgdglm._solvers.progress import Progress
from sgdglm._sources.table import Opened

# The error that conjugate gradients leave in a variance is bounded by this share of it.
_PRECISION = 1e-8
# This many figures are solved for at once, if their scores have no more values than this.
_FIGURES, _MOST_VALUES = 32, 1 << 25
# A figure has no error if a sandwich can't see this share of its variance under the model.
_UNSEEN = 0.1


def _uncounted() -> None:
    """These steps are no part of the fit."""


def _influence(b: np.ndarray, minus_u: np.ndarray, piece: Piece) -> Piece:
    x = np.empty((len(piece.x), b.shape[1]))
    subtract_effects(piece.codes, piece.x @ b, minus_u, x)
    return piece._replace(x=x)


@dataclass(frozen=True, eq=False)
class _FigureScores(AbsorbedScores):
    """Of figures in place of coefficients. Small-sample corrections stay the fit's `own`."""

    own: AbsorbedScores

    def clustered_rank(self, ways: int) -> int:
        return self.own.clustered_rank(ways)


def _as_coefficients(estimate: Estimate, count: int) -> Estimate:
    """An estimate of that many figures, with unit information and the same residual df."""
    return replace(
        estimate,
        column_indices=np.arange(count),
        basis=Basis.identity(count, count),
        information=CurvatureMatrix.dense(np.eye(count)),
        absorbed=estimate.absorbed + estimate.rank - count,
    )


@dataclass(frozen=True, eq=False)
class JointErrors:
    """`rows` have the projected columns, with their slopes and Fisher's weights at the estimate.

    `curvature` is that of the effects alone, and `variance` is None for the model's own.
    """

    fitted: Fitted
    setup: AbsorbedSetup
    rows: Rows
    curvature: AbsorbedCurvature
    variance: Variance | None

    @classmethod
    def of(
        cls, fitted: Fitted, opened: Opened, setup: AbsorbedSetup | None = None
    ) -> "JointErrors":
        """A `setup` is for a model whose scores aren't on its own columns."""
        family, effects = fitted.estimate.family, effects_of(fitted.extras)
        if setup is None:
            source, separations = opened.source.laid_out(fitted.layout), effects.separations
            setup = set_up(source, family, fitted.options, fitted.spec, Progress(), separations)
        theta = setup.theta_of(fitted.estimate.theta, effects)
        rows = Point.of(setup.projected.rows, family, theta, setup.p, fisher=True).rows
        curvature = AbsorbedCurvature.of(rows, setup.numbering, setup.p)
        if setup.p and not family.is_linear:
            last = project(curvature, np.full(setup.p, -1.0), _uncounted)
            setup, rows = replace(setup, projected=setup.projected.then(last)), last.rows
        variance = variance_of(fitted.options, opened.spec)
        return cls(fitted, setup, rows, curvature.effects_only(), variance)

    def variances(self, gradients: csr_array) -> JointVariances:
        step = int(np.clip(_MOST_VALUES // self.setup.source.count, 1, _FIGURES))
        starts = range(0, gradients.shape[0], step)
        lots = [self._lot(gradients[first : first + step].toarray().T) for first in starts]
        return JointVariances(*map(np.concatenate, zip(*lots, strict=True)))

    def _lot(self, gradients: np.ndarray) -> JointVariances:
        g, h = self.setup.solver_gradients(gradients)
        b = cho_solve((self.setup.projected.triangle, False), g) if len(g) else g
        of_coefficients = np.einsum("ij,ij->j", g, b)

        def enough(gain: np.ndarray, error: np.ndarray, _: object) -> np.ndarray:
            return np.asarray(error <= _PRECISION * (gain + of_coefficients))

        u, gain, error = self.curvature.solve(h.copy(), enough, _uncounted)
        if not enough(gain, _PRECISION**0.5 * error, 0).all():  # four digits will do
            raise SgdglmError(
                "The absorbed effects' errors could not be found: the levels are too weakly linked "
                "for conjugate gradients."
            )
        unscaled = of_coefficients + gain
        own = self.fitted.estimate.dispersion * unscaled
        if self.variance is None:
            return JointVariances(own, own, np.zeros(len(own), dtype=bool))
        unseen = [self._nested[span] @ np.square(h[span]) for span in self._spans]
        return JointVariances(self._sandwich(b, u), own, np.max(unseen, 0) > _UNSEEN * unscaled)

    def _sandwich(self, b: np.ndarray, u: np.ndarray) -> np.ndarray:
        assert self.variance is not None
        estimate, eye = self.fitted.estimate, np.eye(b.shape[1])
        own = AbsorbedScores(estimate, self.setup, self.rows, Bread(eye, eye))
        rows = self.rows.map(partial(_influence, b, -u))
        figures = _as_coefficients(estimate, len(eye))
        scores = _FigureScores(figures, self.setup, rows, Bread(eye, eye), own)
        return self.variance.applied(scores).uncertainty.covariance.matrix().diagonal()

    @property
    def _spans(self) -> list[slice]:
        return [self.setup.numbering.span(k) for k in range(len(self.setup.numbering.counts))]

    @cached_property
    def _nested(self) -> np.ndarray:
        """One over the weight of each level that lies in one cluster or time, and else zero.

        Such a level's scores add up to zero there, so the sandwich misses the noise in its mean.
        """
        weights, formula = self.curvature.weights, self.fitted.spec.formula
        ways = len(formula.clusters) + (formula.time is not None)
        nested = np.zeros(len(weights), dtype=bool)
        for way in range(ways):
            nested |= nested_levels(self.rows, self.setup.numbering, way)
        return np.divide(1, weights, out=np.zeros(len(weights)), where=nested & (weights > 0))
