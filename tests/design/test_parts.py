"""The parts of a model beside its terms: absorbed factors, clusters, a zero part, frequencies."""

import operator
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sgdglm import SgdglmError
from sgdglm._design.coding.extension import extended
from sgdglm._design.coding.spec import specify
from sgdglm._design.expressions.evaluate import Scope
from sgdglm._design.formula.binding import bind
from sgdglm._design.reading.chunk import read_chunk
from sgdglm._design.reading.ids import encode_ids
from sgdglm._sources.inputs import as_table
from sgdglm._sources.table import opened


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    return pd.DataFrame(
        {
            "y": rng.poisson(2, n),
            "x": rng.normal(size=n),
            "g": rng.choice(list("abc"), n),
            "near": rng.integers(-5, 40, n),
            "far": 2**60 + rng.integers(0, 30, n) * 10**9 + 1,
            "gappy": np.where(rng.random(n) < 0.02, np.nan, rng.integers(0, 9, n)),
            "text": rng.choice(["é", "b", "B", "x" * 80], n, p=[0.4, 0.3, 0.29, 0.01]),
            "f": rng.integers(0, 4, n),
        }
    )


def read(formula, frames, **options):
    model = bind(formula, frames[0].columns, {}, **options)
    chunks, scans = zip(*(read_chunk(Scope(model, frame)) for frame in frames), strict=True)
    scan = reduce(operator.add, scans)
    spec = specify(model, scan)
    return spec, scan, [spec.code(chunk) for chunk in chunks]


@pytest.mark.parametrize("rows", [300, 17])
@pytest.mark.parametrize("factor", ["near", "far", "gappy", "text", "g^near", "text:gappy:far"])
def test_an_absorbed_factor_has_a_level_for_each_label_that_occurs(data, factor, rows):
    frames = [data[k : k + rows] for k in range(0, len(data), rows)]
    spec, _, coded = read(f"y ~ x | {factor}", frames)
    wanted = data[factor.replace("^", ":").split(":")].dropna()
    codes = np.concatenate([part.absorbed[0][part.used()] for part in coded])
    assert spec.formula.absorbed[0].name == factor
    assert len(spec.absorbed[0]) == len(wanted.drop_duplicates())
    for labels, name in zip(spec.absorbed[0].columns(), wanted, strict=True):
        assert_array_equal(labels[codes], wanted[name])
    again = encode_ids(spec.absorbed[0].columns())[1]
    assert_array_equal(again.find(spec.absorbed[0]), np.arange(len(again)))


def test_terms_beside_absorbed_factors_are_coded_as_beside_an_intercept(data):
    terms = "g + g:x + cr(x, df=3)"
    with opened(as_table(data, {}), bind(f"y ~ {terms}", data.columns, {})) as rows:
        wanted = rows.spec.names[1:]
    with opened(as_table(data, {}), bind(f"y ~ {terms} | near", data.columns, {})) as rows:
        assert rows.spec.names == wanted
    assert read("y ~ . | near", [data[["y", "x", "near"]]])[0].names == ["x"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x | (1 | g)", "needs its brackets"),
        ("x || g", "needs its brackets"),
        ("x | g | near", "more than one"),
        ("x | g * near", "can't be absorbed"),
        ("x | g[x]", "can't be absorbed"),
        ("x | g^2", "can't be absorbed"),
        ("x | y", "also on the right"),
    ],
)
def test_what_is_no_absorbed_factor_is_refused(data, right, message):
    with pytest.raises(SgdglmError, match=message):
        bind(f"y ~ {right}", data.columns, {})


def test_two_clusters_come_with_their_intersection(data):
    spec, _, (coded,) = read("y ~ x", [data], cluster=["g", "near"])
    for line, names in zip(coded.clusters, ["g", "near", ["g", "near"]], strict=True):
        assert_array_equal(line, data.groupby(names).ngroup())
    assert [len(ids) for ids in spec.clusters] == [line.max() + 1 for line in coded.clusters]


def test_the_zero_part_has_its_own_columns_and_offset(data):
    spec, _, (coded,) = read("y ~ x", [data], zero="~ g + gappy + offset(f)")
    assert spec.names == ["Intercept", "x"]
    assert spec.zero.names == ["Intercept", "g[T.b]", "g[T.c]", "gappy"]
    assert coded.count == data.gappy.count()
    assert coded.offset is None
    assert_array_equal(coded.zero_offset, data.f)


@pytest.mark.parametrize(
    ("response", "ordered"), [("f", True), ("g", False), ("ordered(g)", True), ("C(f)", False)]
)
def test_a_labelled_response_knows_whether_it_ranks(data, response, ordered):
    spec, _, (coded,) = read(f"{response} ~ x", [data], labelled_response=True)
    assert spec.ordered == ordered
    assert_array_equal(np.array(spec.outcomes)[coded.y.astype(int)], data[response.strip(")")[-1]])


@pytest.mark.parametrize(
    "term", ["scale(x)", "poly(x, 3)", "bs(x, df=6)", "ns(x, 4)", "I(x - median(x))", "cut(x, 3)"]
)
def test_transforms_learn_as_if_rows_were_repeated(data, term):
    def learnt(frame, **options):
        with opened(as_table(frame, {}), bind(f"y ~ {term}", frame.columns, {}, **options)) as rows:
            (state,) = rows.spec.formula.learnt.values()
            return np.r_[np.ravel(state), rows.scan.observations]

    repeated = data.loc[data.index.repeat(data.f)]
    assert_allclose(learnt(data, freq_weights="f"), learnt(repeated), rtol=1e-10)


def test_frequencies_are_whole_and_multiply_the_weights(data):
    _, _, (coded,) = read("y ~ x", [data.assign(w=0.5)], weights="w", freq_weights="f")
    assert_array_equal(coded.weights, data.f / 2)
    with pytest.raises(SgdglmError, match="whole numbers"):
        read("y ~ x", [data.assign(w=0.5)], freq_weights="w")


def test_new_levels_leave_the_reference_and_the_old_names(data):
    spec, _, _ = read("y ~ x * g", [data[data.g != "a"]])
    _, scan, _ = read("y ~ x * g", [data[data.g == "a"]])
    assert extended(spec, scan).names == [
        "Intercept",
        "x",
        "g[T.a]",
        "g[T.c]",
        "x:g[T.a]",
        "x:g[T.c]",
    ]
    numbered, _, _ = read("y ~ C(f)", [data[data.f > 1]])
    _, scan, _ = read("y ~ C(f)", [data.astype({"f": float})])
    assert extended(numbered, scan).names[1:] == ["C(f)[T.0]", "C(f)[T.1]", "C(f)[T.3]"]
    with pytest.raises(SgdglmError, match="held levels"):
        extended(spec, read("y ~ x * g", [data.assign(g=1.0)])[1])
