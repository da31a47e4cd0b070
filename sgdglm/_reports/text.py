"""A report as plain text."""

import re
import textwrap

from sgdglm._reports.report import Facts, Report

WIDTH = 100
_GAP = "  "
# The table's figures give way before its names get less room than this.
_NARROWEST_NAMES = 16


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


def _table(report: Report) -> list[str]:
    plain = [[row.cells[k] for row in report.rows] for k in range(len(report.headings))]
    for columns in (list(map(_on_the_point, plain)), plain):
        widths = [
            max(map(len, [heading, *cells]))
            for heading, cells in zip(report.headings, columns, strict=True)
        ]
        room = WIDTH - sum(widths) - len(_GAP) * (len(widths) + len(report.groups) - 1)
        if room >= _NARROWEST_NAMES:
            break
    names = [" ".join(row.name.splitlines()) for row in report.rows]
    room = max(map(len, [name for name in names if len(name) <= room]), default=0)

    def line(name: str, cells: list[str]) -> str:
        padded, parts = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)], []
        for _, span in report.groups:
            parts.append(_GAP.join(padded[:span]))
            padded = padded[span:]
        return name.ljust(room) + _GAP + (2 * _GAP).join(parts)

    spans = line("", ["-" * width for width in widths])[room + len(_GAP) :].split(2 * _GAP)
    groups = [
        f" {title} ".center(len(span), "-")
        for (title, _), span in zip(report.groups, spans, strict=True)
    ]
    heading = line("", report.headings)
    lines = [" " * room + _GAP + (2 * _GAP).join(groups), heading]
    for k, (name, row) in enumerate(zip(names, report.rows, strict=True)):
        if len(name) > room:  # a long name gets a line of its own, and is never cut
            lines += [name[start : start + WIDTH] for start in range(0, len(name), WIDTH)]
            name = ""
        figures = line(name, [cells[k] for cells in columns])
        lines.append(f"{name.ljust(room)}{_GAP}({row.mark})" if row.mark else figures)
    return lines


def as_text(report: Report) -> str:
    indent = max(len(label) for label, _ in report.above + report.below) + 2
    table = _table(report)
    rule = "-" * max(map(len, table))
    above, below = _facts(report.above, indent), _facts(report.below, indent)
    lines = [report.title, "", *above, "", *table[:2], rule, *table[2:], rule, *below]
    return "\n".join(line.rstrip() for line in lines)
