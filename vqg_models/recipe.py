"""What a model is made of, under the name that its user gave it. A model's folder records its recipe."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vqg_models.chat.part import ChatPart
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator
from vqg_models.generators.named import all_generators
from vqg_models.generators.pool import Pool
from vqg_models.judges.judge import Judge
from vqg_models.judges.named import all_judges, kind_of
from vqg_models.model_card import read_card


@dataclass(frozen=True)
class Recipe:
    name: str
    kind: str  # Its generator's name among `all_generators`.
    generator: Generator
    judge: Judge | None = None
    parts: tuple["Recipe", ...] = ()  # A pool's members, or a helper. They train first, and their folders go inside.

    def card(self) -> dict[str, Any]:
        judge = self.judge and {"kind": kind_of(self.judge), "settings": self.judge.settings()}
        return {"name": self.name, "kind": self.kind, "settings": self.generator.settings(), "judge": judge}

    def judge_identity(self) -> dict[str, Any]:
        return {"judge": kind_of(self.judge), **self.judge.identity("judge")} if self.judge else {"judge": "none"}

    def chat_generators(self) -> list[ChatPart]:
        """Its own, or its members'."""
        own = [self.generator] if isinstance(self.generator, ChatPart) else []
        return own + [one for part in self.parts for one in part.chat_generators()]

    @property
    def has_served_judge(self) -> bool:
        return isinstance(self.judge, ChatPart) and self.judge.served

    def servers(self, server: str | None, judge_server: str | None = None) -> dict[str, str]:
        """The user's addresses, by the names of its served models. The judge is on `server` unless it has its own."""
        servers = {one.base: server for one in self.chat_generators() if one.served and server}
        judge, address = self.judge, judge_server or server
        if not (isinstance(judge, ChatPart) and judge.served and address):
            return servers
        if servers.get(judge.base, address) != address:
            raise VqgError(f"{judge.base} is both the generator and its judge, and so must be on one server.")
        return servers | {judge.base: address}

    def with_members(self, members: list["Recipe"]) -> "Recipe":
        assert isinstance(self.generator, Pool)
        pool = replace(self.generator, members=tuple(member.generator for member in members))
        return replace(self, generator=pool, parts=tuple(members))


def stored_recipe(folder: Path) -> Recipe:
    card = read_card(folder)
    generator = _installed(all_generators(), card, folder)
    judge = _installed(all_judges(), card["judge"], folder) if card["judge"] else None
    recipe = Recipe(card["name"], card["kind"], generator, judge)
    if isinstance(generator, Pool):
        return recipe.with_members([stored_recipe(folder / name) for name in generator.names])
    return recipe


def _installed(parts: dict[str, Any], stored: dict[str, Any], folder: Path) -> Any:
    if stored["kind"] not in parts:
        raise VqgError(f"The model in {folder} needs the plug-in '{stored['kind']}', which is not installed.")
    return parts[stored["kind"]].restored(stored["settings"])


def can_load(folder: Path) -> bool:
    try:
        stored_recipe(folder)
    except VqgError:
        return False
    return True
