"""Values as strict JSON. What JSON lacks is an object with one key, which starts with $."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_READERS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$array": np.array,
    "$tuple": tuple,
    "$set": set,
    "$pairs": dict,
}


class Plain(list):
    """A long list that is known to be JSON already, so that `tagged` need not look through it."""


def listed_array(values: np.ndarray | None) -> Any:
    """A vector as a list, or a matrix as a list of rows."""
    if values is None:
        return None
    is_plain = values.dtype.kind != "f" or np.isfinite(values).all()
    return Plain(values.tolist()) if is_plain else values.tolist()


def tagged(value: Any) -> Any:
    """Raises TypeError for a value that has no such form."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str | Plain):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"$array": tagged(listed_array(value) if value.ndim else value.item())}
    if type(value) is dict:
        if all(isinstance(key, str) and key not in _READERS for key in value):
            return {key: tagged(item) for key, item in value.items()}
        return {"$pairs": [[tagged(key), tagged(item)] for key, item in value.items()]}
    if type(value) in (list, tuple, set):
        items = [tagged(item) for item in value]
        return items if type(value) is list else {f"${type(value).__name__}": items}
    raise TypeError(f"a {type(value).__name__} can't be saved")


def untagged(record: dict[str, Any]) -> Any:
    """The `object_hook` that undoes `tagged`."""
    tag = next(iter(record), "")
    return _READERS[tag](record[tag]) if len(record) == 1 and tag in _READERS else record
