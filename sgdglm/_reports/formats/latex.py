"""Summaries and tables as LaTeX. They need the booktabs package, and a long table longtable."""

import re
from collections.abc import Iterator
from itertools import accumulate, groupby

from sgdglm._reports.documents import Facts, Line, Report, Row, SideBySide

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after \\ these would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)
_NUMBER = re.compile(r"-?(?:\d[\d,]*\.?\d*(?:e-?\d+)?|inf)")
# More lines than this don't fit on a page, and a float can't break across pages.
_PAGE = 48
_COMPACT = r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"  # a summary has nine columns


def _text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_ESCAPES))


def _number(cell: str) -> str:
    cell = re.sub(r"e(-?\d+)", r"\\times10^{\1}", cell).replace("inf", r"\infty")
    return f"${cell}$" if cell else ""


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _facts(facts: Facts) -> list[str]:
    rows = [_line([label, _text(text)]) for label, text in facts]
    return [r"\begin{tabular}{@{}lp{0.8\linewidth}@{}}", *rows, r"\end{tabular}"]


def _row(row: Row) -> str:
    name = _text(row.name) + (rf" ($\times10^{{{row.power}}}$)" if row.power else "")
    if row.mark:
        return _line([name, rf"\multicolumn{{{len(row.cells)}}}{{l}}{{\emph{{{row.mark}}}}}"])
    return _line([name, *map(_number, row.cells)])


def _section(title: str, span: int) -> list[str]:
    return [rf"\multicolumn{{{span}}}{{@{{}}l}}{{\emph{{{_text(title)}}}}} \\"] * bool(title)


def _rows(report: Report) -> Iterator[str]:
    for title, rows in groupby(report.rows, lambda row: row.section):
        yield from _section(title, 1 + len(report.headings))
        yield from map(_row, rows)


def report_as_latex(report: Report) -> str:
    groups = [rf"\multicolumn{{{span}}}{{c}}{{{_text(title)}}}" for title, span in report.groups]
    spans = [span for _, span in report.groups]
    ends = zip(accumulate(spans), spans, strict=True)
    table = [
        rf"\begin{{tabular}}{{@{{}}l{'r' * len(report.headings)}@{{}}}}",
        r"\toprule",
        _line(["", *groups]),
        " ".join(rf"\cmidrule(l){{{end - span + 2}-{end + 1}}}" for end, span in ends),
        _line(["", *map(_text, report.headings)]),
        r"\midrule",
        *_rows(report),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    start = [r"\begin{table}", _COMPACT, rf"\caption{{{_text(report.title)}}}"]
    gap = r"\par\medskip"
    body = [*_facts(report.above), gap, *table, gap, *_facts(report.below)]
    return "\n".join([*start, *body, r"\end{table}", ""])


def _cell(cell: str) -> str:
    return _number(cell.replace(",", "{,}")) if _NUMBER.fullmatch(cell) else _text(cell)


def _stars(count: int) -> str:
    """They take no width, so that the estimate stays over its error."""
    return rf"\rlap{{$^{{{'*' * count}}}$}}" if count else ""


def _table_line(line: Line, models: int) -> str:
    label = r"\quad " * line.indented + r" $\times$ ".join(map(_text, line.label))
    if not line.label:  # the intervals
        return _line(["", *map(_number, line.cells)])
    cells = [_cell(cell) + _stars(stars) for cell, stars in line.starred()]
    return _line([label, *(cells or [""] * models)])


def table_as_latex(table: SideBySide) -> str:
    models = len(table.header[0])
    stars = max((k for _, lines in table.sections for line in lines for k in line.stars), default=0)
    with_room = rf"c@{{\hspace{{{0.5 * (stars + 1):g}em}}}}"  # stars stand out of their column
    columns = f"{{@{{}}l{with_room * models if stars else 'c' * models + '@{}'}}}"
    notes = _text(" ".join(table.notes))
    caption = [rf"\caption{{{_text(table.caption)}}}"] * bool(table.caption)
    head = [r"\toprule", *(_line(["", *map(_text, cells)]) for cells in table.header), r"\midrule"]
    body = []
    for title, lines in table.sections:
        body += _section(title, 1 + models)
        body += [*(_table_line(line, models) for line in lines), r"\midrule"]
    body[-1] = r"\bottomrule"
    if len(body) <= _PAGE:
        start = [r"\begin{table}", r"\centering\small", *caption]
        start += [rf"\begin{{tabular}}{columns}", *head]
        end = [r"\end{tabular}", rf"\par\smallskip{{\footnotesize {notes}\par}}", r"\end{table}"]
    else:
        first = [*caption, r"\\", *head, r"\endfirsthead"] if caption else []
        start = [r"{\small", rf"\begin{{longtable}}{columns}", *first, *head, r"\endhead"]
        end = [r"\end{longtable}", rf"\centering\footnotesize {notes}\par}}"]
    return "\n".join([*start, *body, *end, ""])
