"""The workspace's results and models, read from manifests alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vqg.storage.ledger import Ledger
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.train.step import MODEL
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.vlm.recipes import STARTER
from vqg_models.generators.vlm.starter import starter_folder
from vqg_models.model_card import CARD


@dataclass(frozen=True)
class Result:
    """One system's scores on one dataset's split."""

    values: dict[str, Any]
    scored: Artifact

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.scored.facts.get("settings", {}))

    @property
    def table(self) -> tuple[str, str, str]:
        """Results that share this were scored on the same photographs."""
        return self["dataset"], self["split"], self["photographs"]


def result_key(scored: Artifact, dataset: str) -> str:
    return f"{scored.address}/{scored.digest[:12]}/{dataset}"


def results_in(artifacts: Iterable[Artifact], run_ids: dict[str, str] | None = None) -> list[Result]:
    """In the artifacts' order. A result that two of them hold, as when a second split is added, counts once."""
    results: dict[object, Result] = {}
    for scored in artifacts:
        for values in scored.facts["results"]:
            result = Result(values | {"run_id": (run_ids or {}).get(result_key(scored, values["dataset"]))}, scored)
            system = tuple(result[name] for name in ("model", "sampler", "captions", "control", "signature", "cider"))
            results.setdefault((result.table, system, scored.facts.get("train")), result)
    return list(results.values())


def all_results(workspace: Workspace) -> list[Result]:
    """Newest first."""
    return results_in(workspace.store.all("score"), Ledger.everywhere(workspace))


def find_model(workspace: Workspace, name: str | None, fine_tuned: bool = True) -> Path:
    """A model's folder: the path given, the best of that name, or with no name the best of all.

    A model of drawings must be asked for by name. Without one of real photographs, the default is `starter`.
    """
    trained = [one for one in workspace.store.all("train") if one.facts["model"] != "captioner"]
    named = [
        one for one in trained if name in (None, one.facts["model"]) and (fine_tuned or not one.facts["fine_tuned"])
    ]
    of_photographs = [one for one in named if not one.facts["synthetic"]]
    if name in (None, STARTER) and not of_photographs:
        return starter_folder()
    if name and not named:
        if (path := Path(name).expanduser()).is_dir():
            return path.resolve() / MODEL if (path / MODEL / CARD).exists() else path.resolve()
        if trained:
            raise unknown("model or model folder", name, dict.fromkeys(one.facts["model"] for one in trained))
    if not named:
        raise VqgError(
            f"There is no trained model {name!r} in {workspace.root}. "
            "Train one with `vqg run best --data PATH`, or give a model's folder."
        )
    chosen = _best(of_photographs or named, workspace)
    if problem := workspace.store.damage(chosen):
        raise VqgError(f"The model in {chosen.path} cannot be used: {problem}. Run its preset again to rebuild it.")
    return chosen / MODEL


def _best(models: list[Artifact], workspace: Workspace) -> Artifact:
    """Among the models trained on the newest data, the one whose best sampler has the highest validation CIDEr.

    Scores that were helped by human captions count only if there are no others, since new photographs have none.
    """
    current = {one.address: one for one in models if one.identity.inputs["merge"] == models[0].identity.inputs["merge"]}
    rows = [
        result
        for result in results_in(workspace.store.all("score"))
        if result.scored.facts.get("train") in current and result["split"] == "val" and not result["control"]
    ]
    helped = {row["dataset"] for row in rows if row["captions"] == "human"}
    datasets = {row["dataset"] for row in rows} - helped or helped
    totals: dict[tuple[str, str], dict[str, float]] = {}
    for row in rows:
        if row["dataset"] in datasets:
            totals.setdefault((row.scored.facts["train"], row["sampler"]), {}).setdefault(row["dataset"], row["cider"])
    if not totals:
        return models[0]
    return current[max(totals, key=lambda system: sum(totals[system].values()))[0]]
