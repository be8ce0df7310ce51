"""Which of a system's questions a chat model labels, and how. Every system is treated alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vqg_models.chat.chat import BadReply, Chat
from vqg_models.chat.labels import REQUESTS_SINGLY, Label, labelled
from vqg_models.metrics.evaluation import as_sentence
from vqg_models.photograph import Photograph


@dataclass(frozen=True)
class Labeller:
    judge: str  # The chat model's name.
    photographs: int  # The most of a split.
    questions: int  # The most of a photograph.
    singly: bool = False

    @property
    def requests(self) -> int:
        """The most for one photograph."""
        return REQUESTS_SINGLY * self.questions if self.singly else 1

    def sample(self, photographs: Sequence[Photograph]) -> list[int]:
        """The places of those to label. Their content decides, so that all systems have the same."""
        return sorted(range(len(photographs)), key=lambda place: photographs[place].digest)[: self.photographs]

    def shown(self, texts: Sequence[str]) -> list[str]:
        return [text for text in texts[: self.questions] if as_sentence(text)]

    def labels(
        self, chat: Chat, photographs: Sequence[Photograph], asked: Sequence[Sequence[str]]
    ) -> Iterator[list[Label] | BadReply]:
        """For each photograph, those of its `shown` questions. Silence costs no request."""
        shown = [self.shown(texts) for texts in asked]
        pairs = zip(photographs, shown, strict=True)
        replies = labelled(chat, ((one, _distinct(texts)) for one, texts in pairs if texts), singly=self.singly)
        for texts in shown:
            reply = next(replies) if texts else []
            yield reply if isinstance(reply, BadReply) else _with_copies(texts, reply)


def _distinct(texts: Sequence[str]) -> list[str]:
    firsts: dict[str, str] = {}
    for text in texts:
        firsts.setdefault(as_sentence(text), text)
    return list(firsts.values())


def _with_copies(texts: Sequence[str], of_distinct: Sequence[Label]) -> list[Label]:
    """A copy, word for word, is as false or as senseless as its original, and otherwise a repeat."""
    given, labels = iter(of_distinct), []
    originals: dict[str, Label] = {}
    for sentence in map(as_sentence, texts):
        if sentence not in originals:
            originals[sentence] = next(given)
            labels.append(originals[sentence])
        elif originals[sentence] in (Label.FALSE, Label.NONSENSE):
            labels.append(originals[sentence])
        else:
            labels.append(Label.REPEAT)
    return labels
