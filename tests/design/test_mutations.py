"""A damaged formula or hypothesis either works or raises our error, and never warns."""

import json
import random
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sgdglm import SgdglmError, sgdglm
from sgdglm._design.formula.binding import bind
from sgdglm._sources.inputs import as_table
from sgdglm._sources.table import opened

R = json.loads((Path(__file__).parent / "r_expressions.json").read_text())
DATA = pd.DataFrame(R["data"])
FORMULAS = [f"y ~ {right}" for right in R["cases"]] + [
    "cbind(k, m) ~ (x + g + flag)^2 - x:g + offset(log(m))",
    "log(x) ~ 0 + g / m + k %in% g | flag + k^m + factor(g):k",
    "g ~ . - day + relevel(factor(k), ref='2') + cr(x, df=3) + np.log(x) + x.clip(1, 2)",
    "y ~ C(g, Treatment('b')) * C(k, contr.poly) + Q('x') + {x * k} + `m` + g.str[0]",
]
HYPOTHESES = ["x = 0", "x + 2 * x:g[T.b] = g[T.B] / 3, Intercept = 1", "-(x - 1e-3) = `g[T.b]` = 0"]
STRAYS = [
    *"()[]{}~|^:$,=`'\"\\.-#\0\u0301",
    "1e999",
    "9" * 400,
    "0",
    "-1",
    "NA",
    "NULL",
    "Inf",
    "''",
]


def mutants(texts, count, seed):
    """Each has one or two tokens dropped, added, replaced or repeated."""
    rng = random.Random(seed)
    split = [re.findall(r"[\w.]+|'[^']*'|%\w*%|\s+|.", text) for text in texts]
    pool = sorted({token for tokens in split for token in tokens}) + 3 * STRAYS
    words = [token for token in pool if token[0].isalnum() or token[0] == "'"]
    for _ in range(count):
        tokens = list(rng.choice(split))
        for _ in range(rng.choice([1, 1, 2])):
            k = rng.randrange(len(tokens))
            if tokens[k] in words and rng.random() < 0.8:  # which mostly still parses
                tokens[k] = rng.choice(words)
            else:
                other = rng.choice(pool)
                tokens[k] = rng.choice(["", other, other + tokens[k], tokens[k] * 2000]) or " "
        yield "".join(tokens)


def outcomes(call, texts):
    """How many texts worked, and how many were refused."""
    refused = []
    for text in texts:
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            try:
                call(text)
                refused.append(False)
            except SgdglmError:
                refused.append(True)
            except Exception as error:
                pytest.fail(f"{text[:200]!r} raised {error!r}")
        assert not seen, f"{text[:200]!r} warned: {seen[0].message}"
    return refused.count(False), refused.count(True)


def read(formula):
    with opened(as_table(DATA, {}), bind(formula, DATA.columns, {})) as rows:
        rows.spec.code_new_rows(DATA, {})


def test_formulas():
    assert min(outcomes(read, mutants(FORMULAS, 1500, seed=0))) > 25


def test_hypotheses():
    fit = sgdglm("y ~ x * g", DATA)

    def test(hypothesis):
        assert not np.isnan(fit.wald_test(hypothesis).pvalue)

    assert min(outcomes(test, mutants(HYPOTHESES, 500, seed=0))) > 25
