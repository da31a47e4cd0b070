"""What a summary or a table of models says, apart from how it is typeset.

All of it is text, and none of it is escaped: each format does that for itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

Facts = list[tuple[str, str]]  # a label and its text


class Row(NamedTuple):
    """A coefficient in a summary. Its estimates and errors are in units of 10**`power`."""

    name: str
    cells: list[str]
    mark: str = ""  # why the row has no figures
    power: int = 0
    section: str = ""  # the outcome or part that it belongs to, if the model has several


@dataclass(frozen=True)
class Report:
    """One fit's summary. `groups` are titles over runs of the columns, each with its span."""

    title: str
    above: Facts
    groups: list[tuple[str, int]]
    headings: list[str]
    rows: list[Row]
    below: Facts


class Line(NamedTuple):
    """A line in a table of models. One with no cells is a heading."""

    label: tuple[str, ...]  # an interaction has several pieces, which a times sign joins
    cells: list[str]
    indented: bool = False
    stars: tuple[int, ...] = ()  # how many follow each cell, if any do

    def starred(self) -> list[tuple[str, int]]:
        return list(zip(self.cells, self.stars or [0] * len(self.cells), strict=True))


@dataclass(frozen=True)
class SideBySide:
    """Models side by side, a column each. Rules separate the `sections`."""

    header: list[list[str]]
    sections: list[tuple[str, list[Line]]]  # each with its title, which may be empty
    notes: list[str]
    caption: str = ""


def printable(text: str) -> str:
    """With line breaks and control characters spelt out, since a name may hold any."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
