"""Which steps of a plan to run, and the state of each in a workspace."""

from dataclasses import dataclass

from vqg.storage.workspace import Workspace
from vqg.tasks.step import STAGES, Step, Verdict, with_needs
from vqg_models.errors import VqgError, unknown


@dataclass(frozen=True)
class Selection:
    """Which stages to run, and which to run although they are fresh."""

    until: str | None = None
    only: str | None = None
    force: tuple[str, ...] = ()
    since: str = STAGES[0]

    def __post_init__(self) -> None:
        for stage in (self.until, self.only, *self.force):
            if stage is not None and stage not in STAGES:
                raise unknown("stage", stage, STAGES)
        if self.until and self.only:
            raise VqgError("Give --until or --only, not both.")

    def may_build(self, step: Step) -> bool:
        return STAGES.index(step.stage) >= STAGES.index(self.only or self.since)

    def of(self, steps: list[Step]) -> list[Step]:
        """The chosen steps, with those that they need."""
        for stage in filter(None, (self.only, *self.force)):
            if all(step.stage != stage for step in steps):
                raise VqgError(f"This run has no {stage} stage: its data and models need none.")
        last = STAGES.index(self.only or self.until or STAGES[-1])
        chosen = (
            step for step in steps if step.stage == self.only or (not self.only and STAGES.index(step.stage) <= last)
        )
        needed = {need for step in chosen for need in with_needs(step)}
        if skipped := set(self.force) - ({self.only} if self.only else {step.stage for step in needed}):
            raise VqgError(f"--force {min(skipped)} names a stage that --until or --only leaves out.")
        return [step for step in steps if step in needed]


def survey(steps: list[Step], workspace: Workspace) -> dict[Step, Verdict]:
    """Each step's state. One that waits for another may yet prove fresh, if that one comes out as before."""
    verdicts: dict[Step, Verdict] = {}
    for step in steps:
        needs = {role: verdicts[need].artifact for role, need in step.needs.items()}
        found = {role: artifact for role, artifact in needs.items() if artifact}
        waits = [step.needs[role] for role in needs if role not in found and role not in step.shortcuts]
        if not waits:
            verdicts[step] = step.check(workspace, found)
            continue
        earlier = step.last_built(workspace)
        stages = ", ".join(dict.fromkeys(need.stage for need in waits))
        verdicts[step] = Verdict("stale" if earlier else "missing", f"waits for {stages}")
    return verdicts


def status(steps: list[Step], workspace: Workspace) -> list[dict[str, str]]:
    """One row a stage."""
    stages: dict[str, dict[Step, Verdict]] = {}
    for step, verdict in survey(steps, workspace).items():
        stages.setdefault(step.stage, {})[step] = verdict
    rows = []
    for stage, verdicts in stages.items():
        reasons: dict[str, list[str]] = {}
        for step, verdict in verdicts.items():
            if verdict.state != "fresh":
                reasons.setdefault(verdict.reason, []).append(step.name)
        states = {verdict.state for verdict in verdicts.values()}
        told = (
            reason if len(names) == len(verdicts) else f"{', '.join(names)}: {reason}"
            for reason, names in reasons.items()
        )
        rows.append(
            {
                "stage": stage,
                "state": states.pop() if len(states) == 1 else "stale",
                "reason": "; ".join(told) or "up to date",
            }
        )
    return rows
