"""The command's flags and its help."""

import argparse
from typing import Any, NoReturn

from sgdglm import __version__
from sgdglm._errors import SgdglmError
from sgdglm._sources.inputs import data_argument

_READ_OPTIONS = ("sep", "decimal", "encoding", "skip", "na")
_DATA = "CSV or Parquet files, a folder of them, a glob in quotes, or - for standard input"

_FIT_EPILOG = """\
examples:
  sgdglm "y ~ x + city" trips.csv --family poisson
  sgdglm "late ~ ns(hour, df=4)" "trips/*.parquet" --family binomial --save late.json
  sgdglm predict late.json new.csv -o predictions.csv --keep id
  sgdglm add late.json july.csv --save late.json

For the flags of predict and add, run: sgdglm predict --help, or sgdglm add --help
A formula is code, and so are --subset and a saved fit: use only those that you trust."""

_ADD_EPILOG = """\
example:
  sgdglm add late.json july.csv --save late.json

The file that --save names is replaced whole, or after an error is left as it was.
A saved fit holds a formula, which is code: use only one that you trust."""

_PREDICT_EPILOG = """\
example:
  sgdglm predict late.json new.csv -o predictions.csv --keep id --interval confidence

A saved fit holds a formula, which is code: use only one that you trust."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, operands: str, description: str, epilog: str) -> None:
        super().__init__(
            prog,
            f"{prog} {operands} [options]",
            description,
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"sgdglm: error: {message}. See {self.prog} --help.\n")


def _number_or_word(text: str) -> Any:
    """The library checks it, and knows which words are allowed."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def _strengths(text: str) -> Any:
    values = [_number_or_word(word) for word in text.split(",") if word]
    return values if "," in text else _number_or_word(text)


def for_fitting() -> argparse.ArgumentParser:
    about = "Fit a generalized linear model by stochastic gradient descent, and print its summary."
    parser = _Parser("sgdglm", "FORMULA DATA", about, _FIT_EPILOG)
    add = parser.add_argument
    add("formula", metavar="FORMULA", help='the model, as in R: "y ~ x + factor(g) | absorbed"')
    add("data", nargs="+", metavar="DATA", help=_DATA)
    add("--version", action="version", version=f"sgdglm {__version__}")

    add = parser.add_argument_group("model").add_argument
    add(
        "--family",
        default="gaussian",
        help="gaussian (default), binomial, poisson, gamma, inverse_gaussian, quasibinomial, "
        "quasipoisson, negative_binomial, tweedie, multinomial, ordinal, zero_inflated_poisson, "
        "zero_inflated_negative_binomial, hurdle_poisson, hurdle_negative_binomial, cox or "
        "conditional_logit",
    )
    add("--link", help="identity, log, logit, probit, cloglog, inverse, inverse_squared or sqrt")
    add("--theta", type=float, help="the negative binomial's shape (default: estimated)")
    add("--power", type=float, help="the Tweedie's variance power (default: estimated)")
    add("--zero", metavar="TERMS", help='the terms of the zero part, such as "~ a + b"')
    add("--no-reml", dest="reml", action="store_false", help="estimate variances by ML, not REML")
    add("--firth", action="store_true", help="Firth's penalty, a remedy for separation")
    add("--ties", default="efron", help="for Cox's model: efron (default) or breslow")
    add("--weights", metavar="COLUMN", help="prior weights")
    add("--freq-weights", metavar="COLUMN", help="how many times each row occurred")
    add("--sampling-weights", metavar="COLUMN", help="a survey's weights")
    add("--strata", metavar="COLUMN", help="a survey's strata; its clusters are --cluster")
    add("--offset", metavar="COLUMN", help="a known part of the linear predictor")
    add("--subset", metavar="QUERY", help='the rows to use, such as "year >= 2020"')
    add("--cov-type", default="learning-rate", metavar="TYPE", help="errors: HC0 to HC3, or HAC")
    add("--time", metavar="COLUMN", help="each row's time, for HAC errors")
    add("--lags", default="auto", type=_number_or_word, metavar="N", help="for HAC errors")
    add(
        "--cluster",
        action="append",
        metavar="COLUMN",
        help="cluster the standard errors by this column, or by two: --cluster a b",
    )

    add = parser.add_argument_group("penalty").add_argument
    add("--penalty", metavar="KIND", help="lasso, ridge or elastic_net")
    add("--l1-ratio", type=float, metavar="R", help="the lasso's share of the net (default: 0.5)")
    add(
        "--strength",
        type=_strengths,
        default="cv",
        metavar="S",
        help="cv (default), cv-1se, a number, or several to choose from, as in 0.1,0.01",
    )
    add("--folds", type=_number_or_word, default=10, help="a count (default: 10) or a column")
    add("--unpenalized", action="append", metavar="TERM", help="a free term; may be repeated")

    add = parser.add_argument_group("optimizer (nothing here needs setting)").add_argument
    auto: dict[str, Any] = {"default": "auto", "type": _number_or_word}
    add("--method", default="auto", help="natural, implicit, explicit, averaged, adagrad or svrg")
    add(
        "--learning-rate",
        metavar="RATE",
        help="a number, inverse-power, trace-regression, min-variance or min-variance-matrix",
        **auto,
    )
    add("--passes", metavar="N", help="passes over the data", **auto)
    add("--batch-size", metavar="N", help="rows to a step", **auto)
    add("--tol", help="stop this many standard errors from the MLE (default: 0.01)", **auto)
    add("--start", type=float, nargs="+", metavar="X", help="a start for each coefficient")
    add("--replace", action="store_true", help="draw rows with replacement")
    add("--no-standardize", action="store_true", help="the rate is on the raw columns")
    add("--seed", type=int, default=0, help="of the rows' random order (default: 0)")

    add = _add_output(parser)
    add(
        "--compare",
        action=argparse.BooleanOptionalAction,
        help="show statsmodels' MLE beside the fit (default: in the summary, if it is quick)",
    )
    _add_shared(parser, add)
    return parser


