"""A formula bound to the data's columns and to the caller's names."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from sgdglm._design import limits
from sgdglm._design.formula.instruments import (
    Instruments,
    instrumented_terms,
    split_instruments,
    with_instruments,
)
from sgdglm._design.formula.names import Binder
from sgdglm._design.formula.shrunk import Grouping as Grouping
from sgdglm._design.formula.shrunk import (
    RandomTerm,
    random_terms,
    refuse_other_smooths,
    with_smooths_last,
)
from sgdglm._design.formula.strata import split_strata
from sgdglm._design.formula.syntax import Node, label, parse
from sgdglm._design.formula.terms import Expansion, Term, absorbed_factors, expand, split_at_bar
from sgdglm._errors import SgdglmError, listed

# The variables that aren't predictors. An array given for one becomes a column of that name.
RESPONSE, WEIGHTS, OFFSET = "(response)", "(weights)", "(offset)"
CLUSTER, SECOND_CLUSTER, SUBSET = "(cluster)", "(second cluster)", "(subset)"
FREQUENCIES, ZERO_OFFSET = "(freq_weights)", "(zero offset)"
FOLDS, POSITION = "(folds)", "(position)"
SAMPLING_WEIGHTS, STRATA, TIME = "(sampling_weights)", "(strata)", "(time)"
ARRAY_COLUMNS: tuple[str, ...] = (WEIGHTS, OFFSET, CLUSTER, SECOND_CLUSTER, SUBSET, FREQUENCIES)
ARRAY_COLUMNS += (SAMPLING_WEIGHTS, STRATA, TIME)
_MAKE_FACTORS = ("C", "factor", "as.factor", "ordered", "as.ordered", "relevel")
_MAKE_TEXT = ("as.character", "paste", "paste0")


class ZeroPart(NamedTuple):
    """The second list of terms of a zero-inflated or hurdle model, as `zero=` gave it."""

    text: str
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Node, ...]


@dataclass(frozen=True)
class Formula:
    """A formula and its arguments, with every name resolved. It has seen no rows.

    `variables` are the expressions that terms multiply, those of the zero part included.
    `context` holds the caller's functions and constants, and `learnt` the transforms' state.
    A model with absorbed factors has no intercept.
    """

    text: str
    response: Node
    variables: dict[str, Node]
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Node, ...] = ()
    weights: Node | None = None
    cluster: Node | None = None  # a column, or a "combination" of several, as in "a^b"
    subset: str | None = None  # a pandas query, or SUBSET for a mask
    subset_columns: tuple[str, ...] = ()
    context: dict[str, Any] = field(default_factory=dict)
    learnt: dict[str, Any] = field(default_factory=dict)
    absorbed: tuple[Grouping, ...] = ()
    second_cluster: Node | None = None
    frequencies: Node | None = None
    zero: ZeroPart | None = None
    folds: Node | None = None  # labels for cross-validation, which are coded as a cluster's are
    numbered: bool = False  # whether each row is read with its position among those used
    instruments: Instruments | None = None
    is_survey: bool = False  # whether `weights` are sampling weights
    strata: Node | None = None
    time: Node | None = None  # for HAC errors
    labelled_response: bool = False  # whether even a response of numbers is read as labels
    # For a fit from format 1: whether as.character writes 2.0 and True, as it did then, and by
    # variable, the fit's own spelling of labels that it would now write otherwise.
    python_text: bool = False
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    random: tuple[RandomTerm, ...] = ()
    smooths: tuple[Term, ...] = ()  # the last of `terms`: each is a basis, and perhaps its by=
    stratified_by: tuple[str, ...] = ()  # the calls of strata(), which make one absorbed factor

    @property
    def is_survival(self) -> bool:
        return _is_surv(self.response)

    @property
    def spans_constant(self) -> bool:
        """Whether factors must leave out a level, as they do beside an intercept."""
        return self.intercept or bool(self.absorbed) or self.is_survival

    @property
    def grouping_factors(self) -> tuple[Grouping, ...]:
        """Those whose levels have effects of their own, absorbed or random."""
        return (*self.absorbed, *dict.fromkeys(term.factor for term in self.random))

    @property
    def clusters(self) -> tuple[Node, ...]:
        return tuple(filter(None, (self.cluster, self.second_cluster)))

    @property
    def fitted_variables(self) -> dict[str, Node]:
        """`variables`, and then those that only the instruments need."""
        return self.variables | self.instruments.variables if self.instruments else self.variables

    @property
    def strata_or_time(self) -> tuple[Node, ...]:
        return tuple(filter(None, (self.strata, self.time)))

    @property
    def zero_offsets(self) -> tuple[Node, ...]:
        return self.zero.offsets if self.zero else ()

    def groupings(self, predicting: bool = False) -> dict[str, Grouping]:
        """The grouping factors, the ways of clustering and their intersection, by chunk key.

        A survey's clusters are numbered within its strata. Strata without clusters, and the times
        of HAC errors, take the clusters' place, since scores are summed by them in the same way.
        """
        found = {f"(absorbed {k})": factor for k, factor in enumerate(self.grouping_factors)}
        sets = [] if predicting else [node.args or (node,) for node in self.clusters]
        sets += [(self.folds,)] if self.folds and not predicting else []
        if self.strata_or_time and not predicting:
            sets = [(*(sets[0] if sets else ()), *self.strata_or_time)]
        sets += [sets[0] + sets[1]] if len(sets) == 2 else []
        for key, parts in zip((CLUSTER, SECOND_CLUSTER, "(both clusters)"), sets, strict=False):
            found[key] = Grouping("^".join(node.text for node in parts), parts)
        return found

    def expressions(self, predicting: bool = False) -> Iterator[Node]:
        """Everything that a fit, or a prediction, works out for each row."""
        yield from (self.variables if predicting else self.fitted_variables).values()
        yield from self.offsets + self.zero_offsets
        yield from (part for factor in self.grouping_factors for part in factor.parts)
        if not predicting:
            yield from filter(None, (self.response, self.weights, *self.clusters, self.frequencies))
            yield from filter(None, [self.folds])
            yield from self.strata_or_time

    def columns_to_learn(self, transform: Node) -> list[str]:
        """The data's columns that a transform reads while it learns."""
        nodes = filter(None, (transform, self.frequencies))
        return list(dict.fromkeys(name for node in nodes for name in columns_of(node)))

    def columns(self, predicting: bool = False) -> list[str]:
        """The data's columns that a fit, or a prediction, reads."""
        names = [name for node in self.expressions(predicting) for name in columns_of(node)]
        return list(dict.fromkeys([*names, *(() if predicting else self.subset_columns)]))

    def factor_columns(self) -> set[str]:
        """The columns that a factor is made from, by a call such as factor(), or as a grouping."""
        nodes = [node for tree in self.expressions() for node in tree.walk()]
        made = [node for node in nodes if node.kind == "function" and node.value in _MAKE_FACTORS]
        grouped = [part for grouping in self.groupings().values() for part in grouping.parts]
        made += [part for part in grouped if part.kind == "column"]
        return {name for node in made for name in columns_of(node)}

    def label_columns(self) -> set[str]:
        """The columns whose own values are levels: g in factor(g), but not in factor(g > 1)."""
        nodes = [node for tree in self.expressions() for node in tree.walk()]
        calls = [n for n in nodes if n.kind == "function" and n.value in _MAKE_FACTORS + _MAKE_TEXT]
        used = [argument for call in calls for argument in call.args]
        used += [part for grouping in self.groupings().values() for part in grouping.parts]
        used += [self.response] if self.labelled_response else []
        return {node.value for node in used if node.kind == "column"}


