"""What a model is to the pipeline. A new model subclasses `Model` and `Prepared`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import variances
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import picking
from sgdglm._design.matrix.layout import Layout
from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.options import Options
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models.curves import Curves, CurveVariances
from sgdglm._models.extras import Extras
from sgdglm._objectives.likelihoods.kinds import likelihood_of
from sgdglm._objectives.likelihoods.likelihood import Likelihood
from sgdglm._objectives.objective import Scored
from sgdglm._objectives.penalties.quadratic import Constraint
from sgdglm._objectives.predictors import Linear
from sgdglm._records.fields import Field
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source
from sgdglm._sources.table import Opened

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from sgdglm._models.description import Description
    from sgdglm._models.fitted import Fitted
    from sgdglm._models.peer import Peer
    from sgdglm._models.residuals import OpenRows, Residuals

# A warm start costs the cube of the number of coefficients held. Past this many it saves nothing.
_MOST_HELD = 64
# A constraint is this many times as curved as the likelihood, so it gives by that little.
_STRENGTH = 1e7


class Request(NamedTuple):
    """What is to be fitted. `guess` is a warm start, by the coefficients' names."""

    rows: Opened
    family: Family
    options: Options
    progress: Progress
    guess: pd.Series | None = None

    @property
    def warm(self) -> np.ndarray | None:
        """The guess at each of the formula's columns."""
        if self.guess is None:
            return None
        return np.nan_to_num(self.guess.reindex(self.rows.spec.names).to_numpy())


class Round(NamedTuple):
    """The end of one solve.

    A solve may hold something fixed, such as a shape or Firth's leverages. `change` is how far
    that should now move, in standard errors, and `prepared` goes on from here with it moved.
    """

    estimate: Estimate  # with the model's own errors
    prepared: Prepared
    change: float = 0.0
    gap_error: float = 0.0  # see `Certificate`
    penalty: float = 0.0  # what a likelihood-ratio test adds to the deviance
    constraints: int = 0  # how many of the estimate's coefficients a penalty holds


class JointVariances(NamedTuple):
    """Of some figures: under the fit's own kind of variance, and under the model's.

    `cancelling` marks those that rest on extras whose scores cancel, so that a sandwich fails.
    """

    variances: np.ndarray
    by_model: np.ndarray
    cancelling: np.ndarray


class Prepared(ABC):
    """A model on particular rows, ready to solve. The last round's is asked for the rest."""

    most_rounds: ClassVar[int] = 50

    @abstractmethod
    def solve(self, options: Options) -> Round: ...

    @abstractmethod
    def scores(self, estimate: Estimate) -> Scores:
        """For a sandwich."""

    @abstractmethod
    def report(self, fitted: Fitted) -> Fitted:
        """With what no solver knows: the log-likelihood, the null deviance, its own findings."""


