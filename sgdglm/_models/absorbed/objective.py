"""The objective of a GLM with absorbed factors. Its θ is the coefficients, then all the effects."""

from dataclasses import dataclass, field

import numpy as np

from sgdglm._family import Family
from sgdglm._models.absorbed.drift import drift
from sgdglm._models.absorbed.information import Information
from sgdglm._models.absorbed.point import Point
from sgdglm._models.absorbed.preparation import AbsorbedSetup
from sgdglm._objectives.objective import Detail, Separation, Step, Sums, Traits
from sgdglm._sources.source import Batch, Source


@dataclass(eq=False)
class AbsorbedGlm:
    """An `Objective` on the held rows, which it never deals into batches.

    The solver asks about one θ several times, and a line search ends on one of its last two. So two
    points are remembered. Only one information is, since it is as large as the levels times the
    columns. If it `is_rough`, no standard errors are wanted.
    """

    setup: AbsorbedSetup
    family: Family
    is_rough: bool = False
    barrier: float = 0.0
    _points: list[Point] = field(default_factory=list)
    _information: Information | None = None

    @property
    def source(self) -> Source:
        return self.setup.source

    @property
    def size(self) -> int:
        return self.setup.p + self.setup.numbering.size

    @property
    def traits(self) -> Traits:
        """Under any link one `Information` gives the steps and the errors, as if canonical."""
        family = self.family
        return Traits(
            linear=family.is_linear,
            canonical=True,
            smooth=family.link_function.unitless and not family.has_edge,
            estimates_dispersion=family.estimates_dispersion,
            errors_from=Detail.INFORMATION,
            dense=self.setup.p,
        )

    def at(self, theta: np.ndarray) -> Point:
        for point in self._points:
            if np.array_equal(theta, point.theta):
                return point
        del self._points[:-1]
        rows, p = self.setup.projected.rows, self.setup.p
        self._points.append(Point.of(rows, self.family, theta, p, barrier=self.barrier))
        return self._points[-1]

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        """Never with a curvature, which `information` gives."""
        assert batch is None
        point = self.at(theta)
        return point.sums if detail == Detail.LOSS else point.sums._replace(gradient=point.gradient)

    def information(self, theta: np.ndarray) -> Information:
        known = self._information
        if known is None or not (self.family.is_linear or np.array_equal(theta, known.point.theta)):
            self._points = [point := self.at(theta)]
            gain = known.gain if known else np.inf
            known = self._information = Information(
                self.setup, self.family, point, self.is_rough, gain
            )
        return known

    def forget(self) -> None:
        """Free the points."""
        self._points.clear()

    def after(self, step: Step) -> tuple[Sums, float]:
        change = drift(self.information(step.theta), step.gap)
        return self.sums(step.theta - step.move, Detail.GRADIENT), change

    def separation(self, theta: np.ndarray, gap: np.ndarray) -> Separation | None:
        """None is left: `AbsorbedProblem.inspect` has the fit drop separated rows."""
        return None

    def with_barrier(self, strength: float) -> "AbsorbedGlm | None":
        """Only a response at a finite end of its range can draw its mean to the edge."""
        has_edge = np.isfinite([mean for mean, _ in self.family.edges]).any()
        if not (has_edge and self.setup.response.boundary):
            return None
        return AbsorbedGlm(self.setup, self.family, self.is_rough, strength)
