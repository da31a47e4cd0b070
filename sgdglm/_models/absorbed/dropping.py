"""Drop the levels that say nothing about the coefficients, and their rows.

A level's effect fits a single row exactly, and is infinite if every row is at the same end of the
response's range. Dropping its rows can leave another factor's level in the same state, so this is
repeated until no level is left to drop.
"""

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from sgdglm._design.matrix.coded import CodedRows
from sgdglm._family import Family
from sgdglm._kernels.levels import add_by_level, add_columns, peel, predictor
from sgdglm._models.absorbed.effects import INFINITE, SINGLE, SeparatingDirection, not_separated
from sgdglm._models.absorbed.numbering import Numbering
from sgdglm._sources.held import Held, hold, on_threads, zeros
from sgdglm._sources.source import Store

_PIECE_ROWS = 1 << 16
# A chain of single rows loses one row a round. So once in this many, it is followed to its end.
_ROUNDS = 8


class Kept(NamedTuple):
    """`levels` is a mask of the levels kept, and `dropped` is as in `Effects`.

    Both `observations` and `dropped` count a row as often as its frequency weight says.
    """

    levels: np.ndarray
    dropped: np.ndarray
    observations: int


class _Piece(NamedTuple):
    codes: np.ndarray
    end: np.ndarray
    frequency: np.ndarray | None


def ends_of(family: Family, y: np.ndarray) -> np.ndarray:
    """−1 or 1 where only an infinite η fits the response, for the low and the high end; else 0."""
    low, high = family.needs_infinite_eta(np.array([0.0, 1.0]))
    return np.asarray(((y == 1) & high).view(np.int8) - ((y <= 0) & low).view(np.int8))


def _piece(family: Family, numbering: Numbering, coded: CodedRows, rows: np.ndarray) -> _Piece:
    assert coded.y is not None and coded.absorbed is not None
    end = ends_of(family, coded.y.take(rows))
    frequency = None if coded.frequencies is None else coded.frequencies.take(rows)
    return _Piece(numbering.codes(coded.absorbed, rows), end, frequency)


def _pieces(
    family: Family,
    numbering: Numbering,
    separations: tuple[SeparatingDirection, ...],
    coded: CodedRows,
    rows: np.ndarray,
) -> list[_Piece]:
    if len(rows := not_separated(separations, coded, rows)) == 0:
        return []
    runs = np.array_split(rows, -(-len(rows) // _PIECE_ROWS))
    return on_threads(partial(_piece, family, numbering, coded), runs)


def _frequency(piece: _Piece, rows: np.ndarray | slice) -> np.ndarray:
    return np.ones(len(piece.end[rows])) if piece.frequency is None else piece.frequency[rows]


def _tally(piece: _Piece, tallies: np.ndarray, rows: np.ndarray | slice = slice(None)) -> None:
    """For each level, its rows and the sum of their ends. These match if all are at one end."""
    codes, frequency, end = piece.codes[rows], _frequency(piece, rows), piece.end[rows]
    add_by_level(codes, frequency, tallies[0])
    if end.any():
        add_by_level(codes, frequency * end, tallies[1])


def _touched(fresh: np.ndarray, piece: _Piece) -> np.ndarray:
    """Each row's sum of `fresh` over its levels."""
    touched = np.empty(len(piece.codes))
    predictor(piece.codes, np.empty((len(touched), 0)), np.empty(0), fresh, touched)
    return touched


def _tally_lost(
    numbering: Numbering,
    fresh: np.ndarray,
    causes: np.ndarray,
    piece: _Piece,
    tallies: np.ndarray,
    dropped: np.ndarray,
) -> None:
    """Tally the rows lost in this round, and put each down to the first factor that loses it.

    `fresh` is 1 for the levels dropped in this round, −∞ for those dropped before, and else 0.
    """
    rows = np.flatnonzero(_touched(fresh, piece) > 0)
    _tally(piece, tallies, rows)
    factor = np.argmax(fresh[piece.codes[rows][:, numbering.columns]], axis=1)
    cause = causes[piece.codes[rows, numbering.columns[factor]]]
    np.add.at(dropped, (factor, cause), _frequency(piece, rows))


def _add_codes(fresh: np.ndarray, piece: _Piece, sums: np.ndarray) -> None:
    rows = np.flatnonzero(_touched(fresh, piece) == 0)
    codes = piece.codes[rows]
    add_columns(codes, _frequency(piece, rows), codes.astype(float), sums, sums[:0])


def _unravelling(pieces: Held, rows: np.ndarray, fresh: np.ndarray, factors: int) -> np.ndarray:
    """A mask of the levels that single rows will cost in any number of further rounds."""
    (sums,) = pieces.total(zeros((len(rows), factors)), partial(_add_codes, fresh))
    alone = np.zeros(len(rows), dtype=bool)
    peel(rows.copy(), sums, np.empty(len(rows), dtype=np.int32), alone)
    return alone


def drop_levels(
    store: Store, family: Family, numbering: Numbering, separations: tuple[SeparatingDirection, ...]
) -> Kept:
    """Among the rows that are not separated."""
    pieces = hold(store, partial(_pieces, family, numbering, separations))
    (tallies,) = pieces.total(zeros((2, numbering.size)), _tally)
    fresh, causes = np.zeros(numbering.size), np.zeros(numbering.size, np.int8)
    dropped = np.zeros((len(numbering.counts), 2))
    rows, ends = tallies
    for now in count(1):
        alone, infinite = rows == 1, (rows > 1) & (np.abs(ends) == rows)
        if now % _ROUNDS == 0:
            alone = _unravelling(pieces, rows, fresh, len(dropped))
        if len(lost := np.flatnonzero(alone | infinite)) == 0:
            break
        fresh[lost], causes[lost] = 1, np.where(infinite[lost], INFINITE, SINGLE)
        gone, counts = pieces.total(
            zeros(tallies.shape, dropped.shape),
            partial(_tally_lost, numbering, fresh, causes),
        )
        tallies -= gone
        dropped += counts
        fresh[lost] = -np.inf
    return Kept(rows > 0, dropped.astype(np.int64), int(rows[numbering.span(0)].sum()))
