"""What every stage has in common: an identity, a check against the store, and a way to be built."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from vqg.storage.facts import Facts
from vqg.storage.store import Artifact, Identity
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError
from vqg_models.gpus import device_type
from vqg_models.runtime import Runtime

log = logging.getLogger(__name__)

Found = Mapping[str, Artifact]
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
State = Literal["fresh", "stale", "missing"]
Device = Literal["auto", "cpu", "cuda"]
Stage = Literal["fetch", "merge", "features", "vocab", "exemplars", "train", "generate", "score", "report"]
STAGES: tuple[str, ...] = get_args(Stage)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            problems = (
                f"{prefix}{'.'.join(map(str, one['loc']))}={one['input']}: {one['msg']}" for one in error.errors()
            )
            raise VqgError("; ".join(problems) + ".") from None

    def named(self, section: str, *without: str) -> dict[str, Any]:
        """The values under the names that a user types."""
        return {f"{section}.{name}": value for name, value in self.model_dump(mode="json", exclude={*without}).items()}


def runtime_in(workspace: Workspace, device: Device, servers: Mapping[str, str]) -> Runtime:
    """For the machine that calls it, which may be a worker."""
    cache = workspace.cache
    return Runtime(device_type(device), cache / "graphs", servers=servers, replies=cache / "replies")


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    found: Found
    out: Path
    work: Path  # Still there after a crash.
    spread: Spread  # `map`, in this process or over a cluster.
    forced: bool
    runtime: Callable[[], Runtime]  # Makes one with the run's device and servers.


@dataclass(frozen=True)
class Verdict:
    state: State
    reason: str
    artifact: Artifact | None = None  # Set when fresh.


class Step(ABC):
    """One result of a stage, such as one model's training. A subclass raises `version` when its output changes."""

    stage: ClassVar[str]
    version: ClassVar[int] = 1
    shortcuts: ClassVar[tuple[str, ...]] = ()  # Needs that save work, and do not decide the result.
    retries = True  # Whether this run may build it, and so try again what failed the last time.
    chat_models: tuple[str, ...] = ()  # The names of those that it asks.

    def __init__(self, name: str, settings: dict[str, Any], /, **needs: "Step | None") -> None:
        self.name = name
        self.settings = json.loads(json.dumps(settings))  # As a manifest gives them back.
        self.needs = {role: step for role, step in needs.items() if step}
        self.files: tuple[Path | None, ...] = ()  # What it reads outside the store, beside the run's data.
        self.variant = ""  # The swept values that tell it from other steps of its name.

    def __str__(self) -> str:
        name = self.stage if self.name == self.stage else f"{self.stage} {self.name}"
        return f"{name} [{self.variant}]" if self.variant else name

    @abstractmethod
    def build(self, job: Job) -> Facts:
        """Write files into `job.out`, and return facts for the manifest."""

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        """Digests of the content that the result depends on."""
        return {role: artifact.digest for role, artifact in found.items()}

    def expired(self, workspace: Workspace, artifact: Artifact) -> str | None:
        """A reason to build again although nothing in the identity changed."""
        return None

    def requests(self, merged: Artifact) -> int:
        """How many it will send to chat models, if no reply is cached and each is good."""
        return 0

    def tidy(self, workspace: Workspace, artifact: Artifact) -> None:  # noqa: B027
        """Remove what was kept for resuming, now that the result is committed."""

    def identity(self, workspace: Workspace, found: Found) -> Identity:
        return Identity(self.stage, self.name, self.version, self.settings, self.inputs(workspace, found))

    def check(self, workspace: Workspace, found: Found) -> Verdict:
        store, identity = workspace.store, self.identity(workspace, found)
        if artifact := store.find(identity):
            if problem := store.damage(artifact) or self.expired(workspace, artifact):
                return Verdict("stale", problem)
            return Verdict("fresh", "up to date", artifact)
        if (store.root / self.stage / identity.key).exists():
            return Verdict("stale", "its manifest is missing or damaged")
        if earlier := self.last_built(workspace):
            return Verdict("stale", "; ".join(identity.changes_since(earlier.identity)))
        return Verdict("missing", "no result in the store")

    def last_built(self, workspace: Workspace) -> Artifact | None:
        return next((one for one in workspace.store.all(self.stage) if one.identity.name == self.name), None)

    def run(
        self,
        workspace: Workspace,
        found: Found,
        spread: Spread = map,
        runtime: Callable[[], Runtime] | None = None,
        *,
        forced: bool = False,
    ) -> Artifact:
        """The step's artifact, built now unless another run has just done so."""
        identity, runtime = self.identity(workspace, found), runtime or partial(runtime_in, workspace, "auto", {})
        with workspace.store.lock(identity):
            verdict = self.check(workspace, found)
            if verdict.artifact and not forced:
                return verdict.artifact
            log.info("%s: %s", self, "forced" if forced else verdict.reason)
            artifact = workspace.store.commit(
                identity, lambda out, work: self.build(Job(workspace, found, out, work, spread, forced, runtime))
            )
        self.tidy(workspace, artifact)
        return artifact


def with_needs(step: Step) -> Iterator[Step]:
    """The step, after all that it needs. One may come several times."""
    for need in step.needs.values():
        yield from with_needs(need)
    yield step
