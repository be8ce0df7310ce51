"""Every judge by name."""

from functools import cache

from vqg_models.judges.judge import Judge
from vqg_models.judges.premise import PremiseCheck
from vqg_models.parts import with_plug_ins

BUILT_IN: dict[str, Judge] = {"premise": PremiseCheck()}
# By the kind of model, unless its definition names another. One that sees well itself is doubted less.
USUAL_JUDGES: dict[str, Judge] = {
    "best": PremiseCheck(),
    "starter": PremiseCheck(strength=0.35, trust=1.5),
    "vlm": PremiseCheck(strength=0.35, trust=1.5),
    "ensemble": PremiseCheck(strength=0.5),
}


@cache
def all_judges() -> dict[str, Judge]:
    return with_plug_ins(BUILT_IN, "vqg.judges", Judge)


def kind_of(judge: Judge) -> str:
    return next(name for name, one in all_judges().items() if type(one) is type(judge))
