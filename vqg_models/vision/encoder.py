"""Runs a backbone over a stream of pictures, at the precision that its spec names."""

import logging
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image

from vqg_models.devices import has_bfloat16
from vqg_models.streams import chunks, cores, threaded
from vqg_models.vision.onnx_runtime import import_quietly
from vqg_models.vision.pictures import PictureError, Source
from vqg_models.vision.spec import TOWER, EncoderSpec
from vqg_models.vision.squares import DecodingProcesses, Square, square_of

if TYPE_CHECKING:
    import onnxruntime

log = logging.getLogger(__name__)
T = TypeVar("T")
Network = Callable[[torch.Tensor], Sequence[torch.Tensor]]
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Features(NamedTuple):
    is_blank: bool
    vector: np.ndarray  # [F], float16
    grid: np.ndarray | None = None  # [cells, C], float16, if it was asked for


def as_fp32(spec: EncoderSpec) -> EncoderSpec:
    return replace(spec, precision="fp32", method=None, scales=None, quantisation=None)


def runnable(spec: EncoderSpec, device: str) -> EncoderSpec:
    """The spec itself, or its fp32 form where the device lacks the hardware for its precision."""
    lacks_gpu = spec.precision == "fp16" and device != "cuda"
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
        self.device = torch.device("cpu" if spec.precision == "int8" else device)
        self.batch_size = batch_size if device == "cuda" else 1
        self.ahead = 2 * batch_size if device == "cuda" else batch_size  # Pictures in flight.
        self.threads = cores()  # For int8.
        self.processes: DecodingProcesses | None = None
        self.has_grid = grid or spec.layer == TOWER
        if spec.precision == "int8":
            self.session = _prepared_graph(spec, folder, graphs / f"{spec.id}.onnx")
        else:
            self.network = self._network(folder)

    def decode_in_processes(self) -> None:
        """For a GPU, in a process that is vqg's own: a DataLoader forks it, and takes over its SIGCHLD."""
        if not multiprocessing.current_process().daemon:  # Those, such as Dask's workers, cannot have children.
            self.processes = DecodingProcesses(self.spec.size, cores())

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
        return lambda pixels: backbone(pixels)[:1]

    def encode(self, sources: Iterable[T], read: Callable[[T], Source]) -> Iterator[Features | PictureError]:
        """One result a source, in order. `read` gives a path or bytes, which are decoded while the network runs."""
        if self.spec.precision == "int8":
            yield from threaded(lambda one: self._in_int8(read(one)), sources, self.threads, self.ahead)
            return
        for batch in chunks(self._squares(sources, read), self.batch_size):
            outputs = iter(self._in_batches([one.pixels for one in batch if isinstance(one, Square)]))
            for one in batch:
                yield Features(one.is_blank, *next(outputs)) if isinstance(one, Square) else one

    def _squares(self, sources: Iterable[T], read: Callable[[T], Source]) -> Iterator[Square | PictureError]:
        size, ahead = self.spec.size, self.ahead
        if self.processes is None:
            return threaded(lambda one: square_of(read(one), size), sources, cores(), ahead)
        tried = self.processes.decode(threaded(read, sources, cores(), ahead))
        return threaded(lambda one: one if isinstance(one, Square) else square_of(one, size), tried, cores(), ahead)

    def _in_batches(self, pixels: list[np.ndarray]) -> list[tuple[np.ndarray, ...]]:
        """For each picture, its row of each of the network's outputs, in float16."""
        results: list[tuple[np.ndarray, ...]] = []
        while batch := pixels[len(results) : len(results) + self.batch_size]:
            padding = [np.zeros_like(batch[0])] * (self.batch_size - len(batch))
            try:
                with torch.inference_mode():
                    outputs = self.network(torch.from_numpy(np.stack([*batch, *padding])).to(self.device))
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size //= 2
                log.warning("The GPU ran out of memory: going on with batches of %d", self.batch_size)
                continue
            results += zip(*(output[: len(batch)].half().cpu().numpy() for output in outputs), strict=True)
        return results

    def vector(self, picture: Image.Image) -> np.ndarray:
        (features,) = self.encode([picture], lambda one: one)
        assert isinstance(features, Features)
        return features.vector

    def _in_int8(self, source: Source) -> Features | PictureError:
        square = square_of(source, self.spec.size)
        if isinstance(square, PictureError):
            return square
        names = ["vector", "grid"] if self.has_grid else ["vector"]
        outputs = self.session.run(names, {"pixels": square.pixels[None]})
        return Features(square.is_blank, *(output[0].astype(np.float16) for output in outputs))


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
