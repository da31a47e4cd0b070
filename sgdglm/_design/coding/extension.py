"""A fitted model's specification, widened to take in new rows."""

from dataclasses import replace
from typing import Any

import pandas as pd

from sgdglm._design.coding.spec import Spec, Variable, with_distinct_names
from sgdglm._design.formula.binding import RESPONSE
from sgdglm._design.reading.chunk import Scan
from sgdglm._design.reading.levels import Levels, positions
from sgdglm._errors import SgdglmError, listed


def extended(spec: Spec, scan: Scan) -> Spec:
    """The specification with the levels that `scan` found in new rows.

    What transforms learnt stays, and so does each factor's reference level. Old coefficients keep
    their names, though new ones may come between them.
    """
    if RESPONSE in scan.levels and spec.outcomes is None:
        raise _changed_type(spec.formula.response.text, "numbers")
    if RESPONSE in scan.levels and (new := _new(spec.outcomes, scan.levels[RESPONSE])):
        raise SgdglmError(
            f"The response {spec.formula.response.text!r} has a label that the fit never saw: "
            f"{listed(new)}. Its labels are {listed(spec.outcomes or ())}."
        )
    if RESPONSE not in scan.levels and spec.outcomes not in (None, (False, True)):
        raise _changed_type(spec.formula.response.text, "labels")
    variables = {name: _widened(name, old, scan) for name, old in spec.variables.items()}
    return with_distinct_names(replace(spec, variables=variables, warnings=scan.warnings))


def _changed_type(name: str, held: str) -> SgdglmError:
    return SgdglmError(f"{name!r} held {held} in the fit, but doesn't in the new rows.")


def _new(old: Any, found: Levels) -> list[Any]:
    return found.values[positions(found.values, pd.Index(old, dtype=object)) < 0].tolist()


def _widened(name: str, old: Variable, scan: Scan) -> Variable:
    """The variable with any new levels. It must be of the kind that it was in the fit."""
    if (old.levels is None) == (name in scan.levels):
        raise _changed_type(name, "numbers" if old.levels is None else "levels")
    if old.levels is None:
        if (width := len(scan.labels[name] or [name])) != len(old.labels):
            raise SgdglmError(
                f"{name!r} had {len(old.labels)} columns in the fit, but has {width} here."
            )
        return old
    found = scan.levels[name]
    if not (new := _new(old.levels, found)):
        return old
    if isinstance(new[0], str) != isinstance(old.levels[0], str):
        raise _changed_type(name, "text" if isinstance(old.levels[0], str) else "numbers")
    if old.coding is not None:
        raise SgdglmError(
            f"{name!r} has a new level, {listed(new)}. Under its contrast that would change what "
            "every one of its coefficients means, so fit all the rows again."
        )
    if type(old.levels[0]) is float:  # so that a level's name doesn't depend on the part it came in
        new = [float(level) for level in new]
    elif type(old.levels[0]) is int:
        new = [int(level) if level % 1 == 0 else level for level in new]
    reference = old.levels[old.baseline]
    others = [level for level in old.levels if level != reference]
    # The order that a fit of all the rows would have, if the old levels are known to follow it.
    values = pd.Index([*others, *new], dtype=object)
    order = replace(found, values=values, reference=None).ordered()
    old_order = pd.Index(order, dtype=object).drop(new, errors="ignore").tolist()
    if old_order != others or len(order) < len(values):
        order = values.tolist()
    return Variable((), (reference, *order))
