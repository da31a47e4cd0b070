"""What users hand us: each gets the right value or a message that names the cause."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from sgdglm import SgdglmError, SgdglmWarning, families, sgdglm

N = 400
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"x": rng.normal(size=N), "z": rng.uniform(1, 3, N), "g": rng.choice(list("abcd"), N)}
)
DATA["y"] = DATA.x + DATA.z + rng.normal(size=N)
DATA["event"] = (DATA.x + rng.logistic(size=N) > 0).astype(int)
DATA["count"] = rng.poisson(DATA.z * np.exp(DATA.x / 3))
DATA["cost"] = rng.gamma(5, 1 / (5 * DATA.z))


def changed(column, rows, value, data=DATA):
    return data.assign(**{column: data[column].mask(data.index.isin(rows), value)})


def assert_same(fit, other, names=None):
    """Within the agreement that is promised with R."""
    mine, theirs = ((f.params, f.bse) for f in (fit, other))
    if names is not None:
        mine, theirs = ([values[names] for values in pair] for pair in (mine, theirs))
    assert np.max(np.abs(np.asarray(mine[0]) - np.asarray(theirs[0])) / theirs[1]) < 0.02
    np.testing.assert_allclose(mine[1], theirs[1], rtol=0.005)


def warned(start, *args, **options):
    """The fit, and the columns that its one warning names."""
    with pytest.warns(SgdglmWarning, match=start) as caught:
        fit = sgdglm(*args, **options)
    assert len(caught) == 1
    assert str(caught[0].message).isascii()
    return fit, [name for name in fit.params.index if repr(name) in str(caught[0].message)]


# The response


@pytest.mark.parametrize(
    ("labels", "event"),
    [
        (DATA.event == 1, "True"),
        (np.where(DATA.event, "Yes", "no"), "Yes"),
        (pd.Categorical.from_codes(DATA.event, ["well", "ill"]), "ill"),
    ],
)
def test_true_or_the_second_label_is_the_event(labels, event):
    fit = sgdglm("event ~ x", DATA.assign(event=labels), "binomial")
    assert_same(fit, sgdglm("event ~ x", DATA, "binomial"))
    assert event in str(fit.summary(compare=False))


@pytest.mark.parametrize(
    ("family", "value"),
    [
        *(("binomial", 2), ("quasibinomial", -1), ("poisson", -1), ("negative_binomial", -3)),
        *(("gamma", 0), ("inverse_gaussian", 0), (families.tweedie(1.5), -1)),
    ],
)
def test_a_response_outside_the_range(family, value):
    with pytest.raises(SgdglmError, match=f"'y' is outside.* 2 rows, such as {value}"):
        sgdglm("y ~ x", changed("y", [5, 9], value, DATA.assign(y=1)), family)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("label ~ x", "binomial", "'label' has 3 labels.*'maybe', in 2 rows"),
        ("label ~ x", "gaussian", "'label' holds labels"),
        ("cbind(count, count) ~ x", "poisson", "has 2 columns"),
        ("cbind(count, 1 - count) ~ x", "binomial", "must not be negative"),
    ],
)
def test_a_response_of_the_wrong_kind(formula, family, message):
    data = changed("label", [1, 2], "maybe", DATA.assign(label=np.where(DATA.event, "yes", "no")))
    with pytest.raises(SgdglmError, match=message):
        sgdglm(formula, data, family)


def test_counts_that_are_not_whole():
    warned("not whole.*quasipoisson", "cost ~ x", DATA, "poisson")


def test_overdispersion_is_pointed_out():
    def summary(data):
        return str(sgdglm("count ~ x + z", data, "poisson").summary(compare=False))

    assert "quasipoisson" in summary(DATA.assign(count=5 * DATA["count"]))
    assert "quasipoisson" not in summary(DATA)


# Rows, weights and offsets


def test_missing_values_are_dropped_and_counted_by_column():
    data = DATA.assign(w=DATA.z, unused=np.nan)
    for column, rows in {"y": [0], "x": [0, 1, 2], "g": [3, 4], "w": [5]}.items():
        data = changed(column, rows, np.nan, data)
    fit = sgdglm("y ~ I(x > 0) + g", data, weights="w")
    assert_same(fit, sgdglm("y ~ I(x > 0) + g", DATA[6:], weights="z"))
    assert fit.nobs == N - 6
    text = " ".join(str(fit.summary(compare=False)).split())
    assert all(count in text for count in ("y: 1", "x: 3", "g: 2", "w: 1"))


@pytest.mark.parametrize(
    ("formula", "value", "options", "message"),
    [
        ("y ~ z", np.inf, {}, "'z' is infinite in 1 row"),
        ("z ~ x", -np.inf, {}, "'z' is infinite"),
        ("y ~ scale(z)", np.inf, {}, r"'scale\(z\)' is infinite"),
        ("y ~ poly(z, 3)", np.inf, {}, r"'poly\(z, 3\)' is"),
        ("y ~ bs(z)", np.inf, {}, r"'bs\(z\)' is"),
        ("y ~ log(z)", 0, {}, r"'log\(z\)' is infinite"),
        ("y ~ log(z)", -1, {}, r"'log\(z\)' is not a number"),
        ("y ~ np.log(z)", 0, {}, r"'np.log\(z\)' is infinite"),
        ("y ~ offset(log(z))", 0, {}, r"'offset\(log\(z\)\)' is infinite"),
        ("y ~ x", -1, {"weights": "z"}, "'z' must not be negative"),
        ("y ~ x", np.inf, {"weights": "z"}, "'z' is infinite"),
        ("y ~ x", 1, {"weights": "g"}, "'g' must hold numbers"),
        ("y ~ x", 1, {"weights": np.ones(3)}, "weights.*400 rows"),
        ("y ~ x", 1, {"weights": np.ones((N, 2))}, "weights"),
        ("y ~ z", 1e200, {}, "'z' is too large"),
        ("z ~ x", 1e200, {}, "'z' is too large"),
    ],
)
def test_a_bad_value_names_its_term(formula, value, options, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm(formula, changed("z", [7], value), **options)


def test_rows_of_zero_weight_do_not_count():
    kept = DATA.g != "a"
    fit, plain = sgdglm("y ~ x + g", DATA, weights=1.0 * kept), sgdglm("y ~ x + g", DATA[kept])
    assert_same(fit, plain)
    assert (fit.nobs, fit.df_resid) == (plain.nobs, plain.df_resid)
    assert fit.aic == pytest.approx(plain.aic, abs=0.02)


@pytest.mark.parametrize("subset", ["z > 2", DATA.z > 2, (DATA.z > 2)[::-1], list(DATA.z > 2)])
def test_a_subset(subset):
    assert_same(sgdglm("y ~ x", DATA, subset=subset), sgdglm("y ~ x", DATA[DATA.z > 2]))


@pytest.mark.parametrize("given", ["formula", "name", "array"])
def test_an_offset_is_in_the_fit_the_null_deviance_and_predictions(given):
    data = DATA.assign(o=np.log(DATA.z))
    offset = {"formula": None, "name": "o", "array": data.o.to_numpy()}[given]
    fit = sgdglm("count ~ x" + " + offset(o)" * (offset is None), data, "poisson", offset=offset)
    known = sm.GLM(
        data["count"], sm.add_constant(data.x), sm.families.Poisson(), offset=data.o
    ).fit()
    assert_same(fit, known)
    assert fit.null_deviance == pytest.approx(known.null_deviance, abs=0.01)
    predicted = fit.predict(data, offset=offset if given == "array" else None)
    np.testing.assert_allclose(predicted, known.mu, rtol=0.002)
    if given == "array":
        with pytest.raises(SgdglmError, match="needs offset="):
            fit.predict(data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": DATA[:0]}, "No rows are left"),
        ({"data": DATA.assign(x=np.nan)}, r"No rows are left.*missing values \(x: 400\)"),
        ({"data": DATA.assign(x=None)}, "No rows are left"),
        ({"weights": np.zeros(N)}, "No rows are left.*zero weight"),
        ({"subset": "z > 9"}, "No rows are left.*subset"),
        ({"formula": "y ~ Cost"}, "Unknown column 'Cost'. Did you mean 'cost'"),
        ({"weights": "cots"}, "Did you mean 'cost'"),
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"wieghts": "z"}, "Did you mean 'weights'"),
        ({"method": "naturel"}, "Did you mean 'natural'"),
    ],
)
def test_nothing_to_fit_or_a_misspelling(arguments, message):
    with pytest.raises(SgdglmError, match=message):
        sgdglm(**{"formula": "y ~ x", "data": DATA} | arguments)


# Columns


def test_the_order_of_levels():
    text = DATA.g.map(dict(zip("abcd", ["apple", "Banana", "cherry", "Date"], strict=True)))
    names = sgdglm("y ~ g", DATA.assign(g=text)).params.index[1:]
    assert list(names) == ["g[T.Banana]", "g[T.cherry]", "g[T.Date]"]
    ordered = DATA.assign(g=pd.Categorical(DATA.g, list("cadb"), ordered=True))
    assert list(sgdglm("y ~ g", ordered).params.index[1:]) == ["g[T.a]", "g[T.d]", "g[T.b]"]


@pytest.mark.parametrize(
    ("extra", "aliased"),
    [
        ("I(2 * x - z)", "I(2 * x - z)"),
        ("I(0 * x + 0.1)", "I(0 * x + 0.1)"),
        ("I(0 * x)", "I(0 * x)"),
        ("I(g == 'a')", "I(g == 'a')"),
        ("I(x + 1e6)", "I(x + 1000000.0)"),
        ("factor(z > 0)", "factor(z > 0)[True]"),
    ],
)
def test_the_later_of_collinear_columns_is_aliased(extra, aliased):
    fit, named = warned("Aliased", f"event ~ x + z + g + {extra}", DATA, "binomial")
    plain = sgdglm("event ~ x + z + g", DATA, "binomial")
    assert named == [aliased] == list(fit.params.index[fit.params.isna()])
    assert_same(fit, plain, plain.params.index)
    assert fit.df_resid == plain.df_resid
    np.testing.assert_allclose(fit.predict(DATA), plain.fittedvalues, atol=1e-3)


def test_extreme_scales_and_sorted_rows():
    data = DATA.assign(x=DATA.x * 1e-6, z=DATA.z * 1e9).sort_values("event")
    fit, plain = (sgdglm("event ~ x + z", frame, "binomial") for frame in (data, DATA))
    assert np.max(np.abs(fit.params * [1, 1e-6, 1e9] - plain.params) / plain.bse) < 0.02
    np.testing.assert_allclose(fit.bse * [1, 1e-6, 1e9], plain.bse, rtol=0.005)


@pytest.mark.parametrize(
    ("response", "family"), [("y", "gaussian"), ("event", "binomial"), ("count", "poisson")]
)
@pytest.mark.parametrize(
    ("origin", "spread", "right"),
    [
        (2000, 10, "t + I(t^2) + I(t^3)"),
        (2000, 10, "g * poly(t, 2, raw=TRUE)"),
        (2000, 10, "0 + g + t + I(t^2)"),
        *((1.7e9, 100, right) for right in ("t", "0 + g + t", "g * t", "0 + g + g:t", "z * t")),
    ],
)
def test_a_column_far_from_zero_fits_as_its_centred_form(origin, spread, right, response, family):
    t = np.rint(spread * DATA.x / 2)
    far, near = (
        sgdglm(f"{response} ~ {right}", DATA.assign(t=t + at), family) for at in (origin, 0)
    )
    assert far.deviance == pytest.approx(near.deviance, abs=0.01 * near.dispersion)
    assert_same(far, near, far.params.index[-1:])  # the highest term doesn't depend on the origin


def test_an_inverse_link_with_no_intercept():
    fit = sgdglm("cost ~ 0 + z + x", DATA, "gamma")
    with warnings.catch_warnings(action="ignore"):  # statsmodels dislikes its own default link
        model = sm.GLM(DATA.cost, DATA[["z", "x"]], sm.families.Gamma())
    assert_same(fit, model.fit(start_params=[1, 0]))


# Separation

BINARY = [("binomial", link) for link in ("logit", "probit", "cloglog")]
COUNTS = [("poisson", "log"), (families.negative_binomial(3), "log")]


@pytest.mark.parametrize(("family", "link"), BINARY + COUNTS)
@pytest.mark.parametrize(
    ("level", "columns"), [("c", ["g[T.c]"]), ("a", ["Intercept", "g[T.b]", "g[T.c]", "g[T.d]"])]
)
def test_a_level_with_no_events(level, columns, family, link):
    data = DATA.assign(event=DATA.event * (DATA.g != level))
    fit, named = warned("Separation", "event ~ g + x", data, family, link=link)
    assert named == columns == list(fit.pvalues.index[fit.pvalues.isna()])
    assert_same(fit, sgdglm("event ~ g + x", data[data.g != level], family, link=link), ["x"])


@pytest.mark.parametrize(("family", "link"), [*BINARY, ("quasibinomial", "logit")])
@pytest.mark.parametrize(
    ("event", "columns"),
    [
        (DATA.x + DATA.z > 2, ["Intercept", "x", "z", "dose"]),
        ((DATA.event == 1) | (DATA.z > 2.7), ["dose"]),
    ],
    ids=["complete", "partial"],
)
def test_separation_by_numbers(event, columns, family, link):
    data = DATA.assign(event=event, dose=np.maximum(DATA.z - 2.7, 0))
    with pytest.warns(SgdglmWarning) as caught:  # a quasi family may be left with no dispersion
        sgdglm("event ~ x + z + dose", data, family, link=link)
    assert f"exists for {', '.join(map(repr, columns))}. " in str(caught[0].message)


@pytest.mark.parametrize("weight", [1e-6, 1, 1e6])
@pytest.mark.parametrize("family", ["quasibinomial", "quasipoisson", families.tweedie(1.5)])
def test_separation_where_the_dispersion_is_estimated(family, weight):
    data = DATA.assign(event=DATA.event * (DATA.g != "c"), w=weight)
    assert warned("Separation", "event ~ g + x", data, family, weights="w")[1] == ["g[T.c]"]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("kind", ["rare", "heavy tails", "nearly separated"])
def test_no_false_alarm(kind, link):
    rng = np.random.default_rng(1)
    x = rng.standard_cauchy(5000) if kind == "heavy tails" else rng.normal(size=5000)
    eta = {"rare": x - 7.5, "heavy tails": x, "nearly separated": 200 * x}[kind]
    y = eta + rng.logistic(size=5000) > 0
    assert x[y].min() < x[~y].max()
    assert sgdglm("y ~ x", pd.DataFrame({"x": x, "y": y}), "binomial", link=link).converged


# Fits with nothing left over


@pytest.mark.parametrize(
    ("family", "link", "y"),
    [
        ("gaussian", "identity", 1 + 2 * DATA.z),
        ("gamma", "inverse", 1 / (1 + 2 * DATA.z)),
        ("quasipoisson", "log", np.exp(1 + 2 * DATA.z)),
    ],
)
def test_an_exact_fit(family, link, y):
    fit, _ = warned("exact", "y ~ z", DATA.assign(y=y), family, link=link)
    np.testing.assert_allclose(fit.params, [1, 2], rtol=1e-8)
    assert fit.converged and fit.deviance == 0 and fit.pvalues.isna().all()


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "quasipoisson"])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_no_more_rows_than_columns(rows, family):
    with pytest.warns(SgdglmWarning) as caught:
        fit = sgdglm("cost ~ x + z", DATA[:rows], family)
    assert any("No intervals" in str(warning.message) for warning in caught)
    assert list(fit.params.notna()) == [k < rows for k in range(3)]
    assert fit.df_resid == 0 and fit.bse.isna().all()
    np.testing.assert_allclose(fit.fittedvalues, DATA.cost[:rows], rtol=1e-8)


@pytest.mark.parametrize(("family", "y"), [("gaussian", 0), ("gaussian", 0.1), ("gamma", 3)])
def test_a_constant_response(family, y):
    fit, _ = warned("exact", "y ~ x", DATA.assign(y=y), family)
    np.testing.assert_allclose(fit.fittedvalues, y, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "y"), [("binomial", 0), ("binomial", 1), ("poisson", 0), ("quasipoisson", 0)]
)
def test_a_response_that_is_always_at_its_bound(family, y):
    with pytest.warns(SgdglmWarning) as caught:
        fit = sgdglm("y ~ x", DATA.assign(y=y), family)
    assert "Separation" in str(caught[0].message)
    assert fit.pvalues.isna().all()


def test_a_fit_that_did_not_converge():
    fit, _ = warned("did not converge", "event ~ x + g", DATA, "binomial", passes=1, tol=1e-9)
    assert not fit.converged


# Predictions


@pytest.fixture(scope="module")
def fit():
    return sgdglm("count ~ scale(x) * g + ns(z, 3) + factor(event)", DATA, "poisson")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("g", "e", "'g' has a level that the fit never saw: 'e'"),
        ("g", 1, "'g' has a level that the fit never saw: 1"),
        ("event", 2, r"'factor\(event\)' has a level that the fit never saw: 2"),
        ("x", "a", "needs numbers"),
    ],
)
def test_predicting_an_unseen_level(fit, column, value, message):
    with pytest.raises(SgdglmError, match=message):
        fit.predict(DATA.assign(**{column: value}))


@pytest.mark.parametrize(
    "new",
    [
        DATA[["event", "g", "z", "x"]][::-1],
        DATA[7:8],
        DATA[:0],
        DATA[DATA.g == "d"],
        DATA.astype({"event": float, "g": pd.CategoricalDtype(list("dcbae"))}),
    ],
    ids=["other order", "one row", "no rows", "one level", "other types"],
)
def test_predictions_are_the_fitted_values(fit, new):
    pd.testing.assert_series_equal(
        fit.predict(new), fit.fittedvalues[new.index], check_names=False, check_index_type=False
    )


@pytest.mark.parametrize("column", ["x", "z", "g", "event"])
@pytest.mark.parametrize("rows", [[1], [0, 1, 2]])
def test_predictions_are_missing_in_place(fit, column, rows):
    new = changed(column, rows, np.nan, DATA[:3]).set_axis(["p", "q", "p"])
    assert list(fit.predict(new).index) == ["p", "q", "p"]
    expected = fit.fittedvalues[:3].mask(np.isin(range(3), rows))
    np.testing.assert_allclose(fit.predict(new), expected)
