"""Working copies of a Dask frame's rows. Each partition's pieces stay on its worker."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask

from sgdglm._kernels.threads import serial_blas
from sgdglm._sources import dask_table
from sgdglm._sources.held import Combine, InMemory, Key, Make, Start, Totals, add_totals


def _held(make: Make, part: Any) -> InMemory:
    with serial_blas():
        return InMemory(list(make(part.rows, part.rows.used())))


def _call(method: Callable[..., Any], arguments: tuple[Any, ...], part: InMemory) -> Any:
    with serial_blas():
        return method(part, *arguments)


def _combined_copy(combine: Combine, first: Totals, second: Totals) -> Totals:
    """Dask may run a task twice, so its arguments must not change."""
    return combine(copy.deepcopy(first), second)


@dataclass(frozen=True, eq=False)
class _OnWorkers:
    parts: Sequence[Any]

    def _each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return dask_table.beside_each(self.parts, _call, method, arguments, large=True)

    def map(self, function: Callable[[Any], Any]) -> "_OnWorkers":
        return _OnWorkers(dask.persist(*self._each(InMemory.map, function)))

    def total(
        self, start: Start, add: Callable[..., None], combine: Combine = add_totals
    ) -> Totals:
        totals = self._each(InMemory.total, start, add, combine)
        return tuple(dask_table.total(totals, partial(_combined_copy, combine)))

    def sorted_by(self, key: Key, size: int) -> "_OnWorkers":
        return self


def hold_on_workers(parts: Sequence[Any], make: Make) -> _OnWorkers:
    return _OnWorkers(dask.persist(*dask_table.beside_each(parts, _held, make, large=True)))
