"""Variances, random effects and smooths as the tables that users see."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from sgdglm._algebra.covariance import variances
from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.expressions.smooths import Smooth
from sgdglm._design.matrix.basis import picking
from sgdglm._errors import SgdglmError
from sgdglm._models.fitted import Fitted
from sgdglm._models.mixed.effects import RandomEffects, Shrunk, random_of
from sgdglm._models.mixed.structure import by_level, curves_of, parts_of

_CURVE_POINTS = 200


def _in_order(random: RandomEffects) -> list[int]:
    """The factors' numbers, in the formula's order."""
    return sorted(range(len(random.factors)), key=lambda k: random.factors[k].line)


def variance_lines(fitted: Fitted) -> list[dict[str, Any]]:
    random, dispersion, lines = random_of(fitted.extras), fitted.estimate.dispersion, []
    for k in _in_order(random):
        factor, matrix = random.factors[k], random.columns.maps[k]
        covariance, names = dispersion * matrix @ random.covariances[k] @ matrix.T, factor.columns
        sd = np.sqrt(np.maximum(covariance.diagonal(), 0))
        with np.errstate(all="ignore"):
            correlation = np.clip(covariance / np.outer(sd, sd), -1, 1)
        for _, columns in parts_of(factor):
            for j in range(columns.start, columns.stop):
                earlier = {f"corr({names[i]})": correlation[j, i] for i in range(columns.start, j)}
                lines.append({"group": factor.name, "term": names[j], "sd": sd[j], **earlier})
    lines += [{"group": "Residual", "term": "", "sd": dispersion**0.5}] * fitted.family.is_linear
    return lines


def variance_components(fitted: Fitted) -> pd.DataFrame:
    return pd.DataFrame(variance_lines(fitted))


def _by_factor(fitted: Fitted, values: Sequence[np.ndarray]) -> dict[str, pd.DataFrame]:
    random, found = random_of(fitted.extras), {}
    for k in _in_order(random):
        factor = random.factors[k]
        names = [part.text for part in factor.terms[0].factor.parts]
        index = fitted.spec.absorbed[factor.line].index(names)
        found[factor.name] = pd.DataFrame(values[k], index, factor.columns)
    return found


def random_effects(fitted: Fitted) -> dict[str, pd.DataFrame]:
    random = random_of(fitted.extras)
    parts = zip(by_level(random.factors, random.values), random.columns.maps, strict=True)
    return _by_factor(fitted, [part[:, :, 0] @ matrix.T for part, matrix in parts])


def effects_with_errors(fitted: Fitted) -> dict[str, pd.DataFrame]:
    estimate, random = fitted.estimate, random_of(fitted.extras)
    errors = random.errors(estimate.uncertainty.covariance.matrix(), estimate.dispersion)
    both = zip(random_effects(fitted).items(), _by_factor(fitted, errors).values(), strict=True)
    return {
        f"{term} by {name}": pd.DataFrame({"estimate": table[term], "se": se[term]})
        for (name, table), se in both
        for term in table
    }


def smooths(fitted: Fitted) -> pd.DataFrame:
    if not isinstance(fitted.extras, Shrunk) or not fitted.extras.smooths:
        raise SgdglmError("The fit has no smooths. They are terms such as s(x).")
    return pd.DataFrame(fitted.extras.smooths)


def curves(fitted: Fitted) -> dict[str, pd.DataFrame]:
    """Each smooth from its first knot to its last. One with a number as by= is for a by= of 1."""
    estimate, formula, found = fitted.estimate, fitted.spec.formula, {}
    indices = estimate.spread(np.arange(estimate.rank), len(fitted.spec.names), -1)
    for curve in curves_of(fitted.spec):
        node, own = formula.variables[curve.variable], indices[[*curve.free, *curve.penalized]]
        state, smooth = formula.learnt[node.text], Scope(formula, pd.DataFrame()).transform(node)
        x = np.linspace(state["knots"][0], state["knots"][-1], _CURVE_POINTS)
        columns = cast(Smooth, smooth.learn).columns(x, state)[:, own >= 0]
        contrasts = picking(estimate.basis, own[own >= 0]) @ columns.T
        se = np.sqrt(variances(estimate.uncertainty.covariance, contrasts))
        index = pd.Index(x, name=next(part.text for part in node.args if part.kind != "keyword"))
        found[curve.name] = pd.DataFrame({"estimate": estimate.theta @ contrasts, "se": se}, index)
    return found
