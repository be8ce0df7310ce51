"""Where a model runs."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"  # Or cuda.
    own_graphs: Path | None = None
    # Networks that a generator has loaded and its judge may take too, by their published names.
    lent: dict[str, Any] = field(default_factory=dict, compare=False)
    # The address of each served model, by its name. They come from the user alone, and never from a model's folder.
    servers: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    replies: Path | None = None  # The folder of the reply cache. By default it is the user's own.

    @property
    def graphs(self) -> Path:
        """Where prepared backbones are kept: in the model's workspace, or else in the shared cache."""
        return self.own_graphs or shared_cache("graphs")


def own_cache(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "vqg", name).expanduser()


@cache
def shared_cache(name: str) -> Path:
    """A folder that can be written, for what is worked out from published weights.

    It lies in the Hugging Face cache. If that is read-only, it lies in the user's own, or else is temporary.
    """
    from huggingface_hub.constants import HF_ASSETS_CACHE

    shared = Path(HF_ASSETS_CACHE, "vqg", name, "default").absolute()
    for folder in (shared, own_cache(name)):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    temporary = Path(tempfile.mkdtemp(prefix="vqg-"))
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    for prepared in shared.glob("*"):  # Otherwise every start would prepare them again.
        (temporary / prepared.name).symlink_to(prepared)
    return temporary
