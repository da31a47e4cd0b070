"""Drop the levels that say nothing about the coefficients, and their rows.

A level's effect fits a single row exactly, and is infinite if every row is at the same end of the
response's range. Dropping its rows can leave another factor's level in the same state, so this is
repeated until no level is left to drop.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._absorbed.effects import INFINITE, SINGLE
from sgdglm._absorbed.numbering import Numbering
from sgdglm._design.coded import CodedRows
from sgdglm._family import Family
from sgdglm._kernels.levels import add_by_level, predictor
from sgdglm._sources.held import hold, on_threads, zeros
from sgdglm._sources.source import Store

_PIECE_ROWS = 1 << 16


class Kept(NamedTuple):
    """`levels` is a mask of the levels kept, and `dropped` is as in `Effects`.

    Both `observations` and `dropped` count a row as often as its frequency weight says.
    """

    levels: np.ndarray
    dropped: np.ndarray
    observations: int


class _Piece(NamedTuple):
    """`end` is −1 or 1 where only an infinite η fits the row, for the low and the high end."""

    codes: np.ndarray
    end: np.ndarray
    frequency: np.ndarray | None


def _piece(family: Family, numbering: Numbering, coded: CodedRows, rows: np.ndarray) -> _Piece:
    assert coded.y is not None and coded.absorbed is not None
    y = coded.y.take(rows)
    low, high = family.needs_infinite_eta(np.array([0.0, 1.0]))
    end = ((y == 1) & high).view(np.int8) - ((y <= 0) & low).view(np.int8)
    frequency = None if coded.frequencies is None else coded.frequencies.take(rows)
    return _Piece(numbering.codes(coded.absorbed, rows), end, frequency)


def _pieces(
    family: Family, numbering: Numbering, coded: CodedRows, rows: np.ndarray
) -> list[_Piece]:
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
    touched = np.empty(len(piece.codes))
    predictor(piece.codes, np.empty((len(touched), 0)), np.empty(0), fresh, touched)
    rows = np.flatnonzero(touched > 0)
    _tally(piece, tallies, rows)
    factor = np.argmax(fresh[piece.codes[rows][:, numbering.columns]], axis=1)
    cause = causes[piece.codes[rows, numbering.columns[factor]]]
    np.add.at(dropped, (factor, cause), _frequency(piece, rows))


def drop_levels(store: Store, family: Family, numbering: Numbering) -> Kept:
    pieces = hold(store, partial(_pieces, family, numbering))
    (tallies,) = pieces.total(zeros((2, numbering.size)), _tally)
    fresh, causes = np.zeros(numbering.size), np.zeros(numbering.size, np.int8)
    dropped = np.zeros((len(numbering.counts), 2))
    rows, ends = tallies
    while len(lost := np.flatnonzero((rows == 1) | ((rows > 0) & (np.abs(ends) == rows)))):
        fresh[lost], causes[lost] = 1, np.where(rows[lost] == 1, SINGLE, INFINITE)
        gone, counts = pieces.total(
            zeros(tallies.shape, dropped.shape),
            partial(_tally_lost, numbering, fresh, causes),
        )
        tallies -= gone
        dropped += counts
        fresh[lost] = -np.inf
    return Kept(rows > 0, dropped.astype(np.int64), int(rows[numbering.span(0)].sum()))
