"""Which device is chosen, with a mock of NVIDIA's driver and of PyTorch's view of it."""

import ctypes
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from vqg.flows.config import load_config
from vqg.tasks.features.extractor import Extractor
from vqg_models.devices import choose_device
from vqg_models.errors import VqgError
from vqg_models.gpus import has_gpu
from vqg_models.vision.backbones import describe
from vqg_models.vision.encoder import Encoder, runnable

KERNELS = ["sm_75", "sm_80", "sm_86", "sm_90a"]


@pytest.fixture
def install(monkeypatch):
    def one_card(capability, *, driver_suits=True, kernels=KERNELS):
        def count(reference):
            reference._obj.value = 1
            return 0

        driver, load = Mock(cuInit=lambda flags: 0, cuDeviceGetCount=count), ctypes.CDLL
        monkeypatch.setattr(
            ctypes, "CDLL", lambda name, **more: driver if name == "libcuda.so.1" else load(name, **more)
        )
        monkeypatch.setattr(torch.cuda, "is_available", lambda: driver_suits)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: kernels)
        has_gpu.cache_clear()

    yield one_card
    has_gpu.cache_clear()


@pytest.mark.parametrize(
    ("capability", "driver_suits"), [((8, 6), False), ((6, 1), True), ((7, 0), True), ((12, 0), True)]
)
def test_a_gpu_that_would_not_work_is_no_gpu_to_anything(install, capability, driver_suits):
    install(capability, driver_suits=driver_suits)
    assert (has_gpu(), choose_device("auto").type) == (False, "cpu")
    bounds = [load_config("vlm", [f"device={name}"]).generate.max_photographs for name in ("auto", "cpu", "cuda")]
    assert bounds[0] == bounds[1] != bounds[2]
    with pytest.raises(VqgError, match="update its driver"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("capability", "kernels"), [((7, 5), KERNELS), ((8, 9), KERNELS), ((9, 0), KERNELS), ((12, 0), ["compute_90"])]
)
def test_a_gpu_that_works_is_chosen_unless_the_cpu_is_asked_for(install, capability, kernels):
    install(capability, kernels=kernels)
    assert [choose_device(name).type for name in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]


def test_without_a_driver_pytorch_is_not_imported():
    program = """
import ctypes, sys
from unittest.mock import Mock
from vqg_models.gpus import has_gpu
ctypes.CDLL = Mock(side_effect=OSError)
assert not has_gpu() and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def plain(tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")
    return describe("test_resnet", "pooled", tmp_path / "w.safetensors")


def test_a_model_from_a_gpu_is_asked_on_the_cpu_when_told_to(plain, install, tmp_path):
    picture = Image.radial_gradient("L")
    expected = Encoder(plain, tmp_path, tmp_path).vector(picture)
    install((8, 6))
    encoder = Encoder(runnable(replace(plain, precision="fp16"), "cpu"), tmp_path, tmp_path, "cpu")
    assert np.array_equal(encoder.vector(picture), expected)


def test_a_model_from_a_gpu_is_fine_tuned_on_the_cpu_when_told_to(plain, install, tmp_path):
    install((8, 6))
    half = replace(plain, precision="fp16")
    on_cpu, on_gpu = (Extractor(None, tmp_path, ("vector",), name, 4).settle((half, []))[0] for name in ("cpu", "auto"))
    assert (on_cpu, on_gpu) == (plain, half)
