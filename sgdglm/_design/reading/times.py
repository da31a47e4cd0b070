"""Dates and times as levels. A level is known by its text, and one instant has many spellings."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

MIDNIGHT = " 00:00:00"
_ZONE = r"(Z| UTC| ?[-+]\d\d(:?\d\d)?)"
_ISO_TIME = re.compile(rf"\d{{4}}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?{_ZONE}?)?")


def instant(label: Any) -> pd.Timestamp | None:
    """The time that a label spells in ISO 8601, if it does."""
    if isinstance(label, str) and _ISO_TIME.fullmatch(label):
        with suppress(ValueError):
            return pd.Timestamp(label.replace(" UTC", "Z"))
    return None


def codes_by_instant(levels: Iterable[Any]) -> dict[pd.Timestamp, int]:
    """The code of each level that is a time."""
    return {time: code for code, time in enumerate(map(instant, levels)) if time is not None}


def match_instants(labels: Iterable[Any], codes: dict[pd.Timestamp, int]) -> np.ndarray:
    """Each label's code, or −1. Times match across zones, but never one that has no zone."""
    return np.array([codes.get(instant(label), -1) for label in labels], dtype=np.int32)


def without_midnights(labels: pd.Index) -> pd.Index:
    """The labels with a date spelt one way, whether it was stored as a date or as a midnight."""
    if not len(labels) or instant(labels[0]) is None:
        return labels
    return pd.Index([label.removesuffix(MIDNIGHT) for label in labels], dtype=object)
