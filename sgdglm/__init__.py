"""R-style generalized linear models, fitted by stochastic gradient descent."""

from sgdglm import datasets, families, theory
from sgdglm._api import anova, load, sgdglm, table
from sgdglm._errors import SgdglmError, SgdglmWarning

__version__ = "0.1.0"
__all__ = [
    "SgdglmError",
    "SgdglmWarning",
    "anova",
    "datasets",
    "families",
    "load",
    "sgdglm",
    "table",
    "theory",
]
