"""Linear hypotheses Rβ = r, from text such as "x1 = x2, x3 = 0" or from a matrix."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sgdglm._design.limits import NESTING
from sgdglm._errors import SgdglmError, unknown

_LARGEST = 1e140  # so that its square is finite
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.])"
# What is left of a name that is misspelt, with any brackets that it has.
_STRAY = r"(?:[^\s=,+\-*/()\[]|\[[^\]]*\]?|(?<=\w)\([^)]*\))+"


class _Parser:
    """Reads text into linear forms: vectors with an entry for each name, and last a constant."""

    def __init__(self, text: str, names: list[str]) -> None:
        self.text, self.size, self.depth = text, len(names), 0
        # A name may hold any character, so names are found first, and the longest wins.
        used = {name: k for k, name in enumerate(names) if name in text}
        known = "|".join(map(re.escape, sorted(used, key=len, reverse=True))) or "(?!)"
        pattern = rf"`?({known})`?(?![\w.:\[(])|({_NUMBER})|(==?|[,+\-*/()])|({_STRAY}|\S)"
        self.tokens: list[Any] = []
        matches = list(re.finditer(pattern, text))
        # Where the text goes on, by the number of tokens that are left.
        self.starts = [len(text), *(match.start() for match in reversed(matches))]
        for name, number, symbol, stray in (match.groups("") for match in matches):
            if stray:
                raise unknown("coefficient", stray.strip("`"), names)
            self.tokens.append(symbol[:1] or ((used[name], 1.0) if name else (-1, float(number))))
        self.tokens.reverse()

    def fail(self, why: str) -> SgdglmError:
        return SgdglmError(f"Can't read the hypothesis {self.text!r}: {why}.")

    def take(self, *symbols: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in symbols else None

    def constraints(self) -> tuple[list[str], np.ndarray]:
        """Each constraint's text and form. A side alone equals zero; a = b = c is two of them."""
        labels: list[str] = []
        rows: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            while not rows or self.take(","):
                sides = [self.side()]
                while self.take("="):
                    sides.append(self.side())
                pairs = [(f"{a} = {b}", x - y) for (a, x), (b, y) in pairwise(sides)] or sides
                labels += [label for label, _ in pairs]
                rows += [row for _, row in pairs]
        if self.tokens:
            raise self.fail("an operator or a comma is missing")
        if not (np.abs(rows) < _LARGEST).all():
            raise self.fail("a number in it is too large")
        return labels, np.array(rows)

    def side(self) -> tuple[str, np.ndarray]:
        start, form = self.starts[len(self.tokens)], self.sum()
        return self.text[start : self.starts[len(self.tokens)]].strip(), form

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
        factor = 1
        while sign := self.take("+", "-"):
            factor *= 1 if sign == "+" else -1
        if self.take("("):
            self.depth += 1
            if self.depth > NESTING:
                raise self.fail(f"its brackets nest past the limit of {NESTING}")
            inner = self.sum()
            if not self.take(")"):
                raise self.fail("a bracket is not closed")
            self.depth -= 1
            return factor * inner
        if not self.tokens or isinstance(self.tokens[-1], str):
            raise self.fail("a name or a number is missing")
        form, (index, value) = np.zeros(self.size + 1), self.tokens.pop()
        form[index] = factor * value
        return form


def is_text(hypothesis: object) -> bool:
    texts = hypothesis if isinstance(hypothesis, list | tuple) else [hypothesis]
    return all(isinstance(text, str) for text in texts)


def combinations(hypothesis: Any, names: list[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """A label for each row of Rβ − r, then R and r, from text, a list of texts, R, or (R, r)."""
    if is_text(hypothesis):
        text = hypothesis if isinstance(hypothesis, str) else ", ".join(hypothesis)
        labels, rows = _Parser(text, names).constraints()
        return labels, rows[:, :-1], -rows[:, -1]
    matrix, values = _from_numbers(hypothesis, names)
    own = hypothesis.index if isinstance(hypothesis, pd.DataFrame) else range(len(matrix))
    return list(map(str, own)), matrix, values


def _from_numbers(hypothesis: Any, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    values: Any
    paired = isinstance(hypothesis, tuple) and len(hypothesis) == 2
    matrix, values = hypothesis if paired else (hypothesis, 0.0)
    if isinstance(matrix, pd.Series | pd.DataFrame):
        matrix = matrix.to_frame().T if isinstance(matrix, pd.Series) else matrix
        for name in matrix.columns[~matrix.columns.isin(names)]:
            raise unknown("coefficient", name, names)
    try:
        if isinstance(matrix, pd.DataFrame):
            matrix = matrix.reindex(columns=names, fill_value=0)
        if np.iscomplexobj(matrix) or np.iscomplexobj(values):
            raise TypeError
        matrix = np.atleast_2d(np.asarray(matrix, dtype=float))
        values = np.broadcast_to(np.asarray(values, dtype=float), len(matrix))
        valid = (
            matrix.shape[1:] == (len(names),) and (np.abs(np.c_[matrix, values]) < _LARGEST).all()
        )
    except (TypeError, ValueError, OverflowError):
        valid = False
    if not valid or len(matrix) == 0:
        raise SgdglmError(
            f'A hypothesis is text such as "x1 = x2", a matrix R of {len(names)} columns of finite '
            "numbers, or a pair (R, r) with a number in r for each row."
        )
    return matrix, values
