"""Content digests of values and files."""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqg.storage.memo import Memo

# A file written within one tick of a coarse file-system clock could change again unseen.
SETTLE_NS = 2_000_000_000


def digest_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_file(path: Path | str, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        return hashlib.file_digest(file, algorithm).hexdigest()


class FileDigests:
    """SHA-256 of files, each read again only once its size or times have changed."""

    def __init__(self, memo: Memo) -> None:
        self.memo = memo

    def of(self, paths: Sequence[Path | str]) -> list[str | None]:
        """One digest a path, or None where it cannot be read."""
        keys = [ascii(os.fspath(path)) for path in paths]
        known, learned = self.memo.get(keys), {}
        digests: list[str | None] = []
        for key, path in zip(keys, paths, strict=True):
            try:
                status = os.stat(path)  # noqa: PTH116
                stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
                old_stamp, _, digest = known.get(key, "").partition(" ")
                if old_stamp != stamp:
                    digest = digest_file(path)
                    if time.time_ns() - status.st_ctime_ns > SETTLE_NS:
                        learned[key] = f"{stamp} {digest}"
                digests.append(digest)
            except OSError:
                digests.append(None)
        self.memo.put(learned)
        return digests
