"""`ui` and `schedule`, which run until Ctrl-C or SIGTERM."""

from typing import Annotated

import typer

from vqg.cli.options import Dask, Data, Overrides, Source, Verbose, WorkspacePath
from vqg.storage.workspace import Workspace

Port = Annotated[int, typer.Option(help="On 127.0.0.1.")]


def ui(port: Port = 5000, workspace: WorkspacePath = None, verbose: Verbose = False) -> None:
    """Serve MLflow's UI for the workspace, on loopback."""
    from vqg.flows.services import serve_mlflow

    serve_mlflow(Workspace(workspace).require(), port)


def schedule(
    source: Source = "best",
    overrides: Overrides = None,
    data: Data = None,
    cron: Annotated[
        str | None, typer.Option(help="When the end-to-end run starts, in UTC. Default: 0 2 * * *.")
    ] = None,
    dask: Dask = None,
    port: Port = 4200,
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
) -> None:
    """Start a Prefect server and worker, and deploy the nightly, single-stage and sampler runs."""
    from vqg.flows.services import serve_schedule

    serve_schedule(Workspace(workspace), source, overrides or [], data, cron, dask, port)
