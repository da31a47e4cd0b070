"""Long arrays, such as a value for each level, as little-endian bytes, deflated, in base64."""

import base64
import zlib

import numpy as np

from sgdglm._records.fields import Field


def packed(values: np.ndarray, dtype: str = "<f8") -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes(), 1)).decode()


def unpacked(field: Field, count: int, dtype: str = "<f8") -> np.ndarray:
    """No more than `count` values are inflated, whatever the file holds."""
    size, stream = count * np.dtype(dtype).itemsize, zlib.decompressobj()
    try:
        data = stream.decompress(base64.b64decode(field.text(), validate=True), size + 1)
    except (ValueError, zlib.error):
        data = b""
    field.require(len(data) == size and stream.eof, f"a packed array of {count:,} values")
    return np.frombuffer(data, dtype).astype(np.dtype(dtype).newbyteorder("="))
