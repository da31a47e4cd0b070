"""A formula bound to the data's columns and to the caller's names."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sgdglm._design import limits
from sgdglm._design.formula.names import Binder
from sgdglm._design.formula.names import look_up as look_up
from sgdglm._design.formula.syntax import Node, label, parse
from sgdglm._design.formula.terms import Expansion, Term, absorbed_factors, expand, split_at_bar
from sgdglm._errors import SgdglmError, listed

# Variables with a part to play, and the names of the columns that arrays given for them become.
RESPONSE, WEIGHTS, OFFSET = "(response)", "(weights)", "(offset)"
CLUSTER, SECOND_CLUSTER, SUBSET = "(cluster)", "(second cluster)", "(subset)"
FREQUENCIES, ZERO_OFFSET = "(freq_weights)", "(zero offset)"
_STAND_INS = (WEIGHTS, OFFSET, CLUSTER, SECOND_CLUSTER, SUBSET, FREQUENCIES)


class Grouping(NamedTuple):
    """An absorbed factor or a cluster: a level for each combination of `parts` that occurs."""

    name: str
    parts: tuple[Node, ...]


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
    cluster: Node | None = None
    subset: str | None = None  # a pandas query, or SUBSET for a mask
    subset_columns: tuple[str, ...] = ()
    context: dict[str, Any] = field(default_factory=dict)
    learnt: dict[str, Any] = field(default_factory=dict)
    absorbed: tuple[Grouping, ...] = ()
    second_cluster: Node | None = None
    frequencies: Node | None = None
    zero: ZeroPart | None = None
    labelled_response: bool = False  # whether even a response of numbers is read as labels
    # For a fit from format 1: whether as.character writes 2.0 and True, as it did then, and by
    # variable, the fit's own spelling of labels that it would now write otherwise.
    python_text: bool = False
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def spans_constant(self) -> bool:
        """Whether factors must leave out a level, as they do beside an intercept."""
        return self.intercept or bool(self.absorbed)

    @property
    def clusters(self) -> tuple[Node, ...]:
        return tuple(filter(None, (self.cluster, self.second_cluster)))

    @property
    def zero_offsets(self) -> tuple[Node, ...]:
        return self.zero.offsets if self.zero else ()

    def groupings(self, predicting: bool = False) -> dict[str, Grouping]:
        """The absorbed factors, each cluster column and the two together, by key in a chunk."""
        found = {f"(absorbed {k})": factor for k, factor in enumerate(self.absorbed)}
        sets: list[tuple[Node, ...]] = [] if predicting else [(node,) for node in self.clusters]
        sets += [self.clusters] if len(sets) == 2 else []
        for key, parts in zip((CLUSTER, SECOND_CLUSTER, "(both clusters)"), sets, strict=False):
            found[key] = Grouping("^".join(node.text for node in parts), parts)
        return found

    def expressions(self, predicting: bool = False) -> Iterator[Node]:
        yield from self.variables.values()
        yield from self.offsets + self.zero_offsets
        yield from (part for factor in self.absorbed for part in factor.parts)
        if not predicting:
            yield from filter(None, (self.response, self.weights, *self.clusters, self.frequencies))

    def columns_to_learn(self, transform: Node) -> list[str]:
        """The data's columns that a transform reads while it learns."""
        nodes = filter(None, (transform, self.frequencies))
        return list(dict.fromkeys(name for node in nodes for name in columns_of(node)))

    def columns(self, predicting: bool = False) -> list[str]:
        """The data's columns that a fit, or a prediction, reads."""
        names = [name for node in self.expressions(predicting) for name in columns_of(node)]
        return list(dict.fromkeys([*names, *(() if predicting else self.subset_columns)]))

    def factor_columns(self) -> set[str]:
        """The columns that the formula itself makes factors of."""
        makers = ("C", "factor", "as.factor", "ordered", "as.ordered", "relevel")
        nodes = [node for tree in self.expressions() for node in tree.walk()]
        made = [node for node in nodes if node.kind == "function" and node.value in makers]
        grouped = [part for grouping in self.groupings().values() for part in grouping.parts]
        made += [part for part in grouped if part.kind == "column"]
        return {name for node in made for name in columns_of(node)}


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
    zero: str | None = None,
    labelled_response: bool = False,
    index_columns: Collection[str] = (),
) -> Formula:
    """Read a formula against the data's columns and the caller's names.

    `weights`, `offset` and `freq_weights` name a column, and `cluster` one or two. `subset` may be
    a query, and `zero` is the right side of a formula. A dot leaves out the `index_columns`.
    """
    if not isinstance(text, str):
        raise SgdglmError(f"The formula must be a string such as 'y ~ x'; got {type(text)}.")
    left, right = parse(text)
    if left is None:
        raise SgdglmError("The formula needs a response to the left of ~, as in 'y ~ x'.")
    right, after_bar = split_at_bar(right)
    binder = Binder(dict.fromkeys(columns), namespace)
    response = binder.bind(left)._replace(text=label(left))
    absorbed = tuple(
        Grouping(name, tuple(binder.bind(part)._replace(text=label(part)) for part in parts))
        for name, parts in (absorbed_factors(after_bar) if after_bar else {}).items()
    )
    parts = [part for factor in absorbed for part in factor.parts]
    if response.text in (part.text for part in parts):
        raise SgdglmError(f"The response {response.text!r} is also on the right of the formula.")
    taken = {*_STAND_INS, *(name for node in (response, *parts) for name in columns_of(node))}
    dot = [name for name in columns if name not in taken and name not in index_columns]
    main = _bound_terms(right, dot, binder, response)
    variables, zero_part = main.variables, None
    if zero is not None:
        second = _bound_terms(_zero_side(zero), dot, binder, response)
        variables = variables | second.variables
        zero_part = ZeroPart(zero, tuple(second.terms), second.intercept, tuple(second.offsets))
    clusters = [binder.column(name) for name in _cluster_names(cluster)]
    return Formula(
        text=text,
        response=response,
        variables=variables,
        terms=tuple(main.terms),
        intercept=main.intercept and not absorbed,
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
        labelled_response=labelled_response,
    )


