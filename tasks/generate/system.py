"""A system is any step that writes questions. Scoring, tables, MLflow and the report know nothing more about it."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from vqg.storage.store import Artifact
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.step import Step

QUESTIONS = "questions.parquet"
GENERATED = {"dataset": str, "split": str, "image_id": str, "captions": str, "questions": list[str]}


@dataclass(frozen=True)
class Description:
    """What a system says of itself, in its artifact's facts."""

    model: str
    sampler: str
    several: bool  # Whether it writes sets of questions.
    seed: int | None = None
    seen: list[str] = field(default_factory=list)  # The merged tables whose training questions it has seen, if known.
    train: str | None = None  # The address of its model, if it has one here.
    settings: dict[str, Any] = field(default_factory=dict)  # What tells it from others of the same name.

    def facts(self) -> dict[str, Any]:
        return {"system": asdict(self)}


class System(Step):
    stage = "generate"


def sample_questions(generated: Artifact, photographs: int = 4, each: int = 4) -> str:
    """A few photographs' commonest questions, to show at the end of a run."""
    from vqg.storage.parquet import read_rows

    rows = sorted(read_rows(generated / QUESTIONS), key=lambda row: stable_fraction(row["image_id"], "shown"))
    lines = [
        f"  {row['image_id']}: {'  '.join(text for text, _ in Counter[str](row['questions']).most_common(each))}"
        for row in rows[:photographs]
    ]
    return "\n".join([f"Sample questions from {generated.identity.name}:", *lines])
