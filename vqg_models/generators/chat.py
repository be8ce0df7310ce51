"""A chat model as a generator. It is asked in plain words for a list, which is all that every server can give."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from vqg_models.candidates import Candidates
from vqg_models.chat.chat import BadReply, Chat, Prompt
from vqg_models.chat.local_files import all_files
from vqg_models.chat.part import ChatPart
from vqg_models.generators.generator import Generator
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.question_lists import read_questions
from vqg_models.parts import setting
from vqg_models.photograph import Photograph
from vqg_models.question import LITERAL, NATURAL, Question
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import First, Sampler, parse_sampler
from vqg_models.selection.selectors import without_repeats
from vqg_models.streams import for_some
from vqg_models.text import render, stutters

CHAT = "chat"
SPARE, MOST_AT_ONCE = 3, 30  # Questions in one reply. Some will be repeats, or be turned down.
TOKENS_A_QUESTION, SPARE_TOKENS = 48, 64
SEEDS_A_ROUND = 10  # A bad reply is asked for again with the next seed.
MANNERS = {
    NATURAL: "Each is one that a curious person would ask whoever took it, and that looking at it does not answer.",
    LITERAL: "Each has a short answer that can be seen in it.",
}


@dataclass(frozen=True)
class ChatGenerator(ChatPart, Generator):
    instruction: str = setting("", "For `chat`: whom the questions are for, or how to ask.")
    temperature: float = setting(0.7, "For `chat`: higher is more varied.", ge=0, le=2)
    rounds: int = setting(3, "`chat` asks up to this many times about a photograph whose set is short.", ge=1, le=20)

    def load(self, folder: Path, runtime: Runtime) -> Proposer:
        return ChatProposer(self, self.open(runtime))

    def base_files(self) -> list[Path]:
        return all_files(self.base) if not self.served and Path(self.base).is_absolute() else []

    @property
    def samplers(self) -> tuple[str, ...]:
        return ("first-1", "first-5")

    @property
    def reads_captions(self) -> bool:
        return True

    @property
    def takes_instructions(self) -> bool:
        return True

    @property
    def is_slow(self) -> bool:
        return True

    def sampler_for(self, count: int, style: str) -> Sampler:
        return parse_sampler(f"first-{count}")


@dataclass
class Gathered:
    """What has been written for one photograph so far."""

    photograph: Photograph
    texts: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)  # Those of the texts that can be used.
    failure: str | None = None
    wants_more: bool = True

    def add(self, reply: list[str] | BadReply, request: Request) -> None:
        if isinstance(reply, BadReply):  # After a good reply, it only leaves the set short.
            self.failure, self.wants_more = None if self.questions else str(reply), False
            return
        new = [text for text in reply if text not in self.texts]
        self.texts += new
        allowed = [one for one in map(Question, new) if not stutters(one.tokens) and request.allows(one)]
        self.questions += without_repeats(allowed, self.questions)
        self.wants_more = bool(new) and len(self.questions) < request.sampler.count

    def candidates(self) -> Candidates:
        """The weights fall by less than half, so that they give the order and a judge's merits can overrule it."""
        count = len(self.questions)
        return Candidates(self.questions, [1 - rank / (2 * count) for rank in range(count)], failure=self.failure)


class ChatProposer(Proposer):
    def __init__(self, settings: ChatGenerator, chat: Chat) -> None:
        self.settings, self.chat = settings, chat

    def propose(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]:
        return list(self.stream(photographs, request, len(photographs)))

    def stream(self, photographs: Iterable[Photograph], request: Request, batch: int) -> Iterator[Candidates]:
        _warm_up(request)
        gathered: Iterator[Gathered] = map(Gathered, photographs)
        for number in range(self.settings.rounds):
            gathered = self._round(gathered, request, number)
        return (one.candidates() for one in gathered)

    def _round(self, gathered: Iterator[Gathered], request: Request, number: int) -> Iterator[Gathered]:
        """The same words with another seed, since a small model that is shown its questions copies them."""
        prompt = partial(self._prompt, request, (request.seed * self.settings.rounds + number) * SEEDS_A_ROUND % 2**31)
        for one, reply in for_some(lambda some: self.chat.replies(map(prompt, some)), gathered, _wants_more):
            if reply is not None:
                one.add(reply, request)
            yield one

    def _prompt(self, request: Request, seed: int, gathered: Gathered) -> Prompt[list[str]]:
        photograph, settings = gathered.photograph, self.settings
        count = min(max(request.sampler.count, First.least_breadth) + SPARE, MOST_AT_ONCE)
        text = _wording(count, request, photograph.caption, request.instruction or settings.instruction)
        most_tokens = SPARE_TOKENS + TOKENS_A_QUESTION * count
        return Prompt(photograph, text, read_questions, most_tokens, settings.temperature, seed)


def _warm_up(request: Request) -> None:
    """Checking a reply loads a tokenizer, word lists and for a topic an encoder. A server should not wait for that."""
    questions = [Question("What's the dog's name?"), Question("Who owns it?")]
    for question in without_repeats(questions, []):
        request.allows(question)


def _wants_more(gathered: Gathered) -> bool:
    return gathered.wants_more


def _wording(count: int, request: Request, caption: str | None, instruction: str) -> str:
    lines = [f"The picture's caption: {' '.join(caption.split())}"] if caption else []
    lines += [
        f"Write {count} different short questions about this picture.",
        MANNERS[request.style],
        "Be specific to this picture, and take nothing for granted that it does not show.",
    ]
    if request.about:
        lines.append(f"Every question must be about {request.about}.")
    if request.prefix:
        lines.append(f'Every question must start with "{render(request.prefix, ended=False)}".')
    if instruction:
        lines.append(f"Follow this instruction too: {instruction}")
    lines.append("Reply with a numbered list of the questions, best first, each ending in a question mark. No answers.")
    return "\n".join(lines)
