"""The rows that are kept, as the solver holds them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sgdglm._absorbed.numbering import Numbering
from sgdglm._design.basis import Basis
from sgdglm._design.block import gathered
from sgdglm._design.coded import CodedRows
from sgdglm._design.layout import Layout
from sgdglm._kernels.levels import add_effects
from sgdglm._sources.held import Held, hold
from sgdglm._sources.source import Source

# A piece is long enough to hide Python's own time, and short enough to bound its scratch arrays.
_PIECE_ROWS, _PIECE_VALUES = 1 << 16, 1 << 20
# Dummies make a frame's working copy far larger than the frame. Past this it goes to disk.
_MEMORY_VALUES = 1 << 27


class Piece(NamedTuple):
    """Rows in the order of the main factor, so that its levels are met in sequence.

    `x` has a line for each row. `batch` is the row's batch in the stochastic pass. `weight` is the
    row's part in the information, and `slope` is its loss's derivative in η. `totals` are sums over
    the piece, as `point.py` lists them.
    """

    codes: np.ndarray
    x: np.ndarray
    y: np.ndarray
    prior: np.ndarray
    offset: Any
    frequency: Any
    clusters: Any
    batch: np.ndarray
    weight: np.ndarray
    slope: Any = None
    totals: Any = None

    def times(self, theta: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """xθ + Dα, where D is the dummies of the absorbed levels."""
        product = self.x @ theta
        add_effects(self.codes, alpha[:, None], 1.0, product[:, None])
        return product

    def eta(self, theta: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        eta = self.times(theta, alpha)
        return eta if self.offset is None else eta + self.offset


def _cut(
    numbering: Numbering, kept: np.ndarray, size: int, coded: CodedRows, rows: np.ndarray
) -> list[np.ndarray]:
    assert coded.absorbed is not None
    for factor, line in enumerate(coded.absorbed):
        if not (levels := kept[numbering.span(factor)]).all():
            rows = rows[levels.take(line.take(rows))]
    # Sorting the code and the position as one number is several times as quick as an argsort.
    keys = coded.absorbed[numbering.main].take(rows).astype(np.int64) << 32
    keys |= rows
    keys.sort()
    keys &= (1 << 32) - 1
    return np.array_split(keys, -(-len(keys) // size)) if len(keys) else []


def _piece(
    layout: Layout,
    basis: Basis,
    numbering: Numbering,
    batches: int,
    seed: int,
    coded: CodedRows,
    rows: np.ndarray,
) -> Piece:
    assert coded.absorbed is not None
    block = gathered(coded, layout, basis, rows)
    columns, order = block.matrix(), np.argsort(layout.positions)
    codes, prior = numbering.codes(coded.absorbed, rows), block.weights
    rng = np.random.default_rng([seed, int(rows[0]), int(codes[0, -1])])
    return Piece(
        codes=codes,
        x=np.ascontiguousarray((columns if (np.diff(order) > 0).all() else columns[order]).T),
        y=block.y,
        prior=prior,
        offset=block.offset,
        frequency=None if coded.frequencies is None else coded.frequencies.take(rows),
        clusters=None if coded.clusters is None else coded.clusters.take(rows, axis=1),
        batch=rng.integers(batches, size=len(rows), dtype=np.uint16),
        weight=prior,
    )


def hold_rows(
    source: Source, numbering: Numbering, kept: np.ndarray, batches: int, seed: int
) -> Held:
    """The rows at kept levels, with the source's columns in the formula's order."""
    width = max(source.layout.size, 1)
    size = min(_PIECE_ROWS, max(_PIECE_VALUES // width, width))
    return hold(
        source.store,
        partial(_cut, numbering, kept, size),
        partial(_piece, source.layout, source.basis, numbering, batches, seed),
        on_disk=source.count * width > _MEMORY_VALUES,
    )
