"""The row-by-row loops of stochastic gradient descent.

Row z is standardized. Its dense part is stored so. A factor's dummy is value/scale − center/scale,
so z = u − a, where u is sparse and `a` = center/scale is the same for every row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sgdglm._kernels.gather import LINE, prefetch
from sgdglm._kernels.jit import borrowed, inlined, kernel, reordering, summing, wide_vectors
from sgdglm._kernels.likelihood import BINOMIAL, CONSTANT, IDENTITY, LOGIT, derivatives

PLAIN, AVERAGED, ADAGRAD, SVRG = range(4)

# The implicit step is solved to this share of its length, which is far below its sampling noise.
_ROOT_TOLERANCE = 1e-5
_ROOT_STEPS = 200
# Rows come in random order, so memory is asked for the one that is this many steps ahead.
# The processor sees for itself that the rest of a long row will be wanted.
_AHEAD, _MOST_AHEAD_BYTES = 4, 1024


class Memory(NamedTuple):
    """What the update rules keep from step to step. Each is a vector like θ."""

    squares: np.ndarray  # ADAGRAD: the sum of the squared gradients
    anchor: np.ndarray  # SVRG: the θ at which the pass began. AVERAGED: the start
    anchor_gradient: np.ndarray  # SVRG: the mean gradient there
    mean: np.ndarray  # AVERAGED: the mean iterate, less the start
    first: np.ndarray  # AVERAGED: Σ s²·mean, over the steps s
    second: np.ndarray  # AVERAGED: Σ s²·mean²
    intercept: np.ndarray  # AVERAGED: the user's intercept, which is entry 0 of those two sums


@summing
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@reordering
def _step_then_dot(
    x: np.ndarray, i: int, step: float, following: int, theta: np.ndarray
) -> tuple[float, float]:
    """Take step·x[i] from θ, and give the following row times θ and times itself.

    In one loop, the memory fetches that row while the arithmetic goes on.
    """
    wide_vectors()
    product = square = 0.0
    for j in range(x.shape[1]):
        theta[j] -= step * x[i, j]
        product += x[following, j] * theta[j]
        square += x[following, j] * x[following, j]
    return product, square


@inlined
def _ask_for(x: np.ndarray, i: int) -> None:
    width = x.strides[0]
    for byte in range(0, min(width, _MOST_AHEAD_BYTES) + 8 * LINE - x.itemsize, 8 * LINE):
        prefetch(np.int64(x.ctypes.data) + i * width + byte)


@inlined
def _ask_ahead(rows: Any, t: int) -> None:
    dense, columns, values, y, prior, offset, order = rows
    i = order[min(t + _AHEAD, len(order) - 1)]
    _ask_for(dense, i)
    _ask_for(columns, i)
    _ask_for(values, i)
    _ask_for(y, i)
    _ask_for(prior, i)
    _ask_for(offset, i)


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
    # The logistic weight's slope is under 1/8, which bounds the error that Newton's step leaves.
    bend = reach / 8 if family[0] == LOGIT and family[1] == BINOMIAL else np.inf
    if bend * abs(move) < _ROOT_TOLERANCE and inside:
        return slope / (1 + reach * weight)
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
        elif bend * (newton - move) ** 2 < _ROOT_TOLERANCE * abs(newton):
            return -newton / reach
        change, move = newton - move, newton
        if abs(change) <= _ROOT_TOLERANCE * abs(move):
            break
    return -move / reach


@kernel
def scalar_steps(
    family: Any,
    rows: Any,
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
    rows, theta = borrowed((rows, theta))
    dense, columns, values, y, prior, offset, order = rows
    if len(order) == 0:
        return
    shift_square, shifted, owed = _dot(shift, shift), _dot(shift, theta), 0.0
    eta, norm = _step_then_dot(dense, order[0], 0.0, order[0], theta)
    for t in range(len(order)):
        i = order[t]
        _ask_ahead(rows, t)
        overlap = 0.0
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
        eta, norm = _step_then_dot(dense, i, step, order[min(t + 1, len(order) - 1)], theta)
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
    memory: Memory,
) -> None:
    """Steps of rate·(n + delay)^−power times `matrix` (if any) on batches, at O(p) or more a row.

    `clock` is the steps taken and the rows in `pending`, so a batch may span calls.
    """
    dense, columns, values, y, prior, offset, order = rows
    z = np.empty(len(theta))
    direction = np.empty(len(theta)) if len(matrix) else z
    step = step_size(schedule, clock[0] + 1)
    for t in range(len(order)):
        i = order[t]
        _ask_ahead(rows, t)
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
            before, weight_before = _slope(family, _dot(z, memory.anchor) + offset[i], y[i])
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
    memory: Memory,
) -> None:
    """One step along `pending`, which is the batch's mean gradient."""
    clock[0] += 1
    clock[1] = 0
    if rule == ADAGRAD:
        for j in range(len(theta)):
            memory.squares[j] += pending[j] * pending[j]
            pending[j] /= math.sqrt(memory.squares[j])
    elif rule == SVRG:
        _add(1.0, memory.anchor_gradient, pending)
    for j in range(len(theta)):
        theta[j] -= step * pending[j]
        pending[j] = 0.0
    if rule == AVERAGED:
        n = float(clock[0])
        for j in range(len(theta)):
            memory.mean[j] += (theta[j] - memory.anchor[j] - memory.mean[j]) / n
        for j in range(len(theta)):
            mean = memory.mean[j] if j else _dot(memory.intercept, memory.mean)
            memory.first[j] += n * n * mean
            memory.second[j] += n * n * mean * mean
