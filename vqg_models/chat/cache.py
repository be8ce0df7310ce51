"""Replies that were read successfully, a file each, in a folder that processes may share."""

import hashlib
import json
import logging
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from vqg_models.chat.chat import Prompt
from vqg_models.runtime import own_cache

log = logging.getLogger(__name__)


class ReplyCache:
    def __init__(self, folder: Path | None, model: str) -> None:
        # Replies describe the user's pictures, so they never go into a cache that users share.
        self.folder = Path(os.environ.get("VQG_REPLY_CACHE") or folder or own_cache("replies")).expanduser()
        self.model, self.has_warned = model, False

    def path(self, prompt: Prompt[Any], picture: bytes) -> Path:
        """Named by all that the model is given, and by nothing else."""
        asked = json.dumps([self.model, prompt.text, prompt.max_tokens, float(prompt.temperature), prompt.seed])
        key = hashlib.sha256(asked.encode() + picture).hexdigest()
        return self.folder / key[:2] / f"{key[2:]}.json"

    def read(self, path: Path) -> str:
        """Empty if the file is missing or damaged."""
        with suppress(OSError, ValueError):
            if isinstance(text := json.loads(path.read_bytes()), str):
                return text
        return ""

    def write(self, path: Path, text: str) -> None:
        scratch = path.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            scratch.write_text(json.dumps(text), encoding="ascii")
            scratch.replace(path)
        except OSError as error:
            with suppress(OSError):
                scratch.unlink()
            if not self.has_warned:
                log.warning(
                    "Replies cannot be kept in %s (%s), so a rerun will ask again.", self.folder, error.strerror
                )
            self.has_warned = True
