"""What can be learnt from a fit: intervals, tests, predictions and the comparison with the MLE.

`_inference.NAME` imports that module when it is first used, so a process that only fits starts
sooner.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

_FOLDERS = {
    "averaging": ["marginal_effects", "margins"],
    "predicting": ["model_matrix", "new_rows", "prediction", "residuals", "scoring"],
    "testing": ["deviance", "profile", "wald"],
}

if TYPE_CHECKING:
    from sgdglm._inference import comparison
    from sgdglm._inference.averaging import marginal_effects, margins
    from sgdglm._inference.predicting import model_matrix, new_rows, prediction, residuals, scoring
    from sgdglm._inference.testing import deviance, profile, wald
else:

    def __getattr__(name: str) -> ModuleType:
        if name == "comparison":
            return import_module(f"{__name__}.{name}")
        for folder, modules in _FOLDERS.items():
            if name in modules:
                return import_module(f"{__name__}.{folder}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
