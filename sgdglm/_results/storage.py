"""Saving a fit as a JSON file, and loading one of any version."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdglm._errors import SgdglmError
from sgdglm._inference.comparison import Mle
from sgdglm._models.fitted import Fitted
from sgdglm._records.fields import Damaged, Field
from sgdglm._records.tagged import tagged, untagged
from sgdglm._results.atomic import as_path, replacing
from sgdglm._results.saved import version_1, version_2
from sgdglm._results.saved.fit import read_fit, write_fit

FORMAT, VERSION = "sgdglm", 3


def as_text(fitted: Fitted, compared: Mle | None) -> str:
    record = tagged({"format": FORMAT, "version": VERSION, **write_fit(fitted, compared)})
    return json.dumps(record, allow_nan=False) + "\n"


def save(path: str | os.PathLike[str], fitted: Fitted, compared: Mle | None) -> None:
    with replacing(path) as temporary:
        temporary.write_text(as_text(fitted, compared), encoding="ascii")


def load(path: str | os.PathLike[str], namespace: Mapping[str, Any]) -> tuple[Fitted, Mle | None]:
    file, name = as_path(path), repr(str(path))
    try:
        record = json.loads(file.read_bytes(), object_hook=untagged)
    except OSError as error:
        raise SgdglmError(f"Can't read {name}: {error.strerror}.") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise SgdglmError(f"{name} is truncated, or is not a saved fit: {error}.") from error
    if not isinstance(record, dict) or not _is(record.get("format"), FORMAT):
        raise SgdglmError(f"{name} is not a fit that sgdglm saved.")
    try:
        version = Field(record)["version"].count(1)
        if version > VERSION:
            raise SgdglmError(
                f"{name} has format version {version}, but this sgdglm reads only those up to "
                f"{VERSION}. Upgrade sgdglm."
            )
        with np.errstate(all="ignore"):
            if version == 1:
                record = version_1.migrated(Field(record), namespace)
            if version <= 2:
                record = version_2.migrated(Field(record))
            return read_fit(Field(record), namespace)
    except (Damaged, OverflowError, RecursionError) as error:
        raise SgdglmError(f"{name} is damaged: {str(error).rstrip('.')}.") from error


def _is(value: Any, text: str) -> bool:
    return isinstance(value, str) and value == text
