"""Importing and calling the library changes nothing for the program that hosts it."""

import os
import shutil
import subprocess
import sys

from vqg.tasks.champions.choosing import find_model

PROGRAM = """
import ctypes, logging, os, sys, warnings
import numpy, onnx, scipy.sparse, timm, torch, torch.onnx
from PIL import Image

def state():
    loggers = logging.root.handlers[:], logging.root.filters[:], logging.root.level, logging.root.manager.disable
    ours = [one for one in warnings.filters if "Bomb" in str(one)]
    return dict(os.environ), loggers, ours, Image.MAX_IMAGE_PIXELS, torch.get_num_threads()

logging.disable(logging.DEBUG)
torch.set_num_threads(2)
real, tuned = ctypes.CDLL.__getattr__, []
ctypes.CDLL.__getattr__ = lambda self, name: tuned.append(name) or real(self, name)
before = state()
import vqg
vqg.load(sys.argv[1]).ask(sys.argv[2])
for now, then in zip(state(), before):
    assert now == then, set(now.items()) ^ set(then.items()) if isinstance(now, dict) else (now, then)
assert "mallopt" not in tuned
"""


def test_asking_leaves_the_host_as_it_was(trained, scenes, tmp_path):
    model = shutil.copytree(find_model(trained, "vae"), tmp_path / "model")
    environment = os.environ | {"HF_ASSETS_CACHE": str(tmp_path / "assets")}  # So that int8 is prepared here.
    environment.pop("ORT_DISABLE_TELEMETRY", None)
    command = [sys.executable, "-c", PROGRAM, model, next(scenes.glob("bing/*"))]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
