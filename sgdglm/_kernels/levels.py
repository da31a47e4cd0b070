"""Loops over rows that read or add to arrays with a line for each absorbed level.

`codes` has a line for each row and a column for each factor, and numbers the levels of all the
factors in one sequence. Its last column is the main factor, whose levels come last. D stands for
the matrix of dummies that the codes describe.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sgdglm._kernels.jit import inlined, kernel

_LANES = 4
_DOUBLE = 8  # bytes


@intrinsic
def _add_lanes(_: Any, target: Any, source: Any, scale: Any) -> Any:
    """target += scale·source at two addresses, on four doubles as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(ir.DoubleType(), _LANES)
        target, source = (builder.inttoptr(arguments[k], lanes.as_pointer()) for k in (0, 1))
        scale = lanes(ir.Undefined)
        for lane in map(ir.IntType(32), range(_LANES)):
            scale = builder.insert_element(scale, arguments[2], lane)
        scaled = builder.fmul(builder.load(source, align=_DOUBLE), scale)
        total = builder.fadd(builder.load(target, align=_DOUBLE), scaled)
        builder.store(total, target, align=_DOUBLE)

    return types.void(types.int64, types.int64, types.float64), generate


@inlined
def _add_line(target: np.ndarray, i: int, source: np.ndarray, j: int, scale: float) -> None:
    """target[i] += scale·source[j]. Lines are too short for the compiler's own vector loops."""
    width = target.shape[1]
    to = np.int64(target.ctypes.data) + _DOUBLE * width * i
    of = np.int64(source.ctypes.data) + _DOUBLE * width * j
    done = 0
    while done + _LANES <= width:
        _add_lanes(to + _DOUBLE * done, of + _DOUBLE * done, scale)
        done += _LANES
    for _ in range(_LANES - 1):
        if done < width:
            target[np.uintp(i), np.uintp(done)] += scale * source[np.uintp(j), np.uintp(done)]
            done += 1


@kernel
def add_effects(codes: np.ndarray, values: np.ndarray, scale: float, out: np.ndarray) -> None:
    """out += scale·D·values."""
    for i in range(len(codes)):
        for f in range(codes.shape[1]):
            _add_line(out, i, values, codes[i, f], scale)


@kernel
def add_by_level(codes: np.ndarray, weight: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out += DᵀWx."""
    for i in range(len(codes)):
        for f in range(codes.shape[1]):
            _add_line(out, codes[i, f], x, i, weight[i])


@kernel
def add_to_main(codes: np.ndarray, weight: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """out += the main factor's lines of DᵀWD·values, counting only the other factors' values."""
    main = codes.shape[1] - 1
    if values.shape[1] == 1:
        for i in range(len(codes)):
            total = 0.0
            for f in range(main):
                total += values[np.uintp(codes[i, f]), 0]
            out[np.uintp(codes[i, main]), 0] += weight[i] * total
        return
    for i in range(len(codes)):
        for f in range(main):
            _add_line(out, codes[i, main], values, codes[i, f], weight[i])


@kernel
def add_to_others(
    codes: np.ndarray, weight: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """out += the other factors' lines of DᵀWD·values."""
    main, width = codes.shape[1] - 1, values.shape[1]
    if width == 1:
        for i in range(len(codes)):
            total = 0.0
            for f in range(main + 1):
                total += values[np.uintp(codes[i, f]), 0]
            for f in range(main):
                out[np.uintp(codes[i, f]), 0] += weight[i] * total
        return
    line = np.zeros((1, width))
    for i in range(len(codes)):
        for f in range(main + 1):
            _add_line(line, 0, values, codes[i, f], 1.0)
        for f in range(main):
            _add_line(out, codes[i, f], line, 0, weight[i])
        _add_line(line, 0, line, 0, -1.0)  # back to zero, without a call to memset


@kernel
def note_heaviest(
    codes: np.ndarray, weight: np.ndarray, first: int, heaviest: np.ndarray, anchors: np.ndarray
) -> None:
    """Keep the weight and the other codes of each main level's heaviest row.

    `first` is the code of the main factor's first level.
    """
    main = codes.shape[1] - 1
    for i in range(len(codes)):
        level = np.uintp(codes[i, main] - first)
        if weight[i] > heaviest[level]:
            heaviest[level] = weight[i]
            for f in range(main):
                anchors[level, f] = codes[i, f]


@kernel
def add_away_from_anchors(
    codes: np.ndarray,
    weight: np.ndarray,
    first: int,
    anchors: np.ndarray,
    by_main: np.ndarray,
    by_other: np.ndarray,
) -> None:
    """Sum the weight of the rows that are not at their main level's anchor, by both levels."""
    main = codes.shape[1] - 1
    for i in range(len(codes)):
        level = np.uintp(codes[i, main] - first)
        for f in range(main):
            away = weight[i] * (codes[i, f] != anchors[level, f])
            by_main[level, f] += away
            by_other[np.uintp(codes[i, f])] += away


@kernel
def join(pairs: np.ndarray, first: int, second: int, parent: np.ndarray) -> None:
    """Union–find on two columns of `pairs`. The root of a set is its smallest member."""
    for i in range(len(pairs)):
        a, b = pairs[i, first], pairs[i, second]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
