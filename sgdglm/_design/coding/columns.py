"""`is_a`, for _inference/handle.py. It is defined in reading/column_types.py."""

from sgdglm._design.reading.column_types import is_a as is_a
