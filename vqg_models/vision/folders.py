"""Finds the pictures among files and folders."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

SUFFIXES = frozenset(".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .heic .heif .avif .ppm .pgm".split())  # noqa: SIM905
# Where Synology, QNAP, Windows and macOS keep thumbnails, snapshots and deleted files.
SYSTEM_FOLDERS = ("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "$recycle.bin", "__macosx")


def has_picture_suffix(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return dot + suffix.lower() in SUFFIXES


def walk(top: Path, on_error: Callable[[OSError], object] | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files, in order of name and without hidden or system ones. A link is entered once."""
    inside = top.resolve()
    entered = set()
    for name, subfolders, files in os.walk(top, onerror=on_error, followlinks=True):
        folder, real = Path(name), Path(name).resolve()
        leads_back = folder != top and folder.is_symlink() and _is_walked_anyway(real, inside)
        if real in entered or leads_back:
            subfolders.clear()
            continue
        entered.add(real)
        subfolders[:] = sorted(one for one in subfolders if one[0] != "." and one.lower() not in SYSTEM_FOLDERS)
        yield folder, sorted(file for file in files if not file.startswith("."))


def _is_walked_anyway(target: Path, top: Path) -> bool:
    """A link to a folder above the top would bring in its neighbours, which nobody asked about."""
    if target.is_relative_to(top):
        return not any(part.startswith(".") for part in target.relative_to(top).parts)
    return top.is_relative_to(target)


def pictures_in(paths: Iterable[Path]) -> Iterator[Path]:
    """Each named file, and each picture under each named folder. What cannot be opened comes too, to get its error."""
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112
            yield path
            continue
        unreadable: list[OSError] = []
        for folder, names in walk(path, unreadable.append):
            for name in names:
                if has_picture_suffix(name) or not os.path.exists(folder / name):  # noqa: PTH110
                    yield folder / name
        yield from (Path(error.filename) for error in unreadable)
