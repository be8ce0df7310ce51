"""The public Python API. Heavy libraries are imported only when it is called."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg.storage.errors import StorageError
from vqg_models.errors import VqgError

if TYPE_CHECKING:
    from vqg_models.questioner import Questioner

PathLike = str | os.PathLike[str]


def load(path: PathLike | None = None, model: str | None = None, device: str = "auto") -> "Questioner":
    """Open a model folder, or a workspace's model: the one named, or else the champion of its latest data.

    Where no model has been trained on real photographs, that is `starter`.
    """
    from vqg.storage.workspace import Workspace
    from vqg.tasks.champions.choosing import find_model
    from vqg_models.model_card import CARD

    with _as_vqg_error():
        workspace = Workspace(path)
        if path is not None and not workspace.root.exists():
            raise VqgError(f"{path} does not exist. Give a workspace or a model's folder, or nothing for starter.")
        folder = workspace.root if (workspace.root / CARD).exists() else find_model(workspace, model)
        graphs = _graphs_of_its_workspace(folder)
    from vqg_models.questioner import Questioner

    return Questioner(folder, graphs, device)


def _graphs_of_its_workspace(model: Path) -> Path | None:
    """A model in a workspace lies at store/train/KEY/model."""
    from vqg.storage.workspace import Workspace

    if len(model.parents) < 4:
        return None
    home = Workspace(model.parents[3])
    return home.cache / "graphs" if home.marker.exists() and os.access(home.root, os.W_OK) else None


def promote(model: str | None = None, path: PathLike | None = None, *, lift: bool = False) -> str:
    """Make a workspace's model the champion of its data, or `lift` that. Returns who the champion now is."""
    from vqg.storage.workspace import Workspace
    from vqg.tasks.champions import promotion

    with _as_vqg_error():
        return promotion.promote(Workspace(path), model, lift=lift)


@contextmanager
def _as_vqg_error() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise VqgError(str(error)) from None


def score(
    candidates: PathLike,
    references: PathLike,
    training: Iterable[PathLike] = (),
    meteor: bool = True,
    *,
    image_column: str | Sequence[str] | None = None,
    candidate_column: str | Sequence[str] | None = None,
    reference_column: str | Sequence[str] | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """What `vqg score --json` prints. `training` names the files of questions that count as seen."""
    from vqg.tasks.score.files import score_files

    return score_files(
        Path(candidates),
        Path(references),
        [Path(path) for path in training],
        meteor,
        image_column=image_column,
        candidate_column=candidate_column,
        reference_column=reference_column,
        encoding=encoding,
    )
