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


def tagged(value: Any) -> Any:
    """Raises TypeError for a value that has no such form."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        plain = value.dtype.kind != "f" or np.isfinite(value).all()
        return {"$array": value.tolist() if plain else tagged(value.tolist())}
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
