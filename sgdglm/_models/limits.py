"""What each model can't do, and why. The errors and docs/limits.md both come from this table."""

from collections.abc import Collection, Iterable

from sgdglm._design.formula.binding import Formula
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Estimate
from sgdglm._fitting.findings import REFIT
from sgdglm._fitting.options import DEFAULT_METHOD, Options

# What can be asked for.
ABSORBED = "absorbed factors"
SHRUNK = "random effects or smooths"
CLUSTERS = "cluster="
OTHER_METHOD = f'a method other than "{DEFAULT_METHOD}"'
LEVERAGED = 'cov_type="HC2" or "HC3"'
UNSTANDARDIZED = "standardize=False"
SURVEY = "sampling_weights="
SERIAL = 'cov_type="HAC"'
OFFSET = "an offset"
NO_INTERCEPT = "a formula without an intercept"
ADD_ROWS = "add_rows()"
LIKELIHOOD_RATIO = "drop1(), anova() or profile intervals"
NESTED = "anova() of several fits"
INTERVAL = "interval= in predict()"
PREDICTION_INTERVAL = 'interval="prediction"'
PREDICTION_WEIGHTS = "weights= in predict()"
HAT = "leverage(), cooks_distance() or standardized residuals"
RESIDUALS = {kind: f"{kind} residuals" for kind in ("deviance", "pearson", "working", "quantile")}
RESIDUAL_PLOT = 'plot("residuals")'
RESPONSE_RESIDUALS = "response residuals"
CALIBRATION_PLOT = 'plot("calibration")'
PRIOR_WEIGHTS = "weights="
SCORE = "score()"
MEAN_MARGINS = 'marginal_effects(), plot("effect"), or margins() without times='
ROBUST = "cov_type="
SCHEDULE = "passes=, batch_size= or start="
OTHER_FAMILY = "a family that is not a GLM's, multinomial or ordinal"
LEARNING_RATE = "fit.learning_rate"
CONVERGENCE_PLOT = 'plot("convergence")'

# The names that models go by. A fit also goes by SURVEY or SERIAL, if it asked for one.
PENALIZED = "penalty="
SHRINKING = "a model with random effects or smooths"
ABSORBING = "a model with absorbed factors"
FIRTH = "firth=True"
INSTRUMENTS = "instruments"
JOINT = "a multinomial, ordinal or two-part model"
MULTINOMIAL = "a multinomial model"
ORDINAL = "an ordinal model"
CATEGORICAL = "a multinomial or ordinal model"
CONDITIONAL = "Cox's model or conditional logit"
COX = "Cox's model"
CONDITIONAL_LOGIT = "conditional logit"
QUASI = "a quasi family"
ADDED_TO = "a fit that rows were added to, unless it is linear"

_USE_DEFAULT = f'It needs method="{DEFAULT_METHOD}", so leave out method= and learning_rate=.'
_ROW_BY_ROW = f"the other methods step on a plain GLM's rows. {_USE_DEFAULT}"
_AS_TERMS = "they need a plain GLM's loss. Write them as terms before the |."
_BEFORE_THE_BAR = "To have them, move the factor before the bar."
_OTHER_RESIDUALS = 'Use "deviance" or "response".'
_NO_MEAN = "it compares rows with one another, and gives none a mean."
_NO_DISTRIBUTION = "it gives a mean and a variance but no distribution."
_BIASED = "the estimates are biased on purpose, and have no standard errors."
_NOT_INDEPENDENT = (
    "a sandwich would ignore the shrinkage. To allow for a grouping, give it a random effect."
)

