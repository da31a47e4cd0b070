"""Random effects and smooths in a saved file."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from sgdglm._models.fitted import Fitted
from sgdglm._models.mixed.effects import (
    RandomEffects,
    Satterthwaite,
    Shrunk,
    ShrunkEstimate,
    SmoothTest,
    shrunk_of,
)
from sgdglm._models.mixed.pairs import Pattern, pair_keys
from sgdglm._models.mixed.rows import Columns
from sgdglm._models.mixed.structure import Factor, Structure, curves_of, factors_of
from sgdglm._records.fields import Field
from sgdglm._records.packed import packed, unpacked

_KEY = "<i8"


def write_shrunk(fitted: Fitted) -> dict[str, object]:
    shrunk, estimate = shrunk_of(fitted.extras), fitted.estimate
    assert isinstance(estimate, ShrunkEstimate)
    slopes = shrunk.satterthwaite and [packed(each) for each in shrunk.satterthwaite.slopes]
    return {
        "reml": shrunk.reml,
        "edf": estimate.edf,
        "parameters": estimate.counted,
        "llf_error": shrunk.llf_error,
        "probes": shrunk.probes,
        "smooths": [test._asdict() for test in shrunk.smooths],
        "satterthwaite": slopes,
        "random": shrunk.random and _write_random(shrunk.random),
    }


def _write_random(random: RandomEffects) -> dict[str, object]:
    matrices = zip(
        random.factors, random.columns.maps, random.covariances, random.roots, strict=True
    )
    return {
        "factors": [
            {"name": factor.name, "map": a.tolist(), "covariance": b.tolist(), "root": c.tolist()}
            for factor, a, b, c in matrices
        ],
        "effects": packed(random.values),
        "following": packed(random.following),
        "pairs": [
            {"count": len(first), "levels": packed(pair_keys(first, second), _KEY)}
            for _, _, first, second in random.pattern.pairs
        ],
        "blocks": [packed(values) for values in random.blocks],
    }


def read_shrunk(field: Field, fitted: Fitted) -> Fitted:
    factors, p = factors_of(fitted.spec), fitted.estimate.rank
    field["random"].require(
        (field["random"].value is None) != bool(factors), "as the formula has it"
    )
    structure = Structure(factors, curves_of(fitted.spec), fitted.estimate.designs[0].layout)
    names = [curve.name for curve in structure.curves]
    tests = [
        SmoothTest(
            each["term"].one_of([name]), *(each[key].number() for key in SmoothTest._fields[1:])
        )
        for each, name in zip(field["smooths"].each(len(names)), names, strict=True)
    ]
    shrunk = Shrunk(
        random=field["random"].optional(_read_random, factors, p),
        smooths=tests,
        satterthwaite=field["satterthwaite"].optional(_read_slopes, structure.size, p),
        dispersion=fitted.estimate.dispersion,
        reml=field["reml"].flag(),
        llf_error=field["llf_error"].number(),
        probes=field["probes"].count(),
    )
    field["edf"].require(math.isfinite(field["edf"].number()), "finite")
    estimate = ShrunkEstimate.of(
        fitted.estimate, field["edf"].number(), field["parameters"].count()
    )
    return replace(fitted, estimate=estimate, extras=shrunk)


def _finite(field: Field, shape: tuple[int, ...]) -> np.ndarray:
    values = unpacked(field, math.prod(shape))
    field.require(np.isfinite(values).all(), "finite")
    return values.reshape(shape)


def _read_slopes(field: Field, variances: int, p: int) -> Satterthwaite:
    """The last is the residual variance's."""
    return Satterthwaite(np.array([_finite(each, (p, p)) for each in field.each(variances + 1)]))


def _read_keys(field: Field, first: Factor, second: Factor) -> np.ndarray:
    keys = unpacked(field["levels"], field["count"].count(1, first.levels * second.levels), _KEY)
    inside = (
        keys[0] >= 0
        and keys[-1] >> 32 < first.levels
        and ((keys & 0xFFFFFFFF) < second.levels).all()
    )
    field["levels"].require(inside and (keys[1:] > keys[:-1]).all(), "pairs of levels, in order")
    return keys


def _read_random(field: Field, factors: tuple[Factor, ...], p: int) -> RandomEffects:
    records = list(zip(field["factors"].each(len(factors)), factors, strict=True))
    for record, factor in records:
        record["name"].one_of([factor.name])
    maps, covariances, roots = (
        [record[key].matrix(factor.width, factor.width) for record, factor in records]
        for key in ("map", "covariance", "root")
    )
    sides = list(combinations(factors, 2))
    pairs = zip(field["pairs"].each(len(sides)), sides, strict=True)
    pattern = Pattern.of(factors, [_read_keys(each, *both) for each, both in pairs])
    blocks = list(map(_finite, field["blocks"].each(len(pattern.shapes)), pattern.shapes))
    q = sum(pattern.sizes)
    values, following = _finite(field["effects"], (q,)), _finite(field["following"], (q, p))
    columns = Columns(factors, tuple(maps))
    return RandomEffects(columns, values, covariances, roots, pattern, blocks, following)
