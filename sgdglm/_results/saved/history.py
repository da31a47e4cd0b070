"""In a saved file, the sums that let rows be added to a fit."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.history import Change, Drift, History, MeanRows, NullRow
from sgdglm._records import matrices
from sgdglm._records.fields import Field
from sgdglm._records.tagged import listed_array


def write_history(history: History | None) -> dict[str, Any] | None:
    if history is None:
        return None
    drift, change, counts = history.drift, history.change, history.counts
    return {
        "parts": history.parts,
        "newest": history.newest,
        "steps": history.steps,
        "weight": history.weight,
        "null": {"y": history.null.y, "weight": history.null.weight},
        "meat": matrices.write_curvature(history.meat),
        "aliases": None if history.aliases is None else _write_sparse(history.aliases),
        "perfect": history.perfect and _write_perfect(history.perfect),
        "counts": counts
        and {"values": listed_array(counts[0]), "weights": listed_array(counts[1])},
        "squares": listed_array(history.squares),
        "drift": drift and _write_drift(drift),
        "change": change and {"statistic": change.statistic, "df": change.df, "p": change.pvalue},
    }


def read_history(field: Field, estimate: Estimate, coefficients: int) -> History:
    """`coefficients` counts the aliased ones too."""
    rank = estimate.rank
    return History(
        parts=field["parts"].count(1),
        newest=field["newest"].count(0, estimate.nobs),
        steps=field["steps"].count(),
        weight=field["weight"].number(),
        null=NullRow(field["null"]["y"].number(), field["null"]["weight"].number()),
        meat=field["meat"].optional(_read_curvature, estimate),
        aliases=field["aliases"].optional(_read_sparse, rank, coefficients - rank),
        perfect=field["perfect"].optional(_read_perfect, estimate),
        counts=field["counts"].optional(_read_counts),
        squares=field["squares"].optional(Field.vector, rank),
        drift=field["drift"].optional(_read_drift, rank),
        change=field["change"].optional(_read_change),
    )


def _write_sparse(matrix: csr_array) -> dict[str, Any]:
    entries = coo_array(matrix)
    rows, columns = (places.tolist() for places in entries.coords)
    return {"rows": rows, "columns": columns, "values": listed_array(entries.data)}


def _read_sparse(field: Field, height: int, width: int) -> csr_array:
    values = field["values"].vector()
    rows, columns = (
        np.array([item.count(0, size - 1) for item in field[key].each(len(values))], dtype=int)
        for key, size in (("rows", height), ("columns", width))
    )
    return csr_array((values, (rows, columns)), (height, max(width, 0)))


def _read_curvature(field: Field, estimate: Estimate) -> CurvatureMatrix:
    found, information = matrices.read_curvature(field, estimate.rank), estimate.information
    alike = information is not None and found.panel.shape == information.panel.shape
    field.require(alike, "of the information's form")
    return found


def _write_perfect(rows: MeanRows) -> dict[str, Any]:
    return {
        "design": _write_sparse(rows.design),
        "y": listed_array(rows.y),
        "weights": listed_array(rows.weights),
        "offset": listed_array(rows.offset),
        "spread": listed_array(rows.spread),
        "others": matrices.write_curvature(rows.others),
    }


def _read_perfect(field: Field, estimate: Estimate) -> MeanRows:
    y = field["y"].vector()
    weights, offset, spread = (field[key].vector(len(y)) for key in ("weights", "offset", "spread"))
    field["y"].require(estimate.family.on_boundary(y).all(), "at an end of the response's range")
    field["weights"].require((weights > 0).all(), "positive")
    design = _read_sparse(field["design"], len(y), estimate.rank)
    return MeanRows(design, y, weights, offset, spread, _read_curvature(field["others"], estimate))


def _write_drift(drift: Drift) -> dict[str, Any]:
    vectors = {"lag": listed_array(drift.lag), "missed": listed_array(drift.missed)}
    return vectors | {"spread": drift.spread, "bend": drift.bend}


def _read_drift(field: Field, rank: int) -> Drift:
    vectors = field["lag"].vector(rank), field["missed"].vector(rank, finite=False)
    return Drift(*vectors, field["spread"].number(), field["bend"].number())


def _read_counts(field: Field) -> tuple[np.ndarray, np.ndarray]:
    values = field["values"].vector()
    weights = field["weights"].vector(len(values))
    field["weights"].require(len(weights) and (weights > 0).all(), "a list of positive numbers")
    return values, weights


def _read_change(field: Field) -> Change:
    return Change(field["statistic"].number(), field["df"].count(1), field["p"].number())
