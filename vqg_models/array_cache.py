"""Arrays that are slow to work out, kept in a folder that several processes may share."""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np


def kept_arrays(folder: Path, key: str, work_out: Callable[[], dict[str, Any]]) -> dict[str, np.ndarray]:
    """`work_out` is called only if the key's file is missing or damaged."""
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as file:
        return dict(file)
    arrays, scratch = work_out(), folder / f"{uuid.uuid4().hex}.npz"
    np.savez(scratch, **arrays)
    scratch.replace(path)
    return arrays
