"""The critic's learned part: a linear map of a question's hidden states, and their file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save
from scipy.special import expit, softmax


class Chances(NamedTuple):
    """Each has a value for each question."""

    false: np.ndarray
    nonsense: np.ndarray
    good: np.ndarray
    unkind: np.ndarray


@dataclass(frozen=True)
class Heads:
    base: str  # The vision-language model.
    layer: int  # It reads the states after so many of the language model's layers.
    weight: np.ndarray  # [5, features]: false, nonsense, dull and good, of which a question is one, and then unkind.
    bias: np.ndarray

    def chances(self, states: np.ndarray) -> Chances:
        # Not BLAS, whose sums depend on the rows beside them.
        logits = np.einsum("qf,cf->cq", states, self.weight) + self.bias[:, None]
        false, nonsense, _, good = softmax(logits[:-1], 0)
        return Chances(false, nonsense, good, expit(logits[-1]))

    def save(self, file: Path) -> None:
        tensors = {"weight": self.weight.astype(np.float32), "bias": self.bias.astype(np.float32)}
        file.write_bytes(save(tensors, {"reads": json.dumps([self.base, self.layer])}))

    @staticmethod
    def load(file: Path) -> "Heads":
        with safe_open(file, "np") as stored:
            base, layer = json.loads(stored.metadata()["reads"])
            return Heads(base, layer, stored.get_tensor("weight"), stored.get_tensor("bias"))
