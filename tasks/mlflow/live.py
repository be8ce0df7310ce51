"""Shows a run in MLflow while it lasts. It works beside the run, which never waits for MLflow to log an epoch."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from vqg.storage.files import locked
from vqg.storage.runs import Run
from vqg.storage.workspace import Workspace
from vqg.tasks.mlflow.tracking import log_curves, parent_run
from vqg_models.generators.training import Epoch

log = logging.getLogger(__name__)

START_SECONDS, EVERY_SECONDS, RETRY_SECONDS, STOP_SECONDS = 15, 0.5, 60, 10
Curves = Callable[[], Mapping[str, list[Epoch]]]  # The epochs so far, by step.


@contextmanager
def followed(workspace: Workspace, run: Run, curves: Curves) -> Iterator[None]:
    """Whatever this misses, `track` logs when the run ends."""
    from vqg.storage.tracking import Tracker

    tried, stopped = threading.Event(), threading.Event()

    def follow() -> None:
        with locked(workspace.locks / "tracking", "MLflow"):
            tracker = Tracker(workspace)
            parent = parent_run(tracker, run)
        tried.set()
        counts: dict[str, int] = {}
        while not stopped.wait(EVERY_SECONDS):
            for step, epochs in curves().items():
                if counts.get(step) != len(epochs):
                    log_curves(tracker, parent, step, epochs)
                    counts[step] = len(epochs)

    def keep_following() -> None:
        while not stopped.is_set():
            try:
                follow()
            except Exception:  # MLflow passes on the errors of whatever stores or transports it uses.
                log.debug("MLflow cannot follow this run", exc_info=True)
                tried.set()
                stopped.wait(RETRY_SECONDS)

    thread = threading.Thread(target=keep_following, name="mlflow", daemon=True)
    thread.start()
    try:
        tried.wait(START_SECONDS)
        yield
    finally:
        stopped.set()
        thread.join(STOP_SECONDS)
