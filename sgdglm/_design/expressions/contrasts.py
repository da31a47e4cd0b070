"""How a factor's levels become columns. The contrasts are formulaic's, with R's arguments too."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sgdglm._design import limits
from sgdglm._design.expressions.text import spelt
from sgdglm._errors import SgdglmError

# What R lets C() call its contrasts, as in C(g, sum).
SHORT_NAMES = ("treatment", "sum", "helmert", "poly", "SAS")


@dataclass(frozen=True)
class Sized:
    """A contrast written as in R, `contr.sum(3)`, which says how many levels it is for."""

    contrast: Any
    size: int


def _formulaics() -> Any:
    from formulaic.transforms import contrasts  # slow to import, and most models have no contrast

    return contrasts


def call_contrast(kind: Any, positional: list[Any], named: dict[str, Any]) -> Any:
    """Call a `contr.…`. R's first argument is the number of levels, which formulaic lacks."""
    if "n" in named:
        positional = [named.pop("n"), *positional]
    if not positional or type(positional[0]) is not int:
        return kind(*positional, **named)
    if issubclass(kind, _formulaics().TreatmentContrasts) and len(positional) + len(named) == 1:
        return Sized(kind, positional[0])  # `_unsized` decides whether this is a size or a base
    return Sized(kind(*positional[1:], **named), positional[0])


def as_contrast(given: Any, base: Any) -> Any:
    """What `C()` was given, checked as far as it can be before the levels are known."""
    if isinstance(given, str) and given.removeprefix("contr.") in SHORT_NAMES:
        given = getattr(_formulaics().ContrastsRegistry, given.removeprefix("contr."))
    if base is not None:
        return (given or _formulaics().TreatmentContrasts)(base=base)
    if given is None or isinstance(given, Sized | _formulaics().Contrasts):
        return given
    if isinstance(given, type) and issubclass(given, _formulaics().Contrasts):
        return given()
    if not isinstance(given, dict) and np.ndim(given) != 2:
        raise SgdglmError("its contrast must be one such as contr.sum, or a matrix")
    return _formulaics().CustomContrasts(given)


def _unsized(given: Any, levels: list[Any]) -> Any:
    """The contrast as formulaic takes it. To R, `base=2` is a position and not a level."""
    contrast, by_position = given, False
    if isinstance(given, Sized):
        contrast, by_position = given.contrast, True
        if isinstance(contrast, type):  # contr.treatment(3): formulaic's reading comes first
            if given.size in levels:
                return contrast(base=given.size)
            contrast = contrast()
        if given.size != len(levels):
            raise ValueError(f"it is for {given.size} levels, but there are {len(levels)}")
    base = getattr(contrast, "base", None)
    if type(base) is int and (by_position or base not in levels) and 1 <= base <= len(levels):
        return replace(contrast, base=levels[base - 1])
    if isinstance(base, str) and base not in levels and base in (texts := list(map(spelt, levels))):
        return replace(contrast, base=levels[texts.index(base)])
    return contrast


def depends_on_order(given: Any) -> bool:
    """Whether a contrast's coefficients go by the levels' order, and don't just name levels."""
    contrast = given.contrast if isinstance(given, Sized) else given
    if contrast is None or isinstance(contrast, type):  # only contr.treatment is left as a class
        return False
    return not isinstance(contrast, _formulaics().TreatmentContrasts | _formulaics().SumContrasts)


def coding_of(name: str, given: Any, levels: list[Any]) -> tuple[int, tuple[str, ...], Any]:
    """The reference level's index, and the names and the matrix of the contrast's columns.

    Treatment contrasts are plain dummies, so they have neither names nor a matrix here.
    """
    try:
        contrast = _unsized(given, levels)
        labels = list(contrast.get_coding_column_names(levels))
        if isinstance(contrast, _formulaics().TreatmentContrasts):
            return levels.index(*(set(levels) - set(labels))), (), None
        if len(levels) > limits.BASIS_COLUMNS:
            raise ValueError(f"its levels are past the limit of {limits.BASIS_COLUMNS:,}")
        with np.errstate(all="ignore"):
            coding = contrast.get_coding_matrix(levels).to_numpy(dtype=float)
        if coding.shape != (len(levels), len(labels)) or not np.isfinite(coding).all():
            raise ValueError(f"it needs a row of finite numbers for each of {len(levels)} levels")
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise SgdglmError(f"Can't apply the contrast in {name!r}: {error}") from error
    names = (contrast.get_factor_format(levels).format(name=name, field=k) for k in labels)
    return 0, tuple(names), tuple(map(tuple, coding.tolist()))
