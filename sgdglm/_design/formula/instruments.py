"""The last part of `y ~ x | firm | price ~ tax`: the instrumented terms and their instruments."""

from collections.abc import Callable
from typing import NamedTuple

from sgdglm._design.formula.shrunk import with_smooths_last
from sgdglm._design.formula.syntax import Node, outer_symbols, parse
from sgdglm._design.formula.terms import Expansion, Term, split_at_bar
from sgdglm._errors import SgdglmError

_EXAMPLE = "as in 'y ~ x | price ~ tax', or with absorbed factors 'y ~ x | firm | price ~ tax'"


class Instruments(NamedTuple):
    """`instrumented` are among the formula's terms, and `terms` are not.

    `variables` are those that only the instruments need, so a prediction does without them.
    """

    instrumented: tuple[Term, ...]
    terms: tuple[Term, ...]
    variables: dict[str, Node]


def split_instruments(formula: str) -> tuple[str, str | None]:
    """The text before the last part, and that part if there is one."""
    if formula.count("~") < 2 or "|" not in formula:
        return formula, None
    symbols = outer_symbols(formula)
    tildes = [at for at, symbol in symbols if symbol == "~"]
    bars = [at for at, symbol in symbols if symbol == "|"]
    if len(tildes) < 2 or not bars:
        return formula, None
    if len(tildes) > 2 or not tildes[0] < bars[-1] < tildes[1]:
        raise SgdglmError(f"Instruments come last, after a bar, {_EXAMPLE}.")
    return formula[: bars[-1]].rstrip(), formula[bars[-1] + 1 :].strip()


def sides(text: str) -> tuple[Node, Node]:
    """Of the last part: what is instrumented, and by what."""
    left, right = parse(text)
    if left is None or split_at_bar(right)[1] is not None:
        raise SgdglmError(f"Name what is instrumented before the second ~, {_EXAMPLE}.")
    return left, right


def instrumented_terms(text: str, bound: Callable[[Node], Expansion]) -> list[Expansion]:
    """The terms on each side of the last part. `bound` binds a side to the data's columns."""
    if any(node.text == "." for side in sides(text) for node in side.walk()):
        raise SgdglmError(f"A dot can't stand among instruments, as it does in {text!r}.")
    found = [bound(side) for side in sides(text)]
    for side, what in zip(found, ("instrumented terms", "instruments"), strict=True):
        if side.offsets or not side.intercept or not side.terms:
            raise SgdglmError(
                f"The {what} in {text!r} must be one term or more, with no offset, 0 or -1."
            )
        if side.random or with_smooths_last(side)[1]:
            raise SgdglmError(f"The {what} in {text!r} can't be random effects or smooths.")
    return found


def with_instruments(
    main: Expansion, instrumented: Expansion, instruments: Expansion
) -> tuple[Expansion, Instruments]:
    """The model's terms with the instrumented ones first, as fixest has them."""
    roles = {"an ordinary term": main, "instrumented": instrumented, "an instrument": instruments}
    seen: dict[frozenset[str], str] = {}
    for role, side in roles.items():
        for term in side.terms:
            if (first := seen.setdefault(frozenset(term), role)) != role:
                raise SgdglmError(
                    f"{':'.join(term)!r} is both {first} and {role}. Write it once: the ordinary "
                    "terms are instruments already."
                )
    terms, known = (
        sorted(instrumented.terms + main.terms, key=len),
        main.variables | instrumented.variables,
    )
    variables = {name: known[name] for term in terms for name in term}
    own = {name: node for name, node in instruments.variables.items() if name not in variables}
    return (
        Expansion(terms, variables, main.intercept, main.offsets, main.random),
        Instruments(tuple(instrumented.terms), tuple(instruments.terms), own),
    )
