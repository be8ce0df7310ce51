"""Runs a backbone over a stream of pictures, at the precision that its spec names."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image

from vqg_models.devices import has_bfloat16
from vqg_models.streams import chunks, cores, threaded
from vqg_models.vision.blank import is_blank
from vqg_models.vision.onnx_runtime import import_quietly
from vqg_models.vision.pictures import PictureError, Source, decode_square
from vqg_models.vision.spec import TOWER, EncoderSpec

if TYPE_CHECKING:
    import onnxruntime

log = logging.getLogger(__name__)
T = TypeVar("T")
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Features(NamedTuple):
    vector: np.ndarray  # [F], float16
    grid: np.ndarray  # [cells, C], float16
    is_blank: bool


def as_fp32(spec: EncoderSpec) -> EncoderSpec:
    return replace(spec, precision="fp32", method=None, scales=None, quantisation=None)


def runnable(spec: EncoderSpec, device: str) -> EncoderSpec:
    """The spec itself, or its fp32 form where this machine lacks the hardware for its precision."""
    lacks_gpu = spec.precision == "fp16" and not torch.cuda.is_available()
    lacks_bfloat16 = spec.precision == "bf16" and not has_bfloat16(torch.device(device))
    return as_fp32(spec) if lacks_gpu or lacks_bfloat16 else spec


def open_graph(path: Path) -> "onnxruntime.InferenceSession":
    onnxruntime = import_quietly("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Encoder:
    """A photograph's features never depend on its neighbours.

    int8 gives each core one photograph at a time, which is also faster than sharing a batch between cores.
    CUDA pads every batch to one shape, so that the same kernels run whatever the batch holds.
    """

    def __init__(
        self, spec: EncoderSpec, folder: Path, graphs: Path, device: str = "cpu", batch_size: int = 64
    ) -> None:
        """`folder` holds the spec. `graphs` is where int8 graphs are kept once prepared."""
        self.spec = spec
        self.device = torch.device({"fp16": "cuda", "int8": "cpu"}.get(spec.precision, device))
        self.batch_size = batch_size
        if spec.precision == "int8":
            self.session = _prepared_graph(spec, folder, graphs / f"{spec.id}.onnx")
        elif spec.layer == TOWER:
            from vqg_models.vision.tower import Tower

            self.backbone: torch.nn.Module = Tower(spec, self.device, DTYPES[spec.precision])
        else:
            from vqg_models.vision.backbones import load_backbone

            self.backbone = load_backbone(spec, folder).to(self.device, DTYPES[spec.precision])
            self.backbone.to(memory_format=torch.channels_last)

    def encode(self, sources: Iterable[T], read: Callable[[T], Source]) -> Iterator[Features | PictureError]:
        """One result a source, in order. `read` gives a path or bytes, which are decoded while the network runs."""

        def pixels(source: T) -> np.ndarray | PictureError:
            try:
                return decode_square(read(source), self.spec.size)
            except PictureError as error:
                return error

        def int8(source: T) -> Features | PictureError:
            item = pixels(source)
            if isinstance(item, PictureError):
                return item
            vector, grid = self.session.run(None, {"pixels": item[None]})
            return Features(vector[0].astype(np.float16), grid[0].astype(np.float16), is_blank(item))

        if self.spec.precision == "int8":
            yield from threaded(int8, sources, cores(), self.batch_size)
            return
        for batch in chunks(threaded(pixels, sources, cores(), 2 * self.batch_size), self.batch_size):
            results = self._run([item for item in batch if not isinstance(item, PictureError)])
            yield from (item if isinstance(item, PictureError) else next(results) for item in batch)

    def vector(self, picture: Image.Image) -> np.ndarray:
        (features,) = self.encode([picture], lambda one: one)
        assert isinstance(features, Features)
        return features.vector

    def _run(self, pixels: list[np.ndarray]) -> Iterator[Features]:
        on_gpu = self.device.type == "cuda"
        while pixels:
            size = self.batch_size if on_gpu else 1
            batch = torch.zeros((size, *pixels[0].shape), dtype=torch.uint8, pin_memory=on_gpu)
            count = min(size, len(pixels))
            np.stack(pixels[:count], out=batch.numpy()[:count])
            try:
                with torch.inference_mode():
                    outputs = self.backbone(batch.to(self.device, non_blocking=True))
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                self.batch_size = size // 2
                log.warning("The GPU ran out of memory: going on with batches of %d", self.batch_size)
                continue
            vectors, grids = (output[:count].half().cpu().numpy() for output in outputs)
            yield from map(Features, vectors, grids, map(is_blank, pixels))
            pixels = pixels[count:]


def _prepared_graph(spec: EncoderSpec, folder: Path, graph: Path) -> "onnxruntime.InferenceSession":
    if graph.exists():
        try:
            return open_graph(graph)
        except Exception:  # ONNX Runtime's errors share no other base class.
            log.info("%s is damaged", graph)
    from vqg_models.vision.backbones import load_backbone
    from vqg_models.vision.quantize import write_int8_graph

    log.info("Preparing %s in int8, once", spec.backbone)
    write_int8_graph(load_backbone(spec, folder), spec, graph)
    return open_graph(graph)
