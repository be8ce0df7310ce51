"""Finds what no recent run refers to. Downloads, MLflow's files and anything unknown are never candidates."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vqg.storage.ledger import Ledger
from vqg.storage.runs import all_runs
from vqg.storage.store import MANIFEST
from vqg.storage.workspace import Workspace


@dataclass(frozen=True)
class Garbage:
    what: str
    paths: list[Path]  # A folder among them is removed whole.

    @property
    def size(self) -> int:
        files = (file for path in self.paths for file in (path.rglob("*") if path.is_dir() else [path]))
        return sum(file.lstat().st_size for file in files if file.is_file())


def find_garbage(workspace: Workspace, keep: int) -> Iterator[Garbage]:
    """The caller holds the gc lock, and has seen that no run is live."""
    store, logged = workspace.store, Ledger.everywhere(workspace)
    held: set[str] = set()
    whole: dict[str, int] = {}
    for run in all_runs(workspace):
        if whole.get(run.name, 0) < keep or (
            run.tracking and run.status == "finished" and f"run/{run.id}" not in logged
        ):
            held.update(run.artifacts.values())
        whole[run.name] = whole.get(run.name, 0) + (run.whole and run.status == "finished")
    registered = {"/".join(key.split("/")[1:3]) for key in logged if key.startswith("model/")}
    encoders = set()
    for stage in sorted(path.name for path in store.root.glob("*") if path.is_dir()):
        for artifact in store.all(stage):
            # Calibrations are tiny, and a new one would change every feature.
            if artifact.address in held | registered or artifact.identity.name.endswith("calibration"):
                encoders.add(artifact.facts.get("encoder"))
            else:
                files = [
                    artifact / name
                    for name in (MANIFEST, *artifact.files)
                    if ".." not in Path(name).parts and not Path(name).is_absolute()
                ]
                yield Garbage(
                    f"{stage} {artifact.identity.name} ({artifact.path.name})",
                    [file for file in files if file.exists()],
                )
    unfinished = [path for path in store.root.glob("*/.work-*") if re.fullmatch(r"\.work-[0-9a-f]{20}", path.name)]
    unfinished += [path for path in workspace.cache.glob("shards/*") if re.fullmatch(r"[0-9a-f]{20}-\d", path.name)]
    runs = all_runs(workspace)
    if unfinished and runs and runs[0].status == "finished":  # Otherwise the next run resumes from them.
        yield Garbage("work left by interrupted runs", unfinished)
    for graph in workspace.cache.glob("graphs/*.onnx"):
        if re.fullmatch(r"[0-9a-f]{20}", graph.stem) and graph.stem not in encoders:
            yield Garbage(f"prepared backbone {graph.stem}", [graph])


def remove(garbage: Garbage, workspace: Workspace) -> None:
    for path in garbage.paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
        for folder in path.parents:  # Only what is empty goes, so a file that a user put here stays.
            if folder == workspace.root or any(folder.iterdir()):
                break
            folder.rmdir()
