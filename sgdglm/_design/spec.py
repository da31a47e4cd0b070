"""A model's full specification: each variable's coding, and each column of the design."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.chunk import Chunk, Survey, read_chunk
from sgdglm._design.coded import CodedRows
from sgdglm._design.contrasts import coding_of
from sgdglm._design.evaluate import Scope
from sgdglm._design.ids import Ids
from sgdglm._design.layout import DesignColumn, Layout
from sgdglm._design.levels import Levels
from sgdglm._design.model import FREQUENCIES, OFFSET, RESPONSE, WEIGHTS, ZERO_OFFSET, Model
from sgdglm._design.terms import Term
from sgdglm._errors import SgdglmError, listed

# Part of a term: its variables, each with whether it leaves out a reference level.
_Piece = tuple[tuple[str, bool], ...]


@dataclass(frozen=True)
class Variable:
    """A number, a matrix of numbers, or a factor.

    `labels` name its numeric columns. A factor has some only under a contrast other than
    treatment, when `coding` gives their values at each level.
    """

    labels: tuple[str, ...]
    levels: tuple[Any, ...] | None = None
    baseline: int = 0
    coding: tuple[tuple[float, ...], ...] | None = None


@dataclass(frozen=True)
class Spec:
    """A model together with what its rows settled: every factor's levels, and so every column.

    `outcomes` are the labels of a response that has them, which is coded 0, 1, … in that order.
    Of two, the second is the event. `ordered` says whether the user meant them to rank.
    `absorbed` and `clusters` hold the labels behind the lines of the same name in `CodedRows`.
    """

    model: Model
    variables: dict[str, Variable]
    outcomes: tuple[Any, ...] | None = None
    across_rows: tuple[str, ...] = ()
    ordered: bool = False
    absorbed: tuple[Ids, ...] = ()
    clusters: tuple[Ids, ...] = ()

    @cached_property
    def zero(self) -> "Spec":
        """The zero part of a two-part model. Its `layout` reads the same coded rows."""
        part = self.model.zero
        if part is None:
            return self
        return replace(self, model=replace(self.model, terms=part.terms, intercept=part.intercept))

    @cached_property
    def factors(self) -> dict[str, pd.Index]:
        variables = self.variables.items()
        return {name: pd.Index(v.levels, dtype=object) for name, v in variables if v.levels}

    @cached_property
    def columns(self) -> tuple[DesignColumn, ...]:
        return tuple(_columns(self))

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.columns, [len(levels) for levels in self.factors.values()])

    def code(self, chunk: Chunk) -> CodedRows:
        """A chunk with its codes translated to this model's levels."""
        codes = np.empty((len(self.factors), chunk.size), dtype=np.int32)
        for row, (name, levels) in zip(codes, self.factors.items(), strict=True):
            row[:] = _recode(chunk, name, levels)
        numeric: list[np.ndarray] = []
        for name, variable in self.variables.items():
            if variable.levels is None:
                numeric.extend(chunk.numbers[name])
            elif variable.coding is not None:
                row = codes[list(self.factors).index(name)]
                numeric.extend(np.array(variable.coding).T[:, row])

        y, weights, trials = self._response(chunk)
        keys = [key for key in self.model.groupings() if key in chunk.codes]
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
            clusters=_recode_ids(chunk, keys[len(self.model.absorbed) :], self.clusters),
            frequencies=_role(chunk, FREQUENCIES),
            zero_offset=_role(chunk, ZERO_OFFSET),
        )

    def _response(self, chunk: Chunk) -> tuple[np.ndarray | None, ...]:
        """The response as numbers, the prior weights, and the trials of a cbind()."""
        weights, frequencies = _role(chunk, WEIGHTS), _role(chunk, FREQUENCIES)
        if frequencies is not None:
            weights = frequencies if weights is None else weights * frequencies
        if RESPONSE in chunk.codes:
            outcomes = pd.Index(self.outcomes, dtype=object)
            return _recode(chunk, RESPONSE, outcomes).astype(float), weights, None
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
        """For each factor, absorbed or not, that has new levels: a mask of the rows at them."""
        tables = {name: (name, _table(chunk, name, known)) for name, known in self.factors.items()}
        groupings = self.model.groupings().items()
        for (key, grouping), ids in zip(groupings, self.absorbed, strict=False):
            tables[key] = grouping.name, ids.find(chunk.levels[key])
        used = np.zeros(chunk.size, dtype=bool)
        used[slice(None) if chunk.rows is None else chunk.rows] = True
        masks = {
            name: np.append(table < 0, False)[chunk.codes[key]] & used
            for key, (name, table) in tables.items()
            if (table < 0).any()
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def read_new_rows(self, data: pd.DataFrame, arrays: Mapping[str, Any]) -> Chunk:
        """The right side of the formula on new rows, ready for `code`."""
        chunk, survey = read_chunk(Scope(self.model, data, arrays), self.factors)
        for name, variable in self.variables.items():
            if variable.levels is None and len(chunk.numbers[name]) != len(variable.labels):
                raise SgdglmError(
                    f"{name!r} had {len(variable.labels)} columns in the fit, "
                    f"but has {len(survey.labels[name] or [name])} here."
                )
        return chunk


def _role(chunk: Chunk, name: str) -> np.ndarray | None:
    """The response, weights or offset, as kernels take them."""
    if name not in chunk.numbers:
        return None
    return np.require(chunk.numbers[name][0], float, ["C", "A", "W"])


def _recode_ids(chunk: Chunk, keys: Sequence[str], known: Sequence[Ids]) -> np.ndarray | None:
    """Codes into `known`, a line for each key. A missing or unknown label gets −1."""
    if not keys or not known:
        return None
    codes = np.empty((len(known), chunk.size), dtype=np.int32)
    for line, key, ids in zip(codes, keys, known, strict=False):
        np.append(ids.find(chunk.levels[key]), np.int32(-1)).take(
            chunk.codes[key], out=line, mode="wrap"
        )
    return codes


def _table(chunk: Chunk, name: str, levels: pd.Index) -> np.ndarray:
    """Where each of the chunk's own levels is among `levels`, or −1."""
    if "as.character(" in name:  # a fit of format 1 may spell its levels 2.0 and True
        older = pd.Index(
            [re.sub(r"^(-?\d+)\.0$|^(True|False)$", _r_spelling, str(x)) for x in levels]
        )
        if older.is_unique and (older.get_indexer(chunk.levels[name]) >= 0).all():
            levels = older
    return levels.get_indexer(chunk.levels[name].astype(levels.dtype)).astype(np.int32)


def _r_spelling(match: re.Match[str]) -> str:
    return match[1] or match[2].upper()


def _recode(chunk: Chunk, name: str, levels: pd.Index) -> np.ndarray:
    """Codes into `levels`. A row that isn't used may get any code."""
    found, codes = chunk.levels[name], chunk.codes[name]
    table = _table(chunk, name, levels)
    if (table < 0).any():
        used = np.unique(codes if chunk.rows is None else codes[chunk.rows])
        if len(unseen := used[table[used] < 0]):
            raise SgdglmError(
                f"{name!r} has a level that the fit never saw: {listed(found[unseen].tolist())}. "
                f"Its levels are {listed(levels)}."
            )
    return np.append(np.maximum(table, 0), np.int32(0)).take(codes)


def specify(model: Model, survey: Survey) -> Spec:
    """Settle the coding of each variable, now that all the rows have been seen."""
    variables = {}
    for name in model.variables:
        if name in survey.levels:
            variables[name] = _factor(name, survey.levels[name])
        else:
            labels = survey.labels[name]
            variables[name] = Variable(
                (name,) if labels is None else tuple(f"{name}[{k}]" for k in labels)
            )
    outcomes = (False, True) if survey.logical_response else None
    if RESPONSE in survey.levels:
        outcomes = tuple(survey.levels[RESPONSE].ordered())
    across_rows = tuple(sorted(survey.across_rows))
    if across_rows and model.frequencies is not None:
        raise SgdglmError(
            f"{listed(across_rows)} depends on other rows than its own, and can't know that "
            "freq_weights repeat them. Use mean(x), sd(x) or scale(x), or add it as a column."
        )
    ids = tuple(survey.ids[key].merged() for key in model.groupings())
    absorbed, clusters = ids[: len(model.absorbed)], ids[len(model.absorbed) :]
    if (count := sum(map(len, absorbed))) > limits.ABSORBED_LEVELS:
        raise SgdglmError(
            f"The absorbed factors have {count:,} levels in all, past the limit of "
            f"{limits.ABSORBED_LEVELS:,}."
        )
    ordered = outcomes is not None and survey.ordered_response
    return Spec(model, variables, outcomes, across_rows, ordered, absorbed, clusters)


def _factor(name: str, found: Levels) -> Variable:
    levels, contrast = found.ordered(), found.contrast
    if contrast is None:
        return Variable((), tuple(levels))
    baseline, labels, coding = coding_of(name, contrast, levels)
    return Variable(labels, tuple(levels), baseline, coding)


def _pieces(model: Model, factors: Sequence[str]) -> dict[Term, list[_Piece]]:
    """Where each factor leaves out a level, so that the design has full rank."""
    pieces = {term: [tuple((name, True) for name in term)] for term in model.terms}
    crossed = [term for term in model.terms if not set(term).isdisjoint(factors)]
    if not crossed or (model.spans_constant and max(map(len, crossed)) == 1):
        return pieces
    for term in crossed:
        if sum(name in factors for name in term) > limits.INTERACTION_ORDER:
            raise SgdglmError(
                f"{':'.join(term)!r} crosses more factors than the limit of "
                f"{limits.INTERACTION_ORDER}."
            )
    names = dict.fromkeys(name for term in crossed for name in term)
    terms = tuple(term for term in model.terms if all(name in names for name in term))
    return pieces | _full_rank(terms, tuple(factors), model.spans_constant)


@lru_cache(maxsize=32)
def _full_rank(
    terms: tuple[Term, ...], factors: tuple[str, ...], intercept: bool
) -> dict[Term, list[_Piece]]:
    """Ask formulaic, on two rows of stand-in columns."""
    from formulaic import Formula

    names = dict.fromkeys(name for term in terms for name in term)
    stand_in = {name: f"v{k}" for k, name in enumerate(names)}
    original = {v: name for name, v in stand_in.items()}
    data = {
        v: pd.Categorical([0, 1]) if name in factors else [0.0, 1.0] for name, v in stand_in.items()
    }
    parts = ["1"] * intercept + [":".join(stand_in[name] for name in term) for term in terms]
    matrix: Any = Formula(parts).get_model_matrix(pd.DataFrame(data), output="numpy")
    return {
        term: [
            tuple((original[f.factor.expr], f.reduced) for f in s.factors)
            for s in built.scoped_terms
        ]
        for term, built in zip(terms, matrix.model_spec.structure[intercept:], strict=True)
    }


def _columns(spec: Spec) -> Iterator[DesignColumn]:
    starts = itertools.accumulate((len(v.labels) for v in spec.variables.values()), initial=0)
    first = dict(zip(spec.variables, starts, strict=False))
    factor_number = {name: k for k, name in enumerate(spec.factors)}

    def choices(name: str, reduced: bool) -> list[tuple[str, tuple[int, ...], tuple]]:
        """Each column of a variable: its name, and a numeric column or a factor's level."""
        variable = spec.variables[name]
        if variable.levels is None or (variable.coding and reduced):
            return [(label, (first[name] + k,), ()) for k, label in enumerate(variable.labels)]
        # A factor of one level keeps it, so that it is reported as aliased and doesn't vanish.
        reduced &= len(variable.levels) > 1
        return [
            (f"{name}[{'T.' * reduced}{level}]", (), ((factor_number[name], k),))
            for k, level in enumerate(variable.levels)
            if not (reduced and k == variable.baseline)
        ]

    count = int(spec.model.intercept)
    if count:
        yield DesignColumn(0, "Intercept", -1, (), ())
    for t, (term, pieces) in enumerate(_pieces(spec.model, list(spec.factors)).items()):
        for piece in pieces:
            options = [choices(*part) for part in piece]
            if count + math.prod(map(len, options)) > limits.COEFFICIENTS:
                raise SgdglmError(
                    f"{':'.join(term)!r} takes the model past the limit of "
                    f"{limits.COEFFICIENTS:,} coefficients."
                )
            for combination in itertools.product(*reversed(options)):  # the first varies fastest
                labels, numeric, levels = zip(*reversed(combination), strict=True)
                yield DesignColumn(count, ":".join(labels), t, sum(numeric, ()), sum(levels, ()))
                count += 1
