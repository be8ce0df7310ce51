"""A model folder for a generator that needs no training, such as `starter`. It holds descriptions and no weights."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from vqg_models.errors import VqgError
from vqg_models.generators.chat import CHAT, ChatGenerator
from vqg_models.generators.generator import Generator
from vqg_models.generators.named import all_generators
from vqg_models.judges.named import usual_judge
from vqg_models.model_card import CARD, FORMAT, write_card
from vqg_models.photograph import encoder_folder
from vqg_models.question import QUESTION_STYLES
from vqg_models.recipe import Recipe
from vqg_models.runtime import shared_cache
from vqg_models.vision.spec import tower_spec


def needs_no_training(kind: str) -> bool:
    return kind in all_generators() and not all_generators()[kind].learns


def chat_folder(base: str, *, served: bool, instruction: str = "") -> Path:
    return untrained_folder(CHAT, ChatGenerator(base, instruction=instruction).placed(served=served))


def untrained_folder(kind: str, generator: Generator | None = None) -> Path:
    generator = generator or all_generators()[kind]
    if isinstance(generator, ChatGenerator) and not generator.base:
        raise VqgError("Say which chat model with --base NAME, and where it is served with --server URL.")
    if set(generator.needs.encoders) - {"embeddings"}:
        raise VqgError(f"{kind} reads a backbone's features, which a run chooses. Run it with models={kind} first.")
    recipe = Recipe(kind, kind, generator, usual_judge(kind, {generator.needs.base}))
    card = recipe.card() | {
        "seed": 0,
        "styles": QUESTION_STYLES,
    }
    tower = tower_spec(generator.needs.base) if generator.needs.base else None
    folder = shared_cache("models") / f"{kind}-{hashlib.sha256(repr([FORMAT, card, tower]).encode()).hexdigest()[:12]}"
    if not (folder / CARD).exists():
        scratch = Path(tempfile.mkdtemp(dir=folder.parent)) / kind
        scratch.mkdir()
        write_card(scratch, card)
        if tower:
            encoder_folder(scratch, "embeddings").mkdir()
            tower.save(encoder_folder(scratch, "embeddings"))
        try:
            scratch.rename(folder)
        except OSError:
            if not (folder / CARD).exists():  # Otherwise another process has just made it.
                raise
        shutil.rmtree(scratch.parent)
    return folder
