"""What passes from a generator to a judge and a selector: questions, and their weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vqg_models.question import Question, texts_of


@dataclass(frozen=True)
class Candidates:
    """One photograph's questions, in the order drawn. A weight is a guess at how often people would ask that."""

    questions: list[Question]
    weights: list[float]

    @staticmethod
    def of(weighted: Mapping[str, float] | Mapping[Question, float]) -> "Candidates":
        questions = [Question(one) if isinstance(one, str) else one for one in weighted]
        return Candidates(questions, list(weighted.values()))

    @property
    def texts(self) -> list[str]:
        return texts_of(self.questions)

    def __len__(self) -> int:
        return len(self.questions)

    def __add__(self, other: "Candidates") -> "Candidates":
        return Candidates(self.questions + other.questions, self.weights + other.weights)

    def take(self, rows: Iterable[int]) -> "Candidates":
        rows = list(rows)
        return Candidates([self.questions[row] for row in rows], [self.weights[row] for row in rows])

    def weighing(self, total: float) -> "Candidates":
        """The same, with weights that add up to `total`."""
        present = sum(self.weights) or 1.0
        return Candidates(self.questions, [weight * total / present for weight in self.weights])

    def judged(self, confidences: Iterable[float]) -> "Candidates":
        """Each with its confidence, which also multiplies its weight. One with a confidence of 0 is dropped."""
        questions, weights = [], []
        for (text, style, answer, _), weight, confidence in zip(self.questions, self.weights, confidences, strict=True):
            if confidence > 0:
                questions.append(Question(text, style, answer, float(confidence)))
                weights.append(weight * confidence)
        return Candidates(questions, weights)
