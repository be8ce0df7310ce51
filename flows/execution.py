"""One run of a plan in a workspace."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from vqg.flows import environment
from vqg.flows.config import Config
from vqg.flows.plan import plan
from vqg.flows.survey import Selection, survey
from vqg.flows.sweep import plan_sweep
from vqg.storage.files import read_json
from vqg.storage.ledger import Ledger
from vqg.storage.runs import Run, all_runs, recorded
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions import challenge, provenance
from vqg.tasks.champions.contestant import Validation
from vqg.tasks.champions.record import all_data
from vqg.tasks.champions.updating import challenge_champions, note_data
from vqg.tasks.features.step import Features
from vqg.tasks.generate.step import Generate
from vqg.tasks.merge.step import Merge
from vqg.tasks.mlflow import tracking
from vqg.tasks.step import Spread, Step, runtime_in
from vqg.tasks.train.step import EPOCHS, HISTORY, Train
from vqg_models.errors import VqgError
from vqg_models.generators.recurrent.recipes import CAPTIONER
from vqg_models.generators.training import Epoch
from vqg_models.metrics.java import has_java, why_no_meteor

log = logging.getLogger(__name__)


class Execution:
    run: Run

    def __init__(
        self,
        config: Config,
        workspace: Workspace,
        selection: Selection,
        dask: str | None = None,
        sweep: Mapping[str, Config] | None = None,
    ) -> None:
        """In a sweep, `config` is the first value's."""
        self.config, self.workspace, self.selection, self.dask = config, workspace, selection, dask
        self.sweep = sweep or {}
        everything = plan_sweep(sweep, workspace) if sweep else plan(config, workspace)
        self.steps = selection.of(everything)
        for step in self.steps:
            step.retries = selection.may_build(step)
        self.servers = {name: url for one in (config, *self.sweep.values()) for name, url in one.servers.items()}
        self.runtime = partial(runtime_in, workspace, config.device, self.servers)
        self.whole = len(self.steps) == len(everything)
        self.done: dict[Step, Artifact] = {}
        self.built: list[str] = []
        self.challenges_used = Counter[str]()
        self._training: dict[Step, Path] = {}  # Where each notes its epochs.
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
        before = all_data(self.workspace)
        for step in self.steps:
            self._note_data(step, fresh[step])
        self._challenge()
        is_news = all_data(self.workspace) != before
        latest = next((run for run in all_runs(self.workspace) if run.whole and run.status == "finished"), None)
        addresses = {str(step): artifact.address for step, artifact in fresh.items()}
        if self.challenges_used or not tracking.is_accounted_for(self.workspace, fresh.values()):
            self._record(addresses, Ledger(self.workspace).server)
        elif is_news or (self.whole and (latest is None or latest.artifacts != addresses)):
            self._record(addresses, "")  # So that `report` and `gc` know what is current. MLflow has it all already.
        return False

    def _record(self, addresses: dict[str, str], server: str) -> None:
        with recorded(self.workspace, self.config.saved(), server) as run:
            self._describe(run)
            run.artifacts, run.challenges_used = addresses, dict(self.challenges_used)
            run.save(self.workspace)
            provenance.record(self.workspace, self._models())

    def _describe(self, run: Run) -> None:
        run.whole = self.whole
        run.sweep = {label: config.saved() for label, config in self.sweep.items()}
        reports = [step for step in self.steps if step.stage == "report"]
        if len(reports) > 1:
            run.reported = list(reports[0].needs)

    def _models(self, merge: Step | None = None) -> list[Artifact]:
        """Those of one merge, or of all."""
        trainings = [step for step in self.steps if isinstance(step, Train) and step.model != CAPTIONER]
        models = [self.done[step] for step in trainings if merge in (None, step.needs["merge"])]
        return list({one.address: one for one in models}.values())

    def _note_data(self, step: Step, artifact: Artifact) -> None:
        if isinstance(step, Merge):
            fetched = self.done[step.needs["fetch"]] if "fetch" in step.needs else None
            note_data(self.workspace, artifact, step.data, fetched)

    def _challenge(self) -> None:
        for merge in (step for step in self.steps if isinstance(step, Merge)):
            own = [step for step in self.steps if isinstance(step, Features) and step.needs["merge"] is merge]
            features, library = [self.done[step] for step in own], merge.data.library(self.workspace)
            validation = Validation(
                self.done[merge], features, library, self.config.score, self.runtime, self.challenges_used
            )
            challenge_champions(self.workspace, self._models(merge), validation)

    @contextmanager
    def recording(self) -> Iterator[None]:
        with recorded(self.workspace, self.config.saved(), Ledger(self.workspace).server) as self.run:
            self._describe(self.run)
            self.run.built = self.built
            yield
            provenance.record(self.workspace, self._models())
            self._challenge()
            self.run.challenges_used = dict(self.challenges_used)

    def perform(self, step: Step, spread: Spread) -> None:
        found = {role: self.done[need] for role, need in step.needs.items()}
        if isinstance(step, Train):
            with self._saving:
                self._training[step] = self.workspace.store.work_folder(step.identity(self.workspace, found)) / EPOCHS
        artifact = step.run(self.workspace, found, spread, self.runtime, forced=step.stage in self.selection.force)
        self._note_data(step, artifact)
        with self._saving:
            self.done[step] = artifact
            self.run.artifacts[str(step)] = artifact.address
            if artifact.created >= self.run.started:
                self.built.append(str(step))
            self.run.save(self.workspace)
        if isinstance(step, Merge) and all(one in self.done for one in self.steps if isinstance(one, Merge)):
            self._state_requests()

    def _state_requests(self) -> None:
        """As soon as the photographs can be counted, which is before any is sent."""
        merges = {step: self.done[step.needs["merge"]] for step in self.steps if "merge" in step.needs}
        asking = {step: count for step, merged in merges.items() if (count := step.requests(merged))}
        if not asking:
            return
        verdicts, forced = survey(self.steps, self.workspace), self.selection.force
        due = {step: count for step, count in asking.items() if step.stage in forced or not verdicts[step].artifact}
        if not due:
            return
        names = dict.fromkeys(name for step in due for name in step.chat_models)
        places = ", ".join(
            f"{name} at {self.servers[name]}" if name in self.servers else f"{name} here" for name in names
        )
        challenges = challenge.requests(self.config.score, len(self.config.models) * len(self.config.seeds))
        for step in {step.train: step for step in asking if isinstance(step, Generate)}.values():
            challenges += step.requests_each * challenge.photographs(merges[step], step.train.generator)
        more = f", and about {challenges:,} more if it challenges a champion" if challenges else ""
        log.info(
            "This run will send %s requests to %s%s. A cached reply saves one, and a bad or short reply costs more.",
            *(f"{sum(due.values()):,}", places, more),
        )

    def curves(self) -> dict[str, list[Epoch]]:
        """The epochs that this run's trainings have reached, wherever they run. Another thread may ask."""
        with self._saving:
            paths = {str(step): path for step, path in self._training.items()}
            paths |= {str(step): self.done[step] / HISTORY for step in self._training if str(step) in self.built}
        curves = {}
        for name, path in paths.items():
            with suppress(FileNotFoundError):
                curves[name] = read_json(path)
        return curves

    def track(self) -> None:
        if tracking.is_behind(self.workspace):
            environment.prepare(self.workspace)
            tracking.track(self.workspace)
