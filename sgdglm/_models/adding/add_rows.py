"""Adding new rows to a fit, without its old ones. docs/new-rows.md gives the method."""

from sgdglm._design.formula.binding import Formula
from sgdglm._errors import SgdglmError, listed, unknown
from sgdglm._family import LARGEST_THETA
from sgdglm._fitting.findings import REFIT
from sgdglm._models import limits
from sgdglm._models.adding.descent import IS_IMPLICIT
from sgdglm._models.fitted import Fitted
from sgdglm._models.pipeline import fit_model
from sgdglm._solvers.progress import Progress
from sgdglm._sources.table import Table


def add_rows(old: Fitted, table: Table, progress: Progress) -> Fitted:
    """The fit of the old rows and the table's, with its warnings given."""
    limits.refuse(old.model.names(old.family), [limits.ADD_ROWS])
    if reason := _obstacle(old):
        raise SgdglmError(f"Rows can't be added to this fit: {reason}")
    if _is_empty(table, old.spec.formula):
        return old
    return fit_model(table, old.spec.formula, old.family, old.options, progress, earlier=old)


def _is_empty(table: Table, formula: Formula) -> bool:
    """Whether it has the formula's columns, but no rows. Only its first rows are read."""
    table.prepare(formula)
    columns = formula.columns()
    if absent := [name for name in columns if name not in table.columns]:
        raise unknown("column", absent[0], table.columns)
    return not any(len(chunk) for chunk in table.chunks(columns))


def _obstacle(old: Fitted) -> str | None:
    """Why this fit can't do without its old rows, though its model could, and what to do."""
    estimate, options = old.estimate, old.options
    history, certifies = estimate.history, estimate.run.certifies
    if options.clustered:
        return f"clustered errors need all of each cluster's rows. {REFIT}"
    if options.cov_type in ("HC2", "HC3"):
        return f'{options.cov_type} needs every row\'s leverage. {REFIT} Or use cov_type="HC1".'
    if not old.family.is_glm:
        if estimate.separation is not None or estimate.family.shape == LARGEST_THETA:
            return (
                "some of its parameters had no finite estimate, where its quadratic is flat. "
                f"{REFIT}"
            )
        if not estimate.uncertainty.covariance.known:
            return f"it found no maximum. {REFIT}"
    if old.spec.across_rows:
        return (
            f"{listed(old.spec.across_rows)} depends on all the rows together. Use mean(x), sd(x) "
            "or scale(x), which keep what they learnt, or add it as a column."
        )
    if not (certifies or options.method in IS_IMPLICIT):
        return f'method="{options.method}" can\'t go on. Use method="natural" or "implicit".'
    if estimate.shape_se is not None and not (certifies and estimate.family.name != "tweedie"):
        return (
            f"the shape of {estimate.family} can't follow them. Give it in family=, and fit again."
        )
    if certifies and estimate.information is None:
        return f"its file, of format 1, does not hold the information. {REFIT}"
    if estimate.on_edge:
        return f"its maximum is on the edge of the link's range, which some old row sets. {REFIT}"
    if estimate.separated and (history is None or history.perfect is None):
        return (
            f"{listed(old.names[k] for k in estimate.separated)} had no finite estimate, and the "
            f"fit holds too little of the rows that were fitted perfectly to find one. {REFIT}"
        )
    return None
