"""Which model a call means. Each is imported on first use, so that a process starts sooner."""

from dataclasses import replace

from sgdglm._design.formula.binding import Formula
from sgdglm._family import Family
from sgdglm._fitting.options import Options
from sgdglm._models.model import Model


def model_of(formula: Formula, family: Family, options: Options) -> Model:
    """The first that the call asks for. Its limits refuse whatever else it can't have."""
    if formula.instruments:
        from sgdglm._models.instruments.model import InstrumentsModel

        return InstrumentsModel(model_of(replace(formula, instruments=None), family, options))
    if family.name == "cox":
        from sgdglm._models.survival.cox import CoxModel

        return CoxModel()
    if family.name == "conditional_logit":
        from sgdglm._models.survival.conditional_logit import ConditionalLogitModel

        return ConditionalLogitModel()
    if options.penalty:
        from sgdglm._models.penalized.model import PenalizedModel

        return PenalizedModel(model_of(formula, family, replace(options, penalty=None)))
    if formula.random or formula.smooths:
        from sgdglm._models.mixed.model import MixedModel

        return MixedModel()
    if options.firth:
        from sgdglm._models.glm.firth import FirthModel

        return FirthModel()
    if not family.is_glm:
        from sgdglm._models.joint.model import JointModel

        return JointModel()
    if formula.absorbed:
        from sgdglm._models.absorbed.model import AbsorbedModel

        return AbsorbedModel()
    from sgdglm._models.glm.model import GlmModel

    return GlmModel()
