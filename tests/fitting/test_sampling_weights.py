"""A survey's weights, given as weights=, get a note wherever they would shrink the errors."""

import pytest
from saved_kinds import rows

from sgdglm import sgdglm, table

DATA = rows().assign(people=lambda d: 9000 * d.w, share=lambda d: d["count"].clip(0, 4) / 4)


def is_noted(formula, family, **options):
    fit = sgdglm(formula, DATA, family, **options)
    in_summary, in_table = ("sampling_weights=" in str(s) for s in (fit.summary(False), table(fit)))
    assert in_summary == in_table
    return in_summary


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("event ~ x", "binomial"),
        ("count ~ x | firm", "poisson"),
        ("rank ~ x", "ordinal"),
        ("g ~ x", "multinomial"),
        ("visits ~ x", "hurdle_poisson"),
    ],
)
def test_only_large_weights_under_the_models_own_errors_are_noted(formula, family):
    assert is_noted(formula, family, weights="people")
    assert not is_noted(formula, family, weights="w")
    assert not is_noted(formula, family, weights="people", cov_type="HC0")


def test_small_weights_are_noted_if_they_are_no_counts():
    assert is_noted("rank ~ x", "ordinal", weights=2.3 * DATA.w)


@pytest.mark.parametrize(("formula", "family"), [("y ~ x", "gaussian"), ("share ~ x", "binomial")])
def test_precisions_and_trials_are_not_noted(formula, family):
    assert not is_noted(formula, family, weights="people")