@dataclass(frozen=True, eq=False)
class Restriction:
    """A smaller model than a fit's, for a likelihood-ratio test or a profile.

    The coefficients at `column_indices` are held at `value`, or are dropped if that is None.
    `information` is the full fit's.
    """

    fitted: Fitted
    information: CurvatureMatrix
    column_indices: list[int]
    value: float | None = None

    @cached_property
    def _held(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameter indices of those that were estimated, and their contrasts on θ."""
        indices = self.fitted.parameter_indices[self.column_indices]
        return indices[indices >= 0], picking(self.fitted.estimate.basis, indices[indices >= 0])

    def start(self) -> np.ndarray:
        """The θ at which the full fit's quadratic is least, under the restriction."""
        estimate, (indices, contrasts) = self.fitted.estimate, self._held
        pull = self.information.inverse @ contrasts
        excess = estimate.basis.to_user(estimate.theta)[indices] - (self.value or 0.0)
        return estimate.theta - pull @ np.linalg.lstsq(contrasts.T @ pull, excess, rcond=0)[0]

    def constraint(self) -> Constraint:
        """The restriction as a penalty, for a model that must keep all its columns."""
        strengths = _STRENGTH / variances(self.information.inverse, self._held[1])
        return Constraint(
            self._held[1], self.value or 0.0, strengths, self.information.panel.shape[1]
        )

    def columns(self) -> tuple[Layout, np.ndarray | None]:
        """For one linear predictor: the columns left, and a warm start on all the formula's.

        A column that was aliased with the dropped ones comes back, as in R.
        """
        fitted, estimate, warm = self.fitted, self.fitted.estimate, None
        if len(self.column_indices) <= _MOST_HELD:
            warm = estimate.spread(estimate.basis.to_user(self.start()), len(fitted.names), 0.0)
        if self.value is not None:
            return fitted.layout.pin(self.column_indices[0], self.value), warm
        full = fitted.spec.layout
        return full.select(set(range(full.size)) - set(self.column_indices)), warm


@dataclass(frozen=True)
class Model(ABC):
    """A kind of model.

    The numbers that every fit has are in `Fitted`. A model with more of its own has a field for
    them, which `Prepared.report` and `restored` fill in.
    """

    # Whether effects are integrated out. Tests then compare −2 × the log-likelihood, by χ².
    is_marginal: ClassVar[bool] = False

    @abstractmethod
    def names(self, family: Family) -> tuple[str, ...]:
        """What it goes by in the table of `limits.py`."""

    @abstractmethod
    def prepare(self, request: Request) -> Prepared: ...

    def extend(self, request: Request, earlier: Fitted) -> Prepared:
        """For `add_rows`: the request's rows, with the earlier fit standing for its own."""
        raise NotImplementedError  # unless `limits.py` has refused it

    def restrict(self, restriction: Restriction, source: Source) -> Prepared:
        """On the fit's own rows."""
        raise NotImplementedError

    def saved(self, fitted: Fitted) -> dict[str, object] | None:
        """What a saved file must hold of this kind of model alone."""
        return None

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        """The fit with what `saved` gave, checked as it is read."""
        field.require(field.value is None, "null for this model")
        return fitted

    def penalty(self, fitted: Fitted, source: Source) -> float:
        """`Round.penalty`, of the fit itself."""
        return 0.0

    @abstractmethod
    def objective(self, fitted: Fitted, source: Source) -> Scored:
        """The loss that was minimized, on those rows, but for any penalty."""

    # The rest is what a model offers to inference, reports and storage.

    @abstractmethod
    def describe(self, fitted: Fitted) -> Description:
        """Its own words and lines, for summaries, tables and plots."""

    def likelihood(
        self, family: Family, spec: Spec, dispersion: float, extras: Extras
    ) -> Likelihood:
        """Which coefficients are in `params`, and a row's means and distribution given η.

        A saved fit's coefficients are laid out before its extras are read, so with empty ones.
        """
        return likelihood_of(family, spec, dispersion)

    def df(self, fitted: Fitted, contrasts: np.ndarray | None) -> np.ndarray | None:
        """The df of t for each column of contrasts on θ, or without them for each of `params`.

        None means that all have the distribution in `Uncertainty`.
        """
        return None

    def is_restricted(self, fitted: Fitted) -> bool:
        """Whether `llf` is REML's, which tests can't compare. `penalty` then fits by ML."""
        return False

    def conditioning(self, fitted: Fitted) -> dict[str, object]:
        """By name, what else two fits on the same rows must share to compare their likelihoods."""
        return {}

    def shrunk_effects(self, fitted: Fitted, kind: str) -> dict[str, pd.DataFrame]:
        """By title, the `estimate` and `se` of its "smooths", or of its "random" effects."""
        return {}

    def joint_variances(self, fitted: Fitted, rows: Opened, gradients: csr_array) -> JointVariances:
        """By the delta method, for lines of gradients in θ and then in `Extras.size` effects."""
        raise NotImplementedError

    def peer(self, fitted: Fitted) -> Peer | str:
        """statsmodels' fit of the same model, or a sentence on why there is none."""
        return "statsmodels has no such model."

    def curves(self, fitted: Fitted, times: object, what: str) -> Curves:
        """Its survival curves at the user's times, or without them at enough times to draw."""
        raise SgdglmError(f'{what} is for family="cox", not the {fitted.family.name} family.')

    def curve_variances(self, fitted: Fitted, rows: Opened, curves: Curves) -> CurveVariances:
        raise NotImplementedError

    def test_proportional(
        self, fitted: Fitted, open_rows: Callable[[], AbstractContextManager[Opened]]
    ) -> pd.DataFrame:
        raise SgdglmError(
            f'test_proportional() is for family="cox", not the {fitted.family.name} family.'
        )

    def residuals(self, fitted: Fitted, kind: str, rows: OpenRows) -> Residuals:
        """Of a kind in `limits.RESIDUALS`."""
        raise NotImplementedError

    def prediction_limits(
        self, fitted: Fitted, linear: Linear, eta: np.ndarray, se: np.ndarray, z: float
    ) -> np.ndarray:
        """A new response's quantiles at Φ(−z) and Φ(z), as (2, row). `se` is its mean's error."""
        raise NotImplementedError

    @abstractmethod
    def scorer(self, fitted: Fitted, source: Source) -> Callable[[float], dict[str, float]]:
        """Check the response of rows to be scored, such as those held out.

        The result takes their deviance, and gives `null_deviance`, `llf` and any other figures.
        """
