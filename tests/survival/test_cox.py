"""Cox's model: its routes, its hard cases, its curves and its refusals."""

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, newton_distance, plain_partial_likelihood
from scipy import stats

from sgdglm import SgdglmError, SgdglmWarning, anova, load, sgdglm, table
from sgdglm._cli import main
from sgdglm._models.survival import partial_likelihood
from sgdglm._solvers.problem import Problem

FULL = "Surv(start, stop, died) ~ x + arm + strata(site)"
PLAIN = "Surv(stop, died) ~ x + arm"


@pytest.fixture(scope="module")
def data():
    return cohort(1500)


@pytest.fixture(scope="module")
def fit(data):
    return sgdglm(FULL, data, "cox")


def assert_same(first, second):
    assert first.converged and second.converged
    np.testing.assert_allclose(first.params, second.params, atol=0.02 * second.bse.min())
    np.testing.assert_allclose(first.bse, second.bse, rtol=0.005)


@pytest.mark.parametrize("far_out", [0, 30])
def test_the_certificate_holds_by_other_arithmetic(far_out):
    data = cohort(300)
    data.loc[0, "x"] += far_out
    fit = sgdglm(FULL, data, "cox", weights="w")
    loss = plain_partial_likelihood(data, fit.model_matrix().to_numpy())
    distance, errors = newton_distance(loss, fit.params.to_numpy())
    assert fit.converged and distance < 0.01
    assert fit.llf == pytest.approx(-loss(fit.params.to_numpy()))
    np.testing.assert_allclose(fit.bse, errors, rtol=0.005)


def test_a_fit_cut_short_says_so(data):
    with pytest.warns(SgdglmWarning, match="did not converge"):
        assert not sgdglm(FULL, data, "cox", passes=1, tol=1e-9).converged


def test_the_first_pass_is_stochastic_and_every_other_step_is_counted(data, monkeypatch):
    batches, whole, sums = {}, set(), Problem.sums

    def spy(problem, theta, detail, batch=None):
        if batch is not None:
            batches.setdefault(batch, theta.tobytes())
        elif detail > 1:
            whole.add(theta.tobytes())
        return sums(problem, theta, detail, batch)

    monkeypatch.setattr(Problem, "sums", spy)
    summary = " ".join(str(sgdglm(FULL, data, "cox").summary(False)).split())
    assert len(set(batches.values())) == 8
    assert f"{len(whole) - 1} of Newton's method" in summary and "a last step on all" in summary


@pytest.mark.parametrize("route", ["csv", "parquet", "dask"])
def test_every_route_gives_the_same_fit(route, data, tmp_path):
    rows = dd.from_pandas(data, npartitions=3)
    if route != "dask":
        rows = [str(tmp_path / f"{k}.{route}") for k in range(3)]
        for path, part in zip(rows, np.array_split(data.index, 3), strict=True):
            getattr(data.loc[part], f"to_{route}")(path, index=False)
    found, wanted = (sgdglm(FULL, each, "cox", cluster="family") for each in (rows, data))
    assert_same(found, wanted)
    for ask in (
        lambda fit: fit.margins("arm", times=[20])[["estimate", "se"]],
        lambda fit: fit.test_proportional(),
        lambda fit: fit.score(),
    ):
        np.testing.assert_allclose(ask(found), ask(wanted), rtol=0.005)


def test_frequencies_are_repeated_rows(data):
    counted = sgdglm(FULL, data, "cox", freq_weights="w", cov_type="HC1")
    repeated = sgdglm(FULL, data.loc[data.index.repeat(data.w)], "cox", cov_type="HC1")
    assert_same(counted, repeated)
    assert counted.nobs == repeated.nobs
    pd.testing.assert_frame_equal(counted.margins(times=9), repeated.margins(times=9), rtol=1e-3)
    pd.testing.assert_frame_equal(
        counted.test_proportional(), repeated.test_proportional(), rtol=1e-3
    )


def test_splitting_follow_up_changes_nothing(data, fit):
    middle = (data.start + data.stop) / 2
    split = pd.concat([data.assign(stop=middle, died=0), data.assign(start=middle)])
    assert_same(sgdglm(FULL, split, "cox"), fit)


