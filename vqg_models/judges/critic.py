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

    least_confidence: float = setting(0.5, "A question less likely to be true and sound is dropped.", ge=0, le=1)
    most_unkind: float = setting(0.3, "A question that is more likely to be unkind is dropped.", ge=0, le=1)
    least_worth: float = setting(0.2, "`worthiest` drops a question that is less likely to be good.", ge=0, le=1)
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
        true = 1 - chances.false
        merits = true * (1 - chances.nonsense)
        is_kept = (merits >= self.least_confidence) & (chances.unkind <= self.most_unkind)
        if isinstance(request.sampler, Worthiest):
            merits = chances.good
            is_kept &= merits >= self.least_worth
        return candidates.judged(true.tolist(), (merits * is_kept).tolist())
