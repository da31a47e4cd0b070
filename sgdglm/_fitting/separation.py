"""Separation: a direction in which the likelihood rises for ever, so that no estimate is finite.

The rows that such a direction moves end up fitted perfectly. The direction is then what the other
rows leave undetermined, and every column with a part in it is separated.
"""

from functools import partial

import numpy as np

from sgdglm._algebra.curvature import Bordered
from sgdglm._design.block import Block
from sgdglm._family import Family
from sgdglm._fitting.aliasing import null_space
from sgdglm._solvers.problem import GlmProblem, Solution

# Along such a direction Newton's step moves η by about 1 (0.2 for probit), and never stops.
_STILL_MOVING = 0.05
# A coefficient whose standard error spans this much of η is not determined in any useful sense.
_UNDETERMINED = 10.0
# Those rows' losses add up to about the squared distance. This many times it takes them all in.
_PERFECT = 20
# Bounds on that sum, over the dispersion. A fit that stopped short must not count ordinary rows.
_LEAST_LOSS, _MOST_LOSS = 1e-10, 1e-4
# With this share of the start's loss left, every row is fitted perfectly.
_NO_LOSS = 1e-12
# A column's part in a direction, relative to the largest, below which it is rounding.
_PART = 1e-6


def _block_others(family: Family, theta: np.ndarray, perfect: float, block: Block) -> Bordered:
    loss = family.terms(block.eta(theta), block.y, block.weights).loss
    return block.information(1.0 - (family.needs_infinite_eta(block.y) & (loss < perfect)))


def is_moving(problem: GlmProblem, gap: np.ndarray) -> bool:
    return bool((np.abs(gap) * problem.extent).max(initial=0) > _STILL_MOVING)


def separated(problem: GlmProblem, solution: Solution) -> list[int]:
    """The positions of the separated columns."""
    source, family = problem.source, problem.family
    typical_weight = problem.dispersion(solution.at) if family.estimates_dispersion else 1.0
    assert solution.information is not None
    variance = solution.information.inverse.diagonal() * max(typical_weight, 0)
    vague = (variance * problem.extent**2).max(initial=0) > _UNDETERMINED**2
    exact = problem.is_exact(solution.at) or solution.at.loss < _NO_LOSS * problem.baseline
    suspect = vague or exact or is_moving(problem, solution.gap)
    if not suspect:
        return []
    decrement = min(abs(solution.at.gradient @ solution.gap), _MOST_LOSS * typical_weight)
    perfect = np.inf if exact else _PERFECT * max(decrement, _LEAST_LOSS * typical_weight)
    basis = source.basis
    gram = source.reduce(partial(_block_others, family, solution.theta, perfect))
    vectors = null_space(gram.matrix(), np.arange(problem.p)).vectors
    if vectors.shape[1] == 0:
        return []
    # On the user's own columns, each part weighed by how far that column can move η.
    sizes = problem.extent * basis.scale
    parts = np.abs(basis.to_user(vectors)) * sizes[:, None]
    return sorted(source.layout.positions[(parts > _PART * parts.max(axis=0)).any(axis=1)].tolist())
