"""Chooses the fastest precision that stays faithful to fp32 on the user's own pictures."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from vqg_models.vision.backbones import load_backbone
from vqg_models.vision.encoder import open_graph
from vqg_models.vision.quantize import methods_for, write_int8_graph
from vqg_models.vision.spec import EncoderSpec, Quantisation

MEAN_COSINE, WORST_COSINE = 0.995, 0.98
PICTURES = 48  # Two thirds set the scales, and the rest check them.


class Fidelity(NamedTuple):
    """Cosines to fp32."""

    mean: float
    worst: float

    def is_enough(self, allowance: float = 0.7) -> bool:
        """A few pictures may use only part of the error allowed, since the worst of thousands will be worse."""
        return 1 - self.mean <= allowance * (1 - MEAN_COSINE) and 1 - self.worst <= allowance * (1 - WORST_COSINE)

    def __str__(self) -> str:
        return f"cosine to fp32 {self.mean:.4f}, {self.worst:.4f} at worst"


def fidelity(vectors: np.ndarray, exact: np.ndarray) -> Fidelity:
    cosines = torch.cosine_similarity(torch.tensor(vectors).float(), torch.tensor(exact).float())
    return Fidelity(cosines.mean().item(), cosines.min().item())


def calibrate(
    spec: EncoderSpec, folder: Path, pixels: Sequence[np.ndarray], graphs: Path, device: torch.device
) -> tuple[EncoderSpec, str]:
    """The tuned form of an fp32 spec, and the evidence for it. An int8 graph is left in `graphs`."""
    backbone = load_backbone(spec, folder)
    check, measure = pixels[::3], [picture for place, picture in enumerate(pixels) if place % 3]
    with torch.inference_mode():
        exact = np.concatenate([backbone(torch.tensor(picture[None]))[0].numpy() for picture in check])
    if device.type == "cuda":
        with torch.inference_mode():
            vectors, _ = backbone.to(device).half()(torch.tensor(np.stack(check), device=device))
        measured = fidelity(vectors.cpu().numpy(), exact)
        return (replace(spec, precision="fp16") if measured.is_enough() else spec), str(measured)
    trial = graphs / f".trial-{uuid.uuid4().hex}"
    reason = ""
    for method in methods_for(backbone):
        try:
            tuned = replace(spec, precision="int8", method=method, quantisation=Quantisation())
            tuned = replace(tuned, scales=write_int8_graph(backbone, tuned, trial, measure))
            session = open_graph(trial)
        except OSError:
            raise
        except Exception as error:  # Some backbones use operations that ONNX lacks.
            reason = f"it has no int8 graph ({' '.join(str(error).split())[:120]})"
            continue
        measured = fidelity(np.concatenate([session.run(None, {"pixels": one[None]})[0] for one in check]), exact)
        if measured.is_enough():
            trial.replace(graphs / f"{tuned.id}.onnx")
            return tuned, str(measured)
        reason = f"int8 missed the fidelity check: {measured}"
    trial.unlink(missing_ok=True)
    return spec, reason
