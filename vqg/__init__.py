"""Visual question generation: `vqg.load(path).ask(images, n=5)`."""

from vqg.api import load, promote, score
from vqg_models.errors import VqgError

__all__ = ["VqgError", "load", "promote", "score"]
