"""Whether this machine has a GPU that PyTorch could use, found without the seconds that importing PyTorch takes."""

import ctypes
from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def has_gpu() -> bool:
    torch = find_spec("torch")
    if torch is None or not (Path(str(torch.origin)).parent / "lib/libtorch_cuda.so").exists():
        return False
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
