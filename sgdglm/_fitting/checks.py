"""The user's solver arguments, checked once against what the method and model can honour."""

import sys
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from sgdglm._design.formula.binding import Formula
from sgdglm._errors import SgdglmError, choose
from sgdglm._family import Family
from sgdglm._fitting.methods import METHODS
from sgdglm._fitting.options import COV_TYPES, DEFAULT_METHOD, DEFAULT_TOL, EFRON, TIES, Options
from sgdglm._fitting.shrinkage import Shrinkage
from sgdglm._rates.selectors import SELECTORS


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value.casefold() == "auto"


def _count(name: str, value: Any, least: int = 1) -> int | None:
    if _is_auto(value):
        return None
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise SgdglmError(
            f'{name} must be a whole number of {least} or more, or "auto"; got {value!r}.'
        )
    return int(value)


def _positive(name: str, value: Any) -> float:
    is_number: bool = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not 0 < value <= sys.float_info.max:
        raise SgdglmError(f'{name} must be a positive number, or "auto"; got {value!r}.')
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SgdglmError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def _dimensions(name: str, value: Any) -> int:
    try:
        return np.ndim(value)
    except ValueError:
        raise SgdglmError(f"{name} has parts of unequal length: {value!r}.") from None


def _rate(value: Any) -> tuple[Any, str | None]:
    """The rate, and its kind."""
    if _is_auto(value):
        return None, None
    if isinstance(value, str):
        return choose("learning_rate", value.replace("_", "-"), SELECTORS), "selector"
    if _dimensions("learning_rate", value) == 0:
        return _positive("learning_rate", value), "number"
    if np.ndim(value) != 2 or np.asarray(value).dtype.kind not in "fiu":
        raise SgdglmError("learning_rate must be a number, a square matrix of numbers, or a name.")
    return value, "matrix"


def check_options(
    *,
    method: Any,
    learning_rate: Any,
    passes: Any,
    batch_size: Any,
    replace: Any,
    standardize: Any,
    start: Any,
    cov_type: Any,
    clustered: bool,
    survey: bool = False,
    lags: Any = "auto",
    tol: Any,
    seed: Any,
    firth: Any = False,
    ties: Any = EFRON,
    reml: Any = True,
    penalty: Shrinkage | None = None,
) -> Options:
    rate, kind = _rate(learning_rate)
    _dimensions("start", start)
    method = choose("method", method, ["auto", *METHODS])
    if method == "auto":
        matrix = kind == "matrix" or (kind == "selector" and rate == "min-variance-matrix")
        method = DEFAULT_METHOD if kind is None else "explicit" if matrix else "implicit"
    if not isinstance(seed, Integral) or isinstance(seed, bool) or seed < 0:
        raise SgdglmError(f"seed must be a whole number of 0 or more; got {seed!r}.")
    options = Options(
        method=method,
        learning_rate=rate,
        passes=_count("passes", passes),
        batch_size=_count("batch_size", batch_size),
        replace=flag("replace", replace),
        standardize=flag("standardize", standardize),
        start=start,
        cov_type=choose("cov_type", cov_type, COV_TYPES),
        clustered=clustered and penalty is None,  # a penalty's clusters are for its folds
        penalty=penalty,
        survey=survey,
        lags=_count("lags", lags, least=0),
        tol=DEFAULT_TOL if _is_auto(tol) else _positive("tol", tol),
        seed=int(seed),
        firth=flag("firth", firth),
        ties=choose("ties", ties, TIES),
        reml=flag("reml", reml),
    )

    converges, rates = METHODS[method].certifies, METHODS[method].rates
    if kind is not None and kind not in rates:
        takes = "takes a number as its learning_rate" if rates else "learns its own learning_rate"
        raise SgdglmError(f'method="{method}" {takes}. For a {kind}, use method="implicit".')
    if options.replace and not METHODS[method].by_row:
        raise SgdglmError(
            f'method="{method}" uses each row once a pass, so replace=True can\'t apply.'
        )
    if not converges and not _is_auto(tol):
        raise SgdglmError(
            f'method="{method}" makes a fixed number of passes, so tol can\'t apply. '
            'Set passes=, or use method="natural".'
        )
    if not converges and options.is_robust:
        raise SgdglmError(
            f'Robust and clustered errors need a fit that reaches the MLE, which method="{method}" '
            'does not. Use method="natural".'
        )
    if clustered and options.cov_type in ("HC2", "HC3", "HAC"):
        raise SgdglmError(f'cluster= works with cov_type="HC0" or "HC1", not "{options.cov_type}".')
    return options


