"""Reaches photographs by location: `data:PATH`, `workspace:PATH` or `workspace:ARCHIVE.zip!MEMBER`.

Locations are relative, so artifacts stay true when the data or the workspace moves.
"""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from vqg.storage.digests import digest_file
from vqg.storage.memo import Memo
from vqg.storage.workspace import Workspace
from vqg.tasks.progress import progress
from vqg_models.errors import VqgError
from vqg_models.streams import chunks, cores, threaded
from vqg_models.vision.reading import READING_VERSION

if TYPE_CHECKING:
    from PIL import Image

T = TypeVar("T")


@lru_cache(maxsize=4)
def _archive(path: str, changed: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


@dataclass(frozen=True)
class Library:
    workspace: Workspace
    data: Path | None  # The folder that `data:` locations start from.

    def _split(self, location: str) -> tuple[str, str]:
        base, _, path = location.partition(":")
        if base == "data":
            return os.path.join(self.data or "", path), ""  # noqa: PTH118
        path, _, member = path.partition("!")
        return os.path.join(self.workspace.root, path), member  # noqa: PTH118

    def read(self, location: str) -> bytes:
        from vqg_models.vision.pictures import MAX_BYTES, PictureError, read_file

        path, member = self._split(location)
        if not member:
            return read_file(Path(path))
        try:
            archive = _archive(path, Path(path).stat().st_mtime_ns)
            if archive.getinfo(member).file_size > MAX_BYTES:
                raise PictureError(f"it unpacks past the limit of {MAX_BYTES >> 20} MB")
            return archive.read(member)
        except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise PictureError(f"cannot be read from its archive: {error}") from None

    def source(self, location: str, sha256: str) -> Path | bytes:
        """The file that merge saw, to be decoded under the shared budget. Anything else there now is an error."""
        from vqg_models.vision.pictures import PictureError

        try:
            source = self._source(location)
            digest = digest_file(source) if isinstance(source, Path) else hashlib.sha256(source).hexdigest()
            if digest != sha256:
                raise PictureError("it changed")
        except (PictureError, OSError) as error:
            name = self._name(location)
            raise VqgError(f"{name} is not as it was when this run began ({error}). Run again.") from None
        return source

    def picture(self, location: str, sha256: str) -> "Image.Image":
        """The photograph that merge saw, whole."""
        from vqg_models.vision.pictures import PictureError, decode

        try:
            return decode(self.source(location, sha256))
        except PictureError as error:
            raise self.unreadable(location, error) from None

    def shrunk(self, location: str, shrink: Callable[["Image.Image"], T], at_least: int | None = None) -> T:
        """What `shrink` makes of a photograph that has been read before."""
        from vqg_models.vision.pictures import PictureError, decode_and_shrink

        try:
            return decode_and_shrink(self._source(location), shrink, at_least)
        except PictureError as error:
            raise self.unreadable(location, error) from None

    def unreadable(self, location: str, problem: object) -> VqgError:
        return VqgError(f"{self._name(location)} cannot be read ({problem}). Replace or remove it, and run again.")

    def _name(self, location: str) -> str:
        path, member = self._split(location)
        return f"{member} in {path}" if member else path

    def _source(self, location: str) -> Path | bytes:
        path, member = self._split(location)
        return self.read(location) if member else Path(path)

    def digests(self, locations: Sequence[str]) -> dict[str, str]:
        """SHA-256 by location; empty for what cannot be read."""
        places = {location: self._split(location) for location in locations}
        paths = list(dict.fromkeys(path for path, _ in places.values()))
        of_file = dict(zip(paths, self.workspace.digests.of(paths), strict=True))
        digests = {location: of_file[path] or "" for location, (path, _) in places.items()}
        members = {f"{digests[location]}!{member}": location for location, (_, member) in places.items() if member}
        known = self.workspace.digests.memo.get(members) if members else {}
        learned = {key: self._digest(location) for key, location in members.items() if key not in known}
        self.workspace.digests.memo.put(learned)
        return digests | {members[key]: digest for key, digest in (known | learned).items()}

    def _digest(self, location: str) -> str:
        try:
            return hashlib.sha256(self.read(location)).hexdigest()
        except VqgError:
            return ""

    def examine(self, digests: Mapping[str, str]) -> dict[str, int | str]:
        """By location, the perceptual hash, or why the file is no picture. Each content is decoded once, ever."""
        from vqg_models.vision.perceptual import phash
        from vqg_models.vision.pictures import PictureError, decode_and_shrink

        def look(location: str) -> int | str:
            try:
                return decode_and_shrink(self._source(location), phash, at_least=128)
            except PictureError as error:
                return str(error)

        memo = Memo(self.workspace.cache / "perceptual.sqlite")
        keys = {location: f"{READING_VERSION}:{digest}" for location, digest in digests.items()}
        known = memo.get(keys.values())
        results: dict[str, int | str] = {location: int(known[key]) for location, key in keys.items() if key in known}
        new = [location for location in digests if location not in results]
        with progress("Reading photographs", len(new)) as advance:
            for chunk in chunks(zip(new, threaded(look, new, cores(), 64), strict=True), 2048):
                results.update(chunk)
                memo.put({keys[location]: str(seen) for location, seen in chunk if isinstance(seen, int)})
                advance(len(chunk))
        return results
