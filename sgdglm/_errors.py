"""The errors and warnings that the package raises, and the wording that messages share."""

import difflib
import importlib
import inspect
import os
import re
import warnings
from collections.abc import Iterable
from types import FrameType, ModuleType

_PACKAGE = os.path.dirname(__file__) + os.sep

# Names that users know from other packages, with our nearest route to each. A key lists several
# names, in small letters. An entry is read only for a name that isn't among the caller's choices.
_ROUTES = {
    "function": {
        "lag lead shift diff l f d cumsum cumprod cummin cummax rank sort rev ave": (
            "It depends on the other rows, so add it to the data as a column, as with pandas' "
            "groupby() and shift()."
        ),
        "s pspline": "For a curve, use a regression spline such as ns(x, 4).",
        "te ti t2": "For a surface, cross two regression splines, as in ns(x, 4) * ns(z, 4).",
        "rcs nsk cs lo": "ns(x, 4) is a restricted cubic spline, with 5 knots.",
        "lsp": "bs(x, knots=c(1, 2), degree=1) is a linear spline.",
        "pol polym": "poly(x, 2) is a polynomial in one column. Cross two for a surface.",
        "surv": "For a rate of events, fit family='poisson' with offset(log(time)).",
        "strata": "For an effect at each level, absorb it after a bar, as in 'y ~ x | g'.",
        "cluster": "For clustered errors, give cluster= beside the formula.",
        "i interaction": "Write factor(g) for a factor, and a:b to cross two terms.",
        "logit": "qlogis(p) is the logit.",
        "expit invlogit": "plogis(x) is the inverse of the logit.",
        "logb": "Write log(x, base).",
        "is.nan is.null": "is.na(x) is true of any missing value.",
        "if_else case_when": "Write ifelse(test, yes, no).",
        "contr.sdif": "contr.diff gives successive differences.",
    },
    "family": {
        "normal linear ols": "The linear model is family='gaussian'.",
        "logistic logit probit bernoulli": "For two outcomes, use family='binomial' and its link=.",
        "nb negbin nbinom nbinom2 negativebinomial": "It is named 'negative_binomial' here.",
        "nbinom1 genpois generalized_poisson compois": (
            "For a variance in proportion to the mean, use family='quasipoisson'."
        ),
        "quasi": "For a variance that is a power of the mean, use families.tweedie(power).",
        "beta betar": "For a proportion, use family='quasibinomial'.",
        "betabinomial beta_binomial": "For overdispersed trials, use family='quasibinomial'.",
        "lognormal log_normal": "Fit log(y) with the gaussian family, or y with the gamma.",
        "exponential weibull": "The nearest is family='gamma', which allows no censoring.",
        "cox coxph": "For a rate of events, fit family='poisson' with offset(log(time)).",
        "clogit conditional_logit": "Absorbing the sets, as in 'y ~ x | set', is biased if small.",
        "zip zinb": "Use 'zero_inflated_poisson' or 'zero_inflated_negative_binomial'.",
        "zero_inflated_binomial zero_inflated_gamma hurdle_gamma": (
            "Only counts have a zero part. For amounts with exact zeros, use family='tweedie'."
        ),
        "truncated_poisson truncated_negative_binomial": (
            "The count part of a hurdle model is truncated at zero."
        ),
    },
    "link": {
        "loglog log_log": "Fit the opposite outcome with link='cloglog', and change the signs.",
        "logc": "Fit the opposite outcome with link='log'.",
        "cauchit cauchy": "Of those here, 'logit' has the heaviest tails.",
        "power": "The powers here are 'identity', 'sqrt', 'inverse' and 'inverse_squared'.",
    },
    "cov_type": {
        "hc4 hc4m hc5": "The nearest correction for leverage is 'HC3', which is another estimator.",
        "cr0 cr1 cr1s crv1 cluster clustered": (
            "Give cluster=. With cov_type='HC1' beside it, that is Stata's estimator."
        ),
        "cr2 cr3 crv3 jackknife": "cluster= gives clustered errors, not corrected for leverage.",
        "nw newey-west dk driscoll-kraay hac-panel hac-groupsum": (
            "Use cov_type='HAC' with time=. In a panel, that is Driscoll and Kraay's estimator."
        ),
        "robust hetero sandwich hc": "Choose one of the sandwiches 'HC0' to 'HC3'.",
        "nonrobust iid const": "The model's own covariance is the default, so leave cov_type out.",
        "bootstrap boot": "For errors that don't rely on the model's variance, use 'HC3'.",
    },
    "method": {
        "irls newton bfgs lbfgs l-bfgs glm.fit ml mle": "The default method reaches the same MLE.",
        "sgd": "Plain SGD is 'explicit', and its stable form is 'implicit'.",
        "asgd ai-sgd": "Averaged SGD is 'averaged'.",
        "adam rmsprop adadelta momentum nesterov": "The nearest, by another rule, is 'adagrad'.",
        "sag saga": "The nearest, by another rule, is 'svrg'.",
        "bootstrap boot score": "Intervals are by method='wald' or method='profile'.",
    },
    "contrast": {
        "odds_ratio or lnor log_odds_ratio": (
            "table(fit, exponentiate=True) gives a logistic model's conditional odds ratios."
        ),
        "risk_ratio rr relative_risk": "A ratio of means or of risks is named 'ratio' here.",
        "log_ratio lnratio": "Take the log of what contrast='ratio' gives.",
        "pairwise revpairwise": "'difference' compares each value in at= with the first.",
    },
    "type": {
        "probs prob probability": "type='response' gives the probabilities.",
        "terms partial": "model_matrix() gives the columns, to multiply by params.",
        "studentized": "The nearest is 'standardized', whose dispersion leaves no row out.",
    },
    "option": {
        "var_weights": "They are named weights= here.",
        "pweights probs": "A survey's weights are sampling_weights=.",
        "psu ids": "A survey's clusters are cluster=, beside sampling_weights=.",
        "fpc": "A survey's errors take its clusters to be drawn with replacement.",
        "maxlags": "They are named lags= here.",
        "vcov cov_kwds": "Choose the errors with cov_type= and cluster=.",
    },
}


