"""Adding new rows to a fit, without its old ones. docs/new-rows.md gives the method."""

from dataclasses import replace

from sgdglm._errors import SgdglmError, listed, warn
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.preparing.response import check_response_kind
from sgdglm._models.adding import descent, joint, quadratic
from sgdglm._models.adding.part import Part, rows_left_out
from sgdglm._models.fitted import Fitted
from sgdglm._solvers.problem import Progress
from sgdglm._sources.table import Table, dropped, opened

# Past this many standard errors from the MLE of all the rows, a warning says to fit them again.
_TOO_FAR = 0.5
_REFIT = "Fit all the rows again."


def add_rows(old: Fitted, table: Table, progress: Progress) -> Fitted:
    """The fit of the old rows and the table's, with its warnings given."""
    if reason := _obstacle(old):
        raise SgdglmError(f"Rows can't be added to this fit: {reason}")
    progress.report("reading")
    with opened(table, old.spec.formula, old.options.seed, extending=old.spec) as rows:
        scan, part = rows.scan, Part(old, rows, progress)
        check_response_kind(rows.spec, scan, rows.source, old.family)
        way = quadratic if old.estimate.run.certifies else descent
        estimate = (way if old.family.is_glm else joint).add(part)
        warnings = [*_warnings(part, estimate), *estimate.warnings]
    for message in warnings:
        warn(message)
    earlier = rows_left_out(old)
    return replace(
        old,
        spec=rows.spec,
        estimate=replace(estimate, warnings=warnings),
        dropped=dropped(scan) + [f"{earlier:,} from earlier parts"] * (earlier > 0),
        checksum=scan.checksum,
        rows_checksum=hash((old.rows_checksum, scan.rows_checksum)) % 2**32,
        total=old.total + scan.total,
        incomplete=tuple(dict.fromkeys([*old.incomplete, *scan.missing])),
        zeros=None,
    )


def _obstacle(old: Fitted) -> str | None:
    """Why the old rows can't be done without, and what to do instead."""
    estimate, options, formula = old.estimate, old.options, old.spec.formula
    history, certifies = estimate.history, estimate.run.certifies
    if formula.absorbed:
        return f"its absorbed factors need all the rows. {_REFIT} Or write them before the |."
    if options.clustered:
        return f"clustered errors need all of each cluster's rows. {_REFIT}"
    if options.cov_type in ("HC2", "HC3"):
        return f'{options.cov_type} needs every row\'s leverage. {_REFIT} Or use cov_type="HC1".'
    if options.firth:
        return f"Firth's penalty is not a sum over rows. {_REFIT}"
    if not old.family.is_glm and (reason := joint.obstacle(estimate)):
        return f"{reason} {_REFIT}"
    if old.spec.across_rows:
        return (
            f"{listed(old.spec.across_rows)} depends on all the rows together. Use mean(x), sd(x) "
            "or scale(x), which keep what they learnt, or add it as a column."
        )
    if not (certifies or options.method in descent.IS_IMPLICIT):
        return f'method="{options.method}" can\'t go on. Use method="natural" or "implicit".'
    if estimate.shape_se is not None and not (certifies and estimate.family.name != "tweedie"):
        return (
            f"the shape of {estimate.family} can't follow them. Give it in family=, and fit again."
        )
    if certifies and estimate.information is None:
        return f"its file, of format 1, does not hold the information. {_REFIT}"
    if estimate.on_edge:
        return f"its maximum is on the edge of the link's range, which some old row sets. {_REFIT}"
    if estimate.separated and (history is None or history.perfect is None):
        return (
            f"{listed(old.names[k] for k in estimate.separated)} had no finite estimate, and the "
            f"fit holds too little of the rows that were fitted perfectly to find one. {_REFIT}"
        )
    return None


def _warnings(part: Part, estimate: Estimate) -> list[str]:
    spec, run, found = part.rows.spec, estimate.run, []
    if part.rows.scan.checksum == part.old.checksum:
        found.append(
            "These are the very rows that were added last, so they now count twice. If that is "
            "not meant, go on from the fit before this one."
        )
    gap = f"about {run.distance:.2g} standard errors from a fit of all the rows"
    if run.certifies and run.converged and run.distance > _TOO_FAR:
        found.append(
            f"The estimates are {gap}, since they have moved far from where the earlier rows were "
            "summed up. Refit on all the rows."
        )
    if not run.certifies and not run.converged:
        found.append(
            f"The fit did not converge: it is {gap}, which is further than its intervals allow. "
            "The rows may differ from the earlier ones. Refit on all the rows."
        )
        estimate = replace(estimate, run=replace(run, converged=True))
    if not estimate.family.is_glm:  # which gives the rest itself
        return found
    names = dict(enumerate(spec.names))
    aliased = names.keys() - set(estimate.column_indices.tolist())
    found += findings.aliasing_warning({position: [] for position in aliased}, names)
    return found + findings.warnings(estimate, spec.layout, part.response, part.old.options)
