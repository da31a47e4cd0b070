"""From a model's terms to the columns of a design of full rank."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from sgdglm._design import limits
from sgdglm._design.formula.binding import Formula
from sgdglm._design.formula.terms import Term
from sgdglm._design.matrix.layout import DesignColumn
from sgdglm._errors import SgdglmError

# Part of a term: its variables, each with whether it leaves out a reference level.
_Piece = tuple[tuple[str, bool], ...]


class Variable(NamedTuple):
    """A number, a matrix of numbers, or a factor.

    `labels` name its numeric columns. A factor has some only under a contrast other than
    treatment, when `coding` gives their values at each level.
    """

    labels: tuple[str, ...]
    levels: tuple[Any, ...] | None = None
    baseline: int = 0
    coding: tuple[tuple[float, ...], ...] | None = None


def _pieces(formula: Formula, factors: Sequence[str]) -> dict[Term, list[_Piece]]:
    """The full-rank coding of the terms that have factors.

    It is empty where every factor simply leaves out its reference level, as main effects do beside
    an intercept.
    """
    is_numeric = set(factors).isdisjoint
    plain = formula.terms[: len(formula.terms) - len(formula.smooths)]
    crossed = [term for term in plain if not is_numeric(term)]
    if not crossed or (formula.spans_constant and max(map(len, crossed)) == 1):
        return {}
    for term in crossed:
        if sum(name in factors for name in term) > limits.INTERACTION_ORDER:
            raise SgdglmError(
                f"{':'.join(term)!r} crosses more factors than the limit of "
                f"{limits.INTERACTION_ORDER}."
            )
    names = dict.fromkeys(name for term in crossed for name in term)
    terms = tuple(term for term in plain if all(name in names for name in term))
    return _full_rank(terms, tuple(factors), formula.spans_constant)


@lru_cache(maxsize=32)
def _full_rank(
    terms: tuple[Term, ...], factors: tuple[str, ...], intercept: bool
) -> dict[Term, list[_Piece]]:
    """The coding that formulaic gives these terms, found on two rows of made-up columns."""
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


def design_columns(formula: Formula, variables: Mapping[str, Variable]) -> Iterator[DesignColumn]:
    """Every column of the design, in the formula's order."""
    factors = [name for name, variable in variables.items() if variable.levels]
    starts = itertools.accumulate((len(v.labels) for v in variables.values()), initial=0)
    first = dict(zip(variables, starts, strict=False))
    factor_number = {name: k for k, name in enumerate(factors)}

    def choices(name: str, reduced: bool) -> list[tuple[str, tuple[int, ...], tuple]]:
        """Each column of a variable: its name, and a numeric column or a factor's level."""
        variable = variables[name]
        if variable.levels is None or (variable.coding and reduced):
            return [(label, (first[name] + k,), ()) for k, label in enumerate(variable.labels)]
        # A factor of one level keeps it, so that it is reported as aliased and doesn't vanish.
        reduced &= len(variable.levels) > 1
        return [
            (f"{name}[{'T.' * reduced}{level}]", (), ((factor_number[name], k),))
            for k, level in enumerate(variable.levels)
            if not (reduced and k == variable.baseline)
        ]

    count = int(formula.intercept)
    if count:
        yield DesignColumn(0, "Intercept", -1, (), ())
    every_level = {term: [tuple((name, False) for name in term)] for term in formula.smooths}
    pieces = _pieces(formula, factors) | every_level
    for t, term in enumerate(formula.terms):
        only = variables[term[0]]
        if len(term) == len(only.labels) == 1 and not only.levels and count < limits.COEFFICIENTS:
            yield DesignColumn(count, only.labels[0], t, (first[term[0]],), ())
            count += 1
            continue
        for piece in pieces.get(term, [tuple((name, True) for name in term)]):
            options = [choices(*part) for part in piece]
            if count + math.prod(map(len, options)) > limits.COEFFICIENTS:
                raise SgdglmError(
                    f"{':'.join(term)!r} takes the model past the limit of "
                    f"{limits.COEFFICIENTS:,} coefficients."
                )
            for combination in itertools.product(*reversed(options)):  # the first varies fastest
                labels, numerics, cells = zip(*reversed(combination), strict=True)
                yield DesignColumn(count, ":".join(labels), t, sum(numerics, ()), sum(cells, ()))
                count += 1
