"""Every judge by name."""

from functools import cache

from vqg_models.judges.chat import ChatJudge
from vqg_models.judges.critic import Critic
from vqg_models.judges.judge import Judge
from vqg_models.judges.premise import PremiseCheck
from vqg_models.parts import with_plug_ins
from vqg_models.vision.pretrained import SMOLVLM

BUILT_IN: dict[str, Judge] = {"critic": Critic(), "premise": PremiseCheck(), "chat": ChatJudge()}


@cache
def all_judges() -> dict[str, Judge]:
    return with_plug_ins(BUILT_IN, "vqg.judges", Judge)


def named_judge(name: str, *, served: bool, singly: bool = False) -> Judge:
    """One of the judges by its own name, or else the chat model of that name."""
    judge = all_judges().get(name)
    if judge is None or isinstance(judge, ChatJudge):
        return ChatJudge(name, singly=singly).placed(served=served)
    return judge


def kind_of(judge: Judge) -> str:
    return next(name for name, one in all_judges().items() if type(one) is type(judge))


def usual_judge(kind: str, bases: set[str | None]) -> Judge | None:
    """For a kind of model, on the vision-language models that it and its members use. The critic reads only one."""
    if kind == "best":
        return PremiseCheck()
    if kind not in ("starter", "vlm", "ensemble"):
        return None
    if SMOLVLM not in bases:  # One that sees well itself is doubted less.
        return PremiseCheck(strength=0.5) if kind == "ensemble" else PremiseCheck(strength=0.35, trust=1.5)
    if kind == "starter":
        return Critic()
    # The manner is the user's, who may well ask about health, or in words that the critic has never met.
    return Critic(near_best=0.3, most_unkind=1.0)
