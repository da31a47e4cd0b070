"""`sgdglm FORMULA DATA` and `sgdglm add MODEL DATA`."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from sgdglm import families
from sgdglm._cli import printing
from sgdglm._cli.arguments import data, or_auto, read_options
from sgdglm._cli.output import check_not_input
from sgdglm._errors import SgdglmError
from sgdglm._family import make_family
from sgdglm._inference.distributions import check_alpha
from sgdglm._results import call, storage
from sgdglm._results.atomic import replacing
from sgdglm._results.fit import Fit

# Flags that are `sgdglm()`'s arguments as they stand.
_PASSED_ON = "formula link zero firth reml weights freq_weights offset subset method learning_rate"
_PASSED_ON += " passes batch_size replace start cov_type cluster tol seed"
_PASSED_ON += " penalty l1_ratio strength folds unpenalized"
_PASSED_ON += " ties"
_PASSED_ON += " sampling_weights strata time lags"


def run(given: Namespace) -> None:
    options = {name: getattr(given, name) for name in _PASSED_ON.split()} | {
        "family": _family(given),
        "read_options": read_options(given),
        "standardize": not given.no_standardize,
        "progress": or_auto(given.progress),
    }
    # The namespace is empty, since no names of ours are the formula's to see.
    _fit_and_print(given, lambda rows: Fit(*call.run(options | {"data": rows}, {})))


def add(given: Namespace) -> None:
    old = Fit(storage.load(given.model, {})[0], None)
    options = {"read_options": read_options(given), "progress": or_auto(given.progress)}
    _fit_and_print(given, lambda rows: old.add_rows(rows, **options))  # type: ignore[arg-type]


def _fit_and_print(given: Namespace, fit_to: Callable[[Any], Fit]) -> None:
    check_alpha(given.alpha)
    rows = data(given)
    if given.save is not None:
        check_not_input(given.save, rows)
    # Entered first, so that a place that can't be written is found before a long fit.
    with nullcontext() if given.save is None else replacing(given.save) as temporary:
        fit = fit_to(rows)
        report = printing.as_json(fit, given) if given.json else printing.as_text(fit, given)
        if temporary is not None:
            temporary.write_text(storage.as_text(fit._fitted, fit._compared), encoding="ascii")
    print(report)


def _family(given: Namespace) -> Any:
    if given.theta is None and given.power is None:
        return given.family
    name = make_family(given.family).name
    if given.power is not None and name != "tweedie":
        raise SgdglmError("--power is for --family tweedie.")
    if given.theta is not None and name != "negative_binomial":
        raise SgdglmError("--theta is for --family negative_binomial.")
    is_tweedie = name == "tweedie"
    return families.tweedie(given.power) if is_tweedie else families.negative_binomial(given.theta)
