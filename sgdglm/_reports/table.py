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
from sgdglm._reports.entries import Entry, chosen, entries_of, reference_levels
from sgdglm._reports.labels import Labels
from sgdglm._reports.model_facts import section_title
from sgdglm._reports.ratios import as_ratios, ratio_name
from sgdglm._reports.report import marks_of
from sgdglm._reports.summary import Summary
from sgdglm._reports.table_foot import foot, footnotes

_REFERENCE = "(reference)"


class _Place(NamedTuple):
    """Where a coefficient goes. Those of several models share a row if they share this."""

    section: str
    heading: tuple[str, ...]  # the term's variables
    label: tuple[str, ...]  # under that heading; empty if the term has one coefficient


class _Cell(NamedTuple):
    """A coefficient's figures, or the `mark` that stands in their place."""

    figures: numbers.Interval | None
    mark: str = ""


def table(
    fitteds: Sequence[Fitted],
    titles: Sequence[Any] | None = None,
    *,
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
    entries = [entries_of(fitted) for fitted in fitteds]
    everything = [entry for formula in entries for entry in formula]
    levels = {str(k) for f in fitteds for v in f.spec.variables.values() for k in v.levels or ()}
    levels |= {str(outcome) for fitted in fitteds for outcome in fitted.spec.outcomes or ()}
    names = Labels.checked(labels, [f.spec.formula for f in fitteds], everything, levels)
    wanted = dict(zip(everything, chosen(everything, keep, drop), strict=True))

    columns, hidden = [], []
    for fitted, own, ratio in zip(fitteds, entries, ratios, strict=True):
        cells = zip(own, _cells(fitted, own, ratio, alpha), strict=True)
        columns.append(_column(fitted, [pair for pair in cells if wanted[pair[0]]], names))
        hidden.append(sum(not wanted[entry] for entry in own))
    titles = [f"({k + 1})" for k in range(len(fitteds))] if titles is None else titles
    responses = [fitted.spec.formula.response for fitted in fitteds]
    header = [
        [printable(str(title)) for title in titles],
        [names.expression(response.text, response) for response in responses],
        [ratio_name(f) if ratio else "Estimate" for f, ratio in zip(fitteds, ratios, strict=True)],
    ]
    marks = {cell.mark for column in columns for cell in column.values()}
    first = "Count part" * any(fitted.family.has_zero_part for fitted in fitteds)
    sections = [(title or first, lines) for title, lines in _sections(columns)]
    sections += [("", foot(fitteds, hidden, names))]
    notes = _other_references(fitteds, columns, names) + footnotes(
        fitteds, header[0], ratios, marks, alpha
    )
    return Summary(SideBySide(header, sections, notes))


def _flags(exponentiate: Any, count: int) -> list[bool]:
    flags = exponentiate if isinstance(exponentiate, list | tuple) else [exponentiate] * count
    if len(flags) != count:
        raise SgdglmError(f"exponentiate= has {len(flags)} values, for {count} fits.")
    return [flag("exponentiate", each) for each in flags]


def _cells(fitted: Fitted, entries: list[Entry], ratio: bool, alpha: float) -> Iterator[_Cell]:
    found = coefficients.table(fitted, alpha)
    marks = marks_of(fitted, found)
    found = as_ratios(found, entries) if ratio else found
    rows = found[["estimate", "lower", "upper"]].to_numpy()
    for entry, mark, (estimate, lower, upper) in zip(entries, marks, rows, strict=True):
        figures = numbers.Interval(estimate, lower, upper, ratio and not entry.is_threshold)
        yield _Cell(None, f"({mark})") if mark else _Cell(figures)


def _column(fitted: Fitted, cells: list[tuple[Entry, _Cell]], names: Labels) -> dict[_Place, _Cell]:
    """One model's cells by their place. A factor's first row is its reference level."""
    variables, references = (
        names.variables(fitted.spec.formula),
        list(map(reference_levels, fitted.specs)),
    )
    column: dict[_Place, _Cell] = {}
    for entry, cell in cells:
        place = _Place(_section(fitted, entry, names), *_labels(entry, variables, names))
        if (
            len(entry.pieces) == 1
            and (level := references[entry.design].get(entry.term)) is not None
        ):
            column.setdefault(place._replace(label=(names.level(level),)), _Cell(None, _REFERENCE))
        if place in column:  # two were given one label, or their levels print alike
            place = place._replace(label=(printable(entry.name),))
        column[place] = cell
    return column


def _section(fitted: Fitted, entry: Entry, names: Labels) -> str:
    """The count part and an ordinal model's terms have no title, and so share rows with a GLM."""
    if fitted.family.name != "multinomial" and entry.group in ("count", "coefficients"):
        return ""
    return section_title(fitted, entry.group, names.level)


def _labels(
    entry: Entry, variables: dict[str, str], names: Labels
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    heading = tuple(variables[piece.variable] for piece in entry.pieces)
    if not heading or (len(heading) > 1 and entry.term in names.given):
        heading = (names.of(entry.term),)
    label = tuple(filter(None, map(names.within, entry.pieces)))
    if entry.name in names.given or entry.short in names.given:
        own = (names.of(entry.name, entry.short),)
        heading, label = (heading, own) if label else (own, ())
    return heading, label


def _sections(columns: list[dict[_Place, _Cell]]) -> Iterator[tuple[str, list[Line]]]:
    """Sections, terms and levels each come in the order in which the models first have them."""
    tree: dict[str, dict[tuple[str, ...], list[_Place]]] = {}
    for place in dict.fromkeys(place for column in columns for place in column):
        tree.setdefault(place.section, {}).setdefault(place.heading, []).append(place)
    for section, terms in sorted(tree.items(), key=lambda item: bool(item[0])):
        lines = []
        for heading, places in terms.items():
            if all(place.label for place in places):
                lines.append(Line(heading, []))
            for place in sorted(places, key=lambda place: bool(place.label)):
                cells = [column.get(place, _Cell(None)) for column in columns]
                lines += _lines(place.label or heading, cells, bool(place.label))
        yield section, lines


def _lines(label: tuple[str, ...], cells: list[_Cell], indented: bool) -> list[Line]:
    """A row of estimates, and under it their intervals."""
    written = iter(numbers.written([cell.figures for cell in cells if cell.figures]))
    pairs = [next(written) if cell.figures else (cell.mark, "") for cell in cells]
    estimates, intervals = map(list, zip(*pairs, strict=True))
    return [Line(label, estimates, indented)] + [Line((), intervals)] * any(intervals)


def _other_references(
    fitteds: Sequence[Fitted], columns: list[dict[_Place, _Cell]], names: Labels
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
