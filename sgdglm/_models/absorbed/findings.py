"""The warnings that must name the absorbed factors."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from sgdglm._algebra.null_space import mixture
from sgdglm._errors import counted, listed
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._models.absorbed.effects import Effects
from sgdglm._models.absorbed.preparation import AbsorbedSetup

# A column's part in a null vector, relative to the largest, below which it is rounding.
_PART = 1e-5


def with_separated(estimate: Estimate, setup: AbsorbedSetup, lost: Collection[int]) -> Estimate:
    """The columns `lost` became aliased when separated rows were dropped.

    Those that they are a mix of still get a number, but it is not their own coefficient.
    """
    given = np.sort(setup.source.layout.column_indices)
    null = setup.projected.null[:, np.isin(given[setup.projected.aliased], list(lost))]
    null = null * (np.abs(null) > _PART * np.abs(null).max(axis=0, initial=0))
    vector = (null @ mixture(null.shape[1]))[np.searchsorted(given, estimate.column_indices)]
    if not vector.any():
        return estimate
    separated = sorted(estimate.column_indices[vector != 0].tolist())
    return replace(estimate, separated=separated, separation=vector)


def absorbed_findings(
    estimate: Estimate, names: list[str], effects: Effects, lost: Collection[int]
) -> Iterator[Finding]:
    factors = f"the absorbed {listed(effects.names)}"
    aliased = set(range(len(names))) - set(estimate.column_indices.tolist()) - set(lost)
    why = f"explained by {factors}, alone or with earlier columns"
    yield from findings.aliasing({k: [] for k in aliased}, names, why)
    rows = counted(effects.separated_rows, "row")
    if lost:
        yield findings.no_finite_estimate(
            f"Separation: together with {factors}, {rows} can be fitted perfectly",
            (names[k] for k in sorted([*lost, *estimate.separated])),
            "Such rows are dropped, and the other estimates are those of the rest.",
        )
    elif effects.separations:
        yield Finding(
            f"Separation: {rows} can be fitted perfectly by a combination of {factors}. Such rows "
            "are dropped, and the estimates are those of the rest."
        )
