"""Their champions, and what their models learned from."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from vqg.storage.mlflow_database import CHAMPION, registered_versions
from vqg.storage.runs import all_runs
from vqg.storage.store import MANIFEST, Artifact
from vqg.storage.workspace import Workspace, workspace_of
from vqg.tasks.champions.data import DRAWINGS, OWN, Data, add_data, place, source_in, trained_models, version_of
from vqg.tasks.train.learned import LEARNED, MODEL, Learned, folder_digest, model_digest, parent_of

CARRIED_OVER = "it was carried over from what this workspace held"


def champions_entry(values: dict[str, Any]) -> dict[str, Any]:
    """Format 2 had the champion of all, and each name's champions with the present one last."""
    if "reigns" not in values:
        return values
    champion, by_name = values.pop("champion"), values.pop("reigns").values()
    ranking = [champion, *(address for addresses in by_name for address in reversed(addresses))] if champion else []
    return values | {"ranking": list(dict.fromkeys(ranking))} | ({"reason": CARRIED_OVER} if champion else {})


def champions_without_record(workspace: Workspace) -> list[Data]:
    """Format 1 had no champions.json. A name's champion is the registry's, or else has the highest stored score."""
    models, scores = trained_models(workspace), workspace.store.all("score")
    known, aliased = _data_behind(workspace, [*models, *scores]), set[str | None]()
    with suppress(sqlite3.Error):  # A database that cannot be read stops nothing.
        aliased = {one.tags.get("vqg.artifact") for one in registered_versions(workspace) if CHAMPION in one.aliases}
    for data in known:
        own = [one for one in models if version_of(one) in data.versions]
        for name in dict.fromkeys(one.facts["model"] for one in own):
            named = [one for one in own if one.facts["model"] == name]
            champion = _highest([one for one in named if one.address in aliased] or named, scores)
            rank = 0 if name == _highest(own, scores).facts["model"] else len(data.ranking)
            data.ranking.insert(rank, champion.address)
            data.reason = CARRIED_OVER
        data.ranking += [one.address for one in own if one.address not in data.ranking]
    return known


def _data_behind(workspace: Workspace, artifacts: list[Artifact]) -> list[Data]:
    """The latest used first."""
    oldest_first = sorted(artifacts, key=lambda artifact: artifact.created)
    versions = {one.address: version_of(one) for one in oldest_first}
    used = {version_of(one): one.created for one in oldest_first}
    sources = {}
    for run in reversed(all_runs(workspace)):
        for version in (versions[address] for address in run.artifacts.values() if address in versions):
            sources[version] = source_in(run.config["data"])
            if run.status == "finished":
                used[version] = max(used[version], run.ended or 0)
    whole = {version: merged for version in used if (merged := workspace.store.with_digest("merge", version))}
    known: list[Data] = []
    for version, merged in whole.items():
        place(workspace, known, merged, sources.get(version))
    drawn = {version_of(one) for one in artifacts if one.facts.get("synthetic")}
    for version in (version for version in used if version not in whole):  # Format 1's gc left only its path to go by.
        source, is_drawn = sources.get(version), version in drawn
        alike = (data for data in known if data.source == source and (data.kind == DRAWINGS) == is_drawn)
        data = next(alike, None) or add_data(known, DRAWINGS if is_drawn else OWN, source)
        data.versions.insert(0, version)
    return sorted(known, key=lambda data: -max(used[version] for version in data.versions))


def _highest(models: list[Artifact], scores: list[Artifact]) -> Artifact:
    """Format 1's choice: among the models of the newest merge, the one whose best sampler has the highest CIDEr.

    Scores that were helped by human captions count only if there are no others, since new photographs have none.
    """
    current = {one.address: one for one in models if version_of(one) == version_of(models[0])}
    rows = [
        (scored.facts["train"], row)
        for scored in scores
        if scored.facts.get("train") in current
        for row in scored.facts["results"]
        if row["split"] == "val" and not row["control"]
    ]
    helped = {row["dataset"] for _, row in rows if row["captions"] == "human"}
    datasets = {row["dataset"] for _, row in rows} - helped or helped
    totals: dict[tuple[str, str], dict[str, float]] = {}
    for address, row in rows:
        if row["dataset"] in datasets:
            totals.setdefault((address, row["sampler"]), {}).setdefault(row["dataset"], row["cider"])
    if not totals:
        return models[0]
    address, _ = max(totals, key=lambda system: sum(totals[system].values()))
    return current[address]


def learned_by(trained: Artifact) -> Learned | None:
    """Format 1 wrote no learned.json, so its merged data stands in. None if that has been deleted too."""
    if (trained / MODEL / LEARNED).exists():
        return Learned.load(trained / MODEL)
    merged = workspace_of(trained).store.with_digest("merge", trained.identity.inputs["merge"])
    if merged is None:
        return None
    borrows = trained.facts.get("unpictured", trained.identity.settings.get("train.borrows"))
    own = Learned.from_merge(merged, unpictured=bool(borrows))
    parent = parent_of(trained)
    return own | learned_by(parent) if parent else own


def learned_in(folder: Path, workspace: Workspace) -> Learned | None:
    """For any model folder: from its own record, from the workspace that it lies in, or from its twin in this one."""
    if (folder / LEARNED).exists():
        return Learned.load(folder)
    digest = folder_digest(workspace, folder)
    if (folder.parent / MANIFEST).exists() and len(folder.parents) > 3:
        workspace = Workspace(folder.parents[3])
    trained = next((one for one in workspace.store.all("train") if model_digest(one) == digest), None)
    return learned_by(trained) if trained else None
