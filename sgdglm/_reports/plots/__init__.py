"""Pictures of a fit, drawn with matplotlib. Each kind has a file."""

from collections.abc import Callable
from typing import Any

from sgdglm._errors import SgdglmError, choose, listed, require, warn
from sgdglm._fitting.checks import flag
from sgdglm._inference.comparison import Mle
from sgdglm._inference.distributions import check_alpha
from sgdglm._inference.handle import Handle
from sgdglm._inference.predicting.scoring import observed_and_predicted
from sgdglm._models import limits
from sgdglm._models.fitted import Fitted
from sgdglm._reports.labels import Labels
from sgdglm._reports.plots.calibration import plot_calibration
from sgdglm._reports.plots.coefficients import plot_coefficients
from sgdglm._reports.plots.convergence import plot_convergence
from sgdglm._reports.plots.effect import plot_effect
from sgdglm._reports.plots.path import plot_path
from sgdglm._reports.plots.residuals import plot_residuals
from sgdglm._reports.plots.shrunk import plot_shrunk
from sgdglm._reports.plots.survival import plot_survival

# The options that each kind of plot takes.
_OPTIONS = {
    "coefficients": ("keep", "drop", "exponentiate", "alpha", "compare", "labels"),
    "convergence": (),
    "path": (),
    "residuals": (),
    "effect": ("at", "over", "alpha", "contrast", "labels"),
    "calibration": ("alpha",),
    "survival": ("at", "over", "alpha", "labels"),
    "smooths": ("alpha",),
    "random": ("alpha",),
}


def plot(
    fitted: Fitted,
    kind: str,
    rows: Callable[[], Handle],
    mle: Callable[[], Mle | str | None],
    *,
    keep: Any = None,
    drop: Any = None,
    exponentiate: bool = False,
    at: Any = None,
    over: Any = None,
    alpha: float = 0.05,
    held_out: Any = None,
    contrast: str | None = None,
    compare: bool | str = "auto",
    labels: Any = None,
) -> Any:
    """A matplotlib Figure. `rows` and `mle` are called only by the kinds that need them.

    `held_out` is the data on which to judge calibration, if that is not the fitted rows.
    """
    kind, exponentiate = choose("kind", kind, _OPTIONS), flag("exponentiate", exponentiate)
    check_alpha(alpha)
    given = {"keep": keep, "drop": drop, "at": at, "over": over}
    given |= {"exponentiate": exponentiate or None, "alpha": None if alpha == 0.05 else alpha}
    given |= {"contrast": contrast, "labels": labels}
    given["compare"] = None if isinstance(compare, str) and compare == "auto" else compare
    for name, value in given.items():
        if value is not None and name not in _OPTIONS[kind]:
            kinds = listed(other for other, options in _OPTIONS.items() if name in options)
            raise SgdglmError(f"The {kind!r} plot takes no {name}=. That is for {kinds}.")
    if kind == "convergence":
        fitted.require(limits.CONVERGENCE_PLOT)
    require("matplotlib.pyplot", "plot")  # before any long work
    if kind == "path":
        return plot_path(fitted)
    if kind == "convergence":
        return plot_convergence(fitted)
    if kind in ("smooths", "random"):
        return plot_shrunk(fitted, kind, alpha)
    if kind == "residuals":
        return plot_residuals(fitted, rows())
    if kind == "effect":
        return plot_effect(fitted, rows(), at, over, alpha, contrast, labels)
    if kind == "survival":
        return plot_survival(fitted, rows(), at, over, alpha, labels)
    if kind == "calibration":
        return plot_calibration(fitted, observed_and_predicted(fitted, rows, held_out), alpha)
    names = None if labels is None else Labels.checked(labels, [fitted])
    beside = mle()
    if compare is True and isinstance(beside, Mle) and beside.failure:
        warn(beside.failure)
    compared = beside if isinstance(beside, Mle) else None
    return plot_coefficients(fitted, compared, keep, drop, exponentiate, alpha, names)