LIMITS: dict[str, dict[str, str]] = {
    ABSORBING: {
        OTHER_METHOD: f"a level has too few rows for it to settle its effect. {_USE_DEFAULT}",
        LEVERAGED: 'each row\'s leverage is unknown. Use cov_type="HC1" or cluster=.',
        ADD_ROWS: f"absorbed factors need all the rows. {REFIT} Or write them before the |.",
        HAT: f"they need the absorbed effects' share of the hat matrix. {_BEFORE_THE_BAR}",
    },
    FIRTH: {
        ABSORBED: _AS_TERMS,
        OTHER_METHOD: _ROW_BY_ROW,
        SURVEY: "its penalty comes from a likelihood, which a survey doesn't have.",
        ADD_ROWS: f"Firth's penalty is not a sum over rows. {REFIT}",
        NESTED: (
            "each fit has its own penalty. Use drop1() or anova() on the larger fit alone, which "
            "keep its penalty throughout."
        ),
    },
    JOINT: {
        ABSORBED: f"{_AS_TERMS} For a zero part, use zero=.",
        OTHER_METHOD: _ROW_BY_ROW,
        LEVERAGED: 'they need leverages, which only a GLM has. Use cov_type="HC1".',
        UNSTANDARDIZED: "it works on standardized columns.",
        HAT: (
            "they need the hat matrix of a GLM, but it has more than one linear predictor. Use "
            'residuals("deviance").'
        ),
        RESIDUALS["working"]: f"it has more than one linear predictor. {_OTHER_RESIDUALS}",
        PREDICTION_WEIGHTS: "a weight does not change a row's distribution.",
    },
    CATEGORICAL: {
        RESIDUALS["pearson"]: f"categories have no mean or variance. {_OTHER_RESIDUALS}",
        PREDICTION_INTERVAL: (
            "a new response is one of the outcomes, with the predicted probabilities. Use "
            'interval="confidence".'
        ),
    },
    MULTINOMIAL: {
        RESIDUALS["quantile"]: f"its categories are in no order. {_OTHER_RESIDUALS}",
        RESIDUAL_PLOT: 'unordered outcomes have no residual to plot. Use plot("calibration").',
        OFFSET: "each outcome has a linear predictor, and one offset for all of them would cancel.",
    },
    ORDINAL: {
        NO_INTERCEPT: "its thresholds take the intercept's place. Leave out the 0 or the -1."
    },
    SHRINKING: {
        ABSORBED: "they are fitted in different ways. Make those factors random, as (1 | g).",
        FIRTH: "a fit has one kind of penalty. To tame a separated factor, write it as (1 | g).",
        OTHER_METHOD: f"the variances need the information. {_USE_DEFAULT}",
        UNSTANDARDIZED: "it works on standardized columns.",
        ROBUST: _NOT_INDEPENDENT,
        CLUSTERS: _NOT_INDEPENDENT,
        ADD_ROWS: f"the variances depend on all the rows. {REFIT}",
        HAT: "they need the hat matrix of a fit without a penalty.",
    },
    PENALIZED: {
        SHRUNK: "they have penalties of their own, whose strengths are estimated.",
        SURVEY: "a penalized estimate has no errors. Give them as weights=.",
        INSTRUMENTS: "the errors of two stages need an unpenalized estimate.",
        ABSORBED: _AS_TERMS,
        FIRTH: "a fit has one penalty, and this one also keeps the estimates finite.",
        OTHER_FAMILY: "its loss is not one whose folds can share a read of the rows.",
        OTHER_METHOD: f"only the default has a proximal step. {_USE_DEFAULT}",
        SCHEDULE: "each strength starts from the last, and steps until it is within tol.",
        UNSTANDARDIZED: "the penalty is on standardized columns.",
        ROBUST: _BIASED,
        INTERVAL: _BIASED,
        LIKELIHOOD_RATIO: f"{_BIASED} Compare fits by their held-out deviance.",
        NESTED: f"{_BIASED} Compare fits by their held-out deviance.",
        HAT: "they need the hat matrix of a fit without a penalty.",
        ADD_ROWS: f"the strength and the columns' scales depend on all the rows. {REFIT}",
        LEARNING_RATE: "it changes along the path, and is not kept.",
        CONVERGENCE_PLOT: 'its steps follow a path, and not passes. Use plot("path").',
    },
    CONDITIONAL: {
        PENALIZED: "its folds need a loss that is a sum over rows.",
        SHRUNK: "their variances need a GLM's likelihood. Use cluster=, strata(g) or ns(x, 4).",
        OTHER_METHOD: _ROW_BY_ROW,
        LEVERAGED: 'they need leverages, which only a GLM has. Use cov_type="HC1".',
        UNSTANDARDIZED: "it works on standardized columns.",
        ADD_ROWS: f"new rows change the sets in which the old ones are compared. {REFIT}",
        PREDICTION_INTERVAL: f'{_NO_MEAN} Use interval="confidence".',
        **dict.fromkeys(
            [HAT, RESIDUALS["pearson"], RESIDUALS["working"], RESIDUALS["quantile"]], _NO_MEAN
        ),
        **dict.fromkeys([RESPONSE_RESIDUALS, RESIDUAL_PLOT, CALIBRATION_PLOT], _NO_MEAN),
    },
    COX: {
        ABSORBED: "for a baseline hazard in each level, write strata(g) among the terms.",
        MEAN_MARGINS: f'{_NO_MEAN} Use margins(times=) or plot("survival").',
    },
    CONDITIONAL_LOGIT: {
        PRIOR_WEIGHTS: "the exact likelihood has none. For repeated rows, use freq_weights=.",
        SURVEY: "the exact likelihood has no weights.",
        MEAN_MARGINS: f"{_NO_MEAN} For odds ratios, use contrast().",
        **dict.fromkeys([RESIDUALS["deviance"], SCORE], "only a whole set has a likelihood."),
    },
    QUASI: {
        RESIDUALS["quantile"]: f"{_NO_DISTRIBUTION} {_OTHER_RESIDUALS}",
        PREDICTION_INTERVAL: (
            f'{_NO_DISTRIBUTION} Use interval="confidence", or family="negative_binomial" or '
            '"binomial".'
        ),
    },
    INSTRUMENTS: {
        SHRUNK: "both stages are by least squares. Absorb the factor, or use ns(x, 4).",
        OTHER_METHOD: _ROW_BY_ROW,
        UNSTANDARDIZED: "both stages work on standardized columns.",
        ADD_ROWS: f"new rows change the first stage of the old ones. {REFIT}",
        LIKELIHOOD_RATIO: "two stages maximize no likelihood. Test terms with wald_test().",
        HAT: "a row acts through both stages, and no one leverage measures that.",
        PREDICTION_INTERVAL: (
            'a new row\'s error is correlated with its columns. Use interval="confidence".'
        ),
    },
    SURVEY: {
        SHRUNK: "their variances need a likelihood. Use cluster= and ns(x, 4).",
        LIKELIHOOD_RATIO: "a weighted sample has no likelihood. Test terms with wald_test().",
        ADD_ROWS: f"its errors need all of each stratum's rows. {REFIT}",
        PREDICTION_INTERVAL: f'{_NO_DISTRIBUTION} Use interval="confidence".',
        RESIDUALS["quantile"]: f"{_NO_DISTRIBUTION} {_OTHER_RESIDUALS}",
    },
    SERIAL: {ADD_ROWS: f"its errors need the scores at every time. {REFIT}"},
    ADDED_TO: {LIKELIHOOD_RATIO: f"they need the exact deviance, and it is approximate. {REFIT}"},
}


