"""The workspace's record of its bodies of data, and of the champion of each."""

from dataclasses import asdict, dataclass, field
from typing import Any

from vqg.storage.errors import StorageError
from vqg.storage.files import read_json, write_json
from vqg.storage.workspace import Workspace

DRAWINGS, OWN, PUBLIC = "drawings", "own", "public"


@dataclass
class Body:
    """One collection of photographs, through all its growth and renaming. Models are given by their addresses."""

    name: str
    kind: str  # DRAWINGS, OWN or PUBLIC.
    source: str | None = None  # Where it was last read from.
    versions: list[str] = field(default_factory=list)  # The digests of its merges, oldest first.
    champion: str | None = None  # Among models of every name.
    reigns: dict[str, list[str]] = field(default_factory=dict)  # Each name's champions, the present one last.
    outcomes: dict[str, str] = field(default_factory=dict)  # How each model's latest challenge ended, in words.
    entered: str = ""  # Stands for the latest run's challengers, so that repeating it judges nothing again.

    def champion_named(self, model: str) -> str | None:
        return self.reigns[model][-1] if model in self.reigns else None


def read_bodies(workspace: Workspace) -> list[Body] | None:
    """The latest run's first. None if the workspace has no record yet."""
    if not workspace.champions.exists():
        return None
    try:
        return [Body(**values) for values in read_json(workspace.champions)]
    except (ValueError, TypeError):
        raise StorageError(
            f"{workspace.champions} is damaged. Delete it, and the champions are chosen again from the stored scores."
        ) from None


def write_bodies(workspace: Workspace, bodies: list[Body]) -> bool:
    """Returns whether anything changed. The caller holds the champions lock."""
    if read_bodies(workspace) == bodies:
        return False
    values: list[dict[str, Any]] = [asdict(body) for body in bodies]
    write_json(workspace.champions, values)
    return True
