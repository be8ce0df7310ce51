"""Which body of data a merge belongs to. Photographs decide, by their content: never a name or a path."""

import re
from collections.abc import Iterable
from pathlib import Path

from vqg.storage.champions import DRAWINGS, OWN, PUBLIC, Body
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace


def body_with(bodies: Iterable[Body], version: str | None) -> Body | None:
    return next((body for body in bodies if version in body.versions), None)


def place(workspace: Workspace, bodies: list[Body], merged: Artifact, source: str | None) -> Body:
    """The body that this merge is a version of. A new one is added to `bodies`."""
    body = body_with(bodies, merged.digest)
    if body is None:
        body = _nearest(workspace, bodies, merged) or new_body(bodies, _kind(merged), source)
        body.versions.append(merged.digest)
    body.source = source
    return body


def new_body(bodies: list[Body], kind: str, source: str | None) -> Body:
    body = Body(_free_name({one.name for one in bodies}, kind, source), kind, source)
    bodies.append(body)
    return body


def _kind(merged: Artifact) -> str:
    if merged.facts["synthetic"]:
        return DRAWINGS
    return OWN if {row["dataset"] for row in merged.facts["splits"]} == {"own"} else PUBLIC


def _photographs(merged: Artifact) -> set[str]:
    from vqg.storage.parquet import read_rows

    return {row["sha256"] for row in read_rows(merged / "images.parquet", ["sha256"])}


def _size(merged: Artifact) -> int:
    return sum(row["images"] for row in merged.facts["splits"])


def _nearest(workspace: Workspace, bodies: list[Body], merged: Artifact) -> Body | None:
    """Two merges are the same data if they share more than half of the smaller one's photographs."""
    rivals = [body for body in bodies if body.kind == _kind(merged)]
    if not rivals:
        return None
    stored = {one.digest: one for one in workspace.store.all("merge")}
    ours, nearest, likeness = _photographs(merged), None, 0.0
    for body in rivals:
        versions = [stored[digest] for digest in body.versions if digest in stored]
        latest_and_largest = [*versions[-1:], *sorted(versions, key=_size)[-1:]]
        for version in latest_and_largest:
            if workspace.store.damage(version):
                continue
            theirs = _photographs(version)
            shared = len(ours & theirs)
            if 2 * shared > min(len(ours), len(theirs)) and shared / len(ours | theirs) > likeness:
                nearest, likeness = body, shared / len(ours | theirs)
    return nearest


def _free_name(taken: set[str], kind: str, source: str | None) -> str:
    """After the table or folder, in the characters that an MLflow alias may have."""
    if source:
        path = Path(source)
        names = [path.stem, f"{path.parent.name}-{path.stem}"]
    else:
        names = ["scenes" if kind == DRAWINGS else kind]
    names = [re.sub(r"[^a-z0-9_]+", "-", name.lower())[:40].strip("-") or kind for name in names]
    names += [f"{names[0]}-{number}" for number in range(2, len(taken) + 2)]
    return next(name for name in names if name not in taken)
