"""Cox's partial likelihood, with Efron's or Breslow's handling of ties.

One sweep adds each row's risk w·exp(η) to the cell where it leaves, and takes it from the one where
it enters. Sums from the last cell back are then those of the risk sets, and give the hazard. A
second sweep gives each row its expected number of events. The gradient is Xᵀ(expected − observed),
and the information is Xᵀ·diag(expected)·X less a term for each cell.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._algebra.curvature import NOT_FORMED, CurvatureMatrix
from sgdglm._design.matrix.block import Block, blocks
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError
from sgdglm._kernels import risk_sets
from sgdglm._kernels.threads import in_parallel, shares
from sgdglm._models.survival.cells import Cells, Located
from sgdglm._models.survival.objective import ConditionalLoss
from sgdglm._objectives.objective import NO_GRADIENT, Detail, RowScores, Sums
from sgdglm._objectives.predictors import Design
from sgdglm._sources.source import Batch, Source, add_fields

# Efron's method has a term for each event, which freq_weights could make very many.
MOST_EVENTS = 1_000_000_000
# The sums by cell and column may have this many values, 2 GB.
MOST_CELL_VALUES = 250_000_000
# Another thread needs sums of its own, so it must have this many rows, and two for each cell.
_THREAD_ROWS = 10_000
# A risk set's sum has lost its digits if it is this share of the risks that entered and left later.
_CANCELLED = 1e-11
_NO_COLUMNS = np.empty((0, 0)), np.empty((0, 0), np.int32), np.empty((0, 0))


def accumulated(starts: np.ndarray, values: np.ndarray, backwards: bool = False) -> np.ndarray:
    """The cumulative sums of a vector or of a matrix's lines within each stratum, in place."""
    risk_sets.accumulate(starts, backwards, values[:, None] if values.ndim == 1 else values)
    return values


def _count_events(cells: Cells, coded: CodedRows, rows: np.ndarray) -> np.ndarray:
    assert coded.y is not None
    rows = rows[coded.y.take(rows) == cells.event]
    last, lines = cells.locate(coded, rows).last, (coded.frequencies, coded.weights)
    by_row = (None if line is None else line.take(rows) for line in lines)
    return np.array([np.bincount(last, each, len(cells.times)) for each in by_row], dtype=float)


class Events(NamedTuple):
    """The cells in which some rows have events. A batch has fewer of them than all the rows do.

    Under Efron's method, the events of the `tied` cells are summed apart, in lines after the cells'
    own. `own_line` is the line for each cell's events.
    """

    cells: Cells
    renumbered: np.ndarray | None  # from all the cells to these, unless they are the same
    starts: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    tied: np.ndarray
    own_line: np.ndarray

    @classmethod
    def of(cls, source: Source, cells: Cells, efron: bool, batch: Batch | None) -> "Events":
        found = source.store.fold(partial(_count_events, cells), np.add, batch)
        counts, weights = np.zeros((2, len(cells.times))) if found is None else found
        if efron and counts.sum() > MOST_EVENTS:
            raise SgdglmError(
                f"There are {counts.sum():,.0f} events, past the limit of {MOST_EVENTS:,} for "
                'Efron\'s method. Use ties="breslow".'
            )
        kept, renumbered, starts = counts > 0, None, cells.starts
        kept[starts[:-1]] = True
        if not kept.all():
            renumbered = np.cumsum(kept, dtype=np.int32) - np.int32(1)
            starts = np.append(renumbered[starts[:-1]], kept.sum())
            counts, weights = counts[kept], weights[kept]
        tied, own_line = (
            np.flatnonzero((counts > 1) & efron),
            np.arange(len(counts), dtype=np.int32),
        )
        own_line[tied] = len(counts) + np.arange(len(tied))
        return cls(cells, renumbered, starts, counts, weights, tied, own_line)

    def locate(self, block: Block) -> tuple[Located, np.ndarray]:
        """The rows' cells, and the line of the sums that each row leaves from."""
        entry, last, is_event = self.cells.locate(block.coded, block.rows)
        if (table := self.renumbered) is not None:
            entry, last = None if entry is None else table.take(entry), table.take(last)
        lines = np.where(is_event, self.own_line.take(last), last) if len(self.tied) else last
        return Located(entry, last, is_event), lines

    def by_line(self, by_cell: np.ndarray, by_tie: np.ndarray) -> np.ndarray:
        """Cumulative sums for each line. Tied events miss `by_tie` of their own cell's value."""
        sums = accumulated(self.starts, by_cell.copy())
        return np.concatenate([sums, sums[self.tied] - by_tie]) if len(self.tied) else sums


