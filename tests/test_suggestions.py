"""An error corrects a slip of the fingers, but never offers another statistic in its place."""

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, sgdglm

FRAME = pd.DataFrame(np.random.default_rng(0).uniform(size=(40, 3)), columns=["y", "x", "income"])


def refusal(formula="y ~ x", **options):
    with pytest.raises(SgdglmError) as refused:
        sgdglm(formula, FRAME, **options)
    return str(refused.value)


@pytest.mark.parametrize(
    ("asked", "route"),
    [
        ({"cov_type": "newey-west"}, "cov_type='HAC'"),
        ({"cov_type": "HC4"}, "another estimator"),
        ({"cov_type": "HC7"}, "The choices are"),
        ({"formula": "y ~ lag(x)"}, "shift()"),
        ({"formula": "y ~ rcs(x, 4)"}, "ns(x, 4)"),
        ({"formula": "y ~ x + (1|income + x)"}, "a term each"),
        ({"formula": "y ~ I(x / mad(x))"}, "The choices are"),
        ({"family": "binomial", "link": "loglog"}, "opposite outcome"),
        ({"family": "betabinomial"}, "quasibinomial"),
    ],
)
def test_a_statistic_that_we_lack(asked, route):
    message = refusal(**asked)
    assert route in message and "Did you mean" not in message


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ({"family": "poison"}, "poisson"),
        ({"family": "binomial", "link": "porbit"}, "probit"),
        ({"formula": "y ~ sqtr(x)"}, "sqrt"),
        ({"formula": "y ~ incomes_"}, "income"),
    ],
)
def test_a_slip_is_corrected(asked, meant):
    assert f"Did you mean {meant!r}?" in refusal(**asked)
