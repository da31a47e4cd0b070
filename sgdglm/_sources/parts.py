"""Data in parts, each shuffled once, so that a batch is a run of rows from every part."""

from typing import Any

import numpy as np

from sgdglm._design.chunk import Chunk
from sgdglm._sources.source import Batch


def shuffle(chunk: Chunk, seed: int, number: int) -> tuple[Chunk, float]:
    """The chunk's used rows in random order, and its phase for `span`."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
    order = rng.permutation(chunk.size if chunk.rows is None else chunk.rows)
    return chunk.take(order), rng.random()


def span(size: Any, phase: Any, batch: Batch | None) -> tuple[Any, Any]:
    """Where a batch starts and stops in a part, or in each of an array of parts.

    Every part rounds at its own phase. Otherwise tiny parts would all miss the same batches.
    """
    ends = (0.0, 1.0) if batch is None else (batch.start, batch.stop)
    start, stop = (np.minimum(np.floor(end * size + phase), size).astype(int) for end in ends)
    return start, stop
