"""A damaged file is refused with our own error, and a saved fit runs only what it shows."""

import copy
import gzip
import json
import random
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from saved_kinds import KINDS_OF_3, NEW_KINDS, OLD_KINDS, rows

from sgdglm import SgdglmError, SgdglmWarning, load, sgdglm

limit = 1.5  # a formula names it
OLD = json.loads(gzip.decompress(Path(__file__).with_name("more_version_1.json.gz").read_bytes()))
# Lists that may have any length, and values that may have any type.
ANY_LENGTH = {"trace", "distances", "warnings", "dropped", "incomplete", "sampled", "across_rows"}
ANY_LENGTH |= {"text_columns", "(text columns)", "separated", "subset_columns", "args", "offsets"}
ANY_TYPE = {"value"}
ODD = [None, True, -1, 0, 2**70, 1e308, "", "x", [], [[]], {}, {"$float": "nan"}, {"$array": "x"}]


@cache
def text_of(name, version, folder):
    if version == 1:
        return OLD[name]["file"]
    formula, options = (OLD_KINDS | NEW_KINDS | KINDS_OF_3)[name]
    with warnings.catch_warnings(action="ignore"):
        fit = sgdglm(formula, rows(), **options)
        if name == "aliased":
            fit.compare_mle()
    fit.save(folder / "fit.json")
    return (folder / "fit.json").read_text()


@pytest.fixture
def saved(tmp_path_factory):
    return lambda name, version: json.loads(text_of(name, version, tmp_path_factory.getbasetemp()))


@pytest.fixture
def opened(tmp_path):
    def open_record(record):
        (tmp_path / "changed.json").write_text(json.dumps(record))
        return load(tmp_path / "changed.json")

    return open_record


def fields(value, path=()):
    """Each field's path and value. Of a list, only the last item."""
    if isinstance(value, dict):
        items = list(value.items())
    else:
        items = list(enumerate(value))[-1:] if isinstance(value, list) else []
    for key, item in items:
        yield (*path, key), item
        yield from fields(item, (*path, key))


def changed(record, path, value):
    """A copy with another value at the path, or for `...` with none."""
    if not path:
        return value
    record = copy.copy(record)
    record[path[0]] = changed(record[path[0]], path[1:], value)
    if record[path[0]] is ...:
        del record[path[0]]
    return record


def wrong_values(path, value):
    if ANY_TYPE.isdisjoint(path):
        yield {"odd": [{}]}
        if isinstance(value, bool | int | float):
            yield "1"
    if isinstance(value, list) and value and ANY_LENGTH.isdisjoint(path[-2:]):
        yield [*value, value[-1]]
        yield value[:-1]


@pytest.mark.parametrize("version", [1, 3])
def test_a_field_of_the_wrong_type_or_size_is_refused(version, saved, opened):
    tried, accepted = set(), []
    names = ["implicit", "averaged", "aliased", "rotated", "HC1", "transforms", "splines"]
    newer = [
        "islands",
        "zero-inflated",
        "ordinal",
        "separated",
        "ridge",
        "cox",
        "conditional logit",
        "mixed",
        "mixed and smooth",
        "survey",
        "HAC",
        "absorbed instruments",
        "cancelling scores",
    ]
    for name in names + newer * (version > 1):
        record = saved(name, version)
        for path, value in fields(record):
            place = (*(key for key in path if isinstance(key, str)), len(path), type(value))
            for wrong in () if place in tried else wrong_values(path, value):
                with suppress(SgdglmError):
                    opened(changed(record, path, wrong))
                    accepted.append(f"{name}: {path}")
            tried.add(place)
    assert not accepted


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("name", ["transforms", "rotated", "separated", "HC1", "given rate"])
def test_no_change_gives_an_error_but_ours(name, version, saved, opened):
    record, data, rng = saved(name, version), rows()[:3], random.Random(0)
    paths = [path for path, _ in fields(record)]
    for _ in range(40):
        path, value = rng.choice(paths), rng.choice([*ODD, ...])
        try:
            with warnings.catch_warnings(action="ignore", category=SgdglmWarning):
                fit = opened(changed(record, path, value))
                str(fit.summary())
                fit.predict(data, interval="confidence")
        except SgdglmError:
            pass
        except Exception as error:
            raise AssertionError(f"{path} = {value}") from error


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ exp(x) * g", "z ~ x * g", "y ~ x * g - 1"])
def test_another_formula_is_refused(formula, version, saved, opened):
    with pytest.raises(SgdglmError, match="damaged"):
        opened(changed(saved("linear", version), ("model", "formula"), formula))


def test_the_expressions_of_version_1_are_never_run(saved, opened):
    record = saved("linear", 1)
    tree = record["model"]["variables"][0]["expression"]
    hidden = {"kind": "function", "value": "exp", "text": "x", "args": [tree]}
    fit = opened(changed(record, ("model", "variables", 0, "expression"), hidden))
    np.testing.assert_allclose(fit.predict(rows()[:5]), OLD["linear"]["predictions"]["fit"])


def test_a_coefficient_that_is_shown_is_the_one_that_predicts(saved, opened):
    with pytest.raises(SgdglmError, match=r"coefficients\.x must be"):
        opened(changed(saved("linear", 2), ("coefficients", "x"), 5.0))
