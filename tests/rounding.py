"""PyTorch's arithmetic in float64, so that a test's results are the same on every processor.

Processors add in different orders. In float32 that is enough to tip a draw, to send training another way, or to change
the last bit of a feature, which seeds all of a photograph's draws. In float64 it is a billion times less likely.
"""

import re

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode


class Wide(TorchFunctionMode):
    """Whatever asks for float32 gets float64."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is not torch.Tensor.view:  # Which reads a file's bytes as float32.
            arguments, options = map(_wide, arguments), {name: _wide(value) for name, value in options.items()}
        return _wide((torch.Tensor.double if function is torch.Tensor.float else function)(*arguments, **options))


def _wide(value):
    if isinstance(value, torch.Tensor) and value.dtype is torch.float32:
        return value.double()
    return torch.float64 if value is torch.float32 else value


def compute_in_float64(monkeypatch):
    """For the rest of this process, and in this thread."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # So no bfloat16.
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)  # oneDNN has no float64.
    torch.set_default_dtype(torch.float64)
    Wide().__enter__()


class Noisy(TorchDispatchMode):
    """A processor that rounds far worse than any real one: each inexact result is off by up to 100 last places."""

    INEXACT = re.compile(
        r"mm|matmul|linear|conv|norm|softmax|^sum|mean|tanh|sigmoid|gelu|silu|^exp$|attention|svd|randn"
    )

    def __init__(self, seed):
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        results = operator(*arguments, **options or {})
        if self.INEXACT.search(operator.overloadpacket.__name__):
            for result in results if isinstance(results, tuple) else [results]:
                if isinstance(result, torch.Tensor) and result.is_floating_point() and result.numel():
                    size = (result.abs() + result.abs().median()).nan_to_num(0, 0) * torch.finfo(result.dtype).eps
                    result.add_(size * torch.empty_like(result).uniform_(-100, 100, generator=self.generator))
        return results
