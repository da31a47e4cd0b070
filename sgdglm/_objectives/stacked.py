"""The working coordinates of several linear predictors, one after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgdglm._design.matrix.basis import Basis
from sgdglm._objectives.predictors import Predictor


@dataclass(frozen=True, eq=False)
class Stacked:
    """`Coordinates` in which each predictor's part of θ has that predictor's own basis."""

    predictors: Sequence[Predictor]

    @cached_property
    def scale(self) -> np.ndarray:
        return np.concatenate([predictor.basis.scale for predictor in self.predictors])

    @cached_property
    def mixed(self) -> np.ndarray:
        return np.concatenate([p.places.start + p.basis.mixed for p in self.predictors])

    def _each(
        self, function: Callable[[Basis, np.ndarray], np.ndarray], x: np.ndarray
    ) -> np.ndarray:
        return np.concatenate([function(p.basis, x[p.places]) for p in self.predictors])

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        return self._each(Basis.to_user, theta)

    def from_user(self, beta: np.ndarray) -> np.ndarray:
        return self._each(Basis.from_user, beta)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        return self._each(Basis.pull_back, gradient)
