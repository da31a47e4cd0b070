"""Two-stage least squares as rounds of the outer loop.

Write the columns as X = X̂ + V, where X̂ is the first stage's fit. The second stage is a stochastic
fit of y − Vb on X̂. Since V is orthogonal to X̂, its optimum β is the same for any b. Each round
holds b at the last one's β. Once that has settled the residuals are y − Xβ, so the dispersion, the
scores and the certificate are those of two-stage least squares, with nothing to correct.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import Scores
from sgdglm._fitting.variances.variance import variance_of, with_variance
from sgdglm._models.fitted import Fitted
from sgdglm._models.instruments.first_stage import FirstStage, weak_instruments
from sgdglm._models.instruments.model import Diagnostics, InstrumentsModel
from sgdglm._models.model import Prepared, Round

# A round's change is this many times the share of the residuals' length that moving b would alter.
_CAUTION = 10
_REASON = "Plus or minus the learning rate, which gives the errors of two-stage least squares."


@dataclass(frozen=True, eq=False)
class TwoStages(Prepared):
    """`held` is b, in the user's coefficients of the instrumented columns. At first it is zero."""

    first: FirstStage
    held: np.ndarray

    @abstractmethod
    def second_stage(self, options: Options) -> Round: ...

    @abstractmethod
    def first_scores(self, first: Estimate, column: int) -> Scores:
        """Of one instrumented column's regression on W."""

    @abstractmethod
    def moments(self, estimate: Estimate) -> np.ndarray:
        """Wᵀu, for the weighted residuals u."""

    @abstractmethod
    def linear_report(self, fitted: Fitted) -> Fitted:
        """What least squares would report of these coefficients."""

    def within(self, estimate: Estimate) -> float | None:
        """The response's sum of squares that absorbed factors leave, if there are any."""
        return None

    def instrumented(self, estimate: Estimate) -> np.ndarray:
        """The user's coefficients of the instrumented columns."""
        at = [column.column_index for column in self.first.columns.instrumented]
        return estimate.spread(estimate.basis.to_user(estimate.theta), max(at) + 1)[at]

    def solve(self, options: Options) -> Round:
        found = self.second_stage(options)
        estimate, prepared = found.estimate, found.prepared
        assert isinstance(prepared, TwoStages)
        beta = self.instrumented(estimate)
        moved = np.abs(beta - self.held) @ np.sqrt(self.first.squares)
        change = _CAUTION * moved / np.sqrt(estimate.deviance) if estimate.deviance else 0.0
        if not self.held.any() and beta.any():
            change = np.inf
        if estimate.uncertainty.covariance.known:
            estimate = replace(estimate, uncertainty=replace(estimate.uncertainty, reason=_REASON))
        return found._replace(
            estimate=estimate.having(self.first.findings),
            prepared=replace(prepared, held=beta),
            change=max(change, found.change),
        )

    def report(self, fitted: Fitted) -> Fitted:
        """The estimate maximizes no likelihood."""
        fitted, found, model = self.linear_report(fitted), self._diagnostics(fitted), fitted.model
        assert isinstance(model, InstrumentsModel)
        estimate = replace(fitted.estimate, llf=np.nan).having(weak_instruments(found.first_stage))
        return replace(fitted, estimate=estimate, model=replace(model, diagnostics=found))

    def _diagnostics(self, fitted: Fitted) -> Diagnostics:
        """Sargan's test assumes the model's own variance, so it goes only with that."""
        variance = variance_of(fitted.options, fitted.spec)
        stage, estimate, tests = self.first, fitted.estimate, {}
        for k, name in enumerate(stage.names):
            first = stage.like(estimate, stage.coefficients[:, k], stage.squares[k])
            if variance is not None:
                first = with_variance(self.first_scores(first, k), variance)
            tests[name] = stage.f_test(first)
        applies = variance is None and stage.surplus > 0 and estimate.deviance > 0
        sargan = stage.sargan(estimate, self.moments(estimate)) if applies else None
        return Diagnostics(tests, sargan, stage.surplus, self.within(estimate))
