"""Tells MLflow about runs: a parent for each, and a child for each model, sampler and dataset that is new to it."""

import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from vqg.storage.files import locked, read_json
from vqg.storage.ledger import Ledger
from vqg.storage.runs import Run, all_runs
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.results.catalogue import result_key
from vqg.tasks.score.cards import flattened
from vqg.tasks.train.step import HISTORY

if TYPE_CHECKING:
    from vqg.storage.tracking import Tracker

log = logging.getLogger(__name__)


def _datasets(scored: Artifact) -> list[str]:
    return list(dict.fromkeys(result["dataset"] for result in scored.facts["results"]))


def _model_key(trained: Artifact) -> str:
    return f"model/{trained.address}/{trained.digest[:12]}"


def is_logged(workspace: Workspace, artifacts: Iterable[Artifact]) -> bool:
    entries = Ledger(workspace).entries
    scores = (artifact for artifact in artifacts if artifact.identity.stage == "score")
    return all(result_key(scored, dataset) in entries for scored in scores for dataset in _datasets(scored))


def unlogged_runs(workspace: Workspace) -> list[Run]:
    ledger = Ledger(workspace)
    ended = (run for run in reversed(all_runs(workspace)) if run.status != "running" and run.tracking == ledger.server)
    return [run for run in ended if f"run/{run.id}" not in ledger.entries]


def track(workspace: Workspace) -> bool:
    """Log every run that is waiting for it. A failure loses nothing, since the next run tries again."""
    try:
        with locked(workspace.locks / "tracking", "MLflow"):
            if runs := unlogged_runs(workspace):
                from vqg.storage.tracking import Tracker

                tracker = Tracker(workspace)
                for run in runs:
                    _log_run(tracker, run)
    except Exception as error:  # MLflow passes on the errors of whatever stores or transports it uses.
        log.debug("MLflow failed", exc_info=True)
        cause = " ".join(str(error).split())[:300]
        log.warning("MLflow could not be updated (%s). The results are kept, and the next run will log them.", cause)
        return False
    return True


def _log_run(tracker: "Tracker", run: Run) -> None:
    workspace, ledger = tracker.workspace, tracker.ledger
    found = {step: artifact for step, address in run.artifacts.items() if (artifact := workspace.store.at(address))}
    stages: dict[str, list[Artifact]] = {}
    for artifact in found.values() if run.status == "finished" else ():
        stages.setdefault(artifact.identity.stage, []).append(artifact)
    # A parent whose logging was cut short is taken up again, so that its children stay siblings.
    parent = ledger.entries.get(f"begun/{run.id}")
    if not parent:
        tags = {"vqg.run": run.id} | ({"vqg.error": run.error[:4000]} if run.error else {})
        parent = tracker.start(run.name, run.started, dict(_settings(run.config)), tags)
        ledger.add({f"begun/{run.id}": parent})
    digests = {step: {"address": one.address, "digest": one.digest, "files": one.files} for step, one in found.items()}
    tracker.client.log_dict(parent, digests, "artifacts.json")
    tracker.client.log_dict(parent, run.config, "config.yaml")
    built = [found[step] for step in run.built if step in found]
    seconds = {stage: sum(one.seconds for one in built if one.identity.stage == stage) for stage in stages}
    tracker.log_metrics(parent, [(f"seconds/{stage}", value, 0) for stage, value in seconds.items()])
    for merged in stages.get("merge", ()):
        tracker.client.log_artifact(parent, str(merged / "audit.parquet"))
        for split in (split for split in merged.facts["splits"] if split["images"]):
            tracker.log_dataset(parent, f"{split['dataset']}-{split['split']}", merged.digest, split["split"], split)
    for scored in stages.get("score", ()):
        for dataset in _datasets(scored):
            if (key := result_key(scored, dataset)) not in ledger.entries:
                ledger.add({key: _log_scores(tracker, parent, scored, dataset)})
    for trained in stages.get("train", ()):
        if _model_key(trained) not in ledger.entries:
            _log_model(tracker, parent, run, trained, found)
    for report in stages.get("report", ()):
        for name in report.files:
            tracker.client.log_artifact(parent, str(report / name))
    tracker.end(parent, run.status == "failed", run.ended)
    ledger.add({f"run/{run.id}": parent})


def _settings(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and not prefix:
            yield from _settings(value, f"{name}.")
        elif value is not None:
            yield prefix + name, value


def _log_scores(tracker: "Tracker", parent: str, scored: Artifact, dataset: str) -> str:
    """Test scores go under the plain metric names, and validation scores under `val_`."""
    results = [result for result in scored.facts["results"] if result["dataset"] == dataset]
    metrics = []
    for stored in results:
        result, intervals = flattened(stored), stored["intervals"]
        prefix = "val_" if result["split"] == "val" else ""
        if result["control"]:
            prefix += "wrong_image_" if result["control"] == "wrong-image" else f"{result['control']}/{dataset}/"
        names = [name for name in (*intervals, "cider_low", "cider_high", "n_images") if name in result]
        metrics += [(prefix + name, result[name], 0) for name in names]
    if "generate" not in scored.facts:  # The controls belong to the run as a whole.
        tracker.log_metrics(parent, metrics)
        return parent
    params = {name: results[0][name] for name in ("model", "sampler", "dataset", "seed", "captions", "signature")}
    tags = {"mlflow.parentRunId": parent, "vqg.scores": scored.address, "vqg.digest": scored.digest}
    name = f"{scored.identity.name} {dataset}"
    child = tracker.start(name, scored.created, scored.facts["settings"] | params, tags)
    tracker.log_metrics(child, metrics)
    for result in (result for result in results if not result["control"]):
        tracker.log_dataset(
            child,
            f"{dataset}-{result['split']}",
            result["photographs"],
            result["split"],
            {"images": result["n_images"]},
        )
    tracker.client.log_artifact(child, str(scored / "scores.parquet"))
    tracker.ledger.add({result_key(scored, dataset): child})
    tracker.end(child)
    return child


def _log_model(tracker: "Tracker", parent: str, run: Run, trained: Artifact, found: dict[str, Artifact]) -> None:
    from vqg.tasks.results.registry import challenge, register

    name, history = trained.identity.name.replace(" ", "-"), read_json(trained / HISTORY)
    if (number := tracker.ledger.entries.get(f"version/{_model_key(trained)}")) is None:
        curves = [
            (f"{name}/{metric}", value, epoch["epoch"])
            for epoch in history
            for metric, value in epoch.items()
            if metric != "epoch" and isinstance(value, int | float)
        ]
        tracker.log_metrics(parent, curves)
        tracker.client.log_dict(parent, {"epochs": history}, f"training/{name}.json")
        number = "" if trained.facts["model"] == "captioner" else register(tracker, parent, trained)
        tracker.ledger.add({f"version/{_model_key(trained)}": number})
    if number:
        library = DataSettings(**run.config["data"]).library(tracker.workspace)
        challenge(tracker, trained, number, found["merge"], found, library)
    tracker.ledger.add({_model_key(trained): parent})
