"""What a solver knows of a loss, and the values that pass between the two."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._algebra.curvature import NOT_FORMED, CurvatureMatrix
from sgdglm._design.matrix.block import Block, rough_error
from sgdglm._sources.source import Batch, Source

# A drift this small leaves every standard error within 0.4%. See `Objective.after`.
SMALL_DRIFT = 0.008
NO_GRADIENT = np.empty(0)


class Detail(IntEnum):
    """How much to sum. From GRADIENT on, each includes the loss and the gradient."""

    LOSS = 0
    GRADIENT = 1
    ROUGH_INFORMATION = 2  # the information, which may be formed in float32
    INFORMATION = 3  # the expected curvature, or another that is never negative
    HESSIAN = 4  # the observed curvature


class Sums(NamedTuple):
    """Sums over some rows at one θ. The gradient and the curvature are empty unless asked for."""

    loss: float  # half the deviance; NaN or infinite if θ is not valid for some row
    pearson: float
    weight: float  # of the rows' information on their linear predictor
    gradient: np.ndarray = NO_GRADIENT
    information: CurvatureMatrix = NOT_FORMED

    def is_finite(self) -> bool:
        curvature = self.information.main_diagonal().sum() if self.information else 0.0
        return math.isfinite(self.loss + self.weight + self.gradient.sum() + curvature)


class Traits(NamedTuple):
    """The facts about an objective that decide which short cuts and safeguards apply."""

    linear: bool  # the loss is quadratic in θ
    canonical: bool  # its Hessian is its information
    smooth: bool  # every θ is valid, and the loss is nearly quadratic while η moves well under 1
    estimates_dispersion: bool
    errors_from: Detail  # the curvature whose inverse is the covariance
    dense: int  # how many coefficients have dense columns, which make a curvature costly to form
    rounding: float = rough_error(0)  # the worst relative error of a ROUGH_INFORMATION


class Separation(NamedTuple):
    """Proof that the likelihood rises for ever, so that some coefficients have no finite estimate.

    Moving θ along `direction` fits some rows ever better, and changes no other row. `null_vector`
    is a random mix of all the directions that those other rows leave undetermined. A contrast c on
    θ has a finite estimate only if c · null_vector is zero.
    """

    direction: np.ndarray
    null_vector: np.ndarray


class Step(NamedTuple):
    """A last step from θ, where the information was formed, to θ − `move`."""

    theta: np.ndarray
    move: np.ndarray
    gap: np.ndarray  # θ minus the optimum, which is `move` for a canonical objective
    inverse: Covariance  # of the information at θ
    separation: Separation | None


class RowScores(NamedTuple):
    """Each row's gradient, with the rows along the last axis.

    `dense` has the entries at the parameter indices `places`. Each line of `columns` and `values`
    is a one-hot block: for each row, one more parameter index (or −1 for none) and its entry.
    """

    places: np.ndarray
    dense: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Objective(Protocol):
    """A loss that is a sum over the rows of a source. All its results are in the coordinates θ."""

    @property
    def source(self) -> Source: ...

    @property
    def size(self) -> int:
        """The length of θ."""

    @property
    def traits(self) -> Traits: ...

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        """Over a batch, which may be empty, or all rows. The batches' sums add up to the whole."""

    def after(self, step: Step) -> tuple[Sums, float]:
        """The gradient's sums at the step's end, and the drift of the information.

        The drift bounds the relative change in any variance between the step's start and the
        optimum. Rows that a separation moves don't count.
        """

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        """The separation that θ has run along, if one can be proved. θ − gap is a better θ."""

    def with_barrier(self, strength: float) -> "Objective | None":
        """With a term that keeps θ off the edge of its valid region; None if there is no edge."""


class Scored(Objective, Protocol):
    """An objective whose gradient is known row by row, as a sandwich needs it."""

    def gradient_outer(self, theta: np.ndarray) -> CurvatureMatrix:
        """The sum of each row's gradient times its transpose, as often as the row is repeated."""

    def scores(self, theta: np.ndarray) -> Callable[[Block], RowScores]:
        """A function for the source's blocks."""
