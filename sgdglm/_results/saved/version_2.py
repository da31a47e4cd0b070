"""From a record of format version 2 to one of version 3.

What this file passes on unchanged is checked as any version 3 record is.
"""

from typing import Any

from sgdglm._fitting.estimate import WARNING
from sgdglm._records.fields import Field

# Version 2 counted steps on all the rows, but didn't say what for.
_PURPOSE = "where random batches could not serve"


def migrated(old: Field) -> dict[str, Any]:
    record, steps = _values(old), old["run"]["full_steps"].count()
    findings = [{"text": text, "level": WARNING} for text in old["diagnosis"]["warnings"].texts()]
    dropped = [_dropped(each) for each in old["rows"]["dropped"].each()]
    gap = old["history"].optional(lambda history: history["gap"].value)
    record["model"] = _values(old["model"]) | {"folds": None}
    record["options"] = _values(old["options"]) | {"penalty": None}
    return record | {
        "own": old["effects"].optional(_effects),
        "rows": _values(old["rows"]) | {"dropped": dropped},
        "coordinates": _values(old["coordinates"]) | {"gap": gap},
        "uncertainty": _values(old["uncertainty"]) | {"cancelling": []} | _sandwich(old),
        "diagnosis": _values(old["diagnosis"]) | {"findings": findings},
        "run": _values(old["run"])
        | {"last_step": False, "full_steps": {_PURPOSE: steps} if steps else {}},
    }


def _values(field: Field) -> dict[str, Any]:
    return {key: entry.value for key, entry in field.entries().items()}


def _sandwich(old: Field) -> dict[str, Any]:
    """Version 2 left the kind of its errors to the options."""
    if old["model"]["cluster"].value is not None:
        return {"sandwich": "clustered", "max_rank": old["uncertainty"]["df"].value}
    kind = old["options"]["cov_type"].text()
    return {"sandwich": None if kind == "learning-rate" else f"robust ({kind})", "max_rank": None}


def _effects(field: Field) -> dict[str, Any]:
    return _values(field) | {"components": field["islands"].value}


def _dropped(field: Field) -> dict[str, Any]:
    """Version 2 had a phrase, such as "1,200 of zero weight"."""
    count, _, cause = field.text().partition(" ")
    digits = count.replace(",", "")
    field.require(digits.isdecimal() and len(digits) < 19, "a count of rows, and then a cause")
    return {"rows": int(digits), "cause": cause}
