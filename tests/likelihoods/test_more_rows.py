"""add_rows on models with several linear predictors, against one fit of all the rows."""

import numpy as np
import pytest

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm

MODELS = [
    ("choice ~ x + g", "multinomial", {}),
    ("rank ~ z + x + g + h", "ordinal", {"cov_type": "HC1"}),
    ("count ~ x + g", "zero_inflated_negative_binomial", {"zero": "~ x + h"}),
    ("count ~ x + g", "hurdle_poisson", {"cov_type": "HC0"}),
]


@pytest.mark.parametrize(("formula", "family", "options"), MODELS)
def test_parts_with_a_new_level(many, tmp_path, formula, family, options):
    early = (many.index < 4000) & (many.g != "b")
    fit = sgdglm(formula, many[early], family, **options)
    for k in range(2):
        fit.save(tmp_path / "fit.json")
        fit = load(tmp_path / "fit.json").add_rows(many[~early][k::2])
    known = sgdglm(formula, many, family, **options)
    gap = ((fit.params - known.params) / known.bse).abs().max(skipna=False)
    assert fit.converged
    assert gap < 0.2
    assert fit.distance_to_mle > gap * 2 / 3
    assert (fit.bse / known.bse - 1).abs().max(skipna=False) < 0.03
    assert (fit.nobs, fit.null_deviance) == pytest.approx((6000, known.null_deviance))
    assert fit.llf == pytest.approx(known.llf, abs=0.5)


def test_a_new_level_that_is_separated(many):
    fit = sgdglm("rank ~ x + g", many, "ordinal")
    with pytest.warns(SgdglmWarning, match=r"Separation.*'g\[T.new\]'"):
        added = fit.add_rows(many[many["rank"] == 0][:5].assign(g="new"))
    assert ((added.params - fit.params) / fit.bse).abs().max() < 0.02
    with pytest.raises(SgdglmError, match="no finite estimate"):
        added.add_rows(many)


def test_aliased_columns_stay_so_or_are_refused(many):
    data = many.assign(twin=2 * many.x)
    with pytest.warns(SgdglmWarning, match="Aliased.*'twin'"):
        fit = sgdglm("choice ~ x + twin", data[:3000], "multinomial").add_rows(data[3000:])
    assert np.isnan(fit.params["red:twin"])
    with pytest.raises(SgdglmError, match="would identify"):
        fit.add_rows(data.assign(twin=data.z))
