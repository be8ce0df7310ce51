"""The one folder that holds everything a run writes."""

import os
import re
import uuid
from pathlib import Path

from vqg.storage.digests import FileDigests
from vqg.storage.errors import StorageError
from vqg.storage.files import locked, read_json, write_json
from vqg.storage.memo import Memo
from vqg.storage.store import FORMAT, Artifact, Store

_SCHEME = re.compile(r"(s3[an]?|gcs|gs|az|abfss?|wasbs?|dbfs|hdfs|hf|oss|r2|https?|s?ftp|ssh|smb|file):", re.I)


def remote_scheme(path: Path | str) -> str | None:
    """The scheme of an address that was given as a path. By now s3://bucket may have become /home/me/s3:/bucket."""
    for part in Path(path).parts:
        if scheme := _SCHEME.fullmatch(part):
            return scheme[1]
    return None


class Workspace:
    def __init__(self, root: os.PathLike[str] | str | None = None) -> None:
        self.root = Path(root or os.environ.get("VQG_WORKSPACE") or "workspace").expanduser().resolve()
        if scheme := remote_scheme(self.root):
            raise StorageError(
                f"The workspace must be a folder on this machine, not an address that starts with {scheme}://. "
                "Name a local or mounted folder with --workspace, and copy it elsewhere after the run."
            )
        self.marker = self.root / "vqg-workspace.json"
        self.champions = self.root / "champions.json"
        self.cache = self.root / "cache"
        self.downloads = self.root / "downloads"
        self.runs = self.root / "runs"
        self.mlflow = self.root / "mlflow"
        self.prefect = self.root / "prefect"
        self.locks = self.root / "locks"
        self.digests = FileDigests(Memo(self.cache / "digests.sqlite"))
        self.store = Store(self.root / "store", self.digests)
        if self.root.is_file():
            raise StorageError(f"The workspace {self.root} is a file. Name a folder with --workspace.")
        if self.marker.exists():
            found = self._describe()["format"]
            if found not in range(1, FORMAT + 1):
                raise StorageError(
                    f"{self.root} has format {found}, and this version reads up to {FORMAT}. Upgrade vqg."
                )

    @property
    def id(self) -> str:
        return str(self._describe()["id"])

    def create(self) -> "Workspace":
        if not self.marker.exists():
            with locked(self.locks / "create", "creating the workspace"):
                if not self.marker.exists():
                    write_json(self.marker, {"format": FORMAT, "id": uuid.uuid4().hex})
        if self._describe()["format"] != FORMAT:  # An earlier release could not read what a run now adds.
            write_json(self.marker, self._describe() | {"format": FORMAT})
        return self

    def require(self) -> "Workspace":
        if not self.marker.exists():
            raise StorageError(
                f"{self.root} is not a workspace yet. Train a model with `vqg run`, or name another with --workspace."
            )
        return self

    def _describe(self) -> dict[str, object]:
        try:
            return dict(read_json(self.marker))
        except ValueError:
            raise StorageError(f"{self.marker} is damaged. Delete it, and the next run writes it again.") from None


def workspace_of(artifact: Artifact) -> Workspace:
    """An artifact lies at store/STAGE/KEY."""
    return Workspace(artifact.path.parents[2])
