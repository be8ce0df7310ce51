"""The command line, and the one place where errors become messages."""

import errno
import logging
import os
import platform
import signal
import sqlite3
import sys
from typing import Annotated

import typer

from vqg.cli import asking, exports, listings, pipeline, results, services
from vqg.cli.options import Verbose, WorkspacePath
from vqg.flows.environment import quieten
from vqg.flows.process import tune_process
from vqg.storage.errors import StorageError
from vqg_models.errors import VqgError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(pipeline.run, pipeline.status, listings.runs, listings.models, listings.promote),
    *(results.compare, asking.ask, results.score, results.report),
    *(exports.export, exports.export_split, exports.export_questions),
    *(services.ui, services.schedule, pipeline.gc),
):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("vqg"))
        raise typer.Exit


@app.callback()
def vqg(
    workspace: WorkspacePath = None,
    verbose: Verbose = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Visual question generation. Start with `vqg run demo`."""
    if workspace:
        os.environ["VQG_WORKSPACE"] = str(workspace.absolute())


class _Stderr(logging.Handler):
    """Looks the stream up for each record, so that lines print above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(label + self.format(record), file=sys.stderr, flush=True)


def _explain(error: Exception) -> str:
    text = str(error)
    if isinstance(error, VqgError | StorageError):
        return text
    if (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or "No space left" in text
        or "disk is full" in text
    ):
        return "The disk is full. Finished work is kept: free some space (`vqg gc` may help) and run again."
    if isinstance(error, OSError | sqlite3.Error):
        return text
    return f"{type(error).__name__}: {text}\nRun again with -v for the traceback."


def main() -> None:
    if platform.system() == "Windows":
        sys.exit("error: vqg does not run on Windows itself. Run `wsl --install`, and install vqg inside WSL.")
    for name in ("vqg", "vqg_models"):
        logger = logging.getLogger(name)
        logger.addHandler(_Stderr())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    tune_process()
    quieten()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="vqg")
    except Exception as error:
        if logging.getLogger("vqg").isEnabledFor(logging.DEBUG):
            raise
        sys.exit(f"error: {_explain(error)}")
