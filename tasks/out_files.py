"""Files and folders that a user names for a command to write. What lies there already may be somebody's work."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vqg.storage.digests import digest_file, digest_value
from vqg.storage.files import flush
from vqg_models.errors import VqgError
from vqg_models.runtime import shared_cache


class OutFile:
    """Making one refuses a file that the command may not replace, so make it before any long work.

    A receipt in the cache holds the digest of what the command last wrote there. Without one the file is the user's.
    """

    def __init__(self, name: Path, command: str, *, overwrite: bool) -> None:
        self.name, self.path = name, name.resolve()
        self.receipt = digest_value([command, os.fsencode(self.path).hex()])
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if (self.path.exists() and not self.path.is_file()) or not os.access(self.path.parent, os.W_OK):
            raise VqgError(f"Cannot write {name}. Name a file in a folder that you may write to.")
        self.earlier = self._content()
        if self.earlier and not overwrite and self.earlier != self._last_written():
            cause = f"`vqg {command}` has no record of writing {name} as it is now, so it may hold your work"
            raise VqgError(f"{cause}. Name another file, or add --overwrite.")

    def _content(self) -> str | None:
        return digest_file(self.path) if self.path.exists() and self.path.stat().st_size else None

    def _last_written(self) -> str | None:
        with suppress(OSError):
            return (shared_cache("written") / self.receipt).read_text()
        return None

    def draft(self, suffix: str) -> Path:
        """A new file beside it, and no less private."""
        draft = _beside(self.path, suffix)
        draft.touch(self.path.stat().st_mode | 0o600 if self.path.exists() else 0o666)
        return draft

    def replace_with(self, draft: Path) -> None:
        flush(draft)
        digest = digest_file(draft)
        if self._content() not in (None, self.earlier):
            raise VqgError(f"{self.name} was changed meanwhile, and is left as it is. The new one is {draft}.")
        if self.path.exists():
            shutil.copymode(self.path, draft)
        draft.replace(self.path)
        with suppress(OSError):  # A read-only cache only means that the next time needs --overwrite.
            (shared_cache("written") / self.receipt).write_text(digest)


@contextmanager
def new_folder(name: Path) -> Iterator[Path]:
    """A path at which to make a folder, which takes the name only once it is whole."""
    if name.exists():
        raise VqgError(f"{name} already exists. Name a new folder.")
    draft = _beside(name.resolve(), "")
    try:
        yield draft
        draft.rename(name.resolve())
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.stem[:50]}.partial-{uuid.uuid4().hex[:8]}{suffix}")
