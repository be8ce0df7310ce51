"""The shares of a photograph's questions that a chat model labelled good and false."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from vqg_models.chat.labels import Label
from vqg_models.metrics.evaluation import Evaluation
from vqg_models.metrics.metric import Metric


class Share(Metric):
    """Silence counts as one false question, or a system would gain by asking nothing where it is unsure."""

    label: ClassVar[Label]
    needs = ("labels",)

    def statistics(self, evaluation: Evaluation) -> np.ndarray:
        assert evaluation.labels is not None
        return self.of_labels(evaluation.labels)

    def of_labels(self, labels: Sequence[Sequence[Label] | None]) -> np.ndarray:
        statistics = np.full((len(labels), 2), np.nan)
        for row, own in enumerate(labels):
            if own is not None:
                counted = own or [Label.FALSE]
                statistics[row] = counted.count(self.label) / len(counted), 1
        return statistics


class Good(Share):
    label, heading = Label.GOOD, "Good %"
    meaning = "Model-labelled: questions that fit the photograph, repeat no other, and that a person might want to ask."


class FalsePremise(Share):
    label, heading = Label.FALSE, "False %"
    meaning = "Model-labelled: questions that take for granted what the photograph does not show. Lower is better."
