"""The first stage: the instrumented columns, projected on the instruments and the other terms."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from sgdglm._algebra.covariance import Dense
from sgdglm._algebra.curvature import CurvatureMatrix
from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.basis import Basis
from sgdglm._design.matrix.layout import DesignColumn, Layout
from sgdglm._errors import SgdglmError, counted, listed
from sgdglm._fitting.estimate import STUDENT, Estimate, Finding, Uncertainty

PROJECTING = "to project the instrumented columns on the instruments"
# A share of a column's length below which the rest is rounding.
NOTHING_LEFT = 1e-7
# Staiger and Stock's (1997) rule of thumb for the first-stage F.
_WEAK = 10


class Columns(NamedTuple):
    """The design's columns by their part. `instruments` are numbered after the model's own."""

    ordinary: list[DesignColumn]
    instrumented: list[DesignColumn]
    instruments: list[DesignColumn]
    spec: Spec  # of the first stage

    @classmethod
    def of(cls, spec: Spec) -> "Columns":
        first, parts, terms = spec.first_stage, spec.formula.instruments, spec.formula.terms
        assert first is not None and parts is not None
        own = [c for c in spec.columns if c.term >= 0 and terms[c.term] in parts.instrumented]
        more = [
            c for c in first.columns if c.term >= 0 and first.formula.terms[c.term] in parts.terms
        ]
        more = [c._replace(column_index=k) for k, c in enumerate(more, len(spec.columns))]
        return cls([c for c in spec.columns if c not in own], own, more, first)

    def layout(self, *parts: Sequence[DesignColumn]) -> Layout:
        return Layout.of((c for part in parts for c in part), self.spec.layout.level_counts)

    def keeping(self, column_indices: Collection[int]) -> "Columns":
        """With only those of the model's own columns."""
        ordinary, instrumented = (
            [c for c in part if c.column_index in column_indices] for part in self[:2]
        )
        if not instrumented:
            raise SgdglmError(
                f"Nothing is left to instrument: {listed(c.name for c in self.instrumented)} is "
                "constant, or any absorbed factors explain it."
            )
        return self._replace(ordinary=ordinary, instrumented=instrumented)

    def without(self, explained: Collection[int]) -> tuple["Columns", list[Finding]]:
        """Less the instruments that other columns explain. A whole term of those is an error."""
        kept = [c for c in self.instruments if c.column_index not in explained]
        if lost := {c.term for c in self.instruments} - {c.term for c in kept}:
            name = ":".join(self.spec.formula.terms[min(lost)])
            raise SgdglmError(
                f"The instrument {name!r} adds nothing: it is constant, or is explained by the "
                "ordinary terms, earlier instruments or absorbed factors. Leave it out."
            )
        if len(kept) < len(self.instrumented):
            raise SgdglmError(
                f"There are fewer instruments than instrumented columns: "
                f"{counted(len(kept), 'instrument')} for {len(self.instrumented):,} "
                f"({listed(c.name for c in self.instrumented)}). Each needs one of its own."
            )
        names = [c.name for c in self.instruments if c.column_index in explained]
        found = Finding(f"Left out of the instruments, as others explain them: {listed(names)}.")
        return self._replace(instruments=kept), [found] * bool(names)


class Test(NamedTuple):
    statistic: float
    pvalue: float


@dataclass(frozen=True, eq=False)
class FirstStage:
    """In working coordinates of W, the ordinary columns and the instruments together.

    `gram` is WᵀW. For each instrumented column, `coefficients` has a column, and `squares` the sum
    of its squared residuals. `picks` are the contrasts that give the instruments' coefficients.
    """

    columns: Columns
    gram: CurvatureMatrix
    coefficients: np.ndarray
    squares: np.ndarray
    picks: np.ndarray
    findings: list[Finding]

    def __post_init__(self) -> None:
        """The rank condition: every mix of the instrumented columns moves with an instrument."""
        shifts = self.picks.T @ self.coefficients
        root = np.linalg.cholesky(self.picks.T @ (self.gram.inverse @ self.picks))
        explained = np.linalg.solve(root, shifts)
        lengths = np.sqrt(np.square(explained).sum(axis=0) + self.squares)
        if not np.linalg.svd(explained / lengths, compute_uv=False)[-1] > NOTHING_LEFT:
            raise SgdglmError(
                f"The instruments can't identify {listed(self.names)}: given the other terms, they "
                "are uncorrelated with one of those columns, or with a combination of them."
            )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.instrumented]

    def like(self, second: Estimate, theta: np.ndarray, squares: float) -> Estimate:
        """A regression on W of the same rows as the second stage's, with the model's own errors."""
        size = len(theta)
        first = replace(
            second,
            column_indices=np.arange(size),
            basis=Basis.identity(size, size),
            theta=theta,
            information=self.gram,
            run=replace(second.run, distance=0.0),
        )
        df = max(first.df_resid, 1)
        covariance = Dense(self.gram.inverse.matrix(), squares / df)
        uncertainty = Uncertainty(covariance, "", STUDENT, df)
        return replace(first, dispersion=squares / df, uncertainty=uncertainty)

    def f_test(self, first: Estimate) -> Test:
        """Wald's test that no instrument matters. Too few clusters for so many give NaN."""
        shifts, df = self.picks.T @ first.theta, first.uncertainty.df
        covariance = self.picks.T @ (first.uncertainty.covariance @ self.picks)
        assert df is not None
        se = np.sqrt(np.abs(covariance.diagonal()))
        if not se.all():
            return Test(np.inf, 0.0)
        sizes, axes = np.linalg.eigh(covariance / se / se[:, None])
        if len(shifts) > df or sizes[0] <= NOTHING_LEFT**2:
            return Test(np.nan, np.nan)
        statistic = float(np.square(shifts / se @ axes) @ (1 / sizes)) / len(shifts)
        return Test(statistic, float(fdtrc(len(shifts), df, statistic)))

    @property
    def surplus(self) -> int:
        """How many more instruments there are than instrumented columns."""
        return len(self.columns.instruments) - len(self.columns.instrumented)

    def sargan(self, second: Estimate, moments: np.ndarray) -> Test:
        """n·R² of the residuals u on W, given Wᵀu. Absorbed effects are taken off n."""
        explained = moments @ (self.gram.inverse @ moments) / second.deviance
        statistic = float((second.nobs - second.absorbed) * explained)
        return Test(statistic, float(chdtrc(self.surplus, statistic)))


def weak_instruments(tests: dict[str, Test]) -> Iterator[Finding]:
    for name, (statistic, _) in tests.items():
        if statistic < _WEAK:
            yield Finding(
                f"Weak instruments: the first-stage F for {name!r} is {statistic:.3g}, under "
                f"{_WEAK}. The estimates may be biased towards least squares, and the intervals "
                "may cover less often than they claim."
            )
        elif np.isnan(statistic):
            yield Finding(
                f"The instruments' strength for {name!r} is unknown, since their covariance is "
                "singular. That happens with too few clusters for so many instruments."
            )
