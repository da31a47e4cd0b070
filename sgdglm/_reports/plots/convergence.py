"""The plot of a fit's progress from pass to pass."""

from typing import Any

from sgdglm._models.fitted import Fitted
from sgdglm._reports.plots.canvas import BLUE, ORANGE, add_axes, blank


def plot_convergence(fitted: Fitted) -> Any:
    run = fitted.estimate.run
    figure = blank(9, 3.6)
    left, right = add_axes(figure, 121), add_axes(figure, 122)
    left.plot(run.trace, "o-", color=BLUE)
    left.set(ylabel="Deviance")
    left.ticklabel_format(axis="y", useOffset=False)
    distances = run.distances or [run.distance]  # some methods measure it only at the end
    last = len(run.trace) - 1
    right.plot(range(last - len(distances) + 1, last + 1), distances, "o-", color=BLUE)
    if run.certifies:
        right.axhline(fitted.options.tol, color=ORANGE, linestyle="--", label="tol")
        right.legend(frameon=False)
    right.set(ylabel="Distance to the MLE, in standard errors")
    right.set_yscale("log" if min(distances) > 0 else "linear")
    for axes in (left, right):
        axes.set(xlabel="Pass", xlim=(-0.3, last + 0.3))
        axes.locator_params(axis="x", integer=True)
    figure.suptitle(f"{run.method}: {'converged' if run.converged else 'did not converge'}")
    return figure
