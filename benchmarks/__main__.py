"""`python -m benchmarks [features] [train] [generate] [score] [vlm]`: prints a table and writes results.json."""

import argparse
import json
import os
import sys
from pathlib import Path

import torch

from benchmarks.timing import Measurement
from vqg_models.devices import choose_device

HERE = Path(__file__).parent
FIRST = ["features", "train", "generate", "score", "vlm"]


def measure(parts: list[str], corpus: Path, cache: Path) -> list[Measurement]:
    device, results = choose_device(), []
    if "features" in parts:
        from benchmarks import features

        for backbone in ("vgg16", "dinov2", "clip"):
            results += features.measure(corpus, cache, device, backbone)
    if {"train", "generate"} & set(parts):
        from benchmarks import networks

        text = networks.Text(corpus)
        model = networks.trained_model(text, cache, device)
        results += [networks.measure_training(text, device)] if "train" in parts else []
        results += [networks.measure_generation(text, model, device)] if "generate" in parts else []
    if "score" in parts:
        from benchmarks import scoring

        results += scoring.measure(corpus)
    if "vlm" in parts:
        from benchmarks import vlm

        results += vlm.measure(corpus, device)
    return sorted(results, key=lambda result: FIRST.index(result.name) if result.name in FIRST else len(FIRST))


def _marked(text: str, *, met: bool) -> str:
    return text if met else f"{text} (MISSED)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="Default: all.")
    parser.add_argument(
        "--corpus", type=Path, default=os.environ.get("VQG_CORPUS") or HERE.parents[1] / "shared" / "corpus"
    )
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(FIRST):
        parser.error(f"the parts are {', '.join(FIRST)}")
    if not arguments.corpus.is_dir():
        parser.error(f"there is no corpus at {arguments.corpus}: docs/performance.md says what it must hold")
    print(
        f"Timing on {choose_device()} with {torch.get_num_threads()} threads. This takes some minutes.", file=sys.stderr
    )
    results = measure(arguments.parts or FIRST, arguments.corpus, HERE / ".cache")
    print("| Work | Baseline | Ours | Unit | Ratio | Required | Quality | Note |\n|---|--:|--:|---|--:|--:|---|---|")
    for one in results:
        quality = "; ".join(_marked(condition, met=met) for condition, met in one.conditions.items())
        required = _marked(f"{one.required:g}", met=one.ratio >= (one.required or 0))
        figures = f"{one.baseline:,.1f} | {one.ours:,.1f} | {one.unit} | {one.ratio:.1f}"
        print(f"| {one.name} | {figures} | {required} | {quality} | {one.note} |")
    rows = [{name: getattr(one, name) for name in ("name", "baseline", "ours", "unit", "ratio")} for one in results]
    (HERE / "results.json").write_text(json.dumps(rows, indent=1))
    return int(not all(met for one in results for met in one.conditions.values()))


if __name__ == "__main__":
    sys.exit(main())
