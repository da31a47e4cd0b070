"""Loops for random effects: over rows, over pairs of levels, and over a sparse matrix's entries.

A factor with d effects a level has a d×d block for each level, and a block for each pair of levels
that it shares with another factor. A row's `slot` is the number of its block.
"""

import numpy as np

from sgdglm._kernels.jit import kernel, summing
from sgdglm._kernels.lanes import DOUBLE, LANES, add_to, address_of, load, plus, store, zero


@kernel
def add_products(
    slots: np.ndarray, weight: np.ndarray, a: np.ndarray, b: np.ndarray, out: np.ndarray
) -> None:
    """out[slot] += weight·a·bᵀ, for each row."""
    height, width = a.shape[1], b.shape[1]
    if height == 1 and width == 1:
        for i in range(len(slots)):
            out[slots[i], 0, 0] += weight[i] * a[i, 0] * b[i, 0]
        return
    for first in range(0, width, LANES):
        source, target, count = address_of(b, first), address_of(out, first), width - first
        for i in range(len(slots)):
            line = load(source + DOUBLE * width * i, count)
            for j in range(height):
                at = target + DOUBLE * width * (slots[i] * height + j)
                add_to(at, count, weight[i] * a[i, j], line)


@kernel
def add_forms(
    slots: np.ndarray, a: np.ndarray, blocks: np.ndarray, b: np.ndarray, out: np.ndarray
) -> None:
    """out += aᵀ·blocks[slot]·b, for each row."""
    if a.shape[1] == 1 and b.shape[1] == 1:
        for i in range(len(slots)):
            out[i] += a[i, 0] * blocks[slots[i], 0, 0] * b[i, 0]
        return
    for i in range(len(slots)):
        for j in range(a.shape[1]):
            for k in range(b.shape[1]):
                out[i] += a[i, j] * blocks[slots[i], j, k] * b[i, k]


@kernel
def add_lines(slots: np.ndarray, a: np.ndarray, blocks: np.ndarray, out: np.ndarray) -> None:
    """out += aᵀ·blocks[slot], for each row."""
    height, width = a.shape[1], out.shape[1]
    for first in range(0, width, LANES):
        source, target, count = address_of(blocks, first), address_of(out, first), width - first
        for i in range(len(slots)):
            for j in range(height):
                line = load(source + DOUBLE * width * (slots[i] * height + j), count)
                add_to(target + DOUBLE * width * i, count, a[i, j], line)


@kernel
def add_pair_products(
    first: np.ndarray,
    second: np.ndarray,
    blocks: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    to_x: np.ndarray,
    to_y: np.ndarray,
) -> None:
    """to_x += B·y and to_y += Bᵀx, for the matrix B of those blocks. Each is (level, d, column)."""
    _, height, depth = blocks.shape
    width = x.shape[2]
    for start in range(0, width, LANES):
        count, xs, ys = width - start, address_of(x, start), address_of(y, start)
        x_out, y_out = address_of(to_x, start), address_of(to_y, start)
        for pair in range(len(first)):
            for j in range(height):
                left = DOUBLE * width * (first[pair] * height + j)
                for k in range(depth):
                    right, value = DOUBLE * width * (second[pair] * depth + k), blocks[pair, j, k]
                    add_to(x_out + left, count, value, load(ys + right, count))
                    add_to(y_out + right, count, value, load(xs + left, count))


@kernel
def sparse_product(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """out = Kx, for K in compressed rows."""
    width = x.shape[1]
    for first in range(0, width, LANES):
        source, target, count = address_of(x, first), address_of(out, first), width - first
        for i in range(len(starts) - 1):
            total = zero()
            for k in range(starts[i], starts[i + 1]):
                total = plus(total, values[k], load(source + DOUBLE * width * columns[k], count))
            store(target + DOUBLE * width * i, count, total)


@kernel
def subtract_transposed(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """out −= Kᵀx."""
    width = x.shape[1]
    for first in range(0, width, LANES):
        source, target, count = address_of(x, first), address_of(out, first), width - first
        for i in range(len(starts) - 1):
            line = load(source + DOUBLE * width * i, count)
            for k in range(starts[i], starts[i + 1]):
                add_to(target + DOUBLE * width * columns[k], count, -values[k], line)


@kernel
def subtract_squared(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """out −= KᵀKx, in one read of K's rows. It skips those of fewer than two entries."""
    width = x.shape[1]
    if width == 1:
        for i in range(len(starts) - 1):
            if starts[i + 1] - starts[i] > 1:
                dot = 0.0
                for k in range(starts[i], starts[i + 1]):
                    dot += values[k] * x[columns[k], 0]
                for k in range(starts[i], starts[i + 1]):
                    out[columns[k], 0] -= values[k] * dot
        return
    for first in range(0, width, LANES):
        source, target, count = address_of(x, first), address_of(out, first), width - first
        for i in range(len(starts) - 1):
            if starts[i + 1] - starts[i] < 2:
                continue
            total = zero()
            for k in range(starts[i], starts[i + 1]):
                total = plus(total, values[k], load(source + DOUBLE * width * columns[k], count))
            for k in range(starts[i], starts[i + 1]):
                add_to(target + DOUBLE * width * columns[k], count, -values[k], total)


@kernel
def subtract_gram(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """out −= KᵀK, in the lower triangle. Each row's columns must be in order."""
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            line, value = out[columns[j]], values[j]
            for k in range(starts[i], j + 1):
                line[columns[k]] -= value * values[k]


@summing
def product_entries(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    matrix: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = (K·matrixᵀ)[first, second]. An `order` by `second` keeps each line in the cache."""
    for entry in order:
        line, total = matrix[second[entry]], 0.0
        for k in range(starts[first[entry]], starts[first[entry] + 1]):
            total += values[k] * line[columns[k]]
        out[entry] = total


@summing
def add_paired_dots(
    a: np.ndarray, b: np.ndarray, first: np.ndarray, second: np.ndarray, out: np.ndarray
) -> None:
    """out += (a·bᵀ)[first, second]."""
    for entry in range(len(first)):
        i, j, total = first[entry], second[entry], 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[j, k]
        out[entry] += total


@kernel
def mirror_lower(matrix: np.ndarray) -> None:
    """Copy the lower triangle to the upper, a few columns at a time for the cache's sake."""
    for first in range(0, len(matrix), LANES):
        for i in range(first, len(matrix)):
            for j in range(first, min(first + LANES, i)):
                matrix[j, i] = matrix[i, j]
