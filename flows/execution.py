"""One run of a plan in a workspace. Prefect is imported only once there proves to be work to do."""

import importlib
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from vqg.flows import environment
from vqg.flows.config import Config
from vqg.flows.plan import plan
from vqg.flows.servers import prefect_server
from vqg.flows.survey import Selection, survey
from vqg.storage.ledger import Ledger
from vqg.storage.runs import Run, all_runs, recorded
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.step import Fetch
from vqg.tasks.results import tracking
from vqg.tasks.step import Spread, Step
from vqg_models.errors import VqgError
from vqg_models.metrics.java import has_java, why_no_meteor

log = logging.getLogger(__name__)


class Execution:
    run: Run

    def __init__(self, config: Config, workspace: Workspace, selection: Selection, dask: str | None = None) -> None:
        self.config, self.workspace, self.selection, self.dask = config, workspace, selection, dask
        everything = plan(config, workspace)
        self.steps = selection.of(everything)
        for step in self.steps:
            if isinstance(step, Fetch):
                step.retries = selection.may_build(step)
        self.whole = len(self.steps) == len(everything)
        self.done: dict[Step, Artifact] = {}
        self.built: list[str] = []
        self._saving = threading.Lock()

    def is_needed(self) -> bool:
        """Whether any chosen step has work to do. If none has, `done` holds their artifacts."""
        if self.config.score.meteor and not has_java():
            log.warning("%s", why_no_meteor())
        verdicts = survey(self.steps, self.workspace)
        for step, verdict in verdicts.items():
            if verdict.state != "fresh" and not self.selection.may_build(step):
                raise VqgError(
                    f"That needs {step}, which is {verdict.state}: {verdict.reason}. "
                    f"Run with --until {step.stage} first."
                )
        fresh = {step: verdict.artifact for step, verdict in verdicts.items() if verdict.artifact}
        if len(fresh) < len(self.steps) or self.selection.force:
            return True
        self.done = fresh
        latest = next((run for run in all_runs(self.workspace) if run.whole and run.status == "finished"), None)
        addresses = {str(step): artifact.address for step, artifact in fresh.items()}
        if not tracking.is_logged(self.workspace, fresh.values()) and not tracking.unlogged_runs(self.workspace):
            self._record(addresses, Ledger(self.workspace).server)
        elif self.whole and (latest is None or latest.artifacts != addresses):
            self._record(addresses, "")  # So that `report` and `gc` know what is current. MLflow has it all already.
        return False

    def _record(self, addresses: dict[str, str], server: str) -> None:
        with recorded(self.workspace, self.config.saved(), server) as run:
            run.whole, run.artifacts = self.whole, addresses

    @contextmanager
    def recording(self) -> Iterator[None]:
        with recorded(self.workspace, self.config.saved(), Ledger(self.workspace).server) as self.run:
            self.run.whole, self.run.built = self.whole, self.built
            yield

    def perform(self, step: Step, spread: Spread) -> None:
        found = {role: self.done[need] for role, need in step.needs.items()}
        artifact = step.run(self.workspace, found, spread, forced=step.stage in self.selection.force)
        with self._saving:
            self.done[step] = artifact
            self.run.artifacts[str(step)] = artifact.address
            if artifact.created >= self.run.started:
                self.built.append(str(step))
            self.run.save(self.workspace)

    def track(self) -> None:
        if tracking.unlogged_runs(self.workspace):
            environment.prepare(self.workspace)
            tracking.track(self.workspace)

    def complete(self) -> None:
        """Do what is needed, on the server that PREFECT_API_URL names or else on a temporary one."""
        if not self.is_needed():
            log.info("Everything is up to date.")
            self.track()
            return
        environment.prepare(self.workspace)
        os.environ.setdefault("PREFECT_LOGGING_LEVEL", "INFO" if log.isEnabledFor(logging.DEBUG) else "CRITICAL")
        os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
        os.environ["PREFECT_SERVER_EPHEMERAL_ENABLED"] = "false"
        server: AbstractContextManager[object] = nullcontext()
        if not os.environ.get("PREFECT_API_URL"):
            server = prefect_server(self.workspace, lambda: importlib.import_module("vqg.flows.pipeline"))
        with server:
            from vqg.flows.pipeline import run_now

            run_now(self)
