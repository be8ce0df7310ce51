"""`starter` as a model folder. It holds two small descriptions and no weights."""

import shutil
import tempfile
from pathlib import Path

from vqg_models.generators.vlm.recipes import STARTER, Starter
from vqg_models.model_card import CARD, FORMAT, write_card
from vqg_models.photograph import encoder_folder
from vqg_models.runtime import shared_cache
from vqg_models.vision.spec import tower_spec


def starter_folder() -> Path:
    generator = Starter()
    spec = tower_spec(generator.base)
    folder = shared_cache("models") / f"{STARTER}-{FORMAT}-{spec.id}"
    if not (folder / CARD).exists():
        scratch = Path(tempfile.mkdtemp(dir=folder.parent)) / STARTER
        encoder_folder(scratch, "embeddings").mkdir(parents=True)
        spec.save(encoder_folder(scratch, "embeddings"))
        write_card(scratch, STARTER, generator, 0, ["literal", "natural"])
        try:
            scratch.rename(folder)
        except OSError:
            if not (folder / CARD).exists():  # Otherwise another process has just made it.
                raise
        shutil.rmtree(scratch.parent)
    return folder
