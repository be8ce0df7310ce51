"""The report stage: one HTML file about a run, which opens offline."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqg.storage.files import replacing
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.score.step import Controls, Score
from vqg.tasks.step import Found, Job, Step

REPORT = "report.html"


def publish(report: Artifact, workspace: Workspace) -> Path:
    """Copy a report to where people look for it."""
    target = workspace.root / REPORT
    if workspace.digests.of([target]) != [report.files[REPORT]]:
        with replacing(target) as scratch:
            shutil.copyfile(report / REPORT, scratch)
    return target


class Report(Step):
    stage = "report"

    def __init__(self, name: str, data: DataSettings, scores: Sequence[Score], controls: Controls) -> None:
        super().__init__(name, {}, **{f"score {step.name}": step for step in [*scores, controls]})
        self.data = data
        waiting: list[Step] = list(scores)
        while waiting:  # It shows something of every stage.
            for need in waiting.pop().needs.values():
                if str(need) not in self.needs:
                    self.needs[str(need)] = need
                    waiting.append(need)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return {
            role: artifact.digest
            for role, artifact in found.items()
            if artifact.identity.stage in ("merge", "train", "score")
        }

    def build(self, job: Job) -> dict[str, Any]:
        from vqg.tasks.report.page import render_report

        page = render_report(self.name, list(job.found.values()), self.data.library(job.workspace))
        (job.out / REPORT).write_text(page, encoding="utf-8")
        return {}
