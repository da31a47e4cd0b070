"""The coefficients' covariance.

By Frisch–Waugh–Lovell, the inverse information and the sandwich of the columns, once the factors
are projected out of them, are the coefficients' share of those of the model with dummies.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from sgdglm._algebra.covariance import Dense, Unknown
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import STUDENT, Uncertainty
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.sandwich import clustered, whole_sandwich
from sgdglm._models.absorbed.components import identified
from sgdglm._models.absorbed.curvature import AbsorbedCurvature
from sgdglm._models.absorbed.objective import AbsorbedProblem, Point
from sgdglm._models.absorbed.pieces import Piece, Rows
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._models.absorbed.projection import Projected, project
from sgdglm._models.absorbed.scores import cluster_meat, not_nested, row_outer
from sgdglm._sources.held import zeros

_WALD = (
    "Plus or minus the learning rate, here the inverse Fisher information, so they are the "
    "MLE's Wald intervals."
)


def _add_gradient(piece: Piece, gradient: np.ndarray) -> None:
    gradient += piece.slope @ piece.x


@dataclass(frozen=True, eq=False)
class Bread:
    """The coefficients' information at a point, in the coordinates of the estimate.

    `last` is the problem's columns with the factors projected out under Fisher's weights, or None
    if the weights are still the first ones. `rows` have those columns, and the slopes. The columns
    are the estimate's times `transform`, and `triangle` is the R of their QR decomposition. `root`
    times its transpose is the inverse information. `certain` is as in `Projected`.
    """

    last: Projected | None
    rows: Rows
    transform: np.ndarray
    triangle: np.ndarray
    root: np.ndarray
    certain: bool

    @classmethod
    def at(
        cls,
        problem: AbsorbedProblem,
        point: Point,
        setup: AbsorbedSetup,
        known: AbsorbedCurvature | None,
    ) -> "Bread":
        """`known` is the curvature at that point, if the steps left it."""
        rows, transform, first, last = point.rows, setup.transform, setup.projected, None
        if problem.p and not problem.family.is_linear:
            if not problem.family.is_canonical:
                rows, known = problem.at(point.theta, point.alpha, True, rows).rows, None
            known = known or AbsorbedCurvature.of(rows, problem.numbering, problem.p)
            last = project(replace(known, rows=rows), np.full(problem.p, -1.0))
            rows, transform = last.rows, transform @ last.transform
        transform, triangle = transform[setup.order], (last or first).triangle
        root = solve_triangular(triangle, transform.T, trans="T").T
        return cls(last, rows, transform, triangle, root, first.certain and (last or first).certain)

    def gain(self) -> float:
        """gᵀH⁻¹g for the coefficients alone, by arithmetic that the steps don't share."""
        (gradient,) = self.rows.total(zeros(len(self.triangle)), _add_gradient)
        return float(np.square(solve_triangular(self.triangle, gradient, trans="T")).sum())

    @property
    def information(self) -> CurvatureMatrix:
        root = np.linalg.solve(self.transform.T, self.triangle.T)
        return CurvatureMatrix.dense(root @ root.T)

    def around(self, meat: np.ndarray) -> np.ndarray:
        """The sandwich, for a meat of the rows' own columns."""
        half = solve_triangular(self.triangle, self.root.T).T
        product = half @ meat @ half.T
        return np.asarray(product + product.T) / 2


def plain(problem: AbsorbedProblem, point: Point, bread: Bread) -> Uncertainty:
    """The covariance that the model itself implies."""
    inverse = Dense(bread.root @ bread.root.T)
    if not problem.family.estimates_dispersion:
        return Uncertainty(inverse, _WALD)
    if problem.df_resid <= 0 or problem.is_exact(point):
        cause = (
            "there are no residual degrees of freedom"
            if problem.df_resid <= 0
            else "the fit is exact"
        )
        return Uncertainty(
            Unknown(problem.p),
            f"The dispersion and the standard errors can't be estimated: {cause}.",
        )
    return Uncertainty(inverse.times(problem.dispersion(point)), _WALD, STUDENT, problem.df_resid)


def robust(
    problem: AbsorbedProblem,
    bread: Bread,
    own: Uncertainty,
    setup: AbsorbedSetup,
    options: Options,
    spec: Spec,
) -> tuple[Uncertainty, list[str]]:
    """The sandwich that the options ask for in place of the model's `own`, and any warnings."""
    p, kind = problem.p, "HC1" if options.cov_type == "HC1" else "HC0"
    if not options.is_robust or not own.covariance.known or p == 0:
        return own, []
    if problem.df_resid <= 0:
        raise SgdglmError("Robust errors need more rows than coefficients and absorbed effects.")
    if not options.clustered:
        multiple = setup.nobs / problem.df_resid if kind == "HC1" else 1.0
        covariance = Dense(bread.around(row_outer(bread.rows, p)), multiple)
        return replace(own, covariance=covariance, reason=f"Robust sandwich ({kind})."), []
    meats = [cluster_meat(bread.rows, p, way, len(ids)) for way, ids in enumerate(spec.clusters)]
    rank = p
    if kind == "HC1":  # effects nested in a cluster cost it nothing, but one constant remains
        factors = not_nested(bread.rows, problem.numbering, len(spec.formula.clusters))
        rank += max(identified(setup.pairs, setup.effects.levels, factors), 1)
    counts, unit = [meat.clusters for meat in meats], CurvatureMatrix.dense(np.eye(p))
    found = whole_sandwich(lambda way, _: bread.around(meats[way].outer), unit, counts)
    return clustered(found, spec, counts, kind, setup.nobs, rank)
