"""Which data a merge is a version of. Photographs decide, by their content: never a name or a path."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.records import is_own
from vqg_models.generators.recurrent.recipes import CAPTIONER

DRAWINGS, OWN, PUBLIC = "drawings", "own", "public"


@dataclass
class Data:
    """One collection of photographs, through all its growth and renaming. Models are given by their addresses."""

    name: str
    kind: str  # DRAWINGS, OWN or PUBLIC.
    source: str | None = None  # Where it was last read from.
    versions: list[str] = field(default_factory=list)  # The digests of its merges, oldest first.
    corrected: list[str] = field(default_factory=list)  # The versions that have since lost a training row.
    ranking: list[str] = field(default_factory=list)  # Its models, each ahead of those that it has beaten.
    reason: str = "it was the first model of this data, and none has beaten it"  # Why the first is the first.
    promoted: str | None = None
    outcomes: dict[str, str] = field(default_factory=dict)  # How each model's latest challenge ended, in words.
    checked: str = ""  # The merge that `corrected` was worked out for.
    entered: str = ""  # Stands for the latest run's challengers, so that repeating it judges nothing again.


def trained_models(workspace: Workspace) -> list[Artifact]:
    """Newest first."""
    return [one for one in workspace.store.all("train") if one.facts["model"] != CAPTIONER]


def version_of(artifact: Artifact) -> str:
    """The digest of the merge that a model or a score rests on."""
    return artifact.identity.inputs["merge"]


def data_with(known: Iterable[Data], version: str | None) -> Data | None:
    return next((data for data in known if version in data.versions), None)


def data_name(known: Iterable[Data], artifact: Artifact) -> str | None:
    data = data_with(known, version_of(artifact))
    return data.name if data else None


def source_in(settings: Mapping[str, Any]) -> str | None:
    """The first table or folder in a run's `data` settings, as they are saved."""
    path = settings["path"]
    return path[0] if path and isinstance(path, list) else path or None


def place(workspace: Workspace, known: list[Data], merged: Artifact, source: str | None) -> Data:
    """The data that this merge is a version of. New data is added to `known`."""
    data = data_with(known, merged.digest)
    if data is None:
        data = _nearest(workspace, known, merged) or add_data(known, _kind(merged), source)
        data.versions.append(merged.digest)
    data.source = source
    return data


def add_data(known: list[Data], kind: str, source: str | None) -> Data:
    """It is named after the table or folder, in the characters that an MLflow alias may have."""
    if source:
        path = Path(source)
        names = [path.stem, f"{path.parent.name}-{path.stem}"]
    else:
        names = ["scenes" if kind == DRAWINGS else kind]
    names = [re.sub(r"[^a-z0-9_]+", "-", name.lower())[:40].strip("-") or kind for name in names]
    names += [f"{names[0]}-{number}" for number in range(2, len(known) + 2)]
    taken = {data.name for data in known}
    known.append(Data(next(name for name in names if name not in taken), kind, source))
    return known[-1]


def pictures_in(merged: Artifact) -> dict[str, str]:
    """Each photograph's SHA-256, by its id."""
    return {row["image_id"]: row["sha256"] for row in read_rows(merged / "images.parquet", ["image_id", "sha256"])}


def _kind(merged: Artifact) -> str:
    if merged.facts["synthetic"]:
        return DRAWINGS
    return OWN if all(is_own(row["dataset"]) for row in merged.facts["splits"]) else PUBLIC


def _size(merged: Artifact) -> int:
    return sum(row["images"] for row in merged.facts["splits"])


def _nearest(workspace: Workspace, known: list[Data], merged: Artifact) -> Data | None:
    """Two merges are the same data if they share more than half of the smaller one's photographs."""
    stored = {one.digest: one for one in workspace.store.all("merge")}
    ours, nearest, likeness = set(pictures_in(merged).values()), None, 0.0
    for data in (data for data in known if data.kind == _kind(merged)):
        versions = [stored[digest] for digest in data.versions if digest in stored]
        latest_and_largest = [*versions[-1:], *sorted(versions, key=_size)[-1:]]
        for version in latest_and_largest:
            if workspace.store.damage(version):
                continue
            theirs = set(pictures_in(version).values())
            shared = len(ours & theirs)
            if 2 * shared > min(len(ours), len(theirs)) and shared / len(ours | theirs) > likeness:
                nearest, likeness = data, shared / len(ours | theirs)
    return nearest
