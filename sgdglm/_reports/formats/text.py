"""Summaries and tables as plain text."""

import re
import textwrap
from typing import NamedTuple

from sgdglm._reports.documents import Facts, Line, Report, Row, SideBySide

WIDTH = 100
# The figures close ranks to keep a name this long on its row. A longer one may get its own line.
_NAMES = 32
# From roomy to tight: whether decimal points line up, and the spaces between columns.
_STYLES = ((True, 2), (True, 1), (False, 1))
_BETWEEN_GROUPS = 2


class _Grid(NamedTuple):
    """Lines of figures, all of one length."""

    header: list[str]
    rows: list[str]


def _facts(facts: Facts, indent: int) -> list[str]:
    lines = []
    for label, text in facts:
        first, rest = f"{label}:".ljust(indent), " " * indent
        lines += textwrap.wrap(
            text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
        )
    return lines


def _on_the_point(cells: list[str]) -> list[str]:
    """Pad numbers so that their decimal points line up."""
    tails = [len(re.sub(r"^[<-]?\d*", "", cell)) for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _grid(report: Report, aligned: bool, gap: int) -> _Grid:
    columns = []
    for k, heading in enumerate(report.headings):
        cells = [row.cells[k] for row in report.rows]
        cells = [heading, *(_on_the_point(cells) if aligned else cells)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) for cell in cells])
    groups = []
    for title, span in report.groups:
        lines = [(" " * gap).join(cells) for cells in zip(*columns[:span], strict=True)]
        width, columns = max(len(title), len(lines[0])), columns[span:]
        groups.append([title.center(width), "-" * width, *(line.rjust(width) for line in lines)])
    lines = [(" " * max(_BETWEEN_GROUPS, 2 * gap - 1)).join(p) for p in zip(*groups, strict=True)]
    return _Grid(lines[:3], lines[3:])


def labelled(row: Row) -> str:
    return f"{row.name} (x 1e{row.power})" if row.power else row.name


def _coefficients(report: Report) -> list[str]:
    names = [labelled(row) for row in report.rows]
    lengths = sorted(map(len, names))
    wanted = max((length for length in lengths if length <= _NAMES), default=0)
    for aligned, gap in _STYLES:
        grid = _grid(report, aligned, gap)
        room = WIDTH - len(grid.header[0]) - gap
        if room >= wanted:
            break
    indent = max((length for length in lengths if length <= room), default=0) + gap
    rule = "-" * (indent + len(grid.header[0]))
    lines = [*(" " * indent + line for line in grid.header), rule]
    section = ""
    for name, row, figures in zip(names, report.rows, grid.rows, strict=True):
        if row.section != section:
            lines += [""] * bool(section) + textwrap.wrap(row.section, WIDTH)
            section = row.section
        if len(name) > room:  # a long name gets a line of its own, and is never cut
            lines += [name[start : start + WIDTH] for start in range(0, len(name), WIDTH)]
            name = ""
        lines.append(name.ljust(indent) + (f"({row.mark})" if row.mark else figures))
    return [*lines, rule]


def report_as_text(report: Report) -> str:
    indent = max(len(label) for label, _ in report.above + report.below) + 2
    above, below = _facts(report.above, indent), _facts(report.below, indent)
    lines = [report.title, "", *above, "", *_coefficients(report), *below]
    return "\n".join(line.rstrip() for line in lines)


def _label(line: Line) -> str:
    return "  " * line.indented + ":".join(line.label)


def _with_stars(line: Line) -> Line:
    """With as many spaces before an estimate as stars after it, so that it stays in the centre."""
    return line._replace(cells=[" " * k + cell + "*" * k for cell, k in line.starred()])


def table_as_text(table: SideBySide) -> str:
    header = [Line((), cells) for cells in table.header]
    sections = [(title, list(map(_with_stars, lines))) for title, lines in table.sections]
    filled = header + [line for _, lines in sections for line in lines if line.cells]
    indent = max(len(_label(line)) for line in filled)
    widths = [max(map(len, cells)) for cells in zip(*(line.cells for line in filled), strict=True)]

    def written(line: Line) -> str:
        return "   ".join([_label(line).ljust(indent), *map(str.center, line.cells, widths)])

    rule = "-" * len(written(header[0]))
    wrap = textwrap.TextWrapper(min(max(len(rule), 60), WIDTH), break_on_hyphens=False).wrap
    text = [*wrap(table.caption), rule, *map(written, header), rule]
    for title, lines in sections:
        text += [title] * bool(title) + [*map(written, lines), rule]
    text += wrap(" ".join(table.notes))
    return "\n".join(line.rstrip() for line in text)