def test_shifts_units_and_rounding_change_nothing(data, fit):
    moved = data.assign(x=data.x + 1.7e9, died=data.died + 1, big=5000.0)
    moved["start"], moved["stop"] = data.start / 10, data.start / 10 + (data.stop - data.start) / 10
    other = sgdglm(FULL, moved, "cox", offset="big")
    assert_same(other, fit)
    ours, theirs = other.margins("arm", times=2), fit.margins("arm", times=20)
    np.testing.assert_allclose(ours[["estimate", "se"]], theirs[["estimate", "se"]], rtol=1e-3)


def test_other_ways_to_write_the_response(data):
    wanted = sgdglm(PLAIN, data, "cox")
    spans = data.assign(span=pd.to_timedelta(data.stop, "D"))
    for response in ("Surv(span, died == 1)", "survival::Surv(event=died, time=stop)"):
        assert_same(sgdglm(f"{response} ~ x + arm - 1", spans, "cox"), wanted)


def test_a_callers_own_functions_keep_their_meaning(data):
    def Surv(a, b):
        return a * b

    def strata(a):
        return 2 * a

    fit = sgdglm("Surv(x, w) ~ strata(stop)", data)
    assert_same(fit.update(), fit)
    assert fit.params.iloc[1] == pytest.approx(np.polyfit(2 * data.stop, data.x * data.w, 1)[0])


def test_a_column_that_the_strata_explain_is_aliased(data, fit):
    rows = data.assign(size=data.site * 1.1, sum=data.x + data.site, one=3.0)
    with pytest.warns(SgdglmWarning, match="'size', 'sum', 'one'.*sum is a combination of x"):
        found = sgdglm(f"{FULL} + size + sum + one", rows, "cox")
    np.testing.assert_allclose(found.params.dropna(), fit.params, atol=1e-4)


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_without_events_is_separated(level, data):
    rows = data.assign(died=data.died * (data.arm != level))
    with pytest.warns(SgdglmWarning, match=r"Separation.*no finite estimate.*arm\[T.c\]"):
        fit = sgdglm(FULL, rows, "cox")
    rest = sgdglm(FULL, rows[rows.arm != level], "cox")
    assert fit.converged
    assert list(fit.pvalues.isna()) == [False, level == "a", True]
    assert fit.params["x"] == pytest.approx(rest.params["x"], abs=0.01 * rest.bse["x"])
    with pytest.warns(SgdglmWarning, match="Because of separation"):
        assert fit.margins("arm", times=10).se.isna().all()


def test_a_level_with_one_event_is_not_separated(data):
    is_kept = (data.arm != "c") | (data.index == data.query("arm == 'c' and died").index[0])
    assert sgdglm(FULL, data.assign(died=data.died * is_kept), "cox").pvalues.notna().all()


def test_without_terms_the_curve_is_nelson_and_aalens():
    rows = pd.DataFrame({"t": [1, 2, 2, 3, 4], "d": [1, 1, 1, 0, 1]})
    fit = sgdglm("Surv(t, d) ~ 1", rows, "cox", ties="breslow")
    found = fit.margins(times=[0.5, 1, 3])
    np.testing.assert_allclose(found.estimate, np.exp(-np.array([0, 1 / 5, 1 / 5 + 2 / 4])))
    np.testing.assert_allclose(found.se / found.estimate, np.sqrt([0, 1 / 25, 1 / 25 + 2 / 16]))
    assert (found.lower[0], found.upper[0]) == (1, 1) and "Events" in str(fit.summary())
    with pytest.warns(SgdglmWarning, match="No row was followed past time 4"):
        fit.predict(type="survival", times=5)


