"""Absorbed effects in a saved file. Arrays by level are packed as text."""

from collections.abc import Sequence

import numpy as np

from sgdglm._design.coding.spec import Spec
from sgdglm._design.matrix.layout import Layout
from sgdglm._models.absorbed.effects import Aliasing, Components, Effects, SeparatingDirection
from sgdglm._records.fields import Field
from sgdglm._records.packed import packed, unpacked

_LABEL = "<i4"
_CAUSES = ("single_rows", "infinite_rows")  # in the order of the columns of `Effects.dropped`


def write_effects(effects: Effects) -> dict[str, object]:
    factors = zip(effects.names, effects.values, effects.dropped.tolist(), strict=True)
    record: dict[str, object] = {
        "factors": [
            {"name": name, "effects": packed(values)} | dict(zip(_CAUSES, rows, strict=True))
            for name, values, rows in factors
        ],
        "components": [
            {"factors": list(pair), "labels": [packed(each, _LABEL) for each in labels]}
            for pair, labels in effects.components
        ],
        "identified": effects.identified,
    }
    if effects.aliasing is not None:
        record["aliasing"] = _write_mix(effects.aliasing)
    if effects.separations:
        record["separations"] = [_write_mix(s) | {"rows": s.rows} for s in effects.separations]
    if effects.relation is not None:
        record["relation"] = [packed(values) for values in effects.relation]
    return record


def _write_mix(mix: Aliasing | SeparatingDirection) -> dict[str, object]:
    return {"columns": packed(mix.columns), "effects": [packed(values) for values in mix.effects]}


def read_effects(field: Field, spec: Spec) -> Effects:
    counts = [len(ids) for ids in spec.absorbed]
    factors = field["factors"].each(len(counts))
    names = tuple(factor["name"].text() for factor in factors)
    wanted = tuple(factor.name for factor in spec.formula.absorbed)
    field.require(names == wanted, "those of the formula's factors")
    values = tuple(map(_read_values, (factor["effects"] for factor in factors), counts))
    dropped = np.array([[f[cause].count() for cause in _CAUSES] for f in factors], np.int64)
    components = tuple(_read_components(each, values) for each in field["components"].each())
    pairs = {each.factors: each.number for each in components}
    field["components"].require(len(pairs) == len(components), "without repeats")
    aliasing = None
    if "aliasing" in field.entries():
        aliasing = _read_aliasing(field["aliasing"], counts, spec.layout.size)
    relation = None
    if "relation" in field.entries():
        relation = tuple(map(unpacked, field["relation"].each(len(counts)), counts))
        field["relation"].require(all(np.isfinite(each).all() for each in relation), "finite")
    listed = field["separations"].each() if "separations" in field.entries() else ()
    separations = tuple(_read_separation(each, counts, spec.layout) for each in listed)
    identified = field["identified"].count(1, sum(counts))
    effects = Effects(
        names, values, dropped, components, identified, aliasing, relation, separations
    )
    if len(names) == 2:  # each connected component then leaves one effect unidentified
        free = sum(effects.levels) - pairs.get((0, 1), 1)
        field["identified"].require(identified == free, "the levels less the components")
    return effects


def _read_values(field: Field, count: int) -> np.ndarray:
    values = unpacked(field, count)
    field.require(not np.isinf(values).any() and not np.isnan(values).all(), "finite")
    return values


def _read_mix(field: Field, counts: Sequence[int], columns: int) -> list[np.ndarray]:
    parts = [field["columns"], *field["effects"].each(len(counts))]
    return list(map(unpacked, parts, [columns, *counts]))


def _read_separation(field: Field, counts: Sequence[int], layout: Layout) -> SeparatingDirection:
    mix, *effects = _read_mix(field, counts, layout.size)
    field.require(np.isfinite(mix).all() and not any(np.isinf(e).any() for e in effects), "finite")
    return SeparatingDirection(layout, mix, tuple(effects), field["rows"].count(1))


def _read_aliasing(field: Field, counts: Sequence[int], columns: int) -> Aliasing:
    mix, *effects = arrays = _read_mix(field, counts, columns)
    field.require(all(np.isfinite(each).all() for each in arrays), "finite")
    return Aliasing(mix, tuple(effects))


def _read_components(field: Field, values: Sequence[np.ndarray]) -> Components:
    first, second = (each.count(0, len(values) - 1) for each in field["factors"].each(2))
    labels = []
    for text, effects in zip(field["labels"].each(2), (values[first], values[second]), strict=True):
        labels.append(unpacked(text, len(effects), _LABEL))
        text.require(((labels[-1] < 0) == np.isnan(effects)).all(), "given for each fitted level")
    return Components((first, second), (labels[0], labels[1]))
