"""A fit of each kind that a saved file must hold. Saved files were made from these: only add."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def rows(seed=0, n=1200):
    # RandomState's stream is the same in every NumPy, so saved fits know their rows again.
    rng = np.random.RandomState(seed)
    x, z, noise = rng.standard_normal((3, n)).round(6)
    g, count = (
        rng.choice(list("abcd"), n),
        rng.poisson(np.exp(0.6 + 0.3 * x) * rng.gamma(3, 1 / 3, n)),
    )
    event = rng.uniform(size=n) < 1 / (1 + np.exp(-x))
    columns = {
        "y": (1 + x + noise).round(6),
        "x": x,
        "z": z,
        "g": g,
        "count": count,
        "event": event,
    }
    return pd.DataFrame(columns).assign(
        t=1.7e9 + 100 * z,
        year=2000 + rng.randint(20, size=n),
        firm=rng.randint(40, size=n),
        w=1 + rng.randint(3, size=n),
        gappy=np.where(noise > 1.5, np.nan, z),
        twice=2 * x,
        never=event & (g != "c"),
        positive=np.exp(0.3 * x + noise / 3).round(6),
        rank=np.digitize(x + rng.logistic(size=n), [-1, 0.5, 2]),
        visits=count * (rng.uniform(size=n) < 1 / (1 + np.exp(-0.8 - z))),
        **{"a b": rng.standard_normal(n).round(6)},
    )


_UNREAD = (
    "- g - count - event - t - year - firm - w - gappy - twice - never - positive - rank - visits"
)

# Those that format 1 could hold.
OLD_KINDS = {
    "linear": ("y ~ x * g", {}),
    "dot": (f"y ~ z + (. {_UNREAD})^2", {}),
    "transforms": (
        "y ~ bs(x, df=4) + ns(z, 2) + poly(firm, 2) + cut(year, 3) + I(w - mean(w))",
        {"subset": "abs(x) < @limit"},
    ),
    "splines": ("y ~ cr(x, df=4) + cc(z, df=3) + C(g, contr.sum) + I(w > quantile(w, 0.4))", {}),
    "own names": ("y ~ scale(x) + I(z > limit) + np.sin(z) + Q('a b') + gappy.fillna(0)", {}),
    "far from zero": ("y ~ t * g", {}),
    "rotated": ("y ~ year + I(year^2) + I(year^3) + g", {}),
    "aliased": ("y ~ x + twice + g + I(g == 'b')", {}),
    "separated": ("never ~ x + g", {"family": "binomial"}),
    "missing": ("g == 'a' ~ gappy + factor(w > 1)", {"family": "quasibinomial", "link": "probit"}),
    "trials": ("cbind(count, w) ~ x", {"family": "binomial"}),
    "poisson": ("count ~ x + g + offset(log(w))", {"family": "poisson", "offset": "z"}),
    "negative binomial": ("count ~ x + g", {"family": "negative_binomial"}),
    "gamma": ("positive ~ x", {"family": "gamma", "link": "log", "weights": "w"}),
    "HC1": ("event ~ x + g", {"family": "binomial", "cov_type": "HC1"}),
    "HC3": ("y ~ x + g", {"cov_type": "HC3"}),
    "clustered": ("y ~ x + g", {"cluster": "firm"}),
    "no coefficients": ("y ~ 0 + offset(x)", {}),
    "implicit": ("y ~ x + g", {"method": "implicit"}),
    "explicit": ("y ~ x + g", {"learning_rate": "min-variance-matrix"}),
    "given rate": ("y ~ x", {"learning_rate": 2 * np.eye(2), "start": [1, 1], "passes": 2}),
    "raw columns": ("y ~ x + g", {"method": "implicit", "standardize": False, "replace": True}),
    "averaged": ("y ~ x + g", {"method": "averaged"}),
    "adagrad": ("y ~ x + g", {"method": "adagrad"}),
    "svrg": ("y ~ x + g", {"method": "svrg"}),
    "robust svrg": ("count ~ x + g", {"family": "poisson", "method": "svrg", "cov_type": "HC0"}),
}

NEW_KINDS = {
    "absorbed": ("count ~ x | firm + g^year", {"family": "poisson", "cluster": ["firm", "year"]}),
    "islands": ("y ~ x | firm + I(firm %/% 10 * 100 + year)", {}),
    "frequencies": ("y ~ x + g", {"freq_weights": "w", "cov_type": "HC1"}),
    "firth": ("never ~ x + g", {"family": "binomial", "firth": True}),
    "tweedie": ("I(count * positive) ~ x", {"family": "tweedie"}),
    "multinomial": ("g ~ x + twice + factor(w)", {"family": "multinomial", "cov_type": "HC0"}),
    "ordinal": ("rank ~ t + g", {"family": "ordinal", "link": "probit"}),
    "zero-inflated": (
        "visits ~ x + g",
        {"family": "zero_inflated_negative_binomial", "zero": "~ z + offset(x / 9)"},
    ),
    "hurdle": ("visits ~ x + g", {"family": "hurdle_poisson"}),
}

# Those that only format 3 can hold.
KINDS_OF_3 = {
    "lasso": ("event ~ x + z + g", {"family": "binomial", "penalty": "lasso", "strength": 0.02}),
    "elastic net": (
        "rank ~ x + z + g",
        {
            "family": "ordinal",
            "penalty": "elastic_net",
            "strength": [0.1, 0.01, 0],
            "folds": "w",
            "unpenalized": ["z"],
        },
    ),
    "ridge": ("y ~ x + twice + g", {"penalty": "ridge", "strength": "cv-1se", "cluster": "firm"}),
    "cox": ("Surv(positive, event) ~ x + twice + strata(g)", {"family": "cox", "cluster": "firm"}),
    "cox with entry": (
        "Surv(w, w + count + 1, event) ~ x + g",
        {"family": "cox", "ties": "breslow", "weights": "positive"},
    ),
    "conditional logit": ("event ~ x + g | firm^year", {"family": "conditional_logit"}),
    "mixed": ("y ~ x + g + (x | firm) + (1 | year)", {"weights": "w"}),
    "smooth": ("event ~ g + s(x) + s(z, k=5, by=g)", {"family": "binomial"}),
    "mixed and smooth": (
        "count ~ s(x) + s(year, k=6, period=c(2000, 2020)) + (z || firm)",
        {"family": "negative_binomial"},
    ),
    "survey": (
        "event ~ x + g",
        {"family": "binomial", "sampling_weights": "positive", "strata": "w", "cluster": "firm"},
    ),
    "HAC": ("y ~ x + g", {"cov_type": "HAC", "time": "year", "lags": 2}),
    "instruments": ("y ~ g | x ~ count + rank", {}),
    "absorbed instruments": ("y ~ z | firm | x ~ rank", {"cluster": "year"}),
    "cancelling scores": ("y ~ x + I(firm == 3)", {"cluster": "firm"}),
}


# Models on columns that format 1 read or spelt otherwise.
TYPED_KINDS = {
    "floats as text": ("y ~ as.character(real)", {}),
    "truth as text": ("y ~ as.character(truth)", {}),
    "text compared": ("y ~ I(as.character(truth) == 'True')", {}),
    "gaps as text": ("y ~ as.character(gappy)", {}),
    "gaps as levels": ("y ~ factor(gappy)", {}),
    "gaps as clusters": ("y ~ real", {"cluster": "ids"}),
    "dates as clusters": ("y ~ real", {"cluster": "day"}),
}


def typed_routes(folder):
    """The same rows in pandas, in Arrow and in a Parquet file."""
    i = np.arange(200)
    data = pd.DataFrame({"y": i * 37 % 11 / 4, "real": i % 4 / 2, "truth": i % 3 == 0})
    data["gappy"], data["ids"] = (pd.Series(i % k, dtype="Int64").mask(i == k) for k in (5, 40))
    data["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(i % 35, "D")).date
    table = pa.Table.from_pandas(data).replace_schema_metadata(None)
    pq.write_table(table, folder / "rows.parquet")
    return {"pandas": data, "Arrow": table, "Parquet": str(folder / "rows.parquet")}
