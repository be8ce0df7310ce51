"""Tells MLflow about runs: a parent for each, and a child for each model, sampler and dataset that is new to it."""

import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vqg.storage.files import locked, read_json
from vqg.storage.ledger import Ledger
from vqg.storage.runs import Run, all_runs
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.record import all_data
from vqg.tasks.generate.written import QUESTIONS, read_written, write_written
from vqg.tasks.mlflow import registry
from vqg.tasks.score.cards import flattened
from vqg.tasks.score.labelling import LABELS
from vqg.tasks.step import STAGES
from vqg.tasks.tables.catalogue import Result, result_key, results_in
from vqg.tasks.train.step import HISTORY
from vqg_models.generators.recurrent.recipes import CAPTIONER
from vqg_models.generators.training import Epoch
from vqg_models.metrics.named import model_labelled
from vqg_models.question import texts_of

if TYPE_CHECKING:
    from vqg.storage.tracking import Tracker

log = logging.getLogger(__name__)

SHOWN_PHOTOGRAPHS, SHOWN_QUESTIONS = 200, 10


def _datasets(scored: Artifact) -> list[str]:
    return list(dict.fromkeys(result["dataset"] for result in scored.facts["results"]))


def is_accounted_for(workspace: Workspace, artifacts: Iterable[Artifact]) -> bool:
    """Whether each of these scores is in MLflow, or belongs to a run that is waiting to be logged."""
    entries = Ledger(workspace).entries
    waiting = {one for run in unlogged_runs(workspace) if run.status == "finished" for one in run.addresses("score")}
    scores = (one for one in artifacts if one.identity.stage == "score" and one.address not in waiting)
    return all(result_key(scored, dataset) in entries for scored in scores for dataset in _datasets(scored))


def unlogged_runs(workspace: Workspace) -> list[Run]:
    ledger = Ledger(workspace)
    ended = (run for run in reversed(all_runs(workspace)) if run.status != "running" and run.tracking == ledger.server)
    return [run for run in ended if f"run/{run.id}" not in ledger.entries]


def is_behind(workspace: Workspace) -> bool:
    return bool(unlogged_runs(workspace)) or not registry.aliases_are_set(workspace)


def track(workspace: Workspace) -> bool:
    """Log every run that is waiting, and set the aliases. A failure loses nothing, since the next run tries again."""
    try:
        with locked(workspace.locks / "tracking", "MLflow"):
            return not is_behind(workspace) or _catch_up(workspace)
    except Exception as error:  # MLflow passes on the errors of whatever stores or transports it uses.
        _warn("MLflow could not be updated", error)
        return False


def _catch_up(workspace: Workspace) -> bool:
    from vqg.storage.tracking import Tracker

    tracker, is_whole = Tracker(workspace), True
    jobs = {f"the run in {run.folder(workspace)}": partial(_log_run, tracker, run) for run in unlogged_runs(workspace)}
    for (name, alias), trained in registry.aliases(workspace).items():
        jobs[f"the alias {name}@{alias}"] = partial(registry.set_alias, tracker, name, alias, trained)
    for what, job in jobs.items():
        try:
            job()
        except Exception as error:
            tracker.client.get_experiment(tracker.experiment)  # If the server is at fault, this ends the attempt.
            _warn(f"MLflow did not take {what}", error)
            is_whole = False
    return is_whole


def _warn(problem: str, error: Exception) -> None:
    log.debug(problem, exc_info=error)
    cause = " ".join(str(error).split())[:300]
    log.warning("%s (%s). The results are kept, and the next run will log them.", problem, cause)


def parent_run(tracker: "Tracker", run: Run) -> str:
    """One that was begun is taken up again, so that its children stay siblings, unless it has been deleted."""
    parent = tracker.ledger.entries.get(f"begun/{run.id}")
    if parent and tracker.is_active(parent):
        return parent
    if parent:  # What was deleted with it is logged again.
        own = (*run.addresses("score"), *(f"model/{address}" for address in run.addresses("train")))
        holders = {key: holder for key, holder in tracker.ledger.entries.items() if key.startswith(own)}
        tracker.ledger.forget([key for key, holder in holders.items() if not tracker.is_active(holder)])
    parent = tracker.start(run.name, run.started, run.settings(), {"vqg.run": run.id})
    tracker.ledger.add({f"begun/{run.id}": parent})
    return parent


