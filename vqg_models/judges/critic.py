"""The critic: a judge that has learned from labels what a true question is, and a good one, and an unkind one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vqg_models.parts import setting
from vqg_models.runtime import Runtime
from vqg_models.judges.judge import Judge, Weigh
from vqg_models.shipped import CRITIC, digest_of


@dataclass(frozen=True)
class Critic(Judge):
    """It reads the vision-language model's hidden states for each question."""

    least_confidence: float = setting(0.5, "A question that is less likely to be true and sound is dropped.", ge=0, le=1)
    most_unkind: float = setting(0.3, "A question that is more likely to be unkind is dropped.", ge=0, le=1)
    least_worth: float = setting(0.2, "`worthiest` drops a question that is less likely to be a good one.", ge=0, le=1)
    weights: str = ""  # Another critic's file, in place of the one that ships.

    @property
    def file(self) -> Path:
        return Path(self.weights) if self.weights else CRITIC

    def identity(self, prefix: str) -> dict[str, Any]:
        return super().identity(prefix) | {f"{prefix}.weights": digest_of(self.file)}

    def load(self, folder: Path, runtime: Runtime) -> Weigh:
        from vqg_models.judges.criticism import Criticism

        return Criticism(self.file, folder, runtime, self.least_confidence, self.most_unkind, self.least_worth).weigh
