"""What reports say of a penalized fit."""

from dataclasses import replace

from sgdglm._fitting.shrinkage import ONE_SE, Shrinkage
from sgdglm._models.description import Description
from sgdglm._models.fitted import Fitted
from sgdglm._models.path import Path, path_of


def describe(fitted: Fitted, plain: Description) -> Description:
    """The plain model's own findings are left out, since they are about errors and tests."""
    shrinkage, path = fitted.options.penalty, path_of(fitted.extras)
    assert shrinkage is not None
    kind = shrinkage.kind.replace("_", " ")
    kind += f" (l1_ratio {shrinkage.l1_ratio:g})" * (shrinkage.kind == "elastic_net")
    free = f"; none on {', '.join(shrinkage.unpenalized)}" * bool(shrinkage.unpenalized)
    nonzero = f"{path.nonzero[path.chosen]:,}"
    lines = [
        ("Penalty", f"{kind} of strength {path.strength:.4g}, leaving {nonzero} non-zero{free}")
    ]
    if path.folds:
        lines.append(("Validation", _validation(fitted, shrinkage, path)))
    return replace(
        plain,
        on_fit=lines,
        findings=(),
        optimum="the penalized optimum",
        foot={
            **plain.foot,
            "Penalty": kind,
            "Strength": f"{path.strength:.3g}",
            "Non-zero": nonzero,
        },
        shows_zeros=False,
    )


def _validation(fitted: Fitted, shrinkage: Shrinkage, path: Path) -> str:
    rule = "the largest within one SE of the best" if shrinkage.strength == ONE_SE else "the best"
    folds = f"{path.folds} folds" + " of whole clusters" * bool(fitted.spec.formula.clusters)
    return (
        f"{rule} of {len(path.strengths)} in {folds}, with a held-out deviance of "
        f"{path.cv_deviance[path.chosen]:.4g} a row (SE {path.cv_se[path.chosen]:.2g})"
    )
