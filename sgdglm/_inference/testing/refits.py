"""Smaller models on a fit's own rows, for likelihood-ratio tests and profiles."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._errors import SgdglmError, warn
from sgdglm._fitting.options import Options
from sgdglm._inference.handle import Handle
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted
from sgdglm._models.model import Restriction
from sgdglm._models.outer_loop import settled
from sgdglm._sources.source import Source

# A deviance exceeds the MLE's by the squared distance, so this near it is right to 0.01.
_NEAR = 0.1


def check_likelihood(fitted: Fitted, what: str) -> None:
    """`what` compares deviances, which mean something only at the MLE."""
    estimate, run = fitted.estimate, fitted.estimate.run
    fitted.require(limits.LIKELIHOOD_RATIO)
    if not run.certifies:
        raise SgdglmError(
            f'{what} needs a fit that reaches the MLE, which method="{run.method}" does not. Use '
            'method="natural".'
        )
    if not run.converged or run.distance > _NEAR:
        raise SgdglmError(
            f"{what} needs a converged fit, but this one is {run.distance:.2g} standard errors "
            "from the MLE. Fit again with the default passes and tol."
        )
    if fitted.options.is_robust:
        warn(
            f"{what} rests on the likelihood, and ignores this fit's robust or clustered errors. "
            "wald_test and Wald intervals use them."
        )
    if not estimate.dispersion > 0:
        raise SgdglmError(f"{what} needs a dispersion. {estimate.uncertainty.reason}")


class Refit(NamedTuple):
    """A model that was fitted. Tests compare `criterion`: the deviance, with any penalty."""

    rank: int  # its coefficients that are not aliased
    deviance: float
    criterion: float


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits restrictions of a model. The model says how, in `Model.restrict`."""

    fitted: Fitted
    source: Source

    @cached_property
    def _information(self) -> CurvatureMatrix:
        return self.fitted.information(self.source)

    @property
    def inverse(self) -> Covariance:
        """Of the full fit's information."""
        return self._information.inverse

    @cached_property
    def full(self) -> Refit:
        fitted, deviance = self.fitted, self.fitted.estimate.deviance
        rank = int((fitted.parameter_indices >= 0).sum())
        return self._refit(rank, deviance, fitted.model.penalty(fitted, self.source))

    @property
    def scale(self) -> float:
        """What a rise in the criterion is divided by, to be χ²."""
        return 1.0 if self.fitted.model.is_marginal else self.fitted.estimate.dispersion

    def _refit(self, rank: int, deviance: float, penalty: float) -> Refit:
        return Refit(rank, deviance + penalty * self.fitted.model.is_marginal, deviance + penalty)

    def without(self, column_indices: Collection[int]) -> Refit:
        return self._fit(list(column_indices), None)

    def pinned(self, parameter_index: int, value: float) -> Refit:
        """With one coefficient held at a value."""
        return self._fit([int(self.fitted.estimate.column_indices[parameter_index])], value)

    def _fit(self, column_indices: list[int], value: float | None) -> Refit:
        fitted = self.fitted
        restriction = Restriction(fitted, self._information, column_indices, value)
        prepared = fitted.model.restrict(restriction, self.source)
        found = settled(prepared, Options(seed=fitted.options.seed))
        estimate, run = found.estimate, found.estimate.run
        if not run.converged and not run.distance <= _NEAR:
            raise SgdglmError(f"it stopped {run.distance:.2g} standard errors from its MLE")
        rank = int((estimate.column_indices < len(fitted.names)).sum()) - found.constraints
        return self._refit(rank, estimate.deviance, found.penalty)


@contextmanager
def refitting(fitted: Fitted, handle: Handle) -> Iterator[Refitter]:
    with handle.open(fitted) as rows:
        yield Refitter(fitted, rows.source)
