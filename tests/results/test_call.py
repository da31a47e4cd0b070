"""How the arguments of sgdglm(), update() and add_rows() are read."""

import numpy as np
import pytest
from saved_kinds import rows

from sgdglm import SgdglmError, anova, sgdglm

DATA = rows().assign(**{"or": lambda data: data.z**2})


def assert_same(found, wanted):
    assert list(found.params.index) == list(wanted.params.index)
    assert (found.nobs, found.df_resid) == (wanted.nobs, wanted.df_resid)
    assert ((found.params - wanted.params).abs() <= 0.02 * wanted.bse).all()
    np.testing.assert_allclose(found.bse, wanted.bse, rtol=0.005)


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ `or` + `a b`", ". ~ . + x", "y ~ `or` + `a b` + x"),
        ("y ~ x | firm", ". ~ . + g", "y ~ x + g | firm"),
        ("y ~ x | firm", ". ~ . | . + g^year", "y ~ x | firm + g^year"),
        ("y ~ x | firm + g:year", ". ~ . | . - year^g", "y ~ x | firm"),
        ("y ~ x + z | firm", ". ~ . - z | year", "y ~ x | year"),
        ("y ~ x | firm", ". ~ . | 0", "y ~ x"),
        ("y ~ x | firm", "y ~ z", "y ~ z"),
        ("y ~ x + offset(z)", ". ~ . | firm", "y ~ x + offset(z) | firm"),
    ],
)
def test_a_dot_stands_for_the_old_terms_or_factors(old, change, new):
    assert_same(sgdglm(old, DATA).update(change), sgdglm(new, DATA))


def test_a_factor_that_is_not_absorbed_cannot_be_taken_away():
    with pytest.raises(SgdglmError, match="Did you mean 'firm'"):
        sgdglm("y ~ x | firm", DATA).update(". ~ . | . - frim")


@pytest.mark.parametrize(
    "options",
    [
        {"freq_weights": DATA.w, "cov_type": "HC1"},
        {"cluster": ["firm", DATA.index // 10]},
        {"family": "poisson", "firth": True},
        {"family": "hurdle_poisson", "zero": "~ z"},
    ],
)
def test_update_keeps_the_arguments(options):
    small = sgdglm("visits ~ x", DATA, **options)
    assert_same(small.update(". ~ . + g"), sgdglm("visits ~ x + g", DATA, **options))


def test_the_zero_part_is_updated_or_goes_with_its_family():
    fit = sgdglm("visits ~ x", DATA, "hurdle_poisson", zero="~ gappy")
    assert list(fit.update(zero="~ . + w").params.index[-2:]) == ["zero_gappy", "zero_w"]
    assert anova(fit.update(zero="~ 1"), fit)["df"].iloc[-1] == 1  # on the same rows
    assert fit.update(family="poisson").nobs == fit.nobs


def test_two_clusters_may_be_names_or_values():
    data = DATA.assign(block=DATA.index // 10)
    wanted, both = sgdglm("y ~ x", data, cluster=["firm", "block"]), data[["firm", "block"]]
    for given in (both, both.to_numpy(), (data.firm, "block"), [list(data.firm), data.block]):
        np.testing.assert_allclose(sgdglm("y ~ x", data, cluster=given).bse, wanted.bse)
    one = sgdglm("y ~ x", data, cluster=list(data.firm.astype(str)))
    np.testing.assert_allclose(one.bse, sgdglm("y ~ x", data, cluster="firm").bse)
    with pytest.raises(SgdglmError, match="one column or two; got 3"):
        sgdglm("y ~ x", data, cluster=["firm", "block", "g"])


def test_exposure_points_to_an_offset():
    for call in (sgdglm("y ~ x", DATA).update, lambda **given: sgdglm("y ~ x", DATA, **given)):
        with pytest.raises(SgdglmError, match=r"offset\(log\("):
            call(exposure="w")


def test_new_rows_bring_their_own_arrays():
    old, new = DATA[:600], DATA[600:]
    fit = sgdglm("y ~ x", old, weights=old.w)
    assert_same(fit.add_rows(new, weights=new.w), sgdglm("y ~ x", DATA, weights="w"))
    with pytest.raises(SgdglmError, match="weights= was an array"):
        fit.add_rows(new)
    with pytest.raises(SgdglmError, match="for a fit whose offset= was an array"):
        fit.add_rows(new, weights=new.w, offset=new.z)
    with pytest.raises(SgdglmError, match="nor a fit that rows were added to"):
        fit.add_rows(new, weights=new.w).residuals()
