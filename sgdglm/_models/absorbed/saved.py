"""Absorbed effects as JSON. Arrays by level are little-endian bytes, deflated, in base64."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from sgdglm._errors import SgdglmError
from sgdglm._models.absorbed.effects import Aliasing, Components, Effects

_VALUE, _COMPONENT = np.dtype("<f8"), np.dtype("<i4")
_CAUSES = ("single_rows", "infinite_rows")  # in the order of the columns of `Effects.dropped`


def _packed(values: np.ndarray, dtype: np.dtype) -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes(), 1)).decode()


def _unpacked(text: str, dtype: np.dtype, count: int) -> np.ndarray:
    size = count * dtype.itemsize
    stream = zlib.decompressobj()
    data = stream.decompress(base64.b64decode(text, validate=True), size + 1)
    _require(len(data) == size and stream.eof, "an array doesn't have a value for each level")
    return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _whole(value: Any, low: int, high: float = np.inf) -> int:
    _require(type(value) is int and low <= value <= high, f"{value!r} is out of place as a count")
    return int(value)


def to_saved(effects: Effects) -> dict[str, Any]:
    factors = zip(effects.names, effects.values, effects.dropped.tolist(), strict=True)
    return {
        "factors": [
            {"name": name, "effects": _packed(values, _VALUE)}
            | dict(zip(_CAUSES, rows, strict=True))
            for name, values, rows in factors
        ],
        "islands": [
            {"factors": list(pair), "labels": [_packed(each, _COMPONENT) for each in labels]}
            for pair, labels in effects.components
        ],
        "identified": effects.identified,
        **({} if effects.aliasing is None else {"aliasing": _aliasing_to_saved(effects.aliasing)}),
    }


def _aliasing_to_saved(aliasing: Aliasing) -> dict[str, Any]:
    effects = [_packed(values, _VALUE) for values in aliasing.effects]
    return {"columns": _packed(aliasing.columns, _VALUE), "effects": effects}


def from_saved(saved: Any, level_counts: Sequence[int], columns: int) -> Effects:
    """The inverse of `to_saved`, for factors with those numbers of labels, beside the columns."""
    try:
        return _read(saved, level_counts, columns)
    except (KeyError, TypeError, ValueError, OverflowError, zlib.error) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise SgdglmError(f"The saved absorbed effects are damaged: {fault}.") from error


def _read(saved: Any, counts: Sequence[int], columns: int) -> Effects:
    factors = saved["factors"]
    _require(len(factors) == len(counts), "the factors aren't those of the formula")
    names = tuple(factor["name"] for factor in factors)
    _require(all(isinstance(name, str) for name in names), "a name isn't text")
    values = tuple(_unpacked(f["effects"], _VALUE, n) for f, n in zip(factors, counts, strict=True))
    _require(not any(np.isinf(each).any() for each in values), "an effect is infinite")
    _require(not any(np.isnan(each).all() for each in values), "a factor has no effects")
    dropped = np.array([[_whole(f[cause], 0) for cause in _CAUSES] for f in factors], np.int64)
    components = tuple(_read_components(each, values) for each in saved["islands"])
    identified = _whole(saved["identified"], 1, sum(counts))
    aliasing = _read_aliasing(saved["aliasing"], counts, columns) if "aliasing" in saved else None
    return Effects(names, values, dropped, components, identified, aliasing)


def _read_aliasing(saved: Any, counts: Sequence[int], columns: int) -> Aliasing:
    texts = zip([saved["columns"], *saved["effects"]], [columns, *counts], strict=True)
    mix, *effects = arrays = [_unpacked(text, _VALUE, count) for text, count in texts]
    _require(all(np.isfinite(each).all() for each in arrays), "the aliasing is not finite")
    return Aliasing(mix, tuple(effects))


def _read_components(saved: Any, values: Sequence[np.ndarray]) -> Components:
    first, second = (_whole(number, 0, len(values) - 1) for number in saved["factors"])
    labels = []
    for text, effects in zip(saved["labels"], (values[first], values[second]), strict=True):
        labels.append(_unpacked(text, _COMPONENT, len(effects)))
        _require(((labels[-1] < 0) == np.isnan(effects)).all(), "a level has no island")
    return Components((first, second), (labels[0], labels[1]))
