"""Starts a run from the command line. Prefect is imported only once there proves to be work to do."""

import importlib
import logging
import os
from contextlib import AbstractContextManager, nullcontext

from vqg.flows import environment
from vqg.flows.execution import Execution
from vqg.flows.servers import prefect_server

log = logging.getLogger(__name__)


def complete(execution: Execution) -> None:
    """Do what is needed, on the user's Prefect server or else on a temporary one."""
    if not execution.is_needed():
        log.info("Everything is up to date.")
        execution.track()
        return
    environment.prepare(execution.workspace)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "INFO" if log.isEnabledFor(logging.DEBUG) else "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    os.environ["PREFECT_SERVER_EPHEMERAL_ENABLED"] = "false"
    server: AbstractContextManager[object] = nullcontext()
    if not os.environ.get("PREFECT_API_URL"):
        server = prefect_server(execution.workspace, lambda: importlib.import_module("vqg.flows.pipeline"))
    with server:
        from vqg.flows.pipeline import run_now

        run_now(execution)
