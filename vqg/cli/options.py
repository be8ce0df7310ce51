"""Options that several commands share."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer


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
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the file even if it is not this command's own.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Source = Annotated[
    str,
    typer.Argument(
        metavar="PRESET|FILE.yaml", help="demo, best, vlm, chat, ensemble, creativity, mdn, compare, or a file."
    ),
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[key=value ...]", help="Settings, as in train.epochs=3.")
]
Data = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="A folder of VQA, VQG and COCO files, or your own table. May be repeated."),
]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler's address, or `local`.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        help="A name, id or data from `vqg models`, a run's id, a models:/ address or a folder. "
        "Default: the champion of the latest run's data, or else starter."
    ),
]
Base = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Any vision-language model: its name on --server, or else on Hugging Face, or its folder."
    ),
]
Server = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI-compatible server, which gets the pictures. $VQG_API_KEY is its key."),
]
Instruction = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help='For a chat model: whom the questions are for, such as "a child of six".'),
]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
