"""A whole fit as the record that a file of the current version holds."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sgdglm._family import Family
from sgdglm._inference.comparison import Mle
from sgdglm._models.fitted import Fitted
from sgdglm._models.kinds import model_of
from sgdglm._records.fields import Field
from sgdglm._records.tagged import listed_array
from sgdglm._results.saved import estimate, learnt, model, options
from sgdglm._results.saved.history import read_history, write_history
from sgdglm._sources.table import Dropped


def write_fit(fitted: Fitted, compared: Mle | None) -> dict[str, Any]:
    return {
        "model": model.write_model(fitted),
        "coefficients": estimate.by_name(fitted),
        "learnt": learnt.write_learnt(fitted.spec),
        "options": options.write_options(fitted.options, fitted.names),
        "rows": {
            "total": fitted.total,
            "dropped": [{"rows": count, "cause": cause} for count, cause in fitted.dropped],
            "incomplete": list(fitted.incomplete),
            "sampled": list(fitted.sampled),
            "checksum": fitted.checksum,
            "response_checksum": fitted.rows_checksum,
            "read_options": _write_read_options(fitted.read_options),
        },
        **estimate.write_estimate(fitted),
        "own": fitted.model.saved(fitted),
        "history": write_history(fitted.estimate.history),
        "mle": compared and _write_mle(compared),
    }


def read_fit(record: Field, namespace: Mapping[str, Any]) -> tuple[Fitted, Mle | None]:
    family = model.read_family(record["model"]["family"])
    _check_fitted_family(record["figures"]["family"], family)
    spec = learnt.read_learnt(record["learnt"], model.read_model(record["model"], namespace))
    rows = record["rows"]
    zeros = record["figures"]["zeros"].optional(Field.vector, 2)
    size = len(record["coefficients"].entries())
    asked = options.read_options(record["options"], size, spec.formula)
    kind = model_of(spec.formula, family, asked)
    found = estimate.read_estimate(record, spec, kind)
    found = replace(found, history=record["history"].optional(read_history, found, size))
    fitted = Fitted(
        model=kind,
        spec=spec,
        family=family,
        options=asked,
        estimate=found,
        total=rows["total"].count(1),
        dropped=[
            Dropped(each["rows"].count(1), each["cause"].text()) for each in rows["dropped"].each()
        ],
        incomplete=tuple(rows["incomplete"].texts()),
        sampled=tuple(rows["sampled"].texts()),
        checksum=rows["checksum"].count(0, math.inf),
        rows_checksum=rows["response_checksum"].count(0, math.inf),
        read_options=rows["read_options"].optional(_read_read_options),
        zeros=None if zeros is None else (float(zeros[0]), float(zeros[1])),
    )
    fitted = fitted.model.restored(record["own"], fitted)
    estimate.check_coefficients(record["coefficients"], estimate.by_name(fitted))
    return fitted, record["mle"].optional(_read_mle, size)


def _check_fitted_family(field: Field, asked: Family) -> None:
    found = model.read_family(field)
    agrees = found == replace(asked, shape=asked.shape or found.shape)
    agrees &= (found.shape_name is None) == (found.shape is None)
    field.require(agrees, "the model's, with any shape that it estimated")


def _write_read_options(given: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if given is None:
        return None
    return {
        name: list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value
        for name, value in given.items()
    }


def _read_read_options(field: Field) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, option in field.entries().items():
        field.require(name in ("sep", "decimal", "encoding", "skip", "na"), f"without {name!r}")
        if name == "na":
            many = isinstance(option.value, Iterable) and not isinstance(option.value, str | dict)
            words = list(option.value) if many else [option.value]
            plain = all(word is None or isinstance(word, str | int | float) for word in words)
            option.require(plain, "words or numbers")
            found[name] = words if many else option.value
        else:
            found[name] = option.optional(Field.count if name == "skip" else Field.text)
    return found


def _write_mle(compared: Mle) -> dict[str, Any]:
    return {
        "estimate": listed_array(compared.estimate),
        "se": listed_array(compared.se),
        "df": compared.df,
        "failure": compared.failure,
    }


def _read_mle(field: Field, size: int) -> Mle:
    return Mle(
        estimate=field["estimate"].vector(size, finite=False),
        se=field["se"].vector(size, finite=False),
        df=field["df"].optional(Field.count),
        failure=field["failure"].optional(Field.text),
    )
