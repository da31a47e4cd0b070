"""From a table and a model to a finished fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sgdglm._design.model import Model
from sgdglm._errors import warn
from sgdglm._family import Family
from sgdglm._fitting.fit import fit
from sgdglm._fitting.fitted import Fitted
from sgdglm._fitting.options import Options
from sgdglm._fitting.response import check_response_kind
from sgdglm._fitting.robust import with_sandwich
from sgdglm._solvers.problem import Progress
from sgdglm._sources.table import Table, dropped, opened


def fit_model(
    table: Table,
    model: Model,
    family: Family,
    options: Options,
    progress: Progress,
    guess: pd.Series | None = None,
) -> Fitted:
    """Read the rows, fit, and give the fit's warnings. `guess` is a warm start, by name."""
    progress.report("reading")
    with opened(table, model, options.seed) as rows:
        survey, name = rows.survey, model.response.text
        check_response_kind(rows.spec, survey, rows.source, family)
        warm = None if guess is None else np.nan_to_num(guess.reindex(rows.spec.names).to_numpy())
        estimate = fit(
            rows.source, family, options, response_name=name, warm=warm, progress=progress
        )
        fitted = Fitted(
            spec=rows.spec,
            family=family,
            options=options,
            estimate=estimate,
            dropped=dropped(survey),
            sampled=rows.sampled,
            checksum=survey.checksum,
            rows_checksum=survey.rows_checksum,
            total=survey.total,
            incomplete=tuple(survey.missing),
        )
        if options.is_robust:
            progress.report("robust errors")
            estimate = with_sandwich(estimate, fitted.objective(rows.source), options, rows)
    for message in estimate.warnings:
        warn(message)
    return replace(fitted, estimate=estimate)