def log_curves(tracker: "Tracker", parent: str, step: str, epochs: list[Epoch]) -> None:
    """The epochs that MLflow does not have yet."""
    name = _model_name(step)
    logged = {point.step for point in tracker.client.get_metric_history(parent, f"{name}/val_loss")}
    points = [
        (f"{name}/{metric}", value, epoch["epoch"])
        for epoch in epochs
        for metric, value in epoch.items()
        if epoch["epoch"] not in logged and metric != "epoch" and isinstance(value, int | float)
    ]
    tracker.log_metrics(parent, points)


def _model_name(step: str) -> str:
    return registry.as_mlflow_name(step.removeprefix("train "))


def _log_run(tracker: "Tracker", run: Run) -> None:
    workspace, ledger, parent = tracker.workspace, tracker.ledger, parent_run(tracker, run)
    found = {step: artifact for step, address in run.artifacts.items() if (artifact := workspace.store.at(address))}
    stages: dict[str, dict[str, Artifact]] = {stage: {} for stage in STAGES}
    for step, artifact in found.items() if run.status == "finished" else ():
        stages[artifact.identity.stage][step] = artifact
    if run.error:
        tracker.client.set_tag(parent, "vqg.error", run.error[:4000])
    digests = {step: {"address": one.address, "digest": one.digest, "files": one.files} for step, one in found.items()}
    tracker.client.log_dict(parent, digests, "artifacts.json")
    tracker.client.log_dict(parent, run.config, "config.yaml")
    seconds = [
        (f"seconds/{stage}", sum(one.seconds for step, one in steps.items() if step in run.built), 0)
        for stage, steps in stages.items()
        if steps
    ]
    used = Counter({f"used/challenges/{name}": count for name, count in run.challenges_used.items()})
    for artifact in (artifact for step, artifact in found.items() if step in run.built):
        stage = artifact.identity.stage
        used.update({f"used/{stage}/{name}": count for name, count in artifact.facts.get("used", {}).items()})
    tracker.log_metrics(parent, seconds + [(name, count, 0) for name, count in used.items()])
    _log_data(tracker, parent, list(stages["merge"].values()))
    for step, scored in stages["score"].items():
        for dataset in _datasets(scored):
            if (key := result_key(scored, dataset)) not in ledger.entries:
                ledger.add({key: _log_scores(tracker, parent, step, scored, dataset)})
    for step, trained in stages["train"].items():
        if registry.model_key(trained) not in ledger.entries:
            _log_model(tracker, parent, step, trained)
    for report in list(stages["report"].values())[:1]:
        for name in report.files:
            tracker.client.log_artifact(parent, str(report / name))
    tracker.end(parent, failed=run.status == "failed", ended=run.ended)
    ledger.add({f"run/{run.id}": parent})


def _log_data(tracker: "Tracker", parent: str, merges: list[Artifact]) -> None:
    known = all_data(tracker.workspace)
    names = [data.name for data in known if any(merged.digest in data.versions for merged in merges)]
    if names:
        tracker.client.set_tag(parent, "vqg.data", ", ".join(names))
    for merged in merges:
        folder = merged.digest[:6] if len(merges) > 1 else None
        tracker.client.log_artifact(parent, str(merged / "audit.parquet"), folder)
        for split in (split for split in merged.facts["splits"] if split["images"]):
            tracker.log_dataset(parent, f"{split['dataset']}-{split['split']}", merged.digest, split["split"], split)


