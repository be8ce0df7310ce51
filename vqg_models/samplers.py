"""Samplers by name. Each says how candidates are drawn, and which selector then picks among them."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.parts import Part
from vqg_models.selection.selectors import ByMerit, DiverseSet, Exploration, InOrder, Selector

if TYPE_CHECKING:
    import numpy as np

MAX_SAMPLES = 10_000
MAX_BEAMS = 200
LEAST_VALUE = 0.01

_VALUE, _WHOLE, _COUNT = r"(?P<value>\d{1,6}(?:\.\d+)?)", r"(?P<value>\d{1,6})", r"(?P<count>\d{1,12})"


class Search(Protocol):
    """The ways in which a word-level model can write for some photographs."""

    def greedy(self) -> list[Candidates]: ...
    def from_latents(self, sampler: "Latent") -> list[Candidates]: ...
    def beam(self, width: int, keep: int, groups: int = 1, penalty: float = 0.0) -> list[Candidates]: ...
    def sample(self, count: int, **rule: Any) -> list[Candidates]: ...
    def pool(self, count: int) -> list[Candidates]: ...


@dataclass(frozen=True)
class Sampler(Part, ABC):
    name: str
    value: float = 1.0  # A scale, temperature, k, p, beam width or diversity penalty.
    count: int = 1  # Questions a photograph.

    example: ClassVar[str]
    pattern: ClassVar[str]
    meaning: ClassVar[str]  # One line, for a reader who is new to the field.
    most: ClassVar[int] = MAX_SAMPLES
    nests: ClassVar[bool] = False  # Whether a smaller count gives the first questions of a larger one.

    @abstractmethod
    def draw(self, search: Search) -> list[Candidates]: ...

    @property
    def width(self) -> int:
        """How many sentences are written side by side for one photograph."""
        return self.count

    def check(self) -> None:
        if not 1 <= self.width <= self.most:
            raise VqgError(f"Sampler {self.name}: its count must be from 1 to {self.most:,}.")

    def starts(self, other: "Sampler") -> bool:
        """Whether this sampler's questions are the first of a longer one's."""
        return self.nests and self.count < other.count and replace(self, name=other.name, count=other.count) == other


class Latent(Sampler):
    """The VAE's schemes: greedy decoding from many values of z."""

    nests = True

    @abstractmethod
    def z(self, random: "np.random.Generator", size: int) -> "np.ndarray":
        """[count, size]"""

    def draw(self, search: Search) -> list[Candidates]:
        return search.from_latents(self)


class Normal(Latent):
    example, pattern = "N1-100", rf"N{_VALUE}-{_COUNT}"
    meaning = "N1-100 writes 100 questions, each from a random code z that is normal with deviation 1."

    def z(self, random: "np.random.Generator", size: int) -> "np.ndarray":
        return random.standard_normal((self.count, size)) * self.value


class Uniform(Latent):
    example, pattern = "U10-500", rf"U{_VALUE}-{_COUNT}"
    meaning = "U10-500 writes 500 questions, each from a random code z between -10 and 10. Wider is more varied."

    def z(self, random: "np.random.Generator", size: int) -> "np.ndarray":
        return random.uniform(-1, 1, (self.count, size)) * self.value


class WordByWord(Sampler):
    """Those that need a network's scores for the next word."""


class Greedy(WordByWord):
    example, pattern = "greedy", r"greedy|max"
    meaning = "One question, written by taking the likeliest word at each step."

    def draw(self, search: Search) -> list[Candidates]:
        return search.greedy()


class Beam(WordByWord):
    example, pattern, most = "beam-8", rf"beam-{_WHOLE}", MAX_BEAMS
    meaning = "One question: the likeliest found while keeping this many drafts at each step."

    @property
    def width(self) -> int:
        return int(self.value)

    def draw(self, search: Search) -> list[Candidates]:
        return search.beam(self.width, keep=1)


class Beams(WordByWord):
    example, pattern, most = "beams-5", rf"beams-{_COUNT}", MAX_BEAMS
    meaning = "This many questions: the likeliest that a search finds. They are often much alike."

    def draw(self, search: Search) -> list[Candidates]:
        return search.beam(self.count, keep=self.count)


