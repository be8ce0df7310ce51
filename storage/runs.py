"""The record of each run: its settings, the artifacts that it used, and how it ended."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from vqg.storage.files import is_locked, locked, read_json, write_json
from vqg.storage.workspace import Workspace


@dataclass
class Run:
    id: str
    name: str
    config: dict[str, Any]
    tracking: str  # Which MLflow server it is meant for.
    started: float
    ended: float | None = None
    status: str = "running"  # Then finished or failed. A killed run stays so, but holds no lock.
    error: str | None = None
    whole: bool = False  # Whether every stage took part.
    artifacts: dict[str, str] = field(default_factory=dict)  # Addresses by step.
    built: list[str] = field(default_factory=list)  # The steps that were not fresh.
    sweep: dict[str, dict[str, Any]] = field(default_factory=dict)  # Each value's whole settings, by key=value.
    reported: list[str] = field(default_factory=list)  # The steps in its report, if a sweep made several.
    challenges_used: dict[str, int] = field(default_factory=dict)  # The requests and tokens of their judge.

    def addresses(self, stage: str) -> list[str]:
        return list(dict.fromkeys(one for one in self.artifacts.values() if one.startswith(f"{stage}/")))

    def settings(self) -> dict[str, Any]:
        """By dotted name. One that was swept has the list of its values."""
        variants = [_dotted(config) for config in self.sweep.values()] or [_dotted(self.config)]
        settings = {}
        for name in dict.fromkeys(name for variant in variants for name in variant):
            values = list({repr(variant.get(name)): variant.get(name) for variant in variants}.values())
            settings[name] = values if len(values) > 1 else values[0]
        return settings

    def folder(self, workspace: Workspace) -> Path:
        return workspace.runs / self.id

    def save(self, workspace: Workspace) -> None:
        write_json(self.folder(workspace) / "run.json", asdict(self))

    def is_live(self, workspace: Workspace) -> bool:
        return self.status == "running" and is_locked(workspace.locks / f"run-{self.id}")


def _dotted(config: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for section, value in config.items():
        if section == "servers":  # A model's name may have characters that MLflow refuses in a parameter's.
            settings[section] = value or None
        elif isinstance(value, dict):
            settings |= {f"{section}.{name}": inner for name, inner in value.items()}
        else:
            settings[section] = value
    return {name: value for name, value in settings.items() if value is not None}


def all_runs(workspace: Workspace) -> list[Run]:
    """Newest first."""
    runs = []
    for path in workspace.runs.glob("*/run.json"):
        with suppress(ValueError, TypeError):
            runs.append(Run(**read_json(path)))
    return sorted(runs, key=lambda run: -run.started)


@contextmanager
def recorded(workspace: Workspace, config: dict[str, Any], tracking: str) -> Iterator[Run]:
    """Record a run, and hold the lock that tells `gc` that it is live."""
    run = Run(f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}", config["name"], config, tracking, time.time())
    with ExitStack() as stack:
        with locked(workspace.locks / "gc", "collecting garbage"):
            stack.enter_context(locked(workspace.locks / f"run-{run.id}", "this run"))
            run.save(workspace)
        (run.folder(workspace) / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        try:
            yield run
        except BaseException as error:
            run.status, run.error, run.ended = "failed", str(error) or type(error).__name__, time.time()
            with suppress(OSError):  # The cause may be a full disk.
                run.save(workspace)
            raise
        run.status, run.ended = "finished", time.time()
        run.save(workspace)