def parse_fitting(words: list[str]) -> argparse.Namespace:
    """The data may follow `--cluster a`, so a word there is a second column only if it is spare."""
    parser = for_fitting()
    given, spare = parser.parse_known_args(words)
    seconds = [words[k + 2] for k, word in enumerate(words[:-2]) if word == "--cluster"]
    if "--exposure" in spare:
        parser.error("for an exposure, put its log in the formula, as in offset(log(years))")
    if spare and (spare != seconds or spare[0].startswith("-")):
        parser.error(f"unrecognized arguments: {' '.join(spare)}")
    given.cluster = given.cluster and given.cluster + spare
    return given


def for_adding() -> argparse.ArgumentParser:
    about = "Add rows to a fit that --save wrote, without the old rows, and print its summary."
    parser = _Parser("sgdglm add", "MODEL DATA", about, _ADD_EPILOG)
    parser.add_argument("model", metavar="MODEL", help="a saved fit")
    parser.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    parser.set_defaults(compare=False)
    _add_shared(parser, _add_output(parser))
    return parser


def _add_output(parser: argparse.ArgumentParser) -> Any:
    """The flags for what is done with a fit. Gives the function that adds more to their group."""
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON in place of the summary")
    add("--save", metavar="FILE", help="save the fit, for sgdglm predict and sgdglm add")
    add("--exponentiate", action="store_true", help="show odds ratios or rate ratios")
    add("--keep", action="append", metavar="TERM", help="show only this term; may be repeated")
    add("--drop", action="append", metavar="TERM", help="don't show this term; may be repeated")
    return add


def for_predicting() -> argparse.ArgumentParser:
    about = "Write a prediction for each row of the data, from a fit that --save wrote."
    parser = _Parser("sgdglm predict", "MODEL DATA -o FILE", about, _PREDICT_EPILOG)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a saved fit")
    add("data", nargs="+", metavar="DATA", help=_DATA)
    add("-o", "--output", required=True, metavar="FILE", help="a .csv or .parquet file")
    add(
        "--keep",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns to copy from the data, such as an ID",
    )
    add(
        "--type",
        default="response",
        help="response (default) for the mean; link, class, zero or survival",
    )
    add("--times", type=float, nargs="+", metavar="T", help="the times for --type survival")
    add("--unseen", default="error", help="for a new level, error (default), or nan to go on")
    add("--no-random", dest="random", action="store_false", help="leave out the random effects")
    add("--interval", metavar="KIND", help="confidence or prediction; adds se, lower and upper")
    add(
        "--fitted-data",
        nargs="+",
        metavar="DATA",
        help="the rows that were fitted, which --interval needs beside absorbed factors",
    )
    add("--offset", metavar="COLUMN", help="in place of the fit's --offset")
    add(
        "--weights",
        type=_number_or_word,
        metavar="COLUMN",
        help="prior weights or trials for a prediction interval; a column or a number",
    )
    _add_shared(parser, add)
    return parser


def _add_shared(parser: argparse.ArgumentParser, add: Any) -> None:
    add("--alpha", type=float, default=0.05, help="one minus the intervals' level (default: 0.05)")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show progress on stderr (default: in a terminal, if the work is slow)",
    )
    add = parser.add_argument_group("reading CSV").add_argument
    add("--sep", metavar="CHAR", help=r"the separator, such as ';' or '\t' (default: found)")
    add("--decimal", metavar="CHAR", help="the decimal mark, '.' or ',' (default: found)")
    add("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--skip", type=int, metavar="N", help="lines above the header (default: found)")
    add("--na", action="append", metavar="WORD", help="a word that means missing; may be repeated")


def read_options(given: argparse.Namespace) -> dict[str, Any] | None:
    values = {name: getattr(given, name) for name in _READ_OPTIONS}
    return {name: value for name, value in values.items() if value is not None} or None


def data(given: argparse.Namespace) -> Any:
    """The data that the operands name. Standard input is copied to a temporary file."""
    if len(given.data) == 1:
        return data_argument(given.data[0])
    if "-" in given.data:
        raise SgdglmError("'-' is standard input, which can't be given beside other data.")
    return list(given.data)


def or_auto(switch: bool | None) -> bool | str:
    return "auto" if switch is None else switch
