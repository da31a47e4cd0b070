"""Sums over the risk sets of Cox's model, which need no sorted rows.

A cell is an event time in a stratum. Cells are in order of stratum and time, and each stratum's
begin with one that has no time. `starts` are the numbers of those, and then the count of cells.
A row is at risk in the cells after its `entry`, up to and including its `last`.
"""

import math

import numpy as np

from sgdglm._kernels.jit import kernel

_TOGETHER = 64
_LARGE = 1e250  # a product is turned into its log before it can overflow


@kernel
def locate(
    times: np.ndarray, starts: np.ndarray, strata: np.ndarray, at: np.ndarray, out: np.ndarray
) -> None:
    """Each row's latest cell whose time is not after `at`, by bisection within its stratum.

    Several rows take each step together, so that one's wait for memory overlaps the others'.
    """
    widths = np.empty(_TOGETHER, np.int64)
    for first in range(0, len(at), _TOGETHER):
        low, own, widest = out[first : first + _TOGETHER], at[first : first + _TOGETHER], 1
        for i in range(len(low)):
            low[i] = starts[strata[first + i]]
            widths[i] = starts[strata[first + i] + 1] - low[i]
            widest = max(widest, widths[i])
        while widest > 1:
            widest -= widest >> 1
            for i in range(len(low)):
                half = widths[i] >> 1
                low[i] += half * (times[np.uintp(low[i] + half)] <= own[i])
                widths[i] -= half


@kernel
def add_rows(
    lines: np.ndarray,
    risk: np.ndarray,
    dense: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each row's risk × (1, x) to its line of the totals."""
    for i in range(len(lines)):
        total = totals[lines[i]]
        total[0] += risk[i]
        for j in range(len(dense)):
            total[j + 1] += risk[i] * dense[j, i]
        for s in range(len(columns)):
            total[columns[s, i] + 1] += risk[i] * values[s, i] * (columns[s, i] >= 0)


@kernel
def accumulate(starts: np.ndarray, backwards: bool, totals: np.ndarray) -> None:
    """Cumulative sums of the lines within each stratum, in place."""
    for s in range(len(starts) - 1):
        for step in range(1, starts[s + 1] - starts[s]):
            k = starts[s + 1] - 1 - step if backwards else starts[s] + step
            line, before = totals[k], totals[k + 1 if backwards else k - 1]
            for j in range(len(line)):
                line[j] += before[j]


@kernel
def efron_means(counts: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
    """For d tied events that have a share s of the risk, means over f = 0, 1/d, …, (d − 1)/d.

    With u = 1 / (1 − f·s), the lines of `out` are those of −log u, u, f·u, u², f·u² and f²·u².
    """
    for k in range(len(counts)):
        d = counts[k]
        logs = first = own = second = mixed = square = 0.0
        product, step = 1.0, 1 / d
        for j in range(d):
            f = j * step
            u = 1 / (1 - f * shares[k])
            product *= u
            if product > _LARGE:
                logs, product = logs - math.log(product), 1.0
            first += u
            own += f * u
            second += u * u
            mixed += f * u * u
            square += f * f * u * u
        logs -= math.log(product)
        out[0, k], out[1, k], out[2, k] = logs / d, first / d, own / d
        out[3, k], out[4, k], out[5, k] = second / d, mixed / d, square / d


@kernel
def concordant(
    rows: np.ndarray,
    changes: np.ndarray,
    ranks: np.ndarray,
    weights: np.ndarray,
    tree: np.ndarray,
) -> float:
    """The weight of the pairs in which the event has the higher rank, with ties as halves.

    It follows a list of changes: a row joins those at risk (1), leaves them (−1), or is an event
    to compare with them (0). `tree` is a Fenwick tree of their weights by rank, from 1.
    """
    total = 0.0
    for k in range(len(rows)):
        rank, weight = ranks[rows[k]], weights[rows[k]]
        if changes[k] == 0:
            for node in (rank, rank - 1):
                while node > 0:
                    total += weight * tree[node] / 2
                    node -= node & -node
            continue
        while rank < len(tree):
            tree[rank] += changes[k] * weight
            rank += rank & -rank
    return total
