"""Each peer's routes from a frame to estimates and standard errors.

A route is a function of (formula, data, family). It gives its standard errors and, for statsmodels,
a function for its deviance, by which a route that stops short of the answer is set aside. So is one
that runs out of steps, whose time is that of its limit.
"""

import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np


def _arrays(formula, data):
    """The quickest way to a dense design: the frame's own block, or else formulaic."""
    terms = formula.split("~")[1].replace(" ", "").split("+")
    if all(term in data and data[term].dtype == float for term in terms):
        x = np.ones((len(data), len(terms) + 1), order="F")
        x[:, 1:] = data[terms]
        return data["y"].to_numpy(), x
    from formulaic import model_matrix

    y, x = model_matrix(formula, data, output="numpy", context={"np": np})
    return np.asarray(y).ravel(), np.asarray(x)


def _deviance(y, mu, family):
    from scipy.special import xlogy

    if family == "binomial":
        return -2 * (xlogy(y, mu) + xlogy(1 - y, 1 - mu)).sum()
    if family == "poisson":
        return 2 * (xlogy(y, y / mu) - y + mu).sum()
    return 2 * (y / mu - 1 - np.log(y / mu)).sum()


def _statsmodels(method, formula, data, family):
    """`method` is None for GLM's default, IRLS. Otherwise the family's own class is used."""
    import statsmodels.api as sm

    warnings.simplefilter("ignore")  # importing it turns its own back on
    y, x = _arrays(formula, data)
    own = {"binomial": sm.Logit, "poisson": sm.Poisson}.get(family)
    if method and own:
        result = own(y, x, check_rank=False).fit(method=method, disp=False, maxiter=100)
    else:
        gamma = sm.families.Gamma(sm.families.links.Log())
        kind = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
        model = sm.GLM(y, x, kind.get(family, gamma))
        result = model.fit(method=method, disp=False) if method else model.fit()
    converged = result.mle_retvals["converged"] if method else result.converged
    return result.bse, lambda: _deviance(y, result.predict(), family) if converged else np.inf


def _glum(solver, formula, data, family):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family=family, alpha=0, formula=formula, drop_first=True, solver=solver, robust=False
    )
    model.fit(data, store_covariance_matrix=True, context={"np": np})
    return model.std_errors(), None


def _glum_on_arrays(solver, formula, data, family):
    from glum import GeneralizedLinearRegressor

    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    model = GeneralizedLinearRegressor(family=family, alpha=0, solver=solver, robust=False)
    model.fit(x, y, store_covariance_matrix=True)
    return model.std_errors(), None


statsmodels_default = partial(_statsmodels, None)


def statsmodels_routes(family):
    routes = {"L-BFGS": partial(_statsmodels, "lbfgs"), "Newton": partial(_statsmodels, "newton")}
    return routes | ({"IRLS": statsmodels_default} if family == "gamma" else {})


def glum_routes(data):
    """On a frame of floats it is quicker without its formula."""
    route = _glum_on_arrays if (data.dtypes == np.dtype(float)).all() else _glum
    return {"L-BFGS": partial(route, "lbfgs"), "IRLS": partial(route, "irls-ls")}


def r_glm(formula, data, family):
    """The seconds that R's glm() and its summary take, as R measures them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        data.to_csv(path, index=False)
        call = f"summary(glm({formula}, {family}, d))"
        script = f"d <- read.csv(commandArgs(TRUE)); cat(min(replicate(5, system.time({call})[3])))"
        command = ["Rscript", "-e", script, path]
        return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))
