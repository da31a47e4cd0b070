import inspect
import sys

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, anova, sgdglm
from sgdglm._results import progress
from sgdglm._results.fit import Fit


@pytest.fixture
def data():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["x", "y"])


@pytest.mark.parametrize(
    "method",
    [
        "predict",
        "residuals",
        "leverage",
        "drop1",
        "marginal_effects",
        "summary",
        "compare_mle",
        "update",
    ],
)
def test_changed_data_raise(data, method):
    fit = sgdglm("y ~ x", data)
    data.loc[7, "x"] += 1e-6
    for ask in (getattr(Fit, method), anova):
        with pytest.raises(SgdglmError, match="have changed"):
            ask(fit)


def test_figures_by_row_are_on_the_rows_used(data):
    data = data.assign(x=data.x.mask(data.y > 1), w=1.0 * (data.y > -1)).set_axis(data.index // 2)
    fit, used = sgdglm("y ~ x", data, weights="w"), data.query("-1 < y <= 1")
    for values in (fit.fittedvalues, fit.residuals(), fit.leverage()):
        assert values.index.equals(used.index)
    np.testing.assert_allclose(fit.fittedvalues + fit.residuals("response"), used.y)
    assert fit.leverage().sum() == pytest.approx(2)


def test_members_are_documented_and_later_arguments_are_keyword_only():
    for name, member in vars(Fit).items():
        if not name.startswith("_"):
            assert member.__doc__, name
        if not name.startswith("_") and inspect.isfunction(member):
            most = {"margins": 5, "contrast": 3}.get(name, 2)
            assert len(inspect.getfullargspec(inspect.unwrap(member)).args) <= most, name


@pytest.mark.parametrize(
    ("option", "terminal", "slow", "shown"),
    [
        (True, False, False, True),
        (False, True, True, False),
        ("auto", True, True, True),
        ("auto", True, False, False),
        ("auto", False, True, False),
    ],
)
def test_the_progress_bar(data, capsys, monkeypatch, option, terminal, slow, shown):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0 if slow else 1e6)
    sgdglm("y ~ x", data, progress=option)
    printed = capsys.readouterr()
    assert ("sgdglm:" in printed.err, printed.out) == (shown, "")
