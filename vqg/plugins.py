"""All that a plug-in needs to add a generator, a judge or a metric. docs/architecture.md has an example."""

from vqg_models.candidates import Candidates
from vqg_models.generators.generator import Generator, Needs
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.training import Example, Fitted, Training
from vqg_models.judges.judge import Judge
from vqg_models.metrics.evaluation import Evaluation
from vqg_models.metrics.metric import Metric
from vqg_models.parts import setting
from vqg_models.photograph import Photograph
from vqg_models.question import Question
from vqg_models.request import Request
from vqg_models.runtime import Runtime

__all__ = [
    "Candidates",
    "Evaluation",
    "Example",
    "Fitted",
    "Generator",
    "Judge",
    "Metric",
    "Needs",
    "Photograph",
    "Proposer",
    "Question",
    "Request",
    "Runtime",
    "Training",
    "setting",
]
