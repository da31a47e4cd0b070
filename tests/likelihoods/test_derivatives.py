"""Each objective's loss against scipy's distributions, and its derivatives against differences."""

import numpy as np
import pytest
from scipy import special, stats

from sgdglm import sgdglm
from sgdglm._objectives.objective import Detail
from sgdglm._objectives.penalties.firth import Firth
from sgdglm._objectives.penalties.penalty import Penalized
from sgdglm._sources.source import Batch

COUNT = "count ~ x + g + x:h + offset(log(t))"
ZERO = {"zero": "~ z + h + g + offset(t)"}
MODELS = {
    "multinomial": ("choice ~ x + z + g + x:h", "multinomial", {}),
    "multinomial, no factor": ("choice ~ x + z", "multinomial", {}),
    "logit": ("rank ~ x + z + g + h + offset(t)", "ordinal", {}),
    "probit": ("rank ~ x + g", "ordinal", {"link": "probit"}),
    "cloglog": ("rank ~ x + z", "ordinal", {"link": "cloglog"}),
    "zip": ("count ~ x + g", "zero_inflated_poisson", {}),
    "zinb": (COUNT, "zero_inflated_negative_binomial", ZERO),
    "hurdle": ("count ~ x + z", "hurdle_poisson", {}),
    "hurdle nb": (COUNT, "hurdle_negative_binomial", ZERO),
}


def differences(function, theta, h=1e-5):
    steps = h * np.eye(len(theta))
    return np.array([function(theta + s) - function(theta - s) for s in steps]) / (2 * h)


def opened(fit):
    return fit._handle.open(fit._fitted)


@pytest.fixture(scope="module", params=MODELS)
def model(request, rows):
    """A fit, its objective, and a θ that is not the optimum."""
    formula, family, options = MODELS[request.param]
    fit = sgdglm(formula, rows, family, weights="w", **options)
    theta = fit._fitted.estimate.theta
    with opened(fit) as read:
        objective = fit._fitted.objective(read.source)
        yield fit, objective, theta + np.random.default_rng(1).normal(0, 0.1, len(theta))


def test_gradient_and_hessian(model):
    _, objective, theta = model
    at = objective.sums(theta, Detail.HESSIAN)
    slope = differences(lambda t: objective.sums(t, Detail.LOSS).loss, theta)
    bend = differences(lambda t: objective.sums(t, Detail.GRADIENT).gradient, theta)
    assert at.gradient == pytest.approx(slope, abs=1e-5)
    assert at.information.matrix() == pytest.approx(bend, abs=1e-5)


def test_the_information_for_steps_is_positive_and_near_the_hessian(model):
    fit, objective, theta = model
    assert objective.sums(3 * theta, Detail.INFORMATION).information.factor()
    best = fit._fitted.estimate.theta
    both = (
        objective.sums(best, d).information.matrix() for d in (Detail.HESSIAN, Detail.INFORMATION)
    )
    assert np.linalg.eigvals(np.linalg.solve(*both)).real == pytest.approx(1, abs=0.6)


def test_batches_add_up(model):
    _, objective, theta = model
    whole = objective.sums(theta, Detail.INFORMATION)
    a, b = (objective.sums(theta, Detail.INFORMATION, Batch(0, *p)) for p in [(0, 0.3), (0.3, 1)])
    assert a.loss + b.loss == pytest.approx(whole.loss)
    assert (a.information + b.information).matrix() == pytest.approx(whole.information.matrix())


def test_row_gradients_and_their_outer_product(model):
    fit, objective, theta = model
    likelihood = fit._fitted.likelihood

    def losses(at):
        def of(block):
            return [-likelihood.log_densities(objective.at(at).rows(block)[1], block)]

        return np.concatenate(objective.source.reduce(of))

    scores = differences(losses, theta)
    assert objective.gradient_outer(theta).matrix() == pytest.approx(scores @ scores.T, abs=1e-4)


