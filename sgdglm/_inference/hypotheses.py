"""Linear hypotheses Rβ = r, from text such as "x1 = x2, x3 = 0" or from a matrix."""

import re
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._errors import SgdglmError, unknown

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.])"
# What is left of a name that is misspelt, with any brackets that it has.
_STRAY = r"(?:[^\s=,+\-*/()\[]|\[[^\]]*\]?|(?<=\w)\([^)]*\))+"


class _Parser:
    """A linear form is a vector with an entry for each name, and last its constant."""

    def __init__(self, text: str, names: list[str]) -> None:
        self.text, self.size = text, len(names)
        # A name may hold any character, so names are found first, and the longest wins.
        used = {name: k for k, name in enumerate(names) if name in text}
        known = "|".join(map(re.escape, sorted(used, key=len, reverse=True))) or "(?!)"
        pattern = rf"`?({known})`?(?![\w.:\[(])|({_NUMBER})|(==?|[,+\-*/()])|({_STRAY}|\S)"
        self.tokens: list[Any] = []
        for name, number, symbol, stray in re.findall(pattern, text):
            if stray:
                raise unknown("coefficient", stray.strip("`"), names)
            self.tokens.append(symbol[:1] or ((used[name], 1.0) if name else (-1, float(number))))
        self.tokens.reverse()

    def fail(self, why: str) -> SgdglmError:
        return SgdglmError(f"Can't read the hypothesis {self.text!r}: {why}.")

    def take(self, *symbols: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in symbols else None

    def constraints(self) -> np.ndarray:
        """A side on its own equals zero, and a = b = c is two constraints."""
        rows: list[np.ndarray] = []
        while True:
            sides = [self.sum()]
            while self.take("="):
                sides.append(self.sum())
            rows += list(-np.diff(sides, axis=0)) or sides
            if not self.tokens:
                return np.array(rows)
            if not self.take(","):
                raise self.fail("an operator or a comma is missing")

    def sum(self) -> np.ndarray:
        total = self.product()
        while sign := self.take("+", "-"):
            total = total + self.product() * (1 if sign == "+" else -1)
        return total

    def product(self) -> np.ndarray:
        left = self.operand()
        while symbol := self.take("*", "/"):
            right = self.operand()
            if symbol == "*" and right[:-1].any():
                left, right = right, left
            if right[:-1].any():
                raise self.fail("it is not linear in the coefficients")
            if symbol == "/" and right[-1] == 0:
                raise self.fail("it divides by zero")
            left = left * right[-1] if symbol == "*" else left / right[-1]
        return left

    def operand(self) -> np.ndarray:
        if sign := self.take("+", "-"):
            return self.operand() * (1 if sign == "+" else -1)
        if self.take("("):
            inner = self.sum()
            if not self.take(")"):
                raise self.fail("a bracket is not closed")
            return inner
        if not self.tokens or isinstance(self.tokens[-1], str):
            raise self.fail("a name or a number is missing")
        form, (place, value) = np.zeros(self.size + 1), self.tokens.pop()
        form[place] = value
        return form


def constraints(hypothesis: Any, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """R and r, from text, a list of texts, R, or the pair (R, r)."""
    if isinstance(hypothesis, list | tuple) and all(isinstance(h, str) for h in hypothesis):
        hypothesis = ", ".join(hypothesis)
    if isinstance(hypothesis, str):
        rows = _Parser(hypothesis, names).constraints()
        return rows[:, :-1], -rows[:, -1]
    values: Any
    paired = isinstance(hypothesis, tuple) and len(hypothesis) == 2
    matrix, values = hypothesis if paired else (hypothesis, 0.0)
    if isinstance(matrix, pd.Series | pd.DataFrame):
        matrix = matrix.to_frame().T if isinstance(matrix, pd.Series) else matrix
        for name in matrix.columns.difference(names):
            raise unknown("coefficient", name, names)
        matrix = matrix.reindex(columns=names, fill_value=0)
    try:
        matrix = np.atleast_2d(np.asarray(matrix, dtype=float))
        values = np.broadcast_to(np.asarray(values, dtype=float), len(matrix))
        valid = matrix.shape[1:] == (len(names),) and np.isfinite(matrix.sum() + values.sum())
    except (TypeError, ValueError):
        valid = False
    if not valid or len(matrix) == 0:
        raise SgdglmError(
            f'A hypothesis is text such as "x1 = x2", a matrix R of {len(names)} columns of finite '
            "numbers, or a pair (R, r) with a number in r for each row."
        )
    return matrix, values