def asked_for(formula: Formula, options: Options) -> list[str]:
    """What a call to fit asks for, of the things that some model can't do."""
    asks = {
        ABSORBED: formula.absorbed and not formula.stratified_by,
        PRIOR_WEIGHTS: formula.weights and not options.survey,
        SHRUNK: formula.random or formula.smooths,
        CLUSTERS: options.clustered,
        OTHER_METHOD: options.method != DEFAULT_METHOD,
        LEVERAGED: options.cov_type in ("HC2", "HC3"),
        UNSTANDARDIZED: not options.standardize,
        OFFSET: formula.offsets,
        NO_INTERCEPT: not formula.intercept,
        FIRTH: options.firth,
        PENALIZED: options.penalty,
        INSTRUMENTS: formula.instruments,
        ROBUST: options.cov_type != "learning-rate",
        SCHEDULE: options.passes or options.batch_size or options.start is not None,
    }
    return [what for what, is_asked in asks.items() if is_asked] + names_of_design(options)


def names_of_design(options: Options) -> list[str]:
    return [SURVEY] * options.survey + [SERIAL] * (options.cov_type == "HAC")


def names_of_estimate(estimate: Estimate) -> list[str]:
    """The names that a finished fit goes by, whatever its model."""
    return [ADDED_TO] * (estimate.in_parts and not estimate.family.is_linear)


def refusal(names: Iterable[str], asked: Collection[str]) -> str | None:
    """Why the model of those names can't do one of the things asked, if it can't."""
    for name in names:
        for what in asked:
            if reason := LIMITS.get(name, {}).get(what):
                return f"With {name}, you can't use {what}: {reason}"
    return None


def refuse(names: Iterable[str], asked: Collection[str]) -> None:
    if message := refusal(names, asked):
        raise SgdglmError(message)
