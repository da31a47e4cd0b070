"""What a table of models says under its coefficients: rows on each fit, and notes."""

import math
from collections.abc import Sequence
from itertools import compress

from sgdglm._design.formula.binding import Formula
from sgdglm._fitting.estimate import CAVEAT, RANDOM_SCALING
from sgdglm._models.fitted import Fitted
from sgdglm._reports import numbers
from sgdglm._reports.documents import Line
from sgdglm._reports.labels import Labels
from sgdglm._reports.model_facts import given
from sgdglm._reports.notes import findings_at

_MARKS = {
    "(aliased)": "Aliased: the model's other terms determine this one.",
    "(separated)": "Separated: the data give this coefficient no finite estimate.",
}


def foot(fitteds: Sequence[Fitted], hidden: list[int], names: Labels) -> list[Line]:
    """`hidden` counts each model's coefficients that are not shown. An empty row is left out."""
    formulas = (fitted.spec.formula for fitted in fitteds if fitted.extras.in_eta)
    absorbed = dict.fromkeys(factor.name for formula in formulas for factor in formula.absorbed)
    rows = [
        (f"{names.of(name)} effects", [_absorbs(f, name) for f in fitteds]) for name in absorbed
    ]
    rows.append(("Other coefficients", [f"{count:,}" if count else "" for count in hidden]))
    facts = [_facts(fitted, names) for fitted in fitteds]
    rows += [(label, [own.get(label, "") for own in facts]) for label in _merged(facts)]
    return [Line((label,), cells) for label, cells in rows if any(cells)]


def _merged(facts: list[dict[str, str]]) -> list[str]:
    """All the models' labels. One that is new goes before the next that its model shares."""
    labels: list[str] = []
    for own in facts:
        at = len(labels)
        for label in reversed(own):
            if label in labels:
                at = labels.index(label)
            else:
                labels.insert(at, label)
    return labels


def _absorbs(fitted: Fitted, name: str) -> str:
    return "yes" if name in (factor.name for factor in fitted.spec.formula.absorbed) else "no"


def _facts(fitted: Fitted, names: Labels) -> dict[str, str]:
    estimate, own, formula = fitted.estimate, fitted.description, fitted.spec.formula
    explained = (
        1 - estimate.deviance / estimate.null_deviance if estimate.null_deviance else math.nan
    )
    return {
        "Instruments": _instruments(formula, names),
        "N": f"{estimate.nobs:,}",
        **own.foot,
        "Weights": names.of(given(formula.weights)),
        "Standard errors": _errors(fitted),
        "Strata": names.of(given(formula.strata)),
        "Clustered by": ", ".join(names.of(given(node)) for node in formula.clusters),
        own.explained: own.explained and numbers.fixed(explained, 3),
        **{label: numbers.fixed(share, 3) for label, share in own.shares.items()},
        "Deviance": numbers.total(estimate.deviance) if own.from_saturated else "",
        "Log-likelihood": numbers.total(estimate.llf),
        "AIC": numbers.total(2 * (estimate.parameters - estimate.llf)),
    }


def _instruments(formula: Formula, names: Labels) -> str:
    terms, nodes = (
        formula.instruments.terms if formula.instruments else (),
        formula.fitted_variables,
    )
    return ", ".join(":".join(names.expression(v, nodes[v]) for v in term) for term in terms)


def _errors(fitted: Fitted) -> str:
    uncertainty = fitted.estimate.uncertainty
    if not uncertainty.has_intervals:
        return "none"
    if uncertainty.sandwich:
        return uncertainty.sandwich
    if uncertainty.distribution == RANDOM_SCALING:
        return "random scaling"
    return "model-based" if fitted.estimate.run.certifies else "stochastic"


def footnotes(
    fitteds: Sequence[Fitted], titles: list[str], ratios: list[bool], marks: set[str]
) -> list[str]:
    notes = list(filter(None, {f.description.ratio_note: None for f in compress(fitteds, ratios)}))
    notes += [note for mark, note in _MARKS.items() if mark in marks]
    for fitted, title in zip(fitteds, titles, strict=True):
        if not fitted.estimate.run.converged:
            notes.append(f"{title}: the fit did not converge.")
        if fitted.estimate.on_edge:
            notes.append(
                f"{title}: the maximum is on the edge of the link's range, where Wald "
                "intervals don't hold."
            )
    caveats: dict[str, list[str]] = {}
    for fitted, title in zip(fitteds, titles, strict=True):
        for caveat in findings_at(fitted, CAVEAT):
            caveats.setdefault(caveat, []).append(title)
    return notes + [f"{', '.join(titles)}: {caveat}" for caveat, titles in caveats.items()]