def test_adjusted_survival_averages_the_predictions(data, fit):
    found = fit.margins("arm", times=[10, 30])
    curves = [fit.predict(data.assign(arm=a), type="survival", times=[10, 30]) for a in "abc"]
    np.testing.assert_allclose(found.estimate, np.ravel([curve.mean() for curve in curves]))
    difference = fit.margins("arm", contrast="difference", times=[10, 30])
    assert difference.estimate[0] == pytest.approx(found.estimate[2] - found.estimate[0])
    odds = found.estimate / (1 - found.estimate)
    ratio = fit.margins("arm", contrast="odds_ratio", times=10)
    assert ratio.estimate[0] == pytest.approx(odds[2] / odds[0])
    np.testing.assert_allclose(fit.predict(), np.exp(fit.model_matrix() @ fit.params))


def test_adjusted_survival_in_another_population(data, fit):
    old = data.query("site == 1")[["x", "arm", "site"]]
    found = fit.margins("arm", times=10, newdata=old)
    wanted = fit.margins("arm", over="site", times=10).query("site == 1")
    np.testing.assert_allclose(found[["estimate", "se"]], wanted[["estimate", "se"]])


def test_a_clustered_curves_error_is_the_infinitesimal_jackknifes():
    data = cohort(120).assign(w=1.0, family=np.arange(120) % 6)
    newdata = data.assign(arm="b")

    def adjusted(weights):
        fit = sgdglm(FULL, data, "cox", weights=weights, ties="breslow", tol=1e-7)
        return fit.predict(newdata, type="survival", times=15).mean().item()

    slopes = [(adjusted(1 + 1e-4 * (data.family == k)) - adjusted("w")) / 1e-4 for k in range(6)]
    with pytest.warns(SgdglmWarning, match="only 6 clusters"):
        fit = sgdglm(FULL, data, "cox", cluster="family", ties="breslow")
    se = fit.margins({"arm": "b"}, times=15).se.item()
    assert se == pytest.approx(np.linalg.norm(slopes) * np.sqrt(6 / 5), rel=0.002)


def test_the_robust_test_of_proportionality_is_the_score_test_of_a_term_in_time():
    data = cohort(150).assign(family=np.arange(150) % 30)
    fit = sgdglm(
        "Surv(start, stop, died) ~ x",
        data,
        "cox",
        weights="w",
        cluster="family",
        tol=1e-7,
        ties="breslow",
    )
    start, stop, died, x, w = data[["start", "stop", "died", "x", "w"]].to_numpy().T[:, :, None]
    times = np.unique(stop[died == 1])
    at_risk, events = (start < times) & (times <= stop), died * (stop == times)
    g = 1 - np.r_[1, np.cumprod(1 - events.sum(axis=0) / at_risk.sum(axis=0))[:-1]]
    risk = w * at_risk * np.exp(fit.params["x"] * x)
    share = risk / risk.sum(axis=0)
    gaps, expected = x - (share * x).sum(axis=0), share * (w * events).sum(axis=0)
    centre = np.average(g, weights=(expected * gaps**2).sum(axis=0))
    scores = np.bincount(data.family, (gaps * (w * events - expected)) @ (g - centre))
    wanted = scores.sum() ** 2 / (scores @ scores * 30 / 29)
    found = fit.test_proportional().loc["x"]
    assert found.statistic == pytest.approx(wanted, rel=1e-4)
    assert found.pvalue == pytest.approx(stats.f.sf(wanted, 1, 29), rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"sampling_weights": "big", "strata": "site"},
        {"sampling_weights": "big", "cluster": "row"},
        {"weights": "big", "cluster": "row"},
        {"weights": "big", "cov_type": "HAC", "time": "row", "lags": 0},
    ],
)
def test_sandwiches_of_single_rows_agree_whatever_the_weights_scale(options, data):
    rows = data.assign(big=1000.0 * data.w, row=data.index)
    found = sgdglm(FULL, rows, "cox", **options)
    wanted = sgdglm(FULL, rows, "cox", weights="w", cov_type="HC0")
    for ask in (
        lambda fit: fit.test_proportional().statistic,
        lambda fit: fit.margins("arm", times=[0, 10]).se,
    ):
        np.testing.assert_allclose(ask(found), ask(wanted), rtol=0.005)


