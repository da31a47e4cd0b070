"""The arguments of a lasso or ridge penalty, once checked."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from sgdglm._errors import SgdglmError, choose

_L1_RATIOS = {"lasso": 1.0, "ridge": 0.0, "elastic_net": 0.5}
LEAST, ONE_SE = "cv", "cv-1se"
MOST_FOLDS, MOST_STRENGTHS = 1000, 10_000
DEFAULTS = {"penalty": None, "l1_ratio": None, "strength": LEAST, "folds": 10, "unpenalized": None}


@dataclass(frozen=True)
class Shrinkage:
    """A tuple of strengths runs from the largest. `folds` is None if labels give the folds."""

    kind: str
    l1_ratio: float
    strength: str | float | tuple[float, ...]
    folds: int | None
    unpenalized: tuple[str, ...]

    @property
    def is_validated(self) -> bool:
        """Whether cross-validation chooses the strength."""
        return not isinstance(self.strength, float)

    def arguments(self) -> dict[str, Any]:
        """Those that give it, but for any labels of folds."""
        return {
            "penalty": self.kind,
            "l1_ratio": self.l1_ratio if self.kind == "elastic_net" else None,
            "strength": list(self.strength) if isinstance(self.strength, tuple) else self.strength,
            "folds": self.folds,
            "unpenalized": list(self.unpenalized) or None,
        }


def _is_within(value: Any, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= most


def _is_default(name: str, value: Any) -> bool:
    return value is None or (isinstance(value, str | Integral) and value == DEFAULTS[name])


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1


def _strength(value: Any) -> str | float | tuple[float, ...]:
    if isinstance(value, str):
        return choose("strength", value.replace("_", "-"), [LEAST, ONE_SE])
    values = list(value) if _is_list(value) else [value]
    if not 0 < len(values) <= MOST_STRENGTHS:
        raise SgdglmError(
            f"strength may list 1 to {MOST_STRENGTHS:,} numbers; got {len(values):,}."
        )
    for each in values:
        if not _is_within(each, sys.float_info.max):
            raise SgdglmError(
                'strength must be "cv", "cv-1se", a finite number that is not negative, or a list '
                f"of such numbers; got {each!r}."
            )
    return tuple(sorted(set(map(float, values)), reverse=True)) if _is_list(value) else float(value)


def _l1_ratio(kind: str, value: Any) -> float:
    if value is None:
        return _L1_RATIOS[kind]
    if not _is_within(value, 1):
        raise SgdglmError(f"l1_ratio must be a number from 0 to 1; got {value!r}.")
    if kind != "elastic_net" and value != _L1_RATIOS[kind]:
        raise SgdglmError(
            f'penalty="{kind}" has an l1_ratio of {_L1_RATIOS[kind]:g}. For another, use '
            'penalty="elastic_net".'
        )
    return float(value)


def _folds(value: Any) -> int | None:
    if isinstance(value, str) or _is_list(value) or hasattr(value, "to_numpy"):
        return None
    if not isinstance(value, Integral) or not 2 <= int(value) <= MOST_FOLDS:
        raise SgdglmError(
            f"folds must be a whole number from 2 to {MOST_FOLDS:,}, or a column or array of "
            f"labels; got {value!r}."
        )
    return int(value)


def _terms(value: Any) -> tuple[str, ...]:
    terms = [] if value is None else list(value) if _is_list(value) else [value]
    if not all(isinstance(term, str) for term in terms):
        raise SgdglmError(f"unpenalized must be a list of the formula's terms; got {value!r}.")
    return tuple(map(str, terms))


def check_shrinkage(arguments: Mapping[str, Any], clustered: bool) -> Shrinkage | None:
    """From the arguments that `DEFAULTS` names."""
    if arguments["penalty"] is None:
        for name in DEFAULTS:
            if not _is_default(name, arguments[name]):
                raise SgdglmError(f'{name}= is for a penalty, so it needs one, as penalty="lasso".')
        return None
    kind = choose("penalty", arguments["penalty"], _L1_RATIOS)
    found = Shrinkage(
        kind,
        _l1_ratio(kind, arguments["l1_ratio"]),
        _strength(arguments["strength"]),
        _folds(arguments["folds"]),
        _terms(arguments["unpenalized"]),
    )
    if not found.is_validated and (clustered or found.folds != DEFAULTS["folds"]):
        name = "cluster" if clustered else "folds"
        raise SgdglmError(
            f"With one strength there is no cross-validation, so {name}= can't apply. To "
            "cross-validate that strength, put it in a list."
        )
    if clustered and found.folds is None:
        raise SgdglmError(
            "With a penalty, cluster= only keeps each cluster in one fold, and these folds are "
            "given. Leave out cluster=, or make folds= a count."
        )
    return found
