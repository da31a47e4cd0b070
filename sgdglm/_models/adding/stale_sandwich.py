"""Whether robust errors have become too small, as the estimates moved on from the earlier rows.

Each part's share of the bread and of the meat was taken at the estimate that the part gave. A move
of δ from there adds (xᵀδ)² to a row's squared residual, and changes its weight. The new rows show
how much it does so, in the rows that bear on each coefficient.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtri

from sgdglm._algebra.curvature import CurvatureMatrix, sandwich
from sgdglm._design.matrix.basis import user_variances
from sgdglm._errors import listed
from sgdglm._fitting.estimate import Estimate, Finding
from sgdglm._fitting.findings import REFIT
from sgdglm._fitting.history import Drift
from sgdglm._models.adding.drift import are_few, informed
from sgdglm._models.adding.earlier import Earlier
from sgdglm._objectives.objective import Detail, Scored

# Robust errors get a warning if they may be short by this factor.
_TOO_SMALL = 1.1
# A move is looked into only if steady rows would make it with about this chance.
_BY_CHANCE = 1e-3
# New rows with less than this share of a coefficient's information show nothing of it.
_UNINFORMED = 1e-6


def stale_sandwich(
    rows: Scored, earlier: Earlier, drift: Drift, estimate: Estimate, names: Sequence[str]
) -> Iterator[Finding]:
    """The warning, if one is due. `estimate` is of the earlier rows and the new `rows` together."""
    whole, covariance, theta = estimate.information, estimate.uncertainty.covariance, estimate.theta
    if earlier.meat is None or whole is None or not covariance.known:
        return
    printed, own = (user_variances(estimate.basis, each) for each in (covariance, whole.inverse))
    shown = ~np.isin(estimate.column_indices, estimate.separated) & (own > 0) & (printed > 0)
    if not shown.any():
        return
    if drift.spread <= np.median(printed[shown] / own[shown]) * chdtri(len(theta), _BY_CHANCE):
        return

    def variances(meat: CurvatureMatrix) -> np.ndarray:
        return user_variances(estimate.basis, sandwich(whole, meat))

    # The earlier parts' mean move, stretched to their root mean square.
    move = informed(earlier, whole).solve(drift.lag)
    move *= np.sqrt(drift.spread / (abs(move @ drift.lag) or np.inf))
    with np.errstate(all="ignore"):  # the move may leave the link's range
        below, at, above = (rows.gradient_outer(theta + k * move) for k in (-1, 0, 1))
        then, now = (rows.sums(each, Detail.INFORMATION) for each in (theta - move, theta))
        from_old, from_new = variances(earlier.quadratic.information), variances(now.information)
        is_seen = from_new > _UNINFORMED * own
        added = variances((below + above).times(0.5) - at) / from_new * is_seen
        # Where the new rows show little, the mean over all the earlier rows is the least to expect.
        least = drift.spread / estimate.nobs * (~is_seen | are_few(rows.source.count, len(theta)))
        missing = from_old * np.fmax(added, least)
        reweighted = np.nan_to_num(from_new / variances(then.information) - 1) * is_seen
        factors = np.sqrt(1 + missing / printed) / (1 + reweighted * from_old / own)
    if (short := shown & (factors > _TOO_SMALL)).any():
        labels = listed([*names, "theta"][k] for k in sorted(estimate.column_indices[short]))
        yield Finding(
            f"The robust errors of {labels} may be too small, by a factor of up to "
            f"{factors[short].max():.2g}. The earlier rows' residuals were taken at "
            f"estimates that have since moved far. {REFIT}"
        )
