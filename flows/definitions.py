"""A run's models, from their kinds, the run's `train` settings and each one's own under `define`."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from vqg.tasks.train.settings import checked, checked_shares
from vqg_models.chat.part import ChatPart
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.named import all_generators
from vqg_models.generators.pool import Pool
from vqg_models.judges.judge import Judge
from vqg_models.judges.named import all_judges, usual_judge
from vqg_models.recipe import Recipe, stored_recipe

P = TypeVar("P")

CONTROLS = ("constant", "random", "human", "references")
NO_JUDGE = "none"
# A pool's members are folders inside its own, and inputs of its training, beside these.
_TAKEN = (*CONTROLS, "controls", "captioner", "embeddings", "exemplars", "features", "judge", "merge", "place", "vocab")


@dataclass(frozen=True)
class Definitions:
    own: Mapping[str, Any]  # By NAME.SETTING.
    shared: Mapping[str, Any]  # For every generator that has such a setting.
    served: Collection[str] = ()  # The names of the chat models that have a server.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(key.partition(".")[0] for key in self.own))

    def recipe(self, name: str, parent: Path | None = None, pools: tuple[str, ...] = ()) -> Recipe:
        """`parent` is the model to fine-tune, and `pools` are those that this one is being made for."""
        own = _under(name, self.own)
        kind = self._kind(name, own.pop("kind", None))
        generator, judging = all_generators()[kind], _taken("judge", own)
        theirs = stored_recipe(parent) if parent else None
        if theirs:
            if theirs.kind != kind:
                raise VqgError(f"train.init_from is a {theirs.kind} model, not {kind}. Set models=[{theirs.kind}].")
            generator = generator.continuing(theirs.generator)
        if isinstance(generator, Pool) and (members := _taken("members", own)):
            generator = replace(generator, shares=checked_shares(members, f"define.{name}.members"))
        generator = generator.configured({**self.shared, **checked(generator, own, f"define.{name}")})
        generator = self._placed(generator, f"train.base=NAME or define.{name}.base=NAME")
        if theirs:
            generator.check_continues(theirs.generator)
        recipe = Recipe(name, kind, generator)
        if isinstance(generator, Pool):
            recipe = recipe.with_members(self._members(name, generator, parent, pools))
        elif not parent:  # A fine-tuned model keeps its parent's helpers.
            recipe = replace(recipe, parts=tuple(Recipe(role, role, one) for role, one in generator.helpers().items()))
        usual = (
            theirs.judge if theirs else usual_judge(kind, {one.generator.needs.base for one in with_members(recipe)})
        )
        judge = _judge(name, usual, judging)
        if isinstance(judge, ChatPart) and isinstance(generator, ChatPart) and not judge.base:
            judge = replace(judge, base=generator.base)
        return replace(recipe, judge=self._placed(judge, f"define.{name}.judge.base=NAME"))

    def _placed(self, part: P, naming: str) -> P:
        if not isinstance(part, ChatPart):
            return part
        if not part.base:
            raise VqgError(f"Say which chat model with {naming}. If it is on a server, add servers.NAME=URL.")
        return part.placed(served=part.base in self.served)

    def _kind(self, name: str, kind: object) -> str:
        if name in all_generators():
            if kind not in (None, name):
                raise VqgError(f"define.{name}: that is the name of another kind of model. Choose another name.")
            return name
        if name not in self.names:
            raise unknown("model", name, [*all_generators(), *self.names])
        if name in _TAKEN or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
            raise VqgError(f"define.{name}: choose a name of letters, digits, - and _ that vqg does not use itself.")
        if kind is None:
            raise VqgError(f"define.{name} needs a kind, as in define.{name}.kind=best.")
        if str(kind) not in all_generators():
            raise unknown("kind of model", str(kind), all_generators())
        return str(kind)

    def _members(self, name: str, pool: Pool, parent: Path | None, pools: tuple[str, ...]) -> list[Recipe]:
        if not pool.names:
            raise VqgError(f"The pool {name} has no members. Give each a share, as in define.{name}.members.best=0.5.")
        if name in pools:
            raise VqgError(f"The pool {name} is among its own members.")
        return [self.recipe(member, parent and parent / member, (*pools, name)) for member in pool.names]


def with_members(recipe: Recipe) -> Iterator[Recipe]:
    yield recipe
    if isinstance(recipe.generator, Pool):
        for member in recipe.parts:
            yield from with_members(member)


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those under a prefix, without it. The prefix's own value comes under the empty name."""
    return {key.partition(".")[2]: value for key, value in values.items() if key.partition(".")[0] == prefix}


def _taken(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    taken = _under(prefix, values)
    for key in taken:
        del values[f"{prefix}.{key}".rstrip(".")]
    return taken


def _judge(name: str, usual: Judge | None, given: dict[str, Any]) -> Judge | None:
    judge, kind = usual, given.pop("kind", given.pop("", None))
    if kind == NO_JUDGE:
        judge = None
    elif kind is not None:
        if str(kind) not in all_judges():
            raise unknown("judge", str(kind), [*all_judges(), NO_JUDGE])
        if type(usual) is not type(all_judges()[kind]):
            judge = all_judges()[kind]
    if judge is None and given:
        raise VqgError(f"define.{name}.judge.{min(given)}: {name} has no judge. Name one with define.{name}.judge.")
    return judge and judge.configured(checked(judge, given, f"define.{name}.judge"))
