"""A fit's numbers in a saved file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import Layout
from sgdglm._fitting.estimate import (
    CAVEAT,
    NORMAL,
    NOTE,
    RANDOM_SCALING,
    STUDENT,
    WARNING,
    Estimate,
    Finding,
    Run,
    Uncertainty,
)
from sgdglm._fitting.methods import METHODS
from sgdglm._models.extras import Extras
from sgdglm._models.fitted import Fitted
from sgdglm._models.model import Model
from sgdglm._objectives.predictors import Design
from sgdglm._records import matrices
from sgdglm._records.fields import Field
from sgdglm._records.tagged import listed_array
from sgdglm._results.saved.model import read_family, write_family


def write_estimate(fitted: Fitted) -> dict[str, Any]:
    estimate, information = fitted.estimate, fitted.estimate.information
    standard = None if estimate.standard is estimate.basis else estimate.standard
    return {
        "figures": {
            "family": write_family(estimate.family),
            "shape_se": estimate.shape_se,
            "nobs": estimate.nobs,
            "deviance": estimate.deviance,
            "null_deviance": estimate.null_deviance,
            "pearson": estimate.pearson,
            "dispersion": estimate.dispersion,
            "llf": estimate.llf,
            "grouped": bool(estimate.grouped),
            "zeros": fitted.zeros and list(fitted.zeros),
        },
        "coordinates": {
            "values": listed_array(estimate.theta),
            "gap": listed_array(estimate.gap),
            "designs": [_write_design(design) for design in fitted.designs],
            "standard": matrices.write_basis(standard) if isinstance(standard, Basis) else None,
        },
        "information": matrices.write_curvature(information),
        "uncertainty": _write_uncertainty(estimate.uncertainty, information),
        "diagnosis": {
            "separated": list(estimate.separated),
            "separation": listed_array(estimate.separation),
            "on_edge": bool(estimate.on_edge),
            "findings": [{"text": text, "level": level} for text, level in estimate.findings],
        },
        "run": _write_run(estimate.run, information),
    }


def read_estimate(record: Field, spec: Spec, model: Model) -> Estimate:
    figures, coordinates, diagnosis = record["figures"], record["coordinates"], record["diagnosis"]
    family = read_family(figures["family"])
    shape_se = figures["shape_se"].optional(Field.number)
    figures["shape_se"].require(family.shape or shape_se is None, "null where there is no shape")
    likelihood = model.likelihood(family, spec, 1.0, Extras())
    specs = likelihood.specs(spec)
    designs = tuple(map(_read_design, coordinates["designs"].each(len(specs)), specs))
    arrangement = likelihood.arranged(spec, designs)
    rank = len(arrangement.column_indices)
    standard = coordinates["standard"].optional(matrices.read_basis, designs[0].layout)
    coordinates["standard"].require(
        standard is None or len(standard.scale) == rank, "null for this family"
    )
    gap = coordinates["gap"].optional(Field.vector, rank, False)
    information = record["information"].optional(matrices.read_information, rank)
    return Estimate(
        family=family,
        shape_se=shape_se,
        nobs=figures["nobs"].count(1),
        deviance=figures["deviance"].number(),
        null_deviance=figures["null_deviance"].number(),
        pearson=figures["pearson"].number(),
        dispersion=figures["dispersion"].number(),
        llf=figures["llf"].number(),
        grouped=figures["grouped"].flag(),
        theta=coordinates["values"].vector(rank),
        column_indices=arrangement.column_indices,
        basis=arrangement.basis,
        gap=np.zeros(rank) if gap is None else gap,
        standard=standard or arrangement.basis,
        designs=designs,
        information=information,
        uncertainty=_read_uncertainty(
            record["uncertainty"], arrangement.column_indices, information
        ),
        separated=diagnosis["separated"].places(len(likelihood.coefficients(spec))),
        separation=diagnosis["separation"].optional(Field.vector, rank),
        on_edge=diagnosis["on_edge"].flag(),
        findings=tuple(map(_read_finding, diagnosis["findings"].each())),
        run=_read_run(record["run"], rank, information),
    )


def _read_finding(field: Field) -> Finding:
    return Finding(field["text"].text(), field["level"].one_of([WARNING, CAVEAT, NOTE]))


def _write_design(design: Design) -> dict[str, Any]:
    return {
        "positions": design.layout.column_indices.tolist(),
        "basis": matrices.write_basis(design.basis),
        "aliasing": listed_array(design.null_vector),
    }


def _read_design(field: Field, spec: Spec) -> Design:
    layout = read_layout(field["positions"], spec)
    null_vector = field["aliasing"].optional(Field.vector, len(spec.names))
    return Design(layout, matrices.read_basis(field["basis"], layout), null_vector)


def read_layout(field: Field, spec: Spec) -> Layout:
    """The columns at the positions that the field lists, which must be in the working order."""
    positions = field.places(len(spec.names))
    layout = spec.layout if len(positions) == len(spec.names) else spec.layout.select(positions)
    field.require(
        layout.column_indices.tolist() == positions, "in the order of the model's columns"
    )
    return layout


def by_name(fitted: Fitted) -> dict[str, float | None]:
    """The coefficients on the user's columns; None where a column is aliased."""
    values = fitted.by_name(fitted.estimate.basis.to_user(fitted.estimate.theta))
    return {str(name): None if np.isnan(value) else value for name, value in values.items()}


