"""The premise check: does the photograph show the things that a question names?"""

from dataclasses import dataclass
from pathlib import Path

from vqg_models.runtime import Runtime
from vqg_models.selection.judge import Judge, Weigh


@dataclass(frozen=True)
class PremiseCheck(Judge):
    """CLIP compares the photograph with "a photo of a NOUN", as a z-score among some thousands of nouns."""

    strength: float = 1.0  # The power of a question's support in its confidence. Lower for a generator that sees well.
    least_confidence: float = 0.1  # A question below this is dropped.
    likely_z: float = 1.5  # A thing with this score has even odds of being there.
    steepness: float = 1.5
    unchecked: float = 0.7  # The support of a question that names only people, which CLIP cannot tell, or nothing.
    # An animal is commonly taken for another, so its odds are even only this far below the best-fitting one's score.
    animal_margin: float = 0.5
    trust: float = 1.0  # What the generator adds to that score by naming no other animal.
    hedge: float = 0.3  # The share of an unsure animal's weight that goes to the same question about "this animal".
    clear_lead: float = 1.0  # An animal that leads all others by this is named in such a question.

    def load(self, model: Path, runtime: Runtime) -> Weigh:
        from vqg_models.selection.premise_checker import PremiseChecker

        return PremiseChecker(self, model, runtime).weigh
