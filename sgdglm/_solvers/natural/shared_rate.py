"""An economy for many dense columns: the natural method's passes at O(p) a row.

Random batches of such columns have nearly the same information for their weight. So one matrix H,
learnt from a sample in the first pass, stands for them all as H_b = w_b·H. The update is then

    θ ← Σ w_b·θ_b / Σ w_b − (Σ w_b·H)⁻¹ · Σ g_b.

Where rare values or heavy tails make that untrue, the passes stop gaining, and the plain method
takes over.
"""

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED
from sgdglm._objectives.objective import Detail, Sums
from sgdglm._solvers.certificate import formed
from sgdglm._solvers.problem import Problem
from sgdglm._solvers.search import Search
from sgdglm._sources.source import Batch, add_fields

# H from m rows errs by about √(p/m), which is also the share of the distance that a pass leaves.
# The sample has this many rows a column, or as many as its batches hold. With fewer rows a column
# in all than the second number, the passes would gain too slowly.
_ROWS_A_COLUMN, _FEWEST_A_COLUMN = 30, 20
# With many rows it has more: this many times N/p, whose products cost a fraction of one read.
_SPARE_ROWS = 8
# The batches that it comes from, and the part that each gives. Most come late, when θ is near.
_SAMPLED = {0: 0.15, 2: 0.25, 5: 0.6}
# A factor may have rare levels. Beside so many dense columns, a failed try costs little.
_DENSE_BESIDE_FACTORS = 1000
# A pass that cuts the distance by less than this has failed.
_LEAST_CUT = 2.5


def suits(problem: Problem) -> bool:
    traits = problem.objective.traits
    worth_trying = traits.dense >= min(problem.p, _DENSE_BESIDE_FACTORS)
    wide = problem.is_costly and worth_trying and not problem.warm
    return wide and (traits.smooth or traits.linear) and problem.n >= _FEWEST_A_COLUMN * problem.p


class Passes:
    """Where each batch was last seen, with its weight and its gradient there."""

    def __init__(self, problem: Problem, batches: list[Batch]) -> None:
        self.problem, self.batches, self.theta = problem, batches, problem.start
        self.points, self.gradients = np.zeros((2, len(batches), problem.p))
        self.losses, self.pearsons, self.weights = np.zeros((3, len(batches)))
        self.share = max(_ROWS_A_COLUMN * problem.p / problem.n, _SPARE_ROWS / problem.p)
        self.sample = Sums(0.0, 0.0, 0.0)  # the sums that H comes from

    def _learn(self, batch: Batch, part: float) -> Sums:
        """The batch's sums, with the information of its first rows added to the sample."""
        problem = self.problem
        cut = min(batch.start + self.share * part, batch.stop)
        detail = Detail.ROUGH_INFORMATION if problem.is_rough else Detail.INFORMATION
        at = problem.sums(self.theta, detail, batch._replace(stop=cut))
        if not at.is_finite():
            return at
        self.sample = add_fields(self.sample, at) if self.sample.information else at
        at = at._replace(information=NOT_FORMED)
        if cut == batch.stop:
            return at
        return add_fields(at, problem.sums(self.theta, Detail.GRADIENT, batch._replace(start=cut)))

    def one_pass(self, first: bool) -> bool:
        """False if it went astray."""
        for b, batch in enumerate(self.batches):
            self.problem.progress.report("fitting")
            if first and b in _SAMPLED:
                at = self._learn(batch, _SAMPLED[b])
            else:
                at = self.problem.sums(self.theta, Detail.GRADIENT, batch)
            if not at.is_finite():
                return False
            self.points[b], self.gradients[b] = self.theta, at.gradient
            self.losses[b], self.pearsons[b], self.weights[b] = at.loss, at.pearson, at.weight
            move = self.sample.information.cholesky.solve(self.gradients.sum(axis=0))
            self.theta = (
                self.weights @ self.points - self.sample.weight * move
            ) / self.weights.sum()
        return True

    def sums(self) -> Sums:
        """Of the last pass, each batch where it was seen."""
        return Sums(self.losses.sum(), self.pearsons.sum(), self.weights.sum())

    def gap(self) -> tuple[np.ndarray, float]:
        """The likely size of θ minus the optimum, and of its square in the information's metric."""
        spread = (self.points - self.theta) * np.sqrt(self.weights / self.weights.sum())[:, None]
        sampled = self.problem.n * self.sample.weight / self.weights.sum()
        spread *= np.sqrt(self.problem.p / sampled)
        squared = np.vdot(spread.T, self.sample.information @ spread.T) / self.sample.weight
        # A column's range is about twice its reach from the centre, so half the gap is to scale.
        return np.linalg.norm(spread, axis=0) / 2, float(squared * self.weights.sum())


def run(search: Search, batches: list[Batch]) -> None:
    problem, passes, before = search.problem, Passes(search.problem, batches), np.inf
    while not search.is_over and passes.one_pass(first=before == np.inf):
        at, (gap, squared) = passes.sums(), passes.gap()
        search.record(problem.in_errors(at, squared), at.loss)
        if not squared * _LEAST_CUT**2 < before:
            break
        before = squared
        if problem.is_near(at, gap, squared, search.tol):
            at = formed(problem, passes.theta, problem.is_rough)
            if not search.improves(at):
                return
            search.move(passes.theta, at.loss)
            search.certify(at)
            passes.sample = at
    if search.certificate is None and search.improves(
        at := problem.sums(passes.theta, Detail.LOSS)
    ):
        search.move(passes.theta, at.loss)
