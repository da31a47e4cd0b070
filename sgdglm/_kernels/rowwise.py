"""Copy rows out of a frame's columns, each into a line of its own, for the row-by-row loops."""

import numpy as np

from sgdglm._kernels.gather import LINE, is_plain, load, multiply, prefetch
from sgdglm._kernels.jit import kernel

# Rows are copied this many at a time, so that their lines stay in the cache until they are full.
_TILE = 128


@kernel
def gather_rows(
    table: np.ndarray,
    products: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    """The transpose of what `gather` gives. `rows` are sorted, and may be far apart."""
    d = len(products)
    tile = np.zeros((LINE, _TILE))
    for first in range(0, len(rows), _TILE):
        some = rows[first : first + _TILE]
        for left in range(0, d, LINE):
            width = min(LINE, d - left)
            for k in range(width):
                j = left + k
                shift, factor, column = center[j], 1 / scale[j], tile[k]
                if not is_plain(table, products, j):
                    multiply(table, products[j], some, shift, factor, column)
                    continue
                start = table[products[j, 0], 0]
                following = table[max(products[(j + 2) % d, 0], 0), 0]
                for i in range(len(some)):
                    prefetch(following + 8 * some[i])
                    column[i] = (load(start, some[i], np.float64) - shift) * factor
            for i in range(len(some)):
                line = out[first + i, left:]
                if width == LINE:  # a loop of known length is unrolled
                    for k in range(LINE):
                        line[k] = tile[k, i]
                else:
                    for k in range(width):
                        line[k] = tile[k, i]
