"""With default options, every case agrees with R, whatever the seed and the order of the rows."""

import numpy as np
import pytest
from cases import CASES, case_data, expected, fit_case

from sgdglm import SgdglmWarning, sgdglm


def assert_agrees(fit, name):
    case, se = CASES[name], expected(name, "se")
    known = ~np.isnan(se)
    assert list(fit.params.index) == [c["name"] for c in case["coef"]]
    assert list(fit.params.isna()) == [c["estimate"] is None for c in case["coef"]]
    assert np.max(np.abs(fit.params - expected(name, "estimate"))[known] / se[known]) < 0.02
    np.testing.assert_allclose(fit.bse[known], se[known], rtol=0.005)
    assert (fit.nobs, fit.df_resid) == (case["nobs"], case["df_residual"])
    assert fit.converged
    assert fit.dispersion == pytest.approx(case["dispersion"], rel=0.01)
    assert fit.deviance == pytest.approx(case["deviance"], abs=0.01 * case["dispersion"])
    assert fit.null_deviance == pytest.approx(case["null_deviance"], abs=0.01 * case["dispersion"])
    assert fit.aic == pytest.approx(case["aic"] or np.nan, abs=0.02, nan_ok=True)


@pytest.mark.parametrize("name", CASES)
def test_the_default_fit_and_its_predictions(name):
    fit, case = fit_case(name), CASES[name]
    assert_agrees(fit, name)
    new = case_data(name).iloc[[p["row"] for p in case["predictions"]]]
    rows = zip(case["predictions"], fit.predict(new, type="link"), fit.predict(new), strict=True)
    for (known, link, response), (_, row) in zip(rows, new.iterrows(), strict=True):
        if any(row[column] for column in case["separated"]):
            continue
        assert link == pytest.approx(known["link"], abs=0.02 * known["link_se"])
        assert response == pytest.approx(known["response"], rel=0.02)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", CASES)
def test_other_seeds_and_row_orders(name, seed):
    data = case_data(name)
    data = [data, data[::-1], data.sample(frac=1, random_state=0)][seed - 1]
    assert_agrees(fit_case(name, data, seed=seed), name)


@pytest.mark.parametrize(
    ("name", "column"),
    [("email_logit_separation", "sent_email"), ("rwm5yr_poisson_aliased", "edlevel4")],
)
def test_the_warning_names_the_column_and_no_other(name, column):
    case = CASES[name]
    with pytest.warns(SgdglmWarning) as caught:
        fit = sgdglm(case["formula"], case_data(name), case["family"])
    assert [c for c in fit.params.index if repr(c) in str(caught[0].message)] == [column]
    assert list(fit.pvalues.index[fit.pvalues.isna()]) == [column]
