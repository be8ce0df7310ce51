"""A system is any step that writes questions. Scoring, tables, MLflow and the report know nothing more about it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from vqg.storage.store import Artifact
from vqg.tasks.generate.written import read_written
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.step import Step
from vqg_models.question import texts_of

SHOWN = 4  # Photographs, and questions for each.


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


class System(Step):
    stage = "generate"
    version = 2


def sample_questions(generated: Artifact) -> str:
    """A few photographs' commonest questions, to show at the end of a run."""
    shuffled = sorted(read_written(generated), key=lambda one: stable_fraction(one.image_id, "shown"))
    lines = [f"Sample questions from {generated.identity.name}:"]
    for written in shuffled[:SHOWN]:
        commonest = Counter(texts_of(written.questions)).most_common(SHOWN)
        lines.append(f"  {written.image_id}: {'  '.join(text for text, _ in commonest)}")
    return "\n".join(lines)
