"""MLflow's registry as a mirror of the workspace's champions. It decides nothing."""

import re
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg.storage.ledger import Ledger
from vqg.storage.mlflow_database import CHAMPION
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.data import DRAWINGS, data_with, version_of
from vqg.tasks.champions.record import Champions, all_data, short_id
from vqg.tasks.tables.catalogue import model_settings
from vqg.tasks.train.learned import MODEL

if TYPE_CHECKING:
    from vqg.storage.tracking import Tracker

OVERALL = "vqg"  # The registered model whose versions are the champions among all names.


def registered_name(trained: Artifact) -> str:
    if trained.facts["synthetic"]:
        return f"vqg-demo-{trained.facts['model']}"
    return f"vqg-{trained.facts['model']}"


def model_key(trained: Artifact) -> str:
    return f"model/{trained.address}/{trained.digest[:12]}"


def version_key(trained: Artifact) -> str:
    return f"version/{model_key(trained)}"


def aliases(workspace: Workspace) -> dict[tuple[str, str], Artifact | None]:
    """The model, if any, that each registered name and alias should have. `champion` follows the latest run's data."""
    champions = Champions(workspace)
    wanted: dict[tuple[str, str], Artifact | None] = {}
    for data in champions.known:
        titles: dict[str, str | None] = {registered_name(one): one.facts["model"] for one in champions.ranked(data)}
        if titles and data.kind != DRAWINGS:
            titles[OVERALL] = None
        for name, model in titles.items():
            wanted[name, f"{CHAMPION}-{data.name}"] = champion = champions.of(data, model)
            wanted.setdefault((name, CHAMPION), champion)
    return wanted


def _entry(name: str, alias: str, trained: Artifact | None) -> dict[str, str]:
    return {f"alias/{name}@{alias}": model_key(trained) if trained else ""}


def aliases_are_set(workspace: Workspace) -> bool:
    entries = Ledger(workspace).entries.items()
    return all(_entry(*alias, trained).items() <= entries for alias, trained in aliases(workspace).items())


def set_alias(tracker: "Tracker", name: str, alias: str, trained: Artifact | None) -> None:
    """A champion whose version or run was deleted in MLflow is registered again."""
    if trained is None:
        tracker.remove_alias(name, alias)
    elif not tracker.workspace.store.damage(trained):
        version = _overall(tracker, trained) if name == OVERALL else registered(tracker, trained, None)
        tracker.client.set_registered_model_alias(name, alias, version.version)
    tracker.ledger.add(_entry(name, alias, trained))


def registered(tracker: "Tracker", trained: Artifact, run_id: str | None) -> Any:
    """The model's version. If it has none, it is logged with this run, or else with one of its own."""
    from vqg.tasks.mlflow.packaging import package

    name = registered_name(trained)
    if version := tracker.version(name, tracker.ledger.entries.get(version_key(trained))):
        return version
    holder = run_id or tracker.start(f"register {trained.identity.name}", time.time(), {}, {})
    path = f"models/{as_mlflow_name(trained.identity.name)}-{short_id(trained.address)}"
    with tempfile.TemporaryDirectory() as scratch:
        package(trained / MODEL, Path(scratch, "model"))
        tracker.client.log_artifacts(holder, f"{scratch}/model", path)
    version = tracker.register(name, holder, path, _tags(tracker.workspace, trained) | {"vqg.path": path})
    tracker.ledger.add({version_key(trained): str(version.version)})
    if run_id is None:
        tracker.end(holder)
    return version


def _overall(tracker: "Tracker", trained: Artifact) -> Any:
    """A second entry for the same files."""
    key = f"overall/{model_key(trained)}"
    if version := tracker.version(OVERALL, tracker.ledger.entries.get(key)):
        return version
    own = registered(tracker, trained, None)
    version = tracker.register(OVERALL, own.run_id, own.tags["vqg.path"], own.tags)
    tracker.ledger.add({key: str(version.version)})
    return version


def _tags(workspace: Workspace, trained: Artifact) -> dict[str, str]:
    data, settings = data_with(all_data(workspace), version_of(trained)), model_settings(trained)
    tags = {"vqg.artifact": trained.address, "vqg.digest": trained.digest, "vqg.id": short_id(trained.address)}
    tags |= {"vqg.data": data.name if data else "", "vqg.data_digest": version_of(trained)}
    tags |= {name: settings[name] for name in ("train.init_from", "features.weights") if name in settings}
    if data and trained.address in data.outcomes:
        tags["vqg.challenge"] = data.outcomes[trained.address]
    return tags


def as_mlflow_name(text: str) -> str:
    """In the characters that a metric's name or an artifact's path may have."""
    return re.sub(r"[^\w.]+", "-", text).strip("-")[-200:]
