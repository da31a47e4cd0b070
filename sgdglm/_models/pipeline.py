"""From a table and a model of any kind to a finished fit."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from sgdglm._design.formula.binding import Formula
from sgdglm._errors import warn
from sgdglm._family import Family
from sgdglm._fitting.checks import check_model
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.finishing import with_reads
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.response import check_response_kind
from sgdglm._fitting.variances.sandwich import fit_robustly, negative_variances
from sgdglm._models.adding.first_history import with_history
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.firth import fit_firth, sandwich_warnings
from sgdglm._models.glm.model import fit
from sgdglm._models.glm.shape import power_warnings
from sgdglm._models.glm.zeros import excess_zeros
from sgdglm._models.joint.tally import check_outcomes
from sgdglm._objectives.likelihoods.kinds import likelihood_of
from sgdglm._objectives.objective import Scored
from sgdglm._solvers.problem import Progress
from sgdglm._sources.table import Opened, Table, dropped, opened


def fit_model(
    table: Table,
    formula: Formula,
    family: Family,
    options: Options,
    progress: Progress,
    guess: pd.Series | None = None,
) -> Fitted:
    """Read the rows, fit, and give the fit's warnings. `guess` is a warm start, by name."""
    check_model(formula, family, options)
    formula = replace(formula, labelled_response=family.has_labels)
    progress.report("reading")
    with opened(table, formula, options.seed) as rows:
        spec, source, effects = rows.spec, rows.source, None
        check_response_kind(spec, rows.scan, source, family)
        warnings = check_outcomes(spec, rows.scan, family) if family.has_labels else []
        warm = None if guess is None else np.nan_to_num(guess.reindex(spec.names).to_numpy())
        if spec.absorbed:
            from sgdglm._models.absorbed.model import fit_absorbed

            estimate, effects = fit_absorbed(
                source, family, options, spec, warm=warm, progress=progress
            )
            warnings += negative_variances(estimate, spec, spec.names)
        else:
            estimate = _with_errors(rows, family, options, progress, warm)
        fitted = replace(_fitted(rows, family, options, estimate), effects=effects)
        zeros = excess_zeros(fitted.objective(source), estimate.theta) if family.is_glm else None
    warnings += estimate.warnings + (
        power_warnings(estimate.family) if family.shape is None else []
    )
    for message in warnings:
        warn(message)
    run = estimate.run if spec.absorbed else with_reads(estimate.run, source)
    return replace(fitted, estimate=replace(estimate, warnings=warnings, run=run), zeros=zeros)


def _with_errors(
    rows: Opened, family: Family, options: Options, progress: Progress, warm: np.ndarray | None
) -> Estimate:
    """The estimate with the covariance that the options ask for."""
    once = partial(_once, rows, family, progress, warm)
    if options.is_robust:
        names = [c.name for c in likelihood_of(family, rows.spec).coefficients(rows.spec)]
        estimate = fit_robustly(once, options, rows, [*names, "theta"])
        if options.firth:
            warnings = estimate.warnings + sandwich_warnings(estimate, names)
            estimate = replace(estimate, warnings=warnings)
    else:
        estimate = once(options)[0]
    return with_history(estimate, rows.spec, rows.source, options) if family.is_glm else estimate


def _once(
    rows: Opened, family: Family, progress: Progress, warm: np.ndarray | None, options: Options
) -> tuple[Estimate, Scored, np.ndarray]:
    """An estimate with the model's own errors, its objective, and θ minus the optimum."""
    source, name = rows.source, rows.spec.formula.response.text
    if options.firth:
        estimate, gap = fit_firth(source, family, options, name, progress)
        return estimate, _fitted(rows, family, options, estimate).objective(source), gap
    if family.is_glm:
        estimate = fit(source, family, options, response_name=name, warm=warm, progress=progress)
    else:
        from sgdglm._models.joint.model import fit_joint

        estimate = fit_joint(source, rows.spec, family, options, progress)
    assert estimate.history is not None
    gap = estimate.history.gap
    return estimate, _fitted(rows, family, options, estimate).objective(source), gap


def _fitted(rows: Opened, family: Family, options: Options, estimate: Estimate) -> Fitted:
    scan = rows.scan
    return Fitted(
        spec=rows.spec,
        family=family,
        options=options,
        estimate=estimate,
        dropped=dropped(scan),
        sampled=rows.sampled,
        checksum=scan.checksum,
        rows_checksum=scan.rows_checksum,
        total=scan.total,
        incomplete=tuple(scan.missing),
    )
