"""Finds the pictures among files and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

SUFFIXES = frozenset(".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .heic .heif .avif .ppm .pgm".split())  # noqa: SIM905


def pictures_in(paths: Iterable[Path]) -> Iterator[Path]:
    """Each named file, and each picture under each named folder in order of name. Hidden files are passed over."""
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        unreadable: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=unreadable.append):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for name in sorted(names):
                if not name.startswith(".") and name[name.rfind(".") :].lower() in SUFFIXES:
                    yield Path(folder, name)
        yield from (Path(error.filename) for error in unreadable)  # So that each gets its error line.