def check_design(columns: Mapping[str, Any], options: Options) -> None:
    """Refuse a survey or HAC errors that lack a part, or have one that can't apply.

    `columns` has the column that each by-row argument names, or None.
    """
    is_serial = options.cov_type == "HAC"
    if columns["strata"] is not None and not options.survey:
        raise SgdglmError(
            "strata= is part of a survey's design, so it needs sampling_weights=. If every row was "
            "as likely to be sampled, give a column of ones."
        )
    for other in ("weights", "freq_weights"):
        if options.survey and columns[other] is not None:
            raise SgdglmError(f"Give sampling_weights= or {other}=, but not both.")
    if options.survey and options.cov_type != Options.cov_type:
        raise SgdglmError(
            "With sampling_weights=, the errors come from the survey's design, so "
            f'cov_type="{options.cov_type}" can\'t apply.'
        )
    if options.survey and len(columns["cluster"] or ()) > 1:
        raise SgdglmError(
            "With sampling_weights=, cluster= takes one column: the units of the first stage."
        )
    if is_serial and columns["time"] is None:
        raise SgdglmError('cov_type="HAC" needs time=, the column that puts the rows in order.')
    if not is_serial and (columns["time"] is not None or options.lags is not None):
        raise SgdglmError('time= and lags= are for cov_type="HAC".')


def check_family(formula: Formula, family: Family, options: Options) -> None:
    """Refuse the arguments that are only for other families."""
    if formula.zero is not None and not family.has_zero_part:
        raise SgdglmError(
            f"zero= gives the terms of a zero part, which the {family.name} family doesn't have. "
            'Use a family such as "zero_inflated_poisson" or "hurdle_poisson".'
        )
    if not (options.reml or formula.random or formula.smooths):
        raise SgdglmError("reml=False is for a formula with random effects or smooths.")
    if formula.instruments is not None and not family.is_linear:
        raise SgdglmError(
            f"Instruments are for the linear model, not {family}: two stages don't give a "
            'consistent estimate of any other. Use family="gaussian" with its identity link.'
        )
    if options.firth:
        _check_firth(family)
    _check_survival(formula, family, options)


def _check_survival(formula: Formula, family: Family, options: Options) -> None:
    is_cox, is_matched = family.name == "cox", family.name == "conditional_logit"
    if is_cox and not formula.is_survival:
        raise SgdglmError(
            "Cox's model needs the response Surv(time, event) or Surv(start, stop, event); got "
            f"{formula.response.text!r}. A function of your own named Surv hides that one."
        )
    only_for_cox = {
        formula.response.text: formula.is_survival,
        "".join(formula.stratified_by[:1]): formula.stratified_by and not is_matched,
        f'ties="{options.ties}"': options.ties != EFRON,
    }
    for what, is_given in only_for_cox.items():
        if is_given and not is_cox:
            raise SgdglmError(f'{what} is for family="cox", not the {family.name} family.')
    if is_matched and len(formula.absorbed) != 1:
        raise SgdglmError(
            "Conditional logit needs one factor after a bar, whose levels are the matched sets, as "
            "in 'case ~ x | set'. For a set at each pair of levels, write a^b."
        )


def _check_firth(family: Family) -> None:
    if family.name not in ("binomial", "poisson"):
        raise SgdglmError(
            f"firth=True is for the binomial and Poisson families, not {family.name}."
        )
    if not family.is_canonical:
        link = "logit" if family.is_binomial else "log"
        raise SgdglmError(
            f"firth=True needs the {link} link. Under the {family.link} link, no penalized "
            "likelihood gives Firth's correction."
        )
