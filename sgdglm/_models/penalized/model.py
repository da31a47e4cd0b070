"""A GLM, or a multinomial or ordinal model, with a lasso, ridge or elastic net penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sgdglm._algebra.covariance import Unknown
from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.syntax import label, parse
from sgdglm._errors import SgdglmError, unknown
from sgdglm._family import Family
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Finding, Run, Uncertainty
from sgdglm._fitting.finishing import with_separation
from sgdglm._fitting.options import Options
from sgdglm._fitting.preparing.response import describe_response
from sgdglm._fitting.preparing.scaling import Scaling
from sgdglm._fitting.preparing.start import default_start, fit_null
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models import limits
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.shape import first_shape, next_shape, power_at_edge
from sgdglm._models.joint.optimum import null_deviance
from sgdglm._models.joint.tally import Tally, check_outcomes
from sgdglm._models.model import Model, Prepared, Request, Round
from sgdglm._models.path import Path
from sgdglm._models.penalized import description, saved
from sgdglm._models.penalized.folds import Folds, Moments, check_training_outcomes
from sgdglm._models.penalized.following import Follower
from sgdglm._models.penalized.reading import FoldLosses
from sgdglm._models.residuals import OpenRows, Residuals
from sgdglm._objectives.glm import Glm
from sgdglm._objectives.joint import Joint
from sgdglm._objectives.objective import Detail, Scored
from sgdglm._records.fields import Field
from sgdglm._solvers.proximal.descent import Descent
from sgdglm._solvers.proximal.rates import MatrixRate
from sgdglm._sources.source import Source

_BIASED = (
    "A penalized estimate is biased on purpose, so it has no standard error, p-value or interval."
)
# The path is followed again, up to this many times in all, while a shape moves by over an SE.
_MOST_PATHS = 4


@dataclass(frozen=True)
class PenalizedModel(Model):
    """`plain` is the model without the penalty."""

    plain: Model

    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.PENALIZED, *self.plain.names(family))

    def prepare(self, request: Request) -> Prepared:
        rows, family, options, progress, _ = request
        shrinkage, spec = options.penalty, rows.spec
        assert shrinkage is not None
        if not (family.is_glm or family.has_labels):
            limits.refuse([limits.PENALIZED], [limits.OTHER_FAMILY])
        if 0 in np.ravel(shrinkage.strength).tolist() and len(spec.columns) > rows.source.count:
            raise SgdglmError("With more columns than rows, a strength of 0 has no one optimum.")
        is_free = _free_columns(spec, shrinkage.unpenalized)
        found = list(
            map(Finding, check_outcomes(spec, rows.scan, family) if family.has_labels else [])
        )
        response = None
        if family.is_glm:
            response = describe_response(rows.source, family, spec.formula.response.text)
            found += findings.not_whole(family, response.fractional)
        folds = Folds.of(rows, shrinkage, options.seed)
        check_training_outcomes(rows, folds, family)
        (source, moments), shaped = _standardized(rows.source, folds), first_shape(family)
        losses = FoldLosses(source, spec, shaped or family, folds, moments)
        objective = losses.objective()
        if isinstance(objective, Joint):
            start = _joint_start(objective)
        else:
            assert response is not None
            null = fit_null(source, losses.family, response)
            start = default_start(source, losses.family, null)[0]
        at = objective.sums(start, Detail.LOSS)
        if not at.is_finite():
            raise SgdglmError("No start gives every row a valid mean. Check the offset.")
        losses = replace(losses, weight=at.weight / losses.moments.weights[0])
        follower = Follower(losses, is_free, shrinkage, progress)
        return PreparedPenalized(follower, start, start, shaped is not None, tuple(found))

    def saved(self, fitted: Fitted) -> dict[str, object]:
        return saved.write_path(fitted)

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        estimate = replace(fitted.estimate, is_biased=True, zeroed=_zeroed(fitted.estimate))
        return replace(fitted, estimate=estimate, extras=saved.read_path(field))

    def objective(self, fitted: Fitted, source: Source) -> Scored:
        return self.plain.objective(fitted, source)

    def describe(self, fitted: Fitted) -> Description:
        return description.describe(fitted, self.plain.describe(fitted))

    def peer(self, fitted: Fitted) -> str:
        return "A penalized estimate is not meant to be the MLE."

    def residuals(self, fitted: Fitted, kind: str, rows: OpenRows) -> Residuals:
        return self.plain.residuals(fitted, kind, rows)

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[float], dict[str, float]]:
        return self.plain.scorer(fitted, source)


def _free_columns(spec: Spec, unpenalized: tuple[str, ...]) -> np.ndarray:
    """Which of the layout's columns are the intercept or belong to one of those terms."""
    terms, free = spec.formula.terms, {-1}
    numbers = {":".join(term): k for k, term in enumerate(terms)} if unpenalized else {}
    for text in unpenalized:
        written = text if text in numbers else label(parse(f"~ {text}")[1])
        same = (k for name, k in numbers.items() if _parts(name) == _parts(written))
        if (number := next(same, None)) is None:
            raise unknown("term in unpenalized:", text, numbers)
        free.add(number)
    if len(free) > len(terms):
        raise SgdglmError("The formula has no term to penalize. Leave out penalty=.")
    return np.array([column.term in free for column in spec.layout.columns])


