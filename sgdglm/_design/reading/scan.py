"""The scan of the data: counts of rows, levels and checksums. Those of chunks add up."""

import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.expressions.factors import is_ordered
from sgdglm._design.expressions.row_dependence import looks_across_rows
from sgdglm._design.expressions.values import WHOLE_DAYS, kind_of, series
from sgdglm._design.formula.binding import CLUSTER, FREQUENCIES, RESPONSE, WEIGHTS
from sgdglm._design.reading.ids import IdParts, Ids
from sgdglm._design.reading.levels import Levels, encode
from sgdglm._design.reading.sample import SampleScan
from sgdglm._design.reading.variables import Variables
from sgdglm._errors import SgdglmError
from sgdglm._kernels.codes import each_column, mark_present, ordered_sum, read_only

_COUNTS = ("total", "used", "observations", "outside_subset", "incomplete", "zero_weight")


@dataclass(frozen=True)
class Scan:
    """What a read of some rows found.

    Of the `total` rows, each is `used`, `outside_subset`, `incomplete` or of `zero_weight`.
    `missing` counts the incomplete rows by column, and a row may be in several.
    """

    total: int = 0
    used: int = 0
    outside_subset: int = 0
    incomplete: int = 0
    zero_weight: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    labels: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # of matrices' columns
    levels: dict[str, Levels] = field(default_factory=dict)
    ids: dict[str, IdParts] = field(default_factory=dict)  # of each grouping
    sample: SampleScan | None = None  # of a survey
    observations: int = 0  # the rows used, each counted as often as its frequency says
    logical_response: bool = False
    ordered_response: bool = False  # it is numbers, or an ordered factor
    across_rows: frozenset[str] = frozenset()  # variables whose value depends on the other rows
    warnings: tuple[str, ...] = ()  # of how the source's columns were read
    checksum: int = 0  # of every variable
    older_checksum: int = 0  # the same as format 1 had it, for rows that pandas did not hold
    rows_checksum: int = 0  # of the response and the weights, and of which rows are used

    def __add__(self, other: "Scan") -> "Scan":
        """The scan of these rows followed by the other's."""
        main = self if self.used else other
        levels, ids = main.levels, main.ids
        if self.used and other.used:
            for name in self.labels | other.labels:
                if self.labels.get(name, ()) != other.labels.get(name, ()):
                    raise SgdglmError(f"{name!r} has another type in one part of the data.")
            levels = {name: self.levels[name] + other.levels[name] for name in self.levels}
            ids = {key: self.ids[key] + other.ids[key] for key in self.ids}
        first, second = self.sample, other.sample
        return replace(
            main,
            **{name: getattr(self, name) + getattr(other, name) for name in _COUNTS},
            missing=self.missing + other.missing,
            levels=levels,
            ids=ids,
            sample=first + second if first and second else first or second,
            across_rows=self.across_rows | other.across_rows,
            checksum=_checksum([self.checksum, other.checksum]),
            older_checksum=_checksum([self.older_checksum, other.older_checksum]),
            rows_checksum=_checksum([self.rows_checksum, other.rows_checksum]),
        )


def _checksum(values: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(values, dtype=np.int64).data)


def _rough_checksum(columns: tuple[np.ndarray, ...], kept: np.ndarray) -> int:
    """A checksum of nine digits of each column's sum, as log()'s last bit varies by machine."""
    sums = (f"{ordered_sum(read_only(column, float), kept):.8e}" for column in columns)
    return zlib.crc32(" ".join(sums).encode())


def present_codes(codes: np.ndarray, count: int, kept: np.ndarray) -> np.ndarray:
    """Which of `count` levels occur in the kept rows, none of which is missing."""
    present = np.zeros(count, dtype=bool)
    mark_present(read_only(codes, np.int32), read_only(kept, bool), present)
    return np.flatnonzero(present)


