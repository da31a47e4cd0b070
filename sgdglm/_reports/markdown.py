"""A report as Markdown, with a pipe table."""

import re
from html import escape

from sgdglm._reports.report import Facts, Report, Row
from sgdglm._reports.text import labelled

_SPECIAL = re.compile(r"[\\`*_\[\]|~$^@]|(?<=:)/|(?<=www)\.")  # the last two would make links


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", escape(text, quote=False))


def _facts(facts: Facts) -> list[str]:
    return [f"- **{label}:** {_text(text)}" for label, text in facts]


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _row(row: Row) -> str:
    cells = [f"*{row.mark}*", *row.cells[1:]] if row.mark else row.cells
    return _line([_text(labelled(row)), *cells])


def as_markdown(report: Report) -> str:
    """A pipe table has one row of headings, so the MLE's carry their group's name."""
    own = report.groups[0][1]
    headings = [*report.headings[:own], *(f"MLE {h}" for h in report.headings[own:])]
    table = [
        _line(["Term", *headings]),
        _line([":--", *["--:"] * len(headings)]),
        *map(_row, report.rows),
    ]
    title = f"**{_text(report.title)}**"
    return "\n".join([title, "", *_facts(report.above), "", *table, "", *_facts(report.below), ""])
