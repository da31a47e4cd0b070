"""Models side by side, as a paper prints them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sgdglm._errors import SgdglmError
from sgdglm._fitting.checks import flag
from sgdglm._inference import coefficients
from sgdglm._inference.distributions import check_alpha
from sgdglm._models.fitted import Fitted
from sgdglm._reports import numbers
from sgdglm._reports.documents import Line, SideBySide, printable
from sgdglm._reports.entries import Entry, chosen, entries_of, in_one_order, reference_levels
from sgdglm._reports.labels import Labels
from sgdglm._reports.ratios import as_ratios
from sgdglm._reports.report import marks_of
from sgdglm._reports.summary import Summary
from sgdglm._reports.table_foot import foot, footnotes
from sgdglm._reports.table_style import Style

_REFERENCE = "(reference)"


class _Key(NamedTuple):
    """Which row a coefficient goes in. Those of several models share a row if they share this."""

    section: str
    heading: tuple[str, ...]  # the term's variables
    label: tuple[str, ...]  # under that heading; empty if the term has one coefficient


class _Cell(NamedTuple):
    """A coefficient's figures, or the `mark` that stands in their place."""

    figures: numbers.Interval | None
    mark: str = ""
    stars: int = 0


def table(
    fitteds: Sequence[Fitted],
    titles: Sequence[Any] | None = None,
    *,
    style: Style,
    exponentiate: Any = False,
    keep: Any = None,
    drop: Any = None,
    labels: Any = None,
    alpha: float = 0.05,
) -> Summary:
    """`exponentiate` is one flag, or one for each model."""
    check_alpha(alpha)
    if not fitteds:
        raise SgdglmError("table() needs at least one fit.")
    ratios = _flags(exponentiate, len(fitteds))
    entries = in_one_order([entries_of(fitted) for fitted in fitteds])
    everything = [entry for own in entries for entry in own]
    names = Labels.checked(labels, fitteds)
    wanted = dict(zip(everything, chosen(everything, keep, drop), strict=True))

    columns, hidden, main = [], [], _main_sections(fitteds)
    for fitted, own, ratio, section in zip(fitteds, entries, ratios, main, strict=True):
        cells = zip(own, _cells(fitted, own, ratio, alpha, style), strict=True)
        columns.append(_column(fitted, [pair for pair in cells if wanted[pair[0]]], section, names))
        hidden.append(sum(not wanted[entry] for entry in own))
    titles = [f"({k + 1})" for k in range(len(fitteds))] if titles is None else titles
    responses = [fitted.spec.formula.response for fitted in fitteds]
    header = [
        [printable(str(title)) for title in titles],
        [names.expression(response.text, response) for response in responses],
        [
            f.description.ratio if ratio else "Estimate"
            for f, ratio in zip(fitteds, ratios, strict=True)
        ],
    ]
    marks = {cell.mark for column in columns for cell in column.values()}
    sections = [*_sections(columns), ("", foot(fitteds, hidden, names))]
    notes = _other_references(fitteds, columns, names)
    if any(fitted.estimate.uncertainty.has_intervals for fitted in fitteds):
        notes += style.legend(alpha)
    if style.shows_errors and any(ratios):
        notes.append("A ratio's standard error is by the delta method.")
    notes += footnotes(fitteds, header[0], ratios, marks) + style.notes
    return Summary(SideBySide(header, sections, notes, style.caption))


def _flags(exponentiate: Any, count: int) -> list[bool]:
    flags = exponentiate if isinstance(exponentiate, list | tuple) else [exponentiate] * count
    if len(flags) != count:
        raise SgdglmError(f"exponentiate= has {len(flags)} values, for {count} fits.")
    return [flag("exponentiate", each) for each in flags]


