"""The bodies of data and their champions. A workspace that has no record of them gets one from what it holds."""

import sqlite3

from vqg.storage.champions import DRAWINGS, OWN, Body, read_bodies
from vqg.storage.mlflow_database import CHAMPION, registered_versions
from vqg.storage.runs import all_runs
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.bodies import body_with, new_body, place
from vqg_models.generators.recurrent.recipes import CAPTIONER


def all_bodies(workspace: Workspace) -> list[Body]:
    """The latest run's first. This writes nothing."""
    recorded = read_bodies(workspace)
    return _adopted(workspace) if recorded is None else recorded


def trained_models(workspace: Workspace) -> list[Artifact]:
    """Newest first."""
    return [one for one in workspace.store.all("train") if one.facts["model"] != CAPTIONER]


def version_of(artifact: Artifact) -> str:
    """The digest of the merge that a model or a score rests on."""
    return artifact.identity.inputs["merge"]


def _adopted(workspace: Workspace) -> list[Body]:
    models, scores = trained_models(workspace), workspace.store.all("score")
    bodies = _grouped(workspace, [*models, *scores])
    aliased = _aliased(workspace) if models else set()
    for body in bodies:
        own = [one for one in models if version_of(one) in body.versions]
        for name in dict.fromkeys(one.facts["model"] for one in own):
            named = [one for one in own if one.facts["model"] == name]
            registered = [one for one in named if one.address in aliased]
            body.reigns[name] = [_highest(registered or named, scores).address]
        if own:
            body.champion = body.champion_named(_highest(own, scores).facts["model"])
    return bodies


def _aliased(workspace: Workspace) -> set[str | None]:
    """The champions in the workspace's own registry. A database that cannot be read stops nothing."""
    try:
        versions = registered_versions(workspace)
    except sqlite3.Error:
        return set()
    return {version.tags.get("vqg.artifact") for version in versions if CHAMPION in version.aliases}


def _grouped(workspace: Workspace, artifacts: list[Artifact]) -> list[Body]:
    """The bodies that these artifacts rest on, the latest used first."""
    oldest_first = sorted(artifacts, key=lambda artifact: artifact.created)
    versions = {one.address: version_of(one) for one in oldest_first}
    used = {version_of(one): one.created for one in oldest_first}
    sources = {}
    for run in reversed(all_runs(workspace)):
        for version in (versions[address] for address in run.artifacts.values() if address in versions):
            sources[version] = run.config["data"]["path"]
            if run.status == "finished":
                used[version] = max(used[version], run.ended or 0)
    merges = {one.digest: one for one in workspace.store.all("merge") if one.digest in used}
    whole = {version: merged for version, merged in merges.items() if not workspace.store.damage(merged)}
    bodies: list[Body] = []
    for version in (version for version in used if version in whole):
        place(workspace, bodies, whole[version], sources.get(version))
    drawn = {version_of(one) for one in artifacts if one.facts.get("synthetic")}
    for version in (version for version in used if version not in whole):  # Only its path is left to go by.
        source, is_drawn = sources.get(version), version in drawn
        alike = (body for body in bodies if body.source == source and (body.kind == DRAWINGS) == is_drawn)
        body = next(alike, None) or new_body(bodies, DRAWINGS if is_drawn else OWN, source)
        body.versions.insert(0, version)
    return sorted(bodies, key=lambda body: -max(used[version] for version in body.versions))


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


def data_name(bodies: list[Body], artifact: Artifact) -> str | None:
    """The name of the data that a model or a score rests on."""
    body = body_with(bodies, version_of(artifact))
    return body.name if body else None
