"""Every argument of every public call, given values that make no sense: only our error may come."""

import inspect
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from saved_kinds import rows

import sgdglm
from sgdglm import SgdglmError, SgdglmWarning, datasets, families, theory
from sgdglm._results.fit import Fit

DATA = rows(n=60)
ODD = [None, -1, 10**400, float("nan"), 1j, "", "\0", b"x", object(), [], [None], [{}], [1, [2, 3]]]
ODD += [{}, {1: None}, {"x": object()}, np.zeros((2, 2)), np.array(["a", "b"]), pd.NA, len]
ODD += [pd.Series([np.inf, 1]), pd.DataFrame({"x": ["a"]})]

MODULES = [sgdglm, datasets, families, theory]
FUNCTIONS = [getattr(module, name) for module in MODULES for name in module.__all__]
CALLS = {f.__qualname__: f for f in [*FUNCTIONS, *vars(Fit).values()] if inspect.isfunction(f)}
CALLS = {name: f for name, f in CALLS.items() if not f.__name__.startswith("_")}
MATRICES = {"hessian": np.eye(2), "gradient_variance": np.eye(2), "rate": 1.0}
GOOD = MATRICES | {"formula": "count ~ x + g", "name": "randhie", "power": 1.5, "path": "fit.json"}
GOOD |= {"hypothesis": "x", "combinations": "x", "batch_size": 2, "nobs": 9, "condition_number": 2}
GOOD |= {"data": DATA, "source": DATA}
# Arguments that some others need before they are looked at.
BESIDE = {"Fit.predict": {"newdata": DATA, "interval": "prediction"}, "Fit.margins": {"at": "g"}}
BESIDE |= {"Fit.plot": {"kind": "effect", "at": "g"}}


@pytest.fixture(scope="module")
def fit():
    return sgdglm.sgdglm("count ~ x + g", DATA, "poisson")


def leaks(call, good, names):
    for name in names:
        for value in ODD:
            try:
                with warnings.catch_warnings(action="error"):
                    warnings.simplefilter("ignore", SgdglmWarning)
                    result = call(**good | {name: value})
                    str(list(result) if inspect.isgenerator(result) else result)
            except SgdglmError:
                pass
            except Exception as error:
                yield f"{name}={value!r:.30}: {error!r:.100}"
            plt.close("all")


@pytest.mark.parametrize("name", CALLS)
def test_a_bad_argument_gives_our_error(name, fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters = inspect.signature(CALLS[name]).parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    known = GOOD | {"self": fit, "fits": [fit]}
    good = {key: known[key] for key, p in named.items() if p.default is p.empty}
    found = list(leaks(CALLS[name], good | BESIDE.get(name, {}), named.keys() - {"self"}))
    assert found[:5] == []


def test_the_arguments_that_are_passed_on(fit):
    options = inspect.signature(sgdglm.sgdglm).parameters.keys() - {"formula"}
    found = list(leaks(fit.update, {}, options & {"data", "zero", "family", "subset", "start"}))
    found += leaks(fit.conf_region().contains, {}, ["point"])
    found += leaks(lambda other: sgdglm.anova(fit, other), {}, ["other"])
    assert found[:5] == []


def test_a_misspelt_keyword_names_the_nearest(fit):
    with pytest.raises(SgdglmError, match="Did you mean 'interval'"):
        fit.predict(intervals="confidence")
    with pytest.raises(SgdglmError, match=r"offset\(log"):
        fit.predict(DATA, exposure="w")
    with pytest.raises(TypeError, match="takes none"):
        fit.glance(alpha=0.1)