def _log_scores(tracker: "Tracker", parent: str, step: str, scored: Artifact, dataset: str) -> str:
    """Test scores go under the plain metric names, and validation scores under `val_`."""
    results = [result for result in results_in([scored]) if result.dataset == dataset]
    metrics = []
    for result in results:
        prefix = "val_" if result.split == "val" else ""
        if result.control:
            prefix += "wrong_image_" if result.control == "wrong-image" else f"{result.control}/{dataset}/"
        metrics += [(prefix + name, value, 0) for name, value in _figures(result).items()]
    if "generate" not in scored.facts:  # The controls belong to the run as a whole.
        variant = registry.as_mlflow_name(step.removeprefix("score controls"))
        tracker.log_metrics(parent, [(f"{variant}/{name}".lstrip("/"), value, 0) for name, value, _ in metrics])
        return parent
    first = results[0]
    params = {
        name: getattr(first, name)
        for name in ("model", "model_id", "sampler", "dataset", "seed", "captions", "signature")
    }
    params["data_name"] = first.data
    if first.judge:
        params |= {name: getattr(first, name) for name in ("judge", "labelling", "self_judged")}
    tags = {"mlflow.parentRunId": parent, "vqg.scores": scored.address, "vqg.digest": scored.digest}
    tags["vqg.data"] = str(first.data)
    child = tracker.start(f"{step.removeprefix('score ')} {dataset}", scored.created, first.settings | params, tags)
    tracker.log_metrics(child, metrics)
    for result in (result for result in results if not result.control):
        name, profile = f"{dataset}-{result.split}", {"images": result.n_images}
        tracker.log_dataset(child, name, result.photographs, result.split, profile)
    tracker.client.log_artifact(child, str(scored / "scores.parquet"))
    if LABELS in scored.files:
        tracker.client.log_artifact(child, str(scored / LABELS))
    _log_questions(tracker, child, scored, dataset)
    tracker.ledger.add({result_key(scored, dataset): child})
    tracker.end(child)
    return child


def _figures(result: Result) -> dict[str, float]:
    """What is model-labelled has its judge in its name, so that no column or chart mixes two judges."""
    values = flattened(result.as_row())
    plain = [name for name in result.intervals if name not in model_labelled()]
    figures = {name: values[name] for name in (*plain, "cider_low", "cider_high", "n_images") if name in values}
    if result.judge:
        names = [name + end for name in model_labelled() for end in ("", "_low", "_high")]
        labelled = {name: values[name] for name in names if name in values}
        labelled |= {"n_labelled": result.n_labelled, "n_unlabelled": len(result.unlabelled)}
        judge = registry.as_mlflow_name(result.judge)[-100:].strip(".")
        figures |= {f"model_labelled/{judge}/{name}": value for name, value in labelled.items()}
    return figures


def _log_questions(tracker: "Tracker", child: str, scored: Artifact, dataset: str) -> None:
    """All of them as Parquet, and the first few as a table that MLflow's UI shows."""
    store = tracker.workspace.store
    generated = store.at(scored.facts["generate"])
    if generated is None or store.damage(generated):
        return
    rows = read_written(generated, dataset=dataset)
    with tempfile.TemporaryDirectory() as scratch:
        write_written(Path(scratch, QUESTIONS), rows)
        tracker.client.log_artifact(child, str(Path(scratch, QUESTIONS)))
    shown = {name: [getattr(row, name) for row in rows[:SHOWN_PHOTOGRAPHS]] for name in ("split", "image_id")}
    shown["questions"] = ["\n".join(texts_of(row.questions[:SHOWN_QUESTIONS])) for row in rows[:SHOWN_PHOTOGRAPHS]]
    with warnings.catch_warnings(action="ignore"):  # pandas' advice to MLflow.
        tracker.client.log_table(child, shown, "questions.json")


def _log_model(tracker: "Tracker", parent: str, step: str, trained: Artifact) -> None:
    if tracker.workspace.store.damage(trained):  # The run that rebuilds it will log it.
        return
    history = read_json(trained / HISTORY)
    log_curves(tracker, parent, step, history)
    tracker.client.log_dict(parent, {"epochs": history}, f"training/{_model_name(step)}.json")
    if trained.facts["model"] != CAPTIONER:
        registry.registered(tracker, trained, parent)
    tracker.ledger.add({registry.model_key(trained): parent})
