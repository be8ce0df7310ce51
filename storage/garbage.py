"""Finds what no recent run refers to. Models, scores, downloads, MLflow's files and anything unknown always stay."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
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


def _results(workspace: Workspace) -> set[str]:
    """Every model and score, with the data and the questions behind them: whatever an answer can rest on."""
    store = workspace.store
    results = [*store.all("train"), *store.all("score")]
    versions = {one.identity.inputs["merge"] for one in results}
    held = {one.address for one in results} | {one.facts["generate"] for one in results if "generate" in one.facts}
    return held | {one.address for one in store.all("merge") if one.digest in versions}


def _of_recent_runs(workspace: Workspace, keep: int, data_names: Mapping[str, str]) -> set[str]:
    logged, held = Ledger.everywhere(workspace), set[str]()
    digests = {one.address: one.digest for one in workspace.store.all("merge")}
    whole = Counter[tuple[str, str | None]]()
    for run in all_runs(workspace):
        data = [data_names.get(digests.get(address, "")) for address in run.addresses("merge")]
        is_waiting = run.tracking and run.status == "finished" and f"run/{run.id}" not in logged
        is_recent = any(whole[run.name, name] < keep for name in data if name)
        if is_waiting or is_recent or not any(name == run.name for name, _ in whole):
            held.update(run.artifacts.values())
        if run.whole and run.status == "finished":
            whole.update((run.name, name) for name in set(data))
    return held


def find_garbage(workspace: Workspace, keep: int, data_names: Mapping[str, str]) -> Iterator[Garbage]:
    """`data_names` is by the digest of each merge. The caller holds the gc lock, and has seen that no run is live."""
    store = workspace.store
    held = _results(workspace) | _of_recent_runs(workspace, keep, data_names)
    encoders = set()
    for stage in sorted(path.name for path in store.root.glob("*") if path.is_dir()):
        for artifact in store.all(stage):
            # Calibrations are tiny, and a new one would change every feature.
            if artifact.address in held or artifact.identity.name.endswith("calibration"):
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