def _is_surv(node: Node) -> bool:
    return (node.kind, node.value) == ("function", "Surv")


def columns_of(node: Node) -> list[str]:
    if node.kind == "column":  # as most are
        return [node.value]
    return [part.value for part in node.walk() if part.kind == "column"]


def bind(
    text: str,
    columns: Collection[str],
    namespace: Mapping[str, Any],
    *,
    weights: str | None = None,
    offset: str | None = None,
    cluster: str | Sequence[str] | None = None,
    subset: str | None = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    strata: str | None = None,
    time: str | None = None,
    zero: str | None = None,
    labelled_response: bool = False,
    folds: str | None = None,
    index_columns: Collection[str] = (),
) -> Formula:
    """Read a formula against the data's columns and the caller's names.

    Each kind of weights, `offset`, `strata` and `time` name a column. `cluster` is one or two ways,
    each a column or a combination such as "a^b". `subset` may be a query, and `zero` is the right
    side of a formula. A dot leaves out the `index_columns`.
    """
    if not isinstance(text, str):
        raise SgdglmError(f"The formula must be a string such as 'y ~ x'; got {type(text)}.")
    before, last_part = split_instruments(text)
    left, right = parse(before)
    if left is None:
        raise SgdglmError("The formula needs a response to the left of ~, as in 'y ~ x'.")
    right, after_bar = split_at_bar(right)
    stratified_by: tuple[str, ...] = ()
    if not callable(namespace.get("strata")):
        right, after_bar, stratified_by = split_strata(right, after_bar)
    binder = Binder(columns, namespace)
    response = binder.bind(left)._replace(text=label(left))
    absorbed = tuple(
        Grouping(name, tuple(binder.bind(part)._replace(text=label(part)) for part in parts))
        for name, parts in (absorbed_factors(after_bar) if after_bar else {}).items()
    )
    random, slopes = random_terms(expand(right, []).random if "|" in text else (), binder)
    factors = (*absorbed, *(term.factor for term in random))
    parts = [part for factor in factors for part in factor.parts]
    if response.text in (*slopes, *(part.text for part in parts)):
        raise SgdglmError(f"The response {response.text!r} is also on the right of the formula.")
    taken = {*ARRAY_COLUMNS, *(name for node in (response, *parts) for name in columns_of(node))}
    dot = [name for name in columns if name not in index_columns and name != folds]
    bound = partial(_bound_terms, columns=dot, binder=binder, response=response)
    sides = [] if last_part is None else instrumented_terms(last_part, partial(bound, taken=taken))
    taken |= {name for side in sides for n in side.variables.values() for name in columns_of(n)}
    main, instruments = bound(right, taken=taken), None
    if sides:
        main, instruments = with_instruments(main, *sides)
    if any(map(_is_surv, main.variables.values())):
        raise SgdglmError("Surv() is a response, so it goes to the left of ~.")
    main, smooths = with_smooths_last(main)
    variables, zero_part = main.variables | slopes, None
    if zero is not None:
        second = _bound_terms(_zero_side(zero), dot, taken, binder, response)
        if second.random or with_smooths_last(second)[1]:
            raise SgdglmError(f"zero takes no random effects or smooths; got {zero!r}.")
        variables = variables | second.variables
        zero_part = ZeroPart(zero, tuple(second.terms), second.intercept, tuple(second.offsets))
    clusters = [_bound_cluster(name, binder) for name in _cluster_names(cluster)]
    weights = weights if sampling_weights is None else sampling_weights
    return Formula(
        text=text,
        response=response,
        variables=variables,
        terms=tuple(main.terms),
        intercept=main.intercept and not (absorbed or _is_surv(response)),
        offsets=(*main.offsets, *([] if offset is None else [binder.column(offset)])),
        weights=None if weights is None else binder.column(weights),
        cluster=clusters[0] if clusters else None,
        subset=subset,
        subset_columns=(SUBSET,) if subset == SUBSET else binder.query_columns(subset or ""),
        context=binder.context,
        absorbed=absorbed,
        second_cluster=clusters[1] if clusters[1:] else None,
        frequencies=None if freq_weights is None else binder.column(freq_weights),
        zero=zero_part,
        instruments=instruments,
        is_survey=sampling_weights is not None,
        strata=None if strata is None else binder.column(strata),
        time=None if time is None else binder.column(time),
        labelled_response=labelled_response,
        stratified_by=stratified_by,
        random=random,
        smooths=smooths,
        folds=None if folds is None else binder.column(folds),
    )


