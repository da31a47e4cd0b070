"""A likelihood that may have several maxima, of which the certificate proves only the nearest.

That takes a row whose loss is not convex, as under the inverse Gaussian's log link or the gamma's
identity link. Many rows average such a loss into one valley, but a small data set may not.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._errors import counted
from sgdglm._fitting.estimate import Finding, Run
from sgdglm._objectives.row_loss import RowLoss
from sgdglm._solvers.problem import GlmProblem, Solution

# Up to this many rows, the fit is made in this many more random orders.
_FEW_ROWS, _MORE_ORDERS = 1000, 4
# Two maxima differ if their losses do by this many dispersions, far more than `tol` allows.
_DIFFERENT = 0.01


def _block_counts(loss: RowLoss, block: Block) -> np.ndarray:
    """How many rows have a loss that bends down, and how many a mean that has overflowed."""
    means = loss.family.means(block.eta(loss.coefficients)).mu
    return np.array([(loss.term("curvature", block) < 0).sum(), np.isinf(means).sum()])


def highest(
    problem: GlmProblem, solve: Callable[[int], tuple[Solution, Run]]
) -> tuple[Solution, Run, list[Finding]]:
    """The best maximum found, and any warnings. `solve(k)` fits in the k-th random order."""
    found, family = [solve(0)], problem.family
    if family.is_canonical or family.is_binomial or not found[0][0].converged:
        return *found[0], []
    loss = problem.objective.at(found[0][0].theta)
    bent, infinite = problem.source.reduce(partial(_block_counts, loss))
    if bent and problem.n <= _FEW_ROWS and not problem.warm:
        found += [each for k in range(_MORE_ORDERS) if (each := solve(k + 1))[0].converged]
    losses = np.array([solution.at.loss for solution, _ in found])
    alike = losses <= losses.min() + _DIFFERENT * problem.dispersion(found[0][0].at)
    warnings = []
    if not alike.all():
        warnings.append(
            f"The likelihood has several maxima under the {family.link} link. This is the highest "
            "that was found, and its intervals ignore the others. Try another link or family."
        )
    if infinite:
        warnings.append(
            f"The fit gives an infinite mean to {counted(int(infinite), 'row')}, and so ignores "
            "the response there. Don't rely on it: try another link or family."
        )
    return *found[int(alike.argmax())], list(map(Finding, warnings))
