"""The linear model with instruments: what it offers, beside what least squares does."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from sgdglm._errors import SgdglmError
from sgdglm._family import Family
from sgdglm._models import limits
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.glm.model import GlmModel
from sgdglm._models.instruments.first_stage import Test
from sgdglm._models.model import JointVariances, Model, Prepared, Request
from sgdglm._records.fields import Field
from sgdglm._solvers.progress import Progress
from sgdglm._sources.source import Source
from sgdglm._sources.table import Opened

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Diagnostics(NamedTuple):
    """`first_stage` is by instrumented column. Sargan's test is on `surplus` degrees of freedom.

    `within` is the response's sum of squares that absorbed factors leave, if there are any.
    """

    first_stage: dict[str, Test]
    sargan: Test | None
    surplus: int
    within: float | None


@dataclass(frozen=True)
class InstrumentsModel(GlmModel):
    """`linear` is the model that it would be without them."""

    linear: Model
    diagnostics: Diagnostics | None = None

    def names(self, family: Family) -> tuple[str, ...]:
        return (limits.INSTRUMENTS, *self.linear.names(family))

    def prepare(self, request: Request) -> Prepared:
        if request.rows.spec.formula.absorbed:
            from sgdglm._models.instruments.absorbing import AbsorbedStages

            return AbsorbedStages.of(request)
        from sgdglm._models.instruments.plain import PlainStages

        return PlainStages.of(request)

    def describe(self, fitted: Fitted) -> Description:
        plain, found = self.linear.describe(fitted), _diagnostics(fitted)
        least = min(test.statistic for test in found.first_stage.values())
        deviance = fitted.estimate.deviance
        return replace(
            plain,
            title="Linear model by two-stage least squares",
            on_fit=[*plain.on_fit, *_lines(found)],
            shares={"Within R-squared": 1 - deviance / found.within} if found.within else {},
            optimum="the two-stage least squares estimate",
            foot={**plain.foot, "First-stage F": f"{least:,.1f}"},
        )

    def joint_variances(
        self, fitted: Fitted, rows: Opened, gradients: "csr_array"
    ) -> JointVariances:
        from sgdglm._models.instruments.absorbing import AbsorbedStages

        stages = AbsorbedStages.of(Request(rows, fitted.family, fitted.options, Progress()))
        return stages.joint_errors(fitted, rows).variances(gradients)

    def peer(self, fitted: Fitted) -> str:
        return "statsmodels has two-stage least squares only in its sandbox."

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[float], dict[str, float]]:
        figures = self.linear.scorer(fitted, source)
        return lambda deviance: figures(deviance) | {"llf": math.nan}

    def saved(self, fitted: Fitted) -> dict[str, object]:
        tests, sargan, surplus, within = _diagnostics(fitted)
        return {
            "linear": self.linear.saved(fitted),
            "first_stage": {name: list(test) for name, test in tests.items()},
            "sargan": sargan and list(sargan),
            "surplus": surplus,
            "within": within,
        }

    def restored(self, field: Field, fitted: Fitted) -> Fitted:
        tests = {name: _read_test(each) for name, each in field["first_stage"].entries().items()}
        field["first_stage"].require(tests and set(tests) <= set(fitted.names), "of coefficients")
        sargan, within = (
            field["sargan"].optional(_read_test),
            field["within"].optional(Field.number),
        )
        found = Diagnostics(tests, sargan, field["surplus"].count(), within)
        fitted = self.linear.restored(field["linear"], fitted)
        return replace(fitted, model=replace(self, diagnostics=found))


def _read_test(field: Field) -> Test:
    return Test(*field.vector(2, finite=False).tolist())


def _p(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"


def _lines(found: Diagnostics) -> Iterator[tuple[str, str]]:
    for name, (statistic, pvalue) in found.first_stage.items():
        yield "First stage", f"{name}: F = {statistic:,.2f} on the instruments, {_p(pvalue)}"
    if found.sargan is not None:
        statistic, pvalue = found.sargan
        yield "Sargan's test", f"chi2 = {statistic:,.2f} on {found.surplus:,} df, {_p(pvalue)}"


def _diagnostics(fitted: Fitted) -> Diagnostics:
    if not isinstance(fitted.model, InstrumentsModel) or fitted.model.diagnostics is None:
        raise SgdglmError("This fit has no instruments. Write them as in 'y ~ x | price ~ tax'.")
    return fitted.model.diagnostics


def first_stage(fitted: Fitted) -> pd.DataFrame:
    rows = [(name, *test) for name, test in _diagnostics(fitted).first_stage.items()]
    return pd.DataFrame(rows, columns=["term", *Test._fields])