def _cells(
    fitted: Fitted, entries: list[Entry], ratio: bool, alpha: float, style: Style
) -> Iterator[_Cell]:
    found = coefficients.table(fitted, alpha)
    marks = marks_of(fitted, found)
    found = as_ratios(found, entries) if ratio else found
    rows = found[["estimate", "lower", "upper", "se", "pvalue"]].to_numpy()
    for entry, mark, (estimate, lower, upper, se, pvalue) in zip(entries, marks, rows, strict=True):
        is_ratio, shown = ratio and not entry.is_threshold, se if style.shows_errors else None
        figures = numbers.Interval(estimate, lower, upper, is_ratio, shown)
        yield _Cell(None, f"({mark})") if mark else _Cell(figures, stars=style.stars_for(pvalue))


def _column(
    fitted: Fitted, cells: list[tuple[Entry, _Cell]], main: str, names: Labels
) -> dict[_Key, _Cell]:
    """One model's cells, by their row. A factor's first row is its reference level."""
    variables, own = names.variables(fitted.spec.formula), fitted.description
    references = [reference_levels(spec) for spec in fitted.specs]
    column: dict[_Key, _Cell] = {}
    for entry, cell in cells:
        section = main if entry.group == own.main_group else own.heading(entry.group, names.level)
        key = _Key(section, *names.of_entry(entry, variables))
        if (
            len(entry.pieces) == 1
            and (level := references[entry.design].get(entry.term)) is not None
        ):
            column.setdefault(key._replace(label=(names.level(level),)), _Cell(None, _REFERENCE))
        if key in column:  # two were given one label, or their levels print alike
            key = key._replace(label=(printable(entry.name),))
        column[key] = cell
    return column


def _main_sections(fitteds: Sequence[Fitted]) -> list[str]:
    """The title over each model's main coefficients, which is empty unless some model has parts.

    Other models share the rows of such a part only if their ratios are of the same kind.
    """
    own = [fitted.description for fitted in fitteds]
    titles = {d.main_ratio: d.heading(d.main_group or "", str) for d in own if d.main_ratio}
    return [titles.get(d.main_ratio or d.ratio, "") for d in own]


def _sections(columns: list[dict[_Key, _Cell]]) -> Iterator[tuple[str, list[Line]]]:
    """Sections, terms and levels each come in the order in which the models first have them."""
    tree: dict[str, dict[tuple[str, ...], list[_Key]]] = {}
    for key in dict.fromkeys(key for column in columns for key in column):
        tree.setdefault(key.section, {}).setdefault(key.heading, []).append(key)
    for section, terms in sorted(tree.items(), key=lambda item: bool(item[0])):
        lines = []
        for heading, keys in terms.items():
            if all(key.label for key in keys):
                lines.append(Line(heading, []))
            for key in sorted(keys, key=lambda key: bool(key.label)):
                cells = [column.get(key, _Cell(None)) for column in columns]
                lines += _lines(key.label or heading, cells, bool(key.label))
        yield section, lines


def _lines(label: tuple[str, ...], cells: list[_Cell], indented: bool) -> list[Line]:
    """A row of estimates, and under it their intervals or errors."""
    written = iter(numbers.written([cell.figures for cell in cells if cell.figures]))
    pairs = [next(written) if cell.figures else (cell.mark, "") for cell in cells]
    estimates, intervals = map(list, zip(*pairs, strict=True))
    stars = tuple(cell.stars for cell in cells)
    return [Line(label, estimates, indented, stars)] + [Line((), intervals)] * any(intervals)


def _other_references(
    fitteds: Sequence[Fitted], columns: list[dict[_Key, _Cell]], names: Labels
) -> list[str]:
    """The note on factors that are shown only in interactions, and so have no row to say it."""
    found: dict[str, None] = {}
    for fitted, column in zip(fitteds, columns, strict=True):
        variables, headings = names.variables(fitted.spec.formula), {p.heading for p in column}
        crossed = {variable for heading in headings for variable in heading}
        for name, level in (p for spec in fitted.specs for p in reference_levels(spec).items()):
            if variables[name] in crossed and (variables[name],) not in headings:
                found[f"{variables[name]} = {names.level(level)}"] = None
    return [f"Reference levels: {', '.join(found)}."] if found else []