class DiverseBeam(WordByWord):
    example, pattern, most = "diverse-beam-5", rf"diverse-beam-{_COUNT}(?:-{_VALUE})?", MAX_BEAMS
    meaning = "This many questions, from searches that are each steered away from the others' words."

    def draw(self, search: Search) -> list[Candidates]:
        return search.beam(self.count, keep=self.count, groups=self.count, penalty=self.value)


class AtRandom(WordByWord):
    nests = True
    highest_value: ClassVar[float] = float("inf")

    def check(self) -> None:
        super().check()
        if not LEAST_VALUE <= self.value <= self.highest_value:
            raise VqgError(f"Sampler {self.name}: {self.value:g} is out of range. Try {self.example}.")


class Temperature(AtRandom):
    example, pattern = "temperature-0.7-5", rf"sample|temperature-{_VALUE}(?:-{_COUNT})?"
    meaning = "Each word is drawn at random by its probability. A temperature under 1 favours the likely ones."

    def draw(self, search: Search) -> list[Candidates]:
        return search.sample(self.count, temperature=self.value)


class TopK(AtRandom):
    example, pattern = "top-k-10-5", rf"top-k-{_WHOLE}(?:-{_COUNT})?"
    meaning = "Each word is drawn at random from the k likeliest."

    def draw(self, search: Search) -> list[Candidates]:
        return search.sample(self.count, top_k=int(self.value))


class Nucleus(AtRandom):
    example, pattern, highest_value = "nucleus-0.9-5", rf"nucleus-{_VALUE}(?:-{_COUNT})?", 1.0
    meaning = "Each word is drawn at random from the likeliest, which together hold this share of the probability."

    def draw(self, search: Search) -> list[Candidates]:
        return search.sample(self.count, top_p=self.value)


class Choosing(Sampler):
    """Those that pick from weighted candidates, which any generator can give. The others keep what was drawn."""

    selector: ClassVar[Selector]

    def draw(self, search: Search) -> list[Candidates]:
        return search.pool(self.breadth)

    @property
    def breadth(self) -> int:
        """How many questions the first pool of candidates must be large enough for."""
        return self.count


class Diverse(Choosing):
    example, pattern, most = "consensus, diverse-5", rf"consensus|diverse-{_COUNT}", MAX_BEAMS
    meaning = "Consensus is the candidate question that agrees most with the rest. A diverse set adds unlike ones."
    selector = DiverseSet()

    @property
    def breadth(self) -> int:
        return 1  # So that every set starts with the consensus. A pool that runs out is widened.

    def starts(self, other: Sampler) -> bool:
        return isinstance(other, Diverse) and self.count == 1 < other.count


class Worthiest(Choosing):
    example, pattern, most = "worthiest-5", rf"worthiest-{_COUNT}", MAX_BEAMS
    meaning = "The questions that the judge thinks most worth asking, with no two that ask the same."
    selector = ByMerit()


class First(Choosing):
    example, pattern, most = "first-5", rf"first-{_COUNT}", MAX_BEAMS
    meaning = "The model's own first choices, in its order, with no two that ask the same."
    selector = InOrder()
    least_breadth: ClassVar[int] = 5  # So that a smaller set is the start of the usual one.

    @property
    def breadth(self) -> int:
        return max(self.count, self.least_breadth)

    def starts(self, other: Sampler) -> bool:
        return isinstance(other, First) and self.count < other.count <= self.least_breadth


class Explore(Choosing):
    example, pattern = "explore-500", rf"explore-{_COUNT}"
    meaning = "A wide range of different questions, best first, up to this count."
    selector = Exploration()


SAMPLERS: tuple[type[Sampler], ...] = (
    *(Normal, Uniform, Greedy, Beam, Beams, DiverseBeam),
    *(Temperature, TopK, Nucleus, Diverse, Worthiest, First, Explore),
)


def parse_sampler(name: str) -> Sampler:
    for kind in SAMPLERS:
        if match := re.fullmatch(kind.pattern, name):
            given = match.groupdict()
            sampler = kind(name, float(given.get("value") or 1), int(given.get("count") or 1))
            sampler.check()
            return sampler
    examples = ", ".join(kind.example for kind in SAMPLERS)
    raise VqgError(f"Unknown sampler '{name}'. They are written like: {examples}.")
