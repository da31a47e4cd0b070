"""Rows on the disk as a table: CSV or Parquet files, or frames that were spooled."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import Formula
from sgdglm._design.reading.chunk import Scan
from sgdglm._kernels.threads import submit
from sgdglm._sources.columnar import refuse_shuffled_series
from sgdglm._sources.files.frames import SpooledFrames
from sgdglm._sources.files.spill import SpillFile
from sgdglm._sources.files.store import FileStore, SpilledChunk, spill_chunk
from sgdglm._sources.files.stream import FileStream
from sgdglm._sources.parts import read_part
from sgdglm._sources.source import Store, folded
from sgdglm._sources.table import Coder
from sgdglm._sources.text_columns import ColumnUses, retyped


class FileTable:
    """A table that is read a chunk at a time. A fit keeps its coded rows in a temporary file."""

    in_memory = False

    def __init__(self, stream: FileStream | SpooledFrames, types: Mapping[str, str]) -> None:
        self.stream, self._types = stream, types
        self.columns, self.index_columns = stream.columns, stream.index_columns
        self.arrays: Mapping[str, Any] = {}
        self._spill: SpillFile | None = None

    def prepare(self, formula: Formula, predicting: bool = False) -> None:
        self.stream.prepare(formula.columns(predicting), ColumnUses.of(formula))

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        yield from (retyped(frame, self._types) for frame in self.stream.chunks(columns))
        self.stream.check_unchanged()

    def fold(
        self, function: Callable[[Scope, int], Any], formula: Formula, columns: Sequence[str]
    ) -> Any:
        chunks = enumerate(self.chunks(columns))
        return folded((function(Scope(formula, data), k) for k, data in chunks), operator.add)

    def read(self, formula: Formula, seed: int) -> tuple[Scan, Callable[[Coder], Store]]:
        spill = self._spill = SpillFile()
        total: Scan | None = None
        written: list[Future[SpilledChunk]] = []
        with ThreadPoolExecutor(1, thread_name_prefix="sgdglm") as writer:
            for number, data in enumerate(self.chunks(formula.columns())):
                if isinstance(self.stream, FileStream):
                    refuse_shuffled_series(formula, data)
                chunk, scan = read_part(formula, data)
                total = scan if total is None else total + scan
                if written:  # one chunk is written while the next is read, and no more
                    written[-1].result()
                if chunk.count:
                    written.append(submit(writer, partial(spill_chunk, spill, chunk, seed, number)))
        self.stream.close()  # a CSV's parsed text has done its work
        total = replace(total or Scan(), warnings=tuple(self.stream.warnings))
        return total, partial(FileStore, spill, [each.result() for each in written])

    def close(self) -> None:
        self.stream.close()
        if self._spill is not None:
            self._spill.close()
