"""A model folder's description, which can be read without PyTorch."""

import json
from pathlib import Path
from typing import Any

from vqg_models.errors import VqgError
from vqg_models.older_formats import present_card

FORMAT = 3
CARD = "model.json"


def write_card(folder: Path, card: dict[str, Any]) -> None:
    (folder / CARD).write_text(json.dumps(card | {"format": FORMAT}), encoding="utf-8")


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
    return present_card(card)
