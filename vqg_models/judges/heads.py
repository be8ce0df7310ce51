"""The critic's learned part: logistic regressions on a question's hidden states, and their file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save
from scipy.special import expit


class Chances(NamedTuple):
    """Each has a value for each question."""

    false: np.ndarray
    nonsense: np.ndarray
    good: np.ndarray
    unkind: np.ndarray


@dataclass(frozen=True)
class Heads:
    base: str  # The vision-language model.
    layers: tuple[int, ...]  # Those whose states it reads.
    weight: np.ndarray  # [chances, features]
    bias: np.ndarray

    def chances(self, states: np.ndarray) -> Chances:
        # Not BLAS, whose sums depend on the rows beside them.
        return Chances(*expit(np.einsum("qf,cf->cq", states, self.weight) + self.bias[:, None]))

    def save(self, file: Path) -> None:
        tensors = {"weight": self.weight.astype(np.float32), "bias": self.bias.astype(np.float32)}
        file.write_bytes(save(tensors, {"reads": json.dumps([self.base, self.layers])}))

    @staticmethod
    def load(file: Path) -> "Heads":
        with safe_open(file, "np") as stored:
            base, layers = json.loads(stored.metadata()["reads"])
            return Heads(base, tuple(layers), stored.get_tensor("weight"), stored.get_tensor("bias"))
