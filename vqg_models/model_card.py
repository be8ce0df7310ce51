"""A model folder's description, which can be read without PyTorch."""

import json
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg_models.errors import VqgError

if TYPE_CHECKING:
    from vqg_models.generators.generator import Generator

FORMAT = 2
CARD = "model.json"


def write_card(folder: Path, name: str, generator: "Generator", seed: int, styles: Iterable[str], **more: Any) -> None:
    card = {"format": FORMAT, "name": name, "seed": seed, "settings": asdict(generator), "styles": sorted(styles)}
    (folder / CARD).write_text(json.dumps(card | more), encoding="utf-8")


def read_card(folder: Path) -> dict[str, Any]:
    """In the present format, whichever it was written in."""
    try:
        card = json.loads((folder / CARD).read_bytes())
        version = card["format"]
    except (OSError, ValueError, KeyError, TypeError):
        raise VqgError(f"{folder} is not a model folder: its {CARD} is missing or damaged.") from None
    if version not in range(1, FORMAT + 1):
        raise VqgError(
            f"{folder} holds a model in format {version}, and this version reads up to {FORMAT}. Upgrade vqg."
        )
    if version == 1:  # It has every model's settings under one name.
        card["settings"] = card.pop("recipe")
    return dict(card)


def generator_of(card: dict[str, Any]) -> "Generator":
    from vqg_models.generators.named import stored_generator

    generator = stored_generator(card["name"])
    own = {field.name for field in fields(generator)}
    stored = dict(generator.former_settings) | card["settings"]
    settings = {name: value for name, value in stored.items() if name in own}
    return replace(generator, **{name: tuple(one) if isinstance(one, list) else one for name, one in settings.items()})
