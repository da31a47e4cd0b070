"""A penalized fit's path in a saved file."""

import numpy as np

from sgdglm._models.fitted import Fitted
from sgdglm._models.path import Path, path_of
from sgdglm._records.fields import Field
from sgdglm._records.tagged import listed_array


def write_path(fitted: Fitted) -> dict[str, object]:
    path = path_of(fitted.extras)
    return {
        "strengths": listed_array(path.strengths),
        "nonzero": path.nonzero.tolist(),
        "cv_deviance": listed_array(path.cv_deviance),
        "cv_se": listed_array(path.cv_se),
        "chosen": path.chosen,
        "folds": path.folds,
        "traces": {name: listed_array(trace) for name, trace in path.traces.items()},
    }


def read_path(field: Field) -> Path:
    strengths = field["strengths"].vector()
    size, is_ordered = len(strengths), (np.diff(strengths) < 0).all() and (strengths >= 0).all()
    field["strengths"].require(size and is_ordered, "numbers that fall, and none below zero")
    return Path(
        strengths=strengths,
        nonzero=np.array([count.count() for count in field["nonzero"].each(size)]),
        cv_deviance=field["cv_deviance"].vector(size, finite=False),
        cv_se=field["cv_se"].vector(size, finite=False),
        chosen=field["chosen"].count(0, size - 1),
        folds=field["folds"].count(),
        traces={name: trace.vector(size) for name, trace in field["traces"].entries().items()},
    )
