"""The artifact store: one folder for each result of a stage, named by what went into it."""

import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vqg.storage.digests import FileDigests, digest_value
from vqg.storage.facts import Facts
from vqg.storage.files import flush, locked, read_json, write_json

FORMAT = 3
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Identity:
    """Everything that decides a result."""

    stage: str
    name: str
    version: int
    settings: dict[str, Any]
    inputs: dict[str, str]

    @property
    def key(self) -> str:
        return digest_value(asdict(self))[:20]

    def changes_since(self, old: "Identity") -> list[str]:
        changes = ["the stage's code changed"] if old.version != self.version else []
        for name in sorted(self.settings.keys() & old.settings.keys()):
            before, now = old.settings[name], self.settings[name]
            if before != now:
                changes.append(f"setting {name} changed from {before} to {now}")
        if added := sorted(self.settings.keys() - old.settings.keys()):
            changes.append(f"it now depends on {_listed(added)}")
        if dropped := sorted(old.settings.keys() - self.settings.keys()):
            changes.append(f"it no longer depends on {_listed(dropped)}")
        names = sorted(self.inputs.keys() | old.inputs.keys())
        return changes + [f"input {name} changed" for name in names if old.inputs.get(name) != self.inputs.get(name)]


def _listed(names: list[str], most: int = 4) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


@dataclass(frozen=True)
class Artifact:
    path: Path
    identity: Identity
    files: dict[str, str]
    facts: Facts
    created: float
    seconds: float

    @property
    def digest(self) -> str:
        return digest_value(self.files)

    @property
    def address(self) -> str:
        """Where it lies under the store, which stays true when the workspace moves."""
        return f"{self.path.parent.name}/{self.path.name}"

    def __truediv__(self, name: str) -> Path:
        return self.path / name


class Store:
    def __init__(self, root: Path, digests: FileDigests) -> None:
        self.root = root
        self.digests = digests

    def at(self, address: str) -> Artifact | None:
        """The artifact at `stage/key`, unverified; None if it has no readable manifest."""
        path = self.root / address
        try:
            manifest = read_json(path / MANIFEST)
            identity = Identity(**manifest["identity"])
            return Artifact(path, identity, *(manifest[name] for name in ("files", "facts", "created", "seconds")))
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def find(self, identity: Identity) -> Artifact | None:
        return self.at(f"{identity.stage}/{identity.key}")

    def all(self, stage: str) -> list[Artifact]:
        """A stage's artifacts, newest first."""
        found = (self.at(f"{stage}/{path.parent.name}") for path in (self.root / stage).glob(f"[!.]*/{MANIFEST}"))
        return sorted(filter(None, found), key=lambda artifact: -artifact.created)

    def with_digest(self, stage: str, digest: str) -> Artifact | None:
        """The whole artifact that has this content, if there still is one."""
        return next((one for one in self.all(stage) if one.digest == digest and not self.damage(one)), None)

    def damage(self, artifact: Artifact) -> str | None:
        """What is wrong with an artifact's files, if anything."""
        actual = self.digests.of([artifact / name for name in artifact.files])
        for (name, expected), digest in zip(artifact.files.items(), actual, strict=True):
            if digest != expected:
                return f"{name} is {'missing' if digest is None else 'damaged'}"
        return None

    def lock(self, identity: Identity) -> AbstractContextManager[None]:
        return locked(self.root / identity.stage / ".locks" / identity.key, f"{identity.stage} {identity.name}")

    def work_folder(self, identity: Identity) -> Path:
        """Survives a crash, so that a long stage can resume. Removed by a commit."""
        return self.root / identity.stage / f".work-{identity.key}"

    def commit(self, identity: Identity, write: Callable[[Path, Path], Facts]) -> Artifact:
        """Run `write(out, work)` and rename `out` into place. The caller holds the lock."""
        work, target = self.work_folder(identity), self.root / identity.stage / identity.key
        out, old = work / ".out", work / ".old"
        for leftover in (out, old):
            shutil.rmtree(leftover, ignore_errors=True)
        out.mkdir(parents=True)
        started = time.monotonic()
        try:
            facts = write(out, work)
        except BaseException:
            shutil.rmtree(out, ignore_errors=True)
            raise
        paths = sorted(path for path in out.rglob("*") if path.is_file())
        for path in paths:
            flush(path)
        names = [path.relative_to(out).as_posix() for path in paths]
        manifest = {
            "format": FORMAT,
            "identity": asdict(identity),
            "files": dict(zip(names, self.digests.of(paths), strict=True)),
            "facts": facts,
            "created": time.time(),
            "seconds": round(time.monotonic() - started, 2),
        }
        write_json(out / MANIFEST, manifest)
        if target.exists():
            target.rename(old)
        out.rename(target)
        shutil.rmtree(work)
        artifact = self.find(identity)
        assert artifact is not None
        return artifact
