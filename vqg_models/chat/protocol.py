"""What is sent to an OpenAI-compatible server, and what comes back."""

import base64
import io
import json
from contextlib import suppress
from typing import Any, NamedTuple

from PIL import Image

from vqg_models.chat.address import SHORTEST_SECRET, api_key, without_key
from vqg_models.chat.attempts import THOUGHTS, Written, plain
from vqg_models.chat.chat import Prompt

LONGEST_SIDE = 768
MAX_QUOTED = 300
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


class Completion(NamedTuple):
    written: Written
    has_thought: bool
    prompt_tokens: int  # 0 where the server does not count them.
    reply_tokens: int


def as_jpeg(picture: Image.Image) -> bytes:
    """Scaled down, and nothing but pixels. JPEG is a format that every server reads."""
    scale = min(1, LONGEST_SIDE / max(picture.size))
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    small = picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2).convert("RGB")
    small.info = {}  # Pillow would write the comment out again.
    file = io.BytesIO()
    small.save(file, "JPEG", quality=90)
    return file.getvalue()


def request_for(model: str, prompt: Prompt[Any], jpeg: bytes | None) -> dict[str, Any]:
    """Only what all servers treat alike: no `n`, log probabilities, schema or forced start."""
    content: list[dict[str, Any]] = [{"type": "text", "text": prompt.text}]
    if jpeg:
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        content.insert(0, {"type": "image_url", "image_url": {"url": url}})
    return {
        "model": model,
        "messages": [{"role": "user", "content": content}],
        "max_tokens": prompt.max_tokens,
        "temperature": prompt.temperature,  # Even 0, since Ollama would take 1.
        "seed": prompt.seed % 2**31,
    }


def completion_in(body: bytes) -> Completion:
    """Raises one of MALFORMED if it holds none."""
    whole = json.loads(body)
    choice, usage = whole["choices"][0], whole.get("usage") or {}
    message, ending = choice["message"], choice.get("finish_reason")
    text = message.get("content") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    if len(api_key()) >= SHORTEST_SECRET:
        text = without_key(plain(text))
    hidden_thoughts = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    has_thought = bool(hidden_thoughts or message.get("reasoning_content") or message.get("reasoning"))
    return Completion(
        Written(text, is_cut_off=ending in ("length", "content_filter")),
        has_thought or bool(THOUGHTS.match(text)),
        int(usage.get("prompt_tokens") or 0),
        int(usage.get("completion_tokens") or 0),
    )


def models_in(body: bytes) -> list[list[str]]:
    """The names of each model that a server lists."""
    try:
        return [[str(one["id"]), *map(str, one.get("aliases") or [])] for one in json.loads(body)["data"]]
    except MALFORMED:
        return []


def complaint_in(body: bytes) -> str:
    """A server's own words for what is wrong, wherever it puts them."""
    said: Any = body.decode(errors="replace")
    with suppress(*MALFORMED):
        said = json.loads(said)
    for name in ("error", "detail", "message"):
        if isinstance(said, dict) and said.get(name):
            said = said[name]
    return "a web page" if str(said).lstrip().startswith("<") else quoted(str(said))


def quoted(said: str) -> str:
    """One short line that is safe to show."""
    return without_key(" ".join(plain(said).split()))[:MAX_QUOTED].rstrip(".")
