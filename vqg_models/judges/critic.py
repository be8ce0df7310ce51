"""The critic: a judge that has learned from labels what a true question is, and a good one, and an unkind one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg_models.candidates import Candidates
from vqg_models.judges.judge import Judge, Weigh
from vqg_models.parts import setting
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import Worthiest
from vqg_models.shipped import CRITIC, digest_of

if TYPE_CHECKING:
    from vqg_models.judges.heads import Chances


@dataclass(frozen=True)
class Critic(Judge):
    """It reads the vision-language model's hidden states for each question."""

    least_sound: float = setting(0.8, "A question less likely to be both true and sensible is dropped.", ge=0, le=1)
    near_best: float = setting(1.0, "But not one with this share of the soundest question's chance.", ge=0, le=1)
    most_unkind: float = setting(0.05, "A question that is more likely to be unkind is dropped.", ge=0, le=1)
    most_read: int = 64  # Of a photograph's candidates, the heaviest. Each costs a pass through the language model.

    def identity(self, prefix: str) -> dict[str, Any]:
        return super().identity(prefix) | {f"{prefix}.weights": digest_of(CRITIC)}

    def load(self, folder: Path, runtime: Runtime) -> Weigh:
        from vqg_models.judges.criticism import Criticism

        criticism = Criticism(CRITIC, folder, runtime)

        def weigh(photographs: Sequence[Photograph], drawn: Sequence[Candidates], request: Request) -> list[Candidates]:
            read = [own.heaviest(max(self.most_read, 2 * request.sampler.count)) for own in drawn]
            asked = [(photograph, own.texts) for photograph, own in zip(photographs, read, strict=True) if own]
            chances = iter(criticism.chances(asked, request))
            return [self.judged(own, next(chances), request) if own else own for own in read]

        return weigh

    def judged(self, candidates: Candidates, chances: "Chances", request: Request) -> Candidates:
        sound = (1 - chances.false - chances.nonsense) * (chances.unkind <= self.most_unkind)
        is_kept = sound >= min(self.least_sound, self.near_best * sound.max())
        merits = sound * chances.good if isinstance(request.sampler, Worthiest) else sound
        return candidates.judged((1 - chances.false).tolist(), (merits * is_kept).tolist())