def test_a_stratum_within_one_cluster_has_no_robust_curve(data):
    rows = data.assign(family=data.family.mask(data.site == 0, -1))
    with pytest.warns(SgdglmWarning, match=r"no robust error.*1 margin \(site = 0"):
        found = sgdglm(FULL, rows, "cox", cluster="family").margins(over="site", times=10)
    assert list(found.se.isna()) == [True, False, False]


def test_a_level_within_one_cluster_has_no_robust_error(data):
    rows = data.assign(family=data.family.mask(data.arm == "c", -1))
    with pytest.warns(SgdglmWarning, match=r"arm\[T.c\]"):
        fit = sgdglm(FULL, rows, "cox", cluster="family")
    assert list(fit.bse.isna()) == [False, False, True]
    with pytest.warns(SgdglmWarning, match="no robust error"):
        assert fit.margins("arm", times=10).se.isna().all()
    with pytest.raises(SgdglmError, match="some scores cancel"):
        fit.test_proportional()


@pytest.mark.filterwarnings("ignore:There are only 3 clusters")
def test_too_few_clusters_give_no_joint_test(data):
    with pytest.warns(SgdglmWarning, match="no test of 'GLOBAL'"):
        found = sgdglm(PLAIN, data, "cox", cluster="site").test_proportional()
    assert list(found.pvalue.isna()) == [False, False, True]


def test_tests_updates_and_tables(data, fit):
    smaller = fit.update(". ~ . - arm")
    assert "strata(site)" in repr(smaller)
    assert anova(smaller, fit).statistic.iloc[1] == pytest.approx(
        fit.drop1().statistic["arm"], abs=0.01
    )
    limit = fit.conf_int(method="profile").loc["x", "upper"]
    held = sgdglm(FULL.replace("x", f"offset({limit} * x)"), data, "cox")
    assert 2 * (fit.llf - held.llf) == pytest.approx(3.841, abs=0.02)
    pooled = fit.update(". ~ . - strata(site)")
    with pytest.raises(SgdglmError, match="different strata"):
        anova(pooled, fit)
    text = str(table([pooled, fit], exponentiate=True))
    assert "Hazard ratio" in text and f"{data.died.sum():,}" in text and "site effects" not in text
    assert "Stratified by" in text
    assert fit.compare_mle().difference_in_se.abs().max() < 0.01


def test_held_out_rows_have_risk_sets_of_their_own(fit):
    new = cohort(200, seed=1).assign(w=1)
    loss = plain_partial_likelihood(new, fit.model_matrix(new).to_numpy())
    assert fit.score(new)["llf"] == pytest.approx(-loss(fit.params.to_numpy()))


def test_the_plot_draws_the_margins(fit):
    matplotlib.use("Agg")
    lines = fit.plot("survival", at="arm").axes[0].lines
    times, values = lines[1].get_data()
    assert len(lines) == 3 and values[0] == 1
    assert values[9] == pytest.approx(fit.margins({"arm": "b"}, times=times[9]).estimate.item())
    matplotlib.pyplot.close("all")


