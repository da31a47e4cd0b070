"""The options of a fit."""

from dataclasses import dataclass
from typing import Any

from sgdglm._fitting.shrinkage import Shrinkage
from sgdglm._solvers.problem import DEFAULT_TOL

DEFAULT_METHOD = "natural"
EFRON = "efron"
TIES = (EFRON, "breslow")
COV_TYPES = ("learning-rate", "HC0", "HC1", "HC2", "HC3", "HAC")


@dataclass(frozen=True, eq=False)
class Options:
    """The solver arguments of `sgdglm()`, once checked. None stands for "auto"."""

    method: str = DEFAULT_METHOD
    learning_rate: Any = None
    passes: int | None = None
    batch_size: int | None = None
    replace: bool = False
    standardize: bool = True
    start: Any = None
    cov_type: str = "learning-rate"
    clustered: bool = False
    survey: bool = False
    lags: int | None = None
    tol: float = DEFAULT_TOL
    seed: int = 0
    firth: bool = False
    ties: str = EFRON
    reml: bool = True
    penalty: Shrinkage | None = None

    @property
    def is_robust(self) -> bool:
        return self.clustered or self.survey or self.cov_type != "learning-rate"
