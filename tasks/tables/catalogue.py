"""The workspace's results, read from manifests alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from vqg.storage.ledger import Ledger
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace, workspace_of
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.champions.data import data_name, version_of
from vqg.tasks.champions.record import all_data, short_id
from vqg.tasks.train.learned import MODEL, parent_of
from vqg_models.photograph import encoder_folder
from vqg_models.vision.spec import WEIGHTS_STEM

__all__ = ["Result", "TableKey", "all_results", "find_model", "model_settings", "result_key", "results_in", "short_id"]

TableKey = tuple[str, str, str, str]


@dataclass(frozen=True)
class Result:
    """One system's scores on one dataset's split."""

    values: dict[str, Any]
    scored: Artifact
    settings: dict[str, Any] = field(default_factory=dict)  # Whatever may tell it from others of its name.

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    @property
    def id(self) -> str:
        return short_id(self.scored.address)

    @property
    def table(self) -> TableKey:
        """Results that share this were scored on the same photographs."""
        return self["dataset"], self["split"], self["photographs"], self["data"]


def result_key(scored: Artifact, dataset: str) -> str:
    return f"{scored.address}/{scored.digest[:12]}/{dataset}"


def results_in(artifacts: Iterable[Artifact], run_ids: dict[str, str] | None = None) -> list[Result]:
    """In the artifacts' order. A result that two of them hold, as when a second split is added, counts once."""
    scores = list(artifacts)
    if not scores:
        return []
    workspace = workspace_of(scores[0])
    known = all_data(workspace)
    results: dict[object, Result] = {}
    for scored in scores:
        trained, settings = scored.facts.get("train"), _settings(workspace, scored)
        labels = {"data": data_name(known, scored), "model_id": short_id(trained) if trained else None}
        for values in scored.facts["results"]:
            run_id = (run_ids or {}).get(result_key(scored, values["dataset"]))
            result = Result(values | labels | {"run_id": run_id}, scored, settings)
            system = tuple(result[name] for name in ("model", "sampler", "captions", "control", "signature", "cider"))
            results.setdefault((result.table, system, trained, settings.get("generate.premise_check")), result)
    return list(results.values())


def all_results(workspace: Workspace) -> list[Result]:
    """Newest first."""
    return results_in(workspace.store.all("score"), Ledger.everywhere(workspace))


def _settings(workspace: Workspace, scored: Artifact) -> dict[str, Any]:
    settings = {"data": version_of(scored)[:6]} | scored.facts.get("settings", {})
    if trained := workspace.store.at(scored.facts.get("train", "")):
        settings |= model_settings(trained)
        if generated := workspace.store.at(scored.facts["generate"]):
            settings["generate.premise_check"] = "judge.version" in generated.identity.settings
    return settings


def model_settings(trained: Artifact) -> dict[str, Any]:
    """Its key's settings, and those that enter the key only through a digest."""
    settings = {name: value for name, value in trained.identity.settings.items() if name != "seed"}
    settings |= {"features": trained.facts["features"], "data": version_of(trained)[:6]}
    for encoder in ("features", "place"):
        start = (encoder_folder(trained / MODEL, encoder) / WEIGHTS_STEM).relative_to(trained.path).as_posix()
        for digest in (digest for name, digest in trained.files.items() if name.startswith(start)):
            file = trained.facts.get("weights", {}).get(encoder, "")
            settings[f"{encoder}.weights"] = f"{file} {digest[:6]}".strip()
    if origin := trained.identity.inputs.get("train.init_from"):
        parent = parent_of(trained)
        outside = f"{trained.facts.get('parent', '')} {origin[:6]}".strip()
        settings["train.init_from"] = short_id(parent.address) if parent else outside
    return settings
