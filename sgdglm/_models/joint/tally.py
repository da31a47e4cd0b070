"""A response of categories or counts as a table of its values, and whether a model can take it."""

from typing import NamedTuple

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.formula.binding import RESPONSE
from sgdglm._design.matrix.block import Block
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.reading.chunk import Scan
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._family import Family
from sgdglm._sources.memory import MemoryStore
from sgdglm._sources.source import Source

# Past this many outcomes, a response is more likely a measurement or an ID.
MOST_OUTCOMES = {"multinomial": 100, "ordinal": 200}
_LARGEST_COUNT = 2.0**53  # past which a double can't tell one whole number from the next


class Tally(NamedTuple):
    """The response's values in order, with the weight and the number of rows of each."""

    values: np.ndarray
    totals: np.ndarray
    rows: np.ndarray
    offset: float  # its weighted sum
    has_offsets: bool

    @classmethod
    def of(cls, source: Source) -> "Tally":
        bare = source.laid_out(source.layout.select([]))
        return bare.reduce(_block_tally, combine=_merged)

    def with_counts(self, values: np.ndarray, totals: np.ndarray) -> "Tally":
        """With the values and weights of some earlier rows added."""
        return _merged(self, Tally(values, totals, np.zeros(len(values)), 0.0, False))

    def in_place_of(self, source: Source) -> Source:
        """A weighted row for each value, which is all that a model of constants needs."""
        size = len(self.values)
        codes = np.zeros((0, size), dtype=np.int32)
        coded = CodedRows(size, (), codes, None, self.values, self.totals, None, None)
        return Source(MemoryStore(coded), size, source.layout, source.basis)


def _grouped(y: np.ndarray, *amounts: np.ndarray) -> tuple[np.ndarray, ...]:
    values = np.unique(y)
    which = np.searchsorted(values, y)
    return values, *(np.bincount(which, amount) for amount in amounts)


def _block_tally(block: Block) -> Tally:
    values, totals, rows = _grouped(block.y, block.weights, np.ones(len(block.rows)))
    offset = 0.0 if block.offset is None else float(block.weights @ block.offset)
    has_offsets = block.offset is not None or block.coded.zero_offset is not None
    return Tally(values, totals, rows, offset, has_offsets)


def _merged(first: Tally, second: Tally) -> Tally:
    values, totals, rows = _grouped(*map(np.concatenate, zip(first[:3], second[:3], strict=True)))
    return Tally(values, totals, rows, first.offset + second.offset, first.has_offsets)


def check_outcomes(spec: Spec, scan: Scan, family: Family) -> list[str]:
    """Refuse labels that the family can't model, and give the warning of any that never occur."""
    name, labels = spec.formula.response.text, spec.outcomes or ()
    if len(labels) < 2:
        raise SgdglmError(
            f"The response {name!r} is {listed(labels)} in every row, so there is nothing to model."
        )
    if len(labels) > (most := MOST_OUTCOMES[family.name]):
        raise SgdglmError(
            f"The response {name!r} has {len(labels):,} outcomes, past the {family.name} family's "
            f"limit of {most}. Merge the rare ones or, for a measurement, use another family."
        )
    if family.name == "ordinal" and not spec.ordered:
        levels = ", ".join(repr(label) for label in labels[:6]) + ", …" * (len(labels) > 6)
        raise SgdglmError(
            f"The response {name!r} has no order, which an ordinal model needs. List its values "
            f"from lowest to highest, as in ordered({name}, levels=c({levels})), or make it an "
            "ordered Categorical."
        )
    declared = scan.levels[RESPONSE].declared
    absent = [label for label in (() if declared is None else declared) if label not in labels]
    return [
        f"An outcome that never occurs in the rows used is left out of the model: {listed(absent)}."
    ] * bool(absent)


def check_range(tally: Tally, name: str, family: Family) -> None:
    values = tally.values
    if (bad := (values < 0) | (values != np.rint(values)) | (values > _LARGEST_COUNT)).any():
        raise SgdglmError(
            f"The response {name!r} is outside the {family.name} family's range in "
            f"{counted(int(tally.rows[bad].sum()), 'row')}, such as {values[bad][0]:g}. It must be "
            "a count: a whole number of 0 or more."
        )


def check_counts(tally: Tally, name: str, family: Family) -> None:
    """A two-part model needs counts, with some zeros and some above one."""
    check_range(tally, name, family)
    values = tally.values
    if values[0] > 0:
        raise SgdglmError(
            f"The response {name!r} has no zeros, so there is no zero part to model. Use "
            f'family="{family.count}".'
        )
    if values[-1] == 0:
        raise SgdglmError(
            f"The response {name!r} is 0 in every row, so there is no count to model."
        )
    if values[-1] == 1:
        raise SgdglmError(
            f"The response {name!r} is only ever 0 or 1, which can't tell the count part from the "
            'zero part. Use family="binomial".'
        )
