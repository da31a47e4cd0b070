"""One look at the response: whether it suits the family, and the sums that need no columns."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.binding import RESPONSE
from sgdglm._design.matrix.block import Block
from sgdglm._design.reading.chunk import Scan
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._family import Family
from sgdglm._fitting.preparing.scaling import LARGEST
from sgdglm._fitting.tweedie_power import tweedie_dispersion
from sgdglm._sources.source import Source, add_fields


class Response(NamedTuple):
    """Sums over the rows. All but the counts are weighted."""

    weight: float
    total: float
    absolute: float
    offset: float
    exposure: float  # of exp(offset)
    offsets: int
    outside: int
    examples: list[float]
    fractional: int
    boundary: int
    observations: int = 0  # the rows, each as often as it is repeated
    not_binary: int = 0  # the rows whose response is neither 0 nor 1


def _block_response(family: Family, block: Block) -> Response:
    y, weights, offset = block.y, block.weights, block.offset
    outside, weight = y[family.outside(y)[0]], weights.sum()
    return Response(
        weight=weight,
        total=weights @ y,
        absolute=weights @ np.abs(y),
        offset=0.0 if offset is None else weights @ offset,
        exposure=weight if offset is None else weights @ np.exp(offset),
        offsets=0 if offset is None else int(np.count_nonzero(offset)),
        outside=len(outside),
        examples=outside[:1].tolist(),
        fractional=int(np.count_nonzero(family.fractional(y, block.trials))),
        boundary=int(np.count_nonzero(family.on_boundary(y))),
        observations=int(block.observations),
        not_binary=int(np.count_nonzero((y != 0) & (y != 1))),
    )


def describe_response(source: Source, family: Family, name: str) -> Response:
    bare = source.laid_out(source.layout.select([]))
    response = bare.reduce(partial(_block_response, family), combine=add_fields)
    if response.outside:
        raise SgdglmError(
            f"The response {name!r} is outside the {family.name} family's range in "
            f"{counted(response.outside, 'row')}, such as {response.examples[0]:g}. "
            f"It must be {family.outside(np.empty(0))[1]}."
        )
    if not response.absolute < LARGEST * max(response.weight, 1):
        raise SgdglmError(f"The response {name!r} is too large to square: rescale it.")
    return response


def _block_saturated(family: Family, block: Block) -> float:
    return family.saturated(block.y, block.weights, block.trials)


def log_likelihood(source: Source, family: Family, response: Response, deviance: float) -> float:
    if family.name == "poisson" and response.fractional:
        return -np.inf  # as in R: such a count has probability zero
    if family.name == "binomial" and not response.not_binary:  # each row can have probability 1
        return family.log_likelihood(deviance, 0.0, response.observations, response.weight)
    bare = source.laid_out(source.layout.select([]))
    if family.name == "tweedie" and family.shape != 1:
        return tweedie_dispersion(bare, family.codes[2], deviance, response.observations)[1]
    saturated = bare.reduce(partial(_block_saturated, family))
    return family.log_likelihood(deviance, saturated, response.observations, response.weight)


def _block_label_counts(labels: int, block: Block) -> np.ndarray:
    return np.bincount(block.y.astype(int), minlength=labels)


def check_response_kind(spec: Spec, scan: Scan, source: Source, family: Family) -> None:
    """Labels and cbind() are for the binomial families only."""
    name, columns = spec.formula.response.text, scan.labels.get(RESPONSE) or ("",)
    if len(columns) > (2 if family.is_binomial else 1) and not spec.formula.is_survival:
        raise SgdglmError(
            f"The response {name!r} has {len(columns)} columns. It must have one, or be "
            "cbind(successes, failures) with a binomial family."
        )
    if RESPONSE not in scan.levels or spec.outcomes is None:
        return
    labels = spec.outcomes
    if family.has_labels:
        return
    if not (family.is_binomial or family.name == "conditional_logit"):
        raise SgdglmError(
            f"The response {name!r} holds labels ({listed(labels, 4)}), but the {family.name} "
            'family needs numbers. For two labels, use family="binomial"; for more, "multinomial" '
            'or "ordinal".'
        )
    if len(labels) == 1:
        raise SgdglmError(
            f"The response {name!r} is {labels[0]!r} in every row, so there is no event to model."
        )
    if len(labels) > 2:
        bare = source.laid_out(source.layout.select([]))
        counts = bare.reduce(partial(_block_label_counts, len(labels)))
        rarest = len(labels) - 1 - int(np.argmin(counts[::-1]))
        raise SgdglmError(
            f"The response {name!r} has {len(labels):,} labels ({listed(labels)}), but must have "
            f"two. The rarest is {labels[rarest]!r}, in {counted(int(counts[rarest]), 'row')}. "
            f"To model one against the rest, write I({name} == {labels[1]!r}). To model them all, "
            'use family="multinomial" or "ordinal".'
        )
