"""A chat model as a judge. It gives labels and no probabilities, so a question's confidence stays empty."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vqg_models.candidates import Candidates
from vqg_models.chat import labels
from vqg_models.chat.chat import BadReply
from vqg_models.chat.labels import Label
from vqg_models.chat.part import ChatPart
from vqg_models.judges.judge import Judge, Proposed, Weigh, WeighStream
from vqg_models.parts import setting
from vqg_models.question import LITERAL
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.selection.selectors import without_repeats
from vqg_models.streams import for_some


@dataclass(frozen=True)
class ChatJudge(ChatPart, Judge):
    """It drops the questions that it labels false, nonsense or a repeat, and puts the dull ones last."""

    dull_merit: float = setting(0.4, "What a dull question's weight is multiplied by. 0 drops it.", ge=0, le=1)
    most_read: int = setting(16, "It reads this many candidates, or twice as many as are asked for.", ge=1, le=200)
    singly: bool = setting(False, "For a model too small to label a list: two requests a question, for a yes or a no.")

    def identity(self, prefix: str) -> dict[str, Any]:
        return super().identity(prefix) | {f"{prefix}.labels": labels.VERSION}

    def requests(self, count: int) -> int:
        """The most for a photograph, when so many questions are asked for."""
        return labels.REQUESTS_SINGLY * self._most(count) if self.singly else 1

    def _most(self, count: int) -> int:
        return max(self.most_read, 2 * count)

    def load(self, folder: Path, runtime: Runtime) -> Weigh:
        stream = self.load_stream(folder, runtime)
        return lambda photographs, own, request: list(stream(zip(photographs, own, strict=True), request, len(own)))

    def load_stream(self, folder: Path, runtime: Runtime) -> WeighStream:
        chat = self.open(runtime)

        def labelled(some: Iterable[Proposed]) -> Iterator[list[Label] | BadReply]:
            return labels.labelled(chat, ((photograph, own.texts) for photograph, own in some), singly=self.singly)

        def stream(proposed: Iterable[Proposed], request: Request, batch: int) -> Iterator[Candidates]:
            read = ((photograph, self._to_read(own, request)) for photograph, own in proposed)
            for (_, own), reply in for_some(labelled, read, _has_candidates):
                if isinstance(reply, BadReply):  # Unchecked questions must not pass for checked ones.
                    yield Candidates([], [], failure=f"the judge {self.base} failed: {reply}")
                else:
                    yield own if reply is None else self._judged(own, reply, request)

        return stream

    def _to_read(self, candidates: Candidates, request: Request) -> Candidates:
        """The heaviest first, so that of two that ask the same it is the lighter that counts as the repeat."""
        if not candidates:
            return candidates
        distinct = candidates.heaviest(len(candidates))
        weights = dict(zip(distinct.questions, distinct.weights, strict=True))
        ranked = sorted((one for one in weights if one.is_finished), key=weights.__getitem__, reverse=True)
        kept = without_repeats(ranked, [], self._most(request.sampler.count))
        return Candidates.of({question: weights[question] for question in kept})

    def _judged(self, candidates: Candidates, given: list[Label], request: Request) -> Candidates:
        dull = 1.0 if request.style == LITERAL else self.dull_merit  # A glance is meant to answer a literal question.
        merits = {Label.GOOD: 1.0, Label.DULL: dull}
        return candidates.judged([None] * len(given), [merits.get(label, 0.0) for label in given])


def _has_candidates(proposed: Proposed) -> bool:
    return bool(proposed[1])
