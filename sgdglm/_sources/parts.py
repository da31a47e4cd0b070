"""Data in parts, each shuffled once, so that a batch is a run of rows from every part."""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import Formula
from sgdglm._design.reading.chunk import Chunk, Scan, read_chunk
from sgdglm._design.reading.subset import refuse_subset_across_rows
from sgdglm._sources.source import Batch


def read_part(formula: Formula, data: pd.DataFrame) -> tuple[Chunk, Scan]:
    """Evaluate the model on rows that are only a part of the data."""
    scope = Scope(formula, data)
    refuse_subset_across_rows(scope)
    return read_chunk(scope)


def shuffle(chunk: Chunk, seed: int, number: int) -> tuple[Chunk, float]:
    """The chunk's used rows in random order, and its phase for `span`."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
    order = rng.permutation(chunk.size if chunk.rows is None else chunk.rows)
    return chunk.take(order), rng.random()


def span(size: Any, phase: Any, batch: Batch | None) -> tuple[Any, Any]:
    """Where a batch starts and stops in a part, or in each of an array of parts.

    A fraction of a part is seldom a whole number of rows. Each part adds its own random `phase`
    before rounding down, or else tiny parts would all give their rows to the same batches.
    """
    ends = (0.0, 1.0) if batch is None else (batch.start, batch.stop)
    start, stop = (np.minimum(np.floor(end * size + phase), size).astype(int) for end in ends)
    return start, stop
