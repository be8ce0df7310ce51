"""Another system's questions, from a file."""

from dataclasses import asdict
from pathlib import Path

from vqg.storage.facts import Facts
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.system import Description, System
from vqg.tasks.generate.written import QUESTIONS, Written, write_written
from vqg.tasks.merge.records import style_of
from vqg.tasks.merge.step import Merge
from vqg.tasks.readers.matching import match_images
from vqg.tasks.readers.questions import read_questions
from vqg.tasks.step import Found, Job
from vqg_models.errors import VqgError
from vqg_models.question import Question

SAMPLER = "file"


class Outside(System):
    version = 3

    def __init__(self, model: str, file: Path, scope: Scope, merge: Merge) -> None:
        super().__init__(f"{model} {SAMPLER}", scope.settings | {"data.encoding": merge.data.encoding}, merge=merge)
        self.model, self.file, self.scope, self.encoding = model, file, scope, merge.data.encoding
        self.files = (file,)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        (digest,) = workspace.digests.of([self.file])
        if digest is None:
            raise VqgError(f"systems.{self.model}: {self.file} cannot be read.")
        return {f"systems.{self.model}": digest, "merge": found["merge"].digest}

    def build(self, job: Job) -> Facts:
        merged, written = job.found["merge"], read_questions(self.file, self.encoding)
        known = {row["image_id"] for row in read_rows(merged / "images.parquet", ["image_id"])}
        questions: dict[str, list[Question]] = {}
        for name, image_id in match_images(written, known).items():
            questions.setdefault(image_id, []).extend(written[name])
        rows = self.scope.all_rows(merged)
        # A dataset's split that the file never mentions is not its business. In any other, a gap counts against it.
        covered = {(row["dataset"], row["split"]) for row in rows if questions.get(row["image_id"])}
        if not covered:
            example = f", such as {rows[0]['image_id']}" if rows else ""
            raise VqgError(
                f"systems.{self.model}: {self.file} has no question for any photograph that this run scores{example}. "
                f"Its first is {next(iter(written))[:100]}. `vqg export-split` writes out the photographs to ask about."
            )
        scored = []
        for row in rows:
            if (row["dataset"], row["split"]) in covered:
                own = _in_style(questions.get(row["image_id"], []), style_of(row["dataset"]))
                scored.append(Written(row["dataset"], row["split"], row["image_id"], None, own))
        write_written(job.out / QUESTIONS, scored)
        digest = self.inputs(job.workspace, job.found)[f"systems.{self.model}"]
        several = any(len(one.questions) > 1 for one in scored)
        description = Description(self.model, SAMPLER, several, settings={"file": f"{self.file.name} {digest[:6]}"})
        return {"system": asdict(description), "photographs": len(scored)}


def _in_style(questions: list[Question], style: str) -> list[Question]:
    """Where a file has both styles for a photograph, each is scored against its own."""
    fitting = [question for question in questions if question.style == style]
    return fitting or [question._replace(style=style) for question in questions]
