"""MLflow's registry as a mirror of the workspace's champions. It decides nothing."""

import re
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg.storage.champions import DRAWINGS
from vqg.storage.ledger import Ledger
from vqg.storage.mlflow_database import CHAMPION
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.adoption import all_bodies, data_name, version_of
from vqg.tasks.tables.catalogue import model_settings, short_id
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


def aliases(workspace: Workspace) -> dict[tuple[str, str], Artifact]:
    """The model that each registered name and alias should have. `champion` follows the latest run's data."""
    wanted: dict[tuple[str, str], Artifact] = {}
    for body in all_bodies(workspace):
        for trained in filter(None, (workspace.store.at(reign[-1]) for reign in body.reigns.values())):
            names = [registered_name(trained)]
            if trained.address == body.champion and body.kind != DRAWINGS:
                names.append(OVERALL)
            for name in names:
                wanted.setdefault((name, CHAMPION), trained)
                wanted[name, f"{CHAMPION}-{body.name}"] = trained
    return wanted


def aliases_are_set(workspace: Workspace) -> bool:
    entries = Ledger(workspace).entries
    wanted = aliases(workspace).items()
    return all(entries.get(f"alias/{name}@{alias}") == model_key(trained) for (name, alias), trained in wanted)


def set_aliases(tracker: "Tracker") -> None:
    """A champion whose version or run was deleted in MLflow is registered again."""
    for (name, alias), trained in aliases(tracker.workspace).items():
        if not tracker.workspace.store.damage(trained):
            version = _overall(tracker, trained) if name == OVERALL else registered(tracker, trained, None)
            tracker.client.set_registered_model_alias(name, alias, version.version)
        tracker.ledger.add({f"alias/{name}@{alias}": model_key(trained)})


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
    bodies, settings = all_bodies(workspace), model_settings(trained)
    tags = {"vqg.artifact": trained.address, "vqg.digest": trained.digest, "vqg.id": short_id(trained.address)}
    tags |= {"vqg.data": str(data_name(bodies, trained)), "vqg.data_digest": version_of(trained)}
    tags |= {name: settings[name] for name in ("train.init_from", "features.weights") if name in settings}
    for body in (body for body in bodies if trained.address in body.outcomes):
        tags["vqg.challenge"] = body.outcomes[trained.address]
    return tags


def as_mlflow_name(text: str) -> str:
    """In the characters that a metric's name or an artifact's path may have."""
    return re.sub(r"[^\w.]+", "-", text).strip("-")[-200:]
