"""A model folder's description, which can be read without PyTorch."""

import json
from pathlib import Path
from typing import Any

from vqg_models.errors import VqgError
from vqg_models.generators.recurrent.recipes import Recipe

FORMAT = 1
CARD = "model.json"


def read_card(folder: Path) -> dict[str, Any]:
    try:
        card = json.loads((folder / CARD).read_bytes())
        version = card["format"]
    except (OSError, ValueError, KeyError, TypeError):
        raise VqgError(f"{folder} is not a model folder: its {CARD} is missing or damaged.") from None
    if version != FORMAT:
        raise VqgError(f"{folder} holds a model in format {version}, and this version reads {FORMAT}. Upgrade vqg.")
    return dict(card)


def recipe_of(card: dict[str, Any]) -> Recipe:
    values: dict[str, Any] = {
        name: tuple(one) if isinstance(one, list) else one for name, one in card["recipe"].items()
    }
    return Recipe(**values)
