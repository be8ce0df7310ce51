"""`python -m benchmarks.commands WORKSPACE DATA`: what users wait for, in a workspace where `best` has run on DATA."""

import argparse
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import vqg
from benchmarks.timing import rates
from vqg_models.vision.backbones import published_weights
from vqg_models.vision.encoder import Encoder
from vqg_models.vision.folders import pictures_in

FOLDER = 320
BARE = """
import sys, timm, torch
net = timm.create_model(sys.argv[1], pretrained=True, num_classes=0, pretrained_cfg_overlay={"file": sys.argv[2]})
with torch.no_grad():
    net.eval()(torch.zeros(1, *net.pretrained_cfg["input_size"]))
"""


def _seconds(*commands: list[object]) -> list[float]:
    def start(command: list[object]) -> int:
        subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
        return 1

    return [1 / rate for rate in rates(*(lambda _, one=one: start(one) for one in commands))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("data", type=Path)
    workspace, data = vars(parser.parse_args()).values()
    cli: list[object] = ["-m", "vqg", "--workspace", workspace]
    quick = [["--help"], ["status", "best", "--data", data], ["compare"], ["runs"], ["models"]]
    for arguments, taken in zip(quick, _seconds(*([*cli, *arguments] for arguments in quick)), strict=True):
        print(f"vqg {arguments[0]}: {taken:.2f} s")

    questioner, paths = vqg.load(workspace, "best"), list(islice(pictures_in([data]), FOLDER))
    encoder = questioner.encoders["features"]
    ask = [*cli, "ask", "--model", "best"]
    name = encoder.spec.backbone
    bare, one = _seconds(["-c", BARE, name, published_weights(name)], [*ask, paths[0]])
    print(f"vqg ask, one photograph: {one:.2f} s, {one / bare:.2f} times the bare backbone's {bare:.2f} s")

    alone = Encoder(encoder.spec, questioner.folder, questioner.runtime.graphs, questioner.runtime.device)
    features, asking = rates(
        lambda _: len(list(alone.encode(paths, lambda path: path))),
        lambda _: len(questioner.ask(paths)),
    )
    print(
        f"Python ask, {len(paths)} photographs: {asking:.1f}/s, {asking / features:.0%} of features' {features:.1f}/s"
    )
    with tempfile.TemporaryDirectory() as scratch:
        (whole,) = _seconds([*ask, *paths, "--out", Path(scratch, "questions.parquet")])
    print(f"vqg ask, {len(paths)} photographs: {whole:.1f} s, or {(len(paths) - 1) / (whole - one):.1f}/s once started")


if __name__ == "__main__":
    main()
