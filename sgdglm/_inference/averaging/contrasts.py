"""Contrasts of margins: differences, ratios, odds ratios, and differences of differences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from sgdglm._errors import SgdglmError, choose, counted
from sgdglm._inference.averaging.totals import Totals
from sgdglm._models.fitted import Fitted


class Contrast(NamedTuple):
    """A difference of margins on some `scale`, taken along each of the first `columns` of at=."""

    noun: str
    scale: str  # named as the link that gives it
    columns: int = 1

    @property
    def is_ratio(self) -> bool:
        return self.scale != "identity"


CONTRASTS = {
    "difference": Contrast("difference", "identity"),
    "ratio": Contrast("ratio", "log"),
    "odds_ratio": Contrast("odds ratio", "logit"),
    "interaction": Contrast("interaction", "identity", 2),
}


def contrast_of(fitted: Fitted, name: object, columns: int, of_curves: bool = False) -> Contrast:
    """The one of that name, if it suits the fit and that many columns in at=."""
    contrast, estimate = CONTRASTS[choose("contrast", name, CONTRASTS)], fitted.estimate
    if contrast.columns == 2 and columns < 2:
        raise SgdglmError(
            'An interaction compares values of the first two columns in at=, as in at=["a", "b"].'
        )
    if not columns:
        raise SgdglmError("A contrast compares values of the first column in at=. Give one.")
    is_binary = estimate.family.is_binomial or (estimate.family.is_glm and not estimate.grouped)
    is_probability = is_binary or of_curves or fitted.likelihood.outcomes is not None
    if contrast.scale == "logit" and not is_probability:
        raise SgdglmError(
            f"An odds ratio compares probabilities, but this {fitted.family.name} model predicts a "
            'mean. Use contrast="ratio".'
        )
    return contrast


def compared(margins: Totals, contrast: Contrast, values: Sequence[int], first: int) -> Totals:
    """The contrasts, with a ratio as its log. `values` counts those of each column in at=.

    The first column's values are compared with its reference from number `first` on.
    """
    lines = np.arange(len(margins)).reshape(values[0], -1)[first:]
    later, reference = margins.take(lines.ravel()), margins.take(lines.ravel() % lines.shape[1])
    _check_range(later.value, reference.value, contrast)
    found = _on_scale(later, contrast).minus(_on_scale(reference, contrast))
    if contrast.columns == 1:
        return found
    lines = np.arange(len(found)).reshape(len(lines), values[1], -1)
    firsts = lines[:, :1].repeat(values[1] - 1, axis=1)
    return found.take(lines[:, 1:].ravel()).minus(found.take(firsts.ravel()))


def _check_range(later: np.ndarray, reference: np.ndarray, contrast: Contrast) -> None:
    if contrast.scale == "log" and (count := int((later / reference < 0).sum())):
        fault = "the two margins differ in sign"
    elif contrast.scale == "logit" and (
        count := int((np.abs([later - 0.5, reference - 0.5]) > 0.5).any(axis=0).sum())
    ):
        fault = "a margin is below 0 or above 1"
    else:
        return
    raise SgdglmError(
        f"In {counted(count, contrast.noun)} {fault}, so there is no interval on the log scale. "
        'Use contrast="difference".'
    )


def _on_scale(margins: Totals, contrast: Contrast) -> Totals:
    mean = margins.value
    if contrast.scale == "log":
        return replace(margins.over(mean), value=np.log(np.abs(mean)))
    if contrast.scale == "logit":
        return replace(margins.over(mean * (1 - mean)), value=logit(mean))
    return margins