def test_the_command_saves_and_predicts(data, tmp_path, capsys):
    rows, saved, out = (str(tmp_path / name) for name in ("rows.csv", "fit.json", "out.csv"))
    data.to_csv(rows, index=False)
    main([FULL, rows, "--family", "cox", "--ties", "breslow", "--save", saved, "--no-compare"])
    assert "Breslow's" in capsys.readouterr().out
    main(["predict", saved, rows, "-o", out, "--type", "survival", "--times", "5", "20"])
    fit = sgdglm(FULL, data, "cox", ties="breslow")
    wanted = fit.predict(type="survival", times=[5, 20])
    np.testing.assert_allclose(pd.read_csv(out), wanted, atol=1e-4)
    assert load(saved).update(data=data).llf == pytest.approx(fit.llf)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": -1}, "'start' is negative in 1 row"),
        ({"stop": np.inf}, "stop.* is infinite in 1 row"),
        ({"start": 5, "stop": 5}, "'stop' is not after the start 'start' in 1 row"),
        ({"died": 2}, "'died' must be 0 and 1.*'0', '1', '2'"),
    ],
)
def test_a_bad_value_is_named(change, message, data):
    rows = data.copy()
    for name, value in change.items():
        rows.loc[7, name] = value
    with pytest.raises(SgdglmError, match=message):
        sgdglm(FULL, rows, "cox")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(stop - 9, died) ~ x", {}, "'stop - 9' is negative"),
        ("Surv(stop, 0 * died) ~ x", {}, r"no events: '0 \* died'"),
        ("Surv(day, died) ~ x", {}, "'day' holds dates, where a duration"),
        ("Surv(stop, arm) ~ x", {}, "For labels, write a condition"),
        ("Surv(stop) ~ x", {}, "needs an event"),
        ("stop ~ x", {}, "needs the response Surv"),
        ("x ~ Surv(stop, died)", {"family": "gaussian"}, "goes to the left"),
        (PLAIN, {"family": "poisson"}, r'Surv\(stop, died\) is for family="cox"'),
        ("died ~ x + strata(site)", {"family": "binomial"}, r"strata\(site\) is for"),
        ("died ~ x", {"family": "binomial", "ties": "breslow"}, "ties=.* is for"),
        (PLAIN, {"ties": "exact"}, "ties"),
        (f"{PLAIN} | site", {}, r"write strata\(g\)"),
        (f"{PLAIN} * strata(site)", {}, "a term by itself"),
        (PLAIN, {"method": "implicit"}, "a method other than"),
        (PLAIN, {"cov_type": "HC3"}, "leverages"),
        (PLAIN, {"penalty": "lasso"}, "Cox's model.*can't use penalty="),
        (f"{PLAIN} + s(start, k=4)", {}, r"Cox's model.*ns\(x, 4\)"),
        (PLAIN, {"firth": True}, "firth=True is for"),
        (PLAIN, {"start": [1e4, 0, 0]}, "At the start"),
    ],
)
def test_a_bad_call_is_refused(formula, options, message, data):
    with pytest.raises(SgdglmError, match=message):
        sgdglm(formula, data.assign(day=pd.Timestamp("2020-01-01")), **{"family": "cox"} | options)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.margins("arm"), "without times="),
        (lambda fit: fit.margins("site", times=3), "Use over="),
        (lambda fit: fit.margins(times=[-1]), "times= takes"),
        (lambda fit: fit.marginal_effects(), "gives none a mean"),
        (lambda fit: fit.predict(type="survival"), "go together"),
        (lambda fit: fit.predict(type="survival", times=1, interval="confidence"), "margins"),
        (lambda fit: fit.predict(cohort(9).assign(site=7)), "'site' has a level"),
        (lambda fit: fit.residuals("response"), "gives none a mean"),
        (lambda fit: fit.plot("calibration"), "gives none a mean"),
        (lambda fit: fit.plot("residuals"), "gives none a mean"),
        (lambda fit: fit.leverage(), "gives none a mean"),
        (lambda fit: fit.add_rows(cohort(9)), "Fit all the rows again"),
        (lambda _: sgdglm("x ~ w", cohort(9)).test_proportional(), 'for family="cox"'),
        (lambda _: sgdglm("x ~ w", cohort(9)).margins(times=1), 'for family="cox"'),
    ],
)
def test_what_a_fit_cant_do_is_refused(ask, message, fit):
    with pytest.raises(SgdglmError, match=message):
        ask(fit)


@pytest.mark.parametrize("limit", ["MOST_EVENTS", "MOST_CELL_VALUES"])
def test_sizes_past_a_limit_are_refused(limit, data, monkeypatch):
    monkeypatch.setattr(partial_likelihood, limit, 50)
    with pytest.raises(SgdglmError, match="past the limit of 50"):
        sgdglm(FULL, data, "cox")


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_risks_that_cancel_are_never_certified(data):
    later = 100 * data.family
    rows = data.assign(start=data.start + later, stop=data.stop + later, x=data.x + later / 30)
    with pytest.warns(SgdglmWarning, match="more than a float can hold"):
        assert not sgdglm(FULL, rows, "cox").converged
