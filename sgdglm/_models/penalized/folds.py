"""Which fold each row is in, and what each fold's training rows are like."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError, counted
from sgdglm._family import Family
from sgdglm._fitting.shrinkage import MOST_FOLDS, Shrinkage
from sgdglm._sources.source import Batch, RowsFunction, Source, Store, add_fields
from sgdglm._sources.table import Opened

# A column is constant in some rows if its variance there is below this share of its mean square.
_CONSTANT = 1e-12


def _scrambled(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A random number for each, which is the same wherever it is worked out."""
    mixed = numbers.astype(np.uint64)
    for key in np.random.default_rng(seed).integers(2**64, size=3, dtype=np.uint64):
        mixed = (mixed + key) * (key | np.uint64(1))
        mixed ^= mixed >> np.uint64(32)
    return mixed


@dataclass(frozen=True)
class Folds:
    """Folds are numbered from 1, and fit k holds out fold k. So fit 0 has all the rows.

    Without a `seed`, the rows' labels are the folds. With one, each run of `count` rows or clusters
    is dealt round the folds from a random start, so the folds are even whatever the data's order.
    """

    count: int = 0
    seed: int | None = None

    @classmethod
    def of(cls, rows: Opened, shrinkage: Shrinkage, seed: int) -> "Folds":
        if not shrinkage.is_validated:
            return cls()
        if len(rows.spec.formula.clusters) > 1:
            raise SgdglmError("A fold can keep whole the clusters of one column, but not of two.")
        groups = len(rows.spec.clusters[0]) if rows.spec.clusters else rows.source.count
        if shrinkage.folds is None:
            if not 2 <= groups <= MOST_FOLDS:
                raise SgdglmError(
                    f"folds must have 2 to {MOST_FOLDS:,} different labels in the rows used; got "
                    f"{groups:,}."
                )
            return cls(groups)
        if groups < shrinkage.folds:
            raise SgdglmError(
                f"There are {shrinkage.folds} folds, but only "
                f"{counted(groups, 'cluster' if rows.spec.clusters else 'row')}. Use fewer folds, "
                "or give strength= a number."
            )
        return cls(shrinkage.folds, seed)

    def numbers(self, coded: CodedRows, rows: np.ndarray) -> np.ndarray:
        if not self.count:
            return np.ones(len(rows), np.int32)
        groups = coded.positions if coded.clusters is None else coded.clusters[0]
        assert groups is not None
        groups = groups.take(rows).astype(np.int64)
        if self.seed is not None:
            turns = _scrambled(groups // self.count, self.seed) % np.uint64(self.count)
            groups = (groups + turns.astype(np.int64)) % self.count
        return (groups + 1).astype(np.int32)

    def training(self, source: Source, fit: int) -> Source:
        """That fit's rows, for sums only."""
        store: Any = _Training(source.store, self, fit)
        return replace(source, store=store) if fit else source


def _without_fold(
    folds: Folds, fit: int, task: RowsFunction, coded: CodedRows, rows: np.ndarray
) -> Any:
    rows = rows[folds.numbers(coded, rows) != fit]
    return task(coded, rows) if len(rows) else None


class _Training(NamedTuple):
    store: Store
    folds: Folds
    fit: int

    def fold(self, task: RowsFunction, combine: Callable, batch: Batch | None) -> Any:
        return self.store.fold(partial(_without_fold, self.folds, self.fit, task), combine, batch)


def _block_moments(folds: Folds, block: Block) -> tuple[np.ndarray, ...]:
    is_kept = folds.numbers(block.coded, block.rows) != np.arange(folds.count + 1)[:, None]
    weights, sums = is_kept * block.weights, np.zeros((2, len(is_kept), block.size + 1))
    for power, total in enumerate(sums, 1):
        total[:, 1 : len(block.dense) + 1] = weights @ (block.dense**power).T
        for columns, values in zip(block.columns, block.values**power, strict=True):
            total += [np.bincount(columns + 1, own * values, block.size + 1) for own in weights]
    return is_kept @ block.frequencies, weights.sum(axis=1), *sums[:, :, 1:]


class Moments(NamedTuple):
    """A line for each fit, on its training rows. `squares` are the columns' mean squares."""

    rows: np.ndarray
    weights: np.ndarray
    squares: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, source: Source, folds: Folds) -> "Moments":
        function = partial(_block_moments, folds)
        rows, weights, totals, squares = source.reduce(function, combine=add_fields)
        squares /= weights[:, None]
        variances = squares - (totals / weights[:, None]) ** 2
        variances[variances <= _CONSTANT * squares] = 0
        return cls(rows, weights, squares, np.sqrt(variances))


def _block_outcomes(folds: Folds, labels: int, block: Block) -> np.ndarray:
    """By fit: the greatest response, minus the least, and whether each label occurs."""
    y, numbers = block.y, folds.numbers(block.coded, block.rows)
    facts = np.vstack([y, -y, y == np.arange(labels)[:, None]])
    fits = range(folds.count + 1)
    return np.array([facts.max(axis=1, where=numbers != k, initial=-np.inf) for k in fits])


def check_training_outcomes(rows: Opened, folds: Folds, family: Family) -> None:
    """Refuse training rows that have one outcome, or that lack one of the model's."""
    name, labels = rows.spec.formula.response.text, rows.spec.outcomes or ()
    bare = rows.source.laid_out(rows.source.layout.select([]))
    found = bare.reduce(partial(_block_outcomes, folds, len(labels)), combine=np.maximum)
    for fit, (high, minus_low, *present) in enumerate(found):
        if high == -minus_low and (folds.count or not family.is_linear):
            fault = f"has one outcome, {labels[int(high)] if labels else float(high)!r},"
        elif family.has_labels and not all(present):
            fault = f"is never {labels[int(np.argmin(present))]!r}"
        else:
            continue
        if not fit:
            raise SgdglmError(f"The response {name!r} {fault} so there is nothing to model.")
        fold = fit if folds.seed is not None else rows.spec.clusters[0].index().tolist()[fit - 1]
        raise SgdglmError(
            f"The response {name!r} {fault} in the training rows of fold {fold!r}. Give folds= "
            "that spread each outcome over several folds, or give strength= a number."
        )
