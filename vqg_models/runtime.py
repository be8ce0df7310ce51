"""Where a model runs."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"  # Or cuda.
    own_graphs: Path | None = None

    @property
    def graphs(self) -> Path:
        """Where prepared backbones are kept: in the model's workspace, or else in the shared cache."""
        return self.own_graphs or shared_cache("graphs")


@cache
def shared_cache(name: str) -> Path:
    """A folder in the Hugging Face cache, for what is worked out from published weights."""
    from huggingface_hub import cached_assets_path

    return Path(cached_assets_path("vqg", name))
