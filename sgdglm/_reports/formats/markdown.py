"""Summaries and tables as Markdown, with pipe tables."""

import re
from collections.abc import Iterator
from html import escape
from itertools import groupby

from sgdglm._reports.documents import Facts, Line, Report, Row, SideBySide
from sgdglm._reports.formats.text import labelled

_SPECIAL = re.compile(r"[\\`*_\[\]|~$^@]|(?<=:)/|(?<=www)\.")  # the last two would make links


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", escape(text, quote=False))


def _paragraph(text: str) -> str:
    """At the start of a line, some more characters would make a heading, a list or a rule."""
    return re.sub(r"^(\d*)([#+=:.)-])", r"\1\\\2", _text(text))


def _facts(facts: Facts) -> list[str]:
    return [f"- **{label}:** {_text(text)}" for label, text in facts]


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _row(row: Row) -> str:
    cells = [f"*{row.mark}*", *row.cells[1:]] if row.mark else row.cells
    return _line([_text(labelled(row)), *cells])


def _section(title: str, columns: int) -> list[str]:
    return [_line([f"**{_text(title.strip())}**", *[""] * columns])] * bool(title)


def _rows(report: Report) -> Iterator[str]:
    for title, rows in groupby(report.rows, lambda row: row.section):
        yield from _section(title, len(report.headings))
        yield from map(_row, rows)


def report_as_markdown(report: Report) -> str:
    """A pipe table has one row of headings, so the MLE's carry their group's name."""
    own = report.groups[0][1]
    headings = [*report.headings[:own], *(f"MLE {h}" for h in report.headings[own:])]
    table = [
        _line(["Term", *headings]),
        _line([":--", *["--:"] * len(headings)]),
        *_rows(report),
    ]
    title = f"**{_text(report.title)}**"
    return "\n".join([title, "", *_facts(report.above), "", *table, "", *_facts(report.below), ""])


def _table_line(line: Line, models: int) -> str:
    label = "&emsp;" * line.indented + " &times; ".join(map(_text, line.label))
    # Only an interval has no label. It holds none of the user's text, so it needs no escapes.
    cells = [_text(c + "*" * stars) for c, stars in line.starred()] if line.label else line.cells
    return _line([label, *(cells or [""] * models)])


def table_as_markdown(table: SideBySide) -> str:
    """A pipe table has one row of headings and no rules, so an empty row stands for a rule."""
    models = len(table.header[0])
    titles, *header = (_line(["", *map(_text, cells)]) for cells in table.header)
    text = [f"**{_text(table.caption)}**", ""] * bool(table.caption)
    text += [titles, _line([":--", *[":-:"] * models]), *header]
    for title, lines in table.sections:
        text += _section(title, models) or [_line([""] * (1 + models))]
        text += [_table_line(line, models) for line in lines]
    return "\n".join([*text, "", _paragraph(" ".join(table.notes)), ""])
