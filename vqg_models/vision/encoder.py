"""Runs a backbone over a stream of pictures, at the precision that its spec names."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image

from vqg_models.devices import has_bfloat16
from vqg_models.streams import chunks, cores, threaded
from vqg_models.vision.batching import Batcher, Network, Wait, enqueue_on_cuda
from vqg_models.vision.onnx_runtime import import_quietly
from vqg_models.vision.pictures import PictureError, Source
from vqg_models.vision.spec import TOWER, EncoderSpec
from vqg_models.vision.squares import Decoded, Square, Squares, square_of

if TYPE_CHECKING:
    import onnxruntime

log = logging.getLogger(__name__)
T = TypeVar("T")
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Features(NamedTuple):
    vector: np.ndarray  # [F], float16
    grid: np.ndarray | None  # [cells, C], float16, if it was asked for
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
        self,
        spec: EncoderSpec,
        folder: Path,
        graphs: Path,
        device: str = "cpu",
        batch_size: int = 64,
        *,
        grid: bool = False,
    ) -> None:
        """`folder` holds the spec. `graphs` is where int8 graphs are kept once prepared."""
        self.spec = spec
        self.device = torch.device({"fp16": "cuda", "int8": "cpu"}.get(spec.precision, device))
        self.batch_size = batch_size
        self.threads = cores()  # For int8.
        self.has_grid = grid or spec.layer == TOWER
        if spec.precision == "int8":
            self.session = _prepared_graph(spec, folder, graphs / f"{spec.id}.onnx")
        elif self.device.type == "cuda":
            self.squares = Squares(spec.size, workers=cores())
            self.batcher = Batcher(self._network(folder), self.device, batch_size, enqueue_on_cuda)
        else:
            self.squares = Squares(spec.size, workers=0)
            self.batcher = Batcher(self._network(folder), self.device, size=1)

    def _network(self, folder: Path) -> Network:
        dtype = DTYPES[self.spec.precision]
        if self.spec.layer == TOWER:
            from vqg_models.vision.tower import Tower

            return Tower(self.spec, self.device, dtype)
        from vqg_models.vision.backbones import load_backbone

        backbone = load_backbone(self.spec, folder).to(self.device, dtype)
        backbone.to(memory_format=torch.channels_last)
        if self.has_grid:
            return backbone
        return lambda pixels: [backbone.vector(pixels)]

    def encode(self, sources: Iterable[T], read: Callable[[T], Source]) -> Iterator[Features | PictureError]:
        """One result a source, in order. `read` gives a path or bytes, which are decoded while the network runs."""
        if self.spec.precision == "int8":
            yield from threaded(partial(self._in_int8, read), sources, self.threads, self.batch_size)
            return
        under_way: deque[tuple[list[Decoded], Wait]] = deque()
        is_queued = self.batcher.enqueue is not None
        for batch in chunks(self.squares.decode(sources, read, ahead=2 * self.batch_size), self.batcher.size):
            under_way.append((batch, self.batcher.start([one.pixels for one in batch if isinstance(one, Square)])))
            if len(under_way) > 1 or not is_queued:  # A GPU is given its next batch before the last is waited for.
                yield from _finished(*under_way.popleft())
        if under_way:
            yield from _finished(*under_way.popleft())

    def vector(self, picture: Image.Image) -> np.ndarray:
        (features,) = self.encode([picture], lambda one: one)
        assert isinstance(features, Features)
        return features.vector

    def _in_int8(self, read: Callable[[T], Source], source: T) -> Features | PictureError:
        square = square_of(source, read, self.spec.size)
        if isinstance(square, PictureError):
            return square
        names = ["vector", "grid"] if self.has_grid else ["vector"]
        outputs = self.session.run(names, {"pixels": square.pixels[None]})
        return _features(square, *(output[0].astype(np.float16) for output in outputs))


def _features(square: Square, vector: np.ndarray, grid: np.ndarray | None = None) -> Features:
    return Features(vector, grid, square.is_blank)


def _finished(batch: list[Decoded], wait: Wait) -> Iterator[Features | PictureError]:
    outputs = iter(wait())
    for one in batch:
        yield _features(one, *next(outputs)) if isinstance(one, Square) else one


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
