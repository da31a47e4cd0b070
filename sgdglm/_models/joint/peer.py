"""statsmodels' fits of the models that have several linear predictors, for comparison only.

Each takes arrays in our working coordinates, and gives θ and its covariance in our order.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from sgdglm._design.matrix.block import Block
from sgdglm._fitting.variances.scores import Scores
from sgdglm._models.fitted import Fitted
from sgdglm._models.peer import Peer, checked_scores
from sgdglm._objectives.likelihoods.multinomial import Multinomial
from sgdglm._objectives.likelihoods.ordinal import Ordinal
from sgdglm._objectives.likelihoods.two_part import Hurdle, ZeroInflated
from sgdglm._objectives.predictors import Linear, Predictor
from sgdglm._sources.source import Source, add_fields

_QUIET: dict[str, Any] = {"disp": False, "warn_convergence": False}
_BFGS: dict[str, Any] = {"method": "bfgs", "maxiter": 1000, "gtol": 1e-8, **_QUIET}
# Its multinomial takes about the first of these times as long as its GLM, and the models whose
# derivatives it takes numerically the second.
_MULTINOMIAL, _NUMERICAL = 10, 200

Found = tuple[np.ndarray, np.ndarray]


class JointArrays(NamedTuple):
    """The rows, each as often as it is repeated. `z` is a two-part model's second design."""

    y: np.ndarray
    x: np.ndarray
    offset: np.ndarray
    z: np.ndarray


def _block_arrays(predictors: tuple[Predictor, ...], block: Block) -> tuple[list, ...]:
    blocks, repeats = Linear.beside(predictors, block).blocks, block.frequencies.astype(int)
    first = next(b for p, b in zip(predictors, blocks, strict=True) if not p.is_constant)
    offset = np.zeros(len(repeats)) if first.offset is None else first.offset
    arrays = block.y, first.matrix().T, offset, block.matrix().T
    return tuple([array.repeat(repeats, axis=0)] for array in arrays)


def _multinomial(_: Multinomial, data: JointArrays) -> Found:
    from statsmodels.discrete.discrete_model import MNLogit

    result = MNLogit(data.y, data.x, check_rank=False).fit(maxiter=50, **_QUIET)
    return result.params.ravel(order="F"), result.cov_params()


def _ordinal(likelihood: Ordinal, data: JointArrays) -> Found:
    """Its parameters are the slopes, the first threshold, and the logs of the gaps after that."""
    from scipy.stats import gumbel_l
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    distribution = gumbel_l if likelihood.link == "cloglog" else likelihood.link
    p, x = data.x.shape[1], data.x if data.x.size else None
    result = OrderedModel(data.y, x, offset=data.offset, distr=distribution).fit(**_BFGS)
    gaps = np.concatenate([result.params[p : p + 1], np.exp(result.params[p + 1 :])])
    cuts = np.tril(np.ones((len(gaps), 1)) * np.append(1, gaps[1:]))
    jacobian = np.roll(block_diag(np.eye(p), cuts), -p, axis=0)
    return np.append(gaps.cumsum(), result.params[:p]), jacobian @ result.cov_params() @ jacobian.T


def _log_shape_first(params: np.ndarray, covariance: np.ndarray) -> Found:
    """From parameters that end with alpha, which is 1 / theta."""
    scale = np.append(np.ones(len(params) - 1), -1 / params[-1])
    params = np.append(-np.log(params[-1]), params[:-1])
    return params, np.roll(covariance * np.outer(scale, scale), 1, axis=(0, 1))


def _differenced(model: Any, params: np.ndarray) -> np.ndarray:
    """The covariance from differences of a model's score."""
    from statsmodels.tools.numdiff import approx_fprime

    return np.linalg.inv(-approx_fprime(params, model.score, centered=True))


def _zero_inflated(likelihood: ZeroInflated, data: JointArrays) -> Found:
    from statsmodels.discrete import count_model

    kind = count_model.ZeroInflatedPoisson
    if likelihood.has_shape:
        kind = count_model.ZeroInflatedNegativeBinomialP
    model = kind(data.y, data.x, exog_infl=data.z, offset=data.offset)
    params = model.fit(skip_hessian=True, **_BFGS).params
    # Its own Hessian for the Poisson has no terms that cross the two parts.
    covariance, q, p = _differenced(model, params), data.z.shape[1], data.x.shape[1]
    order = np.r_[q : q + p, :q, q + p : len(params)]
    found = params[order], covariance[np.ix_(order, order)]
    return _log_shape_first(*found) if likelihood.has_shape else found


def _hurdle(likelihood: Hurdle, data: JointArrays) -> Found:
    """Its own hurdle has another zero part, so this joins its logit to its truncated count."""
    from statsmodels.discrete import truncated_model
    from statsmodels.discrete.discrete_model import Logit

    kind, rows = truncated_model.TruncatedLFPoisson, data.y > 0
    if likelihood.has_shape:
        kind = truncated_model.TruncatedLFNegativeBinomialP
    model = kind(data.y[rows], data.x[rows], offset=data.offset[rows])
    result = model.fit(**_BFGS)
    params, covariance = result.params, result.cov_params()
    if likelihood.has_shape:
        params, covariance = _log_shape_first(params, covariance)
    zero = Logit(1.0 * rows, data.z, check_rank=False).fit(maxiter=50, **_QUIET)
    return np.append(params, zero.params), block_diag(covariance, zero.cov_params())


_FITS: dict[type, Callable[[Any, JointArrays], Found]] = {
    Multinomial: _multinomial,
    Ordinal: _ordinal,
    ZeroInflated: _zero_inflated,
    Hurdle: _hurdle,
}


def _fit(fitted: Fitted, source: Source) -> Scores:
    collect = partial(_block_arrays, fitted.arrangement.predictors)
    parts = fitted.working(source).reduce(collect, combine=add_fields, expanded=True)
    data, likelihood = JointArrays(*map(np.concatenate, parts)), fitted.likelihood
    found = _FITS[type(likelihood)](likelihood, data)
    return checked_scores(fitted.estimate, fitted.objective(source), *found)


def peer(fitted: Fitted) -> Peer | str:
    formula, name = fitted.spec.formula, fitted.family.name
    if formula.weights is not None:
        return f"statsmodels has no weights for a {name} model."
    if formula.zero_offsets:
        return "statsmodels has no offset for a zero part."
    return Peer(_fit, _MULTINOMIAL if name == "multinomial" else _NUMERICAL)
