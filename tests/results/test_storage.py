import errno
import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

from sgdglm import SgdglmError, anova, load, sgdglm
from sgdglm._results.atomic import replacing


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "y"])
    return frame.assign(
        g=rng.choice(list("abc"), n), k=rng.negative_binomial(2, 0.4, n), t=1.7e9 + 100 * frame.z
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


@pytest.mark.filterwarnings("ignore:Aliased|There are only")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ bs(x, df=5) + ns(z, 3) + scale(k) * g + poly(k, 2)", {}),
        ("y ~ cr(x, df=4) + C(g, contr.sum) + cut(z, c(-Inf, 0, Inf)) + I(k - mean(k))", {}),
        ("y ~ t * g", {"cov_type": "HC3"}),
        ("k ~ x + offset(z / 9)", {"family": "negative_binomial", "subset": "x > -1"}),
        ("g == 'a' ~ x + factor(k > 2)", {"family": "quasibinomial", "cluster": "k"}),
        ("y ~ x + g", {"method": "implicit", "weights": "k"}),
        ("y ~ x", {"learning_rate": 2 * np.eye(2), "start": pd.Series({"x": 0, "Intercept": 0})}),
        ("y ~ x", {"method": "averaged"}),
        ("y ~ x", {"method": "adagrad"}),
        ("y ~ 0 + offset(x)", {}),
    ],
)
def test_a_round_trip_changes_nothing(data, path, formula, options):
    fit = sgdglm(formula, data, **options)
    summary = str(fit.summary())
    fit.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    interval = None if options.get("method") in ("averaged", "adagrad") else "confidence"
    for copy in (load(path), pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == summary
        assert copy.glance().equals(fit.glance())
        assert copy.predict(data, interval=interval).equals(fit.predict(data, interval=interval))
        assert copy.residuals(data=data).equals(fit.residuals())
        with pytest.raises(SgdglmError, match="data="):
            copy.residuals()


def test_a_loaded_fit_takes_its_rows_again(data, path):
    fit = sgdglm("k ~ x + g", data, "poisson")
    fit.save(path)
    copy = load(path)
    assert "summary(data=" in str(copy.summary())
    for method in ("drop1", "leverage", "marginal_effects", "compare_mle", "predict"):
        assert getattr(copy, method)(data=data).equals(getattr(fit, method)())
    assert anova(copy, data=data).equals(anova(fit))
    assert copy.update("~ x", data=data).params.equals(fit.update("~ x").params)
    with pytest.raises(SgdglmError, match="not the data"):
        copy.drop1(data=data[1:])


def test_no_rows_are_kept(data, path):
    data = data[:900]
    bare, weights = data.z.to_numpy(), 1.0 + data.k
    fit = sgdglm("y ~ x + bare", data, weights=weights, subset=data.x > -2)
    fit.save(path)
    assert path.stat().st_size < 5000 and len(pickle.dumps(fit)) < 5000
    for copy in (load(path), pickle.loads(pickle.dumps(fit))):
        assert copy.predict(data.assign(bare=bare)).equals(fit.predict(data))
        with pytest.raises(SgdglmError, match="bare"):
            copy.predict(data)
        with pytest.raises(SgdglmError, match="weights= was an array"):
            copy.residuals(data=data)
        given = data.assign(**{"bare": bare, "(weights)": weights, "(subset)": data.x > -2})
        assert copy.residuals(data=given).equals(fit.residuals())


def test_a_scalar_rate_takes_space_in_proportion_to_p(path):
    wide, sizes = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 201))).add_prefix("x"),
        [],
    )
    for p in (100, 200):
        sgdglm("x0 ~ .", wide.iloc[:, : p + 1], method="implicit").save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 2.1 * sizes[0]


def own_fit(data):
    bend, power, knots, codes = (
        (lambda x: np.abs(x)),
        2,
        np.array([-1.0, 1]),
        {"a": 1, "b": 5, "c": 2},
    )
    sp = special
    assert all(name is not None for name in (bend, power, knots, codes, sp))  # the formula's names
    return sgdglm(
        "y ~ bend(x) + I(k^power) + ns(z, knots=knots) + g.map(codes) + sp.expit(x) + np.sin(z)",
        data,
    )


def test_functions_are_looked_up_and_constants_are_saved(data, path):
    fit = own_fit(data)
    fit.save(path)
    with pytest.raises(SgdglmError, match="your function 'bend'"):
        load(path)
    bend, sp, power = np.abs, special, 3  # noqa: F841
    assert load(path).predict(data).equals(fit.predict(data))


def test_pickle_survives_lambdas_and_modules(data):
    fit = own_fit(data)
    assert pickle.loads(pickle.dumps(fit)).predict(data).equals(fit.predict(data))
    fit = sgdglm("y ~ I((special).expit(x))", data)
    assert pickle.loads(pickle.dumps(fit)).predict(data).equals(fit.predict(data))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "[1]", "not a fit"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "version 4.*Upgrade"),
        (lambda text: text.replace('"deviance"', '"other"'), "damaged.*deviance"),
        (
            lambda text: text.replace(
                '"coordinates": {"values": [', '"coordinates": {"values": [1,'
            ),
            "damaged",
        ),
    ],
)
def test_bad_files(data, path, spoil, message):
    sgdglm("y ~ x", data).save(path)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(SgdglmError, match=message):
        load(path)


def test_bad_paths(data, path):
    with pytest.raises(SgdglmError, match="Can't read"):
        load(path)
    for target in (path / "deeper.json", path.parent):
        with pytest.raises(SgdglmError, match="Can't write"):
            sgdglm("y ~ x", data).save(target)


def test_a_full_disk_leaves_the_old_file(data, path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SgdglmError, match=r"Can't write.*No space left"):
        sgdglm("y ~ x", data).save(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_a_failed_write_leaves_the_old_file(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_rows_are_known_on_a_machine_that_rounds_otherwise(data, path):
    def curve(x):
        return np.exp(x)

    here = sgdglm("curve(y) ~ curve(x) + z", data)
    here.save(path)

    def curve(x):  # noqa: F811
        return np.nextafter(np.exp(x), np.inf)

    there = load(path)
    np.testing.assert_allclose(there.residuals(data=data), here.residuals(), atol=1e-12)
    smaller = sgdglm("w ~ z", data.assign(w=curve(data.y)))
    pd.testing.assert_frame_equal(
        anova(smaller, there).reset_index(drop=True),
        anova(here.update(". ~ z"), here).reset_index(drop=True),
    )
    for changed in (
        data.assign(x=data.x.mask(data.index == 0, 1)),
        data.assign(x=data.x[::-1].values),
    ):
        with pytest.raises(SgdglmError, match="have changed"):
            there.residuals(data=changed)
