"""R-style generalized linear models, fitted by stochastic gradient descent."""

from sgdglm._errors import SgdglmError, SgdglmWarning

__version__ = "0.1.0"
__all__ = ["SgdglmError", "SgdglmWarning"]