def _bound_terms(
    right: Node, columns: list[str], taken: set[str], binder: Binder, response: Node
) -> Expansion:
    """One right side's terms. A dot stands for the `columns` that aren't `taken`."""
    respelt = dict(binder.respelt)
    dot = [name for name in map(respelt.get, columns, columns) if name not in taken]
    expansion = expand(right, dot)
    if len(expansion.terms) > limits.COEFFICIENTS:
        raise SgdglmError(
            f"The formula has {len(expansion.terms):,} terms, past the limit of "
            f"{limits.COEFFICIENTS:,}."
        )
    if (response.text,) in expansion.terms:
        raise SgdglmError(f"The response {response.text!r} is also on the right of the formula.")
    refuse_other_smooths(expansion.variables.values(), binder)
    # Binding every variable catches a misspelt one that is only taken away, as in `. - idd`.
    bound = {name: binder.bind(node) for name, node in expansion.variables.items()}
    if binder.respelt != respelt:  # so that `. - id` takes away a header's ID
        return _bound_terms(right, columns, taken, binder, response)
    variables = {name: bound[name] for term in expansion.terms for name in term}
    offsets = [bound[label(node)] for node in expansion.offsets]
    return Expansion(expansion.terms, variables, expansion.intercept, offsets, expansion.random)


def _zero_side(zero: Any) -> Node:
    if not isinstance(zero, str):
        raise SgdglmError(f"zero must be a string such as '~ a + b'; got {type(zero).__name__}.")
    left, right = parse(zero if "~" in zero else f"~ {zero}")
    if left is not None or split_at_bar(right)[1] is not None:
        raise SgdglmError(f"zero takes only terms, as in '~ a + b'; got {zero!r}.")
    return right


def _bound_cluster(name: str, binder: Binder) -> Node:
    """A column or, as after a bar, a combination "a^b" with a cluster for each pair that occurs."""
    if binder.has(name) or not re.search("[:^+]", name):
        return binder.column(name)
    if "+" in name:
        ways = [way.strip(" ~") for way in name.split("+")]
        raise SgdglmError(f"To cluster in two ways, give a list: cluster={ways}.")
    parts = (binder.column(part.strip(" `")) for part in re.split("[:^]", name))
    return Node("combination", name, tuple(parts), name)


def _cluster_names(cluster: str | Sequence[str] | None) -> list[str]:
    if cluster is None:
        return []
    names = [cluster] if isinstance(cluster, str) else list(cluster)
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise SgdglmError(f"cluster takes one column, or two different ones; got {listed(names)}.")
    return names
