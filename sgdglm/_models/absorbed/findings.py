"""The warnings that must name the absorbed factors."""

from collections.abc import Iterator

from sgdglm._errors import counted, listed
from sgdglm._fitting import findings
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._models.absorbed.effects import Effects
from sgdglm._models.absorbed.separation import Separated


def absorbed_findings(
    estimate: Estimate, names: list[str], effects: Effects, separated: Separated | None
) -> Iterator[Finding]:
    factors = f"the absorbed {listed(effects.names)}"
    aliased = set(range(len(names))) - set(estimate.column_indices.tolist())
    why = f"explained by {factors}, alone or with earlier columns"
    yield from findings.aliasing({k: [] for k in aliased}, names, why)
    if separated is None:
        return
    perfect = f"{counted(separated.rows, 'row')} can be fitted perfectly"
    if estimate.separated:
        cause = f"together with {factors}, {perfect}"
        yield from findings.separation(estimate, names, cause, "Drop those columns or rows")
    else:
        yield Finding(
            f"Separation: {perfect} by a combination of {factors}, so some of their effects are "
            "infinite. The coefficients are not affected."
        )
