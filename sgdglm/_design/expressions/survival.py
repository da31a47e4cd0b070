"""Surv(), the response of Cox's model."""

from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.expressions.values import kind_of, numbers, series
from sgdglm._design.formula.syntax import Node
from sgdglm._errors import SgdglmError

_ARGUMENTS = ("time", "time2", "event")


def _duration(value: Any) -> np.ndarray:
    """A difference of dates is in days, as in R."""
    if kind_of(value) != "date":
        return numbers(value)
    if series(value).dtype.kind != "m":
        name = getattr(value, "name", None)
        raise SgdglmError(
            f"{repr(name) if name else 'a time'} holds dates, where a duration is wanted. Subtract "
            "the date at which follow-up began, as in as.numeric(end) - as.numeric(entry)"
        )
    return numbers(series(value) / pd.Timedelta(days=1))


def surv(time: Any, time2: Any = None, event: Any = None) -> np.ndarray:
    """The columns start, stop and event. Without a start it is zero, and is never read."""
    *times, event = (value for value in (time, time2, event) if value is not None)
    if not times:
        raise SgdglmError("it needs an event, as in Surv(time, event) or Surv(start, stop, event)")
    if kind_of(event) not in ("number", "logical"):
        raise SgdglmError(
            "its event must be 0 and 1, 1 and 2, or False and True. For labels, write a condition "
            "such as status == 'dead'"
        )
    columns = [np.zeros(()), *map(_duration, times), numbers(event)][-3:]
    return np.array(np.broadcast_arrays(*columns)).T


def arguments_of(call: Node) -> tuple[str | None, str, str]:
    """The start, if any, the stop and the event in a call of Surv(), as they were typed."""
    named = {part.value: part.args[0].text for part in call.args if part.kind == "keyword"}
    named = {next((k for k in _ARGUMENTS if k.startswith(key)), key): named[key] for key in named}
    rest = (part.text for part in call.args if part.kind != "keyword")
    *start, stop, event = filter(None, (named.get(key) or next(rest, None) for key in _ARGUMENTS))
    return start[0] if start else None, stop, event
