"""Every fit, from a table to a result: prepare, solve, certify, report."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from sgdglm._design.formula.binding import Formula
from sgdglm._errors import warn
from sgdglm._family import Family
from sgdglm._fitting import findings
from sgdglm._fitting.checks import check_family
from sgdglm._fitting.estimate import Finding, Run
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.response import check_response_kind
from sgdglm._fitting.sampling_weights import like_a_population
from sgdglm._fitting.variances.variance import variance_of
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted
from sgdglm._models.kinds import model_of
from sgdglm._models.model import Request
from sgdglm._models.outer_loop import certified
from sgdglm._solvers.progress import ENDING, Progress
from sgdglm._sources.table import Table, opened


def fit_model(
    table: Table,
    formula: Formula,
    family: Family,
    options: Options,
    progress: Progress,
    guess: pd.Series | None = None,
    earlier: Fitted | None = None,
) -> Fitted:
    """Fit the table's rows, and give the fit's warnings.

    `guess` is a warm start, by name. With an `earlier` fit, the rows are added to it.
    """
    check_family(formula, family, options)
    model = model_of(formula, family, options)
    names = [*limits.names_of_design(options), *model.names(family)]
    limits.refuse(names, limits.asked_for(formula, options))
    formula = replace(formula, labelled_response=family.has_labels)
    progress.report("reading")
    with opened(table, formula, options.seed, earlier.spec if earlier else None) as rows:
        check_response_kind(rows.spec, rows.scan, rows.source, family)
        request = Request(rows, family, options, progress, guess)
        prepared = model.extend(request, earlier) if earlier else model.prepare(request)
        variance = variance_of(options, rows.spec)
        found = certified(prepared, variance, options)
        fitted = found.prepared.report(Fitted.of(model, request, found.estimate))
        estimate = fitted.estimate.having(like_a_population(rows, fitted.estimate, options))
    estimate = replace(estimate, run=_with_all_work(estimate.run, request))
    estimate = estimate.having(findings.of_any_fit(estimate, options))
    if variance is not None:
        estimate = variance.reported(estimate, fitted.names)
    estimate = estimate.having(map(Finding, fitted.spec.warnings))
    for message in estimate.warnings:
        warn(message)
    return replace(fitted, estimate=estimate)


def _with_all_work(run: Run, request: Request) -> Run:
    """The last solve's run, with the passes, steps and reads of the whole fit counted."""
    progress = request.progress
    warm_ups = progress.passes - run.passes if run.certifies else run.warm_ups
    reads = 1 + round(request.rows.source.reads.total)  # the first one checked the values
    reads -= progress.outside_passes - run.last_step  # the summary names those steps apart
    return replace(
        run,
        warm_ups=warm_ups,
        sweeps=max(reads - run.passes - warm_ups, 0),
        full_steps=dict(progress.full_steps - Counter({ENDING: int(run.last_step)})),
    )
