"""Estimators for scikit-learn's pipelines and searches. Install the extra `sgdglm[sklearn]`."""

import re
from inspect import Parameter, Signature, signature
from typing import Any, Self

import numpy as np
import pandas as pd

from sgdglm._api import sgdglm
from sgdglm._errors import SgdglmError, listed, require
from sgdglm._family import resolve
from sgdglm._results.keywords import unknown_option

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

__all__ = ["SgdglmClassifier", "SgdglmRegressor"]

_OPTIONS = {
    name: parameter.default
    for name, parameter in signature(sgdglm).parameters.items()
    if parameter.kind is Parameter.KEYWORD_ONLY and name != "read_options"
}
_DEFAULTS = {"family": None, **_OPTIONS}
_HAS_RESPONSE = re.compile(r"\s*[\w.]+\s*~")


class _Estimator(BaseEstimator):
    def __init__(self, formula: str | None = None, **options: Any) -> None:
        for name in options.keys() - _DEFAULTS.keys():
            raise unknown_option(name, _DEFAULTS)
        self.formula = formula
        for name, value in (_DEFAULTS | options).items():
            setattr(self, name, value)

    # scikit-learn finds the parameters by their names here, and these follow `sgdglm()`'s.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [*signature(__init__).parameters.values()][:2]
        + [Parameter(name, Parameter.KEYWORD_ONLY, default=v) for name, v in _DEFAULTS.items()]
    )

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame keeps its columns' types. Columns without names are called x0, x1 and so on."""
        if hasattr(X, "columns") and hasattr(X, "to_pandas"):
            X = X.to_pandas()
        is_frame = isinstance(X, pd.DataFrame)
        X = validation.validate_data(self, X, reset=reset, skip_check_array=is_frame)
        names = getattr(self, "feature_names_in_", None)
        names = [f"x{k}" for k in range(self.n_features_in_)] if names is None else names
        return pd.DataFrame(X, copy=False).set_axis(names, axis=1).reset_index(drop=True)

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, np.ndarray, Any]:
        """The predictors, the response and the weights, checked as scikit-learn expects."""
        frame = self._frame(X, reset=True)
        if y is None:
            raise SgdglmError("The estimator requires y to be passed, but the target y is None.")
        y = validation.column_or_1d(y, warn=True)
        y = validation.check_array(y, ensure_2d=False, dtype=None, input_name="y")
        validation.check_consistent_length(frame, y)
        if sample_weight is None:
            return frame, y, self.weights
        if self.weights is not None:
            raise SgdglmError("Give sample_weight or weights=, not both.")
        return frame, y, validation.check_array(sample_weight, ensure_2d=False, dtype=float)

    def _fit(self, frame: pd.DataFrame, response: Any, family: Any, weights: Any) -> Self:
        name, right = "y", "." if self.formula is None else self.formula
        while name in frame:
            name += "_"
        if not isinstance(right, str) or _HAS_RESPONSE.match(right):
            raise SgdglmError(f"formula must be a right side, such as 'a + log(b)'; got {right!r}.")
        formula = f"{name} ~ {right.strip().removeprefix('~').strip()}"
        data = pd.concat([frame, pd.Series(response, name=name)], axis=1)
        own = {"formula": formula, "family": family, "weights": weights}
        fit = sgdglm(data=data, **(self.get_params(deep=False) | own))
        if fit._fitted.incomplete:
            raise SgdglmError(
                f"X has missing values (NaN) in {listed(fit._fitted.incomplete)}. Impute them in "
                "an earlier step, or drop those rows."
            )
        self.fit_ = fit
        return self

    def _predicted(self, X: Any) -> Any:
        validation.check_is_fitted(self, "fit_")
        found = self.fit_.predict(self._frame(X, reset=False))
        if np.isnan(found.to_numpy()).any():
            raise SgdglmError("Some rows of X have no prediction. Impute any missing values (NaN).")
        return found


class SgdglmRegressor(RegressorMixin, _Estimator):
    """A model of a numeric response, which is gaussian by default.

    It takes `formula`, a formula's right side that is all the columns by default, and the arguments
    of `sgdglm()`. After `fit`, `fit_` is what `sgdglm()` returns.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit an array or a frame, which may have text columns. The weights are prior weights."""
        frame, y, weights = self._rows(X, y, sample_weight)
        family = self.family or "gaussian"
        if resolve(family, self.link).has_labels:
            raise SgdglmError(f"The {family} family is for SgdglmClassifier.")
        return self._fit(frame, y.astype(float), family, weights)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean."""
        return self._predicted(X).to_numpy(copy=True)


class SgdglmClassifier(ClassifierMixin, _Estimator):
    """A model of classes, which by default is binomial for two and multinomial for more.

    Its arguments and `fit_` are as in `SgdglmRegressor`. For `family="ordinal"`, the classes rank
    in sorted order, or in that of a Categorical.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit an array or a frame, which may have text columns. The weights are prior weights."""
        declared = getattr(getattr(y, "dtype", None), "categories", None)
        frame, y, weights = self._rows(X, y, sample_weight)
        multiclass.check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        is_given = sample_weight is not None and np.shape(weights) == codes.shape
        if len(used := np.unique(codes[weights != 0] if is_given else codes)) == 1:
            raise SgdglmError(f"y has only one class, {listed(classes[used].tolist())}.")
        family = self.family or ("binomial" if len(classes) == 2 else "multinomial")
        resolved = resolve(family, self.link)
        if not (resolved.is_binomial or resolved.has_labels):
            raise SgdglmError(f"The {resolved.name} family is for SgdglmRegressor.")
        labels = pd.Categorical.from_codes(codes, list(map(str, classes)), ordered=True)
        if declared is not None and resolved.name == "ordinal":
            ranks = np.argsort(declared.get_indexer(classes))
            labels = labels.reorder_categories(labels.categories[ranks])
        self._fit(frame, labels, family, weights)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`. A class that had no weight gets zero."""
        found = self._predicted(X)
        if isinstance(found, pd.Series):
            outcomes = self.fit_._fitted.spec.outcomes
            found = pd.DataFrame(np.column_stack([1 - found, found]), columns=outcomes)
        return found.reindex(columns=map(str, self.classes_), fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
