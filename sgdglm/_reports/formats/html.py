"""Summaries and tables as HTML, for notebooks and web pages."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from sgdglm._reports.documents import Facts, Line, Report, Row, SideBySide

_LEFT = 'style="text-align: left; vertical-align: top"'
_RIGHT = 'style="text-align: right; font-variant-numeric: tabular-nums; padding-left: 1em"'
_GROUP = 'style="text-align: center; border-bottom: 1px solid"'
# The classes keep a notebook from typesetting a name that has dollar signs as mathematics.
_START = '<div class="sgdglm tex2jax_ignore mathjax_ignore">'
_CELL = 'style="text-align: center; white-space: nowrap; padding: 0.1em 0.8em"'
_RULED = 'style="border-bottom: 1px solid"'


def _facts(facts: Facts) -> str:
    rows = (
        f"<tr><th {_LEFT}>{escape(label)}</th><td {_LEFT}>{escape(text)}</td></tr>"
        for label, text in facts
    )
    return "<table>\n" + "\n".join(rows) + "\n</table>"


def _row(row: Row) -> str:
    cells = "".join(f"<td {_RIGHT}>{escape(cell)}</td>" for cell in row.cells)
    if row.mark:
        cells = f'<td colspan="{len(row.cells)}" {_LEFT}><em>{row.mark}</em></td>'
    unit = f" (&times;10<sup>{row.power}</sup>)" if row.power else ""
    return f"<tr><th {_LEFT}>{escape(row.name)}{unit}</th>{cells}</tr>"


def _section(title: str, span: int) -> list[str]:
    return [f'<tr><th colspan="{span}" {_LEFT}><em>{escape(title)}</em></th></tr>'] * bool(title)


def _rows(report: Report) -> Iterator[str]:
    for title, rows in groupby(report.rows, lambda row: row.section):
        yield from _section(title, 1 + len(report.headings))
        yield from map(_row, rows)


def report_as_html(report: Report) -> str:
    groups = "".join(
        f'<th colspan="{span}" {_GROUP}>{escape(title)}</th>' for title, span in report.groups
    )
    headings = "".join(f"<th {_RIGHT}>{escape(heading)}</th>" for heading in report.headings)
    lines = [
        _START,
        f"<p><strong>{escape(report.title)}</strong></p>",
        _facts(report.above),
        f"<table>\n<thead>\n<tr><th></th>{groups}</tr>\n<tr><th></th>{headings}</tr>\n</thead>\n<tbody>",
        *_rows(report),
        "</tbody>\n</table>",
        _facts(report.below),
        "</div>",
    ]
    return "\n".join(lines)


def _line(line: Line, models: int) -> str:
    style = (
        f"text-align: left; font-weight: normal; padding: 0.1em {1.5 if line.indented else 0.3}em"
    )
    label = " &times; ".join(map(escape, line.label))
    texts = [escape(cell) + "*" * stars for cell, stars in line.starred()] or [""] * models
    cells = "".join(f"<td {_CELL}>{text}</td>" for text in texts)
    return f'<tr><th style="{style}">{label}</th>{cells}</tr>'


def table_as_html(table: SideBySide) -> str:
    models = len(table.header[0])
    text = [_START, '<table style="border-collapse: collapse; border-top: 2px solid">']
    text += [f"<caption>{escape(table.caption)}</caption>"] * bool(table.caption)
    text.append(f"<thead {_RULED}>")
    for cells in table.header:
        text.append(f"<tr><th></th>{''.join(f'<th {_CELL}>{escape(c)}</th>' for c in cells)}</tr>")
    text.append("</thead>")
    for title, lines in table.sections:
        rows = [_line(line, models) for line in lines]
        text += [f"<tbody {_RULED}>", *_section(title, 1 + models), *rows, "</tbody>"]
    notes = f'<p style="font-size: smaller">{escape(" ".join(table.notes))}</p>'
    return "\n".join([*text, "</table>", notes, "</div>"])
