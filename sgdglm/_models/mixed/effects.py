"""What a fit with random effects or smooths keeps, and what other layers ask of it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sgdglm._algebra.covariance import Covariance
from sgdglm._design.matrix.coded import CodedRows
from sgdglm._errors import SgdglmError
from sgdglm._fitting.estimate import Estimate
from sgdglm._models.extras import Extras, source_with
from sgdglm._models.fitted import Fitted
from sgdglm._models.mixed.curvature import EffectsCurvature
from sgdglm._models.mixed.pairs import Pattern
from sgdglm._models.mixed.rows import Columns, distinct, keys_of, with_slots
from sgdglm._models.mixed.schur import Probes, can_factor
from sgdglm._models.mixed.structure import Factor, by_level
from sgdglm._objectives.predictors import Linear
from sgdglm._sources.source import Source

# Where the curvature is too large to factor, this many probes give the effects' errors.
_PROBES = 128


class SmoothTest(NamedTuple):
    term: str
    edf: float
    statistic: float
    pvalue: float


class Satterthwaite(NamedTuple):
    """How uncertain the covariance of θ is.

    `slopes` are its derivatives along independent standard errors of the variances.
    """

    slopes: np.ndarray

    def df(self, contrasts: np.ndarray, covariance: Covariance) -> np.ndarray:
        own = np.einsum("ji,ji->i", contrasts, covariance @ contrasts)
        moves = np.einsum("kji,ji->ki", self.slopes @ contrasts, contrasts)
        with np.errstate(invalid="ignore"):
            return np.asarray(2 * own**2 / (moves**2).sum(axis=0))


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The effects b of standardized columns, with what their errors are worked out from.

    `covariances` are each factor's Γ and `roots` its Λ. `blocks` are those of ZᵀWZ. `following` is
    how b's mode follows θ.
    """

    columns: Columns
    values: np.ndarray
    covariances: list[np.ndarray]
    roots: list[np.ndarray]
    pattern: Pattern
    blocks: list[np.ndarray]
    following: np.ndarray

    def __getstate__(self) -> dict[str, Any]:
        """Without the factorization, which is large and can be made again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.columns.factors

    @cached_property
    def _curvature(self) -> EffectsCurvature:
        probes = None if can_factor(self.pattern) else Probes(0, _PROBES, lambda: None)
        return EffectsCurvature(self.pattern, self.blocks, self.roots, probes)

    def offset(self, coded: CodedRows) -> np.ndarray:
        """Zb, on the rows that are used."""
        found, rows = np.zeros(coded.size), coded.used()
        piece = self.columns.piece(coded, rows, np.empty((len(rows), 0)))
        found[rows] = piece.times(self.factors, self.values)
        return found

    def variances(self, linear: Linear, covariance: np.ndarray, dispersion: float) -> np.ndarray:
        """Of each row's η. A level that the fit never saw adds its factor's whole variance."""
        block, factors = linear.block, self.factors
        piece = self.columns.piece(block.coded, block.rows, block.matrix().T.copy())
        moves = piece.times(factors, np.vstack([self.following, np.eye(len(covariance))]))
        pattern = Pattern.of(factors, keys := list(map(distinct, keys_of(piece))))
        blocks = pattern.scaled(self._curvature.inverse_at(pattern), self.roots)
        own = np.maximum(with_slots(keys, piece).forms(factors, blocks), 0)
        for factor, matrix, prior in zip(factors, self.columns.maps, self.covariances, strict=True):
            assert block.coded.absorbed is not None
            unseen = block.coded.absorbed[factor.line, block.rows] < 0
            z = factor.values(block.coded, block.rows[unseen]) @ matrix
            own[unseen] += np.einsum("ij,ij->i", z @ prior, z)
        return np.asarray(np.einsum("ij,ij->i", moves @ covariance, moves) + dispersion * own)

    def errors(self, covariance: np.ndarray, dispersion: float) -> list[np.ndarray]:
        """For each factor, the standard errors of the effects that the user sees."""
        blocks, found = self.pattern.scaled(self._curvature.inverse(), self.roots), []
        following = by_level(self.factors, self.following)
        for matrix, own, moves in zip(self.columns.maps, blocks, following, strict=False):
            both = dispersion * own + moves @ covariance @ moves.swapaxes(1, 2)
            found.append(np.sqrt(np.maximum((matrix @ both @ matrix.T).diagonal(0, 1, 2), 0)))
        return found


@dataclass(frozen=True, eq=False)
class Shrunk(Extras):
    """`random` is None without random effects, or for predictions that leave them out."""

    random: RandomEffects | None
    smooths: list[SmoothTest]
    satterthwaite: Satterthwaite | None
    dispersion: float
    reml: bool
    llf_error: float  # where probes estimated `llf`
    probes: int

    in_eta = True

    @property
    def variables(self) -> frozenset[str]:
        random = (
            term for factor in (self.random.factors if self.random else ()) for term in factor.terms
        )
        return frozenset(name for each in random for term in each.terms for name in term)

    def added(self, coded: CodedRows) -> CodedRows:
        if self.random is None or coded.absorbed is None:
            return coded
        offset = self.random.offset(coded)
        return replace(coded, offset=offset if coded.offset is None else offset + coded.offset)

    def added_to_all(self, source: Source) -> Source:
        return source if self.random is None else source_with(source, self)

    def variances(self, linear: Linear, slopes: np.ndarray, covariance: Covariance) -> np.ndarray:
        if self.random is None:
            return super().variances(linear, slopes, covariance)
        return slopes[:, 0] ** 2 * self.random.variances(
            linear, covariance.matrix(), self.dispersion
        )


@dataclass(frozen=True, eq=False)
class ShrunkEstimate(Estimate):
    """Shrunk effects cost the residuals their effective df, and the likelihood their variances."""

    edf: float = 0.0
    counted: int = 0  # the unpenalized coefficients and the variances' parameters

    @classmethod
    def of(cls, estimate: Estimate, edf: float, counted: int) -> "ShrunkEstimate":
        same = {field.name: getattr(estimate, field.name) for field in fields(Estimate)}
        return cls(**same, edf=edf, counted=counted)

    @property
    def df_resid(self) -> int:
        return max(round(self.nobs - self.edf), 0)

    @property
    def parameters(self) -> int:
        return self.counted + super().parameters - self.rank


def shrunk_of(extras: Extras) -> Shrunk:
    assert isinstance(extras, Shrunk)
    return extras


def random_of(extras: Extras) -> RandomEffects:
    if not isinstance(extras, Shrunk) or extras.random is None:
        raise SgdglmError("The fit has no random effects. They are terms such as (1 | g).")
    return extras.random


def without_random(fitted: Fitted) -> Fitted:
    """For predictions, which then need neither the random factors' columns nor their slopes'."""
    random_of(fitted.extras)
    spec, formula = fitted.spec, fitted.spec.formula
    # The slopes' variables come last, so the others keep their numbers.
    used = dict.fromkeys(name for term in formula.terms for name in term)
    formula = replace(formula, random=(), variables={k: formula.variables[k] for k in used})
    spec = replace(
        spec, formula=formula, variables={k: spec.variables[k] for k in used}, absorbed=()
    )
    return replace(fitted, spec=spec, extras=replace(shrunk_of(fitted.extras), random=None))
