"""What each model can't do, and why. The errors and docs/limits.md both come from this table."""

from collections.abc import Collection, Iterable

from sgdglm._design.formula.binding import Formula
from sgdglm._errors import SgdglmError
from sgdglm._fitting.findings import REFIT
from sgdglm._fitting.options import DEFAULT_METHOD, Options

# What can be asked for.
ABSORBED = "absorbed factors"
OTHER_METHOD = f'a method other than "{DEFAULT_METHOD}"'
LEVERAGED = 'cov_type="HC2" or "HC3"'
UNSTANDARDIZED = "standardize=False"
OFFSET = "an offset"
NO_INTERCEPT = "a formula without an intercept"
ADD_ROWS = "add_rows()"

# The names that models go by.
ABSORBING = "a model with absorbed factors"
FIRTH = "firth=True"
JOINT = "a multinomial, ordinal or two-part model"
MULTINOMIAL = "a multinomial model"
ORDINAL = "an ordinal model"

_USE_DEFAULT = f'It needs method="{DEFAULT_METHOD}", so leave out method= and learning_rate=.'
_ROW_BY_ROW = f"the other methods step on a plain GLM's rows. {_USE_DEFAULT}"
_AS_TERMS = "they need a plain GLM's loss. Write them as terms before the |."

LIMITS: dict[str, dict[str, str]] = {
    ABSORBING: {
        OTHER_METHOD: f"a level has too few rows for it to settle its effect. {_USE_DEFAULT}",
        LEVERAGED: 'each row\'s leverage is unknown. Use cov_type="HC1" or cluster=.',
        ADD_ROWS: f"absorbed factors need all the rows. {REFIT} Or write them before the |.",
    },
    FIRTH: {
        ABSORBED: _AS_TERMS,
        OTHER_METHOD: _ROW_BY_ROW,
        ADD_ROWS: f"Firth's penalty is not a sum over rows. {REFIT}",
    },
    JOINT: {
        ABSORBED: f"{_AS_TERMS} For a zero part, use zero=.",
        OTHER_METHOD: _ROW_BY_ROW,
        LEVERAGED: 'they need leverages, which only a GLM has. Use cov_type="HC1".',
        UNSTANDARDIZED: "it works on standardized columns.",
    },
    MULTINOMIAL: {
        OFFSET: "each outcome has a linear predictor, and one offset for all of them would cancel."
    },
    ORDINAL: {
        NO_INTERCEPT: "its thresholds take the intercept's place. Leave out the 0 or the -1."
    },
}


def asked_for(formula: Formula, options: Options) -> list[str]:
    """What a call to fit asks for, of the things that some model can't do."""
    asks = {
        ABSORBED: formula.absorbed,
        OTHER_METHOD: options.method != DEFAULT_METHOD,
        LEVERAGED: options.cov_type in ("HC2", "HC3"),
        UNSTANDARDIZED: not options.standardize,
        OFFSET: formula.offsets,
        NO_INTERCEPT: not formula.intercept,
    }
    return [what for what, is_asked in asks.items() if is_asked]


def refuse(names: Iterable[str], asked: Collection[str]) -> None:
    """Raise if the model of those names can't do one of the things asked."""
    for name in names:
        for what in asked:
            if reason := LIMITS.get(name, {}).get(what):
                raise SgdglmError(f"With {name}, you can't use {what}: {reason}")
