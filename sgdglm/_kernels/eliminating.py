"""Products with DᵀWD once the main factor is eliminated, which conjugate gradients repeat.

The codes and D are as in levels.py. Where every main level's rows lie together, one read of them
gives the product. Otherwise it takes two: `add_to_main`, and then `add_to_others`.
"""

import numpy as np

from sgdglm._kernels.jit import compact, kernel
from sgdglm._kernels.lanes import DOUBLE, LANES, add_to, address_of, ask_for, load, plus, zero
from sgdglm._kernels.levels import AHEAD, CHUNK


@kernel
def add_reduced_vector(
    codes: np.ndarray,
    weight: np.ndarray,
    inverse: np.ndarray,
    cross: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the product with a vector of coefficients and other effects, in one read.

    `inverse` is one over each main level's weight, and `cross` is DᵀWx. The terms that involve no
    main level, but a coefficient, are left to the caller.
    """
    compact()
    main, p = np.uintp(codes.shape[1] - 1), cross.shape[1]
    effects, others, first = vector[p:], out[p:], len(vector) - p
    start = stop = np.uintp(0)
    while start < len(codes):
        level, total = codes[start, main], 0.0
        while stop < len(codes) and codes[stop, main] == level:
            for f in range(main):
                total += weight[stop] * effects[np.uintp(codes[stop, f])]
            stop += np.uintp(1)
        for j in range(p):
            total += cross[np.uintp(level), j] * vector[j]
        own = -inverse[np.uintp(level - first)] * total
        for j in range(p):
            out[j] += cross[np.uintp(level), j] * own
        for i in range(start, stop):
            row = own
            for f in range(main):
                row += effects[np.uintp(codes[i, f])]
            for f in range(main):
                others[np.uintp(codes[i, f])] += weight[i] * row
        start = stop


@kernel
def add_reduced_columns(
    codes: np.ndarray, weight: np.ndarray, inverse: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """The same for several columns of other effects, with no coefficients."""
    compact()
    main, width = np.uintp(codes.shape[1] - 1), values.shape[1]
    line, second, last = DOUBLE * width, main - np.uintp(1), np.uintp(len(codes) - 1)
    for j in range(0, width, LANES):
        n, of_values, of_out = width - j, address_of(values, j), address_of(out, j)
        start = stop = np.uintp(0)
        while start <= last:
            level, total = codes[start, main], zero()
            while stop <= last and codes[stop, main] == level:
                coming = line * codes[min(stop + np.uintp(AHEAD), last), second]
                ask_for(of_values + coming)
                ask_for(of_out + coming)
                for f in range(main):
                    total = plus(total, weight[stop], load(of_values + line * codes[stop, f], n))
                stop += np.uintp(1)
            own = plus(zero(), -inverse[np.uintp(level - len(values))], total)
            for i in range(start, stop):
                row = own
                for f in range(main):
                    row = plus(row, 1.0, load(of_values + line * codes[i, f], n))
                for f in range(main):
                    add_to(of_out + line * codes[i, f], n, weight[i], row)
            start = stop


@kernel
def add_to_main(codes: np.ndarray, weight: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """out += the main factor's lines of DᵀWD·values, counting only the other factors' values."""
    compact()
    main, width = codes.shape[1] - 1, values.shape[1]
    if width == 1:
        flat, flat_out = values.reshape(-1), out.reshape(-1)
        for i in range(len(codes)):
            total = 0.0
            for f in range(main):
                total += flat[np.uintp(codes[i, f])]
            flat_out[np.uintp(codes[i, main])] += weight[i] * total
        return
    line = DOUBLE * width
    for j in range(0, width, LANES):
        n, of_values, of_out, run = width - j, address_of(values, j), address_of(out, j), zero()
        for i in range(len(codes)):
            ask_for(of_values + line * codes[min(i + AHEAD, len(codes) - 1), main - 1])
            for f in range(main):
                run = plus(run, weight[i], load(of_values + line * codes[i, f], n))
            if i + 1 == len(codes) or codes[i + 1, main] != codes[i, main]:
                add_to(of_out + line * codes[i, main], n, 1.0, run)
                run = zero()


@kernel
def add_to_others(
    codes: np.ndarray, weight: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """out += the other factors' lines of DᵀWD·values."""
    compact()
    main, width = codes.shape[1] - 1, values.shape[1]
    if width == 1:
        flat, flat_out = values.reshape(-1), out.reshape(-1)
        total = np.empty(CHUNK)
        for first in range(0, len(codes), CHUNK):
            some, weights = codes[first : first + CHUNK], weight[first : first + CHUNK]
            for i in range(len(some)):
                total[i] = flat[np.uintp(some[i, main])]
            for f in range(main):
                for i in range(len(some)):
                    total[i] += flat[np.uintp(some[i, f])]
            for f in range(main):
                for i in range(len(some)):
                    flat_out[np.uintp(some[i, f])] += weights[i] * total[i]
        return
    line = DOUBLE * width
    for j in range(0, width, LANES):
        n, of_values, of_out = width - j, address_of(values, j), address_of(out, j)
        for i in range(len(codes)):
            coming = line * codes[min(i + AHEAD, len(codes) - 1), main - 1]
            ask_for(of_values + coming)
            ask_for(of_out + coming)
            row = load(of_values + line * codes[i, main], n)
            for f in range(main):
                row = plus(row, 1.0, load(of_values + line * codes[i, f], n))
            for f in range(main):
                add_to(of_out + line * codes[i, f], n, weight[i], row)
