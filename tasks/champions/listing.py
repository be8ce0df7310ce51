"""What `vqg runs` and `vqg models` show."""

import time
from collections.abc import Sequence
from typing import Any

from vqg.storage.ledger import Ledger
from vqg.storage.runs import Run, all_runs
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.adoption import all_bodies, trained_models
from vqg.tasks.champions.bodies import body_with
from vqg.tasks.champions.choosing import champion_of
from vqg.tasks.champions.provenance import provenances
from vqg.tasks.mlflow.registry import registered_name, version_key
from vqg.tasks.tables.catalogue import short_id
from vqg.tasks.train.learned import MODEL


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def list_models(workspace: Workspace) -> list[dict[str, Any]]:
    """Newest first."""
    models, bodies, logged = trained_models(workspace), all_bodies(workspace), Ledger(workspace).entries
    default, rows = champion_of(bodies, None), []
    outcomes = {address: told for body in bodies for address, told in body.outcomes.items()}
    for trained, provenance in zip(models, provenances(workspace, models), strict=True):
        number = logged.get(version_key(trained))
        standing = {
            "champion": any(body.champion == trained.address for body in bodies),
            "champion_of_its_name": any(body.champion_named(provenance["model"]) == trained.address for body in bodies),
            "default": trained.address == default,
            "challenge": outcomes.get(trained.address),
            "registered": f"models:/{registered_name(trained)}/{number}" if number else None,
        }
        rows.append(provenance | standing | {"created": _when(trained.created), "folder": str(trained / MODEL)})
    return rows


def list_runs(workspace: Workspace, runs: Sequence[Run] | None = None) -> list[dict[str, Any]]:
    """Newest first."""
    bodies, logged = all_bodies(workspace), Ledger(workspace).entries
    models = {row["id"]: row for row in list_models(workspace)}
    digests = {one.address: one.digest for one in workspace.store.all("merge")}
    rows = []
    for run in all_runs(workspace) if runs is None else runs:
        data = (body_with(bodies, digests.get(address)) for address in run.addresses("merge"))
        own = [models[short_id(address)] for address in run.addresses("train") if short_id(address) in models]
        rows.append(
            {
                "id": run.id,
                "name": run.name,
                "status": "killed" if run.status == "running" and not run.is_live(workspace) else run.status,
                "error": run.error,
                "started": _when(run.started),
                "seconds": round(run.ended - run.started, 1) if run.ended else None,
                "data": ", ".join(dict.fromkeys(body.name for body in data if body)) or None,
                "models": [{name: one[name] for name in ("id", "model", "champion", "validation")} for one in own],
                "sweep": list(run.sweep),
                "settings": run.settings(),
                "mlflow_run_id": logged.get(f"begun/{run.id}"),
            }
        )
    return rows
