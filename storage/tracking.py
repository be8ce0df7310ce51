"""MLflow: runs, metrics, datasets and the model registry."""

import json
import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param
from mlflow.exceptions import MlflowException

from vqg.storage.ledger import LOCAL, Ledger, tracking_uri
from vqg.storage.workspace import Workspace

EXPERIMENT = "vqg"
CHAMPION = "champion"
_ABSOLUTE_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


class Tracker:
    """The caller holds the workspace's tracking lock."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.ledger = workspace, Ledger(workspace)
        workspace.mlflow.mkdir(exist_ok=True)
        self.ledger.add({})  # Forgets the runs of a database that was deleted.
        uri, local = tracking_uri(workspace), self.ledger.server == LOCAL
        self.client = MlflowClient(uri, uri)
        artifacts = (workspace.mlflow / "artifacts").as_uri() if local else None
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        self.experiment = (
            experiment.experiment_id if experiment else self.client.create_experiment(EXPERIMENT, artifacts)
        )
        if experiment and experiment.lifecycle_stage != "active":
            self.client.restore_experiment(self.experiment)
        if experiment and artifacts and experiment.artifact_location != artifacts:
            self._follow_move(experiment.artifact_location, artifacts)
        self._drop_unfinished()

    def _follow_move(self, old: str, new: str) -> None:
        """MLflow stores absolute paths, and has no call that changes them."""
        with closing(sqlite3.connect(self.workspace.mlflow / "mlflow.db", timeout=60)) as database, database:
            for table, columns in _ABSOLUTE_PATHS.items():
                for column in columns:
                    database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))

    def _drop_unfinished(self) -> None:
        """End the runs that a killed process left. What they held is logged again, whole."""
        query = f"attributes.status = 'RUNNING' and tags.`vqg.workspace` = '{self.workspace.id}'"
        for run in self.client.search_runs([self.experiment], query):
            self.client.set_terminated(run.info.run_id, "KILLED")
            if run.info.run_id not in self.ledger.entries.values():
                self.client.delete_run(run.info.run_id)

    def start(self, name: str, started: float, params: Mapping[str, Any], tags: Mapping[str, Any]) -> str:
        tags = {key: str(value) for key, value in tags.items()} | {"vqg.workspace": self.workspace.id}
        run_id = self.client.create_run(self.experiment, int(started * 1000), tags, name).info.run_id
        self.client.log_batch(run_id, params=[Param(key, str(value)[:6000]) for key, value in params.items()])
        return str(run_id)

    def log_metrics(self, run_id: str, metrics: Iterable[tuple[str, float, int]]) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(run_id, [Metric(name, value, now, step) for name, value, step in metrics])

    def log_dataset(self, run_id: str, name: str, digest: str, context: str, profile: Mapping[str, Any]) -> None:
        dataset = Dataset(name, digest[:32], "code", json.dumps({"tags": {}}), profile=json.dumps(profile))
        self.client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])])

    def end(self, run_id: str, failed: bool = False, ended: float | None = None) -> None:
        self.client.set_terminated(run_id, "FAILED" if failed else "FINISHED", int((ended or time.time()) * 1000))

    def register(self, name: str, run_id: str, packaged: Path, path: str, tags: dict[str, str]) -> str:
        """Log a packaged model with a run, and return its new version in the registry."""
        self.client.log_artifacts(run_id, str(packaged), path)
        if not self.client.search_registered_models(f"name = '{name}'"):
            self.client.create_registered_model(name)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{path}"
        return str(self.client.create_model_version(name, source, run_id, tags).version)

    def champion(self, name: str) -> Any | None:
        try:
            return self.client.get_model_version_by_alias(name, CHAMPION)
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return None
            raise

    def download(self, version: Any, folder: Path) -> Path:
        return Path(self.client.download_artifacts(version.run_id, version.tags["vqg.path"], str(folder)))

    def crown(self, name: str, version: str) -> None:
        self.client.set_registered_model_alias(name, CHAMPION, version)
