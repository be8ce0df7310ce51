"""Whether this machine has a GPU that works with the installed PyTorch. Everything that `auto` decides asks here."""

import ctypes
import re
from functools import cache
from pathlib import Path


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
