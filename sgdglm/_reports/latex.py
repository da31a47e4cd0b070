"""A report as LaTeX. It needs the booktabs package."""

import re
from itertools import accumulate

from sgdglm._reports.report import Facts, Report, Row

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after \\ these would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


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


def as_latex(report: Report) -> str:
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
        *map(_row, report.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    start = [r"\begin{table}", r"\centering\small", rf"\caption{{{_text(report.title)}}}"]
    gap = r"\par\medskip"
    body = [*_facts(report.above), gap, *table, gap, *_facts(report.below)]
    return "\n".join([*start, *body, r"\end{table}", ""])
