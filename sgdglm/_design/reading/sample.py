"""A survey's strata and the units sampled in each, counted over all the rows, used or not.

A unit is a cluster or, where there are no clusters, a row.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.formula.binding import CLUSTER, WEIGHTS, Formula
from sgdglm._design.reading.ids import IdParts, Ids
from sgdglm._design.reading.variables import Variables


class Sample(NamedTuple):
    """`units` counts those of each stratum. `strata` has the stratum of each cluster code."""

    labels: list[Any]  # of the strata; [None] if there are none
    units: np.ndarray
    strata: np.ndarray | None


@dataclass(frozen=True)
class SampleScan:
    """Those of chunks add up. `groups` are the clusters, or without them any strata."""

    weight: float  # of the rows used
    groups: IdParts | None
    rows: Counter[Any]  # by stratum, where there are no clusters

    @classmethod
    def of(cls, formula: Formula, found: Variables, kept: np.ndarray) -> "SampleScan":
        weight = float(found.arrays[WEIGHTS][0].sum(where=kept, dtype=float))
        if CLUSTER not in found.ids:
            return cls(weight, None, Counter({None: len(kept)}))
        ids, codes = found.ids[CLUSTER], found.codes[CLUSTER]
        counts = np.bincount(codes[codes >= 0], minlength=len(ids))
        ids, counts = ids.take(counts > 0), counts[counts > 0]
        groups = IdParts(found.nodes[CLUSTER].text, (ids,)) if len(ids) else None
        if formula.cluster is not None:
            return cls(weight, groups, Counter())
        return cls(weight, groups, Counter(dict(zip(_labels(ids), counts.tolist(), strict=True))))

    def __add__(self, other: "SampleScan") -> "SampleScan":
        first, second = self.groups, other.groups
        groups = first + second if first and second else first or second
        return SampleScan(self.weight + other.weight, groups, self.rows + other.rows)

    def settled(self, formula: Formula) -> tuple[tuple[Ids, ...], Sample]:
        """The labels for the rows' `clusters`, and the sample that their codes refer to."""
        if self.groups is None:
            return (), Sample([None], np.array([self.rows[None]]), None)
        ids = self.groups.merged()
        if formula.cluster is None:
            labels = _labels(ids)
            return (ids,), Sample(labels, np.array([self.rows[each] for each in labels]), None)
        if formula.strata is None:
            return (ids,), Sample([None], np.array([len(ids)]), np.zeros(len(ids), dtype=int))
        assert ids.sides is not None
        present, strata = np.unique(ids.values % len(ids.sides[1]), return_inverse=True)
        return (ids,), Sample(_labels(ids.sides[1].take(present)), np.bincount(strata), strata)


def _labels(ids: Ids) -> list[Any]:
    return list(ids.columns()[0].tolist())
