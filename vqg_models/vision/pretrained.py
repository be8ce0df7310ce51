"""Published transformers models: their files, checked against digests, and loaded without any code of theirs."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from vqg_models.errors import VqgError

log = logging.getLogger(__name__)

WEIGHTS, CONFIG, TOKENIZER = "model.safetensors", "config.json", "tokenizer.json"
SMOLVLM = "HuggingFaceTB/SmolVLM-500M-Instruct"
SMALLER_SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SIGLIP = "google/siglip-base-patch16-224"
CLIP = "timm/vit_base_patch32_clip_224.openai"
CLIP_WEIGHTS = "open_clip_model.safetensors"
MINILM, MINILM_GRAPH = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"

# Downloads name a commit, so that a publisher's later edit changes nothing. Any other model comes from `main`.
REVISIONS = {
    SMOLVLM: "753c1752602b5e739af7a7fa6947a635051897a3",
    SMALLER_SMOLVLM: "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    SIGLIP: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    CLIP: "a6f597a30f7b82c51704746581f9a4e41421e878",
    MINILM: "751bff37182d3f1213fa05d7196b954e230abad9",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}


@dataclass(frozen=True)
class Published:
    megabytes: int
    digests: dict[str, str]  # SHA-256 by file.


_SMOLVLM_TOKENIZER = "5ece781dc8d2b2f3e2f289ca0ae50b17cfc27dd27bfe7971bb8241e0b964331a"
PUBLISHED = {
    SMOLVLM: Published(
        1019,
        {
            CONFIG: "daacbbca6af3c34e50466c72aed2df4553a08084f6a0551d4ae420a241cb66c6",
            TOKENIZER: _SMOLVLM_TOKENIZER,
            WEIGHTS: "d05b567eeaf534e83d375551f068ed57b5f52d37c657197f644af5ef9db091a2",
        },
    ),
    SMALLER_SMOLVLM: Published(
        517,
        {
            CONFIG: "b70fb4bfde88df9eeebc9d8ff523733b8bf70d6c9b06c610325960e06ae9db52",
            TOKENIZER: _SMOLVLM_TOKENIZER,
            WEIGHTS: "74dea5904032e5ae99a2e0eef5179e6ac0f1dedc3ab0c7c2a5d4d387c843203e",
        },
    ),
    SIGLIP: Published(
        815,
        {
            CONFIG: "cd85b3d28829722820bcb89a2cfbb4160e55fd359249a3044da724166a8d9688",
            TOKENIZER: "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920",
            WEIGHTS: "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        },
    ),
    CLIP: Published(
        609,
        {
            TOKENIZER: "43d4281659ce30b6aca2c7485944b3d73925bb7f87c7234daf3b6b094a6d618c",
            CLIP_WEIGHTS: "e6d1bd7789aa45192b3bf90570a789b478bae1b74ebcce7eddd908e83a2b7c31",
        },
    ),
    MINILM: Published(
        24,
        {
            TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
            MINILM_GRAPH: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        },
    ),
}


def sha256(path: Path) -> str:
    status = path.stat()
    return _sha256(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=32)
def _sha256(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_file(name: str, file: str) -> Path:
    """One file of a model, which is named as on Hugging Face or by a folder's absolute path."""
    if Path(name).is_absolute():
        if not Path(name, file).is_file():
            raise VqgError(f"The base model's folder {name} has no {file}.")
        return Path(name, file)
    path = _cached_or_downloaded(name, file)
    check_digest(name, file, path)
    return path


def _digest(name: str, file: str) -> str | None:
    return PUBLISHED[name].digests.get(file) if name in PUBLISHED else None


def check_digest(name: str, file: str, path: Path) -> None:
    if (digest := _digest(name, file)) and sha256(path) != digest:
        raise VqgError(
            f"{path} is not the file that this version of vqg was made for. "
            f"Delete {path.resolve()} to download it again."
        )


def in_cache(name: str, file: str) -> Path | None:
    """The pinned revision's file, or else that of `main`, unless vqg knows that it should have another digest."""
    from huggingface_hub import try_to_load_from_cache

    digest = _digest(name, file)
    for revision in (REVISIONS.get(name), "main"):
        cached = try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str) and (digest is None or sha256(Path(cached)) == digest):
            return Path(cached)
    return None


def _cached_or_downloaded(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        if cached := in_cache(name, file):
            return cached
        if file.endswith((".safetensors", ".onnx")):
            size = f" ({PUBLISHED[name].megabytes:,} MB)" if name in PUBLISHED else ""
            log.info("Downloading %s%s into the Hugging Face cache, once", name, size)
        return Path(hf_hub_download(name, file, revision=REVISIONS.get(name)))
    except Exception as error:  # The hub's client raises its transport's errors as well as its own.
        cause = " ".join(str(error).split())[:200]
        raise VqgError(
            f"Cannot get {file} of {name} ({cause}). Check the name, the connection to huggingface.co, "
            "and that the Hugging Face cache ($HF_HOME) can be written."
        ) from None


@contextmanager
def no_progress_bars() -> Iterator[None]:
    from transformers.utils import logging as bars

    previous = bars.set_tqdm_hook(lambda make, arguments, options: make(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        bars.set_tqdm_hook(previous)


def load_pretrained(architecture: Any, name: str, **text_settings: Any) -> Any:
    """A frozen model of a transformers class, in the precision of its file."""
    from transformers import GenerationConfig

    values = json.loads(model_file(name, CONFIG).read_bytes())
    values["text_config"] = values.get("text_config", {}) | text_settings
    # Not `from_dict`: for a line of its log it builds the class's defaults, and then warns of SigLIP's.
    configuration = architecture.config_class(**values)
    folder = model_file(name, WEIGHTS).parent
    # Given both, it reads nothing but the weights from their folder. The other files may be in another revision's.
    given = {"config": configuration, "generation_config": GenerationConfig()}
    with no_progress_bars():
        model = architecture.from_pretrained(folder, **given, dtype="auto", use_safetensors=True)
    return model.eval().requires_grad_(False)
