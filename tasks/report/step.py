"""The report stage: one HTML file about a run, which opens offline, and its comparison figure alone."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from vqg.storage.facts import Facts
from vqg.storage.files import replacing
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.score.step import Scoring
from vqg.tasks.step import Found, Job, Step, with_needs

REPORT = "report.html"
COMPARISON = "comparison.svg"


def publish(report: Artifact, workspace: Workspace) -> Path:
    """Copy a report to where people look for it."""
    target = workspace.root / REPORT
    if workspace.digests.of([target]) != [report.files[REPORT]]:
        with replacing(target) as scratch:
            shutil.copyfile(report / REPORT, scratch)
    return target


class Report(Step):
    stage = "report"
    version = 3

    def __init__(self, name: str, data: DataSettings, scores: Sequence[Scoring]) -> None:
        needs = {str(need): need for step in scores for need in with_needs(step)}  # It shows something of every stage.
        super().__init__(name, {}, **needs)
        self.data = data

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return {
            role: artifact.digest
            for role, artifact in found.items()
            if artifact.identity.stage in ("merge", "train", "score")
        }

    def build(self, job: Job) -> Facts:
        from vqg.tasks.report.page import render_comparison, render_report

        artifacts = list(job.found.values())
        page = render_report(self.name, artifacts, self.data.library(job.workspace))
        (job.out / REPORT).write_text(page, encoding="utf-8")
        if figure := render_comparison(artifacts):
            (job.out / COMPARISON).write_text(figure, encoding="utf-8")
        return {}
