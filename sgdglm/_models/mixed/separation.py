"""Separation beside a penalty, which keeps only its own effects finite."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._fitting.finishing import with_separation
from sgdglm._fitting.preparing.glm_rows import GlmRows
from sgdglm._models.fitted import Fitted
from sgdglm._models.mixed.structure import Structure
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.separation import perfect_loss, separation
from sgdglm._solvers.certificate import UNDETERMINED


class _Penalty(NamedTuple):
    """The smooths' penalty, as more rows that determine their coefficients."""

    ridge: CurvatureMatrix

    def gram(self, bound: float, direction: np.ndarray | None) -> CurvatureMatrix:
        return self.ridge

    def verdicts(self, direction: np.ndarray) -> np.ndarray:
        return np.zeros(2, int)


def checked_for_separation(
    fitted: Fitted, glm: GlmRows, structure: Structure
) -> tuple[Estimate, list[Finding]]:
    estimate = fitted.estimate
    layout, basis, _ = estimate.designs[0]
    extent = glm.scaling.sizes(layout, basis)[1]
    errors = np.sqrt(estimate.uncertainty.covariance.diagonal())
    if not glm.response.boundary or (errors * extent).max(initial=0) < UNDETERMINED:
        return estimate, []
    source = fitted.working(glm.screened.source)
    loss = Glm(source, estimate.family).at(estimate.theta)
    fall = max(estimate.run.distance, fitted.options.tol) ** 2
    # Curves that fit every row can do so only since their penalties have gone to zero.
    shrunk = structure.penalized[structure.q :] & (estimate.deviance > perfect_loss(fall))
    none = CurvatureMatrix.zeros(layout.size, 0 if basis.expands else layout.diagonal)
    penalty = _Penalty(none.with_ridge(float(source.count) * shrunk))
    if (found := separation(source, loss, estimate.gap, fall, penalty)) is None:
        return estimate, []
    estimate, names = with_separation(estimate, found.null_vector, extent), fitted.names
    curves = {k: curve.name for curve in structure.curves for k in (*curve.free, *curve.penalized)}
    labels = [*names, *(curves[k] for k in sorted(curves))]
    named = list({labels[k]: k for k in estimate.separated}.values())
    return (
        replace(estimate, separated=[k for k in estimate.separated if k < len(names)]),
        list(findings.separation(replace(estimate, separated=named), labels)),
    )
