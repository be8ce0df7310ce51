"""The files of any model for transformers, named as on Hugging Face or by a folder. No code or pickle is fetched."""

import hashlib
import json
import logging
import re
from functools import cache, partial
from pathlib import Path
from typing import Any

from vqg_models.errors import VqgError
from vqg_models.vision.pretrained import CONFIG, PUBLISHED, REVISIONS, WEIGHTS, check_digest, sha256

log = logging.getLogger(__name__)

SHARDS = f"{WEIGHTS}.index.json"
DESCRIPTIONS = ("*.json", "*.jinja", "*.txt", "*.model")  # The last is SentencePiece's.


def settled(base: str) -> str:
    """A folder as its absolute path, which means the same from anywhere. A name on Hugging Face stays as it is."""
    if base.startswith((".", "~")) or (base and Path(base).is_dir()):
        return str(Path(base).expanduser().absolute())
    return base


def described(base: str) -> Path:
    """A folder with all but the weights, so that a model which will not do is refused before they are fetched."""
    if not Path(base).is_absolute():
        return _fetched(base, DESCRIPTIONS, REVISIONS.get(base))
    if not Path(base).is_dir():
        raise VqgError(f"There is no folder {base}. Give a model's folder, or its name on Hugging Face.")
    return Path(base)


def description(base: str, file: str = CONFIG) -> dict[str, Any]:
    try:
        return dict(json.loads((described(base) / file).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise VqgError(
            f"{base} is not a model for transformers: its {file} is missing or damaged. "
            "Name one that is, or put it on a server and give --server."
        ) from None


def weight_files(base: str) -> list[Path]:
    """Fetched into the folder that describes them, if they are not yet there."""
    folder, names = described(base), [WEIGHTS]
    if (folder / SHARDS).exists() and not (folder / WEIGHTS).exists():
        names = sorted(set(description(base, SHARDS).get("weight_map", {}).values()))
    files = [folder / name for name in names]
    # These two would have transformers read other files than those, which may be pickles.
    is_redirected = "transformers_weights" in description(base) or (folder / "adapter_config.json").exists()
    is_safe = files and not is_redirected and all(file.suffix == ".safetensors" for file in files)
    if is_safe and not Path(base).is_absolute() and not all(map(Path.exists, files)):
        log.info("Downloading %s into the Hugging Face cache, once", base)
        _fetched(base, tuple(names), folder.name)
    if not is_safe or not all(map(Path.exists, files)):
        raise VqgError(
            f"{base} does not have a whole model's weights as {WEIGHTS} or its shards. vqg reads no pickles, which "
            "can hold code. Save the model with transformers' save_pretrained, and give that folder."
        )
    if base in PUBLISHED:
        for name in PUBLISHED[base].digests:
            check_digest(base, name, folder / name)
    return files


def all_files(base: str) -> list[Path]:
    return weight_files(base) + sorted(file for pattern in DESCRIPTIONS for file in described(base).glob(pattern))


def digest_of(files: list[Path]) -> str:
    def digest(file: Path) -> str:
        name = file.resolve().name  # The Hugging Face cache names a large file by its SHA-256.
        return name if re.fullmatch("[0-9a-f]{64}", name) else sha256(file)

    return hashlib.sha256(" ".join(map(digest, files)).encode()).hexdigest()


@cache
def _fetched(name: str, patterns: tuple[str, ...], revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class Quiet(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": patterns == DESCRIPTIONS or None})

    download = partial(snapshot_download, allow_patterns=list(patterns), ignore_patterns="*/*", tqdm_class=Quiet)
    try:
        return Path(download(name, revision=revision))
    except Exception as error:  # The hub's client raises its transport's errors as well as its own.
        cause = " ".join(str(error).split())[:200]
        raise VqgError(
            f"Cannot get the model {name} from Hugging Face ({cause}). Check the name and the connection. "
            "A gated model needs `hf auth login`, and a model on a server needs --server."
        ) from None
