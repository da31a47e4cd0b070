"""The plot of adjusted survival curves."""

from typing import Any

from sgdglm._errors import SgdglmError, listed
from sgdglm._inference.averaging.margins import margins
from sgdglm._inference.handle import Handle
from sgdglm._models.fitted import Fitted
from sgdglm._reports.labels import Labels
from sgdglm._reports.plots.canvas import add_axes, blank, literal, name_axes
from sgdglm._reports.plots.effect import STYLES, groups_of


def plot_survival(
    fitted: Fitted, handle: Handle, at: Any, over: Any, alpha: float, labels: Any
) -> Any:
    """A curve of steps, with its band, for each setting of `at` and each group of `over`."""
    times = fitted.model.curves(fitted, None, 'plot("survival")').times
    found = margins(fitted, lambda: handle, at=at, over=over, alpha=alpha, times=times)
    *curves, along = found.columns[: found.columns.get_loc("estimate")]
    if len(found) > len(STYLES) * len(times):
        raise SgdglmError(
            f"{listed(curves)} would make {len(found) // len(times):,} curves, and at most "
            f"{len(STYLES)} can be told apart. Choose some, as in at={{{curves[0]!r}: [...]}}."
        )
    names = Labels.checked(labels, [fitted], {key: found[key].unique() for key in (*curves, along)})
    figure = blank(7, 4.5)
    axes, handles = add_axes(figure), {}
    for (label, rows), (colour, dashes) in zip(
        groups_of(found, curves, names), STYLES, strict=False
    ):
        band = rows[along], rows["lower"], rows["upper"]
        axes.fill_between(*band, step="post", color=colour, alpha=0.2, lw=0)
        handles[label] = axes.step(band[0], rows["estimate"], dashes, where="post", color=colour)[0]
    axes.set(xlim=(0, None), ylim=(0, 1.02))
    name_axes(
        figure, literal(names.of(along)), f"Adjusted survival, with {100 * (1 - alpha):g}% interval"
    )
    if curves:
        title = literal(", ".join(map(names.of, curves)))
        figure.legend(
            handles.values(), handles, title=title, loc="outside right upper", frameon=False
        )
    return figure
