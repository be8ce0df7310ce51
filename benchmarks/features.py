"""Features from full-size JPEGs."""

import tempfile
import warnings
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from benchmarks import baseline
from benchmarks.timing import Measurement, rates, seconds
from vqg_models.streams import chunks, cores
from vqg_models.vision.backbones import describe, published_weights
from vqg_models.vision.calibration import PICTURES, calibrate, fidelity
from vqg_models.vision.encoder import Encoder
from vqg_models.vision.pictures import PictureError, decode_square
from vqg_models.vision.spec import SPEC_FILE, EncoderSpec

# On a CPU, VGG-16 and CLIP must keep the ratios of release 0.1.0.
REQUIRED_ON_CPU = {"vgg16": 8.7, "clip": 2.6, "dinov2": 2.0}
REQUIRED_ON_GPU = 1.0
ROUNDS = 4
CPU_SHARE = 32  # The slow rivals take this many photographs, and others in each round.
GPU_BATCHES = 4  # For each of the DataLoader's workers in a round, so that none of them is idle.


def measure(corpus: Path, cache: Path, device: torch.device, backbone: str) -> list[Measurement]:
    paths = [corpus / "coco" / line for line in (corpus / "coco/full_size.txt").read_text().split()]
    folder = cache / f"{backbone}-{device.type}"
    if not (folder / SPEC_FILE).exists():  # Calibrated on other photographs than it is timed and checked on.
        _prepare(backbone, folder, sorted(set(corpus.glob("coco/val2014/*")) - set(paths))[:PICTURES], device)
    spec = EncoderSpec.load(folder)
    encoder = Encoder(spec, folder, folder, device.type)
    theirs = baseline.Backbone(spec.backbone, published_weights(spec.backbone)).to(device)
    name = "features" if theirs.is_vgg else f"features-{backbone}"
    if device.type == "cuda":
        encoder.decode_in_processes()  # As the features stage does.
        results = _against_a_data_loader(name, encoder, theirs, paths, cores() * GPU_BATCHES * 128)
    else:
        results = _against_one_thread(name, encoder, theirs, paths, REQUIRED_ON_CPU[backbone], cache)
    results[0].note = f"{spec.precision}, prepared once in {(folder / 'seconds').read_text()} s"
    return results


def _prepare(backbone: str, folder: Path, paths: list[Path], device: torch.device) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    plain = describe(backbone, "fc6" if backbone == "vgg16" else "pooled+mean")
    pixels = [decode_square(path, plain.size) for path in paths]
    taken, (tuned, _) = seconds(lambda: calibrate(plain, folder, pixels, folder, device))
    (folder / "seconds").write_text(f"{taken:.0f}")
    tuned.save(folder)


def _vectors(encoder: Encoder, paths: list[Path]) -> np.ndarray:
    vectors = []
    for result in encoder.encode(paths, lambda path: path):
        if isinstance(result, PictureError):
            raise result
        vectors.append(result.vector)
    return np.stack(vectors)


def _quality(vectors: np.ndarray, exact: np.ndarray) -> dict[str, bool]:
    measured = fidelity(vectors, exact)
    return {str(measured): measured.is_enough(allowance=1)}


def _against_a_data_loader(
    name: str, encoder: Encoder, theirs: baseline.Backbone, paths: list[Path], count: int
) -> list[Measurement]:
    many = list(islice(cycle(paths), count))
    loaded = baseline.LoadedBackbone(theirs, many, cores(), encoder.device)
    loaded.features()  # Both sides start their workers before the timing.
    vectors = _vectors(encoder, many)[: len(paths)]
    plain_rate, our_rate = rates(lambda _: len(loaded.features()), lambda _: len(_vectors(encoder, many)))
    quality = _quality(vectors, theirs.features(paths, encoder.device))
    return [Measurement(name, plain_rate, our_rate, "photos/s", REQUIRED_ON_GPU, quality)]


def _against_one_thread(
    name: str, encoder: Encoder, theirs: baseline.Backbone, paths: list[Path], required: float, cache: Path
) -> list[Measurement]:
    parts = list(chunks(islice(cycle(paths), ROUNDS * CPU_SHARE), CPU_SHARE))
    exact: list[np.ndarray] = []

    def plainly(number: int) -> int:
        exact.append(theirs.features(parts[number], encoder.device))
        return CPU_SHARE

    rivals = [plainly, lambda _: len(_vectors(encoder, paths))]
    if theirs.is_vgg:
        rivals.append(_in_onnx_runtime(theirs, parts, cache))
    theirs.features(paths[:2], encoder.device)
    vectors = _vectors(encoder, paths)
    plain_rate, our_rate, *peer = rates(*rivals, rounds=ROUNDS)
    quality = _quality(vectors, np.concatenate(exact)[: len(paths)])
    first = Measurement(name, plain_rate, our_rate, "photos/s", required, quality)
    return [first, *(Measurement("features-onnxruntime-fp32", rate, our_rate, "photos/s", 2.5) for rate in peer)]


def _in_onnx_runtime(theirs: baseline.Backbone, parts: list[list[Path]], cache: Path) -> Callable[[int], int]:
    import onnxruntime

    with tempfile.TemporaryDirectory(dir=cache) as scratch, warnings.catch_warnings(action="ignore"):
        example = torch.zeros(CPU_SHARE, 3, 224, 224)
        torch.onnx.export(theirs, (example,), f"{scratch}/fp32.onnx", input_names=["x"], dynamo=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(f"{scratch}/fp32.onnx", options)

    def rival(number: int) -> int:
        return sum(len(session.run(None, {"x": batch.numpy()})[0]) for batch in theirs.batches(parts[number]))

    return rival
