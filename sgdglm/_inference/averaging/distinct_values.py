"""A first sweep over the fitted rows, for the values that columns take and the groups they form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sgdglm._design import limits
from sgdglm._design.coding.spec import Spec
from sgdglm._design.expressions.values import kind_of
from sgdglm._design.formula.binding import columns_of
from sgdglm._design.reading.level_order import merged_order
from sgdglm._design.reading.levels import encode
from sgdglm._errors import SgdglmError
from sgdglm._inference.averaging.scenarios import Scenario, read_strictly, reading
from sgdglm._inference.predicting.means import MeanFunction


def joined(first: pd.Series, second: pd.Series) -> pd.Series:
    """One column from two chunks' parts of it, each of which may have declared its own levels."""
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in (first, second)):
        levels = merged_order(first.cat.categories, second.cat.categories)
        first, second = (part.cat.set_categories(levels) for part in (first, second))
    if first.dtype != second.dtype and (first.isna().all() or second.isna().all()):
        first, second = first.astype(object), second.astype(object)
    return pd.concat([first, second], ignore_index=True)


@dataclass(frozen=True, eq=False)
class Values:
    """A column's distinct values. Past a factor's limit, only the least and the greatest."""

    distinct: pd.Series
    complete: bool = True

    @classmethod
    def of(cls, column: pd.Series, complete: bool = True) -> "Values":
        column = column.dropna()
        if complete and column.iloc[: 2 * limits.LEVELS].nunique() <= limits.LEVELS:
            column = column.drop_duplicates()
            if len(column) <= limits.LEVELS:
                return cls(column)
        if kind_of(column) not in ("number", "date") or column.empty:
            return cls(column.iloc[:1], False)
        return cls(column.iloc[[column.argmin(), column.argmax()]], False)

    def __add__(self, other: "Values") -> "Values":
        return Values.of(joined(self.distinct, other.distinct), self.complete and other.complete)

    @property
    def kind(self) -> str:
        return kind_of(self.distinct)


def factor_of(spec: Spec, column: str) -> str | None:
    """The first factor of the model that is made from that column alone."""
    nodes = spec.formula.variables
    return next((name for name in spec.factors if set(columns_of(nodes[name])) == {column}), None)


def level_codes(means: MeanFunction, factor: str, column: str, values: pd.Series) -> np.ndarray:
    """The level of that factor at each of those values of its column."""
    formula = reading(means.spec.formula, [column], offsets=False)
    formula = replace(formula, variables={factor: formula.variables[factor]})
    chunk = read_strictly(means, formula, pd.DataFrame({column: values.reset_index(drop=True)}))
    variables = {factor: means.spec.variables[factor]}
    return np.asarray(
        replace(means.spec, formula=formula, variables=variables).code(chunk).codes[0]
    )


def in_order(means: MeanFunction, name: str, distinct: pd.Series) -> pd.Series:
    """A column's distinct values in the order of its factor's levels, or else sorted."""
    factor = factor_of(means.spec, name)
    if factor is not None and len(distinct) == len(means.spec.factors[factor]):
        ranks = level_codes(means, factor, name, distinct)
    elif kind_of(distinct) in ("number", "date", "logical") or distinct.empty:
        return distinct.sort_values(ignore_index=True)
    else:
        codes, levels = encode(distinct)
        ranks = pd.Index(levels.ordered(), object).get_indexer(levels.values)[codes]
    return distinct.iloc[np.argsort(ranks, kind="stable")].reset_index(drop=True)


def variable_named(spec: Spec, name: str) -> str | None:
    """The formula's variable of that name, whatever its spaces. None for a plain column."""
    if name in spec.formula.columns():
        return None
    spelt = "".join(name.split())
    return next((known for known in spec.variables if "".join(known.split()) == spelt), None)


def values_in(rows: Scenario, name: str) -> pd.Series:
    """The rows' values of a column of the data, or of a variable of the formula."""
    spec = rows.means.spec
    if (variable := variable_named(spec, name)) is None:
        return rows.column(name)
    if variable in spec.factors:
        codes = rows.coded.codes[list(spec.factors).index(variable)]
        return pd.Series(pd.Categorical.from_codes(codes, list(spec.factors[variable])))
    node = spec.formula.variables[variable]
    if np.ndim(value := rows.scope_for([node]).variable(node)) != 1:
        raise SgdglmError(f"{name!r} has several columns. Name the column that it is made from.")
    return pd.Series(value)


@dataclass(frozen=True, eq=False)
class DistinctValues:
    """The values that some columns take, and the combinations in which some others occur."""

    values: dict[str, Values]
    combinations: pd.DataFrame

    @classmethod
    def of(cls, rows: Scenario, names: Sequence[str], over: Sequence[str]) -> "DistinctValues":
        values = {name: Values.of(values_in(rows, name)) for name in names}
        combinations = pd.DataFrame({name: values_in(rows, name) for name in over})
        return cls(values, combinations.drop_duplicates())

    def __add__(self, other: "DistinctValues") -> "DistinctValues":
        values = {name: mine + other.values[name] for name, mine in self.values.items()}
        both = {k: joined(v, other.combinations[k]) for k, v in self.combinations.items()}
        return DistinctValues(values, pd.DataFrame(both).drop_duplicates())


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns that occur, in order. A missing value comes last."""

    table: pd.DataFrame
    levels: dict[str, pd.Index]
    keys: np.ndarray  # of the table's rows; see `_keys`

    @classmethod
    def of(cls, means: MeanFunction, combinations: pd.DataFrame) -> "Groups":
        if combinations.columns.empty:
            return cls(pd.DataFrame(index=[0]), {}, np.zeros(1, dtype=int))
        levels = {
            name: pd.Index(in_order(means, name, column.dropna().drop_duplicates()).to_numpy())
            for name, column in combinations.items()
        }
        if np.prod([len(known) + 1.0 for known in levels.values()]) > np.iinfo(np.int64).max:
            raise SgdglmError("over= has too many combinations. Name fewer columns.")
        keys, firsts = np.unique(_keys(levels, combinations), return_index=True)
        return cls(combinations.iloc[firsts].reset_index(drop=True), levels, keys)

    def applied(self, rows: Scenario) -> Scenario:
        """The same rows, with the number of each one's group."""
        if not self.levels:
            return rows
        keys = _keys(self.levels, {name: values_in(rows, name) for name in self.levels})
        return replace(rows, groups=np.searchsorted(self.keys, keys), count=len(self.keys))


def _keys(levels: dict[str, pd.Index], columns: Mapping[str, pd.Series]) -> np.ndarray:
    """A number for each row that sorts as its combination of levels does."""
    keys = np.zeros(1, dtype=int)
    for name, known in levels.items():
        codes, distinct = pd.factorize(columns[name])
        ranks = np.append(known.get_indexer(np.asarray(distinct)), len(known))
        keys = keys * (len(known) + 1) + ranks[codes]
    return keys