def scan_of(scope: Scope, found: Variables, kept: np.ndarray, scanned: dict[str, int]) -> Scan:
    """What the kept rows hold. `scanned` has the exact checksum of each numeric variable."""
    kept, used = read_only(kept, bool), int(np.count_nonzero(kept))
    present, ids, checksums = _factors(found, kept)
    clusters, older = _cluster_checksums(found)
    computed = {name for name in found.arrays if found.nodes[name].kind != "column"}
    rough = {
        name: _rough_checksum(found.arrays[name], kept)
        for name in computed | (found.arrays.keys() & (RESPONSE, WEIGHTS, FREQUENCIES))
    }
    checksums = scanned | {name: rough[name] for name in computed} | checksums | clusters
    outcome = checksums | rough  # the same for a column as for the expression that it came from
    weighting = outcome.get(WEIGHTS, 0) ^ (outcome.get(FREQUENCIES, 0) << 1)
    which = zlib.crc32(np.packbits(kept).data)

    response = found.values[RESPONSE] if RESPONSE in found.values else found.arrays[RESPONSE][0]
    kind = "matrix" if getattr(response, "ndim", 1) == 2 else kind_of(response)
    counts = found.arrays[FREQUENCIES][0][kept] if FREQUENCIES in found.arrays else None
    across = (
        name for name, x in found.values.items() if looks_across_rows(scope, found.nodes[name], x)
    )
    return Scan(
        total=len(kept),
        used=used,
        labels=found.labels,
        levels=present,
        ids=ids,
        sample=SampleScan.of(scope.formula, found, kept) if scope.formula.is_survey else None,
        observations=used if counts is None else int(counts.sum(dtype=float)),
        logical_response=kind == "logical",
        ordered_response=is_ordered(response)
        if kind == "factor"
        else kind in ("number", "logical"),
        across_rows=frozenset(found.nodes[name].text for name in across),
        checksum=_checksum([which, *checksums.values()]),
        older_checksum=_checksum([which, *(checksums | older).values()]),
        rows_checksum=_checksum([which, outcome[RESPONSE], weighting]),
    )


def _coded_checksum(codes: np.ndarray, levels: Levels | Ids) -> int:
    return _checksum([zlib.crc32(codes.data), levels.checksum()])


def _cluster_checksums(found: Variables) -> tuple[dict[str, int], dict[str, int]]:
    """The share of a lone cluster column in `checksum`, and in `older_checksum`.

    Saved fits have it as a factor's. Format 1 read integers with gaps as floats, and dates as
    times, unless pandas held them.
    """
    if list(found.ids) != [CLUSTER] or len(found.nodes[CLUSTER].args) > 1:
        return {}, {}
    column = series(found.values[f"{CLUSTER}{found.nodes[CLUSTER].text}"])
    own = older = _coded_checksum(*encode(column))
    if column.attrs.get(WHOLE_DAYS):
        older = _coded_checksum(*encode(column.to_numpy()))
    elif column.dtype.kind in "iu" and column.hasnans:
        older = _coded_checksum(*encode(column.astype(float)))
    return {CLUSTER: own}, {CLUSTER: older}


def _factors(
    found: Variables, kept: np.ndarray
) -> tuple[dict[str, Levels], dict[str, IdParts], dict[str, int]]:
    """The levels of each factor and of each grouping that occur, and the checksums of both."""
    all_kept = kept.all()

    def look(name: str) -> tuple[np.ndarray, int]:
        codes = found.codes[name]
        levels: Levels | Ids = found.ids[name] if name in found.ids else found.levels[name]
        if all_kept and isinstance(levels, Levels) and levels.orders is None:
            occurring = np.arange(len(levels.values))  # since they were found in these rows
        else:
            occurring = present_codes(codes, len(levels.values), kept)
        return occurring, _coded_checksum(codes, levels)

    present, ids, checksums = {}, {}, {}
    looks = each_column(look, list(found.codes), len(kept))
    for name, (occurring, checksum) in zip(found.codes, looks, strict=True):
        text, checksums[name] = found.nodes[name].text, checksum
        if name in found.ids:
            ids[name] = IdParts(text, (found.ids[name].take(occurring),))
        else:
            present[name] = found.levels[name].present(text, occurring, limited=True)
    return present, ids, checksums