def _bound_terms(right: Node, dot: list[str], binder: Binder, response: Node) -> Expansion:
    expansion = expand(right, dot)
    if len(expansion.terms) > limits.COEFFICIENTS:
        raise SgdglmError(
            f"The formula has {len(expansion.terms):,} terms, past the limit of "
            f"{limits.COEFFICIENTS:,}."
        )
    if (response.text,) in expansion.terms:
        raise SgdglmError(f"The response {response.text!r} is also on the right of the formula.")
    # Binding every variable catches a misspelt one that is only taken away, as in `. - idd`.
    bound = {name: binder.bind(node) for name, node in expansion.variables.items()}
    variables = {name: bound[name] for term in expansion.terms for name in term}
    offsets = [bound[label(node)] for node in expansion.offsets]
    return Expansion(expansion.terms, variables, expansion.intercept, offsets)


def _zero_side(zero: Any) -> Node:
    if not isinstance(zero, str):
        raise SgdglmError(f"zero must be a string such as '~ a + b'; got {type(zero).__name__}.")
    left, right = parse(zero if "~" in zero else f"~ {zero}")
    if left is not None or split_at_bar(right)[1] is not None:
        raise SgdglmError(f"zero takes only terms, as in '~ a + b'; got {zero!r}.")
    return right


def _cluster_names(cluster: str | Sequence[str] | None) -> list[str]:
    if cluster is None:
        return []
    names = [cluster] if isinstance(cluster, str) else list(cluster)
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise SgdglmError(f"cluster takes one column, or two different ones; got {listed(names)}.")
    return names
