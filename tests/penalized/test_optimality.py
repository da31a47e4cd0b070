"""The optimality conditions and the held-out deviance, by arithmetic that the fit doesn't share."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, ndtr

from sgdglm import families, sgdglm
from sgdglm._models.penalized import reading

FORMULA = "~ x0 + x1 + x2 + x3 + copy + same + g + x0:g"


def rows(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))
    data = pd.DataFrame(x * [1, 50, 0.02, 1] + [0, 1000, 0, 3], columns=["x0", "x1", "x2", "x3"])
    data["g"] = rng.choice(list("abcd"), n, p=[0.5, 0.3, 0.17, 0.03])
    eta = 0.4 * x[:, 0] - 0.3 * x[:, 1] + 0.5 * (data["g"] == "b")
    latent = eta + rng.logistic(size=n)
    return data.assign(
        copy=data["x3"] * 2,
        same=0.1,
        w=rng.integers(1, 5, n),
        o=rng.normal(size=n) / 5,
        fold=rng.integers(4, size=n),
        real=latent,
        event=latent > 0,
        count=rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, n)),
        size=np.exp(eta / 2) * rng.gamma(6, 1 / 6, n),
        rank=pd.cut(latent, [-np.inf, -1, 0, 1.5, np.inf], labels=list("pqrs")),
    )


def scalar(loss):
    return lambda beta, x, offset, y, fit: loss(x @ beta + offset, y.to_numpy(float), fit)


def binary(mean):
    return scalar(lambda eta, y, _: -np.log(np.where(y == 1, mean(eta), 1 - mean(eta))))


def negative_binomial(eta, y, fit):
    return (y + fit.theta) * np.log(np.exp(eta) + fit.theta) - y * eta


def tweedie(eta, y, fit):
    a, b = 1 - fit.power, 2 - fit.power
    return np.exp(b * eta) / b - y * np.exp(a * eta) / a


def multinomial(beta, x, offset, y, fit):
    eta = np.column_stack([np.zeros(len(x)), x @ beta.reshape(3, -1).T])
    return -log_softmax(eta, axis=1)[np.arange(len(x)), y.cat.codes]


def ordinal(beta, x, offset, y, fit):
    cuts, eta, rank = np.r_[-np.inf, beta[:3], np.inf], x[:, 1:] @ beta[3:] + offset, y.cat.codes
    return -np.log(expit(cuts[rank + 1] - eta) - expit(cuts[rank] - eta))


# The response, the family, its link, and half a row's deviance up to a constant.
MODELS = {
    "linear": ("real", "gaussian", None, scalar(lambda eta, y, _: (y - eta) ** 2 / 2)),
    "logit": ("event", "binomial", None, binary(expit)),
    "probit": ("event", "quasibinomial", "probit", binary(ndtr)),
    "poisson": ("count", "poisson", None, scalar(lambda eta, y, _: np.exp(eta) - y * eta)),
    "gamma": ("size", "gamma", "log", scalar(lambda eta, y, _: y * np.exp(-eta) + eta)),
    "inverse gaussian": (
        "size",
        "inverse_gaussian",
        "log",
        scalar(lambda eta, y, _: y * np.exp(-2 * eta) / 2 - np.exp(-eta)),
    ),
    "negative binomial": ("count", "negative_binomial", None, scalar(negative_binomial)),
    "tweedie": ("count", families.tweedie(1.4), None, scalar(tweedie)),
    "multinomial": ("rank", "multinomial", None, multinomial),
    "ordinal": ("rank", "ordinal", None, ordinal),
}


def design(data):
    dummies = [(data["g"] == level) * 1.0 for level in "bcd"]
    numbers = [data[name] for name in ("x0", "x1", "x2", "x3", "copy", "same")]
    products = [data["x0"] * dummy for dummy in dummies]
    return np.column_stack([np.ones(len(data)), *numbers, *dummies, *products])


def violations(gradient, beta, scale, strength, ratio):
    """Of the optimality conditions, by coefficient. A free coefficient has a scale of zero."""
    smooth = gradient + strength * (1 - ratio) * scale**2 * beta
    bound = strength * ratio * scale
    return np.where(beta == 0, np.abs(smooth) - bound, np.abs(smooth + bound * np.sign(beta)))


def check_optimal(name, data, ratio, **options):
    response, family, link, loss = MODELS[name]
    offset = None if name == "multinomial" else "o"
    options |= {"penalty": "elastic_net", "l1_ratio": ratio, "unpenalized": ["x2"]}
    fit = sgdglm(response + FORMULA, data, family, link=link, weights="w", offset=offset, **options)
    x, w, beta = design(data), data["w"].to_numpy(), fit.params.to_numpy()
    sd = np.sqrt(np.average((x - np.average(x, 0, w)) ** 2, 0, w))
    sd[[0, 6]] = 0
    scale, unit = sd * (np.arange(len(sd)) != 3), np.where(sd > 0, sd, 1)
    layout = {"multinomial": lambda v: np.tile(v, 3), "ordinal": lambda v: np.r_[v[[0, 0]], v]}
    scale, unit = (layout.get(name, np.asarray)(v) for v in (scale, unit))

    def mean_loss(b):
        return np.average(loss(b, x, data["o"].to_numpy(), data[response], fit), weights=w)

    steps = np.diag(1e-6 / unit)
    gradient = np.array([mean_loss(beta + h) - mean_loss(beta - h) for h in steps]) / (2e-6 / unit)
    # x1's mean is 20 of its deviations, and multiplies what is left of the intercept's gradient.
    assert (violations(gradient, beta, scale, fit.strength, ratio) / unit).max() < 2e-4
    assert fit.converged and (fit.params.filter(like="same") == 0).all()
    assert (fit.params.filter(like="x2") != 0).all()
    return fit


@pytest.mark.parametrize("name", MODELS)
def test_every_family(name):
    fit = check_optimal(name, rows(), 1.0, strength=0.02)
    assert (fit.params.filter(regex="x3|copy|g") == 0).any()
    check_optimal(name, rows(), 0.3, strength=[0.3, 0.03, 0.003, 0], folds="fold")


@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("name", ["logit", "multinomial", "ordinal"])
def test_without_a_matrix(name, ratio, monkeypatch):
    monkeypatch.setattr(reading, "_LARGEST_MATRIX", 2)
    assert "L-BFGS" in str(check_optimal(name, rows(), ratio, strength=0.01).summary())


@pytest.mark.parametrize(("penalty", "ratio"), [("lasso", 1), ("elastic_net", 0.5), ("ridge", 0)])
def test_more_columns_than_rows(penalty, ratio):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1800)) + rng.normal(size=(60, 1))
    y = x[:, :4].sum(axis=1) + rng.normal(size=60)
    fit = sgdglm(
        "y ~ .",
        pd.DataFrame(np.c_[x, y]).rename(columns={1800: "y"}),
        penalty=penalty,
        strength=0.05,
    )
    beta = fit.params.to_numpy()
    residual = beta[0] + x @ beta[1:] - y
    assert fit.converged and abs(residual.mean()) < 1e-5
    assert violations(residual @ x / 60, beta[1:], x.std(axis=0), 0.05, ratio).max() < 1e-4


@pytest.mark.parametrize("name", ["linear", "logit", "multinomial", "ordinal"])
def test_the_held_out_deviance_is_that_of_separate_fits(name):
    (response, family, _, loss), data = MODELS[name], rows(400)
    # Level d is in one fold, so its training rows lack it.
    data.loc[data["g"] == "d", "fold"] = 2
    options = {"penalty": "elastic_net", "weights": "w"}
    fit = sgdglm(response + FORMULA, data, family, strength=[0.02], folds="fold", **options)
    means, weights = [], []
    for _, held in data.groupby("fold"):
        own = sgdglm(response + FORMULA, data.drop(held.index), family, strength=0.02, **options)
        beta = own.params.reindex(fit.params.index, fill_value=0).to_numpy()
        means.append(2 * np.average(loss(beta, design(held), 0, held[response], own), 0, held["w"]))
        weights.append(held["w"].sum())
    mean = np.average(means, weights=weights)
    se = np.sqrt(np.average((means - mean) ** 2, weights=weights) / 3)
    assert fit.path().iloc[0, 2:].tolist() == pytest.approx([mean, se], abs=0.02 * se)


def test_ridge_has_its_closed_form_in_any_units():
    data, names = rows(300), ["x0", "x1", "x2", "x3"]
    z = ((data[names] - data[names].mean()) / data[names].std(ddof=0)).to_numpy()
    strengths = set()
    for unit, shift in [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e9)]:
        scaled = data.assign(y=data["real"] * unit + shift)
        fit = sgdglm("y ~ x0 + x1 + x2 + x3", scaled, penalty="ridge", strength="cv-1se")
        wanted = np.linalg.solve(z.T @ z + 300 * fit.strength * np.eye(4), z.T @ data["real"])
        assert (fit.params[names] * data[names].std(ddof=0) / unit).to_numpy() == pytest.approx(
            wanted, abs=1e-3
        )
        strengths.add(fit.strength)
    assert len(strengths) == 1


def test_no_strength_gives_the_mle():
    fit, plain = (
        sgdglm("event ~ x0 + x1 + g", rows(), "binomial", **options)
        for options in ({"penalty": "lasso", "strength": 0}, {})
    )
    assert ((fit.params - plain.params) / plain.bse).abs().max() < 0.02


def test_a_fit_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("sgdglm._solvers.proximal.descent._MOST_STEPS", 1)
    with pytest.warns(UserWarning, match="did not converge"):
        fit = sgdglm("count" + FORMULA, rows(300), "poisson", penalty="lasso", strength=0.001)
    assert not fit.converged
