"""Options that several commands share."""

import json
import logging
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from vqg.storage.mlflow_database import follow_move
from vqg.storage.workspace import Workspace


def _be_verbose(asked: bool) -> None:
    if asked:
        logging.getLogger("vqg").setLevel(logging.DEBUG)


Verbose = Annotated[
    bool, typer.Option("-v", "--verbose", callback=_be_verbose, help="Show tracebacks and Prefect's log.")
]
WorkspacePath = Annotated[
    Path | None,
    typer.Option(
        "--workspace", "-w", help="The folder that holds everything. Default: $VQG_WORKSPACE, or ./workspace."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Source = Annotated[
    str,
    typer.Argument(metavar="PRESET|FILE.yaml", help="demo, best, vlm, ensemble, creativity, mdn, compare, or a file."),
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[key=value ...]", help="Settings, as in train.epochs=3.")
]
Data = Annotated[
    str | None, typer.Option(metavar="PATH", help="A folder of VQA, VQG and COCO files, or your own table.")
]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler's address, or `local`.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        help="A name, id or data from `vqg models`, a run's id, a models:/ address or a folder. "
        "Default: the champion of the latest run's data, or else starter."
    ),
]


def open_workspace(path: Path | None) -> Workspace:
    """If it has moved, MLflow's paths are mended, so that its registered models load."""
    workspace = Workspace(path)
    with suppress(sqlite3.Error):  # A damaged database is no reason to stop. The next run reports it.
        follow_move(workspace)
    return workspace


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
