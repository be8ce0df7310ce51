"""What passes from a generator to a judge and a selector: questions, and their weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vqg_models.question import Question, texts_of


@dataclass(frozen=True)
class Candidates:
    """One photograph's questions, in the order drawn. A weight is a guess at how often people would ask that."""

    questions: list[Question]
    weights: list[float]
    merits: list[float] | None = None  # From 0 to 1: how much a judge favours each.
    failure: str | None = None  # Why there are none, if a reply failed. Asking again may help.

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
        merits = self.merits and [self.merits[row] for row in rows]
        return Candidates([self.questions[row] for row in rows], [self.weights[row] for row in rows], merits)

    def heaviest(self, count: int) -> "Candidates":
        """So many distinct ones, each with the weight of all its copies."""
        totals: dict[Question, float] = {}
        for question, weight in zip(self.questions, self.weights, strict=True):
            totals[question] = totals.get(question, 0.0) + weight
        kept = set(sorted(totals, key=totals.__getitem__, reverse=True)[:count])
        return Candidates.of({question: weight for question, weight in totals.items() if question in kept})

    def weighing(self, total: float) -> "Candidates":
        """The same, with weights that add up to `total`."""
        present = sum(self.weights) or 1.0
        return Candidates(self.questions, [weight * total / present for weight in self.weights])

    def judged(self, confidences: Iterable[float | None], merits: Iterable[float] | None = None) -> "Candidates":
        """Each with its chance of being true, or None where that was not checked.

        A merit multiplies a weight, and one of 0 drops the question. By default it is the confidence.
        """
        confidences = list(confidences)
        merits = [1.0 if one is None else one for one in confidences] if merits is None else list(merits)
        pairs = zip(self.questions, confidences, strict=True)
        questions = [Question(text, style, answer, confidence) for (text, style, answer, _), confidence in pairs]
        weights = [weight * merit for weight, merit in zip(self.weights, merits, strict=True)]
        return Candidates(questions, weights, merits).take(row for row, merit in enumerate(merits) if merit > 0)
