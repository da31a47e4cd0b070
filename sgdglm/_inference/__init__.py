"""What can be learnt from a fit: intervals, tests, predictions and the comparison with the MLE.

`_inference.NAME` imports that module when it is first used, so a process that only fits starts
sooner.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "deviance",
    "effects",
    "margins",
    "matrix",
    "mle",
    "new_rows",
    "prediction",
    "profile",
    "residuals",
    "scoring",
    "wald",
]

if TYPE_CHECKING:
    from sgdglm._inference import (
        deviance,
        effects,
        margins,
        matrix,
        mle,
        new_rows,
        prediction,
        profile,
        residuals,
        scoring,
        wald,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
