"""What the exponential of a coefficient is called."""

from sgdglm._fitting.fitted import Fitted

_COUNTS = ("poisson", "quasipoisson", "negative_binomial")


def ratio_name(fitted: Fitted) -> str:
    """The link decides, apart from the log link, whose ratio is named for what the mean is."""
    family = fitted.estimate.family
    if family.link == "log":
        if family.is_binomial or fitted.spec.outcomes is not None:
            return "Risk ratio"
        return "Rate ratio" if family.name in _COUNTS else "Mean ratio"
    if family.link == "cloglog" and family.is_binomial:
        return "Hazard ratio"
    return family.link_function.ratio