class SgdglmError(ValueError):
    """The base of every error that sgdglm raises."""


class SgdglmWarning(UserWarning):
    """The base of every warning that sgdglm gives."""


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside this package, and its `stacklevel` for our caller's warning."""
    frame, depth = inspect.currentframe(), 0
    assert frame is not None
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Warn, pointing at the user's own line."""
    warnings.warn(message, SgdglmWarning, stacklevel=caller()[1])


def listed(items: Iterable[object], most: int | None = 8) -> str:
    """Quoted items for a message, with a count of those past `most`."""
    names = [repr(item) for item in items]
    if most is None or len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows', '3 passes'."""
    plural = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{plural}"


def unknown(what: str, name: object, known: Iterable[object]) -> SgdglmError:
    """The error for a name that isn't among `known`, with what the user may have meant.

    For the user's own names, such as columns, that is the most similar one. Among statistics, a
    similar name is often another statistic, so only a slip of the fingers is corrected.
    """
    choices, typed = {str(choice).casefold(): choice for choice in known}, str(name).casefold()
    for names, route in _ROUTES.get(what, {}).items():
        if typed in names.split():
            return SgdglmError(f"There is no {what} {name!r}. {route}")
    likely = [c for c in choices if what not in _ROUTES or _is_misspelling(typed, c)]
    if nearest := difflib.get_close_matches(typed, likely, n=1):
        return SgdglmError(f"Unknown {what} {name!r}. Did you mean {choices[nearest[0]]!r}?")
    return SgdglmError(f"Unknown {what} {name!r}. The choices are {listed(choices.values(), 12)}.")


def _is_misspelling(typed: str, name: str) -> bool:
    """Whether they differ only in punctuation, by two swapped letters, or by one letter.

    One letter makes another name if it is the first, or a digit, or if the names are short:
    compare dnorm and pnorm, HC4 and HC3, or mad and max.
    """
    typed, name = (re.sub(r"[\W_]", "", text) for text in (typed, name))
    start = _shared_start(typed, name)
    end = _shared_start(typed[start:][::-1], name[start:][::-1])
    wrong, right = (text[start : len(text) - end] for text in (typed, name))
    if len(wrong) <= 2 and wrong == right[::-1]:
        return True
    one_letter = max(len(wrong), len(right)) == 1 and (wrong + right).isalpha()
    return one_letter and start > 0 and max(len(typed), len(name)) > 3


def _shared_start(first: str, second: str) -> int:
    differing = (k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def choose(what: str, name: object, known: Iterable[str]) -> str:
    """The member of `known` that `name` spells, in any letter case."""
    choices = {choice.casefold(): choice for choice in known}
    if isinstance(name, str) and name.casefold() in choices:
        return choices[name.casefold()]
    raise unknown(what, name, choices.values())


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SgdglmError(
            f'This needs {module.split(".")[0]}. Install it with: pip install "sgdglm[{extra}]"'
        ) from error
