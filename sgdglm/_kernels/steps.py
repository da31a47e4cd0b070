"""The row-by-row loops of stochastic gradient descent.

Row z is standardized. Its dense part is stored so. A factor's dummy is value/scale − center/scale,
so z = u − a, where u is sparse and `a` = center/scale is the same for every row.
"""

import math
from typing import Any

import numpy as np

from sgdglm._kernels.jit import inlined, kernel, summing
from sgdglm._kernels.likelihood import CONSTANT, IDENTITY, derivatives

PLAIN, AVERAGED, ADAGRAD, SVRG = range(4)

# The implicit step is solved to this share of its length, which is far below its sampling noise.
_ROOT_TOLERANCE = 1e-7
_ROOT_STEPS = 200


@summing
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@inlined
def _add(factor: float, x: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(x)):
        out[j] += factor * x[j]


@kernel
def _slope(family: Any, eta: float, y: float) -> tuple[float, float]:
    slope, weight, _ = derivatives(family[0], family[1], family[2], eta, y)
    return slope, weight


@kernel
def _implicit_slope(family: Any, eta: float, y: float, reach: float, safe: float) -> float:
    """The slope ξ at the step's own end: ξ = ℓ′(η − reach·ξ).

    The move u = −reach·ξ lies between 0 and the explicit step's. Newton's method finds it, with
    bisection where that is slow or leaves the link's domain. `safe` is an η inside the domain.
    """
    slope, weight = _slope(family, eta, y)
    if reach == 0 or (family[0] == IDENTITY and family[1] == CONSTANT):
        return slope / (1 + reach * weight)
    inside = math.isfinite(slope)
    near, far = 0.0, -reach * slope if inside else safe - eta
    move = far / (1 + reach * weight) if inside else far
    direction, change = math.copysign(1.0, far), 2 * far
    for _ in range(_ROOT_STEPS):
        slope, weight = _slope(family, eta + move, y)
        excess = move + reach * slope
        if (excess * direction > 0) if math.isfinite(excess) else inside:
            far = move
        else:
            near = move
        newton = move - excess / (1 + reach * weight)
        if not ((newton - near) * (far - newton) >= 0 and 2 * abs(newton - move) <= abs(change)):
            newton = (near + far) / 2
        change, move = newton - move, newton
        if abs(change) <= _ROOT_TOLERANCE * abs(move):
            break
    return -move / reach


@kernel
def scalar_steps(
    family: Any,
    rows: Any,
    order: np.ndarray,
    shift: np.ndarray,
    inverse_scale: np.ndarray,
    implicit: bool,
    safe: float,
    rate: float,
    first: float,
    theta: np.ndarray,
) -> None:
    """θ ← θ − (rate/n)·ξ·z for n = first, first + 1, …, at the cost of each row's non-zeros.

    While it runs, the estimate is theta + owed·a, so that no step touches all the dummies.
    """
    dense, columns, values, y, prior, offset = rows
    shift_square, shifted, owed = _dot(shift, shift), _dot(shift, theta), 0.0
    for t in range(len(order)):
        i = order[t]
        eta, norm, overlap = _dot(dense[i], theta), _dot(dense[i], dense[i]), 0.0
        for s in range(columns.shape[1]):
            c = columns[i, s]
            if c >= 0:
                u = values[i, s] * inverse_scale[c]
                eta += u * theta[c]
                norm += u * u
                overlap += u * shift[c]
        eta += offset[i] + owed * (overlap - shift_square) - shifted
        step = prior[i] * rate / (first + t)
        reach = step * (norm - 2 * overlap + shift_square) if implicit else 0.0
        step *= _implicit_slope(family, eta, y[i], reach, safe)
        _add(-step, dense[i], theta)
        for s in range(columns.shape[1]):
            c = columns[i, s]
            if c >= 0:
                theta[c] -= step * values[i, s] * inverse_scale[c]
        shifted -= step * overlap
        owed += step
    _add(owed, shift, theta)


@kernel
def general_steps(
    family: Any,
    rows: Any,
    shift: np.ndarray,
    inverse_scale: np.ndarray,
    implicit: bool,
    safe: float,
    schedule: Any,
    matrix: np.ndarray,
    rule: int,
    batch_size: int,
    clock: np.ndarray,
    theta: np.ndarray,
    pending: np.ndarray,
    memory: np.ndarray,
) -> None:
    """Steps of rate·(n + delay)^−power times `matrix` (if any) on batches, at O(p) or more a row.

    `clock` is the steps taken and the rows in `pending`, so a batch may span calls. `memory` is the
    rule's own; see `update`.
    """
    dense, columns, values, y, prior, offset = rows
    z = np.empty(len(theta))
    direction = np.empty(len(theta)) if len(matrix) else z
    step = step_size(schedule, clock[0] + 1)
    for i in range(len(y)):
        for j in range(dense.shape[1]):
            z[j] = dense[i, j]
        for j in range(dense.shape[1], len(z)):
            z[j] = -shift[j]
        for s in range(columns.shape[1]):
            if columns[i, s] >= 0:
                z[columns[i, s]] += values[i, s] * inverse_scale[columns[i, s]]
        for j in range(len(matrix)):
            direction[j] = _dot(matrix[j], z)
        eta = _dot(z, theta) + offset[i]
        reach = step * prior[i] * _dot(z, direction) if implicit else 0.0
        if rule == SVRG:
            slope, weight = _slope(family, eta, y[i])
            before, weight_before = _slope(family, _dot(z, memory[0]) + offset[i], y[i])
            slope = (slope - before) / (1 + reach * max(weight, weight_before))
        else:
            slope = _implicit_slope(family, eta, y[i], reach, safe)
        _add(prior[i] * slope / batch_size, direction, pending)
        clock[1] += 1
        if clock[1] == batch_size:
            update(rule, step, clock, theta, pending, memory)
            step = step_size(schedule, clock[0] + 1)


@kernel
def step_size(schedule: Any, n: int) -> float:
    rate, delay, power = schedule
    return rate / (n + delay) if power == 1 else rate * (n + delay) ** -power


@kernel
def update(
    rule: int,
    step: float,
    clock: np.ndarray,
    theta: np.ndarray,
    pending: np.ndarray,
    memory: np.ndarray,
) -> None:
    """One step along the batch's mean gradient. The rows of `memory` are:

    - ADAGRAD: each coordinate's sum of squared gradients.
    - SVRG: the anchor, and the mean gradient there.
    - AVERAGED: the start; the mean iterate less the start; Σs²·mean and Σs²·mean² over the steps s;
      and the contrast that gives the user's intercept, which stands for coordinate 0 there.
    """
    clock[0] += 1
    clock[1] = 0
    if rule == ADAGRAD:
        for j in range(len(theta)):
            memory[0, j] += pending[j] * pending[j]
            pending[j] /= math.sqrt(memory[0, j])
    elif rule == SVRG:
        _add(1.0, memory[1], pending)
    for j in range(len(theta)):
        theta[j] -= step * pending[j]
        pending[j] = 0.0
    if rule == AVERAGED:
        n = float(clock[0])
        for j in range(len(theta)):
            memory[1, j] += (theta[j] - memory[0, j] - memory[1, j]) / n
        for j in range(len(theta)):
            mean = memory[1, j] if j else _dot(memory[4], memory[1])
            memory[2, j] += n * n * mean
            memory[3, j] += n * n * mean * mean
