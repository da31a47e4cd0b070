"""The baseline hazard that a Cox fit keeps, and its place in a saved file."""

from dataclasses import dataclass

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.expressions.survival import arguments_of
from sgdglm._errors import warn
from sgdglm._models.curves import Curves
from sgdglm._models.extras import Extras
from sgdglm._models.survival.cells import Cells
from sgdglm._records.fields import Field
from sgdglm._records.packed import packed, unpacked

_MOST_CELLS = 2**31 - 1
_MOST_STEPS = 150  # in a plot


@dataclass(frozen=True, eq=False)
class Baseline(Extras):
    """The cumulative hazard at each cell, for a row whose η is `shift`."""

    cells: Cells
    hazard: np.ndarray
    shift: float
    events: int

    @property
    def needs_levels(self) -> bool:
        return True  # each stratum has its own curve

    def cells_at(self, times: np.ndarray) -> np.ndarray:
        """The cell that holds at each time, as (stratum, time)."""
        strata = np.arange(len(self.cells.starts) - 1, dtype=np.int32)
        found = self.cells.at(strata.repeat(len(times)), np.tile(times, len(strata)))
        return found.reshape(len(strata), len(times))

    def steps(self) -> np.ndarray:
        """The times at which to draw a curve: each event's, or evenly spaced ones among many."""
        times = np.unique(self.cells.times)[1:]
        picks = np.linspace(0, len(times) - 1, _MOST_STEPS).round().astype(int)
        return np.unique(np.r_[0.0, times[picks], self.cells.follow_up])

    def curves(self, times: np.ndarray) -> Curves:
        if times.max() > self.cells.follow_up + self.cells.slack:
            warn(
                f"No row was followed past time {self.cells.follow_up:g}, so survival at "
                f"{times.max():g} is only the curve's last value."
            )
        return Curves(times, self.hazard[self.cells_at(times)], self.shift)


def baseline_of(extras: Extras) -> Baseline:
    assert isinstance(extras, Baseline)
    return extras


def count_strata(spec: Spec) -> int:
    return len(spec.absorbed[0]) if spec.absorbed else 1


def write_baseline(baseline: Baseline) -> dict[str, object]:
    cells = baseline.cells
    return {
        "events": baseline.events,
        "event_code": cells.event,
        "follow_up": cells.follow_up,
        "slack": cells.slack,
        "shift": baseline.shift,
        "starts": cells.starts.tolist(),
        "times": packed(cells.times),
        "hazard": packed(baseline.hazard),
    }


def read_baseline(field: Field, spec: Spec) -> Baseline:
    listed = field["starts"].each(count_strata(spec) + 1)
    starts = np.array([each.count(0, _MOST_CELLS) for each in listed])
    field["starts"].require(starts[0] == 0 and (np.diff(starts) > 0).all(), "increasing from 0")
    times, hazard = (unpacked(field[key], int(starts[-1])) for key in ("times", "hazard"))
    for key, values, first in (("times", times, -1), ("hazard", hazard, 0)):
        rises = np.delete(np.diff(values), starts[1:-1] - 1) >= 0
        holds = rises.all() and (values[starts[:-1]] == first).all()
        field[key].require(holds, f"increasing from {first} in each stratum")
    slack, follow_up, shift = (field[key].number() for key in ("slack", "follow_up", "shift"))
    field.require(np.isfinite([slack, follow_up, shift]).all() and slack >= 0, "finite")
    has_entry = arguments_of(spec.formula.response)[0] is not None
    cells = Cells(times, starts, field["event_code"].count(1, 2), has_entry, slack, follow_up)
    return Baseline(cells, hazard, shift, field["events"].count(1))
