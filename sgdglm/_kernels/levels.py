"""Loops over rows that read or add to arrays with a line for each absorbed level.

`codes` has a line for each row and a column for each factor, and numbers the levels of all the
factors in one sequence. Its last column is the main factor, whose levels come last. D stands for
the matrix of dummies that the codes describe.
"""

import numpy as np

from sgdglm._kernels.jit import compact, kernel, summing
from sgdglm._kernels.lanes import (
    DOUBLE,
    LANES,
    add_to,
    address_of,
    ask_for,
    load,
    plus,
    store,
    zero,
)

# `add_columns` goes over this many rows several times, while they are in the nearest cache.
CHUNK = 128
# The second largest factor's lines come in no order, so they are asked for this many rows early.
AHEAD = 12


@summing
def predictor(
    codes: np.ndarray, x: np.ndarray, theta: np.ndarray, alpha: np.ndarray, out: np.ndarray
) -> None:
    """out = xθ + Dα."""
    for i in range(len(codes)):
        total = 0.0
        for j in range(len(theta)):
            total += x[i, j] * theta[j]
        for f in range(codes.shape[1]):
            total += alpha[np.uintp(codes[i, f])]
        out[i] = total


@kernel
def subtract_effects(codes: np.ndarray, x: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """out = x − D·values."""
    compact()
    line, second = DOUBLE * x.shape[1], max(codes.shape[1] - 2, 0)
    for j in range(0, x.shape[1], LANES):
        n, of_x, of_values, of_out = (
            x.shape[1] - j,
            address_of(x, j),
            address_of(values, j),
            address_of(out, j),
        )
        for i in range(len(codes)):
            ask_for(of_values + line * codes[min(i + AHEAD, len(codes) - 1), second])
            rest = load(of_x + line * i, n)
            for f in range(codes.shape[1]):
                rest = plus(rest, -1.0, load(of_values + line * codes[i, f], n))
            store(of_out + line * i, n, rest)


@kernel
def add_by_level(codes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """out += Dᵀ·values, for vectors."""
    for i in range(len(codes)):
        for f in range(codes.shape[1]):
            out[np.uintp(codes[i, f])] += values[i]


@kernel
def add_columns(
    codes: np.ndarray, weight: np.ndarray, x: np.ndarray, cross: np.ndarray, gram: np.ndarray
) -> None:
    """cross += DᵀWx and gram += xᵀWx. `codes` may have no columns, and `gram` no lines."""
    compact()
    width, main = x.shape[1], codes.shape[1] - 1
    line = DOUBLE * width
    for first in range(0, len(x), CHUNK):
        last = min(first + CHUNK, len(x))
        for j in range(0, width, LANES):
            n, of_x, of_cross, of_gram = (
                width - j,
                address_of(x, j),
                address_of(cross, j),
                address_of(gram, j),
            )
            run = zero()  # the sum over a run of rows at one main level
            for i in range(first, last if main >= 0 else first):
                ask_for(of_cross + line * codes[min(i + AHEAD, len(x) - 1), max(main - 1, 0)])
                ask_for(of_x + line * (i + CHUNK))
                row = load(of_x + line * i, n)
                for f in range(main):
                    add_to(of_cross + line * codes[i, f], n, weight[i], row)
                run = plus(run, weight[i], row)
                if i + 1 == last or codes[i + 1, main] != codes[i, main]:
                    add_to(of_cross + line * codes[i, main], n, 1.0, run)
                    run = zero()
            for a in range(0, len(gram), 4):  # four lines at a time, so that their sums overlap
                b, c, d = min(a + 1, width - 1), min(a + 2, width - 1), min(a + 3, width - 1)
                of_a = of_b = of_c = of_d = zero()
                for i in range(np.uintp(first), np.uintp(last)):
                    row = plus(zero(), weight[i], load(of_x + line * np.int64(i), n))
                    of_a, of_b = (
                        plus(of_a, x[i, np.uintp(a)], row),
                        plus(of_b, x[i, np.uintp(b)], row),
                    )
                    of_c, of_d = (
                        plus(of_c, x[i, np.uintp(c)], row),
                        plus(of_d, x[i, np.uintp(d)], row),
                    )
                add_to(of_gram + line * a, n, 1.0, of_a)
                add_to(of_gram + line * b, n, float(b - a), of_b)
                add_to(of_gram + line * c, n, float(c - b), of_c)
                add_to(of_gram + line * d, n, float(d - c), of_d)


@kernel
def note_heaviest(
    codes: np.ndarray, weight: np.ndarray, first: int, heaviest: np.ndarray, anchors: np.ndarray
) -> None:
    """Keep the weight and the other codes of each main level's heaviest row.

    `first` is the code of the main factor's first level.
    """
    compact()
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
    compact()
    main = codes.shape[1] - 1
    for i in range(len(codes)):
        level = np.uintp(codes[i, main] - first)
        for f in range(main):
            away = weight[i] * (codes[i, f] != anchors[level, f])
            by_main[level, f] += away
            by_other[np.uintp(codes[i, f])] += away


@kernel
def peel(rows: np.ndarray, sums: np.ndarray, stack: np.ndarray, alone: np.ndarray) -> None:
    """Mark every level that is left with one row, as such rows are taken away one after another.

    `sums` is each level's sum of its rows' codes, which for a single row are that row's own.
    """
    top = 0
    for level in range(len(rows)):
        if rows[level] == 1:
            stack[top], top = level, top + 1
    while top > 0:
        top -= 1
        level = stack[top]
        if rows[level] != 1:
            continue
        alone[level], rows[level] = True, 0
        for f in range(sums.shape[1]):
            other = int(sums[level, f])
            if other != level:
                rows[other] -= 1
                for g in range(sums.shape[1]):
                    sums[other, g] -= sums[level, g]
                if rows[other] == 1:
                    stack[top], top = other, top + 1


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
