"""Large downloads: resumed by range, checked against their hashes, and opened without trusting their entries."""

import logging
import shutil
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
from tenacity import RetryCallState, Retrying

from vqg.storage.digests import digest_file
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch import http
from vqg.tasks.fetch.http import NETWORK_ERRORS, Failure, check_status, without_password
from vqg.tasks.progress import progress
from vqg.tasks.readers.columns import MAX_TABLE_BYTES
from vqg_models.errors import VqgError

log = logging.getLogger(__name__)

SPARE_BYTES = 200 << 20
MAX_WAIT = 600


@dataclass(frozen=True)
class Archive:
    url: str
    size: int  # As published, or a generous guess.
    checksum: str | None  # MD5 or SHA-256.
    setting: str = "the fetch settings"  # Where its mirror is named.
    way_round: str = ""  # How to go on without it.

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class Archives:
    def __init__(self, workspace: Workspace, attempts: int) -> None:
        self.workspace, self.attempts, self.folder = workspace, attempts, workspace.downloads / "archives"
        self.folder.mkdir(parents=True, exist_ok=True)

    def path(self, archive: Archive) -> Path:
        return self.folder / archive.name

    def digest(self, archive: Archive) -> str | None:
        """The archive's SHA-256, if it is here and still as it was when it passed its check."""
        (digest,) = self.workspace.digests.of([self.path(archive)])
        receipt = self.folder / f"{archive.name}.checked"
        if digest and not (receipt.exists() and receipt.read_text() == f"{archive.checksum} {digest}"):
            if _fault(self.path(archive), archive):
                return None
            receipt.write_text(f"{archive.checksum} {digest}")
        return digest

    def fetch(self, archives: Sequence[Archive], more_bytes: int = 0) -> None:
        """Download those that are not here, once it is clear that they and `more_bytes` will fit."""
        wanted = [archive for archive in archives if not self.digest(archive)]
        with http.client(httpx.Client, follow_redirects=True, timeout=60) as client:
            sizes = (_size(client, archive) - _bytes_in(self._partial(archive)) for archive in wanted)
            needed = sum(sizes) + more_bytes
            free = shutil.disk_usage(self.folder).free
            if needed:
                log.info("fetch: about %.2f GB to download, with %.1f GB free", needed / 1e9, free / 1e9)
            if needed and needed + SPARE_BYTES > free:
                raise VqgError(
                    f"The downloads need about {needed / 1e9:.1f} GB, and {self.folder} has {free / 1e9:.1f} GB free. "
                    "Free some space, choose another --workspace, or set data.max_images."
                )
            for archive in wanted:
                self._download(client, archive)

    def _partial(self, archive: Archive) -> Path:
        return self.folder / f"{archive.name}.partial"

    def _download(self, client: httpx.Client, archive: Archive) -> None:
        partial = self._partial(archive)
        reached = [_bytes_in(partial)]

        def is_stuck(_: RetryCallState) -> bool:
            """Only tries in a row that got no further count."""
            reached.append(_bytes_in(partial))
            return len(reached) - reached.index(max(reached)) > self.attempts

        try:
            Retrying(stop=is_stuck, **http.retrying(MAX_WAIT))(_resume, client, archive, partial)
        except Failure as failure:
            message = f"Cannot download {without_password(archive.url)}: {failure.detail}. "
            if failure.outcome == "passing":
                message += "What came so far is kept: check the network and run again. "
            raise VqgError(message + self._other_ways(archive)) from None
        if fault := _fault(partial, archive):
            partial.unlink()
            message = f"{archive.name} {fault}, and was deleted. "
            if archive.checksum:
                message += "Run again, or see fetch.checksums if it is a mirror's own. "
            raise VqgError(message + self._other_ways(archive))
        partial.replace(self.path(archive))
        (digest,) = self.workspace.digests.of([self.path(archive)])
        (self.folder / f"{archive.name}.checked").write_text(f"{archive.checksum} {digest}")

    def _other_ways(self, archive: Archive) -> str:
        return (
            f"If the archive has moved, download it yourself and save it as {self.path(archive)}, "
            f"or name a mirror in {archive.setting}. {archive.way_round}"
        ).strip()


def _bytes_in(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _size(client: httpx.Client, archive: Archive) -> int:
    try:
        return int(client.head(archive.url).raise_for_status().headers["Content-Length"])
    except (*NETWORK_ERRORS, KeyError, ValueError):
        return archive.size


def _resume(client: httpx.Client, archive: Archive, partial: Path) -> None:
    start = _bytes_in(partial)
    try:
        with client.stream("GET", archive.url, headers={"Range": f"bytes={start}-"} if start else {}) as response:
            if response.status_code == 416:  # Nothing is left to send.
                return
            check_status(response)
            resumed = response.status_code == 206
            with (
                partial.open("ab" if resumed else "wb") as file,
                progress(archive.name, int(response.headers.get("Content-Length", archive.size))) as advance,
            ):
                for chunk in response.iter_raw():
                    advance(file.write(chunk))
                    if file.tell() > 4 * archive.size + (1 << 30):
                        raise Failure("refused", "it is far larger than the published archive")
    except NETWORK_ERRORS as error:
        raise Failure("passing", str(error) or type(error).__name__) from None


def _fault(path: Path, archive: Archive) -> str | None:
    if archive.checksum:
        actual = digest_file(path, "md5" if len(archive.checksum) == 32 else "sha256")
        if actual != archive.checksum.lower():
            return f"has the hash {actual} where {archive.checksum} was expected"
    return None if zipfile.is_zipfile(path) else "is not a zip archive"


def unpack(archive: Path, wanted: Callable[[str], bool], folder: Path) -> None:
    """Copy the wanted files out by their bare names, so that no entry's path decides where anything goes."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with zipfile.ZipFile(archive) as opened:
            named = {entry.filename.replace("\\", "/").rpartition("/")[2]: entry for entry in opened.infolist()}
            entries = {name: entry for name, entry in named.items() if wanted(name)}
            if not entries:
                raise VqgError(
                    f"{archive} holds none of the expected files. Check the mirror, and delete it to try again."
                )
            if sum(entry.file_size for entry in entries.values()) > MAX_TABLE_BYTES:
                raise VqgError(f"{archive} would unpack past the limit of {MAX_TABLE_BYTES >> 20} MB.")
            for name, entry in entries.items():
                with opened.open(entry) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise VqgError(f"{archive} is damaged ({error}). Delete it and run again.") from None
