"""A model's full specification: each variable's coding, and each column of the design."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.coding.design_columns import Variable, design_columns
from sgdglm._design.expressions.contrasts import coding_of, depends_on_order
from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import (
    FREQUENCIES,
    OFFSET,
    POSITION,
    RESPONSE,
    WEIGHTS,
    ZERO_OFFSET,
    Formula,
    columns_of,
)
from sgdglm._design.formula.syntax import as_typed
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._design.matrix.layout import DesignColumn, Layout
from sgdglm._design.reading.chunk import Chunk, Scan, read_chunk
from sgdglm._design.reading.ids import Ids
from sgdglm._design.reading.level_order import lost_order
from sgdglm._design.reading.levels import Levels, positions, unseen_levels
from sgdglm._design.reading.sample import Sample
from sgdglm._design.reading.scan import present_codes
from sgdglm._errors import SgdglmError, listed
from sgdglm._kernels.codes import each_column, read_only, translate


@dataclass(frozen=True)
class Spec:
    """A formula together with every factor's levels, and so with every column of the design.

    `outcomes` are the labels of a response that has them, which is coded 0, 1, … in that order.
    Of two, the second is the event. `ordered` says whether the user meant them to rank.
    `absorbed` and `clusters` hold the labels for the codes of the same names in `CodedRows`.
    The first are of all the formula's grouping factors, absorbed or random.
    Sampling weights are divided by `mean_weight`, so that their units change nothing.
    `first_stage` has the ordinary terms and the instruments. The rows that it codes serve both.
    `warnings` are of how the rows were read, and are given once, when the fit is made.
    """

    formula: Formula
    variables: dict[str, Variable]
    outcomes: tuple[Any, ...] | None = None
    across_rows: tuple[str, ...] = ()
    ordered: bool = False
    absorbed: tuple[Ids, ...] = ()
    clusters: tuple[Ids, ...] = ()
    warnings: tuple[str, ...] = ()
    sample: Sample | None = None
    mean_weight: float = 1.0
    first_stage: "Spec | None" = None

    def without_rows(self) -> "Spec":
        """Less what only fitting needs, which may be as long as the rows."""
        if not (self.clusters or self.sample or self.first_stage or self.formula.numbered):
            return self
        formula = replace(self.formula, numbered=False)
        return replace(self, formula=formula, clusters=(), sample=None, first_stage=None)

    @cached_property
    def zero(self) -> "Spec":
        """The zero part of a two-part model. Its `layout` reads the same coded rows."""
        part = self.formula.zero
        if part is None:
            return self
        return replace(
            self, formula=replace(self.formula, terms=part.terms, intercept=part.intercept)
        )

    @cached_property
    def factors(self) -> dict[str, pd.Index]:
        variables = self.variables.items()
        return {name: pd.Index(v.levels, dtype=object) for name, v in variables if v.levels}

    @cached_property
    def columns(self) -> tuple[DesignColumn, ...]:
        return tuple(design_columns(self.formula, self.variables))

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.columns, [len(levels) for levels in self.factors.values()])

    def code(self, chunk: Chunk) -> CodedRows:
        """A chunk with its codes translated to this model's levels."""
        codes = np.empty((len(self.factors), chunk.size), dtype=np.int32)
        names = list(self.factors)
        lines = list(zip(names, self.factors.values(), codes, strict=True))
        each_column(lambda line: _recode(chunk, *line), lines, chunk.size)
        numeric: list[np.ndarray] = []
        for name, variable in self.variables.items():
            if variable.levels is None:
                numeric.extend(chunk.numbers[name])
            elif variable.coding is not None:
                row = codes[names.index(name)]
                numeric.extend(np.array(variable.coding).T[:, row])

        with np.errstate(all="ignore"):  # a row that isn't used may hold anything
            y, weights, trials = self._response(chunk)
        start = stop = None
        if y is not None and self.formula.is_survival:
            start, stop, y = (_role(chunk, RESPONSE, k) for k in range(3))
        if self.formula.is_survey and trials is None:  # or the weights would be taken for trials
            trials = np.ones(chunk.size)
        keys = [key for key in self.formula.groupings() if key in chunk.codes]
        return CodedRows(
            size=chunk.size,
            numeric=tuple(numeric),
            codes=codes,
            rows=chunk.rows,
            y=y,
            weights=weights,
            offset=_role(chunk, OFFSET),
            trials=trials,
            absorbed=_recode_ids(chunk, keys, self.absorbed),
            clusters=_recode_ids(chunk, keys[len(self.formula.grouping_factors) :], self.clusters),
            frequencies=_role(chunk, FREQUENCIES),
            zero_offset=_role(chunk, ZERO_OFFSET),
            start=start,
            stop=stop,
            positions=chunk.first + chunk.numbers[POSITION][0]
            if POSITION in chunk.numbers
            else None,
        )

    def _response(self, chunk: Chunk) -> tuple[np.ndarray | None, ...]:
        """The response as numbers, the prior weights, and the trials of a cbind()."""
        weights, frequencies = _role(chunk, WEIGHTS), _role(chunk, FREQUENCIES)
        if weights is not None and self.formula.is_survey:
            weights = weights / self.mean_weight
        if frequencies is not None:
            weights = frequencies if weights is None else weights * frequencies
        if RESPONSE in chunk.codes:
            outcomes = pd.Index(self.outcomes, dtype=object)
            codes = np.empty(chunk.size, dtype=np.int32)
            _recode(chunk, RESPONSE, outcomes, codes)
            return codes.astype(float), weights, None
        if len(chunk.numbers.get(RESPONSE, ())) != 2:
            return _role(chunk, RESPONSE), weights, None
        successes, failures = chunk.numbers[RESPONSE]
        trials = successes + failures
        y = np.divide(successes, trials, out=np.zeros(chunk.size), where=trials > 0)
        return y, trials if weights is None else trials * weights, trials

    def code_new_rows(self, data: pd.DataFrame, arrays: Mapping[str, Any]) -> CodedRows:
        """New rows, coded as the fitted ones were. Those that lack a value are not in `.rows`."""
        return self.code(self.read_new_rows(data, arrays))

    def unseen(self, chunk: Chunk) -> dict[str, np.ndarray]:
        """For each factor, absorbed or not, that has new levels: a mask of the rows at them.

        A random factor is not among them, since its new levels have an effect, of zero.
        """
        self._check_random_labels(chunk)
        tables = {name: (name, _table(chunk, name, known)) for name, known in self.factors.items()}
        groupings = list(self.formula.groupings().items())[: len(self.formula.absorbed)]
        for (key, grouping), ids in zip(groupings, self.absorbed, strict=False):
            tables[key] = grouping.name, ids.find(chunk.levels[key])
        used = chunk.kept()
        masks = {
            name: np.append(table < 0, False)[chunk.codes[key]] & used
            for key, (name, table) in tables.items()
            if (table < 0).any()
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def read_new_rows(self, data: pd.DataFrame, arrays: Mapping[str, Any]) -> Chunk:
        """The right side of the formula on new rows, ready for `code`."""
        chunk, scan = read_chunk(Scope(self.formula, data, arrays), self.factors)
        for name, variable in self.variables.items():
            if variable.levels is None and len(chunk.numbers[name]) != len(variable.labels):
                raise SgdglmError(
                    f"{name!r} had {len(variable.labels)} columns in the fit, "
                    f"but has {len(scan.labels[name] or [name])} here."
                )
        return chunk

    def _check_random_labels(self, chunk: Chunk) -> None:
        """Labels of another type would all pass for new levels, whose effects are zero."""
        if not self.formula.random:
            return
        groupings = zip(self.formula.groupings().items(), self.absorbed, strict=False)
        for (key, grouping), known in groupings:
            if not len(found := chunk.levels[key]):
                continue
            both = zip(grouping.parts, known.which_are_text, found.which_are_text, strict=True)
            for part, was_text, is_text in both:
                if was_text != is_text:
                    then, now = ("text", "numbers") if was_text else ("numbers", "text")
                    raise SgdglmError(
                        f"{part.text!r} held {then} in the fit, but holds {now} here, so none of "
                        "its levels would get its random effect. Give it the fit's type."
                    )


def _role(chunk: Chunk, name: str, column: int = 0) -> np.ndarray | None:
    """The response, weights or offset, as kernels take them."""
    if name not in chunk.numbers:
        return None
    return np.require(chunk.numbers[name][column], float, ["C", "A", "W"])


def _recode_ids(chunk: Chunk, keys: Sequence[str], known: Sequence[Ids]) -> np.ndarray | None:
    """Codes into `known`, a line for each key. A missing or unknown label gets −1."""
    if not keys or not known:
        return None
    codes = np.empty((len(known), chunk.size), dtype=np.int32)
    for line, key, ids in zip(codes, keys, known, strict=False):
        table = np.append(ids.find(chunk.levels[key]), np.int32(-1))
        translate(read_only(chunk.codes[key], np.int32), table, line)
    return codes


def _table(chunk: Chunk, name: str, levels: pd.Index) -> np.ndarray:
    """Where each of the chunk's own levels is among `levels`, or −1."""
    found, codes = chunk.levels[name], {level: k for k, level in enumerate(levels.tolist())}
    table = np.array([codes.get(level, -1) for level in found.tolist()], dtype=np.int32)
    return np.maximum(table, positions(found, levels)) if (table < 0).any() else table


def _recode(chunk: Chunk, name: str, levels: pd.Index, out: np.ndarray) -> None:
    """Write codes into `levels`. A row that isn't used may get any code."""
    table, codes = _table(chunk, name, levels), chunk.codes[name]
    if (table < 0).any():
        used = present_codes(codes, len(table), chunk.kept())
        if len(unseen := used[table[used] < 0]):
            raise SgdglmError(unseen_levels(name, chunk.levels[name][unseen].tolist(), levels))
    translate(read_only(codes, np.int32), np.append(np.maximum(table, 0), np.int32(0)), out)


def specify(formula: Formula, scan: Scan) -> Spec:
    """Settle the coding of each variable, now that all the rows have been seen."""
    variables = {}
    for name in formula.fitted_variables:
        if name in scan.levels:
            variables[name] = _factor(name, scan.levels[name])
        else:
            labels = scan.labels[name]
            variables[name] = Variable(
                (name,) if labels is None else tuple(f"{name}[{k}]" for k in labels)
            )
    outcomes = (False, True) if scan.logical_response else None
    if RESPONSE in scan.levels:
        outcomes = tuple(scan.levels[RESPONSE].ordered())
    across_rows = tuple(sorted(scan.across_rows))
    if across_rows and formula.frequencies is not None:
        raise SgdglmError(
            f"{listed(across_rows)} depends on other rows than its own, and can't know that "
            "freq_weights repeat them. Use mean(x), sd(x) or scale(x), or add it as a column."
        )
    ids = tuple(scan.ids[key].merged() for key in formula.groupings())
    absorbed, clusters = ids[: len(formula.grouping_factors)], ids[len(formula.grouping_factors) :]
    if (count := sum(map(len, absorbed))) > limits.ABSORBED_LEVELS:
        raise SgdglmError(
            f"The absorbed and random factors have {count:,} levels in all, past the limit of "
            f"{limits.ABSORBED_LEVELS:,}."
        )
    ordered = outcomes is not None and scan.ordered_response
    warnings = (*scan.warnings, *_check_orders(formula, scan))
    spec = Spec(formula, variables, outcomes, across_rows, ordered, absorbed, clusters, warnings)
    if scan.sample is not None:
        clusters, sample = scan.sample.settled(formula)
        mean_weight = scan.sample.weight / scan.used
        spec = replace(spec, clusters=clusters, sample=sample, mean_weight=mean_weight)
    if (parts := formula.instruments) is not None:
        ordinary = [term for term in formula.terms if term not in parts.instrumented]
        terms = tuple(sorted([*ordinary, *parts.terms], key=len))
        first = replace(spec, formula=replace(formula, terms=terms))
        own = {name: variables[name] for name in formula.variables}
        spec = replace(spec, variables=own, first_stage=first)
    return with_distinct_names(spec)


def with_distinct_names(spec: Spec) -> Spec:
    """The specification itself, unless two of its columns have one name."""
    for part in (spec, spec.zero):
        if len(set(part.names)) < len(part.names):
            name = Counter(part.names).most_common(1)[0][0]
            terms = dict.fromkeys(column.term for column in part.columns if column.name == name)
            sources = (repr(":".join(part.formula.terms[t])) if t >= 0 else "1" for t in terms)
            raise SgdglmError(
                f"Two coefficients would both be named {name!r}, from the formula's "
                f"{' and '.join(sources)}. Rename a column or a level, or leave a term out."
            )
    return spec


def _check_orders(formula: Formula, scan: Scan) -> Iterator[str]:
    """Refuse levels whose order is lost, where the model depends on it. For numbers, only warn."""
    for name, found in scan.levels.items():
        is_needed = scan.ordered_response if name == RESPONSE else depends_on_order(found.contrast)
        if not is_needed or not (lost := lost_order(found.declared)):
            continue
        column = columns_of(formula.fitted_variables.get(name, formula.response))[0]
        levels = found.ordered()
        shown = ", ".join(map(repr, levels[:6])) + ", …" * (len(levels) > 6)
        fault = f"The order of the levels of {column!r} is not known, since {lost.cause}."
        remedy = f"from lowest to highest, as in ordered({as_typed(column)}, levels=c({shown}))."
        if not lost.increasing:
            raise SgdglmError(f"{fault} List them {remedy}")
        yield f"{fault} They are taken in increasing order. To be sure, list them {remedy}"


def _factor(name: str, found: Levels) -> Variable:
    levels, contrast = found.ordered(), found.contrast
    if contrast is None:
        return Variable((), tuple(levels))
    baseline, labels, coding = coding_of(name, contrast, levels)
    return Variable(labels, tuple(levels), baseline, coding)
