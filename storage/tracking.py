"""MLflow: runs, metrics, datasets and the model registry."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param
from mlflow.exceptions import MlflowException

from vqg.storage.ledger import LOCAL, Ledger, tracking_uri
from vqg.storage.mlflow_database import EXPERIMENT, artifact_root, follow_move
from vqg.storage.runs import all_runs
from vqg.storage.workspace import Workspace


def unless_gone(get: Callable[..., Any], *which: str) -> Any | None:
    """Users may delete anything in MLflow."""
    try:
        return get(*which)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return None
        raise


class Tracker:
    """The caller holds the workspace's tracking lock while it makes one, and while it adds to the ledger."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.ledger = workspace, Ledger(workspace)
        workspace.mlflow.mkdir(exist_ok=True)
        self.ledger.add({})  # Forgets the runs of a database that was deleted.
        follow_move(workspace)
        uri = tracking_uri(workspace)
        self.client = MlflowClient(uri, uri)
        artifacts = artifact_root(workspace) if self.ledger.server == LOCAL else None
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        self.experiment = (
            experiment.experiment_id if experiment else self.client.create_experiment(EXPERIMENT, artifacts)
        )
        if experiment and experiment.lifecycle_stage != "active":
            self.client.restore_experiment(self.experiment)
        self._drop_unfinished()

    def _drop_unfinished(self) -> None:
        """End the runs that a killed process left. What they held is logged again, whole."""
        query = f"attributes.status = 'RUNNING' and tags.`vqg.workspace` = '{self.workspace.id}'"
        live = {run.id for run in all_runs(self.workspace) if run.is_live(self.workspace)}
        for run in self.client.search_runs([self.experiment], query):
            if run.data.tags.get("vqg.run") in live:
                continue
            self.client.set_terminated(run.info.run_id, "KILLED")
            if run.info.run_id not in self.ledger.entries.values():
                self.client.delete_run(run.info.run_id)

    def start(self, name: str, started: float, params: Mapping[str, Any], tags: Mapping[str, Any]) -> str:
        tags = {key: str(value) for key, value in tags.items()} | {"vqg.workspace": self.workspace.id}
        run_id = self.client.create_run(self.experiment, int(started * 1000), tags, name).info.run_id
        self.client.log_batch(run_id, params=[Param(key, str(value)[:6000]) for key, value in params.items()])
        return str(run_id)

    def is_active(self, run_id: str) -> bool:
        run = unless_gone(self.client.get_run, run_id)
        return run is not None and run.info.lifecycle_stage == "active"

    def log_metrics(self, run_id: str, metrics: Iterable[tuple[str, float, int]]) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(run_id, [Metric(name, value, now, step) for name, value, step in metrics])

    def log_dataset(self, run_id: str, name: str, digest: str, context: str, profile: Mapping[str, Any]) -> None:
        dataset = Dataset(name, digest[:32], "code", json.dumps({"tags": {}}), profile=json.dumps(profile))
        self.client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])])

    def end(self, run_id: str, *, failed: bool = False, ended: float | None = None) -> None:
        self.client.set_terminated(run_id, "FAILED" if failed else "FINISHED", int((ended or time.time()) * 1000))

    def register(self, name: str, run_id: str, path: str, tags: dict[str, str]) -> Any:
        """A new version in the registry, for the packaged model at `path` among a run's artifacts."""
        if not unless_gone(self.client.get_registered_model, name):
            self.client.create_registered_model(name)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{path}"
        return self.client.create_model_version(name, source, run_id, tags)

    def remove_alias(self, name: str, alias: str) -> None:
        """On a shared server, another workspace may have set it since."""
        version = unless_gone(self.client.get_model_version_by_alias, name, alias)
        if version and self.workspace.store.at(version.tags.get("vqg.artifact", "")):
            self.client.delete_registered_model_alias(name, alias)

    def version(self, name: str, number: str | None) -> Any | None:
        """None if it, or the run that holds its files, has been deleted."""
        version = number and unless_gone(self.client.get_model_version, name, number)
        return version if version and self.is_active(version.run_id) else None
