"""Rows in a data frame in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import Formula
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Scan, read_chunk
from sgdglm._sources.source import Batch, RowsFunction, Store
from sgdglm._sources.table import Coder

# A frame is stored by column, so one row costs a cache line in each. Batches are therefore dealt
# in runs of neighbouring rows, short enough that there are over sixty of them.
_RUNS = 128
_LONGEST_RUN = 512

# Shuffled rows are gathered in at most this many pieces, since each reads most of the frame.
_PIECES = 8


def _run_length(n: int) -> int:
    """How many neighbouring rows a batch takes together: a power of two, to fill cache lines."""
    return min(1 << (n // _RUNS).bit_length(), _LONGEST_RUN)


@dataclass
class MemoryStore:
    coded: CodedRows
    dealt: dict[Batch | None, np.ndarray] = field(default_factory=dict)
    order: tuple[Any, np.ndarray] | None = None

    def rows(self, batch: Batch | None) -> np.ndarray:
        if batch not in self.dealt:
            self.dealt[batch] = self.coded.used() if batch is None else self._deal(batch)
        return self.dealt[batch]

    def _deal(self, batch: Batch) -> np.ndarray:
        n = self.coded.count
        run = 1 if batch.singly else _run_length(n)
        count = -(-n // run)
        if self.order is None or self.order[0] != (batch.seed, run):
            self.order = (batch.seed, run), np.random.default_rng(batch.seed).permutation(count)
        runs = np.sort(self.order[1][round(batch.start * count) : round(batch.stop * count)])
        rows = (run * runs[:, None] + np.arange(run)).ravel()
        rows = rows[: np.searchsorted(rows, n)]
        return rows if self.coded.rows is None else self.coded.rows[rows]

    def fold(
        self, task: RowsFunction, combine: Callable[[Any, Any], Any], batch: Batch | None
    ) -> Any:
        return task(self.coded, self.rows(batch))

    def shuffled(
        self, rng: np.random.Generator, replace: bool, size: int
    ) -> Iterator[tuple[CodedRows, np.ndarray]]:
        rows = self.rows(None)
        order = rng.choice(rows, len(rows)) if replace else rng.permutation(rows)
        for piece in np.array_split(order, min(_PIECES, -(-len(rows) // size))):
            yield self.coded, piece

    def close(self) -> None:
        self.dealt.clear()


class MemoryTable:
    """A pandas frame, and the arrays that were given beside it as weights, offset and so on."""

    in_memory = True

    def __init__(self, data: pd.DataFrame, arrays: Mapping[str, Any] | None = None) -> None:
        self.data, self.arrays = text_labelled(data), arrays or {}
        self.columns = [*self.data.columns.tolist(), *self.arrays]

    def prepare(self, formula: Formula, predicting: bool = False) -> None:
        pass

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        yield self.data

    def fold(
        self, function: Callable[[Scope, int], Any], formula: Formula, _: Sequence[str]
    ) -> Any:
        return function(Scope(formula, self.data, self.arrays), 0)

    def read(self, formula: Formula, seed: int) -> tuple[Scan, Callable[[Coder], Store]]:
        chunk, scan = read_chunk(Scope(formula, self.data, self.arrays))
        return scan, lambda coder: MemoryStore(coder(chunk))

    def close(self) -> None:
        pass


def text_labelled(data: pd.DataFrame) -> pd.DataFrame:
    """The frame with its columns named as a formula names them."""
    if all(isinstance(name, str) for name in data.columns.tolist()):
        return data
    renamed = data.copy(deep=False)
    renamed.columns = pd.Index([str(name) for name in data.columns])
    return renamed
