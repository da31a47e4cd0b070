"""What `statistic=`, `stars=`, `caption=` and `notes=` ask of a table of models."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from sgdglm._errors import SgdglmError, choose
from sgdglm._reports.documents import printable

# The p-values that earn one, two and three stars in R's summaries.
_STARS = (0.05, 0.01, 0.001)


class Style(NamedTuple):
    """`stars` are the p-values under which each further star is given, the largest first."""

    shows_errors: bool
    stars: tuple[float, ...]
    caption: str
    notes: list[str]

    @classmethod
    def checked(cls, statistic: object, stars: object, caption: object, notes: object) -> "Style":
        shows_errors = choose("statistic", statistic, ["interval", "se"]) == "se"
        if not isinstance(caption, str | None):
            raise SgdglmError(f"caption= takes text; got {caption!r}.")
        given = [] if notes is None else notes if isinstance(notes, list | tuple) else [notes]
        if not all(isinstance(note, str) for note in given):
            raise SgdglmError(f"notes= takes text, or a list of texts; got {notes!r}.")
        texts = [text for note in given if (text := _prose(str(note)))]
        return cls(shows_errors, _thresholds(stars), _prose(caption or ""), texts)

    def stars_for(self, pvalue: float) -> int:
        return sum(bool(pvalue < threshold) for threshold in self.stars)

    def legend(self, alpha: float) -> list[str]:
        """The notes that say what stands under and beside each estimate."""
        under = f"{100 * (1 - alpha):g}% confidence intervals are in brackets."
        under = "Standard errors are in parentheses." if self.shows_errors else under
        stars = ", ".join(f"{'*' * k} p < {p:g}" for k, p in enumerate(self.stars, 1))
        return [under, f"{stars}."] if stars else [under]


def _prose(text: str) -> str:
    """As one paragraph, since each format breaks its own lines."""
    return printable(" ".join(text.split()))


def _thresholds(stars: object) -> tuple[float, ...]:
    if isinstance(stars, bool | np.bool_):
        return _STARS if stars else ()
    given = list(stars) if isinstance(stars, list | tuple) else []
    found = {float(p) for p in given if isinstance(p, Real) and 0 < float(p) < 1}
    if not given or len(found) < len(given):
        raise SgdglmError(
            "stars= takes True, False, or a list of different p-values such as [0.1, 0.05, 0.01]; "
            f"got {stars!r}."
        )
    return tuple(sorted(found, reverse=True))
