"""A report as HTML, for notebooks."""

from html import escape

from sgdglm._reports.report import Facts, Report, Row

_LEFT = 'style="text-align: left; vertical-align: top"'
_RIGHT = 'style="text-align: right; font-variant-numeric: tabular-nums; padding-left: 1em"'
_GROUP = 'style="text-align: center; border-bottom: 1px solid"'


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


def as_html(report: Report) -> str:
    groups = "".join(
        f'<th colspan="{span}" {_GROUP}>{escape(title)}</th>' for title, span in report.groups
    )
    headings = "".join(f"<th {_RIGHT}>{escape(heading)}</th>" for heading in report.headings)
    lines = [
        # The classes keep a notebook from typesetting a name that has dollar signs as mathematics.
        '<div class="sgdglm tex2jax_ignore mathjax_ignore">',
        f"<p><strong>{escape(report.title)}</strong></p>",
        _facts(report.above),
        f"<table>\n<thead>\n<tr><th></th>{groups}</tr>\n<tr><th></th>{headings}</tr>\n</thead>\n<tbody>",
        *map(_row, report.rows),
        "</tbody>\n</table>",
        _facts(report.below),
        "</div>",
    ]
    return "\n".join(lines)