def check_coefficients(field: Field, wanted: Mapping[str, float | None]) -> None:
    """The coefficients that a file shows must be those that its coordinates give."""
    shown = field.entries()
    field.require(shown.keys() == wanted.keys(), "those of the formula")
    # Another machine may round otherwise, by a share of the largest term of a sum.
    slack = 1e-9 * max((abs(value or 0) for value in wanted.values()), default=0)
    for name, value in wanted.items():
        found = shown[name].optional(Field.number)
        same = found is value if found is None or value is None else abs(found - value) <= slack
        shown[name].require(same, f"{value}, as its coordinates give")


def _write_uncertainty(
    uncertainty: Uncertainty, information: CurvatureMatrix | None
) -> dict[str, Any]:
    return {
        "covariance": matrices.write_covariance(uncertainty.covariance, information),
        "variances": listed_array(uncertainty.variances),
        "distribution": uncertainty.distribution,
        "df": uncertainty.df,
        "reason": uncertainty.reason,
        "cancelling": list(uncertainty.cancelling),
        "sandwich": uncertainty.sandwich,
        "max_rank": uncertainty.max_rank,
    }


def _read_uncertainty(
    field: Field, estimated: np.ndarray, information: CurvatureMatrix | None
) -> Uncertainty:
    """`estimated` has the column indices of θ."""
    rank = len(estimated)
    distribution = field["distribution"].one_of([NORMAL, STUDENT, RANDOM_SCALING])
    df = field["df"].optional(Field.count, 1)
    field["df"].require((df is not None) == (distribution == STUDENT), "given for t alone")
    variances = field["variances"].optional(Field.vector, rank, False)
    is_scaled = distribution == RANDOM_SCALING
    field["variances"].require((variances is not None) == is_scaled, "given for random scaling")
    covariance = matrices.read_covariance(field["covariance"], rank, information)
    cancelling = tuple(field["cancelling"].places(int(estimated.max(initial=0)) + 1))
    sandwich, max_rank = (
        field["sandwich"].optional(Field.text),
        field["max_rank"].optional(Field.count),
    )
    return Uncertainty(
        covariance,
        field["reason"].text(),
        distribution,
        df,
        variances,
        cancelling,
        sandwich,
        max_rank,
    )


def _write_run(run: Run, information: CurvatureMatrix | None) -> dict[str, Any]:
    rate = run.rate
    return {
        "method": run.method,
        "rate": rate if isinstance(rate, float) else matrices.write_covariance(rate, information),
        "rate_origin": run.rate_origin,
        "passes": run.passes,
        "converged": bool(run.converged),
        "distance": run.distance,
        "trace": list(run.trace),
        "distances": list(run.distances),
        "sweeps": run.sweeps,
        "warm_ups": run.warm_ups,
        "delay": run.delay,
        "last_step": bool(run.last_step),
        "full_steps": run.full_steps,
        "widening": run.widening and list(run.widening),
    }


def _read_run(field: Field, rank: int, information: CurvatureMatrix | None) -> Run:
    method, rate = field["method"].one_of(METHODS), field["rate"]
    widening = field["widening"].optional(Field.vector, 2, False)
    is_matrix = isinstance(rate.value, dict)
    return Run(
        method=method,
        rate=matrices.read_covariance(rate, rank, information) if is_matrix else rate.number(),
        rate_origin=field["rate_origin"].text(),
        passes=field["passes"].count(),
        converged=field["converged"].flag(),
        distance=field["distance"].number(),
        trace=field["trace"].vector(finite=False).tolist(),
        certifies=METHODS[method].certifies,
        distances=field["distances"].vector(finite=False).tolist(),
        sweeps=field["sweeps"].count(),
        warm_ups=field["warm_ups"].count(),
        delay=field["delay"].number(),
        last_step=field["last_step"].flag(),
        full_steps={why: steps.count(1) for why, steps in field["full_steps"].entries().items()},
        widening=None if widening is None else (float(widening[0]), float(widening[1])),
    )
