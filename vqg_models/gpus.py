"""Whether this machine has a GPU that works with the installed PyTorch. Everything that `auto` decides asks here."""

import ctypes
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from vqg_models.errors import VqgError, unknown

DEVICES = ("auto", "cpu", "cuda")


def device_type(name: str) -> str:
    """`cpu` or `cuda`. Only a GPU makes it import PyTorch."""
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)
    if name == "cuda" and not has_gpu():
        raise VqgError(
            f"device=cuda, but there is no GPU that PyTorch {version('torch')} can use. If you have one, update its "
            "driver, or install a PyTorch that is built for it. Otherwise use device=auto or device=cpu."
        )
    return "cuda" if name != "cpu" and has_gpu() else "cpu"


@cache
def has_gpu() -> bool:
    if not _driver_finds_a_card():  # Most machines stop here, without the seconds that importing PyTorch takes.
        return False
    import torch

    if not torch.cuda.is_available():  # The driver is too old for this PyTorch, or it was built without CUDA.
        return False
    if torch.version.hip:  # AMD's build, whose kernels have other names.
        return True
    card = torch.cuda.get_device_capability()
    return any(_runs_on(card, kernels) for kernels in torch.cuda.get_arch_list())


def _driver_finds_a_card() -> bool:
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's.


def _runs_on(card: tuple[int, int], kernels: str) -> bool:
    """sm_86 runs on compute capability 8.6 to 8.9. The driver compiles compute_86 for any card from 8.6 on."""
    major, minor = divmod(int(re.sub(r"\D", "", kernels)), 10)
    return card >= (major, minor) and (card[0] == major or kernels.startswith("compute"))
