"""int8 graphs for ONNX Runtime.

Weights keep to 7 bits. x86 without VNNI adds pairs of products in 16 bits, which full bytes overflow, and a model's
features must be right on whichever machine it is copied to.
"""

import json
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from vqg_models.vision.backbones import Backbone


def methods_for(backbone: Backbone) -> tuple[str, ...]:
    """The ways to make int8 that suit a backbone, fastest first.

    Convolutions take fixed activation ranges well. Transformers have outlier channels that do not.
    """
    linear = sum(isinstance(module, torch.nn.Linear) for module in backbone.modules())
    convolutions = sum(isinstance(module, torch.nn.Conv2d) for module in backbone.modules())
    return ("static",) if convolutions > linear else ("dynamic", "blockwise")


class _Pictures(quantization.CalibrationDataReader):
    def __init__(self, pixels: Sequence[np.ndarray]) -> None:
        self.remaining = iter(pixels)

    def get_next(self) -> dict[str, np.ndarray] | None:
        pixels = next(self.remaining, None)
        return None if pixels is None else {"pixels": pixels[None]}


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantizers give advice on the root logger, and configure it."""
    handlers = logging.root.handlers[:]
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
        logging.root.handlers = handlers


def write_int8_graph(
    backbone: Backbone, size: int, method: str, target: Path, scales: dict[str, Any] | Sequence[np.ndarray] | None
) -> dict[str, Any] | None:
    """Write a graph for single photographs. The static method takes stored scales, or pixels to measure them on."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, _quietly():
        plain, int8, ranges = (Path(scratch, name) for name in ("fp32.onnx", "int8.onnx", "ranges.json"))
        example = torch.zeros(1, size, size, 3, dtype=torch.uint8)
        torch.onnx.export(
            backbone, (example,), plain, input_names=["pixels"], output_names=["vector", "grid"], dynamo=False
        )
        if method == "static":
            if isinstance(scales, dict):
                ranges.write_text(json.dumps(scales))
            quantization.quantize_static(
                plain,
                int8,
                None if isinstance(scales, dict) else _Pictures(scales or []),
                quant_format=quantization.QuantFormat.QOperator,
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                calibration_cache_path=ranges,
            )
        elif method == "dynamic":
            # The second layer of each MLP reads the largest outliers, and errors in the first block grow most.
            fragile = [node.name for node in onnx.load(plain).graph.node if re.search(r"/(fc2|blocks.0)/", node.name)]
            quantization.quantize_dynamic(
                plain, int8, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_exclude=fragile
            )
        else:
            from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

            blocks = MatMulNBitsQuantizer(onnx.load(plain), bits=8, block_size=128, is_symmetric=True, accuracy_level=4)
            blocks.process()
            blocks.model.save_model_to_file(str(int8))
        int8.replace(target)
        return json.loads(ranges.read_bytes()) if ranges.exists() else None
