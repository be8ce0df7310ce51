"""All that a plug-in needs to add a generator or a metric. docs/architecture.md has an example."""

from vqg_models.candidates import Candidates
from vqg_models.generators.generator import Generator, Needs, Proposer, Request
from vqg_models.generators.training import Example, Fitted, Training
from vqg_models.metrics.evaluation import Evaluation
from vqg_models.metrics.metric import Metric
from vqg_models.parts import setting
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime

__all__ = [
    "Candidates",
    "Evaluation",
    "Example",
    "Fitted",
    "Generator",
    "Metric",
    "Needs",
    "Photograph",
    "Proposer",
    "Request",
    "Runtime",
    "Training",
    "setting",
]
