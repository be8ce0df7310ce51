"""Features from full-size JPEGs."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

from benchmarks import baseline
from benchmarks.timing import Measurement, rates, seconds
from vqg_models.vision.backbones import describe, published_weights
from vqg_models.vision.calibration import PICTURES, calibrate, fidelity, is_faithful
from vqg_models.vision.encoder import Encoder
from vqg_models.vision.pictures import decode, read_file, square_pixels
from vqg_models.vision.spec import SPEC_FILE, EncoderSpec


def measure(corpus: Path, cache: Path, device: torch.device, backbone: str) -> list[Measurement]:
    paths = [corpus / "coco" / line for line in (corpus / "coco/full_size.txt").read_text().split()]
    folder, is_vgg = cache / f"{backbone}-{device.type}", backbone == "vgg16"
    if not (folder / SPEC_FILE).exists():  # Calibrated on other photographs than it is timed and checked on.
        folder.mkdir(parents=True, exist_ok=True)
        plain = describe(backbone, "fc6" if is_vgg else "pooled+mean")
        others = sorted(set(corpus.glob("coco/val2014/*")) - set(paths))[:PICTURES]
        pixels = [square_pixels(decode(read_file(path)), plain.size) for path in others]
        taken, (tuned, _) = seconds(lambda: calibrate(plain, folder, pixels, folder, device))
        (folder / "seconds").write_text(f"{taken:.0f}")
        tuned.save(folder)
    spec = EncoderSpec.load(folder)
    encoder = Encoder(spec, folder, folder, device.type)
    theirs = baseline.Backbone(spec.backbone, published_weights(spec.backbone)).to(device)
    exact: dict[int, np.ndarray] = {}
    vectors: list[np.ndarray] = []
    share = len(paths) if device.type == "cuda" else 32  # The slow rivals take a different part in each round.

    def part(number: int) -> list[Path]:
        return (paths * 4)[number * share : (number + 1) * share]

    def plainly(number: int) -> int:
        exact[number] = theirs.features(part(number), device)
        return share

    def ours(_: int) -> int:
        vectors[:] = [result.vector for result in encoder.encode(paths, lambda path: decode(read_file(path)))]  # type: ignore[union-attr]
        return len(paths)

    rivals = [plainly, ours]
    if is_vgg and device.type == "cpu":
        import onnxruntime

        with tempfile.TemporaryDirectory(dir=cache) as scratch, warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                theirs, (torch.zeros(32, 3, 224, 224),), f"{scratch}/fp32.onnx", input_names=["x"], dynamo=False
            )
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = torch.get_num_threads()
            session = onnxruntime.InferenceSession(f"{scratch}/fp32.onnx", options)
        rivals.append(
            lambda number: sum(
                len(session.run(None, {"x": batch.numpy()})[0]) for batch in theirs.batches(part(number))
            )
        )
    theirs.features(paths[:2], device), ours(0)
    plain_rate, our_rate, *peer = rates(*rivals, rounds=4)
    measured = fidelity(np.stack(vectors), np.concatenate(list(exact.values()))[: len(paths)])
    cosines = f"cosine to fp32 {measured['mean_cosine']:.4f}, {measured['worst_cosine']:.4f} at worst"
    quality = {cosines: is_faithful(measured, allowance=1)}
    note = f"{spec.precision}, prepared once in {(folder / 'seconds').read_text()} s"
    required = 5 if is_vgg and device.type == "cpu" else 2
    first = Measurement(
        "features" if is_vgg else f"features-{backbone}", plain_rate, our_rate, "photos/s", required, quality, note
    )
    return [first, *(Measurement("features-onnxruntime-fp32", rate, our_rate, "photos/s", 2.5) for rate in peer)]
