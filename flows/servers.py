"""Servers on loopback that live no longer than the command that started them."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from vqg.storage.files import locked
from vqg.storage.ledger import sqlite_uri
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError

HOST = "127.0.0.1"
START_SECONDS = 300
DATABASE = "PREFECT_SERVER_DATABASE_CONNECTION_URL"
PYTHON = [sys.executable, "-P"]  # -P keeps the user's folder, and whatever it calls its modules, off the path.


@dataclass(frozen=True)
class Service:
    name: str
    process: "subprocess.Popen[bytes]"
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise VqgError(f"{self.name} stopped: {last[:300]} (see {self.log})")

    def wait_for(self, url: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not answers(url):
            self.check()
            if time.monotonic() > deadline:
                raise VqgError(f"{self.name} did not start in {START_SECONDS} seconds. See {self.log}.")
            time.sleep(0.1)


def answers(url: str) -> bool:
    import httpx

    try:
        return httpx.get(url, timeout=10, verify=False, trust_env=False).is_success
    except httpx.HTTPError:
        return False


def free_port(wanted: int = 0) -> int:
    try:
        with socket.create_server((HOST, wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise VqgError(f"Port {wanted} cannot be used ({error}). Choose another with --port.") from None


@contextmanager
def service(name: str, arguments: list[str], log: Path, **environment: str) -> Iterator[Service]:
    """Run `python -m ARGUMENTS` for as long as the block lasts."""
    log.parent.mkdir(parents=True, exist_ok=True)
    command = [*PYTHON, str(Path(__file__).with_name("tether.py")), *PYTHON, "-m", *arguments]
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | environment,
            start_new_session=True,
        ) as process,
    ):
        yield Service(name, process, log)
        # Leaving closes the pipe and waits.


@contextmanager
def prefect_server(
    workspace: Workspace, meanwhile: Callable[[], object], port: int = 0, *, full: bool = False
) -> Iterator[Service]:
    """Prefect on the workspace's database, at PREFECT_API_URL. A `full` one has the UI and the scheduler."""
    port = free_port(port)
    url = f"http://{HOST}:{port}/api"
    os.environ["PREFECT_API_URL"] = url
    os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), HOST]))
    arguments = ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--host", HOST, "--port", str(port)]
    arguments += ["--log-level", "warning", "--timeout-graceful-shutdown", "1"]
    mode = {"PREFECT_UI_API_URL": url} if full else {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1"}
    mode |= {"PREFECT__SERVER_FINAL": "1", "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url.removesuffix("/api")}
    if DATABASE not in os.environ:
        mode[DATABASE] = sqlite_uri(workspace.prefect / "prefect.db", "sqlite+aiosqlite")
    try:
        with ExitStack() as stack:
            with locked(workspace.locks / "prefect", "starting Prefect"):  # Two first starts would race to migrate.
                log = workspace.prefect / ("server.log" if full else "temporary-server.log")
                server = stack.enter_context(service("Prefect's server", arguments, log, **mode))
                meanwhile()
                server.wait_for(f"{url}/health")
            yield server
    finally:
        os.environ["PREFECT_API_URL"] = ""  # Were it unset, a profile's address would take its place.