def test_slopes_of_the_means_and_their_variances(model):
    fit, objective, theta = model
    fitted, coded = fit._fitted, objective.source.store.coded
    covariance = fitted.estimate.uncertainty.covariance
    (linear,) = fitted.linear(coded)
    for quantity in ["means"] + ["zero"] * fitted.family.has_zero_part:
        function = getattr(fitted.likelihood, quantity)
        gradients = differences(lambda t, f=function: f(linear.eta(t)).value, theta)
        known = np.einsum("aqi,ab,bqi->qi", gradients, covariance.matrix(), gradients)
        found = linear.variances(function(linear.eta(theta)).slopes, covariance)
        assert found == pytest.approx(known, rel=1e-5)


@pytest.mark.parametrize("family", ["zero_inflated", "hurdle"])
@pytest.mark.parametrize("count", ["poisson", "negative_binomial"])
def test_two_part_distributions(rows, family, count):
    y = rows["count"].to_numpy() * (1 if count == "poisson" else 300)  # on both sides of 2,000
    fit = sgdglm("y ~ x", rows.assign(y=y), f"{family}_{count}")
    a, b, c, d = fit.params
    mu, pi = np.exp(a + b * rows.x), special.expit(c + d * rows.x)
    law = stats.poisson(mu)
    if count != "poisson":
        law = stats.nbinom(fit.theta, fit.theta / (fit.theta + mu))
    ratio = (1 - pi if family == "zero_inflated" else pi / law.sf(0)).to_numpy()
    zero = 1 - ratio * law.sf(0)
    known = np.where(y == 0, np.log(zero), np.log(ratio) + law.logpmf(y))
    assert fit.llf == pytest.approx(known.sum())
    with opened(fit) as read:
        (linear,) = fit._fitted.linear(read.source.store.coded)
        eta, likelihood = linear.eta(fit._fitted.estimate.theta), fit._fitted.likelihood
        below, up_to = likelihood.cdf(eta, 1.0 * y, linear.block)
    mean = ratio * law.mean()
    assert likelihood.means(eta).value[0] == pytest.approx(mean)
    assert likelihood.variance(eta) == pytest.approx(ratio * law.moment(2) - mean**2)
    assert likelihood.zero(eta).value[0] == pytest.approx(zero)
    assert up_to - below == pytest.approx(np.exp(known), abs=1e-12)


@pytest.mark.parametrize(("response", "family"), [("event", "binomial"), ("count", "poisson")])
def test_firths_bound_touches_the_penalized_loss(rows, response, family):
    fit = sgdglm(f"{response} ~ x + g + h", rows, family, weights="w", firth=True)
    theta = fit._fitted.estimate.theta + 0.2
    with opened(fit) as read:
        glm = fit._fitted.objective(read.source)

        def penalized(t):
            at = glm.sums(t, Detail.INFORMATION)
            return at.loss - np.linalg.slogdet(at.information.matrix())[1] / 2

        firth = Firth(glm, theta)
        bound = Penalized(glm, (firth,))
        at = bound.sums(theta, Detail.HESSIAN)
        bend = differences(lambda t: bound.sums(t, Detail.GRADIENT).gradient, theta)
        assert firth.plain.loss + firth.value == pytest.approx(penalized(theta))
        assert at.gradient == pytest.approx(differences(penalized, theta), abs=1e-5)
        assert at.information.matrix() == pytest.approx(bend, abs=1e-5)


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [("cost", "gaussian", None), ("count", "poisson", None), ("event", "binomial", "probit")],
)
def test_the_information_times_a_vector_needs_no_matrix(many, response, family, link):
    formula = f"{response} ~ x + z + g + x:h + offset(t / 9)"
    fit = sgdglm(formula, many, family, link=link, weights="w")
    theta = fit._fitted.estimate.theta
    v = np.random.default_rng(1).normal(size=len(theta))
    with opened(fit) as read:
        glm = fit._fitted.objective(read.source)
        matrix = glm.sums(theta, Detail.INFORMATION).information.matrix()
        assert glm.information_times(theta, v) == pytest.approx(matrix @ v, rel=1e-9)
