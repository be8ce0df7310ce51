"""What this machine's processors can do."""

from contextlib import AbstractContextManager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from vqg_models.gpus import device_type


def choose_device(name: str = "auto") -> torch.device:
    return torch.device(device_type(name))


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def half_the_threads() -> AbstractContextManager[object]:
    """For work beside the backbone's, since PyTorch's threads spin while they wait for one that has lost its core.

    OpenMP keeps a count for each calling thread, so the host's other threads are left as they are.
    """
    return _openmp().limit(limits=max(1, torch.get_num_threads() // 2))
