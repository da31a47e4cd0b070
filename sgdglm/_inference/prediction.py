"""Predictions, for the fitted rows or for new ones."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.basis import Basis
from sgdglm._design.frame import Block, Frame
from sgdglm._design.model import OFFSET, columns_of
from sgdglm._design.spec import Spec
from sgdglm._design.syntax import Node
from sgdglm._errors import SgdglmError, counted, listed, warn
from sgdglm._inference.fitted import Fitted, Handle
from sgdglm._sources.inputs import as_table

# A new row is outside the span of the fitted ones when the witness of aliasing gives it this much.
_OUTSIDE_SPAN = 1e-5

RowFunction = Callable[[Block], np.ndarray]


def by_row(
    fitted: Fitted, frame: Frame, function: RowFunction, expanded: bool = False
) -> np.ndarray:
    """function(block) on the rows that a frame uses. Its last axis is the rows."""
    blocks = frame.blocks(fitted.layout, fitted.estimate.basis, frame.used(), expanded)
    return np.concatenate([function(block) for block in blocks], axis=-1)


def on_fitted_rows(
    fitted: Fitted, handle: Handle, function: RowFunction, expanded: bool = False
) -> pd.DataFrame:
    """A column for each row of function(block), on the labels of the rows that the fit used."""
    frames = handle.frames(fitted)
    return pd.concat(
        [
            pd.DataFrame(by_row(fitted, frame, function, expanded).T, index)
            for index, frame in frames
        ]
    )


def linear_predictor(fitted: Fitted) -> RowFunction:
    theta = fitted.estimate.basis.to_block(fitted.estimate.theta)
    return lambda block: block.eta(theta)


def new_frames(
    fitted: Fitted, newdata: Any, offset: Any, read_options: Mapping[str, Any] | None = None
) -> Iterator[tuple[pd.Index, Frame]]:
    """New rows, a chunk at a time. Those that lack a value are not among a frame's `rows`."""
    spec = with_offset(fitted, offset)
    table = as_table(
        newdata, {} if offset is None or isinstance(offset, str) else {OFFSET: offset}, read_options
    )
    if spec.across_rows:
        warn(
            f"{listed(spec.across_rows)} depends on other rows, so it is worked out afresh on the "
            "new data."
        )
    try:
        table.prepare(spec.model, predicting=True)
        for data in table.chunks(spec.model.columns(predicting=True)):
            frame = spec.frame_to_predict(data, table.arrays)
            _check_span(fitted, frame)
            yield data.index, frame
    finally:
        table.close()


def with_offset(fitted: Fitted, offset: Any) -> Spec:
    """The specification with `offset` in place of the fit's own offset= argument."""
    model = fitted.spec.model
    given = [node for node in model.offsets if node.kind == "column"]
    if offset is None:
        if any(OFFSET in columns_of(node) for node in given):
            raise SgdglmError(
                "The fit's offset was an array, so predict needs offset= for the new rows."
            )
        return fitted.spec
    if not given:
        where = "is in its formula, and is taken from the new data" if model.offsets else "is none"
        raise SgdglmError(f"offset= can't be used: the fit's offset {where}.")
    name = offset if isinstance(offset, str) else OFFSET
    offsets = (*model.offsets[:-1], Node("column", name, (), name))
    return replace(fitted.spec, model=replace(model, offsets=offsets))


def _check_span(fitted: Fitted, frame: Frame) -> None:
    if fitted.estimate.witness is None:
        return
    layout = fitted.spec.layout
    witness = fitted.estimate.witness[layout.positions]
    blocks = frame.blocks(layout, Basis.identity(layout.size, layout.dense), frame.used())
    if count := sum(int((np.abs(block.times(witness)) > _OUTSIDE_SPAN).sum()) for block in blocks):
        warn(
            f"The prediction for {counted(count, 'row')} depends on an aliased coefficient, which "
            "the data could not estimate. It is taken as zero."
        )


def predicted(fitted: Fitted, index: pd.Index, frame: Frame, scale: str) -> pd.Series:
    eta = np.full(len(index), np.nan)
    if frame.count:
        eta[frame.used() if len(index) == frame.size else slice(None)] = by_row(
            fitted, frame, linear_predictor(fitted)
        )
    return pd.Series(eta if scale == "link" else fitted.estimate.family.means(eta).mu, index)
