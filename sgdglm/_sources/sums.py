"""The sums over rows that solvers are written in."""

from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sgdglm._design.block import Block
from sgdglm._design.information import Information
from sgdglm._family import Family
from sgdglm._sources.source import Batch, Source, add_fields


class Detail(IntEnum):
    LOSS = 0
    GRADIENT = 1
    ROUGH_INFORMATION = 2  # in float32
    INFORMATION = 3


class Sums(NamedTuple):
    """The loss is half the deviance, and is NaN if θ is outside the link's domain for any row."""

    loss: float
    pearson: float
    weight: float
    gradient: Any
    information: Any


def _block_sums(family: Family, theta: np.ndarray, detail: Detail, block: Block) -> Sums:
    terms = family.terms(block.eta(theta), block.y, block.weights)
    gradient = block.transposed(terms.slope) if detail >= Detail.GRADIENT else None
    information = None
    if detail >= Detail.ROUGH_INFORMATION:
        information = block.information(terms.weight, single=detail == Detail.ROUGH_INFORMATION)
    return Sums(terms.loss.sum(), terms.pearson.sum(), terms.weight.sum(), gradient, information)


def sums(
    source: Source,
    family: Family,
    theta: np.ndarray,
    detail: Detail = Detail.GRADIENT,
    batch: Batch | None = None,
) -> Sums:
    """The information is that of a block's own columns, in which factors aren't standardized."""
    function = partial(_block_sums, family, source.basis.to_block(theta), detail)
    total = source.reduce(function, batch, combine=add_fields)
    if total is None:  # a small batch of many small parts
        p, q = source.layout.size, source.layout.size - source.layout.diagonal
        q = p if source.basis.rotation is not None else q
        return Sums(0.0, 0.0, 0.0, np.zeros(p), Information(np.zeros((p, q)), np.zeros(p - q)))
    if total.gradient is None:
        return total
    return total._replace(gradient=source.basis.from_block(total.gradient))


def _block_curvature(family: Family, theta: np.ndarray, v: np.ndarray, block: Block) -> np.ndarray:
    weight = block.weights
    if not family.is_linear:
        weight = family.terms(block.eta(theta), block.y, weight).weight
    return block.transposed(weight * block.times(v))


def fisher_product(source: Source, family: Family, theta: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Fv for the information F of one row, in a sweep that never forms F."""
    basis = source.basis
    function = partial(_block_curvature, family, basis.to_block(theta), basis.to_block(v))
    return basis.from_block(source.reduce(function)) / source.count


def _block_outer(family: Family, theta: np.ndarray, block: Block) -> Information:
    return block.information(family.terms(block.eta(theta), block.y, block.weights).slope ** 2)


def gradient_outer(source: Source, family: Family, theta: np.ndarray) -> np.ndarray:
    """The sum of each row's gradient times its transpose."""
    total = source.reduce(partial(_block_outer, family, source.basis.to_block(theta)))
    return as_matrix(source, total)


def as_matrix(source: Source, information: Information) -> np.ndarray:
    """A sum over blocks, as a matrix in the source's coordinates."""
    return source.basis.from_block(source.basis.from_block(information.matrix()).T)
