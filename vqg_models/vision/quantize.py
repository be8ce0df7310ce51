"""int8 graphs for ONNX Runtime, which must be right on whichever machine a model is copied to."""

import json
import logging
import re
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from vqg_models.vision.backbones import Backbone
from vqg_models.vision.onnx_runtime import import_quietly
from vqg_models.vision.spec import EncoderSpec

quantization: Any = import_quietly("onnxruntime.quantization")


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
    """The exporter and the quantizers give advice on the root logger, and configure it if it has no handler."""
    this_thread, handler = threading.get_ident(), logging.NullHandler()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != this_thread

    logging.root.addHandler(handler)
    logging.root.addFilter(is_from_elsewhere)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeFilter(is_from_elsewhere)
        logging.root.removeHandler(handler)


def write_int8_graph(
    backbone: Backbone, spec: EncoderSpec, target: Path, pixels: Sequence[np.ndarray] = ()
) -> dict[str, Any] | None:
    """Write a graph for single photographs. The static method measures scales on `pixels`, if `spec` has none."""
    recipe = spec.quantisation
    assert recipe is not None
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, _quietly():
        plain, int8, ranges = (Path(scratch, name) for name in ("fp32.onnx", "int8.onnx", "ranges.json"))
        example = torch.zeros(1, spec.size, spec.size, 3, dtype=torch.uint8)
        torch.onnx.export(
            backbone, (example,), plain, input_names=["pixels"], output_names=["vector", "grid"], dynamo=False
        )
        if spec.method == "static":
            if spec.scales:
                ranges.write_text(json.dumps(spec.scales))
            quantization.quantize_static(
                plain,
                int8,
                None if spec.scales else _Pictures(pixels),
                quant_format=quantization.QuantFormat.QOperator,
                per_channel=True,
                reduce_range=recipe.seven_bits,
                activation_type=quantization.QuantType.QUInt8,
                calibration_cache_path=ranges,
            )
        elif spec.method == "dynamic":
            fragile = [node.name for node in onnx.load(plain).graph.node if re.search(recipe.kept_in_fp32, node.name)]
            quantization.quantize_dynamic(
                plain, int8, ["MatMul"], per_channel=True, reduce_range=recipe.seven_bits, nodes_to_exclude=fragile
            )
        else:
            from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

            blocks = MatMulNBitsQuantizer(
                onnx.load(plain), bits=8, block_size=recipe.block_size, is_symmetric=True, accuracy_level=4
            )
            blocks.process()
            blocks.model.save_model_to_file(str(int8))
        int8.replace(target)
        return json.loads(ranges.read_bytes()) if ranges.exists() else None