class Risks(NamedTuple):
    """What gives each row's relative risk. `shift` is taken from η, to keep exp(η) in range."""

    events: Events
    theta: np.ndarray
    shift: float

    def eta(self, block: Block) -> np.ndarray:
        if self.theta.any():
            return block.eta(self.theta) - self.shift
        offset = block.offset  # and no column need be read
        return (np.zeros(len(block.rows)) if offset is None else offset) - self.shift


def _add_risks(
    risks: Risks, design: Design, with_columns: bool, coded: CodedRows, rows: np.ndarray
) -> tuple[np.ndarray, float]:
    """Risk × (1, x) by line, and Σ wη over the events. There is one array a thread."""
    events = risks.events
    shape = len(events.counts) + len(events.tied), 1 + with_columns * design.layout.size

    def share(own: slice) -> tuple[np.ndarray, float]:
        totals, fit = np.zeros(shape), 0.0
        for block in blocks(coded, design.layout, design.basis, rows[own]):
            ((entry, _, is_event), lines), eta = events.locate(block), risks.eta(block)
            with np.errstate(all="ignore"):
                risk, fit = block.weights * np.exp(eta), fit + (block.weights * is_event) @ eta
            x = (block.dense, block.columns, block.values) if with_columns else _NO_COLUMNS
            risk_sets.add_rows(lines, risk, *x, totals)
            if entry is not None:
                risk_sets.add_rows(entry, -risk, *x, totals)
        return totals, fit

    first, *others = in_parallel(share, shares(len(rows), max(_THREAD_ROWS, 2 * shape[0])))
    for totals, _ in others:
        np.add(first[0], totals, out=first[0])
    return first[0], first[1] + sum(fit for _, fit in others)


