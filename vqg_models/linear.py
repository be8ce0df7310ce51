"""Matrix products that are used many times over, and where one row's result must not depend on the rows beside it.

On the CPU, oneDNN with weights packed ahead of time adds up each row in the same order at every batch size.
torch.nn.Linear does not.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

ROWS = 16  # oneDNN compiles a kernel for each shape, so row counts are rounded up to this.
GROUP = 32
SHORTLIST = 4
LEVELS = 63  # Weights keep to 7 bits: x86 without VNNI adds pairs of products in 16.


def _on_onednn(tensor: Tensor) -> bool:
    return tensor.is_cpu and torch.backends.mkldnn.is_available()


def _rounded(rows: Tensor) -> Tensor:
    spare = -len(rows) % ROWS
    return functional.pad(rows, (0, 0, 0, spare)) if spare else rows.contiguous()


class Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None = None, *, then_gelu: bool = False) -> None:
        self.packed, self.bias, self.then_gelu = _on_onednn(weight), bias, then_gelu
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256) if self.packed else weight

    def __call__(self, rows: Tensor) -> Tensor:
        if not self.packed:
            product = functional.linear(rows, self.weight, self.bias)
            return functional.gelu(product, approximate="tanh") if self.then_gelu else product
        name, form = ("gelu", "tanh") if self.then_gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(_rounded(rows), self.weight, self.bias, name, [], form)[: len(rows)]


class PackedLinear(nn.Module):
    """Takes the place of a frozen nn.Linear inside another library's model."""

    def __init__(self, layer: nn.Linear, *, then_gelu: bool = False) -> None:
        super().__init__()
        self.multiply = Linear(layer.weight, layer.bias, then_gelu=then_gelu)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.multiply(inputs.flatten(0, -2)).unflatten(0, inputs.shape[:-1])


def pack_linear_layers(model: nn.Module) -> None:
    """For inference only. One layer at a time, so that the weights are never held twice."""
    names = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    for name in names:
        layer = model.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        model.set_submodule(name, PackedLinear(layer))


class Shortlist:
    """The arg max of a wide layer over inputs in [-1, 1]: int8 names a few outputs, and fp32 chooses among them."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        spare = -len(weight) % GROUP
        self.weight, self.bias = functional.pad(weight, (0, 0, 0, spare)), functional.pad(bias, (0, spare), value=-1e9)
        self.scales = self.weight.abs().amax(1).clamp(min=1e-12) / LEVELS
        self.zeros = torch.zeros(len(self.weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack(
            (self.weight / self.scales[:, None]).round().to(torch.int8), None
        )

    @staticmethod
    def suits(weight: Tensor) -> bool:
        return len(weight) >= 1024 and _on_onednn(weight) and torch.backends.mkl.is_available()

    def __call__(self, rows: Tensor, barred: int | None = None) -> Tensor:
        quantised = (_rounded(rows) * 127).add_(128.5).to(torch.uint8)
        inputs = quantised, 1 / 127, 128  # With their scale and zero point.
        weights = self.packed, self.scales, self.zeros
        as_fp32 = 1.0, 0, torch.float32
        rough = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, self.bias, *as_fp32, "none", [], "")[: len(rows)]
        # topk is slow on a long row. Folded into GROUP stripes, the best outputs lie in the best columns.
        stripes = rough.view(len(rows), GROUP, -1)
        columns = stripes.amax(1).topk(SHORTLIST, sorted=False).indices
        members = (columns[:, :, None] + torch.arange(GROUP) * stripes.shape[2]).flatten(1)
        names = members.gather(1, rough.gather(1, members).topk(SHORTLIST, sorted=False).indices)
        exact = functional.embedding(names, self.weight).mul_(rows[:, None]).sum(2) + self.bias[names]
        if barred is not None:
            exact[names == barred] = -torch.inf
        return names.gather(1, exact.argmax(1, keepdim=True))[:, 0]
