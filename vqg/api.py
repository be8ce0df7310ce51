"""The public Python API. Heavy libraries are imported only when it is called."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg.storage.errors import StorageError
from vqg_models.errors import VqgError

if TYPE_CHECKING:
    from vqg_models.questioner import Questioner
    from vqg_models.recipe import Recipe

PathLike = str | os.PathLike[str]
LOCAL = "local"


def load(
    path: PathLike | None = None,
    model: str | None = None,
    device: str = "auto",
    *,
    base: PathLike | None = None,
    server: str | None = None,
    judge: str | None = None,
    judge_server: str | None = None,
    judge_singly: bool = False,
) -> "Questioner":
    """Open a model folder, or a workspace's model: the one named, or else the champion of its latest data.

    Where no model has been trained on real photographs, that is `starter`. `base` is any vision-language model in
    their place, on `server` or else in this process. `judge` is one to check the questions, on `judge_server` or
    else on `server`. With neither, or with `judge_server="local"`, it is in this process.
    """
    from vqg.storage.workspace import Workspace
    from vqg.tasks.champions.choosing import find_model_or_base
    from vqg_models.judges.named import named_judge
    from vqg_models.model_card import CARD
    from vqg_models.recipe import stored_recipe

    with _as_vqg_error():
        workspace = Workspace(path)
        if path is not None and not workspace.root.exists():
            raise VqgError(f"{path} does not exist. Give a workspace or a model's folder, or nothing for starter.")
        if not (workspace.root / CARD).exists():
            name = None if base is None else os.fspath(base)
            folder = find_model_or_base(workspace, model, name, served=server is not None)
        elif base is None:
            folder = workspace.root
        else:
            raise VqgError(f"{workspace.root} is a model's folder. Give that or a base, not both.")
        graphs = _graphs_of_its_workspace(folder)
    recipe = stored_recipe(folder)
    if judge is not None:
        if judge_server == LOCAL:
            is_served, judge_server = False, None
        else:
            is_served = bool(judge_server or server)
        recipe = replace(recipe, judge=named_judge(judge, served=is_served, singly=judge_singly))
    elif judge_singly:
        raise VqgError("--judge-singly needs the name of a chat model. Add --judge NAME.")
    servers = _servers(recipe, server, judge_server)
    from vqg_models.questioner import Questioner

    questioner = Questioner(folder, graphs, device, servers=servers)
    questioner.model.judge = recipe.judge
    return questioner


def _servers(recipe: "Recipe", server: str | None, judge_server: str | None) -> dict[str, str]:
    """An address that nothing would use is a mistake, and the user should not think that it was asked."""
    from vqg_models.chat.address import chat_address

    if judge_server is not None and not (recipe.has_served_judge and judge_server != LOCAL):
        raise VqgError("--judge-server needs the name of a chat model. Add --judge NAME.")
    server, judge_server = (None if one is None else chat_address(one) for one in (server, judge_server))
    servers = recipe.servers(server, judge_server)
    if server and server not in servers.values():
        raise VqgError(f"The model {recipe.name} uses no server. Name one of the server's models with --base NAME.")
    return servers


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
