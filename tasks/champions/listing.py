"""What `vqg runs` and `vqg models` show."""

import time
from collections.abc import Sequence
from typing import Any

from vqg.storage.ledger import Ledger
from vqg.storage.runs import Run, all_runs
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.data import data_with, version_of
from vqg.tasks.champions.provenance import provenances
from vqg.tasks.champions.record import Champions, all_data, short_id
from vqg.tasks.mlflow.registry import registered_name, version_key
from vqg.tasks.train.learned import MODEL


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def list_models(workspace: Workspace) -> list[dict[str, Any]]:
    """Newest first."""
    champions, logged, rows = Champions(workspace), Ledger(workspace).entries, []
    models = list(champions.models.values())
    for trained, provenance in zip(models, provenances(workspace, models), strict=True):
        data, number = data_with(champions.known, version_of(trained)), logged.get(version_key(trained))
        is_champion = data is not None and champions.of(data) is trained
        standing = {
            "champion": is_champion,
            "champion_of_its_name": data is not None and champions.of(data, provenance["model"]) is trained,
            "default": is_champion and data is champions.latest(),
            "promoted": data is not None and data.promoted == trained.address,
            "outdated": trained.address in champions.outdated,
            "challenge": data.outcomes.get(trained.address) if data else None,
            "registered": f"models:/{registered_name(trained)}/{number}" if number else None,
        }
        rows.append(provenance | standing | {"created": _when(trained.created), "folder": str(trained / MODEL)})
    return rows


def list_runs(workspace: Workspace, runs: Sequence[Run] | None = None) -> list[dict[str, Any]]:
    """Newest first."""
    known, logged = all_data(workspace), Ledger(workspace).entries
    models = {row["id"]: row for row in list_models(workspace)}
    digests = {one.address: one.digest for one in workspace.store.all("merge")}
    rows = []
    for run in all_runs(workspace) if runs is None else runs:
        data = (data_with(known, digests.get(address)) for address in run.addresses("merge"))
        own = [models[short_id(address)] for address in run.addresses("train") if short_id(address) in models]
        rows.append(
            {
                "id": run.id,
                "name": run.name,
                "status": "killed" if run.status == "running" and not run.is_live(workspace) else run.status,
                "error": run.error,
                "started": _when(run.started),
                "seconds": round(run.ended - run.started, 1) if run.ended else None,
                "data": ", ".join(dict.fromkeys(one.name for one in data if one)) or None,
                "models": [{name: one[name] for name in ("id", "model", "champion", "validation")} for one in own],
                "sweep": list(run.sweep),
                "settings": run.settings(),
                "mlflow_run_id": logged.get(f"begun/{run.id}"),
            }
        )
    return rows
