"""Smaller models on a fit's own rows, each started from the fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.basis import picking
from sgdglm._design.layout import Layout
from sgdglm._errors import SgdglmError, warn
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.fit import fit
from sgdglm._fitting.fitted import Fitted
from sgdglm._fitting.options import Options
from sgdglm._inference.handle import Handle
from sgdglm._sources.source import Source

# A deviance exceeds the MLE's by the squared distance, so this near it is right to 0.01.
_NEAR = 0.1


def check_likelihood(fitted: Fitted, what: str) -> None:
    """`what` compares deviances, which mean something only at the MLE."""
    estimate, run = fitted.estimate, fitted.estimate.run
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


@dataclass(frozen=True, eq=False)
class Refitter:
    """`inverse` is the full fit's inverse information. An estimated theta is held, as in R."""

    fitted: Fitted
    source: Source
    inverse: Covariance

    def without(self, positions: set[int]) -> Estimate:
        """A column that was aliased with one of those comes back, as in R."""
        full = self.fitted.spec.layout
        places = np.flatnonzero(np.isin(self.fitted.estimate.positions, list(positions)))
        return self._fit(full.select(set(range(full.size)) - positions), places, 0.0)

    def pinned(self, place: int, value: float) -> Estimate:
        """With the coefficient at that place in the working order held at a value."""
        layout = self.fitted.layout.pin(int(self.fitted.estimate.positions[place]), value)
        return self._fit(layout, np.array([place]), value)

    def _fit(self, layout: Layout, places: np.ndarray, value: float) -> Estimate:
        """Start where the full fit's quadratic is least, given the coefficients that are held."""
        estimate, basis = self.fitted.estimate, self.fitted.estimate.basis
        held = picking(basis, places)
        pull = self.inverse @ held
        excess = basis.to_user(estimate.theta)[places] - value
        theta = estimate.theta - pull @ np.linalg.lstsq(held.T @ pull, excess, rcond=0)[0]
        warm = estimate.spread(basis.to_user(theta), len(self.fitted.spec.names), 0.0)
        options = Options(seed=self.fitted.options.seed)
        found = fit(self.source.laid_out(layout), estimate.family, options, warm=warm)
        if not found.run.converged and not found.run.distance <= _NEAR:
            raise SgdglmError(f"it stopped {found.run.distance:.2g} standard errors from its MLE")
        return found


@contextmanager
def refitting(fitted: Fitted, handle: Handle) -> Iterator[Refitter]:
    with handle.open(fitted) as rows:
        inverse = fitted.information(rows.source).inverse
        yield Refitter(fitted, rows.source, inverse)
