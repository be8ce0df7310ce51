"""The model behind an address in MLflow's registry, such as models:/vqg-best@champion."""

import re
import tempfile
from pathlib import Path

from vqg.storage.digests import digest_value
from vqg.storage.ledger import LOCAL, Ledger, tracking_uri
from vqg.storage.mlflow_database import registered_versions
from vqg.storage.workspace import Workspace
from vqg.tasks.train.learned import MODEL
from vqg_models.errors import VqgError, unknown
from vqg_models.runtime import shared_cache

REGISTRY = "models:/"
_ADDRESS = re.compile(r"models:/([^/@]+)(@[\w-]+|/\d+|/latest)")


def registered_folder(workspace: Workspace, address: str) -> Path:
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise VqgError(f"{address} is not a registry address. Write models:/NAME@ALIAS or models:/NAME/VERSION.")
    if Ledger(workspace).server == LOCAL:
        return _in_workspace(workspace, address)
    return _on_server(workspace, match[1], match[2])


def _stored(workspace: Workspace, tags: dict[str, str]) -> Path | None:
    trained = workspace.store.at(tags.get("vqg.artifact", ""))
    if trained and trained.digest == tags.get("vqg.digest") and not workspace.store.damage(trained):
        return trained / MODEL
    return None


def _in_workspace(workspace: Workspace, address: str) -> Path:
    versions = {}
    for version in registered_versions(workspace):
        for end in (f"/{version.number}", "/latest", *(f"@{alias}" for alias in version.aliases)):
            versions[f"{REGISTRY}{version.name}{end}"] = version
    if address not in versions:
        raise unknown("registry address", address, versions)
    version = versions[address]
    return _stored(workspace, version.tags) or version.folder(workspace) / "artifacts" / MODEL


def _on_server(workspace: Workspace, name: str, end: str) -> Path:
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    uri = tracking_uri(workspace)
    try:
        client = MlflowClient(uri, uri)
        if end.startswith("@"):
            version = client.get_model_version_by_alias(name, end[1:])
        elif end == "/latest":
            version = max(client.get_registered_model(name).latest_versions, key=lambda one: int(one.version))
        else:
            version = client.get_model_version(name, end[1:])
        if "vqg.path" not in version.tags:
            raise VqgError(f"{REGISTRY}{name}{end} was not registered by vqg.")
        if stored := _stored(workspace, version.tags):
            return stored
        folder = shared_cache("models") / digest_value([version.run_id, version.tags["vqg.path"]])[:20]
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                path = f"{version.tags['vqg.path']}/artifacts/{MODEL}"
                Path(client.download_artifacts(version.run_id, path, scratch)).rename(folder)
        return folder
    except MlflowException as error:
        cause = " ".join(str(error).split())[:300]
        raise VqgError(f"{REGISTRY}{name}{end} cannot be had from MLFLOW_TRACKING_URI: {cause}") from None