class RiskSets(NamedTuple):
    """The risk sets' sums at one θ.

    `at_risk` has Σ risk × (1, x) for each cell, and `tied` the same for its tied events alone.
    `efron` has the lines of `efron_means` for those cells.
    """

    risks: Risks
    at_risk: np.ndarray
    tied: np.ndarray
    efron: np.ndarray
    loss: float

    def _per_risk(self, power: int, line: int, by_cell: np.ndarray | float) -> np.ndarray:
        events = self.risks.events
        found = events.weights * by_cell / self.at_risk[:, 0] ** power
        found[events.tied] *= self.efron[line]
        return np.asarray(found)

    def hazard(self, by_cell: np.ndarray | float = 1.0) -> np.ndarray:
        """The step of the cumulative baseline hazard in each cell, times `by_cell`."""
        return self._per_risk(1, 1, by_cell)

    def hazard_variance(self, by_cell: np.ndarray | float = 1.0) -> np.ndarray:
        return self._per_risk(2, 3, by_cell)

    def for_ties(self, by_cell: np.ndarray, line: int, over: int) -> np.ndarray:
        """The tied cells' values, with one of Efron's means in place of another."""
        return np.asarray(by_cell[self.risks.events.tied] * self.efron[line] / self.efron[over])

    def cumulative_hazard(self, by_cell: np.ndarray | float = 1.0) -> np.ndarray:
        """By line. A tied event is at risk for only part of its own cell's hazard."""
        hazard = self.hazard(by_cell)
        return self.risks.events.by_line(hazard, self.for_ties(hazard, 2, 1))

    def weighted_means(self, by_cell: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The hazard times the risk set's mean x, by cell; and the part that tied events miss."""
        second, tied = self.hazard_variance(by_cell), self.risks.events.tied
        mixed, square = (self.for_ties(second, line, 3)[:, None] for line in (4, 5))
        found = second[:, None] * self.at_risk[:, 1:]
        found[tied] -= mixed * self.tied[:, 1:]
        return found, mixed * self.at_risk[tied, 1:] - square * self.tied[:, 1:]

    def event_means(self) -> np.ndarray:
        """The mean x that each cell's events are compared with."""
        tied, found = self.risks.events.tied, self.at_risk[:, 1:].copy()
        found[tied] = (self.efron[1] * found[tied].T - self.efron[2] * self.tied[:, 1:].T).T
        return np.asarray(found / self.at_risk[:, :1])

    def outer_means(self, by_cell: np.ndarray | float) -> np.ndarray:
        """Σ x̄x̄ᵀ over the events, where x̄ is the mean in the risk set. It uses up `at_risk`."""
        second, tied, sums = self.hazard_variance(by_cell), self.risks.events.tied, self.at_risk
        mixed, square = self.efron[4:] / self.efron[3]
        sums[tied] -= mixed[:, None] * self.tied
        sums *= np.sqrt(second)[:, None]
        rest = self.tied.T * (second[tied] * (square - mixed**2))
        return np.asarray((sums.T @ sums + rest @ self.tied)[1:, 1:])


def since_entry(by_line: np.ndarray, entry: np.ndarray | None, lines: np.ndarray) -> np.ndarray:
    """A cumulative sum over the cells in which each row is at risk."""
    found = by_line.take(lines, axis=0)
    return found if entry is None else found - by_line.take(entry, axis=0)


def observed_and_expected(
    risks: Risks, hazard: np.ndarray, block: Block
) -> tuple[Located, np.ndarray]:
    """The rows' cells and events, and their expected events at unit weight."""
    located, lines = risks.events.locate(block)
    return located, np.exp(risks.eta(block)) * since_entry(hazard, located.entry, lines)


def _block_derivatives(
    risks: Risks, hazard: np.ndarray, by_cell: np.ndarray | None, detail: Detail, block: Block
) -> tuple[np.ndarray, CurvatureMatrix]:
    (_, last, observed), expected = observed_and_expected(risks, hazard, block)
    observed = observed if by_cell is None else observed * by_cell.take(last)
    gradient = block.transposed(block.weights * (expected - observed))
    if detail == Detail.GRADIENT:
        return gradient, NOT_FORMED
    return gradient, block.information(block.weights * np.maximum(expected, 0))


@dataclass(frozen=True, eq=False)
class ScoreResiduals:
    """Each row's share of the gradient, as in Lin and Wei (1989).

    `by_cell` weights each cell's term.
    """

    risks: Risks
    hazard: np.ndarray
    weighted_means: np.ndarray  # cumulative, by line
    event_means: np.ndarray
    by_cell: np.ndarray | None

    @classmethod
    def of(cls, sets: RiskSets, by_cell: np.ndarray | None = None) -> "ScoreResiduals":
        factor = 1.0 if by_cell is None else by_cell
        means = sets.risks.events.by_line(*sets.weighted_means(factor))
        return cls(sets.risks, sets.cumulative_hazard(factor), means, sets.event_means(), by_cell)

    def __call__(self, block: Block) -> RowScores:
        (entry, last, is_event), lines = self.risks.events.locate(block)
        risk = np.exp(self.risks.eta(block))
        observed = is_event if self.by_cell is None else is_event * self.by_cell.take(last)
        scores = block.matrix() * (risk * since_entry(self.hazard, entry, lines) - observed)
        scores -= risk * since_entry(self.weighted_means, entry, lines).T
        scores[:, is_event] += self.event_means[last[is_event]].T * observed[is_event]
        return dense_scores(scores * block.weights)


def dense_scores(scores: np.ndarray) -> RowScores:
    none = np.empty((0, scores.shape[1]))
    return RowScores(np.arange(len(scores)), scores, none.astype(np.int32), none)


def block_outer(scores: Callable[[Block], RowScores], block: Block) -> np.ndarray:
    found = scores(block).dense
    return np.asarray(found / block.frequencies @ found.T)


@dataclass(frozen=True, eq=False)
class PartialLikelihood(ConditionalLoss):
    """A batch has a partial likelihood of its own, so the batches don't add up to the whole."""

    cells: Cells
    efron: bool
    shift: float
    _events: dict[Batch | None, Events] = field(default_factory=dict)
    _last: dict[bytes, tuple[Detail, Sums, np.ndarray]] = field(default_factory=dict)

    def events(self, batch: Batch | None = None) -> Events:
        if batch not in self._events:
            for old in [each for each in self._events if each is not None]:
                del self._events[old]
            self._events[batch] = Events.of(self.source, self.cells, self.efron, batch)
        return self._events[batch]

    def risk_sets(
        self, theta: np.ndarray, with_columns: bool = False, batch: Batch | None = None
    ) -> RiskSets:
        source, events = self.source, self.events(batch)
        risks, count = Risks(events, theta, self.shift), len(events.counts)
        if with_columns and count * self.size > MOST_CELL_VALUES:
            raise SgdglmError(
                f"{count:,} distinct event times by {self.size:,} coefficients are past the limit "
                f"of {MOST_CELL_VALUES:,} values. Round the times."
            )
        source.reads.total += 1 if batch is None else batch.stop - batch.start
        task = partial(_add_risks, risks, Design(source.layout, source.basis), with_columns)
        nothing = np.zeros((count, 1 + with_columns * self.size)), 0.0
        totals, fit = source.store.fold(task, add_fields, batch) or nothing
        at_risk, tied, efron = totals[:count], totals[count:], np.empty((6, len(events.tied)))
        at_risk[events.tied] += tied
        terms = (
            accumulated(events.starts, np.abs(at_risk[:, 0]), True) if self.cells.has_entry else 0
        )
        accumulated(events.starts, at_risk, backwards=True)
        at_risk[at_risk[:, 0] <= _CANCELLED * terms, 0] = np.nan
        at_risk[events.starts[:-1]] = 1.0  # such a cell has no events to divide by it
        with np.errstate(all="ignore"):
            share = tied[:, 0] / at_risk[events.tied, 0]
            risk_sets.efron_means(events.counts[events.tied].astype(np.int64), share, efron)
            loss = events.weights @ np.log(at_risk[:, 0]) + events.weights[events.tied] @ efron[0]
        return RiskSets(risks, at_risk, tied, efron, float(loss - fit))

    def _whole(self, theta: np.ndarray, detail: Detail) -> tuple[Sums, np.ndarray]:
        """The sums and the hazard on all the rows. Those at the last θ are often wanted again."""
        key, detail = theta.tobytes(), min(detail, Detail.INFORMATION)
        if key not in self._last or self._last[key][0] < detail:
            sets = self.risk_sets(theta, detail > Detail.GRADIENT)
            with np.errstate(all="ignore"):
                hazard = sets.hazard()
            self._last.clear()
            self._last[key] = detail, self.sums_of(sets, detail), hazard
        return self._last[key][1:]

    def baseline_hazard(self, theta: np.ndarray) -> np.ndarray:
        """Cumulative, by cell."""
        return accumulated(self.cells.starts, self._whole(theta, Detail.LOSS)[1].copy())

    def sums(self, theta: np.ndarray, detail: Detail, batch: Batch | None = None) -> Sums:
        if batch is None:
            return self._whole(theta, detail)[0]
        return self.sums_of(self.risk_sets(theta, detail > Detail.GRADIENT, batch), detail, batch)

    def sums_of(
        self,
        sets: RiskSets,
        detail: Detail,
        batch: Batch | None = None,
        by_cell: np.ndarray | None = None,
    ) -> Sums:
        """`by_cell` weights each cell's term in the gradient and the information."""
        weight, factor = sets.risks.events.weights.sum(), 1.0 if by_cell is None else by_cell
        if detail == Detail.LOSS:
            return Sums(sets.loss, 0.0, weight, NO_GRADIENT)
        with np.errstate(all="ignore"):
            hazard = sets.cumulative_hazard(factor)
            function = partial(_block_derivatives, sets.risks, hazard, by_cell, detail)
            nothing = np.zeros(self.size), CurvatureMatrix.zeros(self.size)
            gradient, squares = self.source.reduce(function, batch, combine=add_fields) or nothing
            if detail == Detail.GRADIENT:
                return Sums(sets.loss, 0.0, weight, gradient)
            information = CurvatureMatrix.dense(squares.matrix() - sets.outer_means(factor))
        return Sums(sets.loss, 0.0, weight, gradient, information)

    def scores(self, theta: np.ndarray) -> Callable[[Block], RowScores]:
        return ScoreResiduals.of(self.risk_sets(theta, with_columns=True))

    def gradient_outer(self, theta: np.ndarray) -> CurvatureMatrix:
        function = partial(block_outer, self.scores(theta))
        return CurvatureMatrix.dense(self.source.reduce(function, expanded=True))
