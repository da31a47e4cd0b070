"""Coordinates, curvatures and covariances in a saved file. Each keeps its structure."""

from typing import Any

import numpy as np

from sgdglm._algebra.covariance import Covariance, Dense, Factored, Unknown
from sgdglm._algebra.curvature import CurvatureMatrix, Inverse
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import Layout
from sgdglm._records.fields import Field
from sgdglm._records.tagged import listed_array


def write_basis(basis: Basis) -> dict[str, Any]:
    return {
        "center": listed_array(basis.center),
        "scale": listed_array(basis.scale),
        "rotation": listed_array(basis.rotation),
    }


def read_basis(field: Field, layout: Layout) -> Basis:
    center, scale = field["center"].vector(layout.size), field["scale"].vector(layout.size)
    field["scale"].require((scale != 0).all(), "without zeros")
    rotation = field["rotation"].optional(Field.matrix, None, None)
    if rotation is not None:
        sizes = {(layout.dense,) * 2, (layout.size,) * 2}
        holds = rotation.shape in sizes and rotation.diagonal().all()
        field["rotation"].require(holds, "a square matrix on the columns, which has an inverse")
        rotation = np.asfortranarray(rotation)  # as in a fit, so that products round alike
    return Basis(center, scale, layout.dense, rotation)


def write_curvature(curvature: CurvatureMatrix | None) -> dict[str, Any] | None:
    if curvature is None:
        return None
    rows = [listed_array(row[: k + 1]) for k, row in enumerate(curvature.panel)]
    return {"rows": rows, "diagonal": listed_array(curvature.diagonal)}


def read_curvature(field: Field, size: int) -> CurvatureMatrix:
    diagonal = field["diagonal"].vector()
    field["diagonal"].require(len(diagonal) <= size, f"a list of at most {size}")
    width = size - len(diagonal)
    rows = [row.vector(min(k + 1, width)) for k, row in enumerate(field["rows"].each(size))]
    panel = np.zeros((size, width))
    for line, row in zip(panel, rows, strict=True):
        line[: len(row)] = row
    return CurvatureMatrix(panel, diagonal)


def read_information(field: Field, size: int) -> CurvatureMatrix:
    """A curvature that can be solved with. Its factor is kept, and serves the standard errors."""
    information = read_curvature(field, size)
    try:
        _ = information.cholesky
    except np.linalg.LinAlgError:
        field.require(False, "positive definite")
    return information


def write_covariance(covariance: Covariance, information: CurvatureMatrix | None) -> dict[str, Any]:
    """A multiple of the inverse information is only named, since the file holds the information."""
    if isinstance(covariance, Inverse) and covariance.curvature is information:
        return {"kind": "inverse information", "multiple": covariance.multiple}
    found = covariance.explicit()
    if isinstance(found, Unknown):
        return {"kind": "none"}
    if isinstance(found, Dense):
        return {"kind": "dense", "multiple": found.multiple, "values": listed_array(found.values)}
    return {
        "kind": "factored",
        "multiple": found.multiple,
        "diagonal": listed_array(found.own),
        "loadings": listed_array(found.loadings),
        "core": listed_array(found.core),
    }


def read_covariance(field: Field, size: int, information: CurvatureMatrix | None) -> Covariance:
    kind = field["kind"].one_of(["none", "inverse information", "dense", "factored"])
    if kind == "none":
        return Unknown(size)
    multiple = field["multiple"].number()
    field["multiple"].require(not multiple < 0, "at least 0")
    if kind == "dense":
        return Dense(field["values"].matrix(size, size, finite=False), multiple)
    if kind == "factored":
        width, diagonal = len(field["core"].sequence()), field["diagonal"].vector(size, False)
        field["diagonal"].require(not (diagonal < 0).any(), "at least 0")
        return Factored(
            diagonal,
            field["loadings"].matrix(size, width, finite=False),
            field["core"].matrix(width, width, finite=False),
            multiple,
        )
    field["kind"].require(information is not None, "another, as the file has no information")
    assert information is not None
    return Inverse(information, multiple)