def _parts(term: str) -> list[str]:
    return sorted(part.strip() for part in term.split(":"))


def _standardized(source: Source, folds: Folds) -> tuple[Source, Moments]:
    """No column is dropped. One that is constant but for rounding has a deviation of zero."""
    scaling, layout = Scaling.of(source), source.layout
    basis = scaling.standard(layout)
    scale = np.where(basis.scale > 0, basis.scale, np.maximum(np.abs(basis.center), 1))
    source = replace(source, basis=replace(basis, scale=scale).on_blocks())
    moments = Moments.of(source, folds)
    moments.deviations[:, scaling.constant[layout.column_indices]] = 0
    return source, moments


def _joint_start(objective: Joint) -> np.ndarray:
    """Each outcome's share of the rows."""
    (values, totals, _, offset, _), theta = Tally.of(objective.source), np.zeros(objective.size)
    constants = objective.likelihood.constants(values, totals, offset / totals.sum())
    for predictor, constant in zip(objective.arrangement.predictors, constants, strict=True):
        theta[predictor.places][: predictor.layout.intercept] = constant
    return theta


def _zeroed(estimate: Estimate) -> int:
    return int(np.count_nonzero(estimate.theta == 0))


@dataclass(frozen=True, eq=False)
class PreparedPenalized(Prepared):
    """Without a `path`, a round follows one from `start`. With one, it goes on from `theta`."""

    follower: Follower
    start: np.ndarray
    theta: np.ndarray
    estimates_shape: bool
    findings: tuple[Finding, ...]
    path: Path | None = None
    path_findings: tuple[Finding, ...] = ()
    paths: int = 0

    def solve(self, options: Options) -> Round:
        follower, path, theta, going_on = self.follower, self.path, self.theta, self
        if path is None:
            path, theta, found = follower.follow(self.start, options)
            going_on = replace(self, path_findings=tuple(found), paths=self.paths + 1)
        whole = follower.finish(theta, path.strength, options.tol)
        theta, estimate = whole.at.theta, self._estimate(whole, options)
        path.nonzero[path.chosen] = np.count_nonzero(theta[follower.is_counted])
        going_on = replace(going_on, theta=theta, path=path)
        if not self.estimates_shape:
            return Round(estimate, going_on)
        losses = follower.losses
        shape = next_shape(Glm(losses.source, losses.family), theta, follower.progress)
        follower = replace(follower, losses=replace(losses, family=shape.family))
        is_stale = shape.change > 1 and path.folds and going_on.paths < _MOST_PATHS
        going_on = replace(going_on, follower=follower, path=None if is_stale else path)
        return Round(replace(estimate, shape_se=shape.se), going_on, shape.change)

    def _estimate(self, whole: Descent, options: Options) -> Estimate:
        losses, theta = self.follower.losses, whole.at.theta
        family, arrangement = losses.family, losses.arrangement
        at, nobs = losses.objective().sums(theta, Detail.LOSS), int(losses.moments.rows[0])
        origin = "the inverse information" if isinstance(whole.rate, MatrixRate) else "L-BFGS"
        run = Run(
            method=options.method,
            rate=Unknown(len(theta)),
            rate_origin=f"{origin}, in a proximal step",
            passes=self.follower.progress.passes,
            converged=whole.distance < options.tol,
            distance=whole.distance,
            trace=[float(2 * at.loss)],
            certifies=True,
        )
        df = nobs - np.count_nonzero(theta)
        return Estimate(
            family=family,
            column_indices=arrangement.column_indices,
            designs=(losses.design,),
            basis=arrangement.basis,
            standard=arrangement.basis,
            theta=theta,
            gap=theta - whole.end,
            uncertainty=Uncertainty(Unknown(len(theta)), _BIASED),
            is_biased=True,
            separated=[],
            grouped=False,
            nobs=nobs,
            deviance=float(max(2 * at.loss, 0)),
            null_deviance=np.nan,
            pearson=float(at.pearson) if family.is_glm else np.nan,
            dispersion=float(at.pearson / df if df > 0 else np.nan)
            if family.estimates_dispersion
            else 1.0,
            llf=np.nan,
            run=run,
        )

    def scores(self, estimate: Estimate) -> Scores:
        raise NotImplementedError  # `limits.py` has refused robust errors

    def report(self, fitted: Fitted) -> Fitted:
        assert self.path is not None
        estimate, source = fitted.estimate, self.follower.losses.source
        family, grouped = estimate.family, False
        if family.is_glm:
            response = describe_response(source, family, fitted.spec.formula.response.text)
            null, grouped = fit_null(source, family, response).deviance, response.not_binary > 0
        else:
            null = null_deviance(source, fitted.spec, family)
        estimate = replace(
            estimate, null_deviance=float(max(null, 0)), grouped=grouped, zeroed=_zeroed(estimate)
        )
        null_vector = self.follower.separation(self.start, self.path.strength, fitted.options.tol)
        if null_vector is not None:
            sizes = np.sqrt(self.follower.losses.diagonal(0))
            estimate = with_separation(estimate, null_vector, sizes)
        found = [*self.findings, *self.path_findings, *power_at_edge(estimate)]
        found += findings.separation(estimate, fitted.names, remedy="Give them a penalty")
        return replace(fitted, estimate=estimate.having(found), extras=self.path)
